#pragma once

// How wide a nest's accesses can be, and what the launcher has to test for that.

#include "passes/schedule/nest.h"
#include "tirflat/analysis/thread_layout.h"

namespace tirflat::schedule {

/// Each load in `e` from memory that is not local, once.
void collectLoads(Expr e, SmallVector<const Load*>& out);
/// The same for the loads of `body`, and for the elements that it stores to.
void collectElements(Builder& build, Body body, SmallVector<const Load*>& loads, SmallVector<const Load*>& stores);

/// How many elements each `width` neighbouring iterations of `loops` touch, if those lie side by side and are aligned
/// as one vector. That is `width` for `X[k]`, less for `X[k // 8]`, 1 for `X[i]`, and 0 if they are scattered.
int runLength(Site site, const Load& element, const FusedLoops& loops, int width);

/// Assumes that the symbolic sizes which place `element` are multiples of `factor`, and gives the condition for that.
/// It is null if there are none. `along` is the direction of the vectors, and `others` the remaining loops.
Expr assumeMultiples(Site site, const Load& element, const FusedLoops& along, const LoopList& others, int factor);

struct Vectors {
  /// In iterations.
  int width = 1;
  /// What it needs of the symbolic sizes. Null for nothing.
  Expr condition = nullptr;
  /// For the loops of the request, as `FusedLoops::run`.
  int run = 1;
};

/// The widest vectors along some loops in which all of `leading` come in runs, and no element that the nest streams
/// takes more than one instruction. It is narrower if that keeps the `others` from being scattered; with `needsAll`, it
/// must.
struct VectorRequest {
  FusedLoops along;
  LoopList across;
  SmallVector<const Load*> leading, others;
  bool needsAll = false;
  /// Whether the last vector of `along`'s innermost loop may go on into the next iteration of the one around it.
  bool mayStraddle = true;
};
Vectors chooseVectors(Site site, const VectorRequest& request);

/// Appends what `plan` gives with vectors, for the launcher to pick if `condition` holds and the pointers are aligned,
/// and what it gives without for all other calls.
void appendVersions(Site site, Expr condition, FunctionRef<Body(bool hasVectors)> plan, StmtList& out,
                    bool testsPointers = true);

/// Appends what `plan` gives, for the launcher to pick if the GPU has `wgmma`, `condition` holds, and TMA can take the
/// pointers, the extents of `sides` and the strides of `operands`, and `otherwise` for all other calls.
void appendWgmmaVersion(Site site, Expr condition, ListArg<const FusedLoops*> sides, ListArg<Expr> operands,
                        FunctionRef<Body()> plan, ListArg<Stmt> otherwise, StmtList& out);

}  // namespace tirflat::schedule
