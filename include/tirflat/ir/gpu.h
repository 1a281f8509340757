#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tirflat {

inline constexpr int kWarpSize = 32;

enum class MemoryKind : uint8_t { Global, Shared, Warp, Local, MatrixA, MatrixB, Accumulator, Other };

/// Where a pointer's memory lies.
struct Scope {
  MemoryKind kind = MemoryKind::Global;
  /// As written: "shared.dyn", "local.spad", "wmma.matrix_a".
  std::string_view name = "global";

  /// Keeps `name`, which must outlive the result. An empty name is global.
  static Scope named(std::string_view name);

  bool isFragment() const { return kind >= MemoryKind::MatrixA && kind <= MemoryKind::Accumulator; }
  bool isDynamicShared() const { return name == "shared.dyn"; }
  /// A memory such as "local.spad", which needs a description in the configuration.
  bool isTagged() const;
  bool operator==(const Scope& other) const { return name == other.name; }
};

/// A tagged memory such as "local.spad", from the configuration.
struct TaggedMemory {
  std::string scope;
  /// One step of an address.
  int64_t unitBits = 0;
  int64_t capacityBits = 0;
  /// Each allocation starts at a multiple of this.
  int64_t alignmentBits = 0;
  /// The byte address of the first unit. Without one, the memory is reached only through unit addresses.
  std::optional<int64_t> headAddress;
};

enum class ThreadKind : uint8_t { None, Block, Thread, Virtual, Other };

/// What a loop is bound to.
struct ThreadAxis {
  ThreadKind kind = ThreadKind::None;
  /// 0, 1 or 2 for x, y or z.
  uint8_t dimension = 0;
  /// As written: "threadIdx.x", "vthread".
  std::string_view tag;

  /// Keeps `tag`, which must outlive the result.
  static ThreadAxis tagged(std::string_view tag);
  static ThreadAxis block(int dimension);
  static ThreadAxis thread(int dimension);

  bool operator==(const ThreadAxis& other) const { return tag == other.tag; }
};

}  // namespace tirflat
