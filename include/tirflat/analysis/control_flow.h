#pragma once

// Small questions about loops and conditions.

#include "tirflat/ir/builder.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

/// The number of iterations, unless it is negative.
inline Expr tripCount(Builder& build, const For& loop, bool inInt64 = false) {
  // Only an int32 or int64 has a negative value for a loop that is empty, and only the wider has room for a step.
  const bool fromZero = isLiteral(loop.begin, 0);
  const bool fits = !inInt64 && (loop.var->type.isIndex() ? fromZero || !loop.step : fromZero && !loop.step);
  const auto wide = [&](Expr e) { return fits ? e : build.convert(e, kInt64); };
  const Expr end = loop.var->type == kUInt64 && !fromZero ? build.fold(BinaryOp::Max, loop.end, loop.begin) : loop.end;
  const Expr span = build.sub(wide(end), wide(loop.begin));
  const Expr count = loop.step ? build.add(build.floorDiv(build.sub(span, 1), wide(loop.step)), 1) : span;
  return literalValue(count) && !fits && loop.var->type != kInt64 ? build.index(*literalValue(count)) : count;
}

/// Whether the loop is over the threads of a block, real or virtual.
inline bool isPerThread(const For& loop) {
  return loop.thread.kind == ThreadKind::Thread || loop.thread.kind == ThreadKind::Virtual;
}

/// Whether `body` has a `break` or `continue` of the loop that it belongs to.
inline bool leavesLoop(Body body) {
  const auto leaves = [](Stmt s) { return s->as<Jump>() && s->cast<Jump>().jumpKind != JumpKind::Return; };
  return findStmt(body, leaves, [](Stmt s) { return !isLoop(s); });
}

inline bool isReturn(Stmt s) { return s->as<Jump>() && s->cast<Jump>().jumpKind == JumpKind::Return; }

/// The operands of a chain of `and`, without `T.likely`.
inline void forEachConjunct(Expr condition, FunctionRef<void(Expr)> visit) {
  if (const Call* likely = asCall(condition, Intrinsic::Likely)) return forEachConjunct(likely->args[0], visit);
  const Binary* both = asBinary(condition, BinaryOp::And);
  if (!both) return visit(condition);
  forEachConjunct(both->left, visit);
  forEachConjunct(both->right, visit);
}

}  // namespace tirflat
