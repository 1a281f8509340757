#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"lower-blocks", "Places and shrinks the buffers of blocks, then removes the blocks"},
};

}  // namespace

std::span<const Pass> blockPasses() { return kPasses; }

}  // namespace tirflat
