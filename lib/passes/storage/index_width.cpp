// Shapes from Relax are int64, and so are the loops over them. Most need far less, and a GPU pays for the width.
// TVM's matching pass is NarrowDataType.
//
//   for i in range(T.int64(8)):
//       A[i * T.int64(2)] = i
// becomes
//   for i in range(8):
//       A[i * 2] = T.Cast("int64", i)

#include "passes/storage/index_width.h"

#include <algorithm>

#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

bool fitsInt32(Analyzer& analyzer, const Atom* atom) {
  if (atom->kind == AtomKind::Product) {
    return addsUpInInt32(analyzer, atom->left) && addsUpInInt32(analyzer, atom->right);
  }
  return (atom->expr && atom->expr->type.bits <= 32) || analyzer.computableIn(Linear(atom), kInt32);
}

class Narrow final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  /// `e` as an int32 if that is provably the same, and otherwise as it is. `valueFits` is known of the result alone.
  Expr narrowed(Expr e, bool valueFits = false) {
    if (e->type.element() != kInt64 || e->effect == Effect::ChangesState) return e;
    if (const auto* ramp = e->as<Ramp>()) {
      const Expr base = narrowed(ramp->base, valueFits);
      const Expr stride = narrowed(ramp->stride);
      const bool fits =
          base->type == kInt32 && stride->type == kInt32 && (valueFits || analyzer.bounds(e).fits(kInt32));
      return fits ? build.ramp(base, stride, e->type.lanes) : e;
    }
    if (!e->type.isScalar()) return e;
    if (const Expr inner = unwidened(e); inner != e) return inner;
    if (!valueFits && analyzer.isData(e) && !analyzer.bounds(e).fits(kInt32)) return e;
    const Linear sum = analyzer.linear(e);
    const bool fits = analyzer.computableIn(sum, kInt32) || (valueFits && addsUpInInt32(analyzer, sum));
    const Expr narrow = fits ? analyzer.expr(sum, kInt32) : e;
    return fits && !valueFits && analyzer.isData(e) && !analyzer.isData(narrow) ? e : narrow;
  }

  static Expr unwidened(Expr e) {
    const auto* cast = e->as<Cast>();
    return cast && cast->type == kInt64 && cast->operand->type == kInt32 ? cast->operand : e;
  }

  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    ExprList result(indices);
    for (size_t d = 0; d < indices.size(); ++d) {
      if (indices[d]->type.element() != kInt64) continue;
      const Expr extent = buffer->shape[d];
      result[d] = narrowed(indices[d],
                           extent->type == kInt32 || (extent->effect == Effect::Pure &&
                                                      analyzer.provesLessEqual(analyzer.linear(extent), INT32_MAX)));
    }
    if (!std::equal(indices.begin(), indices.end(), result.begin())) indices = build.list(result);
  }

  Expr narrowedArguments(const Call& call) {
    ExprList args;
    for (const Expr arg : call.args) args.push_back(narrowed(arg));
    if (call.op == Intrinsic::FillFragment) args.back() = call.args.back();
    return std::equal(call.args.begin(), call.args.end(), args.begin()) ? &call : build.withArgs(call, args);
  }

  Expr rewriteExpr(Expr original) override {
    const Expr e = descend(original);
    if (const auto* cast = e->as<Cast>(); cast && e != original && unwidened(cast->operand) != cast->operand) {
      return build.convert(unwidened(cast->operand), cast->type);
    }
    if (const auto* binary = e->as<Binary>(); binary && isComparison(binary->op) && binary->left->type == kInt64) {
      const Expr left = narrowed(binary->left);
      const Expr right = left->type == kInt32 ? narrowed(binary->right) : binary->right;
      return right->type == kInt32 ? build.binary(binary->op, left, right) : e;
    }
    const auto* call = e->as<Call>();
    if (call && call->op == Intrinsic::ThreadAllReduce) return withThreadVariables(*call);
    return call && (call->op == Intrinsic::AccessPointer || isWmma(call->op)) ? narrowedArguments(*call) : e;
  }

  /// An all-reduce names its threads by their variables, so those cannot be casts.
  Expr withThreadVariables(const Call& call) {
    ExprList args(call.args);
    for (size_t i = args.size() - AllReduce::of(call).threads.size(); i < args.size(); ++i)
      args[i] = unwidened(args[i]);
    return build.withArgs(call, args);
  }

  const Var* narrow(const Var* wide) {
    const Var* var = build.var(wide->name, kInt32, wide->isSize);
    replace(wide, build.cast(kInt64, var));
    return narrower_[wide] = var;
  }

  Stmt rewriteLoop(const For& original) {
    if (original.var->type != kInt64) return descend(&original);
    For loop = original;
    loop.begin = narrowed(apply(loop.begin));
    loop.end = narrowed(apply(loop.end));
    // A count of blocks may fit although the sum that it is a quotient of does not.
    if (loop.isThread() && analyzer.bounds(loop.end).fits(kInt32)) loop.end = build.convert(loop.end, kInt32);
    loop.step = loop.step ? narrowed(apply(loop.step)) : nullptr;
    const bool lastStepFits = !loop.step || (loop.step->type == kInt32 &&
                                             (analyzer.bounds(loop.end) + analyzer.bounds(loop.step)).fits(kInt32));
    if (loop.begin->type != kInt32 || loop.end->type != kInt32 || !lastStepFits) return descend(&original);
    loop.var = narrow(loop.var);
    return descend(build.stmt(loop));
  }

  /// An attribute that names a variable, alone or in a `T.iter_var`, must not come to name a cast.
  const Datum* renamed(const Datum* node) {
    if (const Var* var = node->expr ? node->expr->as<Var>() : nullptr) {
      return narrower_.get(var) ? build.datum(narrower_.get(var)) : node;
    }
    const Datum* first = node->items.empty() ? nullptr : renamed(node->items[0]);
    if (!first || first == node->items[0]) return node;
    SmallVector<const Datum*> items(node->items);
    items[0] = first;
    Datum copy = *node;
    copy.items = build.list(items);
    return build.datum(copy);
  }

  void rewriteStmt(Stmt original, StmtList& out) override {
    if (const auto* loop = original->as<For>()) return out.push_back(rewriteLoop(*loop));
    if (const auto* let = original->as<Let>(); let && let->var->type == kInt64) {
      const Expr value = narrowed(apply(let->value));
      const Var* var = value->type == kInt32 ? narrow(let->var) : let->var;
      analyzer.bindValue(var, value);
      return out.push_back(build.let(var, value));
    }
    Stmt s = descend(original);
    if (const auto* attr = original->as<Attr>(); attr) {
      Attr copy = s->cast<Attr>();
      copy.node = renamed(attr->node);
      if (copy.node != attr->node) s = build.stmt(copy);
    }
    out.push_back(s);
  }

  VarMap<const Var*> narrower_;
};

}  // namespace

bool onlyGrows(Analyzer& analyzer, const Linear& sum) {
  if (sum.overflowed || sum.constant < 0 || sum.constant > INT32_MAX) return false;
  if (sum.single()) return true;
  return std::ranges::all_of(sum.terms, [&](const Term& term) {
    return term.coefficient > 0 && term.coefficient <= INT32_MAX && analyzer.provesNonNegative(Linear(term.atom));
  });
}

bool addsUpInInt32(Analyzer& analyzer, const Linear& sum) {
  return onlyGrows(analyzer, sum) &&
         std::ranges::all_of(sum.terms, [&](const Term& term) { return fitsInt32(analyzer, term.atom); });
}

void narrowIndices(Builder& build) { Narrow(build).run(); }

}  // namespace tirflat
