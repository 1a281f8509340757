#include "interp/number.h"

#include <algorithm>
#include <cfloat>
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

double largestReal(DType type) {
  return type.bits == 64 ? DBL_MAX : type.bits == 32 ? FLT_MAX : formatOf(type).decode(formatOf(type).largest);
}

bool isExtreme(Word value, DType type) {
  if (type.isFloat()) return !(std::fabs(toReal(value, type)) < std::min(largestReal(type), 1e30));
  return type.bits >= 16 && value != 0 && (value == type.minValue() || value == type.maxValue());
}

double applyMath(Intrinsic op, double x, double y, double z) {
  switch (op) {
    case Intrinsic::Abs: return std::fabs(x);
    case Intrinsic::Acos: return std::acos(x);
    case Intrinsic::Acosh: return std::acosh(x);
    case Intrinsic::Asin: return std::asin(x);
    case Intrinsic::Asinh: return std::asinh(x);
    case Intrinsic::Atan: return std::atan(x);
    case Intrinsic::Atan2: return std::atan2(x, y);
    case Intrinsic::Atanh: return std::atanh(x);
    case Intrinsic::Ceil: return std::ceil(x);
    case Intrinsic::CopySign: return std::copysign(x, y);
    case Intrinsic::Cos: return std::cos(x);
    case Intrinsic::Cosh: return std::cosh(x);
    case Intrinsic::Erf: return std::erf(x);
    case Intrinsic::Exp: return std::exp(x);
    case Intrinsic::Exp2: return std::exp2(x);
    case Intrinsic::Exp10: return std::pow(10.0, x);
    case Intrinsic::Floor: return std::floor(x);
    case Intrinsic::Fma: return std::fma(x, y, z);
    case Intrinsic::Fmod: return std::fmod(x, y);
    case Intrinsic::Hypot: return std::hypot(x, y);
    case Intrinsic::Ldexp: return std::ldexp(x, static_cast<int>(std::fmax(-4096, std::fmin(y, 4096))));
    case Intrinsic::Log: return std::log(x);
    case Intrinsic::Log1p: return std::log1p(x);
    case Intrinsic::Log2: return std::log2(x);
    case Intrinsic::Log10: return std::log10(x);
    case Intrinsic::NearbyInt: return std::nearbyint(x);
    case Intrinsic::Pow: return std::pow(x, y);
    case Intrinsic::Round: return std::round(x);
    case Intrinsic::Rsqrt: return 1 / std::sqrt(x);
    case Intrinsic::Sigmoid: return 1 / (1 + std::exp(-x));
    case Intrinsic::Sin: return std::sin(x);
    case Intrinsic::Sinh: return std::sinh(x);
    case Intrinsic::Sqrt: return std::sqrt(x);
    case Intrinsic::Tan: return std::tan(x);
    case Intrinsic::Tanh: return std::tanh(x);
    case Intrinsic::Trunc: return std::trunc(x);
    case Intrinsic::IsFinite: return std::isfinite(x) ? 1 : 0;
    case Intrinsic::IsInf: return std::isinf(x) ? 1 : 0;
    case Intrinsic::IsNan: return std::isnan(x) ? 1 : 0;
    default: internalError("not a function of real numbers");
  }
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
