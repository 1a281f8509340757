// Every pass: its name, its options, and the function in its own file that runs it.

#include "tirflat/passes/pass.h"

namespace tirflat {

using PassFunction = void(PassContext&);

PassFunction simplify, lowerBlocks, flattenStorage, lowerAccessPointers, rewriteForTensorCores, lowerThreads, lowerGpu,
    vectorize, unroll, splitVectors;
namespace schedule {
PassFunction sinkReductions, fuseEpilogues, promoteScalars, tileProducts, useMma, swizzleTiles, mapThreads;
PassFunction planDoubleBuffers, stageInRegisters, pipelineLoops, nameAddresses;
}  // namespace schedule

namespace {

using namespace schedule;

constexpr PassStep kFlatten[] = {{"lower-blocks", "keep-blocks"}, {"flatten-storage"}};

constexpr PassStep kLowerForCuda[] = {
    {"schedule"}, {"flatten"},  {"wmma"},      {"lower"},       {"lower-threads"},
    {"pipeline"}, {"simplify"}, {"lower-gpu"}, {"lower-loops"}, {"name-addresses"},
};

constexpr PassStep kLowerForC[] = {{"flatten"}, {"lower"}, {"simplify"}, {"split-vectors"}};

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
    {"required", OptionKind::Flag, "false", "A product that cannot use tensor cores is an error, and not a warning"},
};

constexpr PassOption size(std::string_view name, std::string_view summary, int64_t most) {
  return {.name = name, .kind = OptionKind::Integer, .defaultValue = "0", .summary = summary, .most = most};
}

constexpr PassOption kTileOptions[] = {
    size("tile-m", "Rows of a block's tile; 0 chooses them", 512),
    size("tile-n", "Columns of a block's tile; 0 chooses them", 512),
    size("tile-k", "Depth of a block's tile; 0 chooses it", 256),
    size("warp-m", "Rows of a warp's tile; 0 chooses them", 128),
    size("warp-n", "Columns of a warp's tile; 0 chooses them", 128),
    size("stages", "Tiles of each factor in shared memory; 0 chooses their number", 8),
    {"mma", OptionKind::Choice, "auto", "The tensor-core instructions to use", "auto|sync|wmma|none"},
};

constexpr PassStep kSchedule[] = {
    {"sink-reductions"}, {"fuse-epilogues"}, {"promote-scalars"}, {"tile-products"},
    {"use-mma"},         {"swizzle-tiles"},  {"map-threads"},
};

constexpr PassStep kPipeline[] = {{"plan-double-buffers"}, {"stage-in-registers"}, {"pipeline-loops"}};

constexpr PassStep kLowerLoops[] = {{"vectorize"}, {"unroll"}, {"simplify"}, {"split-vectors"}};

constexpr Pass kPasses[] = {
    {.name = "flatten", .summary = "Makes every access go through a 1-d buffer", .steps = kFlatten},
    {.name = "simplify", .summary = "Folds indices, conditions, lets and trivial loops", .run = simplify},
    {.name = "lower-for-cuda", .summary = "All that CUDA output needs", .steps = kLowerForCuda},
    {.name = "lower-for-c", .summary = "All that C output needs", .steps = kLowerForC},

    {"lower-blocks", "Places and shrinks the buffers of blocks, then removes the blocks", lowerBlocks},

    {"flatten-storage", "Turns realized, bound and shaped buffers into 1-d ones", flattenStorage, kFlattenOptions},
    {"lower", "Turns access pointers into addresses, and places allocations in tagged memories", lowerAccessPointers},

    {"wmma", "Rewrites the matrix products under pragma_tensor_core into tensor-core calls", rewriteForTensorCores,
     kWmmaOptions},

    {.name = "schedule", .summary = "Maps code that has no threads onto a GPU", .steps = kSchedule},
    {"sink-reductions", "Moves independent loops outermost, and a reduction's start ahead of it", sinkReductions},
    {"fuse-epilogues", "Joins a matrix product with the nests that use its elements one by one", fuseEpilogues},
    {"promote-scalars", "Keeps an element in a register while a loop works on it", promoteScalars},
    {"tile-products", "Splits matrix products over blocks and warps, through shared memory", tileProducts,
     kTileOptions},
    {"use-mma", "Multiplies a warp's tile with ldmatrix and mma.sync", useMma},
    {"swizzle-tiles", "Permutes the rows of shared tiles to avoid bank conflicts", swizzleTiles},
    {"map-threads", "Makes a kernel of every other nest, a thread for each independent iteration", mapThreads},
    {.name = "pipeline", .summary = "Overlaps the stages of pipelined and double-buffered loops", .steps = kPipeline},
    {"plan-double-buffers", "Turns double_buffer_scope into a pipeline of two stages", planDoubleBuffers},
    {"stage-in-registers", "Splits marked copies into loads and stores, with registers between", stageInRegisters},
    {"pipeline-loops", "Runs the stages of annotated loops on different iterations at once", pipelineLoops},
    {"name-addresses", "Names the part of a cp.async or ldmatrix address that a thread computes once", nameAddresses},

    {"lower-threads", "Launches each thread axis once, at the top of its kernel", lowerThreads},
    {"lower-gpu", "Lowers all-reduces, places barriers and lays out shared memory", lowerGpu},

    {.name = "lower-loops", .summary = "Vectorizes and unrolls loops", .steps = kLowerLoops},
    {.name = "vectorize", .summary = "Turns T.vectorized loops into vector statements", .run = vectorize},
    {.name = "unroll", .summary = "Applies T.unroll and the unroll pragmas", .run = unroll},
    {.name = "split-vectors", .summary = "Cuts vectors into aligned accesses and scalars", .run = splitVectors},
};

}  // namespace

std::vector<const Pass*> allPasses() {
  std::vector<const Pass*> all;
  for (const Pass& pass : kPasses) all.push_back(&pass);
  return all;
}

}  // namespace tirflat
