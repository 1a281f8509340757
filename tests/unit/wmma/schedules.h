#pragma once

// Seeded GEMM schedules under `pragma_tensor_core`: ones that must be rewritten, and near misses that must not.

#include <cstdint>
#include <string>

namespace tirflat::wmma {

enum class Flaw : uint8_t {
  None,
  HalfTile,
  ShortSum,
  TransposedSum,
  OneLane,
  RaggedTile,
  NarrowProduct,
  MixedTypes,
  MisalignedGlobal,
  OverwrittenSource,
  PartialWarp,
};
inline constexpr int kFlawCount = 10;

struct GeneratedSchedule {
  std::string text;
  Flaw flaw;
  /// It is free of races as it stands.
  bool hasBarriers;
  /// "float16 into float32"
  std::string types;
};

/// Consecutive seeds go through every type in turn.
GeneratedSchedule generateSchedule(uint64_t seed);

}  // namespace tirflat::wmma
