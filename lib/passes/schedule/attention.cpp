#include "passes/schedule/attention.h"

#include <algorithm>

#include "passes/schedule/placement.h"
#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

constexpr int64_t kLargestHead = 256;

/// Without its casts between floats.
Expr bare(Expr e) {
  while (e->as<Cast>() && e->type.isFloat() && e->cast<Cast>().operand->type.isFloat()) e = e->cast<Cast>().operand;
  return e;
}

bool isOne(Expr e) { return e->as<FloatImm>() && e->cast<FloatImm>().value == 1; }

/// Like `equal`, but indices may be spelt differently.
bool isSameValue(Analyzer& analyzer, Expr a, Expr b) {
  if (equal(a, b)) return true;
  if (a->type.isIndex() && b->type.isIndex() && a->effect == Effect::Pure && b->effect == Effect::Pure) {
    return analyzer.linear(a) == analyzer.linear(b);
  }
  const auto headOf = [](Expr e) {
    const auto* load = e->as<Load>();
    const int op = e->as<Binary>()  ? static_cast<int>(e->cast<Binary>().op)
                   : e->as<Unary>() ? static_cast<int>(e->cast<Unary>().op)
                   : e->as<Call>()  ? static_cast<int>(e->cast<Call>().op)
                                    : 0;
    return std::tuple(e->kind, e->type, op, load ? load->buffer : nullptr, e->as<Call>() ? e->cast<Call>().name : "");
  };
  ExprList left, right;
  forEachOperand(a, [&](Expr operand) { left.push_back(operand); });
  forEachOperand(b, [&](Expr operand) { right.push_back(operand); });
  return !left.empty() && headOf(a) == headOf(b) &&
         std::ranges::equal(left, right, [&](Expr x, Expr y) { return isSameValue(analyzer, x, y); });
}

class AttentionMatcher {
 public:
  AttentionMatcher(Site site, Body before)
      : site_(site), build_(site.build), analyzer_(site.analyzer), before_(before) {}

  std::variant<Attention, std::string> match(const For& last) {
    const auto isExp = [](Expr e) { return asCall(e, Intrinsic::Exp) != nullptr; };
    const std::optional<Matmul> output = findExpr(last.body, isExp) ? matchMatmul(site_, last) : std::nullopt;
    if (!output || !findExpr(output->a, isExp) == !findExpr(output->b, isExp)) return "";
    const bool isFirst = findExpr(output->a, isExp);
    found_.output = *output;
    found_.keys = output->k;
    found_.features = isFirst ? output->n : output->m;
    found_.value = isFirst ? output->b : output->a;
    const Expr weight = isFirst ? output->a : output->b;
    found_.weight = weight->type;
    const Analyzer::Scope scope(analyzer_);
    for (const For* loop : Nest::of(last).loops()) {
      if (std::ranges::count(found_.features.loops, loop) == 0) found_.rows.push_back(loop);
      analyzer_.bindLoop(*loop);
    }
    if (found_.keys.loops.size() != 1 || found_.features.loops.empty()) return "";
    analyzer_.bindLoop(*found_.keys.loops[0]);
    if (!matchSoftmax(bare(weight))) return "";
    if (!matchLogits()) return "the scores are not made from one matmul";

    const auto isSmall = [&](const FusedLoops& loops) {
      return literalValue(loops.extent(build_, analyzer_)).value_or(0) > 0 &&
             literalValue(loops.extent(build_, analyzer_)) <= kLargestHead;
    };
    const auto isUsable = [](DType type) { return type.isFloat() && (type.bits == 16 || type.bits == 32); };
    if (!isSmall(found_.depth) || !isSmall(found_.features))
      return concat("a head must have a literal size of at most ", kLargestHead);
    if (!std::ranges::all_of(
            std::initializer_list<DType>{found_.query->type, found_.key->type, found_.value->type, found_.weight,
                                         found_.score->type, found_.logit->type, output->accumulator->dtype},
            isUsable)) {
      return "its types must be floats of 16 or 32 bits";
    }
    if (!isZero(output->start) || !output->prologue.empty()) return "its last sum does not start from 0";
    return found_;
  }

 private:
  /// The nest that stores the temporary which `load` reads, and the store.
  std::pair<const For*, const Store*> definitionOf(const Load& load) {
    const auto writes = [&](Stmt s) { return s->as<Store>() && s->cast<Store>().buffer == load.buffer; };
    const auto nest = std::find_if(before_.rbegin(), before_.rend(), [&](Stmt s) { return findStmt(only(s), writes); });
    if (nest == before_.rend() || !(*nest)->as<For>() || hasThreads(only(*nest)) || !load.buffer->isFlat()) return {};
    found_.stages.push_back(*nest);
    found_.temporaries.push_back(load.buffer->data);
    return {(*nest)->as<For>(), findStmt(only(*nest), writes)->as<Store>()};
  }

  /// The values of the loops of `nest` where `store` writes what `load` reads.
  std::optional<SmallVector<Replacement>> iterationOf(const For& nest, const Store& store, const Load& load) {
    const auto placement = Placement::of(analyzer_, Nest::of(nest).loops(), store.indices, store.buffer->shape);
    return placement ? std::optional(placement->iterationOf(build_, analyzer_, load.indices)) : std::nullopt;
  }

