#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"lower-loops", "Vectorizes and unrolls loops"},
};

}  // namespace

std::span<const Pass> loopPasses() { return kPasses; }

}  // namespace tirflat
