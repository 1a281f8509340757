#include "interp/error_bounds.h"

#include <algorithm>

namespace tirflat::interp {
namespace {

/// An abstract word holds two float32: the value, which is the true one unless the type is float64, and the leading
/// bits of the error. A float with no error stays a number.
constexpr int kDroppedBits = 3;

struct Bounded {
  double value;
  double error;
};

Bounded unpack(Word word, DType type) {
  if (!isAbstract(word)) return {toReal(convert(word, type, kFloat64), kFloat64), 0};
  return {toReal(static_cast<Word>(payloadOf(word) & lowBits(32)), kFloat32), ErrorBounds::errorOf(word)};
}

Word pack(double value, double error) {
  const float size = error < 0x1p127 ? std::max(static_cast<float>(error), 0x1p-140F) : INFINITY;
  const uint64_t leading = (std::bit_cast<uint32_t>(size) + lowBits(kDroppedBits)) >> kDroppedBits;
  return abstractWord(leading << 32 | static_cast<uint64_t>(fromReal(value, kFloat32)));
}

double unitRoundoff(DType type) { return std::ldexp(0.5, -fractionBits(type)); }

/// Rounds `exact`, which had `error` already.
Word rounded(double exact, double error, DType type) {
  const Word word = fromReal(exact, type);
  const double value = toReal(word, type);
  if (std::isfinite(exact) && (isRounded(word, exact, type) || (type.bits == 64 && error != 0))) {
    error += std::max(std::fabs(value - exact), std::fabs(exact) * unitRoundoff(type));
  }
  return error == 0 && !isAbstract(word) ? word : pack(value, error);
}

Word math(const Meaning& meaning, std::span<const Word> operands) {
  std::array<double, 3> at{};
  for (size_t i = 0; i < operands.size(); ++i) at[i] = unpack(operands[i], meaning.from).value;
  const auto compute = [&](std::array<double, 3> x) {
    if (meaning.kind == Meaning::Kind::Binary) return applyReal(meaning.op, x[0], x[1]);
    return meaning.call == Intrinsic::NextAfter ? x[0] : applyMath(meaning.call, x[0], x[1], x[2]);
  };
  const double exact = compute(at);
  const bool overflows =
      std::isinf(exact) && std::isfinite(at[0]) && std::fabs(at[0]) > 1 && meaning.kind == Meaning::Kind::Math;
  double error = overflows ? INFINITY : 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const double own = ErrorBounds::errorOf(operands[i]);
    if (own == 0) continue;
    // A step that a double can take, for the slope, though the error may be far below it.
    const double step = std::max(own, std::fabs(at[i]) * 0x1p-40);
    double most = 0;
    for (const double direction : {-step, step}) {
      std::array<double, 3> moved = at;
      moved[i] += direction;
      const double there = compute(moved);
      if (there != exact) most = std::isnan(there - exact) ? INFINITY : std::max(most, std::fabs(there - exact));
    }
    error += std::isinf(own) ? own : most * (own / step);
  }
  return rounded(exact, error, meaning.to);
}

}  // namespace

double ErrorBounds::errorOf(Word word) {
  return isAbstract(word) ? std::bit_cast<float>(static_cast<uint32_t>(payloadOf(word) >> 32 << kDroppedBits)) : 0;
}

/// One that uses most of its bits was rounded, perhaps by a pass that folded constants.
Word ErrorBounds::literal(Word number, DType type) {
  if ((number & lowBits(fractionBits(type) / 2)) == 0 || isExtreme(number, type)) return number;
  return pack(toReal(number, type), std::fabs(toReal(number, type)) * unitRoundoff(type));
}

std::optional<Word> ErrorBounds::binary(const Meaning& meaning, Word left, Word right) {
  using enum BinaryOp;
  const auto [a, aError] = unpack(left, meaning.from);
  const auto [b, bError] = unpack(right, meaning.from);
  const BinaryOp op = meaning.op;
  const bool areClose = left != right && aError + bError != 0 && !(std::fabs(a - b) > aError + bError);
  if (isComparison(op)) {
    // An input that equals a literal does so in both programs.
    isDoubtful_ |= areClose && !(a == b && std::min(aError, bError) == 0);
    return Word{compareReals(op, a, b)};
  }
  const double exact = applyReal(op, a, b);
  if (op == Min || op == Max)
    return rounded(exact, areClose ? std::max(aError, bError) : exact == a ? aError : bError, meaning.to);
  if (op == Add || op == Sub) {
    isDoubtful_ |= std::isfinite(exact) && std::fabs(exact) > largestReal(meaning.to);
    const bool lostAll = std::isfinite(exact) && (exact == a || exact == b) && a != 0 && b != 0;
    return rounded(exact, aError + bError + (lostAll ? std::min(std::fabs(a), std::fabs(b)) : 0), meaning.to);
  }
  if (op != Mul) return math(meaning, std::array{left, right});
  const auto times = [](double error, double size) { return error == 0 ? 0 : error * size; };
  return rounded(exact, times(aError, std::fabs(b) + bError) + times(bError, std::fabs(a)), meaning.to);
}

std::optional<Word> ErrorBounds::apply(const Meaning& meaning, std::span<const Word> operands) {
  using enum Meaning::Kind;
  if (meaning.kind == Function || !(meaning.from.isFloat() || meaning.to.isFloat())) return std::nullopt;
  if (meaning.kind == Binary) return binary(meaning, operands[0], operands[1]);
  const auto [value, error] = unpack(operands[0], meaning.from);
  if (meaning.kind == Bits) {
    isDoubtful_ |= error != 0;
    return error == 0 ? operands[0] : fromReal(value, meaning.from);
  }
  if (meaning.to.isFloat()) {
    if (meaning.kind == Cast) return rounded(value, error, meaning.to);
    return meaning.call == Intrinsic::NextAfter && error == 0 && !isAbstract(operands[1]) ? std::optional<Word>()
                                                                                          : math(meaning, operands);
  }
  const auto integer = [&](double x) {
    return convert(fromReal(meaning.kind == Cast ? x : applyMath(meaning.call, x, 0, 0), kFloat64), kFloat64,
                   meaning.to);
  };
  isDoubtful_ |= error != 0 && (std::isinf(error) || integer(value - error) != integer(value + error));
  return integer(value);
}

}  // namespace tirflat::interp
