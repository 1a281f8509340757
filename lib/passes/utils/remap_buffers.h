#pragma once

#include <functional>
#include <unordered_map>

#include "tirflat/arith/scoped_rewriter.h"

namespace tirflat {

/// Gives flat allocations new storage, and sends every use there: loads, stores, views, pointers and the operands of
/// calls. A pointer becomes the address of its first element, which is right only for a map that keeps neighbours.
class BufferRemapper : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  /// Gives the new index for an old one. Both count units of so many bits, or whole WMMA fragments for 0 bits.
  using IndexMap = std::function<Expr(Expr index, int unitBits)>;
  /// Gives the allocation of `storage`. It takes the place of the old one, unless the caller `hoists` it.
  const Allocate* remap(Allocate allocation, const Buffer* storage, IndexMap map, bool hoists = false);

 protected:
  Expr rewriteExpr(Expr e) override;
  void rewriteStmt(Stmt s, StmtList& out) override;
  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override;

 private:
  struct Mapping {
    const Buffer* storage;
    IndexMap map;
    /// Null if it is hoisted.
    Stmt definition;
  };
  const Mapping* mappingOf(Expr pointer) const;
  Expr rewriteCall(const Call& call);

  std::unordered_map<const Var*, Mapping> mappings_;
  /// Those of another type than their storage, which therefore stay.
  std::unordered_map<const Buffer*, const Buffer*> views_;
};

}  // namespace tirflat
