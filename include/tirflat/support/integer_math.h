#pragma once

#include <cstdint>

namespace tirflat {

// The divisor is not 0, and the quotient fits.
constexpr int64_t floorDiv(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t floorMod(int64_t a, int64_t b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }
constexpr int64_t ceilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0); }
constexpr int64_t roundUp(int64_t a, int64_t multiple) { return ceilDiv(a, multiple) * multiple; }
constexpr bool isPowerOfTwo(int64_t a) { return a > 0 && (a & (a - 1)) == 0; }

}  // namespace tirflat
