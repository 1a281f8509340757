#include "tirflat/arith/analyzer.h"

#include <numeric>

#include "arith/simplifier.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// The largest value of a let, in atoms, that is looked through. Without a limit a chain of lets grows exponentially.
constexpr uint32_t kLargestInlined = 24;

constexpr std::string_view kRuleNames[] = {
    "pull-out-multiples", "one-period",     "common-factor",   "nested-div",
    "div-of-mod",         "nested-mod",     "rejoin",          "join-digits",
    "subtract-quotient",  "exact-quotient", "ordered-min-max", "truncation-to-floor",
    "reduce-comparison",
};
static_assert(std::size(kRuleNames) == static_cast<size_t>(Rule::Count));

}  // namespace

Analyzer::Analyzer(Builder& build) : build_(build), algebra_(std::make_unique<Algebra>(build)) {
  for (const Param& param : build.function().params) {
    if (!param.buffer) continue;
    for (const Expr extent : param.buffer->shape) {
      if (!extent->as<IntImm>()) Simplifier(*algebra_).assumeNonNegative(linear(extent));
    }
  }
}

Analyzer::~Analyzer() = default;

void Analyzer::openScope() { algebra_->facts.openScope(); }
void Analyzer::closeScope() { algebra_->facts.closeScope(); }

void Analyzer::bindRange(const Var* var, Expr begin, Expr end) {
  Facts& facts = algebra_->facts;
  // Every pass binds every loop, and most count to a literal.
  if (const int64_t extent = literalValue(end).value_or(0); extent > 0 && isLiteral(begin, 0)) {
    algebra_->data.bindPosition(var);
    AtomFacts& bound = facts.bind(algebra_->atoms.variable(var));
    bound.range = {0, extent - 1};
    bound.first = facts.keep(0);
    bound.last = facts.keep(extent - 1);
    return;
  }
  const Linear first = linear(begin);
  const Linear last = linear(end) - 1;
  const Atom* atom = algebra_->atoms.variable(var);
  const Interval range{bounds(first).lo, bounds(last).hi};
  const auto keepIfPure = [&](const Linear& sum) {
    return sum.readsMemory() || sum.overflowed ? nullptr : facts.keep(sum);
  };
  algebra_->data.bindPosition(var);
  AtomFacts& bound = facts.bind(atom);
  if (range.lo <= range.hi) bound.range = range;
  bound.first = keepIfPure(first);
  bound.last = keepIfPure(last);
  if (first.isConstant() && last.isConstant()) return;
  Simplifier simplifier(*algebra_);
  simplifier.assumeNonNegative(last - first);
  if (!first.isConstant()) simplifier.assumeNonNegative(Linear(atom) - first);
  if (!last.isConstant()) simplifier.assumeNonNegative(last - Linear(atom));
}

void Analyzer::bindLoop(const For& loop) {
  bindRange(loop.var, loop.begin, loop.end);
  if (!loop.step) return;
  const int64_t factor = std::gcd(knownFactor(linear(loop.begin)), knownFactor(linear(loop.step)));
  algebra_->facts.change(algebra_->atoms.variable(loop.var)).factor = std::max<int64_t>(factor, 1);
}

void Analyzer::bindValue(const Var* var, Expr value) {
  AtomFacts known{.origins = algebra_->facts.keep(algebra_->originsOf(value))};
  if (var->type.isIndex()) {
    const auto [sum, exact] = Simplifier(*algebra_).sums(value);
    known.range = bounds(exact);
    known.factor = std::max<int64_t>(knownFactor(exact), 1);
    if (!sum.readsMemory() && sizeOf(sum) <= kLargestInlined) known.value = algebra_->facts.keep(sum);
  } else {
    known.range = algebra_->looseBounds(value);
  }
  AtomFacts& bound = algebra_->facts.bind(algebra_->atoms.variable(var));
  known.bindOrder = bound.bindOrder;
  bound = known;
  algebra_->data.bindValue(var, value);
}

void Analyzer::bindAxis(const BlockAxis& axis) {
  bindRange(axis.var, axis.begin, axis.end);
  if (axis.value) algebra_->data.bindValue(axis.var, axis.value);
}

bool Analyzer::isData(Expr e) { return algebra_->data.isData(e); }

void Analyzer::assume(Expr condition, bool holds) { Simplifier(*algebra_).assume(condition, holds); }

Expr Analyzer::simplify(Expr e) {
  if (!e || e->as<IntImm>()) return e;
  // A guard is decided first and then simplified, and unrolled code repeats its indices.
  const auto isSame = [&](const Algebra::Simplification& known) {
    const bool keepsPlace = known.result == known.original || known.original->loc == e->loc;  // which messages give
    return e->isPlain ? keepsPlace && equal(known.original, e) : known.original == e;
  };
  if (const auto* known = algebra_->simplifications.find(algebra_->facts, e->hash, isSame))
    return known->result == known->original ? e : known->result;
  const Facts::Watch watch(algebra_->facts);
  const Expr result = Simplifier(*algebra_).apply(e);
  algebra_->simplifications.add(watch.basis(), e->hash) = {e, result};
  return result;
}

