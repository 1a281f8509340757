#include "interp/formulas.h"

#include <algorithm>

#include "tirflat/ir/data_values.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

using Element = Ring::Element;
using enum BinaryOp;
using Kind = Meaning::Kind;

/// An abstract word holds an element, and whether it is an integer that may have wrapped around.
Word wordOf(Element element, bool mayHaveWrapped = false) {
  return abstractWord(element << 1 | uint64_t{mayHaveWrapped});
}
bool mayHaveWrapped(Word word) { return isAbstract(word) && (payloadOf(word) & 1) != 0; }

bool isFinite(Word word, DType type) {
  return isAbstract(word) || !type.isFloat() || std::isfinite(toReal(word, type));
}

/// All float types are the reals, so they have one name.
uint64_t nameOf(DType type) { return type.isFloat() ? 0 : uint64_t(type.code) << 8 | type.bits; }

/// Its top bit tells it from the name of an input.
uint64_t nameOf(const Meaning& meaning) {
  const bool readsBits =
      meaning.kind == Kind::Bits || meaning.call == Intrinsic::Reinterpret || meaning.call == Intrinsic::NextAfter;
  const auto typeName = [&](DType type) { return readsBits ? uint64_t(type.code) << 8 | type.bits : nameOf(type); };
  return uint64_t{1} << 63 | uint64_t(meaning.kind) << 56 | uint64_t(meaning.op) << 48 | uint64_t(meaning.call) << 40 |
         typeName(meaning.from) << 24 | typeName(meaning.to) << 8 | static_cast<uint8_t>(meaning.detail);
}

/// Whether arithmetic on two numbers loses nothing.
bool isExact(BinaryOp op, double a, double b, DType type) {
  const double result = applyReal(op, a, b);
  if (toReal(fromReal(result, type), type) != result || (result != 0 && std::fabs(result) < 0x1p-500)) return false;
  if (op == Mul) return std::fma(a, b, -result) == 0 && (result != 0 || a == 0 || b == 0);
  if (op == Div) return std::fma(result, b, -a) == 0;
  const double term = op == Add ? b : -b;
  return op == Mod || (result - a == term && result - term == a);
}

}  // namespace

Word Formulas::input(uint64_t name) { return wordOf(ring_.apply(name, {})); }

Element Formulas::elementOf(Word word, DType type) {
  if (isAbstract(word)) return payloadOf(word) >> 1;
  const auto withSign = [&](bool isNegative, Element size) { return isNegative ? ring_.negate(size) : size; };
  if (!type.isFloat()) {
    const bool isNegative = type.isSigned() && word < 0;
    return withSign(isNegative, ring_.number(isNegative ? 0 - static_cast<uint64_t>(word) : word, 0));
  }
  const double value = toReal(word, type);
  if (!std::isfinite(value))
    return ring_.apply(nameOf(Meaning{.detail = std::isnan(value) ? 1 : value > 0 ? 2 : 3}), {});
  int exponent = 0;
  const double fraction = std::frexp(std::fabs(value), &exponent);
  return withSign(value < 0, ring_.number(static_cast<uint64_t>(fraction * 0x1p53), exponent - 53));
}

/// The value itself. That of an integer which may have wrapped is some function of its formula.
Element Formulas::exact(Word word, DType type) {
  const Element element = elementOf(word, type);
  return mayHaveWrapped(word) ? ring_.apply(nameOf(Meaning::cast(type, type)), {element}) : element;
}

Word Formulas::opaque(const Meaning& meaning, std::span<const Word> operands) {
  // The operands of a function of integers have several types, but a number among them is its own value in any.
  const auto at = [&](size_t i) {
    return meaning.kind != Kind::Function ? exact(operands[i], meaning.from) : elementOf(operands[i], kInt64);
  };
  Element result = ring_.apply(nameOf(meaning), {at(0)});
  for (size_t i = 1; i < operands.size(); ++i) result = ring_.apply(nameOf(meaning), {result, at(i)});
  return wordOf(result);
}

Word Formulas::arithmetic(const Meaning& meaning, Word left, Word right) {
  const Element a = elementOf(left, meaning.from);
  Element b = elementOf(right, meaning.from);
  if (meaning.op == Div) {
    const std::optional<Element> inverse = ring_.invert(b);
    if (!inverse) return opaque(meaning, std::array{left, right});
    b = *inverse;
  }
  const bool multiplies = meaning.op == Mul || meaning.op == Div;
  return wordOf(multiplies ? ring_.multiply(a, b) : ring_.add(a, meaning.op == Add ? b : ring_.negate(b)),
                !meaning.from.isFloat());
}

