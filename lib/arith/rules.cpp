// The rules for division, remainder, minimum and maximum. A divisor that is not negative is taken to be positive,
// since a program that divides by 0 has no meaning.

#include <algorithm>
#include <numeric>

#include "arith/algebra.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// Whether a dividend that the program never computed can be. Int64 has room for any size, but not for any data.
bool leavesRoom(Algebra& algebra, const Linear& sum) {
  if (algebra.bounds(sum).finite() || algebra.typeBounds(sum).fits(kInt32)) return true;
  return !anyLeaf(sum, [&](Expr leaf) { return leaf->type == kInt32 || algebra.data.isData(leaf); });
}

/// x = q * d + r  =>  x // d = q + r // d  and  x % d = r % d
Split pullOutMultiples(Algebra& algebra, const Linear& x, const Linear& d) {
  // Dividing by a sum, such as n + 1, can leave a longer rest than it started with.
  if (d.terms.size() + (d.constant != 0 ? 1 : 0) > 1) return {0, x};
  Split split = algebra.divideTerms(x, d);
  if (const auto c = d.value()) {
    // (n - 1) // 16 is not (n + 15) // 16 - 1 unless n leaves room for that.
    const int64_t constant = split.rest.constant;
    const bool raises = constant >= 0 || leavesRoom(algebra, split.rest - constant + floorMod(constant, *c));
    split.quotient.constant = raises ? floorDiv(constant, *c) : constant / *c;
    split.rest.add(d, -split.quotient.constant);
  }
  if (!split.quotient.terms.empty()) algebra.fired(Rule::PullOutMultiples);
  return split;
}

/// Offers the proper divisors of `d` that some terms of `x` are multiples of, the largest first, until one is taken.
void offerSharedFactors(Algebra& algebra, const Linear& x, const Linear& d, FunctionRef<bool(const Linear&)> take) {
  if (d.terms.size() + (d.constant != 0 ? 1 : 0) > 1) return;
  const int64_t c = d.terms.empty() ? d.constant : d.terms[0].coefficient;
  if (!d.terms.empty()) {
    const Factors factors = factorsOf(d.terms[0].atom);
    Factors shared;
    for (size_t i = 0; i < factors.size(); ++i) {
      if (factors.size() > 2) shared.push_back(algebra.productWithout(factors, i, 1).single());
      if (factors.size() > 1 || c > 1) shared.push_back(factors[i]);
    }
    for (const Atom* factor : shared) {
      if (algebra.bounds(factor).lo >= 0 && take(Linear(factor))) return;
    }
  }
  SmallVector<int64_t> numbers;
  int64_t commonToAll = c;
  for (const Term& term : x.terms) {
    const int64_t common = std::abs(term.coefficient) == 1 ? 1 : std::gcd(c, term.coefficient);
    if (common > 1) numbers.push_back(common);
    commonToAll = common == 1 || commonToAll == 1 ? 1 : std::gcd(commonToAll, common);
  }
  numbers.push_back(commonToAll);
  std::sort(numbers.begin(), numbers.end(), std::greater<>());
  for (size_t i = 0; i < numbers.size() && numbers[i] > 1; ++i) {
    if ((i == 0 || numbers[i] != numbers[i - 1]) && d != numbers[i] && take(numbers[i])) return;
  }
}

struct CommonFactor {
  Linear factor;
  /// Of the dividend, by the factor.
  Split split;
  /// What is left of the divisor.
  Linear divisor;
};

/// x = a * g + b with 0 <= b < g  =>  x // (g * e) = a // e  and  x % (g * e) = (a % e) * g + b
std::optional<CommonFactor> cancelCommonFactor(Algebra& algebra, const Linear& x, const Linear& d) {
  std::optional<CommonFactor> common;
  offerSharedFactors(algebra, x, d, [&](const Linear& factor) {
    const auto split = algebra.splitExactly(x, factor);
    if (!split) return false;
    algebra.fired(Rule::CommonFactor);
    common.emplace(CommonFactor{
        factor, *split, d.isConstant() ? d.constant / factor.constant : algebra.divideTerms(d, factor).quotient});
    return true;
  });
  return common;
}

/// Data that has wrapped, such as page * 16, is one atom whose coefficient no longer shows its factor g.
/// x = data + a * g + b with 0 <= b < g  =>  b, which x // (g * e) does not depend on.
Linear belowWrappedData(Algebra& algebra, const Linear& x, const Linear& d) {
  if (std::ranges::none_of(x.terms, [](Term term) { return term.atom->kind == AtomKind::Opaque; })) return 0;
  Linear position = x;
  int64_t factor = d.value().value_or(1);
  for (const Term& term : x.terms) {
    if (term.atom->kind != AtomKind::Opaque || !algebra.data.isData(term.atom->expr)) continue;
    position.add(term.atom, -term.coefficient);
    factor = std::gcd(factor, algebra.knownFactor(Linear(term.atom, term.coefficient)));
  }
  for (factor &= -factor; factor > 1 && position.terms.size() < x.terms.size(); factor /= 2) {
    if (const auto split = algebra.splitExactly(position, factor)) return split->rest;
  }
  return 0;
}

