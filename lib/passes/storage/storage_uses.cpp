#include "passes/storage/storage_uses.h"

#include <algorithm>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

bool hasFlatGeometry(const Buffer& buffer) {
  return buffer.rank() == buffer.axisSeparators.size() + 1 && buffer.strides.empty() && !buffer.elemOffset &&
         !buffer.layout && !buffer.autoBroadcast;
}

StorageUses::StorageUses(const Function& function) {
  walkStmts(function.body, [&](Stmt s) { visit(s); });
}

void StorageUses::define(const Buffer* buffer) {
  // An int64 extent may call for wider indices.
  hasWork = hasWork || !hasFlatGeometry(*buffer) || buffer->dtype.isBool() || buffer->shape[0]->type.bits > 32;
}

void StorageUses::use(const Buffer* buffer) {
  if (!std::exchange(used[buffer], true)) define(buffer);
}

void StorageUses::visit(Expr e) {
  hasInt64 = hasInt64 || e->type == kInt64;
  switch (e->kind) {
    case ExprKind::IntImm:
    case ExprKind::FloatImm: return;
    case ExprKind::Var: mentioned[&e->cast<Var>()] = true; return;
    case ExprKind::Binary: visit(e->cast<Binary>().left); return visit(e->cast<Binary>().right);
    case ExprKind::Load: use(e->cast<Load>().buffer); break;
    default: break;
  }
  if (const Call* call = asCall(e, Intrinsic::ThreadAllReduce)) {
    for (const Expr result : AllReduce::of(*call).results) {
      if (const auto* place = result->as<Load>()) holdsReduction[place->buffer] = true;
    }
  }
  forEachOperand(e, [&](Expr operand) { visit(operand); });
}

void StorageUses::visit(Stmt s) {
  switch (s->kind) {
    case StmtKind::Bind:
      hasWork = true;
      use(s->cast<Bind>().source.buffer);
      // A variable that takes its value from its place in the view's geometry is not used by standing there.
      return forEachExpr(s, [&](Expr e) {
        if (std::ranges::count(s->cast<Bind>().defines, e) == 0) visit(e);
      });
    case StmtKind::Store: use(s->cast<Store>().buffer); break;
    case StmtKind::Realize: hasWork = true; break;
    case StmtKind::Prefetch:
      hasWork = true;
      use(s->cast<Prefetch>().region.buffer);
      break;
    case StmtKind::Allocate:
      define(s->cast<Allocate>().buffer);
      hasWork = hasWork || findAnnotation(s->cast<Allocate>().annotations, keys::kDimAlign);
      break;
    case StmtKind::Declare: {
      const Buffer* buffer = s->cast<Declare>().buffer;
      define(buffer);
      mentioned[buffer->data] = true;
      if (!declaredOver.get(buffer->data)) declaredOver[buffer->data] = buffer;
      break;
    }
    case StmtKind::Attr: hasWork = hasWork || s->cast<Attr>().node->buffer; break;
    case StmtKind::Block: {
      const auto& block = s->cast<Block>();
      hasWork = hasBlocks = true;
      for (const Region& region : block.reads) use(region.buffer);
      for (const Region& region : block.writes) use(region.buffer);
      break;
    }
    default: break;
  }
  forEachExpr(s, [&](Expr e) { visit(e); });
}

}  // namespace tirflat
