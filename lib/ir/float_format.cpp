#include "tirflat/ir/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tirflat {
namespace {

// In the order of `TypeCode`.
constexpr FloatFormat kFormats[] = {
    {10, 15, 0x8000, 0x7bff, 0x7e00, true},  // float16
    {7, 127, 0x8000, 0x7f7f, 0x7fc0, true},  // bfloat16
    {4, 3, 0x80, 0x6f, 0x7f, true},          // e3m4
    {3, 7, 0x80, 0x77, 0x7f, true},          // e4m3
    {3, 11, 0x80, 0x7f, 0x80, false},        // e4m3b11fnuz
    {3, 7, 0x80, 0x7e, 0x7f, false},         // e4m3fn
    {3, 8, 0x80, 0x7f, 0x80, false},         // e4m3fnuz
    {2, 15, 0x80, 0x7b, 0x7f, true},         // e5m2
    {2, 16, 0x80, 0x7f, 0x80, false},        // e5m2fnuz
    {0, 127, 0, 0xfe, 0xff, false},          // e8m0fnu
    {3, 1, 0x20, 0x1f, 0, false},            // e2m3fn
    {2, 3, 0x20, 0x1f, 0, false},            // e3m2fn
    {1, 1, 0x08, 0x07, 0, false},            // e2m1fn
};

double powerOfTwo(int exponent) { return std::bit_cast<double>(int64_t{exponent + 1023} << 52); }

}  // namespace

const FloatFormat& formatOf(DType narrowFloat) {
  return kFormats[static_cast<int>(narrowFloat.code) - static_cast<int>(TypeCode::Float)];
}

int FloatFormat::encode(double value) const {
  if (std::isnan(value)) return nan != 0 ? nan : largest;
  const double size = std::min(std::fabs(value), 0x1p200);
  const int exponent = std::max(static_cast<int>(std::bit_cast<int64_t>(size) >> 52) - 1023, (sign != 0) - bias);
  // A significand that rounds up to 2 carries into the exponent.
  const auto significand = static_cast<int>(std::lrint(size * powerOfTwo(fractionBits - exponent)));
  const int bits = std::clamp((exponent + bias - 1) * (1 << fractionBits) + significand, 0, overflow());
  return std::signbit(value) && (bits | sign) != nan ? bits | sign : bits;
}

double FloatFormat::decode(int bits) const {
  const int magnitude = bits & ~sign;
  if (nan != 0 && bits == nan) return NAN;
  const int exponent = std::max(magnitude >> fractionBits, sign != 0 ? 1 : 0);
  const int significand = magnitude - (exponent - 1) * (1 << fractionBits);
  double size = significand * powerOfTwo(exponent - bias - fractionBits);
  if (magnitude > largest) size = hasInfinity && magnitude == largest + 1 ? INFINITY : NAN;
  return (bits & sign) != 0 ? -size : size;
}

}  // namespace tirflat
