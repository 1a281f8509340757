#include "tirflat/analysis/reduction.h"

#include <limits>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Null if the operator cannot combine partial results.
Expr identityOf(Builder& build, BinaryOp op, DType type) {
  const DType lane = type.element();
  const auto extreme = [&](bool largest) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (lane.isFloat()) return build.real(largest ? kInfinity : -kInfinity, lane);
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
      if (!matchOperator(i) && !matchSelection(i)) refuse(updates_[i]->loc);
    }
    abstractSelections();
    found_.reducer = {build_.list(left_), build_.list(right_), build_.list(results_), build_.list(identities_)};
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
    Rewriter lets(build_);
    for (const Stmt s : block_.body) {
      if (const auto* let = s->as<Let>()) {
        const Expr value = lets.apply(let->value);
        if (readsTarget(value) || value->depth > kDeepestLet) refuse(s->loc);
        lets.replace(let->var, value);
        continue;
      }
      const auto* store = s->as<Store>();
      if (!store || store->predicate || found_.targets.size() == kMostTargets) refuse(s->loc);
      // After its own store, a target no longer holds the value that the combiner takes.
      if (readsTarget(store->value)) refuse(s->loc);
      found_.targets.push_back(build_.load(store->buffer, lets.apply(store->indices)));
      updates_.push_back(lets.apply(store->value));
    }
    if (updates_.empty()) refuse(block_.loc);
  }

  void readInit() {
    if (block_.init.empty()) return;
    if (block_.init.size() != updates_.size()) refuse(block_.init[0]->loc);
    for (const Load* target : found_.targets) {
      const Stmt store = findStmt(block_.init, [&](Stmt s) {
        return s->as<Store>() && equal(build_.load(s->cast<Store>().buffer, s->cast<Store>().indices), target);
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
    const auto chain = Accumulation::of(*found_.targets[i]->buffer, updates_[i]);
    Expr identity = chain ? identityOf(build_, chain->op, updates_[i]->type) : nullptr;
    if (!identity || !equal(chain->accumulator, found_.targets[i])) return false;
    Expr operand = nullptr;
    for (const Expr term : chain->terms) operand = operand ? build_.binary(chain->op, operand, term) : term;
    if (readsTarget(operand)) return false;
    // Every thread may start from the init, if taking it many times changes nothing.
    const bool idempotent = chain->op == BinaryOp::Min || chain->op == BinaryOp::Max;
    if (idempotent && hasConstantInit(i)) identity = found_.initial[i];
    add(operand, build_.binary(chain->op, left_[i], right_[i]), identity);
    return true;
  }

  bool matchSelection(size_t i) {
    const auto* select = updates_[i]->as<Select>();
    // A choice that ignores the result so far keeps the last term that passes, and threads have no last.
    if (!select || !hasConstantInit(i) || !readsTarget(select->condition)) return false;
    const bool keeps = equal(select->ifTrue, found_.targets[i]);
    const Expr operand = keeps ? select->ifFalse : select->ifTrue;
    if (readsTarget(operand) || (!keeps && !equal(select->ifFalse, found_.targets[i]))) return false;
    add(operand, select, found_.initial[i]);
    return true;
  }

  /// A selection may compare any of the targets and operands, and nothing else.
  void abstractSelections() {
    Abstractor names(build_);
    VarList own = left_;
    own.append(right_);
    for (size_t i = 0; i < updates_.size(); ++i) {
      names.name(found_.targets[i], left_[i]);
      names.name(found_.terms[i], right_[i]);
    }
    for (Expr& result : results_) {
      if (!result->as<Select>()) continue;
      result = names.apply(result);
      const auto isForeign = [&](Expr e) { return e->as<Load>() || (e->as<Var>() && !mentionsAny(e, own)); };
      if (findExpr(result, isForeign)) refuse(result->loc);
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
  Reduction found_;
  ExprList updates_, results_, identities_;
  VarList left_, right_;
};

}  // namespace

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

Reduction Reduction::of(Builder& build, const Block& block) { return Matcher(build, block).match(); }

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