Interval Analyzer::bounds(Expr e) {
  if (const auto value = literalValue(e)) return Interval::point(*value);
  if (e->type.isIndex()) return bounds(Simplifier(*algebra_).exact(e));
  const auto* ramp = e->as<Ramp>();
  if (!ramp || !ramp->base->type.isIndex() || e->type.isScalable() || isData(e)) return algebra_->looseBounds(e);
  const Linear base = linear(ramp->base);
  return bounds(base).unite(bounds(base + linear(ramp->stride) * (e->type.lanes - 1)));
}

std::optional<int64_t> Analyzer::constantValue(Expr e) {
  if (!e->type.isIndex()) return literalValue(simplify(e));
  const Interval range = bounds(e);
  return range.isPoint() ? std::optional(range.lo) : literalValue(e);
}

std::optional<bool> Analyzer::decide(Expr condition) {
  const auto value = constantValue(condition);
  return value ? std::optional(*value != 0) : std::nullopt;
}

bool Analyzer::provesEqual(Expr a, Expr b) {
  if (!a->type.isInteger() || !b->type.isInteger()) return equal(a, b) && a->effect != Effect::ChangesState;
  const Linear left = linear(a);
  const Linear difference = algebra_->rejoin(left - linear(b));
  return provesNonNegative(difference) && provesNonNegative(0 - difference);
}

Linear Analyzer::linear(Expr e) {
  if (const auto value = literalValue(e)) return *value;
  return Simplifier(*algebra_).linear(e);
}

Expr Analyzer::expr(const Linear& sum, DType type) { return algebra_->emit(algebra_->rejoin(sum), type); }

bool Analyzer::computableIn(const Linear& sum, DType type) {
  return algebra_->fit(algebra_->rejoin(sum), type) == Algebra::Fit::Proved;
}

Linear Analyzer::refine(const Linear& sum, const Var* var, const Linear& value) {
  if (sum.overflowed || value.overflowed) return overflow();
  Linear result = sum.constant;
  for (const auto& [atom, coefficient] : sum.terms) {
    if (!atom->expr) {
      const Linear left = refine(atom->left, var, value);
      result.add(algebra_->apply(atom->kind, left, refine(atom->right, var, value)), coefficient);
    } else if (atom->expr == var) {
      result.add(value, coefficient);
    } else if (var && mentions(atom->expr, var)) {
      result.add(linear(substitute(build_, atom->expr, {{var, expr(value, var->type)}})), coefficient);
    } else {
      result.add(algebra_->valueOf(atom), coefficient);
    }
  }
  return algebra_->rejoin(result);
}

Linear Analyzer::multiply(const Linear& a, const Linear& b) { return algebra_->multiply(a, b); }
Linear Analyzer::floorDiv(const Linear& a, const Linear& b) { return algebra_->floorDiv(algebra_->rejoin(a), b); }
Linear Analyzer::floorMod(const Linear& a, const Linear& b) { return algebra_->floorMod(algebra_->rejoin(a), b); }
Linear Analyzer::min(const Linear& a, const Linear& b) { return algebra_->apply(AtomKind::Min, a, b); }
Linear Analyzer::max(const Linear& a, const Linear& b) { return algebra_->apply(AtomKind::Max, a, b); }
Interval Analyzer::bounds(const Linear& sum) {
  if (sum.isConstant()) return Interval::point(sum.constant);
  return Algebra::mayRejoin(sum) ? algebra_->bounds(algebra_->rejoin(sum)) : algebra_->bounds(sum);
}
bool Analyzer::provesNonNegative(const Linear& sum) { return algebra_->provesNonNegative(algebra_->rejoin(sum)); }
int64_t Analyzer::knownFactor(const Linear& sum) { return algebra_->knownFactor(sum); }

std::optional<Linear> Analyzer::divideExactly(const Linear& sum, const Linear& divisor) {
  if (sum.overflowed || divisor.overflowed || divisor == 0) return std::nullopt;
  if (const Split split = algebra_->divideTerms(sum, divisor); split.rest == 0) return split.quotient;
  return floorMod(sum, divisor) == 0 ? std::optional(floorDiv(sum, divisor)) : std::nullopt;
}

std::vector<std::pair<std::string_view, int64_t>> Analyzer::ruleCounts() const {
  std::vector<std::pair<std::string_view, int64_t>> counts;
  for (size_t i = 0; i < std::size(kRuleNames); ++i) counts.emplace_back(kRuleNames[i], algebra_->ruleCounts[i]);
  return counts;
}

}  // namespace tirflat
