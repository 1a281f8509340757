// Proves a sum non-negative by cancelling its atoms, one at a time, against other sums that are known to be.
// With i <= n - 1 known, n - i >= 0 follows because (n - i) - (n - 1 - i) is 1.

#include <numeric>
#include <random>

#include "arith/algebra.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// Exact for points, unless it divides by 0.
Interval apply(AtomKind kind, Interval a, Interval b) {
  if (kind == AtomKind::Product) return a * b;
  if (kind == AtomKind::Min) return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
  if (kind == AtomKind::Max) return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
  if (b == Interval::point(0)) return {};
  return kind == AtomKind::FloorDiv ? floorDiv(a, b) : a + floorDiv(a, b) * b * Interval::point(-1);
}

/// Gives the atoms values at the ends of what the facts allow. Nearly every long search is for a proof of something
/// false, which a few such points show far sooner.
class Sampler {
 public:
  explicit Sampler(Algebra& algebra) : algebra_(algebra) {}

  bool refutes(const Linear& goal, int points) {
    for (int point = 0; point < points; ++point) {
      values_.clear();
      const Interval value = valueOf(goal, /*wantsHigh=*/false);
      if (value.hi < 0 && meetsFacts()) return remember(goal, value), true;
      strays_ = true;
    }
    return false;
  }

  /// Each statement of a kernel asks again whether `row + 1 < n`, `row + 2 < n`, under guards that seldom bear on it.
  bool stillRefutes(const Linear& goal) {
    const Linear terms = goal - goal.constant;
    const auto fits = [&](const Algebra::Refutation& known) {
      return known.terms == terms && known.value < -goal.constant;
    };
    const Algebra::Refutation* known = algebra_.refutations.find(algebra_.facts, hashOf(terms), fits);
    return known && (values_.append(known->point), meetsFacts());
  }

 private:
  static constexpr size_t kMostAtoms = 48;

  void remember(const Linear& goal, Interval value) {
    const Linear terms = goal - goal.constant;
    Algebra::Refutation& refutation = algebra_.refutations.add({}, hashOf(terms));
    refutation.terms = terms;
    refutation.value = (value + Interval::point(-goal.constant)).hi;
    refutation.point.clear();
    refutation.point.append(values_);
  }

  bool meetsFacts() {
    SmallVector<const Linear*, 16> met;
    const auto fails = [&](const Linear& known) {
      return std::ranges::count(met, &known) == 0 && (met.push_back(&known), valueOf(known, true).lo < 0);
    };
    for (size_t i = 0; i < values_.size(); ++i) {
      const auto [atom, value] = values_[i];
      if (!value.isPoint() || value.intersect(algebra_.bounds(atom)) != value) return false;
      if (algebra_.facts.anyConstraint(atom, fails)) return false;
      // A proof may multiply its way to `m * n`, so that joins the point, and is checked in its turn.
      if (algebra_.facts.anyProduct(atom, [&](const Linear& product) { return !valueOf(product, false).isPoint(); }))
        return false;
    }
    return true;
  }

  /// A point, but while `inner` is being chosen: that and the variables inside it then have no values yet.
  Interval valueOf(const Linear& sum, bool wantsHigh, const Atom* inner = nullptr, const Atom* omitted = nullptr) {
    if (sum.terms.empty()) return Interval::point(sum.constant);
    IntervalSum parts(sum.constant);
    for (const auto& [atom, coefficient] : sum.terms) {
      if (atom != omitted) parts.add(valueOf(atom, wantsHigh == (coefficient > 0), inner), coefficient);
    }
    return parts.total();
  }

  Interval valueOf(const Atom* atom, bool wantsHigh, const Atom* inner) {
    for (const Algebra::Sample& known : values_) {
      if (known.atom == atom) return known.value;
    }
    return newValueOf(atom, wantsHigh, inner);
  }

  [[gnu::noinline]] Interval newValueOf(const Atom* atom, bool wantsHigh, const Atom* inner) {
    if (values_.size() >= kMostAtoms) return {};
    const auto order = [&](const Atom* leaf) { return std::pair(algebra_.facts.of(leaf).bindOrder, leaf->id); };
    if (atom->expr && inner && order(atom) >= order(inner)) return algebra_.bounds(atom);
    const Interval left = atom->expr ? choose(atom, wantsHigh) : valueOf(atom->left, wantsHigh, inner);
    const Interval value = atom->expr ? left : apply(atom->kind, left, valueOf(atom->right, wantsHigh, inner));
    if (!inner || value.isPoint()) values_.push_back({atom, value});
    return value;
  }

