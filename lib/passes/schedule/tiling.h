#pragma once

// The rule that chooses a matmul's tiles.

#include <variant>

#include "tirflat/passes/pass.h"

namespace tirflat::schedule {

/// The MMA instruction that multiplies the tiles, if any does.
enum class MmaKind : uint8_t { Scalar, Wmma, MmaSync, Wgmma };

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
  /// It stands in for a kernel with `wgmma` on other cards, so it must fit them all, and takes none of the options.
  bool isFallback;
  /// Both operands are copied as they lie in memory.
  bool isPlain;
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
  /// Under `wgmma`: the blocks that share their tiles of B, and those that share the depth of one tile of the result.
  int cluster = 1, parts = 1;

  int warps() const { return m / warpM * (n / warpN); }
  int threads() const { return warps() * kWarpSize; }
};

/// Takes the options of `tile-products` where they are given, and refuses those that cannot work.
Tiling chooseTiling(const Problem& problem, const PassContext& context);
/// The same for `wgmma`, or else why it is not used.
std::variant<Tiling, std::string> chooseWgmmaTiling(const Problem& problem, const PassContext& context);
/// Whether the target has it, and the options allow it.
bool mayUseWgmma(const PassContext& context);
/// Through so many slots each warp sends its results to TMA.
inline constexpr int kStoreSlots = 2;

/// "128x256x64 tiles, 8 warps of 64x64, 3 stages, mma.sync"
void appendTo(std::string& out, const Tiling& tiling);

}  // namespace tirflat::schedule
