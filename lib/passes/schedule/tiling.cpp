#include "passes/schedule/tiling.h"

#include <algorithm>

#include "passes/schedule/tile_builder.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/ir/target.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::schedule {
namespace {

/// What a symbolic size is taken to be.
constexpr int64_t kAssumedSize = 1024;
constexpr int kSmallestSide = 16;

DType accumulatorFor(const Problem& problem) { return problem.accumulator.isFloat() ? kFloat32 : kInt32; }

/// Accumulators of 16-bit floats are kept in float32 all the same, which only loses less.
bool accumulatorFits(const Problem& problem) {
  return problem.accumulator == accumulatorFor(problem) ||
         (problem.accumulator.isFloat() && problem.accumulator == problem.a && problem.a.bits == 16);
}

MmaKind chooseMma(const Problem& problem, const PassContext& context) {
  const std::string_view wanted = context.choice("mma");
  const DType accumulator = accumulatorFor(problem);
  const auto supports = [&](DType operand) {
    const MmaInstruction* type = findMma(Family::Wmma, operand, accumulator);
    return type && context.target.has(*type) && operand.bits >= 8;
  };
  if (wanted == "none" || !accumulatorFits(problem) || !supports(problem.a) || !supports(problem.b))
    return MmaKind::Scalar;
  const bool hasMmaSync = context.target.has(Feature::AsyncCopy);  // its kernels are built on cp.async
  if (wanted == "sync" && !hasMmaSync) {
    fail(problem.loc, "mma=sync needs sm_80 or later, and the target is ", context.target,
         "; raise --arch or use mma=wmma");
  }
  if (hasMmaSync && wanted != "wmma" && (problem.a == problem.b || problem.a.isInteger())) return MmaKind::MmaSync;
  return problem.a == problem.b ? MmaKind::Wmma : MmaKind::Scalar;
}

bool isNarrow(const Problem& problem) { return problem.accessBytes < kVectorBytes || problem.gathersBytes; }

int64_t blocksOf(const Problem& problem, int m, int n) {
  const auto bounded = [](int64_t count) { return std::min(count, kAssumedSize); };
  return bounded(problem.batch.value_or(1)) * bounded(ceilDiv(problem.m.value_or(kAssumedSize), m)) *
         bounded(ceilDiv(problem.n.value_or(kAssumedSize), n));
}

/// Larger tiles read memory less often, but leave fewer blocks to spread over the multiprocessors.
void chooseBlockTile(const Problem& problem, Tiling& tiling) {
  const bool mayBeLarge = tiling.mma != MmaKind::Wmma && problem.accessBytes >= 8 && problem.accumulator.bits <= 32;
  tiling.m = tiling.n = mayBeLarge && blocksOf(problem, 128, 128) >= 64 ? 128 : 64;
  const bool mayBeWide = tiling.mma == MmaKind::MmaSync && !isNarrow(problem);
  if (mayBeWide && blocksOf(problem, 128, 256) >= 128) tiling.n = 256;
  tiling.m = fittedPower(problem.m, kSmallestSide, tiling.m);
  tiling.n = fittedPower(problem.n, kSmallestSide, tiling.n);
}

int64_t sharedBytes(const Problem& problem, const Tiling& tiling) {
  return int64_t{tiling.m + tiling.n} * tiling.k * bytesOf(problem.a) * tiling.stages;
}

/// Code for sm_80 also runs on sm_86 and sm_89, which have less.
int portableSharedBytes(const Problem& problem, Target target) {
  return (target.arch / 10 == 8 || problem.isFallback ? Target{86} : target).maxSharedBytes();
}

void override(int& value, std::string_view option, const Problem& problem, const PassContext& context) {
  const int64_t given = context.integer(option);
  if (given == 0 || problem.isFallback) return;
  if (option != "stages" && option != "split-k" && !isPowerOfTwo(given))
    fail(problem.loc, option, " is ", given, "; use a power of two");
  value = static_cast<int>(given);
}

void check(const Problem& problem, const Tiling& tiling, Target target) {
  if (std::min(tiling.warpM, tiling.warpN) < kSmallestSide || tiling.warpM > tiling.m || tiling.warpN > tiling.n) {
    fail(problem.loc, "a warp's tile is ", tiling.warpM, "x", tiling.warpN, " and the block's ", tiling.m, "x",
         tiling.n, "; each side of a warp's must be from 16 up to the block's");
  }
  if (tiling.k < 2 * tiling.step) {
    fail(problem.loc, "tile-k is ", tiling.k, "; for ", problem.a, " use at least ", 2 * tiling.step);
  }
  if (tiling.threads() > Target::kMaxThreadsPerBlock) {
    fail(problem.loc, "these tiles need ", tiling.threads(), " threads in a block, and the most is ",
         Target::kMaxThreadsPerBlock, "; raise warp-m or warp-n");
  }
  if (sharedBytes(problem, tiling) > target.maxSharedBytes()) {
    fail(problem.loc, "these tiles need ", sharedBytes(problem, tiling), " bytes of shared memory, and ", target,
         " has ", target.maxSharedBytes(), "; lower stages or tile-k");
  }
}

/// The first tile that gives most of the 132 multiprocessors of an H100 a block, or else the smallest.
void chooseWgmmaTile(const Problem& problem, Tiling& tiling) {
  constexpr int64_t kEnoughTiles = 100;
  for (const auto& [m, n] : {std::pair(128, 256), {128, 128}, {64, 128}, {64, 64}}) {
    tiling.m = m;
    tiling.n = n;
    const bool isNeeded = (m == 64 || problem.m.value_or(m) > m / 2) && problem.n.value_or(n) > n / 2;
    // Products of 8-bit floats need registers for two sums.
    const bool fits = n < 256 || problem.a.bits > 8 || problem.a.isInteger();
    if (isNeeded && fits && blocksOf(problem, m, n) >= kEnoughTiles) return;
  }
}

}  // namespace

