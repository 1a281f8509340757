#include "interp/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tirflat::interp {
namespace {

// float16 and bfloat16 differ only in how they share 15 bits between the exponent and the fraction.
constexpr Word kHalfSign = 0x8000;
constexpr int exponentBias(int fraction) { return (1 << (14 - fraction)) - 1; }
constexpr Word halfInfinity(int fraction) { return Word{0x7fff} >> fraction << fraction; }

double powerOfTwo(int exponent) { return std::bit_cast<double>(Word{exponent + 1023} << 52); }

/// Keeps a trace of the bits that a double drops, so that rounding it again gives what rounding once would.
double toStickyDouble(uint64_t magnitude) {
  constexpr uint64_t kDropped = lowBits(11);
  if (magnitude >> 53 != 0 && (magnitude & kDropped) != 0) magnitude = (magnitude & ~kDropped) | (kDropped + 1);
  return static_cast<double>(magnitude);
}

Word integerToFloat(Word value, DType from, DType to) {
  const bool negative = from.isSigned() && value < 0;
  const uint64_t magnitude = negative ? 0 - static_cast<uint64_t>(value) : value;
  const double real = to.bits == 64 ? static_cast<double>(magnitude) : toStickyDouble(magnitude);
  return fromReal(negative ? -real : real, to);
}

Word floatToInteger(double value, DType to) {
  if (to.isBool()) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const DType wide = to.bits < 32 ? kInt32 : to;
  const int magnitudeBits = wide.bits - (wide.isSigned() ? 1 : 0);
  if (value >= powerOfTwo(magnitudeBits)) return wrap(lowBits(magnitudeBits), to);
  if (wide.isUnsigned()) return value < 0 ? 0 : static_cast<Word>(static_cast<uint64_t>(value));
  return wrap(static_cast<Word>(std::max(value, -powerOfTwo(magnitudeBits))), to);
}

}  // namespace

double widenHalf(Word value, int fraction) {
  const Word magnitude = value & (kHalfSign - 1);
  const auto exponent = static_cast<int>(magnitude >> fraction);
  const Word significand = (magnitude & lowBits(fraction)) | (exponent != 0 ? Word{1} << fraction : 0);
  double real =
      static_cast<double>(significand) * powerOfTwo(std::max(exponent, 1) - exponentBias(fraction) - fraction);
  if (magnitude >= halfInfinity(fraction)) real = magnitude == halfInfinity(fraction) ? INFINITY : NAN;
  return (value & kHalfSign) != 0 ? -real : real;
}

Word roundToHalf(double value, int fraction) {
  const Word sign = std::signbit(value) ? kHalfSign : 0;
  if (std::isnan(value)) return sign | halfInfinity(fraction) | Word{1} << (fraction - 1);
  const int bias = exponentBias(fraction);
  const double magnitude = std::fabs(value);
  const int exponent = std::max(static_cast<int>(std::bit_cast<Word>(magnitude) >> 52) - 1023, 1 - bias);
  if (exponent > bias) return sign | halfInfinity(fraction);
  // A significand that rounds up to 2 carries into the exponent, and from the largest exponent into infinity.
  const Word significand = std::llrint(magnitude * powerOfTwo(fraction - exponent));
  return sign | ((Word{exponent + bias - 1} << fraction) + significand);
}

Word convert(Word value, DType from, DType to) {
  if (from.element() == to.element()) return value;
  if (from.isFloat()) return to.isFloat() ? fromReal(toReal(value, from), to) : floatToInteger(toReal(value, from), to);
  if (to.isFloat()) return integerToFloat(value, from, to);
  return to.isBool() ? Word{value != 0} : wrap(value, to);
}

std::string numberText(Word value, DType type) {
  if (type.isBool()) return value != 0 ? "True" : "False";
  if (type.isSigned()) return concat(value);
  if (!isArithmeticFloat(type)) return concat(static_cast<uint64_t>(value));
  char digits[32];
  const double real = toReal(value, type);
  if (std::isnan(real)) return "nan";
  char* end = type.bits == 64 ? std::to_chars(digits, std::end(digits), real).ptr
                              : std::to_chars(digits, std::end(digits), static_cast<float>(real)).ptr;
  return {digits, end};
}

}  // namespace tirflat::interp
