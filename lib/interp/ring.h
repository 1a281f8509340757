#pragma once

// What a proof computes in. Two formulas that agree at a random point of a large field are equal, but for a chance of
// their degree over the size of the field (Schwartz and Zippel).

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tirflat::interp {

class Ring {
 public:
  /// Below 2^60.
  using Element = uint64_t;
  virtual ~Ring() = default;

  /// `mantissa` times two to the `exponent`.
  virtual Element number(uint64_t mantissa, int exponent) = 0;
  virtual Element add(Element a, Element b) = 0;
  virtual Element negate(Element a) = 0;
  virtual Element multiply(Element a, Element b) = 0;
  /// Nothing for 0.
  virtual std::optional<Element> invert(Element a) = 0;
  /// A function of which only its `name` is known. With no operands, it is an input.
  virtual Element apply(uint64_t name, std::initializer_list<Element> operands) = 0;
  /// A function that turns sums into products.
  virtual Element exponential(uint64_t name, Element a) = 0;

  /// An operand of `extreme`. Of several constants, only the one with the highest `rank` counts.
  struct Term {
    Element value;
    std::optional<long double> rank;
  };
  /// A function that is commutative and associative, and gives a term back if it gets it twice.
  virtual Element extreme(uint64_t name, Term a, Term b) = 0;
};

/// Bounds the degrees of a formula's numerator and denominator, taking each function's value for a variable.
class Degrees final : public Ring {
 public:
  Element number(uint64_t, int) override { return 0; }
  Element add(Element a, Element b) override;
  Element negate(Element a) override { return a; }
  Element multiply(Element a, Element b) override;
  std::optional<Element> invert(Element a) override;
  Element apply(uint64_t name, std::initializer_list<Element> operands) override;
  Element exponential(uint64_t name, Element a) override;
  Element extreme(uint64_t name, Term a, Term b) override { return apply(name, {a.value, b.value}); }

  /// The degree of the numerator of the difference of two formulas that are each at most `a`. Infinite if too high.
  static double ofDifference(Element a);
  /// The chance that formulas whose difference has this degree agree at a random point, though they are not equal.
  double chanceOfError(double degree) const;
  /// The names of the functions that were called since the last time.
  std::set<uint64_t> takeFunctions() { return std::exchange(functions_, {}); }
  bool sawExponential() const { return sawExponential_; }

 private:
  std::set<uint64_t> functions_;
  double calls_ = 0;
  double operandDegree_ = 0;
  bool sawExponential_ = false;
};

/// The integers modulo a prime, with random functions.
class Field final : public Ring {
 public:
  /// The squares modulo the first form a group whose order is the second.
  static constexpr uint64_t kPrime = 0xf3c6ef372fe9c37;
  static constexpr uint64_t kExponentPrime = kPrime / 2;

  /// An exponent counts modulo `kExponentPrime`. So a run in that field comes first and writes its exponents to
  /// `exponents`, and the run modulo `kPrime` reads them in the same order. `key` picks the point and the functions.
  Field(uint64_t prime, uint64_t key, std::vector<Element>& exponents);

  Element number(uint64_t mantissa, int exponent) override;
  Element add(Element a, Element b) override { return a + b >= prime_ ? a + b - prime_ : a + b; }
  Element negate(Element a) override { return a == 0 ? 0 : prime_ - a; }
  Element multiply(Element a, Element b) override {
    return static_cast<Element>(static_cast<__uint128_t>(a) * b % prime_);
  }
  std::optional<Element> invert(Element a) override;
  Element apply(uint64_t name, std::initializer_list<Element> operands) override;
  Element exponential(uint64_t name, Element a) override;
  Element extreme(uint64_t name, Term a, Term b) override;

 private:
  /// The terms that went into an extreme.
  struct Terms {
    uint64_t name;
    /// Of a random function of each that is no constant.
    Element sum;
    Term constant;
  };
  Element power(Element base, uint64_t exponent);
  Terms termsOf(uint64_t name, const Term& term);

  uint64_t prime_;
  uint64_t key_;
  std::vector<Element>& exponents_;
  size_t exponentsRead_ = 0;
  std::vector<Element> powersOfTwo_;
  /// Whole rows are divided by one value.
  std::pair<Element, Element> lastInverse_{1, 1};
  std::unordered_map<Element, Terms> extremes_;
};

}  // namespace tirflat::interp
