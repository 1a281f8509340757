#pragma once

// Scalars of every type as 64 bits, and the arithmetic on them that needs no machine.

#include <bit>
#include <cmath>
#include <cstdint>
#include <string>

#include "tirflat/ir/expr.h"
#include "tirflat/ir/float_format.h"

namespace tirflat::interp {

/// One scalar. A signed integer is sign-extended. A float is the bits of its own format, so that moving it keeps them.
using Word = int64_t;

constexpr uint64_t lowBits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

/// The value of `type` that has the low bits of `bits`.
inline Word wrap(uint64_t bits, DType type) {
  const int spare = (64 - type.bits) & 63;
  if (type.isSigned()) return static_cast<Word>(bits << spare) >> spare;
  bits = bits << spare >> spare;
  return static_cast<Word>(type.isBool() && bits != 0 ? 1 : bits);
}

/// A float of 8 bits or fewer, which arrays, arguments and messages hold as its bits.
constexpr bool isMinifloat(DType type) { return type.isFloat() && type.bits <= 8; }
/// The bits after the binary point.
inline int fractionBits(DType type) {
  return type.bits == 64 ? 52 : type.bits == 32 ? 23 : formatOf(type).fractionBits;
}

/// A finite float16 is a double with a shorter exponent and fraction, which gives it a shortcut.
inline constexpr int kHalfShift = 52 - 10;
inline constexpr uint64_t kHalfBias = uint64_t{1023 - 15} << 10;

inline double toReal(Word value, DType type) {
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(value));
  if (const uint64_t size = value & 0x7fff; type.code == TypeCode::Float && type.bits == 16 && size < 0x7c00) {
    const uint64_t sign = static_cast<uint64_t>(value & 0x8000) << 48;
    return std::bit_cast<double>(sign | size << kHalfShift) * 0x1p1008;
  }
  return type.bits == 64 ? std::bit_cast<double>(value) : formatOf(type).decode(static_cast<int>(value));
}

/// Rounds to the nearest, ties to even.
inline Word fromReal(double value, DType type) {
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (const double size = std::fabs(value); type == kFloat16 && size >= 0x1p-14 && size <= 65504) {
    const auto bits = std::bit_cast<uint64_t>(size);
    const uint64_t rounded = (bits + lowBits(kHalfShift - 1) + (bits >> kHalfShift & 1)) >> kHalfShift;
    return static_cast<Word>(rounded - kHalfBias) | (std::signbit(value) ? 0x8000 : 0);
  }
  return type.bits == 64 ? std::bit_cast<Word>(value) : formatOf(type).encode(value);
}

/// What a cast gives. A float beyond the range of an integer of 32 or 64 bits saturates, as in CUDA.
Word convert(Word value, DType from, DType to);

/// The largest finite number of a float type.
double largestReal(DType type);

/// Whether it is infinite, or at the limit of a type of 16 bits or more. Ordinary data is neither.
bool isExtreme(Word value, DType type);

/// The exact result of an operator that is not a comparison, a floor division or a floor remainder.
[[gnu::always_inline]] inline double applyReal(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Sub: return a - b;
    case BinaryOp::Mul: return a * b;
    case BinaryOp::Min: return std::fmin(a, b);
    case BinaryOp::Max: return std::fmax(a, b);
    case BinaryOp::Mod: return std::fmod(a, b);
    default: return a / b;
  }
}
/// A NaN is neither less, equal nor greater.
constexpr bool compareReals(BinaryOp op, double a, double b) {
  using enum BinaryOp;
  if (a < b) return op == Less || op == LessEqual || op == NotEqual;
  if (a > b) return op == Greater || op == GreaterEqual || op == NotEqual;
  return a == b ? op == Equal || op == LessEqual || op == GreaterEqual : op == NotEqual;
}
/// A function of the math library, or a test such as `IsNan`. Operands that it does not take are ignored.
double applyMath(Intrinsic op, double x, double y, double z);

/// Whether `result` is not `exact`. With nothing wider to compare with, a float64 is rounded when it uses its last
/// bits.
inline bool isRounded(Word result, double exact, DType type) {
  return type.bits == 64 ? (result & 0xfff) != 0 : toReal(result, type) != exact;
}

std::string numberText(Word value, DType type);

struct IntegerResult {
  Word value = 0;
  enum class Problem : uint8_t { None, Overflow, DivisionByZero, BadShift } problem = Problem::None;
};

/// Any operator but a comparison, on integers or bools. After a signed overflow the value has wrapped.
[[gnu::always_inline]] inline IntegerResult applyInteger(BinaryOp op, Word a, Word b, DType type) {
  using Problem = IntegerResult::Problem;
  const bool isSigned = type.isSigned();
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  Word exact = 0;
  bool overflow = false;
  switch (op) {
    case BinaryOp::Add: overflow = __builtin_add_overflow(a, b, &exact); break;
    case BinaryOp::Sub: overflow = __builtin_sub_overflow(a, b, &exact); break;
    case BinaryOp::Mul: overflow = __builtin_mul_overflow(a, b, &exact); break;
    case BinaryOp::Div:
    case BinaryOp::FloorDiv:
    case BinaryOp::Mod:
    case BinaryOp::FloorMod: {
      if (b == 0) return {0, Problem::DivisionByZero};
      const bool quotient = op == BinaryOp::Div || op == BinaryOp::FloorDiv;
      if (!isSigned || (a | b) >= 0) {
        if ((ub & (ub - 1)) == 0) return {static_cast<Word>(quotient ? ua >> std::countr_zero(ub) : ua & (ub - 1))};
        return {static_cast<Word>(quotient ? ua / ub : ua % ub)};
      }
      if (b == -1) {  // the one quotient that can overflow
        overflow = quotient && __builtin_sub_overflow(0, a, &exact);
        break;
      }
      const bool roundsDown = (op == BinaryOp::FloorDiv || op == BinaryOp::FloorMod) && a % b != 0 && (a ^ b) < 0;
      return {quotient ? a / b - (roundsDown ? 1 : 0) : a % b + (roundsDown ? b : 0)};
    }
    case BinaryOp::Min: return {(isSigned ? a < b : ua < ub) ? a : b};
    case BinaryOp::Max: return {(isSigned ? a > b : ua > ub) ? a : b};
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight:
      if (ub >= (type.bits > 32 ? 64U : 32U)) return {0, Problem::BadShift};
      if (op == BinaryOp::ShiftRight) return {isSigned ? a >> b : static_cast<Word>(ua >> b)};
      exact = static_cast<Word>(ua << b);
      overflow = exact >> b != a;
      break;
    case BinaryOp::And:
    case BinaryOp::BitAnd: return {a & b};
    case BinaryOp::Or:
    case BinaryOp::BitOr: return {a | b};
    case BinaryOp::BitXor: return {a ^ b};
    default: break;
  }
  const Word value = wrap(exact, type);
  return {value, isSigned && (overflow || value != exact) ? Problem::Overflow : Problem::None};
}

}  // namespace tirflat::interp
