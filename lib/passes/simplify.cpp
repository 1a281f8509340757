// Folds what the ranges of loops and threads, the guards and the asserts decide.
//
//   for u in range(1):                         for i, j in T.grid(8, 4):
//       for i, j in T.grid(8, 4):        =>        A[i] = j
//           if i * 4 + j < 32:
//               A[(i * 4 + j) // 4 + u] = j
//
// TVM's matching passes are Simplify and RemoveNoOp.

#include "tirflat/passes/pass.h"

#include <algorithm>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

bool isIdle(Expr e) { return e->effect != Effect::ChangesState; }

/// Unrolling hints say nothing about a loop that is gone. Any other annotation keeps its loop.
bool onlyUnrollHints(Annotations annotations) {
  return std::ranges::all_of(annotations, [](const Annotation& annotation) {
    return annotation.key == keys::kUnroll || annotation.key == keys::kDisableUnroll;
  });
}

class Simplify final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  Expr rewriteExpr(Expr e) override {
    if (inExpression_) return e->isPlain ? e : descend(e);
    inExpression_ = true;
    if (replacesBuffers() && !e->isPlain) e = descend(e);  // loads follow a buffer whose geometry was simplified
    inExpression_ = false;
    return simplifyExpr(e);
  }

  void noteCondition(Expr condition, bool holds) override {
    if (!inExpression_) analyzer.assume(condition, holds);
  }

  Expr simplifyExpr(Expr e) {
    // The thread variables of an all-reduce name axes: knowing their values here does not change which ones.
    const auto* reduce = asCall(e, Intrinsic::ThreadAllReduce);
    if (!reduce) return e->type.isHandle() && e->depth == 1 ? e : analyzer.simplify(e);
    const size_t firstThread = reduce->args.size() - AllReduce::of(*reduce).threads.size();
    ExprList args(reduce->args);
    for (size_t i = 0; i < firstThread; ++i) args[i] = analyzer.simplify(args[i]);
    return build.withArgs(*reduce, args);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* branch = s->as<If>()) return simplifyBranch(*branch, out);
    if (const auto* loop = s->as<For>()) return simplifyLoop(*loop, out);
    s = descend(s);
    if (const auto* evaluate = s->as<Evaluate>()) {
      if (isIdle(evaluate->value)) return;
      if (const auto* hint = asCall(evaluate->value, Intrinsic::Assume)) analyzer.assume(hint->args[0]);
    }
    if (const auto* check = s->as<Assert>(); check && isLiteral(check->condition, 1)) return;
    if (const auto* loop = s->as<While>(); loop && isLiteral(loop->condition, 0)) return;
    out.push_back(s);
  }

  void simplifyBranch(const If& original, StmtList& out) {
    if (const auto taken = analyzer.decide(original.condition); taken && isIdle(original.condition)) {
      return rewriteBody(*taken ? original.thenBody : original.elseBody, out);
    }
    const auto& branch = descend(&original)->cast<If>();
    if (!branch.thenBody.empty() || !branch.elseBody.empty() || !isIdle(branch.condition)) out.push_back(&branch);
  }

  void simplifyLoop(const For& original, StmtList& out) {
    const bool removable = !original.isThread() && isIdle(original.begin) && isIdle(original.end);
    if (removable) {
      const Linear begin = analyzer.linear(original.begin);
      const Interval extent = analyzer.bounds(analyzer.linear(original.end) - begin);
      // Bounds that are data may have wrapped past each other.
      const bool mayWrap = extent.hi <= 1 && (analyzer.isData(original.begin) || analyzer.isData(original.end));
      const bool isKnown = !mayWrap || analyzer.decide(build.less(original.begin, original.end)) == (extent.hi == 1);
      if (isKnown && extent.hi <= 0) return;
      if (isKnown && extent == Interval::point(1) && onlyUnrollHints(original.annotations) &&
          !leavesLoop(original.body)) {
        apply(build.let(original.var, original.begin), out);
        return rewriteBody(original.body, out);
      }
    }
    const auto& loop = descend(&original)->cast<For>();
    if (!loop.body.empty() || !removable) out.push_back(&loop);
  }

  bool inExpression_ = false;
};

/// Removes the lets that nothing uses, last first, so that a whole dead chain goes in one sweep.
class DropDeadLets final : public Rewriter {
 public:
  explicit DropDeadLets(Builder& build) : Rewriter(build) {}

 private:
  Expr rewriteExpr(Expr e) override {
    if (!e->isPlain && !e->as<Var>()) return descend(e);
    findVar(e, [&](const Var* var) { return used_[var] = true, false; });
    return e;
  }

  void rewriteBody(Body body, StmtList& out) override {
    for (auto next = body.rbegin(); next != body.rend(); ++next) {
      const auto* let = (*next)->as<Let>();
      if (!let || used_.get(let->var) || !isIdle(let->value)) apply(*next, out);
    }
    std::ranges::reverse(out);
  }

  VarMap<bool> used_;
};

}  // namespace

void simplify(PassContext& context) {
  Function& function = context.function;
  // Preconditions that came since are written as simply as they can be.
  const size_t kept = std::min(function.simplified.size(), function.body.size());
  const auto isAssert = [](Stmt s) { return s->as<Assert>() != nullptr; };
  if (kept > 0 && std::ranges::equal(function.simplified, function.body.last(kept)) &&
      std::ranges::all_of(function.body.first(function.body.size() - kept), isAssert)) {
    return;
  }
  Simplify(context.build).run();
  if (findStmt<Let>(function.body)) DropDeadLets(context.build).run();
  function.simplified = function.body;
}

}  // namespace tirflat
