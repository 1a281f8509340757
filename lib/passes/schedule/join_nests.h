#pragma once

#include "passes/schedule/nest.h"

namespace tirflat::schedule {

/// Statements that run for each iteration of some parallel loops.
struct ParallelBody {
  LoopList loops;
  Body body;
};

enum class Order : uint8_t { OtherFirst, OtherLast };

/// The body of `own` with the iterations of `other` that go with each of its own. That is right if the loops are still
/// parallel, since each element then sees its accesses in the old order. Nothing if no pairing of the loops shows that.
/// With `mayKeepLoops`, the other nest may have more iterations, which stay loops in the result.
std::optional<Body> joinNests(Site site, const ParallelBody& own, const For& other, Order order, bool mayKeepLoops);

/// Whether neither writes what the other touches, if two arguments are two memories.
bool commute(Site site, Body a, Body b);
/// Has the function check that two arguments are two memories, as far as `commute` took them to be.
/// `read` and `written` may be one array, if `a` has one access to the first and `b` one to the second.
void assumeCommute(Site site, Body a, Body b, const Var* read = nullptr, const Var* written = nullptr);

}  // namespace tirflat::schedule
