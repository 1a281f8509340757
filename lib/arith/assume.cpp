// Turns a condition that is known to hold, or to fail, into facts.

#include <numeric>

#include "arith/simplifier.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// In `sum >= 0`, each term is at least minus the most that the others can be.
void narrowAtoms(Algebra& algebra, const Linear& sum) {
  for (const auto& [atom, coefficient] : sum.terms) {
    const Interval others = algebra.bounds(Linear(sum).add(atom, -coefficient));
    if (!others.hasUpper()) continue;
    const Interval before = algebra.bounds(atom);
    const Interval after = before.intersect(solutions(coefficient, others));
    if (after.lo <= after.hi && after != before) algebra.facts.change(atom).range = after;
  }
}

/// From `n % 8 == 0`.
void learnFactor(Algebra& algebra, const Linear& zero) {
  if (zero.terms.size() != 1 || zero.constant != 0 || zero.terms[0].atom->kind != AtomKind::FloorMod) return;
  const Atom* multiple = zero.terms[0].atom->left.single();
  const int64_t factor = zero.terms[0].atom->right.value().value_or(0);
  if (!multiple || factor <= 0 || factor > INT32_MAX || algebra.facts.of(multiple).factor > INT32_MAX) return;
  int64_t& known = algebra.facts.change(multiple).factor;
  known = std::lcm(known, factor);
}

}  // namespace

Interval solutions(int64_t coefficient, Interval others) {
  if (!others.hasUpper()) return {};
  return coefficient > 0 ? Interval{ceilDiv(-others.hi, coefficient), Interval::kInfinity}
                         : Interval{-Interval::kInfinity, floorDiv(others.hi, -coefficient)};
}

void Simplifier::assumeNonNegative(const Linear& sum) {
  constexpr size_t kMostTerms = 16;
  if (sum.overflowed || sum.terms.empty() || sum.terms.size() > kMostTerms || sum.readsMemory()) return;
  narrowAtoms(algebra_, sum);
  if (sum.terms.size() > 1) return algebra_.facts.addConstraint(sum);
  // A bound on a quotient is one on its dividend, and a bound on a minimum or maximum may be one on both sides.
  const auto [atom, coefficient] = sum.terms[0];
  const int64_t limit = floorDiv(sum.constant, std::abs(coefficient));
  const bool fromBelow = coefficient > 0;
  if (const int64_t d = atom->right.value().value_or(0); atom->kind == AtomKind::FloorDiv && d > 0) {
    assumeNonNegative(fromBelow ? atom->left + Linear(limit) * d : (Linear(limit) + 1) * d - 1 - atom->left);
  } else if (atom->kind == (fromBelow ? AtomKind::Min : AtomKind::Max)) {
    assumeNonNegative(Linear(limit).add(atom->left, fromBelow ? 1 : -1));
    assumeNonNegative(Linear(limit).add(atom->right, fromBelow ? 1 : -1));
  }
}

void Simplifier::assumeComparison(const Binary& comparison, bool holds) {
  const Linear left = exact(comparison.left);
  const Linear difference = algebra_.rejoin(left - exact(comparison.right));
  if (comparison.op != BinaryOp::Equal && comparison.op != BinaryOp::NotEqual) {
    const Linear negative = negativeWhen(comparison.op, difference);
    return assumeNonNegative(holds ? -1 - negative : negative);
  }
  if (holds == (comparison.op == BinaryOp::Equal)) {
    if (!difference.overflowed && !difference.readsMemory()) learnFactor(algebra_, difference);
    assumeNonNegative(difference);
    return assumeNonNegative(0 - difference);
  }
  algebra_.facts.addCondition(&comparison, holds);
  const Interval range = algebra_.bounds(difference);
  if (range.lo == 0) assumeNonNegative(difference - 1);
  if (range.hi == 0) assumeNonNegative(-1 - difference);
}

void Simplifier::assume(Expr condition, bool holds) {
  if (condition->type != kBool || condition->as<IntImm>()) return;
  if (const auto* negation = condition->as<Unary>()) return assume(negation->operand, !holds);
  if (const auto* hint = asCall(condition, Intrinsic::Likely)) return assume(hint->args[0], holds);
  if (const auto* both = asBinary(condition, holds ? BinaryOp::And : BinaryOp::Or)) {
    // The newest facts are the ones consulted, so a very long chain gives only those at its end.
    constexpr int kLongestChain = 64;
    if (both->left->depth < kLongestChain) assume(both->left, holds);
    return assume(both->right, holds);
  }
  if (condition->effect != Effect::Pure) return;
  const auto* comparison = condition->as<Binary>();
  if (comparison && comparison->left->type.isIndex()) return assumeComparison(*comparison, holds);
  algebra_.facts.addCondition(condition, holds);
}

}  // namespace tirflat
