// In TileLang, an access of global memory may leave its buffer: a store is then dropped, and a load gives 0.
// Its pass LegalizeSafeMemoryAccess writes that out, and this does the same for the dumps before that pass.

#include "raise/steps.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/datum.h"

namespace tirflat::raising {
namespace {

class Guards final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  /// Null if the element is sure to be there.
  Expr inBounds(const Buffer& buffer, Exprs indices) {
    Expr condition = nullptr;
    for (size_t axis = 0; axis < indices.size() && buffer.scope().kind == MemoryKind::Global; ++axis) {
      if (!indices[axis]->type.isScalar()) return nullptr;
      for (const Expr bound : {build.fold(BinaryOp::GreaterEqual, indices[axis], int64_t{0}),
                               build.less(indices[axis], buffer.shape[axis])}) {
        if (!analyzer.proves(bound)) condition = build.both(condition, bound);
      }
    }
    return condition;
  }

  Expr inBounds(Expr pointer) {
    const Load* element = pointedElement(pointer);
    return element ? inBounds(*element->buffer, element->indices) : nullptr;
  }

  Expr rewriteExpr(Expr e) override {
    if (pointedElement(e) || asCall(e, Intrinsic::AddressOf) || asOpaque(e, "region")) {
      ExprList args(e->cast<Call>().args);
      if (!args.empty()) args[0] = descend(args[0]);  // a place, which is not read
      return build.withArgs(e->cast<Call>(), args);
    }
    const Expr result = descend(e);
    const auto* load = result->as<Load>();
    const Expr guard = load ? inBounds(*load->buffer, load->indices) : nullptr;
    return guard ? build.call(Intrinsic::IfThenElse, {guard, load, build.constant(0, load->type)}) : result;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (s->as<Block>() && findAnnotation(s->cast<Block>().annotations, "safe_value_map"))
      fail(s->loc, "tirflat has no meaning for 'safe_value_map'; start from the dump after LegalizeSafeMemoryAccess");
    s = descend(s);
    Expr guard = s->as<Store>() ? inBounds(*s->cast<Store>().buffer, s->cast<Store>().indices) : nullptr;
    if (const Call* call = asCall(s, Intrinsic::Opaque); call && call->args.size() >= 2) {
      if (call->name.starts_with("atomic_")) guard = inBounds(call->args[0]);
      const Expr fills = call->name == "ptx_cp_async" && call->args.size() >= 3 ? inBounds(call->args[1]) : nullptr;
      if (fills) {
        const Expr predicate = build.both(call->args.size() > 3 ? call->args[3] : nullptr, fills);
        s = build.evaluate(build.withArgs(*call, {call->args[0], call->args[1], call->args[2], predicate}));
      }
    }
    out.push_back(guard ? build.ifThen(guard, {s}) : s);
  }
};

}  // namespace

void guardAccesses(Builder& build) { Guards(build).run(); }

}  // namespace tirflat::raising