  /// If `e` reads the result of folding a term for each key with `op`: that term, and what the fold starts from.
  std::pair<Expr, Expr> foldOf(Expr e, BinaryOp op, SourceLoc& loc) {
    const auto* load = bare(e)->as<Load>();
    const auto [outermost, store] = load ? definitionOf(*load) : std::pair<const For*, const Store*>();
    if (!outermost) return {};
    // As `promote-scalars` leaves it: a scalar, its start, the loop, and the store.
    const Nest nest = Nest::of(*outermost);
    if (nest.body.size() != 4 || nest.headers.size() != nest.loops().size() || nest.body[3] != store ||
        !nest.body[2]->as<For>())
      return {};
    const For& loop = nest.body[2]->cast<For>();
    const For& keys = *found_.keys.loops[0];
    const std::optional<Reduction> fold = Reduction::of(build_, nest.body.first(2), loop.body);
    std::optional<SmallVector<Replacement>> values = iterationOf(*outermost, *store, *load);
    if (!fold || !values || fold->initial.size() != 1 || !asBinary(fold->reducer.results[0], op) ||
        !equal(bare(store->value), fold->targets[0]) || loop.step || !isSameValue(analyzer_, loop.begin, keys.begin) ||
        !isSameValue(analyzer_, loop.end, keys.end) || mentions(load, keys.var)) {
      return {};
    }
    values->push_back({loop.var, keys.var});
    loc = loop.body.back()->loc;
    return {bare(substitute(build_, fold->terms[0], *values)), fold->initial[0]};
  }

  /// `weight` is `exp(score - maximum) / sum`.
  bool matchSoftmax(Expr weight) {
    const Binary* quotient = asBinary(weight, BinaryOp::Div);
    Expr numerator = quotient ? quotient->left : nullptr;
    if (const Binary* product = asBinary(weight, BinaryOp::Mul)) {
      for (const auto& [one, other] :
           {std::pair(product->left, product->right), std::pair(product->right, product->left)}) {
        const Binary* inverse = asBinary(bare(other), BinaryOp::Div);
        if (inverse && isOne(inverse->left)) quotient = inverse, numerator = one;
      }
    }
    if (!quotient) return false;
    numerator = bare(numerator);
    const auto [summand, zero] = foldOf(quotient->right, BinaryOp::Add, found_.sumLoc);
    if (!summand || !isZero(zero) || !isSameValue(analyzer_, summand, numerator)) return false;

    if (const auto choice = asChoice(numerator); choice && isZero(choice->ifFalse)) {
      found_.counts = choice->condition;
      numerator = bare(choice->ifTrue);
    }
    const Call* power = asCall(numerator, Intrinsic::Exp);
    const Binary* shifted = power ? asBinary(bare(power->args[0]), BinaryOp::Sub) : nullptr;
    if (!shifted) return false;
    found_.powerLoc = power->loc;
    found_.score = bare(shifted->left);
    const auto [candidate, floor] = foldOf(shifted->right, BinaryOp::Max, found_.maximumLoc);
    if (!candidate || !floor->as<FloatImm>() || !isSameValue(analyzer_, candidate, found_.score)) return false;
    found_.floor = floor->cast<FloatImm>().value;
    return true;
  }

  bool matchLogits() {
    const Var* keyVar = found_.keys.loops[0]->var;
    const Expr read = findProduct(found_.score);
    const auto [outermost, store] = read ? definitionOf(read->cast<Load>()) : std::pair<const For*, const Store*>();
    const std::optional<Matmul> first = outermost ? matchMatmul(site_, *outermost) : std::nullopt;
    if (!first || !isZero(first->start) || !first->prologue.empty() || first->epilogue.size() != 1 ||
        first->epilogue[0] != store)
      return false;
    const std::optional<SmallVector<Replacement>> values = iterationOf(*outermost, *store, read->cast<Load>());
    if (!values) return false;
    found_.logitLoc = first->loc;
    found_.depth = first->k;
    found_.query = analyzer_.simplify(substitute(build_, first->a, *values));
    found_.key = analyzer_.simplify(substitute(build_, first->b, *values));
    if (mentions(found_.query, keyVar)) std::swap(found_.query, found_.key);
    found_.logit = build_.var("logit", first->accumulator->dtype);
    const Expr stored =
        replaced(build_, store->value, build_.load(first->accumulator, {build_.index(0)}), found_.logit);
    found_.score = replaced(build_, found_.score, read, substitute(build_, stored, *values));

    const auto isTemporary = [&](Expr e) {
      return e->as<Load>() && (std::ranges::count(found_.temporaries, e->cast<Load>().buffer->data) > 0 ||
                               e->cast<Load>().buffer == first->accumulator);
    };
    const auto isClean = [&](Expr e) { return !e || !findExpr(e, isTemporary); };
    return !mentions(found_.query, keyVar) && isClean(found_.score) && isClean(found_.counts) &&
           isClean(found_.value) && !findExpr(found_.output.epilogue, isTemporary);
  }

  /// The load in `score` of a temporary that a matmul stores.
  Expr findProduct(Expr score) {
    return findExpr(score, [&](Expr e) {
      const auto* load = e->as<Load>();
      const auto storesIt = [&](Stmt s) { return s->as<Store>() && s->cast<Store>().buffer == load->buffer; };
      const auto multiplies = [](Stmt s) { return MultiplyAdd::of(s).has_value(); };
      return load && std::ranges::any_of(
                         before_, [&](Stmt s) { return findStmt(only(s), storesIt) && findStmt(only(s), multiplies); });
    });
  }

  const Site site_;
  Builder& build_;
  Analyzer& analyzer_;
  const Body before_;
  Attention found_{};
};

}  // namespace

std::optional<Choice> asChoice(Expr e) {
  if (const auto* select = e->as<Select>()) return Choice{select->condition, select->ifTrue, select->ifFalse};
  const Call* call = asCall(e, Intrinsic::IfThenElse);
  return call ? std::optional(Choice{call->args[0], call->args[1], call->args[2]}) : std::nullopt;
}

std::variant<Attention, std::string> matchAttention(Site site, Body before, const For& last) {
  return AttentionMatcher(site, before).match(last);
}

}  // namespace tirflat::schedule
