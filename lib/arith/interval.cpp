#include "tirflat/arith/interval.h"

#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

constexpr int64_t kInfinity = Interval::kInfinity;

bool isInfinite(int64_t value) { return value >= kInfinity || value <= -kInfinity; }

int64_t saturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? -kInfinity : kInfinity;
  return std::max(sum, -kInfinity);
}

int64_t saturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? -kInfinity : kInfinity;
  return std::max(product, -kInfinity);
}

/// A lower bound that overflowed upwards is still a lower bound, and must not be read as infinite.
Interval between(int64_t lo, int64_t hi) { return {std::min(lo, kInfinity - 1), std::max(hi, -kInfinity + 1)}; }

}  // namespace

Interval operator+(Interval a, Interval b) {
  return between(a.hasLower() && b.hasLower() ? saturatingAdd(a.lo, b.lo) : -kInfinity,
                 a.hasUpper() && b.hasUpper() ? saturatingAdd(a.hi, b.hi) : kInfinity);
}

Interval operator*(Interval a, Interval b) {
  const auto [lo, hi] = std::minmax({saturatingMultiply(a.lo, b.lo), saturatingMultiply(a.lo, b.hi),
                                     saturatingMultiply(a.hi, b.lo), saturatingMultiply(a.hi, b.hi)});
  return between(lo, hi);
}

Interval floorDiv(Interval a, Interval b) {
  if (b.lo < 0) {
    const Interval negate = Interval::point(-1);
    return b.hi <= 0 ? floorDiv(a * negate, b * negate) : a.unite(a * negate);
  }
  const int64_t least = std::max<int64_t>(b.lo, 1);  // a program that divides by 0 has no meaning
  const int64_t most = std::max(b.hi, least);
  const auto divide = [](int64_t x, int64_t by) { return isInfinite(x) ? x : floorDiv(x, by); };
  return {divide(a.lo, a.lo < 0 ? least : most), divide(a.hi, a.hi < 0 ? most : least)};
}

Interval floorMod(Interval a, Interval b) {
  Interval result{b.lo >= 0 ? 0 : b.hasLower() ? b.lo + 1 : b.lo, b.hi <= 0 ? 0 : b.hasUpper() ? b.hi - 1 : b.hi};
  if (a.lo >= 0 && b.lo >= 0) result.hi = std::min(result.hi, a.hi);
  return result;
}

}  // namespace tirflat
