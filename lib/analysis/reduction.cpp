#include "tirflat/analysis/reduction.h"

#include <algorithm>
#include <limits>

#include "analysis/selection.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

bool isConstant(Expr e) {
  return !findExpr(e, [](Expr part) { return part->as<Var>() || part->as<Load>(); });
}

/// Replaces whole expressions.
class Abstractor final : public Rewriter {
 public:
  using Rewriter::Rewriter;
  void name(Expr e, const Var* var) { names_.push_back({var, e}); }

 private:
  Expr rewriteExpr(Expr e) override {
    for (const Replacement& name : names_) {
      if (equal(e, name.value)) return name.var;
    }
    return descend(e);
  }

  SmallVector<Replacement> names_;
};

/// Writes out lets, and drops casts to a value's own type. TVM leaves those in the position that an argmax takes, but
/// not in the one that it compares.
class Normalizer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Expr rewriteExpr(Expr e) override {
    const auto* cast = e->as<Cast>();
    return cast && cast->operand->type == e->type ? apply(cast->operand) : descend(e);
  }
};

class Matcher {
 public:
  Matcher(Builder& build, const Block& block) : build_(build), block_(block) {}

  Reduction match() {
    readUpdates();
    readInit();
    for (size_t i = 0; i < updates_.size(); ++i) {
      const DType type = updates_[i]->type;
      left_.push_back(build_.var(build_.text("x", i), type));
      right_.push_back(build_.var(build_.text("y", i), type));
    }
    for (size_t i = 0; i < updates_.size(); ++i) {
      if (!matchOperator(i) && !matchDifference(i) && !matchSelection(i)) refuse(updates_[i]->loc);
    }
    abstractSelections();
    found_.reducer = {build_.list(left_), build_.list(right_), build_.list(results_), build_.list(identities_)};
    for (size_t i = 0; i < results_.size(); ++i) {
      const auto ties = results_[i]->as<Select>() ? proveSelection(build_, found_.reducer, i) : Ties::DoNotShow;
      if (!ties) {
        fail(updates_[i]->loc.known() ? updates_[i]->loc : block_.loc, "block '", block_.name,
             "' reduces across threads, but this selection may depend on how its terms are grouped; compare the same "
             "function of the result and of the term, or bind no reduce axis to threads");
      }
      found_.ties.push_back(*ties);
    }
    return found_;
  }

 private:
  [[noreturn]] void refuse(SourceLoc loc) const {
    fail(loc.known() ? loc : block_.loc, "block '", block_.name,
         "' reduces across threads, but its partial results cannot be combined; write each update as "
         "X[...] = X[...] + value (or *, min, max, and, or), or as a selection that compares with X and has an init");
  }

  /// The body is lets, and then one store for each target.
  void readUpdates() {
    for (const Stmt s : block_.body) {
      if (const auto* let = s->as<Let>()) {
        const Expr value = normal_.apply(let->value);
        if (readsTarget(value) || value->depth > kDeepestLet) refuse(s->loc);
        normal_.replace(let->var, value);
        continue;
      }
      const auto* store = s->as<Store>();
      if (!store || store->predicate || found_.targets.size() == kMostTargets) refuse(s->loc);
      // After its own store, a target no longer holds the value that the combiner takes.
      if (readsTarget(store->value)) refuse(s->loc);
      found_.targets.push_back(build_.load(store->buffer, normal_.apply(store->indices)));
      updates_.push_back(asSelection(normal_.apply(store->value), found_.targets.back()));
    }
    if (updates_.empty()) refuse(block_.loc);
  }

  /// A `T.if_then_else` is a `T.Select` if it does no harm to evaluate both sides.
  Expr asSelection(Expr value, const Load* target) {
    const Call* choice = asCall(value, Intrinsic::IfThenElse);
    const auto isHarmless = [&](Expr side) {
      return isSafeAnywhere(side) || equal(side, target) ||
             findExpr(choice->args[0], [&](Expr e) { return equal(e, side); });
    };
    if (!choice || !isHarmless(choice->args[1]) || !isHarmless(choice->args[2])) return value;
    return build_.select(choice->args[0], choice->args[1], choice->args[2]);
  }