/// `sum / d`, if `d` divides it term by term.
std::optional<Linear> exactQuotient(Algebra& algebra, const Linear& sum, const Linear& d) {
  const Split split = pullOutMultiples(algebra, sum, d);
  return split.rest == 0 ? std::optional(split.quotient) : std::nullopt;
}

/// Whether the term is one division, or one remainder, by something positive.
bool isPlain(Algebra& algebra, Term term, AtomKind kind) {
  return term.coefficient == 1 && term.atom->kind == kind && algebra.bounds(term.atom->right).lo >= 0;
}

/// (y // a + z) // d  =>  (y + z * a) // (a * d)
std::optional<Linear> mergeNestedDiv(Algebra& algebra, const Linear& x, const Linear& d) {
  for (const Term& term : x.terms) {
    if (!isPlain(algebra, term, AtomKind::FloorDiv)) continue;
    const Linear& a = term.atom->right;
    const Linear z = x - Linear(term.atom);
    const Linear scaled = algebra.multiply(z, a);
    if (!z.isConstant() && !algebra.bounds(scaled).finite()) continue;  // nothing says that it would fit
    if (z != 0 && !leavesRoom(algebra, term.atom->left + scaled)) continue;
    algebra.fired(Rule::NestedDiv);
    return algebra.floorDiv(term.atom->left + scaled, algebra.multiply(a, d));
  }
  return std::nullopt;
}

/// y % (d * m) // d  =>  y // d % m, so that a digit has one spelling.
std::optional<Linear> swapDivOfMod(Algebra& algebra, const Linear& x, const Linear& d) {
  if (!x.single() || !isPlain(algebra, x.terms[0], AtomKind::FloorMod)) return std::nullopt;
  const auto period = exactQuotient(algebra, x.single()->right, d);
  if (!period) return std::nullopt;
  algebra.fired(Rule::DivOfMod);
  return algebra.floorMod(algebra.floorDiv(x.single()->left, d), *period);
}

/// (y % m + z) % d  =>  (y + z) % d, where d divides m. A term that d divides goes altogether.
std::optional<Linear> dropNestedMod(Algebra& algebra, const Linear& x, const Linear& d) {
  const int64_t c = d.value().value_or(0);
  for (const Term& term : x.terms) {
    const Linear whole(term.atom, term.coefficient);
    if (c > 0 && algebra.knownFactor(whole) % c == 0) return algebra.floorMod(x - whole, d);
    if (term.atom->kind != AtomKind::FloorMod || term.coefficient != 1) continue;
    if (!exactQuotient(algebra, term.atom->right, d)) continue;
    if (x != whole && !leavesRoom(algebra, x - whole + term.atom->left)) continue;
    algebra.fired(Rule::NestedMod);
    return algebra.floorMod(x - whole + term.atom->left, d);
  }
  return std::nullopt;
}

/// As the ends of most ranges are. These need none of the rules.
bool areSmallLiterals(const Linear& x, const Linear& d) {
  return x.isConstant() && d.isConstant() && d.constant > 0 && std::abs(x.constant) <= INT32_MAX;
}

/// Most divisions are of a variable that spans several periods by a literal. No rule applies to those.
bool staysAsWritten(Algebra& algebra, const Linear& x, const Linear& d) {
  const Atom* atom = x.single();
  if (!atom || !atom->var() || !d.isConstant() || d.constant < 2 || algebra.facts.of(atom).factor != 1) return false;
  const Interval range = algebra.bounds(atom);
  return range.lo == 0 && range.hi >= d.constant;
}

Linear minOrMax(Algebra& algebra, AtomKind kind, const Linear& a, const Linear& b) {
  const bool aIsLess = algebra.provesNonNegative(b - a);
  if (aIsLess || algebra.provesNonNegative(a - b)) {
    algebra.fired(Rule::OrderedMinMax);
    return aIsLess == (kind == AtomKind::Min) ? a : b;
  }
  const bool swapped = a.terms.empty() || (!b.terms.empty() && b.terms[0].atom->id < a.terms[0].atom->id);
  return Linear(algebra.atoms.operation(kind, swapped ? b : a, swapped ? a : b));
}

}  // namespace

