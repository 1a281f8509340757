#pragma once

// The steps of `lower-threads` and `lower-gpu`.

#include "passes/gpu/shared_memory.h"
#include "tirflat/analysis/aliases.h"
#include "tirflat/analysis/kernel.h"

namespace tirflat {

/// Moves local and shared allocations from host code into the one kernel that uses them.
void sinkAllocations(Builder& build);
bool canSinkAllocations(const Function& function);

/// Turns the virtual threads of `body` into loops around the statements that depend on them.
Body interleaveVirtualThreads(Builder& build, Body body);

/// Moves "warp" buffers to registers or to shared memory.
Body lowerWarpMemory(Builder& build, const Kernel& kernel);

/// Null if there is none.
Stmt findReturn(Body body);
/// Replaces each `return` of a flat body by guards around all that follows it.
Body guardReturns(Builder& build, Body body);
/// The same for the `break` and `continue` statements of one loop.
Body guardExits(Builder& build, Stmt loop);

/// Takes barriers and all-reduces out of the branches and loops in which a block's threads may part.
Body liftCollectives(Builder& build, Kernel kernel);

/// Turns all-reduces into shuffles and shared memory.
Body lowerAllReduces(Builder& build, const Kernel& kernel);
/// Stores `value` to the place that one of the results of an all-reduce names.
void storeResult(Builder& build, Expr result, Expr value, StmtList& out);

/// Adds the barriers that the body lacks. They may be in branches that `liftCollectives` has yet to split.
Body placeBarriers(Builder& build, Analyzer& analyzer, Aliases& aliases, const Kernel& kernel,
                   const SharedLayout& layout);

/// The loads and calls of `s` as statements, in the order that they run, and then what is left of it.
StmtList sequenced(Builder& build, Stmt s);

/// The same loop as a `while True` whose body starts by testing the condition.
Stmt testInBody(Builder& build, While loop);

}  // namespace tirflat
