#pragma once

#include <unordered_map>

#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"
#include "tirflat/support/pointer_map.h"

namespace tirflat {

/// Changes the IR through its hooks. `descend` rewrites every child of a node, geometry and annotations too,
/// and gives the same node back if none changed. When a buffer's geometry changes, its uses follow.
class Rewriter {
 public:
  explicit Rewriter(Builder& build) : build(build) {}
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Rewrites the body of the builder's function.
  void run();

  // These call the hooks below, with `build.loc` at the node. A null expression stays null.
  Expr apply(Expr e) { return !e || (skipsPlain && e->isPlain && !replacesPlain_) ? e : applyToNode(e); }
  Exprs apply(Exprs list);
  void apply(Stmt s, StmtList& out);
  Body apply(Body body);

  /// From here on, every use of `var` becomes `value`, which is not rewritten again. A pointer that is the `data`
  /// of a buffer can only become another variable, which its allocation then defines.
  void replace(const Var* var, Expr value) {
    vars_[var] = value;
    replacesPlain_ |= var->isPlain;
  }
  /// From here on, every access and region of `buffer` names `other`.
  void replace(const Buffer* buffer, const Buffer* other) { buffers_[buffer] = other; }

 protected:
  virtual Expr rewriteExpr(Expr e) { return descend(e); }
  /// Appends what `s` becomes: any number of statements.
  virtual void rewriteStmt(Stmt s, StmtList& out) { out.push_back(descend(s)); }
  /// For a pass that looks at several statements together.
  virtual void rewriteBody(Body body, StmtList& out);

  /// Is offered the buffer and the indices of each load and store, once `descend` has rewritten them.
  virtual void rewriteAccess(const Buffer*& /*buffer*/, Exprs& /*indices*/) {}

  Expr descend(Expr e);
  Stmt descend(Stmt s);

  /// What a use of `buffer` has become.
  const Buffer* use(const Buffer* buffer) const;
  bool replacesBuffers() const { return !buffers_.empty(); }
  /// Rewrites the geometry of a buffer at its definition. `ownsData` says that the definition makes the pointer too.
  const Buffer* define(const Buffer* buffer, bool ownsData);
  Region apply(const Region& region);
  const Datum* apply(const Datum* datum);
  Annotations apply(Annotations annotations);

  /// Makes every definition that `descend` meets define a new variable or buffer.
  bool renewsDefinitions = false;
  /// Says that the hooks change nothing plain, so they are not shown it. Its variables are still replaced.
  bool skipsPlain = false;

  // `descend` tells what is known where. `ScopedRewriter` listens.
  virtual void openScope() {}
  virtual void closeScope() {}
  /// The body of `loop` is next. Its bounds are rewritten already.
  virtual void noteLoop(const For& /*loop*/) {}
  virtual void noteAxis(const BlockAxis& /*axis*/) {}
  virtual void noteValue(const Var* /*var*/, Expr /*value*/) {}
  virtual void noteCondition(Expr /*condition*/, bool /*holds*/) {}

  Builder& build;

 private:
  template <class T>
  class Draft;

  const Var* define(const Var* var);
  Expr replacementOf(const Var& var) const;
  Expr applyToNode(Expr e);
  Expr applyToPlain(Expr e);
  Expr applyToOperator(Expr e);
  Expr applyWhere(Expr condition, bool holds, Expr e);
  Body applyWhere(Expr condition, bool holds, Body body);
  Expr descendCall(const Call& call);
  Stmt descendLoop(const For& loop);
  Stmt descendBlock(const Block& block);
  const TileLayout* apply(const TileLayout* layout);

  PointerMap<Var, Expr> vars_;
  bool replacesPlain_ = false;
  PointerMap<Buffer, const Buffer*> buffers_;
};

/// Replaces each statement by those that `map` appends, bodies first, and leaves expressions alone.
/// It looks into the bodies of only those statements that it `enters`.
Body mapStmts(
    Builder& build, Body body, FunctionRef<void(Stmt, StmtList&)> map,
    FunctionRef<bool(Stmt)> enters = [](Stmt) { return true; });

struct Replacement {
  const Var* var;
  Expr value;
};

/// Replaces variables, all at once. Each value is converted to its variable's type.
Expr substitute(Builder& build, Expr e, ListArg<Replacement> replacements);
/// The same for statements, which become a copy that defines variables and buffers of its own.
/// Use it whenever statements are duplicated, since nothing may be defined twice.
Body instantiate(Builder& build, Body body, ListArg<Replacement> replacements = {});

}  // namespace tirflat
