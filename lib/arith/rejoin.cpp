// Flattening B[f // 8, f % 8] gives f // 8 * 8 + f % 8. These rules make that f again.

#include <algorithm>

#include "arith/algebra.h"

namespace tirflat {
namespace {

bool isDivision(const Atom* atom) { return atom->kind == AtomKind::FloorDiv || atom->kind == AtomKind::FloorMod; }

/// Whether every term of `part`, which has some, is in `sum` with the same coefficient.
bool contains(const Linear& sum, const Linear& part) {
  return !part.overflowed && !part.terms.empty() && std::all_of(part.terms.begin(), part.terms.end(), [&](Term term) {
    return sum.coefficientOf(term.atom) == term.coefficient;
  });
}

/// Tries the rules on the part `scale * atom` of a sum, where `atom` is y // m or y % m.
class Rejoiner {
 public:
  Rejoiner(Algebra& algebra, const Linear& sum, const Atom* atom, const Linear& scale)
      : algebra_(algebra), sum_(sum), atom_(atom), y_(atom->left), m_(atom->right), scale_(scale) {}

  std::optional<Linear> run() {
    if (atom_->kind == AtomKind::FloorDiv) return subtractQuotient();
    const Linear above = algebra_.multiply(scale_, m_);
    const Linear quotient = algebra_.floorDiv(y_, m_);
    // y // m * m + y % m  =>  y
    if (const Linear high = algebra_.multiply(quotient, above); contains(sum_, high)) {
      return replace(high, y_, Rule::Rejoin);
    }
    return joinDigits(quotient, above);
  }

 private:
  /// The sum with `scale * value` in place of this part and `other`.
  std::optional<Linear> replace(const Linear& other, const Linear& value, Rule rule) {
    const Linear result = sum_ - other + algebra_.multiply(value - Linear(atom_), scale_);
    if (result.overflowed) return std::nullopt;
    algebra_.fired(rule);
    return result;
  }

  /// y // m % p * m + y % m  =>  y % (m * p)
  std::optional<Linear> joinDigits(const Linear& quotient, const Linear& above) {
    if (algebra_.bounds(m_).lo < 0) return std::nullopt;
    for (const Term& term : sum_.terms) {
      for (const Atom* digit : factorsOf(term.atom)) {
        if (digit->kind != AtomKind::FloorMod || digit == atom_ || algebra_.bounds(digit->right).lo < 0) continue;
        const Linear high = algebra_.multiply(Linear(digit), above);
        if (!contains(sum_, high) || algebra_.floorMod(quotient, digit->right).single() != digit) continue;
        return replace(high, algebra_.floorMod(y_, algebra_.multiply(m_, digit->right)), Rule::JoinDigits);
      }
    }
    return std::nullopt;
  }

  /// y - y // m * m  =>  y % m, and y // m * m  =>  y where m divides y.
  std::optional<Linear> subtractQuotient() {
    const int64_t m = m_.value().value_or(0);
    if (m != 0 && (!scale_.isConstant() || scale_.constant % m != 0)) return std::nullopt;
    const Split times = m != 0 ? Split{scale_.constant / m, 0} : algebra_.divideTerms(scale_, m_);
    if (!(times.rest == 0)) return std::nullopt;
    const bool exact = m != 0 && algebra_.knownFactor(y_ - y_.constant) % m == 0;
    if (!exact && !contains(sum_, algebra_.multiply(y_, times.quotient * -1))) return std::nullopt;
    const Linear multiple = y_ - algebra_.floorMod(y_, m_);
    const Linear result = sum_ - algebra_.multiply(Linear(atom_), scale_) + algebra_.multiply(multiple, times.quotient);
    if (result.overflowed) return std::nullopt;
    algebra_.fired(exact ? Rule::ExactQuotient : Rule::SubtractQuotient);
    return result;
  }

  Algebra& algebra_;
  const Linear& sum_;
  const Atom* atom_;
  const Linear& y_;
  const Linear& m_;
  const Linear& scale_;
};

/// A quotient needs a multiple of its divisor as its stride, and a remainder needs the next digit up.
bool mayJoin(const Linear& sum, Term term, const Atom* factor) {
  if (!isDivision(factor)) return false;
  const bool isQuotient = factor->kind == AtomKind::FloorDiv;
  const auto anyOther = [&](const auto& test) {
    return std::ranges::any_of(sum.terms, [&](Term other) { return other.atom != term.atom && test(other); });
  };
  if (!factor->right.terms.empty()) {
    const Atom* size = factor->right.terms.back().atom;
    if (size->kind == AtomKind::Product) size = size->right.single();
    const auto hasSize = [&](Term multiple) { return hasFactor(multiple.atom, size); };
    return isQuotient ? hasSize(term) : anyOther(hasSize);
  }
  const int64_t m = factor->right.constant;
  int64_t above = 0;
  if (m == 0 || __builtin_mul_overflow(term.coefficient, m, &above)) return true;
  if (isQuotient) return factor == term.atom && term.coefficient % m == 0;
  if (factor != term.atom) return anyOther([&](Term next) { return next.coefficient % m == 0; });
  return std::ranges::any_of(sum.terms, [&](Term next) { return !next.atom->var() && next.coefficient == above; });
}

bool mayJoin(const Linear& sum, Term term) {
  return !term.atom->expr && anyFactor(term.atom, [&](const Atom* factor) { return mayJoin(sum, term, factor); });
}

std::optional<Linear> rejoinOnce(Algebra& algebra, const Linear& sum) {
  for (const Term& term : sum.terms) {
    if (!mayJoin(sum, term)) continue;
    const Factors factors = factorsOf(term.atom);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (!mayJoin(sum, term, factors[i])) continue;
      const Linear scale = algebra.productWithout(factors, i, term.coefficient);
      if (auto joined = Rejoiner(algebra, sum, factors[i], scale).run()) return joined;
    }
  }
  return std::nullopt;
}

}  // namespace

bool Algebra::mayRejoin(const Linear& sum) {
  return std::ranges::any_of(sum.terms, [&](Term term) { return mayJoin(sum, term); });
}

Linear Algebra::rejoin(const Linear& original) {
  constexpr int kMostJoins = 32;  // far more than a buffer has dimensions
  if (original.overflowed || !mayRejoin(original)) return original;
  const Linear terms = original - original.constant;
  const auto withConstant = [&](const Linear& joined) {
    Linear whole = joined + original.constant;
    if (whole.overflowed) whole = original;
    return whole;
  };
  const uint64_t hash = hashOf(terms);
  const auto isSame = [&](const Rejoining& known) { return known.terms == terms; };
  if (const Rejoining* known = rejoinings_.find(facts, hash, isSame)) return withConstant(known->result);
  const Facts::Watch watch(facts);
  Linear sum = terms;
  for (int joins = 0; joins < kMostJoins; ++joins) {
    const auto joined = rejoinOnce(*this, sum);
    if (!joined) break;
    sum = *joined;
  }
  Rejoining& entry = rejoinings_.add(watch.basis(), hash);
  entry.terms = terms;
  entry.result = sum;
  return withConstant(sum);
}

}  // namespace tirflat