  Interval choose(const Atom* atom, bool wantsHigh) {
    Interval range = algebra_.bounds(atom);
    algebra_.facts.anyConstraint(atom, [&](const Linear& known) {
      range = range.intersect(solutions(known.coefficientOf(atom), valueOf(known, true, atom, atom)));
      return false;
    });
    const bool isHigh = wantsHigh != (strays_ && dice_() % 3 == 0);
    // A size at the limit of its type would leave the others no room.
    constexpr int64_t kFar = 1 << 20;
    const int64_t end = isHigh ? range.hi : range.lo;
    // The first point is a usual call: no size is 0, and a large one is no multiple of a tile.
    constexpr int64_t kLarge = 4099;
    if (!strays_ && end == 0 && range.hi >= kFar) return Interval::point(1);
    if (std::abs(end) < kFar) return Interval::point(end);
    const int64_t distance = strays_ ? int64_t{5} << dice_() % 8 : kLarge;
    const Interval start = Interval::point(std::max(range.lo, std::min<int64_t>(range.hi, 0)));
    return start + Interval::point(isHigh ? distance : -distance);
  }

  Algebra& algebra_;
  SmallVector<Algebra::Sample, kMostAtoms> values_;
  /// After the first point, some atoms go to the end that does not seem to help.
  bool strays_ = false;
  std::minstd_rand dice_;
};

class Prover {
 public:
  explicit Prover(Algebra& algebra) : algebra_(algebra) {}

  /// Short proofs are tried first, since the steps are limited and one wrong turn could use them all.
  bool run(const Linear& goal) {
    if (Sampler(algebra_).stillRefutes(goal)) return false;
    Sampler sampler(algebra_);
    if (sampler.refutes(goal, 1)) return false;
    for (int depth = 1; depth <= kMostDepth && steps_ < kMostSteps; ++depth) {
      reachedDepth_ = false;
      if (prove(goal, depth)) return true;
      if (!reachedDepth_ || sampler.refutes(goal, kPoints)) break;
    }
    return false;
  }

 private:
  static constexpr int kMostDepth = 6;
  static constexpr int kMostSteps = 120;
  static constexpr int kPoints = 8;

  bool prove(Linear goal, int depth) {
    if (goal.overflowed) return false;
    reduce(goal);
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
  static void reduce(Linear& sum) {
    if (std::ranges::any_of(sum.terms, [](Term term) { return std::abs(term.coefficient) == 1; })) return;
    int64_t common = 0;
    for (const Term& term : sum.terms) common = std::gcd(common, term.coefficient);
    if (common <= 1) return;
    for (Term& term : sum.terms) term.coefficient /= common;
    sum.constant = floorDiv(sum.constant, common);
  }

  /// Cancels `term` against `known`, which is not negative.
  bool cancel(const Linear& goal, Term term, const Linear& known, int depth) {
    const int64_t theirs = known.coefficientOf(term.atom);
    if (theirs == 0 || (theirs < 0) != (term.coefficient < 0)) return false;
    const int64_t scale = std::abs(theirs);  // an integer is not negative as soon as it is above -1
    const int64_t times = -std::abs(term.coefficient);
    return prove(scale == 1 ? combine(goal, known, times) : combine(combine(scale - 1, goal, scale), known, times),
                 depth);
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

bool Algebra::provesNonNegative(const Linear& sum) {
  if (sum.overflowed) return false;
  if (sum.isConstant()) return sum.constant >= 0;
  if (const Interval loose = termBounds(sum); loose.lo >= 0 || loose.hi < 0) return loose.lo >= 0;
  const uint64_t hash = hashOf(sum);
  const auto isSame = [&](const Proof& known) { return known.goal == sum; };
  if (const Proof* known = proofs_.find(facts, hash, isSame)) return known->holds;
  const Facts::Watch watch(facts);
  const bool holds = Prover(*this).run(sum);
  Proof& proof = proofs_.add(watch.basis(), hash);
  proof.goal = sum;
  return proof.holds = holds;
}

}  // namespace tirflat
