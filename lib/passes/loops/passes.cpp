#include "passes/loops/loops.h"
#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr PassStep kLowerLoops[] = {{"vectorize"}, {"unroll"}, {"simplify"}, {"split-vectors"}};

constexpr Pass kPasses[] = {
    {.name = "lower-loops", .summary = "Vectorizes and unrolls loops", .steps = kLowerLoops},
    {.name = "vectorize", .summary = "Turns T.vectorized loops into vector statements", .run = vectorize},
    {.name = "unroll", .summary = "Applies T.unroll and the unroll pragmas", .run = unroll},
    {.name = "split-vectors", .summary = "Cuts vectors into aligned accesses and scalars", .run = splitVectors},
};

}  // namespace

std::span<const Pass> loopPasses() { return kPasses; }

}  // namespace tirflat
