#include "passes/schedule/passes.h"

#include "passes/subjects.h"

namespace tirflat {
namespace {

using namespace schedule;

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

constexpr Pass kPasses[] = {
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
};

}  // namespace

std::span<const Pass> schedulePasses() { return kPasses; }

}  // namespace tirflat
