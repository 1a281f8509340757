#pragma once

// Small questions about loops and conditions.

#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The number of iterations, unless it is negative.
inline Expr tripCount(Builder& build, const For& loop) {
  const Expr span = build.sub(loop.end, loop.begin);
  return loop.step ? build.floorDiv(build.add(span, build.sub(loop.step, 1)), loop.step) : span;
}

/// Whether the loop is over the threads of a block, real or virtual.
inline bool isPerThread(const For& loop) {
  return loop.thread.kind == ThreadKind::Thread || loop.thread.kind == ThreadKind::Virtual;
}

/// The operands of a chain of `and`, without `T.likely`.
inline void forEachConjunct(Expr condition, FunctionRef<void(Expr)> visit) {
  if (const Call* likely = asCall(condition, Intrinsic::Likely)) return forEachConjunct(likely->args[0], visit);
  const Binary* both = asBinary(condition, BinaryOp::And);
  if (!both) return visit(condition);
  forEachConjunct(both->left, visit);
  forEachConjunct(both->right, visit);
}

}  // namespace tirflat
