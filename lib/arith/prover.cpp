// Proves a sum non-negative by cancelling its atoms, one at a time, against other sums that are known to be.
// With i <= n - 1 known, n - i >= 0 follows because (n - i) - (n - 1 - i) is 1.

#include <numeric>

#include "arith/algebra.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

class Prover {
 public:
  explicit Prover(Algebra& algebra) : algebra_(algebra) {}

  /// Short proofs are tried first, since the steps are limited and one wrong turn could use them all.
  bool run(const Linear& goal) {
    for (int depth = 1; depth <= kMostDepth && steps_ < kMostSteps; ++depth) {
      reachedDepth_ = false;
      if (prove(goal, depth)) return true;
      if (!reachedDepth_) break;
    }
    return false;
  }

 private:
  static constexpr int kMostDepth = 6;
  static constexpr int kMostSteps = 120;

  bool prove(const Linear& sum, int depth) {
    if (sum.overflowed) return false;
    const Linear goal = reduced(sum);
    const Interval bounds = algebra_.bounds(goal);
    if (bounds.lo >= 0) return true;
    if (bounds.hi < 0) return false;
    reachedDepth_ |= depth == 0;
    if (depth == 0 || ++steps_ > kMostSteps) return false;
    for (size_t i = goal.terms.size(); i-- > 0;) {  // inner loops first, as their limits may name outer ones
      if (eliminate(goal, goal.terms[i], depth - 1)) return true;
    }
    return false;
  }

  /// Over the integers, g * x + c >= 0 is x + c // g >= 0.
  static Linear reduced(Linear sum) {
    int64_t common = 0;
    for (const Term& term : sum.terms) common = std::gcd(common, term.coefficient);
    if (common <= 1) return sum;
    for (Term& term : sum.terms) term.coefficient /= common;
    sum.constant = floorDiv(sum.constant, common);
    return sum;
  }

  /// Cancels `term` against `known`, which is not negative.
  bool cancel(const Linear& goal, Term term, const Linear& known, int depth) {
    const int64_t theirs = known.coefficientOf(term.atom);
    if (theirs == 0 || (theirs < 0) != (term.coefficient < 0)) return false;
    const int64_t scale = std::abs(theirs);  // an integer is not negative as soon as it is above -1
    return prove((goal * scale + (scale - 1)).add(known, -std::abs(term.coefficient)), depth);
  }

  bool eliminate(const Linear& goal, Term term, int depth) {
    const Atom* atom = term.atom;
    const auto withKnown = [&](const Linear& known) { return cancel(goal, term, known, depth); };
    if (algebra_.facts.anyConstraint(atom, withKnown)) return true;
    const Linear self(atom);
    const Linear& x = atom->left;
    const Linear& y = atom->right;
    switch (atom->kind) {
      case AtomKind::Var:
      case AtomKind::Opaque: return false;
      case AtomKind::Product: return eliminateProduct(goal, term, depth);
      case AtomKind::FloorDiv: return algebra_.bounds(y).lo >= 0 && eliminateQuotient(goal, term, depth);
      case AtomKind::FloorMod:
        if (term.coefficient > 0 || algebra_.bounds(y).lo < 0) return false;
        return (!y.isConstant() && withKnown(y - 1 - self)) || (algebra_.bounds(x).lo >= 0 && withKnown(x - self));
      case AtomKind::Min:
      case AtomKind::Max: {
        const auto provedFor = [&](const Linear& side) {
          return prove(Linear(goal).add(side - self, term.coefficient), depth);
        };
        const bool needsBoth = (atom->kind == AtomKind::Min) == (term.coefficient > 0);
        return needsBoth ? provedFor(x) && provedFor(y) : provedFor(x) || provedFor(y);
      }
    }
    return false;
  }

  /// For q = x // d with d > 0: q * d <= x < (q + 1) * d.
  bool eliminateQuotient(const Linear& goal, Term term, int depth) {
    const Linear quotient(term.atom);
    const Linear& x = term.atom->left;
    const Linear& d = term.atom->right;
    if (const auto c = d.value()) {
      return cancel(goal, term, term.coefficient < 0 ? x - quotient * *c : quotient * *c + d - 1 - x, depth);
    }
    const Linear rest = Linear(goal).add(quotient, -term.coefficient);
    if (term.coefficient == 1) return prove(x + algebra_.multiply(rest, d), depth);
    return term.coefficient == -1 && prove(algebra_.multiply(rest + 1, d) - 1 - x, depth);
  }

  /// What is known of one factor stays true when it is multiplied by the others, if they are not negative.
  bool eliminateProduct(const Linear& goal, Term term, int depth) {
    const Factors factors = factorsOf(term.atom);
    for (size_t i = factors.size(); i-- > 0;) {
      const Linear others = algebra_.productWithout(factors, i, 1);
      if (algebra_.bounds(others).lo < 0) continue;
      const auto withKnown = [&](const Linear& known) {
        return cancel(goal, term, algebra_.multiply(known, others), depth);
      };
      if (algebra_.facts.anyConstraint(factors[i], withKnown)) return true;
      const Interval bounds = algebra_.bounds(factors[i]);
      const Linear factor(factors[i]);
      if (term.coefficient > 0 ? bounds.hasLower() && withKnown(factor - bounds.lo)
                               : bounds.hasUpper() && withKnown(bounds.hi - factor)) {
        return true;
      }
    }
    return false;
  }

  Algebra& algebra_;
  int steps_ = 0;
  bool reachedDepth_ = false;
};

}  // namespace

bool Algebra::provesNonNegative(const Linear& sum) { return Prover(*this).run(sum); }

}  // namespace tirflat
