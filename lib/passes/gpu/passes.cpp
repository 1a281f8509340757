#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"lower-threads", "Launches each thread axis once, at the top of its kernel"},
    {"lower-gpu", "Lowers all-reduces, places barriers and lays out shared memory"},
};

}  // namespace

std::span<const Pass> gpuPasses() { return kPasses; }

}  // namespace tirflat