Linear Algebra::valueOf(const Atom* atom) {
  const Interval range = bounds(atom);
  return range.isPoint() ? Linear(range.lo) : Linear(atom);
}

std::optional<Split> Algebra::splitExactly(const Linear& x, const Linear& divisor) {
  Split split = divideTerms(x, divisor);
  if (const auto c = divisor.value()) {
    const Interval rest = bounds(split.rest);
    if (!rest.finite() || tirflat::floorDiv(rest.lo, *c) != tirflat::floorDiv(rest.hi, *c)) return std::nullopt;
    split.quotient.constant = tirflat::floorDiv(rest.lo, *c);
    split.rest.add(divisor, -split.quotient.constant);
    return split;
  }
  if (provesNonNegative(split.rest)) {
    return provesNonNegative(divisor - 1 - split.rest) ? std::optional(split) : std::nullopt;
  }
  // Dividing term by term takes n - 1 - i for one n and a negative rest.
  if (provesNonNegative(-1 - split.rest) && provesNonNegative(split.rest + divisor))
    return Split{split.quotient - 1, split.rest + divisor};
  return std::nullopt;
}

Linear Algebra::divide(AtomKind kind, const Linear& x, const Linear& d) {
  const bool isQuotient = kind == AtomKind::FloorDiv;
  if (x.overflowed || d.overflowed || d == 0) return overflow();
  if (areSmallLiterals(x, d)) {
    return isQuotient ? tirflat::floorDiv(x.constant, d.constant) : tirflat::floorMod(x.constant, d.constant);
  }
  if (staysAsWritten(*this, x, d)) return valueOf(atoms.operation(kind, x, d));
  const uint64_t hash = hashOf(d, hashOf(x, isQuotient));
  const auto isSame = [&](const Division& known) {
    return known.kind == kind && known.dividend == x && known.divisor == d;
  };
  if (const Division* known = divisions_.find(facts, hash, isSame)) return known->result;
  const Facts::Watch watch(facts);
  Linear result = isQuotient ? quotientOf(x, d) : remainderOf(x, d);
  Division& division = divisions_.add(watch.basis(), hash);
  division.kind = kind;
  division.dividend = x;
  division.divisor = d;
  division.result = result;
  return result;
}

Linear Algebra::quotientOf(const Linear& x, const Linear& d) {
  if (d.isConstant() && d.constant < 0) return floorDiv(x * -1, d * -1);
  if (bounds(d).lo < 0) return Linear(atoms.operation(AtomKind::FloorDiv, x, d));
  if (const auto split = splitExactly(x, d)) {
    fired(Rule::OnePeriod);
    return split->quotient;
  }
  const auto [quotient, rest] = pullOutMultiples(*this, x, d);
  if (rest.overflowed) return overflow();
  if (rest == 0) return quotient;
  if (const auto common = cancelCommonFactor(*this, rest, d)) {
    return quotient + floorDiv(common->split.quotient, common->divisor);
  }
  if (const Linear low = belowWrappedData(*this, rest, d); low != 0) return quotient + floorDiv(rest - low, d);
  if (const auto merged = mergeNestedDiv(*this, rest, d)) return quotient + *merged;
  if (const auto swapped = swapDivOfMod(*this, rest, d)) return quotient + *swapped;
  return quotient + valueOf(atoms.operation(AtomKind::FloorDiv, rest, d));
}

Linear Algebra::remainderOf(const Linear& x, const Linear& d) {
  if (bounds(d).lo < 0) return Linear(atoms.operation(AtomKind::FloorMod, x, d));
  if (const auto split = splitExactly(x, d)) {
    fired(Rule::OnePeriod);
    return split->rest;
  }
  const Linear rest = pullOutMultiples(*this, x, d).rest;
  if (rest.overflowed || rest == 0) return rest;
  if (const auto common = cancelCommonFactor(*this, rest, d)) {
    return multiply(floorMod(common->split.quotient, common->divisor), common->factor) + common->split.rest;
  }
  if (const auto dropped = dropNestedMod(*this, rest, d)) return *dropped;
  if (const Linear low = belowWrappedData(*this, rest, d); low != 0) return floorMod(rest - low, d) + low;
  return valueOf(atoms.operation(AtomKind::FloorMod, rest, d));
}

Linear Algebra::apply(AtomKind kind, const Linear& left, const Linear& right) {
  if (kind == AtomKind::Product) return multiply(left, right);
  if (kind == AtomKind::FloorDiv) return floorDiv(left, right);
  if (kind == AtomKind::FloorMod) return floorMod(left, right);
  return left.overflowed || right.overflowed ? overflow() : minOrMax(*this, kind, left, right);
}

}  // namespace tirflat
