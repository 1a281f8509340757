// Every pass: its name, its options, its contract, and the function in its own file that runs it.

#include "passes/schedule/device_values.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat {

using PassFunction = void(PassContext&);

PassFunction raiseDump;
PassFunction checkBounds, verifyGpu, simplify, lowerBlocks, flattenStorage, lowerAccessPointers, rewriteForTensorCores;
PassFunction inlineCalls, launchOnce, interleaveVirtualThreads, lowerAllReduces, lowerWarpMemory, synchronize;
PassFunction vectorize, unroll, specializeAlignment, splitVectors;
namespace schedule {
PassFunction inlineProducers, specializeStrides, sinkReductions, fuseEpilogues, promoteScalars, keepOnDevice,
    tileAttention, tileProducts, tileReductions, tileLoops, scheduleC;
bool openCpuTrial(PassContext& context);
}  // namespace schedule
namespace tile {
PassFunction useMma, swizzleTiles, distribute;
}  // namespace tile
namespace pipeline {
PassFunction planDoubleBuffers, stageInRegisters, pipelineLoops, nameAddresses;
}  // namespace pipeline

namespace {

using namespace pipeline;
using namespace schedule;
using namespace tile;

/// Whether a statement has one of the keys, as an attribute or an annotation.
template <const std::string_view&... Keys>
bool asksFor(const Function& function) {
  return findStmt(function.body, [](Stmt s) {
    if (const auto* attr = s->as<Attr>()) return ((attr->key == Keys) || ...);
    const Annotations annotations = s->as<For>()        ? s->cast<For>().annotations
                                    : s->as<Block>()    ? s->cast<Block>().annotations
                                    : s->as<Allocate>() ? s->cast<Allocate>().annotations
                                                        : Annotations();
    return !annotations.empty() && (findAnnotation(annotations, Keys) || ...);
  });
}

template <Form Wanted>
bool lacks(const Function& function) {
  return !isIn(Wanted, function);
}

bool hasKernels(const Function& function) {
  return findStmt(function.body, [](Stmt s) { return asKernel(s) != nullptr; });
}

bool readsOnHost(const Function& function) { return needsThreads(function) && hostReadsMemory(function); }

/// The other planners may have taken every store to global memory, and left code that reads it.
bool mayHaveUnboundCode(const Function& function) {
  return needsThreads(function) || asksFor<keys::kThreads>(function);
}

bool hasTemporariesToSchedule(const Function& function) {
  const auto allocates = [](Stmt s) {
    return s->as<Allocate>() || s->as<Realize>() || (s->as<Block>() && !s->cast<Block>().buffers.empty());
  };
  return needsThreads(function) && findStmt(function.body, allocates);
}

constexpr Forms kKernels = kLaunchedOnce | kNoVirtualThreads;

constexpr PassOption kFlattenOptions[] = {
    {"keep-blocks", OptionKind::Flag, "false", "Leave blocks in place, with flat buffers and regions"},
    {"symbolic-index", OptionKind::Choice, "declared",
     "The index type where sizes are symbolic; an assert guards int32", "declared|int32|int64"},
    {.name = "cache-line",
     .kind = OptionKind::Integer,
     .defaultValue = "64",
     .summary = "The bytes that one prefetch brings in",
     .least = 1,
     .most = 1 << 20},
    {"bound-attributes", OptionKind::Flag, "false", "Give each buffer's size in a buffer_bound attribute"},
};

constexpr PassOption kWmmaOptions[] = {
    {"required", OptionKind::Flag, "false", "A matmul that cannot use tensor cores is an error, and not a warning"},
};

constexpr PassOption size(std::string_view name, std::string_view summary, int64_t most) {
  return {.name = name, .kind = OptionKind::Integer, .defaultValue = "0", .summary = summary, .most = most};
}

constexpr PassOption kKeepOrder = {"keep-order", OptionKind::Flag, "false",
                                   "Add the terms of each reduction in the source's order and type"};
constexpr PassOption kMma = {"mma", OptionKind::Choice, "auto", "The tensor-core instructions to use",
                             "auto|sync|wmma|none"};
constexpr PassOption kReductionOptions[] = {kKeepOrder};
constexpr PassOption kAttentionOptions[] = {kKeepOrder, kMma};

constexpr PassOption kCpuOptions[] = {
    {"least-work", OptionKind::Integer, "4096", "Leave alone a function or a nest that makes fewer stores"},
    {"keep-loops", OptionKind::Flag, "false", "Leave every function alone"},
};

constexpr PassOption kTileOptions[] = {
    size("tile-m", "Rows of a block's tile; 0 chooses them", 512),
    size("tile-n", "Columns of a block's tile; 0 chooses them", 512),
    size("tile-k", "Depth of a block's tile; 0 chooses it", 256),
    size("warp-m", "Rows of a warp's tile; 0 chooses them", 128),
    size("warp-n", "Columns of a warp's tile; 0 chooses them", 128),
    size("stages", "Tiles of each operand in shared memory; 0 chooses their number", 16),
    size("cluster", "Blocks that share their tiles of the second operand, under wgmma; 0 chooses their number", 2),
    size("split-k", "Blocks that share the depth of one tile, under wgmma; 0 chooses their number", 16),
    kMma,
};

// clang-format off
constexpr Pass kPasses[] = {
    {.name = "flatten", .summary = "Makes every access go through a 1-d buffer",
     .steps = "lower-blocks,flatten-storage", .needs = kDistributed,
     .establishes = kTaggedMemorySized | kAllocated | kFlatOutsideTiles | kFlat},
    {.name = "simplify", .summary = "Folds indices, conditions, lets and trivial loops", .run = simplify},
    {.name = "lower-for-cuda", .summary = "All that CUDA output needs",
     .steps = "check-bounds,inline-calls,schedule,flatten,wmma,lower,lower-threads,pipeline,simplify,lower-gpu,"
              "lower-loops,name-addresses,verify-gpu"},
    {.name = "lower-for-c", .summary = "All that C output needs",
     .steps = "check-bounds,schedule-c,flatten,lower,simplify,split-vectors"},

    {.name = "raise", .summary = "Rewrites packed functions, kernel launches and TileLang's operations as plain TIR",
     .run = raiseDump},
    {.name = "check-bounds", .summary = "Warns of accesses that are sure to leave their buffers", .run = checkBounds},
    {.name = "lower-blocks", .summary = "Places and shrinks the buffers of blocks, then removes the blocks",
     .run = lowerBlocks, .establishes = kNoBlocks, .skippedBy = "keep-blocks"},
    {.name = "flatten-storage", .summary = "Turns realized, bound and shaped buffers into 1-d ones",
     .run = flattenStorage, .options = kFlattenOptions},
    {.name = "lower", .summary = "Turns access pointers into addresses, and places allocations in tagged memories",
     .run = lowerAccessPointers, .applies = lacks<kAddressed>, .needs = kTaggedMemorySized, .establishes = kAddressed},
    {.name = "wmma", .summary = "Rewrites the matmuls under pragma_tensor_core into tensor-core calls",
     .run = rewriteForTensorCores, .options = kWmmaOptions},

    {.name = "schedule", .summary = "Maps code that has no threads onto a GPU",
     .steps = "inline-producers,sink-reductions,fuse-epilogues,promote-scalars,keep-on-device,tile-attention,"
              "tile-products,tile-reductions,use-mma,swizzle-tiles,map-threads,inline-calls"},
    {.name = "inline-producers", .summary = "Computes the elements of a temporary where they are read",
     .run = inlineProducers, .applies = hasTemporariesToSchedule, .needs = kNoBlocks},
    {.name = "specialize-strides",
     .summary = "Adds a version for rows that do not overlap, where strides are symbolic",
     .run = specializeStrides, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "sink-reductions", .summary = "Moves parallel loops outermost, and a reduction's start ahead of it",
     .run = sinkReductions, .steps = "specialize-strides,simplify", .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "fuse-epilogues", .summary = "Fuses a matmul or a reduction with the elementwise loops that use its result",
     .run = fuseEpilogues, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "promote-scalars", .summary = "Keeps an element in a register while a loop works on it",
     .run = promoteScalars, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "keep-on-device", .summary = "Stores the values that the host would read from the device's memory",
     .run = keepOnDevice, .applies = readsOnHost, .needs = kFlatOutsideTiles},
    {.name = "tile-attention", .summary = "Joins a matmul, a softmax and a matmul into tiles with an online softmax",
     .run = tileAttention, .options = kAttentionOptions, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "tile-products", .summary = "Splits matmuls into tiles, with their operands in shared memory",
     .run = tileProducts, .options = kTileOptions, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "tile-reductions", .summary = "Spreads reductions and scans over threads, with the nests that share their rows",
     .run = tileReductions, .options = kReductionOptions, .applies = needsThreads, .needs = kFlatOutsideTiles},
    {.name = "use-mma", .summary = "Distributes the kernels that multiply tiles, with mma.sync or wgmma",
     .run = useMma, .applies = asksFor<keys::kTileMma>},
    {.name = "swizzle-tiles", .summary = "Permutes the rows of shared tiles to avoid bank conflicts",
     .run = swizzleTiles, .applies = asksFor<keys::kSwizzle>, .needs = kDistributed},
    {.name = "map-threads", .summary = "Makes a kernel of every other nest, with its parallel loops as threads",
     .steps = "tile-loops,distribute"},
    {.name = "tile-loops", .summary = "Plans every other nest as tiles, with 16 bytes for each thread",
     .run = tileLoops, .applies = mayHaveUnboundCode, .needs = kFlatOutsideTiles},
    {.name = "distribute", .summary = "Gives the elements of tiles to threads, as their layouts say",
     .run = distribute, .applies = lacks<kDistributed>, .establishes = kDistributed},

    {.name = "schedule-c", .summary = "Gives plain loops the tiles, vectors and threads of a CPU",
     .run = scheduleC, .options = kCpuOptions, .steps = "sink-reductions,fuse-epilogues,promote-scalars",
     .needs = kDistributed | kNoBlocks, .opens = openCpuTrial},

    {.name = "pipeline", .summary = "Overlaps the stages of pipelined and double-buffered loops",
     .steps = "plan-double-buffers,stage-in-registers,pipeline-loops"},
    {.name = "plan-double-buffers", .summary = "Turns double_buffer_scope into a pipeline of two stages",
     .run = planDoubleBuffers, .applies = asksFor<keys::kDoubleBuffer>, .needs = kFlat | kAddressed | kKernels},
    {.name = "stage-in-registers", .summary = "Splits marked copies into loads and stores, with registers between",
     .run = stageInRegisters, .applies = asksFor<keys::kLocalStage, keys::kBlockLocalStage>,
     .needs = kFlat | kAddressed | kKernels},
    {.name = "pipeline-loops", .summary = "Runs the stages of annotated loops on different iterations at once",
     .run = pipelineLoops,
     .applies = asksFor<keys::kPipelineStage, keys::kPipelineStep, keys::kDoubleBuffer, keys::kLocalStage,
                        keys::kBlockLocalStage, keys::kMayLag>,
     .needs = kFlat | kAddressed | kKernels, .establishes = kNoPipelines},
    {.name = "name-addresses",
     .summary = "Names the part of a cp.async or ldmatrix address that a thread computes once", .run = nameAddresses},

    {.name = "inline-calls", .summary = "Inlines the calls that write memory in a kernel, or pass one array twice",
     .run = inlineCalls},
    {.name = "lower-threads", .summary = "Leaves each kernel as one nest of launches",
     .steps = "launch-once,interleave-virtual-threads"},
    {.name = "launch-once", .summary = "Launches each thread axis once, at the top of its kernel",
     .run = launchOnce, .establishes = kLaunchedOnce},
    {.name = "interleave-virtual-threads",
     .summary = "Turns virtual threads into loops around the statements that depend on them",
     .run = interleaveVirtualThreads, .applies = lacks<kNoVirtualThreads>, .needs = kFlat | kLaunchedOnce,
     .establishes = kNoVirtualThreads},
    {.name = "lower-gpu", .summary = "Makes threads that run freely compute what threads in lockstep do",
     .steps = "lower-all-reduces,lower-warp-memory,synchronize"},
    {.name = "lower-all-reduces", .summary = "Turns all-reduces into shuffles and shared memory",
     .run = lowerAllReduces, .applies = lacks<kNoAllReduces>, .needs = kAllocated | kKernels,
     .establishes = kNoAllReduces},
    {.name = "lower-warp-memory", .summary = "Moves warp buffers to registers or to shared memory",
     .run = lowerWarpMemory, .applies = hasKernels, .needs = kAllocated | kKernels},
    {.name = "synchronize", .summary = "Places barriers, and lays out shared memory",
     .run = synchronize, .applies = hasKernels, .needs = kAllocated | kKernels},

    {.name = "verify-gpu", .summary = "Refuses kernels that the target cannot run, or that are sure to race",
     .run = verifyGpu, .needs = kFlat | kAddressed | kLaunchedOnce | kNoVirtualThreads},

    {.name = "lower-loops", .summary = "Vectorizes and unrolls loops",
     .steps = "vectorize,unroll,simplify,specialize-alignment,split-vectors"},
    {.name = "vectorize", .summary = "Turns T.vectorized loops into vector statements",
     .run = vectorize, .applies = lacks<kNoVectorizedLoops>, .establishes = kNoVectorizedLoops},
    {.name = "unroll", .summary = "Applies T.unroll and the unroll pragmas", .run = unroll},
    {.name = "specialize-alignment",
     .summary = "Gives aligned vectors a kernel of their own, where offsets or strides are symbolic",
     .run = specializeAlignment},
    {.name = "split-vectors", .summary = "Cuts vectors into aligned accesses and scalars", .run = splitVectors},
};
// clang-format on

}  // namespace

std::span<const Pass> allPasses() { return kPasses; }

}  // namespace tirflat