std::optional<Word> Formulas::realBinary(const Meaning& meaning, Word left, Word right) {
  const DType type = meaning.from;
  const BinaryOp op = meaning.op;
  const bool areFinite = isFinite(left, type) && isFinite(right, type);
  if (!isAbstract(left) && !isAbstract(right)) {
    const double b = toReal(right, type);
    if (!areFinite || op >= Min || (op == Div && b == 0) || isExact(op, toReal(left, type), b, type))
      return std::nullopt;
  }
  if (isComparison(op)) return compare(meaning, left, right);
  if (op == Min || op == Max) return extreme(meaning, left, right);
  if (areFinite && op != Mod) return arithmetic(meaning, left, right);
  if (op != Add && op != Sub) return opaque(meaning, std::array{left, right});
  // An infinity swallows any real.
  return isAbstract(right) ? left : fromReal(applyReal(op, 0, toReal(right, type)), type);
}

Word Formulas::integerBinary(Meaning meaning, Word left, Word right) {
  const DType type = meaning.from;
  if (isComparison(meaning.op)) return compare(meaning, left, right);
  if (meaning.op == Min || meaning.op == Max) return extreme(meaning, left, right);
  if (type.isBool() && meaning.op >= BitAnd) {
    // Truths are 0 or 1, which makes logic arithmetic.
    const Element a = elementOf(left, type);
    const Element b = elementOf(right, type);
    const Element both = ring_.multiply(a, b);
    const Element either = complement(ring_.multiply(complement(a), complement(b)));
    return wordOf(meaning.op == BitAnd ? both : meaning.op == BitOr ? either : ring_.add(either, ring_.negate(both)));
  }
  // Shifts and masks are written as the arithmetic that they stand for.
  if (!isAbstract(right) && right >= 0 && right < INT64_MAX && !type.isBool()) {
    if ((meaning.op == ShiftLeft || meaning.op == ShiftRight) && right < type.bits - 1) {
      meaning.op = meaning.op == ShiftLeft ? Mul : FloorDiv;
      right = Word{1} << right;
    } else if (meaning.op == BitAnd && isPowerOfTwo(right + 1)) {
      meaning.op = FloorMod;
      ++right;
    }
  }
  if (type.isUnsigned() && (meaning.op == Div || meaning.op == Mod))
    meaning.op = meaning.op == Div ? FloorDiv : FloorMod;
  if (meaning.op == Mul && (left == 0 || right == 0)) return 0;
  if (!isAbstract(right) && right == (meaning.op == Mul ? 1 : 0) && isRingOperator(meaning.op)) return left;
  if (!isAbstract(left) && left == (meaning.op == Mul ? 1 : 0) && (meaning.op == Add || meaning.op == Mul))
    return right;
  if (isRingOperator(meaning.op) && !type.isBool()) return arithmetic(meaning, left, right);
  if (meaning.op >= BitAnd && exact(right, type) < exact(left, type)) std::swap(left, right);
  return opaque(meaning, std::array{left, right});
}

Word Formulas::compare(const Meaning& meaning, Word left, Word right) {
  const BinaryOp op = meaning.op;
  Element a = exact(left, meaning.from);
  Element b = exact(right, meaning.from);
  // Among the reals there are only two questions: whether a is below b, and whether they are equal.
  const bool asksEqual = op == Equal || op == NotEqual;
  if (asksEqual ? b < a : op == Greater || op == LessEqual) std::swap(a, b);
  const Element truth = ring_.apply(nameOf(Meaning::binary(asksEqual ? Equal : Less, kFloat64)), {a, b});
  return wordOf(op == NotEqual || op == LessEqual || op == GreaterEqual ? complement(truth) : truth);
}

Word Formulas::extreme(const Meaning& meaning, Word left, Word right) {
  const DType type = meaning.from;
  const long double sign = meaning.op == Max ? 1 : -1;
  const auto termOf = [&](Word word) -> Ring::Term {
    if (isAbstract(word)) return {exact(word, type)};
    const long double value = type.isFloat()    ? toReal(word, type)
                              : type.isSigned() ? static_cast<long double>(word)
                                                : static_cast<long double>(uint64_t(word));
    return {elementOf(word, type), sign * value};
  };
  const long double lowest = type.isFloat()      ? -largestReal(type)
                             : meaning.op == Max ? static_cast<long double>(type.minValue())
                             : type == kUInt64   ? -static_cast<long double>(UINT64_MAX)
                                                 : -static_cast<long double>(type.maxValue());
  const Ring::Term a = termOf(left);
  const Ring::Term b = termOf(right);
  if (a.rank && !(*a.rank > lowest)) return right;
  if (b.rank && !(*b.rank > lowest)) return left;
  return wordOf(ring_.extreme(nameOf(Meaning::binary(meaning.op, kFloat64)), a, b));
}

