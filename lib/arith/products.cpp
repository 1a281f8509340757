// Sums as polynomials: multiplying them out, and dividing them term by term.

#include <algorithm>

#include "arith/algebra.h"

namespace tirflat {
namespace {

// Multiplying out can grow without end. Past these, the product is treated as an overflow and left as it was written.
constexpr size_t kMostTerms = 64;
constexpr size_t kMostFactors = 12;

/// Takes each of `wanted` out of `factors` once. False if one is missing.
bool removeFactors(Factors& factors, const Factors& wanted) {
  for (const Atom* factor : wanted) {
    const Atom** found = std::find(factors.begin(), factors.end(), factor);
    if (found == factors.end()) return false;
    *found = factors.back();
    factors.pop_back();
  }
  return true;
}

}  // namespace

Linear Algebra::multiply(const Linear& a, const Linear& b) {
  if (const auto scale = b.value()) return a * *scale;
  if (const auto scale = a.value()) return b * *scale;
  if (a.overflowed || b.overflowed || a.terms.size() * b.terms.size() > kMostTerms) return overflow();
  Linear result = b * a.constant;
  for (const Term& x : a.terms) {
    if (b.constant != 0) result.add(Linear(x.atom, x.coefficient), b.constant);
    for (const Term& y : b.terms) {
      Factors factors = factorsOf(x.atom);
      factors.append(factorsOf(y.atom));
      if (factors.size() > kMostFactors) return overflow();
      result.add(Linear(atoms.product(factors), x.coefficient), y.coefficient);
    }
  }
  return result;
}

Linear Algebra::productWithout(const Factors& factors, size_t omitted, int64_t coefficient) {
  Factors others;
  for (size_t i = 0; i < factors.size(); ++i) {
    if (i != omitted) others.push_back(factors[i]);
  }
  return others.empty() ? Linear(coefficient) : Linear(atoms.product(others), coefficient);
}

Split Algebra::divideTerms(const Linear& sum, const Linear& divisor) {
  Split split;
  if (divisor.terms.empty()) {
    split.rest = sum.constant;
    split.rest.overflowed = sum.overflowed;
    for (const Term& term : sum.terms) {
      if (term.coefficient % divisor.constant == 0) {
        split.quotient.terms.push_back({term.atom, term.coefficient / divisor.constant});
      } else {
        split.rest.terms.push_back(term);
      }
    }
    return split;
  }
  const Term leading = divisor.terms.back();  // a product is newer than its factors
  const Factors wanted = factorsOf(leading.atom);
  for (const Term& term : sum.terms) {
    if (!hasFactor(term.atom, wanted[0])) continue;
    Factors factors = factorsOf(term.atom);
    if (term.coefficient % leading.coefficient != 0 || !removeFactors(factors, wanted)) continue;
    split.quotient.add(productWithout(factors, factors.size(), term.coefficient / leading.coefficient));
  }
  split.rest = split.quotient == 0 ? sum : sum - multiply(split.quotient, divisor);
  return split;
}

}  // namespace tirflat
