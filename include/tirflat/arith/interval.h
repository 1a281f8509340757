#pragma once

#include <algorithm>
#include <cstdint>

#include "tirflat/ir/dtype.h"

namespace tirflat {

/// The integers from `lo` to `hi`, both included. The extreme values stand for "no bound", and arithmetic saturates.
struct Interval {
  static constexpr int64_t kInfinity = INT64_MAX;
  int64_t lo = -kInfinity;
  int64_t hi = kInfinity;

  static Interval point(int64_t value) {
    return {std::clamp(value, -kInfinity, kInfinity - 1), std::max(value, -kInfinity + 1)};
  }
  bool hasLower() const { return lo > -kInfinity; }
  bool hasUpper() const { return hi < kInfinity; }
  bool finite() const { return hasLower() && hasUpper(); }
  bool isPoint() const { return lo == hi && finite(); }
  bool within(int64_t least, int64_t most) const { return lo >= least && hi <= most; }
  bool fits(DType type) const { return finite() && within(type.minValue(), type.maxValue()); }
  Interval intersect(Interval other) const { return {std::max(lo, other.lo), std::min(hi, other.hi)}; }
  Interval unite(Interval other) const { return {std::min(lo, other.lo), std::max(hi, other.hi)}; }
  bool operator==(const Interval&) const = default;
};

Interval operator+(Interval a, Interval b);
Interval operator*(Interval a, Interval b);
Interval floorDiv(Interval a, Interval b);
Interval floorMod(Interval a, Interval b);

}  // namespace tirflat