  void readInit() {
    if (block_.init.empty()) return;
    if (block_.init.size() != updates_.size()) refuse(block_.init[0]->loc);
    for (const Load* target : found_.targets) {
      const Stmt store = findStmt(block_.init, [&](Stmt s) {
        const auto* start = s->as<Store>();
        return start && equal(build_.load(start->buffer, normal_.apply(start->indices)), target);
      });
      if (!store) refuse(block_.init[0]->loc);
      found_.initial.push_back(store->cast<Store>().value);
    }
  }

  bool readsTarget(Expr e) const {
    return findExpr(e, [&](Expr part) {
      for (const Load* target : found_.targets) {
        if (part->as<Load>() && part->cast<Load>().buffer == target->buffer) return true;
      }
      return false;
    });
  }

  bool matchOperator(size_t i) {
    // This is what `simplify` leaves where every term is the identity.
    if (equal(updates_[i], found_.targets[i])) {
      const Expr nothing = build_.constant(0, updates_[i]->type);
      add(nothing, left_[i], nothing);
      return true;
    }
    const auto chain = Accumulation::of(*found_.targets[i]->buffer, updates_[i]);
    Expr identity = chain ? identityOf(build_, chain->op, updates_[i]->type) : nullptr;
    if (!identity || !equal(chain->accumulator, found_.targets[i])) return false;
    Expr operand = nullptr;
    for (const Expr term : chain->terms) operand = operand ? build_.binary(chain->op, operand, term) : term;
    if (readsTarget(operand)) return false;
    // Every thread may start from the init, if taking it many times changes nothing.
    const bool idempotent = chain->op == BinaryOp::Min || chain->op == BinaryOp::Max;
    const bool selects = std::ranges::any_of(updates_, [](Expr update) { return update->as<Select>() != nullptr; });
    // A selection that compares with this result would find no term better than a NaN.
    if (idempotent && selects && identity->type.isFloat()) {
      const double extreme = std::numeric_limits<double>::infinity() * (chain->op == BinaryOp::Min ? 1 : -1);
      identity = build_.convert(build_.real(extreme, identity->type.element()), identity->type);
    }
    if (idempotent && hasConstantInit(i)) identity = found_.initial[i];
    add(operand, build_.binary(chain->op, left_[i], right_[i]), identity);
    return true;
  }

  /// `X + a - b` adds `a - b`.
  bool matchDifference(size_t i) {
    const Expr zero = build_.constant(0, updates_[i]->type);
    const auto withoutTarget = [&](const auto& self, Expr e) -> Expr {
      if (equal(e, found_.targets[i])) return zero;
      const Binary* sum = asBinary(e, BinaryOp::Add) ? asBinary(e, BinaryOp::Add) : asBinary(e, BinaryOp::Sub);
      if (!sum) return nullptr;
      if (const Expr left = self(self, sum->left)) return build_.fold(sum->op, left, sum->right);
      const Expr right = sum->op == BinaryOp::Add ? self(self, sum->right) : nullptr;
      return right ? build_.add(sum->left, right) : nullptr;
    };
    const Expr operand = withoutTarget(withoutTarget, updates_[i]);
    if (!operand || readsTarget(operand)) return false;
    add(operand, build_.add(left_[i], right_[i]), zero);
    return true;
  }

  bool matchSelection(size_t i) {
    const auto* select = updates_[i]->as<Select>();
    // A choice that ignores the result so far keeps the last term that passes, and threads have no last.
    if (!select || !hasConstantInit(i) || !readsTarget(select->condition)) return false;
    const bool keeps = equal(select->ifTrue, found_.targets[i]);
    const Expr operand = keeps ? select->ifFalse : select->ifTrue;
    if (readsTarget(operand) || (!keeps && !equal(select->ifFalse, found_.targets[i]))) return false;
    add(operand, build_.select(select->condition, keeps ? left_[i] : right_[i], keeps ? right_[i] : left_[i]),
        found_.initial[i]);
    return true;
  }