bool mayUseWgmma(const PassContext& context) {
  return context.target.has(Feature::Wgmma) && context.choice("mma") == "auto";
}

std::variant<Tiling, std::string> chooseWgmmaTiling(const Problem& problem, const PassContext& context) {
  constexpr int64_t kMultiprocessors = 132;
  constexpr int kMostStages = 12, kMostParts = 8, kLeastTilesOfPart = 16;
  const DType accumulator = accumulatorFor(problem);
  if (!accumulatorFits(problem) || !findMma(Family::Hopper, problem.a, accumulator) ||
      !findMma(Family::Hopper, problem.b, accumulator) || (problem.a != problem.b && problem.a.isFloat())) {
    return concat("it has no instruction for ", problem.a, " into ", problem.accumulator);
  }
  if (problem.accessBytes < kVectorBytes) return "the operands cannot be read 16 bytes at a time";
  if (problem.gathersBytes) return "it takes operands of 8 bits only where they lie along k";
  if (std::max({problem.batch, problem.m, problem.n, problem.k}) > kLongestBoxSide) return "a side is too long for TMA";
  const int bytes = bytesOf(problem.a);
  Tiling tiling{.mma = MmaKind::Wgmma, .accumulator = accumulator, .k = kSwizzleBytes / bytes, .step = 32 / bytes};
  if (problem.k.value_or(tiling.k) <= tiling.k / 2 || problem.n.value_or(kAssumedSize) <= kSmallestSide)
    return "the matrices would fill too little of its tiles";

  chooseWgmmaTile(problem, tiling);
  override(tiling.m, "tile-m", problem, context);
  override(tiling.n, "tile-n", problem, context);
  tiling.warpM = kSmallestSide;
  tiling.warpN = tiling.n;
  const auto isOther = [&](std::string_view option, int value) {
    return context.integer(option) != 0 && context.integer(option) != value;
  };
  // The mbarriers take less room than the alignment of a tile may.
  const int room = context.target.maxSharedBytes() - kStoreSlots * tiling.m * kSwizzleBytes - kSwizzlePeriod;
  const int stages = room / ((tiling.m + tiling.n) * kSwizzleBytes);
  tiling.stages = std::min(stages, kMostStages);
  override(tiling.stages, "stages", problem, context);
  if (tiling.m < 64 || tiling.m > 128 || tiling.n < 64 || tiling.n > (bytes == 1 && problem.a.isFloat() ? 128 : 256) ||
      isOther("tile-k", tiling.k) || isOther("warp-m", tiling.warpM) || isOther("warp-n", tiling.warpN) ||
      tiling.stages > stages) {
    return "the options ask for tiles that it does not have";
  }

  const int64_t tiles = blocksOf(problem, tiling.m, tiling.n);
  const int64_t deepest = problem.k ? ceilDiv(*problem.k, tiling.k) : 1;
  if (problem.batch && problem.m && problem.n) {
    tiling.parts = static_cast<int>(
        std::clamp<int64_t>(std::min(kMultiprocessors / tiles, deepest / kLeastTilesOfPart), 1, kMostParts));
    override(tiling.parts, "split-k", problem, context);
    tiling.parts = static_cast<int>(ceilDiv(deepest, ceilDiv(deepest, tiling.parts)));  // none is empty
  }
  // The blocks of a cluster lie one under the other. Sharing pays where the L2 cache is the limit: in large products.
  if (problem.isPlain && problem.m && ceilDiv(*problem.m, tiling.m) % 2 == 0) {
    tiling.cluster = tiling.n == 256 && tiles >= 2 * kMultiprocessors ? 2 : 1;
    override(tiling.cluster, "cluster", problem, context);
  }
  return tiling;
}