std::optional<Word> Formulas::cast(const Meaning& meaning, Word operand) {
  const DType from = meaning.from;
  const DType to = meaning.to;
  if (!isAbstract(operand)) {
    const bool losesNothing =
        !to.isFloat() || !isFinite(operand, from) || convert(convert(operand, from, to), to, from) == operand;
    return losesNothing ? std::nullopt : std::optional(wordOf(elementOf(operand, from)));
  }
  if (to.isFloat()) return wordOf(exact(operand, from));
  if (from.isFloat() || to.isBool()) return opaque(meaning, {&operand, 1});
  // The low bits of a sum or a product are those of the low bits of its operands.
  if (to.bits <= from.bits && !from.isBool()) return wordOf(elementOf(operand, from), true);
  return wordOf(exact(operand, from), (from.isSigned() && to.isUnsigned()) || (from.isBool() && to.bits == 1));
}

Word Formulas::select(const Meaning& meaning, Word condition, Word ifTrue, Word ifFalse) {
  const DType type = meaning.from;
  const Element truth = elementOf(condition, kBool);
  const Element a = elementOf(ifTrue, type);
  const Element b = elementOf(ifFalse, type);
  const bool mayWrap = mayHaveWrapped(ifTrue) || mayHaveWrapped(ifFalse);
  if (!isFinite(ifTrue, type) || !isFinite(ifFalse, type)) return wordOf(ring_.apply(nameOf(meaning), {truth, a, b}));
  return wordOf(ring_.add(b, ring_.multiply(truth, ring_.add(a, ring_.negate(b)))), mayWrap);
}

std::optional<Word> Formulas::math(const Meaning& meaning, std::span<const Word> operands) {
  using enum Intrinsic;
  const DType type = meaning.from;
  const Intrinsic call = meaning.call;
  const bool areFinite = std::ranges::all_of(operands, [&](Word word) { return isFinite(word, type); });
  const bool isAlwaysExact =
      isRounding(call) || call == Abs || call == CopySign || call == NextAfter || !meaning.to.isFloat();
  if (std::ranges::none_of(operands, isAbstract) && (!areFinite || isAlwaysExact)) return std::nullopt;
  if (!areFinite || !meaning.to.isFloat()) return opaque(meaning, operands);
  const Element x = elementOf(operands[0], type);
  const auto named = [&](Intrinsic other) { return Meaning{Kind::Math, type, meaning.to, {}, other}; };
  const auto reciprocal = [&](Word word) {
    return arithmetic(Meaning::binary(Div, kFloat64), fromReal(1, kFloat64), word);
  };
  if (call == Fma)
    return wordOf(ring_.add(ring_.multiply(x, elementOf(operands[1], type)), elementOf(operands[2], type)));
  if (call == Abs) {
    // With the 0, a maximum of sizes may start from 0 or from its first term.
    const Meaning maximum = Meaning::binary(Max, kFloat64);
    return extreme(maximum, extreme(maximum, operands[0], wordOf(ring_.negate(x))), 0);
  }
  if (call == Rsqrt) return reciprocal(opaque(named(Sqrt), operands));
  if (call != Sigmoid && call != Exp && call != Exp2 && call != Exp10) return opaque(meaning, operands);
  if (call != Sigmoid) return wordOf(ring_.exponential(nameOf(meaning), x));
  return reciprocal(wordOf(ring_.add(ring_.number(1, 0), ring_.exponential(nameOf(named(Exp)), ring_.negate(x)))));
}

std::optional<Word> Formulas::apply(const Meaning& meaning, std::span<const Word> operands) {
  if (meaning.kind == Kind::Binary && meaning.from.isFloat()) return realBinary(meaning, operands[0], operands[1]);
  sawIntegers_ |=
      (!meaning.from.isFloat() || meaning.kind == Kind::Select) && std::ranges::any_of(operands, isAbstract);
  if (meaning.kind == Kind::Cast) return cast(meaning, operands[0]);
  if (meaning.kind == Kind::Math) return math(meaning, operands);
  if (std::ranges::none_of(operands, isAbstract)) return std::nullopt;
  if (meaning.kind == Kind::Binary) return integerBinary(meaning, operands[0], operands[1]);
  if (meaning.kind == Kind::Select) return select(meaning, operands[0], operands[1], operands[2]);
  return opaque(meaning, operands);
}

}  // namespace tirflat::interp
