#include "interp/ring.h"

#include <algorithm>
#include <cmath>

#include "interp/seeding.h"

namespace tirflat::interp {
namespace {

using Element = Ring::Element;

constexpr int kDegreeBits = 29;
constexpr uint64_t kTooHigh = lowBits(kDegreeBits);
uint64_t above(Element a) { return a >> kDegreeBits; }
uint64_t below(Element a) { return a & kTooHigh; }
Element quotient(uint64_t numerator, uint64_t denominator) {
  return std::min(numerator, kTooHigh) << kDegreeBits | std::min(denominator, kTooHigh);
}

/// Those of a float64, subnormals included.
constexpr int kLeastExponent = -1130;
constexpr int kMostExponent = 1024;

}  // namespace

Element Degrees::add(Element a, Element b) {
  return quotient(std::max(above(a) + below(b), above(b) + below(a)), below(a) + below(b));
}

Element Degrees::multiply(Element a, Element b) { return quotient(above(a) + above(b), below(a) + below(b)); }

std::optional<Element> Degrees::invert(Element a) { return quotient(below(a), above(a)); }

Element Degrees::apply(uint64_t name, std::initializer_list<Element> operands) {
  for (Element operand : operands) operandDegree_ = std::max(operandDegree_, ofDifference(operand));
  if (operands.size() != 0) {
    ++calls_;
    functions_.insert(name);
  }
  return quotient(1, 0);
}

Element Degrees::exponential(uint64_t name, Element a) {
  sawExponential_ = true;
  return apply(name, {a});
}

double Degrees::ofDifference(Element a) {
  return std::max(above(a), below(a)) == kTooHigh ? INFINITY : 2.0 * static_cast<double>(std::max(above(a), below(a)));
}

/// The difference may be 0 at this point. Or it may vanish because a call in one of its terms has, by chance, the
/// operands of another call.
double Degrees::chanceOfError(double degree) const {
  return std::max(degree, 1.0) * (1 + calls_ * operandDegree_) / static_cast<double>(Field::kExponentPrime);
}

Field::Field(uint64_t prime, uint64_t key, std::vector<Element>& exponents)
    : prime_(prime), key_(scramble(key + prime)), exponents_(exponents) {
  powersOfTwo_.push_back(power(prime / 2 + 1, -kLeastExponent));
  for (int i = kLeastExponent; i < kMostExponent; ++i)
    powersOfTwo_.push_back(add(powersOfTwo_.back(), powersOfTwo_.back()));
}

Element Field::power(Element base, uint64_t exponent) {
  Element result = 1;
  for (; exponent != 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 != 0) result = multiply(result, base);
  }
  return result;
}

Element Field::number(uint64_t mantissa, int exponent) {
  return multiply(mantissa, powersOfTwo_[exponent - kLeastExponent]);
}

std::optional<Element> Field::invert(Element a) {
  if (a == 0) return std::nullopt;
  if (a != lastInverse_.first) lastInverse_ = {a, power(a, prime_ - 2)};
  return lastInverse_.second;
}

Element Field::apply(uint64_t name, std::initializer_list<Element> operands) {
  uint64_t state = scramble(scramble(name) ^ key_);
  for (Element operand : operands) state = scramble(scramble(state + key_) ^ operand);
  return state % prime_;
}

Element Field::exponential(uint64_t name, Element a) {
  if (prime_ == kExponentPrime) {
    exponents_.push_back(a);
    return apply(name, {a});
  }
  const Element root = apply(name, {});
  return power(multiply(root, root), exponents_.at(exponentsRead_++));
}

Field::Terms Field::termsOf(uint64_t name, const Term& term) {
  if (term.rank) return {name, 0, term};
  const auto known = extremes_.find(term.value);
  return known != extremes_.end() && known->second.name == name ? known->second
                                                                : Terms{name, apply(name, {term.value}), {}};
}

Element Field::extreme(uint64_t name, Term a, Term b) {
  // Past this, an extreme is forgotten, and counts as one term of the next. That only makes fewer things equal.
  constexpr size_t kMostRemembered = 1 << 22;
  if (a.value == b.value) return a.value;
  const Terms left = termsOf(name, a);
  const Terms right = termsOf(name, b);
  const Terms all{name, add(left.sum, right.sum),
                  left.constant.rank > right.constant.rank ? left.constant : right.constant};
  const Element result = apply(name, {all.sum, all.constant.value, all.constant.rank.has_value()});
  if (extremes_.size() < kMostRemembered) extremes_.emplace(result, all);
  return result;
}

}  // namespace tirflat::interp
