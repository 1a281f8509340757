// TVM's late passes do not keep the shapes of 1-d views true, since nothing after them reads those. Where they are
// known not to, the view is given an extent that leaves its bounds to the memory behind it.

#include "raise/steps.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::raising {
namespace {

/// Gives each flat view the extent that `extentOf` has for it, unless that is null.
class ViewResizer final : public Rewriter {
 public:
  ViewResizer(Builder& build, FunctionRef<Expr(const Buffer&)> extentOf) : Rewriter(build), extentOf_(extentOf) {}

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const Buffer* view = s->as<Declare>() ? s->cast<Declare>().buffer : nullptr;
    const Expr extent = view && view->isFlat() ? extentOf_(*view) : nullptr;
    if (!extent) return out.push_back(descend(s));
    Buffer resized = *view;
    resized.shape = build.list({apply(extent)});
    const Buffer* made = build.buffer(resized);
    replace(view, made);
    out.push_back(build.declare(made));
  }

  FunctionRef<Expr(const Buffer&)> extentOf_;
};

bool isPool(const Buffer& buffer) {
  return buffer.scope().kind == MemoryKind::Shared && buffer.dtype == kUInt8 && buffer.isFlat();
}

}  // namespace

void dropUnusedSymbols(Function& function) {
  if (function.symbols.empty()) return;
  VarMap<bool> used;
  const auto note = [&](Expr e) {
    if (const Var* var = e->as<Var>()) used[var] = true;
  };
  for (const Param& param : function.params) {
    if (param.buffer) forEachExpr(*param.buffer, [&](Expr e) { walk(e, note); });
  }
  walkExprs(function.body, note);
  VarList kept;
  for (const Var* symbol : function.symbols) {
    if (used.get(symbol) || symbol->type.isHandle()) kept.push_back(symbol);
  }
  function.symbols = Builder(function).list(kept);
}

/// SplitHostDevice passes a kernel what it computes with, but not what only the shapes of its views name.
void dropFreeSizes(Builder& build, Function& function) {
  if (function.symbols.empty()) return;
  const auto unbounded = [&](const Buffer& view) {
    const Expr extent = view.shape[0];
    return mentionsAny(extent, function.symbols) ? build.integer(extent->type.maxValue(), extent->type) : nullptr;
  };
  Function closed = function;
  closed.body = ViewResizer(build, unbounded).apply(function.body);
  dropUnusedSymbols(closed);
  if (!closed.symbols.empty()) return;
  function.body = closed.body;
  function.symbols = {};
}

/// MergeSharedMemoryAllocations adds a buffer's place in the pool to its indices, and FlattenBuffer adds a parameter's
/// offset. Neither adds it to the shape.
void widenViews(Builder& build) {
  Function& function = build.function();
  VarMap<const Buffer*> owners;
  for (const Param& param : function.params) {
    const Expr offset = param.buffer ? param.buffer->elemOffset : nullptr;
    if (offset && offset->as<Var>()) owners[param.buffer->data] = param.buffer;
  }
  bool isNeeded = false;
  walkStmts(function.body, [&](Stmt s) {
    const Buffer* buffer = definedBuffer(s);
    if (s->as<Allocate>() && isPool(*buffer)) owners[buffer->data] = buffer;
    isNeeded |= s->as<Declare>() && owners.get(buffer->data);
  });
  const auto widened = [&](const Buffer& view) -> Expr {
    const Buffer* owner = owners.get(view.data);
    if (!owner || view.dtype.isScalable()) return nullptr;
    if (isPool(*owner)) return build.floorDiv(build.mul(owner->shape[0], 8), view.dtype.totalBits());
    const bool lacksOffset = view.dtype == owner->dtype && !mentions(view.shape[0], owner->elemOffset->as<Var>());
    return lacksOffset ? build.add(view.shape[0], owner->elemOffset) : nullptr;
  };
  if (isNeeded) ViewResizer(build, widened).run();
}

}  // namespace tirflat::raising
