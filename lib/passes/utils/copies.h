#pragma once

#include <unordered_map>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat::schedule {

/// Lays several copies of a flat allocation end to end, and sends each access to one of them.
class Copies final : public Rewriter {
 public:
  /// `body` holds every use of the allocations that will be multiplied.
  Copies(Builder& build, Body body);

  /// Whether all its views have its own type and, for WMMA fragments, their shape is known.
  bool canMultiply(const Allocate& allocation) const;
  /// Gives the allocation of `count` copies. `apply` then uses copy number `chosen`, and drops the old definitions.
  const Allocate* multiply(const Allocate& allocation, Expr count, Expr chosen, Scope scope);

 private:
  struct Target {
    const Buffer* storage;
    /// In elements, or in fragments for those.
    Expr offset;
  };

  Expr rewriteExpr(Expr e) override;
  void rewriteStmt(Stmt s, StmtList& out) override;
  Expr rewriteCall(const Call& call);
  const Target* targetOf(Expr pointer) const;
  Expr shifted(const Target& target, Expr index);
  FragmentRef shifted(const FragmentRef& fragment);
  OffsetPointer shifted(const OffsetPointer& pointer);

  std::unordered_map<const Var*, Target> targets_;
  std::unordered_map<const Var*, MmaShape> fragmentShapes_;
  std::unordered_multimap<const Var*, const Buffer*> views_;
};

}  // namespace tirflat::schedule
