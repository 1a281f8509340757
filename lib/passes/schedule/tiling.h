#pragma once

// The rule that chooses a matmul's tiles.

#include "tirflat/passes/pass.h"

namespace tirflat::schedule {

/// The MMA instruction that multiplies the tiles, if any does.
enum class MmaKind : uint8_t { Scalar, Wmma, MmaSync };

struct Problem {
  /// Nothing for a symbolic size.
  std::optional<int64_t> batch, m, n, k;
  DType a, b, accumulator;
  /// The narrower of the two operands' accesses to global memory.
  int accessBytes;
  /// Each copy then needs registers for an address of its own.
  bool hasSymbolicStrides;
  /// An operand of 8 bits lies across k, so its fragments are put together byte by byte.
  bool gathersBytes;
  SourceLoc loc;
};

/// All sizes are powers of two, and count elements.
struct Tiling {
  MmaKind mma;
  /// The type of the registers, which may be wider than the source's accumulator.
  DType accumulator;
  int m, n, k;
  int warpM, warpN;
  /// How much of k one iteration of a warp's inner loop takes.
  int step;
  /// How many tiles of each operand shared memory holds.
  int stages;

  int warps() const { return m / warpM * (n / warpN); }
  int threads() const { return warps() * kWarpSize; }
};

/// Takes the options of `tile-products` where they are given, and refuses those that cannot work.
Tiling chooseTiling(const Problem& problem, const PassContext& context);

/// "128x256x64 tiles, 8 warps of 64x64, 3 stages, mma.sync"
void appendTo(std::string& out, const Tiling& tiling);

}  // namespace tirflat::schedule
