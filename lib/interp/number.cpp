#include "interp/number.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tirflat::interp {
namespace {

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
  const double limit = 2 * static_cast<double>(uint64_t{1} << (magnitudeBits - 1));
  if (value >= limit) return wrap(lowBits(magnitudeBits), to);
  if (wide.isUnsigned()) return value < 0 ? 0 : static_cast<Word>(static_cast<uint64_t>(value));
  return wrap(static_cast<Word>(std::max(value, -limit)), to);
}

}  // namespace

Word convert(Word value, DType from, DType to) {
  if (from.element() == to.element()) return value;
  if (from.isFloat()) return to.isFloat() ? fromReal(toReal(value, from), to) : floatToInteger(toReal(value, from), to);
  if (to.isFloat()) return integerToFloat(value, from, to);
  return to.isBool() ? Word{value != 0} : wrap(value, to);
}

std::string numberText(Word value, DType type) {
  if (type.isBool()) return value != 0 ? "True" : "False";
  if (type.isSigned()) return concat(value);
  if (!type.isFloat() || isMinifloat(type)) return concat(static_cast<uint64_t>(value));
  char digits[32];
  const double real = toReal(value, type);
  if (std::isnan(real)) return "nan";
  char* end = type.bits == 64 ? std::to_chars(digits, std::end(digits), real).ptr
                              : std::to_chars(digits, std::end(digits), static_cast<float>(real)).ptr;
  return {digits, end};
}

}  // namespace tirflat::interp