  /// A selection may compare targets and their terms, and nothing else. Two targets may have the same term.
  void abstractSelections() {
    VarList own = left_;
    own.append(right_);
    for (size_t i = 0; i < results_.size(); ++i) {
      const auto* select = results_[i]->as<Select>();
      if (!select) continue;
      Abstractor names(build_);
      for (size_t j = 0; j < results_.size(); ++j) {
        if (!findExpr(select->condition, [&](Expr e) { return equal(e, found_.targets[j]); })) continue;
        names.name(found_.targets[j], left_[j]);
        names.name(found_.terms[j], right_[j]);
      }
      names.name(found_.terms[i], right_[i]);
      results_[i] = names.apply(select);
      const auto isForeign = [&](Expr e) { return e->as<Load>() || (e->as<Var>() && !mentionsAny(e, own)); };
      if (findExpr(results_[i], isForeign)) refuse(updates_[i]->loc);
    }
  }

  bool hasConstantInit(size_t i) const { return !found_.initial.empty() && isConstant(found_.initial[i]); }

  void add(Expr operand, Expr result, Expr identity) {
    found_.terms.push_back(operand);
    results_.push_back(result);
    identities_.push_back(identity);
  }

  static constexpr size_t kMostTargets = 16;
  static constexpr int kDeepestLet = 24;

  Builder& build_;
  const Block& block_;
  Normalizer normal_{build_};
  Reduction found_;
  ExprList updates_, results_, identities_;
  VarList left_, right_;
};

}  // namespace

Expr identityOf(Builder& build, BinaryOp op, DType type) {
  const DType lane = type.element();
  const auto extreme = [&](bool largest) {
    // A minimum or a maximum ignores a NaN, and is one if all its terms are.
    if (lane.isFloat()) return build.real(std::numeric_limits<double>::quiet_NaN(), lane);
    return build.integer(!largest ? lane.minValue() : lane == kUInt64 ? -1 : lane.maxValue(), lane);
  };
  switch (op) {
    case BinaryOp::Add:
    case BinaryOp::Or:
    case BinaryOp::BitOr:
    case BinaryOp::BitXor: return build.constant(0, type);
    case BinaryOp::Mul:
    case BinaryOp::And: return build.constant(1, type);
    case BinaryOp::BitAnd: return lane.isSigned() ? build.constant(-1, type) : build.convert(extreme(true), type);
    case BinaryOp::Min: return build.convert(extreme(true), type);
    case BinaryOp::Max: return build.convert(extreme(false), type);
    default: return nullptr;
  }
}

Expr beforeWidening(Expr e) {
  const auto* cast = e->as<Cast>();
  const bool widens = cast && cast->operand->type.bits < e->type.bits && !cast->operand->type.isBool();
  return widens ? cast->operand : e;
}

std::optional<Accumulation> Accumulation::of(const Buffer& target, Expr value) {
  const auto* chain = value->as<Binary>();
  if (!chain) return std::nullopt;
  const std::pair<Expr, Expr> sides[] = {{chain->left, chain->right}, {chain->right, chain->left}};
  for (const auto& [side, term] : sides) {
    const auto* load = side->as<Load>();
    if (load && load->buffer->data == target.data) return Accumulation{load, chain->op, {term}};
  }
  for (const auto& [side, term] : sides) {
    std::optional<Accumulation> inner = asBinary(side, chain->op) ? of(target, side) : std::nullopt;
    if (!inner) continue;
    inner->terms.push_back(term);
    return inner;
  }
  return std::nullopt;
}

