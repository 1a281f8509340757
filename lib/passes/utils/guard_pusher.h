#pragma once

#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/builder.h"

namespace tirflat {

/// For a pass that keeps all threads on one path, and puts guards around what only some of them do. A guard is null
/// for all threads.
class GuardPusher {
 public:
  /// Appends statements that run `body` for the threads that pass `guard`.
  virtual void push(Body body, Expr guard, StmtList& out) = 0;

 protected:
  GuardPusher(Builder& build, Uniformity uniformity) : build_(build), uniformity_(std::move(uniformity)) {}
  ~GuardPusher() = default;

  /// Evaluates a condition that reads memory, and gives an expression for that value.
  virtual Expr hold(Expr condition, Expr guard, StmtList& out) = 0;

  Body pushed(Body body, Expr guard) {
    StmtList out;
    push(body, guard, out);
    return build_.list(out);
  }

  /// A loop or an attribute, with the guard inside it.
  template <class Node>
  Stmt around(const Node& node, Expr guard) {
    return build_.withBody(node, pushed(node.body, guard));
  }

  /// Whether all threads can test the condition, and go the same way.
  bool isUniform(const If& branch, Expr guard) const {
    return !uniformity_.isDivergent(branch.condition) && (!guard || isSafeAnywhere(branch.condition));
  }

  /// A uniform branch stays, and any other joins the guard.
  void pushThrough(If branch, Expr guard, StmtList& out) {
    if (isUniform(branch, guard)) {
      branch.thenBody = pushed(branch.thenBody, guard);
      branch.elseBody = pushed(branch.elseBody, guard);
      return out.push_back(build_.stmt(branch));
    }
    const Expr taken = branch.condition->effect == Effect::Pure ? branch.condition : hold(branch.condition, guard, out);
    push(branch.thenBody, build_.both(guard, taken), out);
    push(branch.elseBody, build_.both(guard, build_.negation(taken)), out);
  }

  Builder& build_;
  const Uniformity uniformity_;
};

}  // namespace tirflat