Tiling chooseTiling(const Problem& problem, const PassContext& context) {
  Tiling tiling{.mma = chooseMma(problem, context)};
  const bool scalar = tiling.mma == MmaKind::Scalar;
  const int bytes = bytesOf(problem.a);
  tiling.accumulator = scalar ? problem.accumulator : accumulatorFor(problem);
  tiling.step = tiling.mma == MmaKind::Wmma ? 16 : scalar ? std::min(16 / bytes, 4) : 32 / bytes;

  chooseBlockTile(problem, tiling);
  override(tiling.m, "tile-m", problem, context);
  override(tiling.n, "tile-n", problem, context);
  tiling.warpM = std::clamp(tiling.m / 2, kSmallestSide, 64);
  tiling.warpN = std::clamp(tiling.n / 2, kSmallestSide, scalar || isNarrow(problem) ? 32 : 64);
  override(tiling.warpM, "warp-m", problem, context);
  override(tiling.warpN, "warp-n", problem, context);

  // Rows of 128 bytes in three stages where that fits and k is long enough, else of 64 bytes in four.
  const bool isAsync = context.target.has(Feature::AsyncCopy);
  tiling.k = fittedPower(problem.k, 64 / bytes, 128 / bytes);
  tiling.stages = 3;
  const bool isShortOfRegisters = scalar || !isAsync || isNarrow(problem) || problem.hasSymbolicStrides;
  if (isShortOfRegisters || sharedBytes(problem, tiling) > portableSharedBytes(problem, context.target)) {
    tiling.k = 64 / bytes;
  }
  override(tiling.k, "tile-k", problem, context);
  tiling.stages = !isAsync ? 2 : tiling.k * bytes <= 64 ? 4 : 3;
  override(tiling.stages, "stages", problem, context);
  check(problem, tiling, context.target);
  return tiling;
}

void appendTo(std::string& out, const Tiling& tiling) {
  constexpr std::string_view kNames[] = {"scalar arithmetic", "WMMA", "mma.sync", "wgmma"};
  append(out, tiling.m, "x", tiling.n, "x", tiling.k, " tiles, ", tiling.warps(),
         tiling.warps() == 1 ? " warp" : " warps", " of ", tiling.warpM, "x", tiling.warpN, ", ", tiling.stages,
         " stages, ", kNames[static_cast<size_t>(tiling.mma)]);
  if (tiling.cluster > 1) append(out, ", clusters of ", tiling.cluster);
  if (tiling.parts > 1) append(out, ", k in ", tiling.parts, " parts");
}

}  // namespace tirflat::schedule