std::optional<MultiplyAdd> MultiplyAdd::of(Stmt s) {
  const auto* store = s->as<Store>();
  const auto sum = store && !store->predicate ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
  const Expr term = sum && sum->isInPlace(*store) ? sum->addend() : nullptr;
  if (!term || !term->type.isScalar()) return std::nullopt;
  const Binary* product = asBinary(term->type.isFloat() ? beforeWidening(term) : term, BinaryOp::Mul);
  if (!product) return std::nullopt;
  const Expr a = beforeWidening(product->left);
  const Expr b = beforeWidening(product->right);
  const bool alike = a->type.bits == b->type.bits && a->type.bits >= 8 && product == term;
  return MultiplyAdd{store, alike ? a : product->left, alike ? b : product->right, product != term};
}

Reduction Reduction::of(Builder& build, const Block& block) { return Matcher(build, block).match(); }

std::optional<Reduction> Reduction::of(Builder& build, Body before, Body body) {
  StmtList init;
  size_t targets = 0;
  for (const Stmt update : body) {
    if (!update->as<Store>()) continue;
    ++targets;
    const Store& target = update->cast<Store>();
    const auto mayStart = [&](Stmt s) {
      return s->as<Store>() ? s->cast<Store>().buffer->data == target.buffer->data : !isDefinition(s);
    };
    const auto last = std::find_if(before.rbegin(), before.rend(), mayStart);
    if (last != before.rend() && (*last)->as<Store>()) init.push_back(*last);
  }
  Block block;
  block.init = init.size() == targets ? Body(init) : Body();
  block.body = body;
  try {
    return of(build, block);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void Reduction::add(Builder& build, Expr term, Expr identity, FunctionRef<Expr(Expr, Expr)> combine) {
  const auto append = [&]<class T>(std::span<const T>& list, std::type_identity_t<T> item) {
    SmallVector<T> longer(list);
    longer.push_back(item);
    list = build.list(longer);
  };
  append(reducer.left, build.var(build.text("x", terms.size()), term->type));
  append(reducer.right, build.var(build.text("y", terms.size()), term->type));
  append(reducer.results, combine(reducer.left.back(), reducer.right.back()));
  append(reducer.identities, identity);
  terms.push_back(term);
  ties.push_back(Ties::DoNotShow);
  if (!initial.empty()) initial.push_back(identity);
}

Reducer Reduction::orderBy(Builder& build, Expr position) {
  ExprList results(reducer.results);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (ties[i] == Ties::DoNotShow) continue;
    const Expr keeps = keepsLeft(build, reducer, i);
    // The init comes before every term.
    const auto holdsPosition = [&](size_t j) {
      const Expr term = terms[j]->as<Cast>() ? terms[j]->cast<Cast>().operand : terms[j];
      return terms[j]->type.isIndex() && term->type.isIndex() && literalValue(reducer.identities[j]).value_or(0) < 0 &&
             equal(keepsLeft(build, reducer, j), keeps) && constantDifference(term, position) == 0;
    };
    size_t own = 0;
    while (own < terms.size() && !holdsPosition(own)) ++own;
    if (own == terms.size()) {
      add(build, position, build.constant(-1, position->type),
          [&](Expr left, Expr right) { return build.select(keeps, left, right); });
      results.push_back(nullptr);
    }
    SmallVector<Replacement> swap;
    for (size_t j = 0; j < terms.size(); ++j) {
      swap.push_back({reducer.left[j], reducer.right[j]});
      swap.push_back({reducer.right[j], reducer.left[j]});
    }
    const Expr wins = build.select(build.less(reducer.left[own], Expr{reducer.right[own]}), keeps,
                                   build.negation(substitute(build, keeps, swap)));
    for (const size_t j : {i, own}) results[j] = build.select(wins, reducer.left[j], reducer.right[j]);
  }
  return {reducer.left, reducer.right, build.list(results), reducer.identities};
}

ExprList applyReducer(Builder& build, const Reducer& reducer, Exprs left, Exprs right) {
  SmallVector<Replacement> operands;
  for (size_t i = 0; i < left.size(); ++i) {
    operands.push_back({reducer.left[i], left[i]});
    operands.push_back({reducer.right[i], right[i]});
  }
  ExprList results;
  for (const Expr result : reducer.results) results.push_back(substitute(build, result, operands));
  return results;
}

}  // namespace tirflat
