#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"schedule", "Maps a function that has no threads onto a GPU"},
    {"pipeline", "Overlaps the stages of pipelined and double-buffered loops"},
};

}  // namespace

std::span<const Pass> schedulePasses() { return kPasses; }

}  // namespace tirflat
