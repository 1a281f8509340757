// Operators. Two bare numbers are computed as Python does; anything else becomes a node, promoted as TVM does.

#include <cmath>

#include "script/read/reader.h"
#include "script/syntax.h"

namespace tirflat::script {
namespace {

/// Holds every int64 and uint64, and the steps between them, such as `2**64 - 1`.
__extension__ using Wide = __int128;

bool isWhole(Value number) { return number.kind <= Kind::Unsigned; }
Wide wideOf(Value number) {
  return number.is(Kind::Unsigned) ? Wide{static_cast<uint64_t>(number.integer)} : Wide{number.integer};
}
double realOf(Value number) { return isWhole(number) ? static_cast<double>(wideOf(number)) : number.real; }

Value fromWide(Wide value, SourceLoc loc) {
  if (value < INT64_MIN || value > UINT64_MAX) return Value::ofReal(static_cast<double>(value), loc, Kind::Huge);
  return Value::ofInteger(static_cast<int64_t>(value), loc, value > INT64_MAX ? Kind::Unsigned : Kind::Int);
}

/// A huge integer is held as a double, which is exact for the powers of two that people write.
std::optional<Wide> exactly(Value number) {
  if (isWhole(number)) return wideOf(number);
  if (number.is(Kind::Huge) && number.real == 0x1p64) return Wide{1} << 64;
  return std::nullopt;
}

Wide multiply(Wide a, Wide b, SourceLoc loc) {
  if (std::fabs(static_cast<double>(a) * static_cast<double>(b)) > 0x1p126) fail(loc, "this number is too large");
  return a * b;
}

Wide power(Wide base, Wide exponent, SourceLoc loc) {
  if (base >= -1 && base <= 1) exponent = exponent == 0 ? 0 : 2 - exponent % 2;
  Wide result = 1;
  for (; exponent > 0; --exponent) result = multiply(result, base, loc);
  return result;
}

template <class Number>
bool compare(Tok op, Number a, Number b) {
  switch (op) {
    case Tok::Equal: return a == b;
    case Tok::NotEqual: return a != b;
    case Tok::Less: return a < b;
    case Tok::LessEqual: return a <= b;
    case Tok::Greater: return a > b;
    default: return a >= b;
  }
}

Wide computeWhole(Tok op, Wide a, Wide b, SourceLoc loc) {
  if ((op == Tok::ShiftLeft || op == Tok::ShiftRight) && b < 0) fail(loc, "the shift count is negative");
  const auto quotient = [&] { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  switch (op) {
    case Tok::Plus: return a + b;
    case Tok::Minus: return a - b;
    case Tok::Star: return multiply(a, b, loc);
    case Tok::SlashSlash: return quotient();
    case Tok::Percent: return a - quotient() * b;
    case Tok::StarStar: return power(a, b, loc);
    case Tok::ShiftLeft: return multiply(a, power(2, b, loc), loc);
    case Tok::ShiftRight: return a >> (b < 127 ? static_cast<int>(b) : 127);
    case Tok::Ampersand: return a & b;
    case Tok::Pipe: return a | b;
    default: return a ^ b;
  }
}

double computeReal(Tok op, double a, double b, SourceLoc loc) {
  const auto remainder = [&] {
    const double truncated = std::fmod(a, b);
    return truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
  };
  switch (op) {
    case Tok::Plus: return a + b;
    case Tok::Minus: return a - b;
    case Tok::Star: return a * b;
    case Tok::Slash: return a / b;
    case Tok::SlashSlash: return std::round((a - remainder()) / b);
    case Tok::Percent: return remainder();
    case Tok::StarStar: return std::pow(a, b);
    default: fail(loc, "this operator needs integers");
  }
}

Value compute(Tok op, Value left, Value right, SourceLoc loc) {
  if (op == Tok::And || op == Tok::Or) return (realOf(left) != 0) == (op == Tok::And) ? right : left;
  const std::optional<Wide> a = exactly(left);
  const std::optional<Wide> b = exactly(right);
  if (op >= Tok::Equal && op <= Tok::GreaterEqual) {
    const bool holds = a && b ? compare(op, *a, *b) : compare(op, realOf(left), realOf(right));
    return Value::ofInteger(holds ? 1 : 0, left.loc, Kind::Bool);
  }
  if ((op == Tok::Slash || op == Tok::SlashSlash || op == Tok::Percent) && realOf(right) == 0) {
    fail(loc, "division by zero");
  }
  if (a && b && op != Tok::Slash && (op != Tok::StarStar || *b >= 0)) {
    return fromWide(computeWhole(op, *a, *b, loc), left.loc);
  }
  return Value::ofReal(computeReal(op, realOf(left), realOf(right), loc), left.loc);
}

/// Joins strings or lists, and repeats a list, as in `(1,) + shape` and `[0] * 4`.
Value computeSequence(Reader& r, Tok op, Value left, Value right) {
  Value result;
  if (op == Tok::Plus && left.is(Kind::String)) {
    result = r.string(r.build.text(toString(left), toString(right)), left.loc);
  } else if (op == Tok::Plus && right.is(Kind::List)) {
    ValueList items(*left.items);
    items.append(*right.items);
    result = r.list(items, left.loc);
  } else if (op == Tok::Star && left.is(Kind::List)) {
    constexpr int64_t kMostItems = 1024;
    ValueList items;
    const int64_t count = toInteger(right, 0, kMostItems / static_cast<int64_t>(left.items->size() + 1));
    for (int64_t i = 0; i < count; ++i) items.append(*left.items);
    result = r.list(items, left.loc);
  } else {
    expected("a number", left);
  }
  checkShareable(result);
  return result;
}

/// In a comparison, a shift or a bitwise operator, a bare number takes the type of the other side, if it can.
bool adoptsType(Value number, DType type) {
  if (type.isFloat()) return number.isNumber();
  return number.is(Kind::Int) && type.isInteger() && number.integer >= type.minValue() &&
         number.integer <= type.maxValue();
}

}  // namespace

std::array<Expr, 2> promoted(Reader& r, Value left, Value right) {
  Expr a = toExpr(r, left);
  Expr b = toExpr(r, right);
  if (a->type != b->type) {
    a = assumeType(r, a, b->type);
    b = assumeType(r, b, a->type);
    const Expr given[] = {a, b};
    r.at(left.loc).promote(a, b);
    if (given[0]->as<FloatImm>()) a = toExpr(r, Value::of(given[0], left.loc), a->type);
    if (given[1]->as<FloatImm>()) b = toExpr(r, Value::of(given[1], right.loc), b->type);
  }
  return {a, b};
}

Expr makeBinary(Reader& r, BinaryOp op, Value left, Value right, SourceLoc loc) {
  if (op == BinaryOp::And || op == BinaryOp::Or) {
    left = Value::of(toCondition(r, left), left.loc);
    right = Value::of(toCondition(r, right), right.loc);
  } else if ((isComparison(op) || op >= BinaryOp::ShiftLeft) && left.isNumber() != right.isNumber()) {
    Value& number = left.isNumber() ? left : right;
    Value& other = left.isNumber() ? right : left;
    other = Value::of(toExpr(r, other), other.loc);
    if (adoptsType(number, other.expr->type)) number = Value::of(toExpr(r, number, other.expr->type), number.loc);
  }
  const auto [a, b] = promoted(r, left, right);
  return r.at(loc).binary(op, a, b);
}

Value applyBinary(Reader& r, Tok op, Value left, Value right, SourceLoc loc) {
  const bool needsNoPromotion = left.is(Kind::Expr) && right.is(Kind::Expr) && left.expr->type == right.expr->type &&
                                (op == Tok::Plus || op == Tok::Star || op == Tok::SlashSlash || op == Tok::Percent);
  if (needsNoPromotion) return Value::of(r.at(loc).binary(operatorFor(op), left.expr, right.expr), left.loc);
  if (!left.is(Kind::Expr) || right.is(Kind::Layout) || op == Tok::At) {
    if (op == Tok::At || left.is(Kind::Layout) || right.is(Kind::Layout))
      return combineLayouts(r, op, left, right, loc);
    if (left.isNumber() && right.isNumber()) return compute(op, left, right, loc);
    if (left.is(Kind::List) || (left.is(Kind::String) && op == Tok::Plus)) return computeSequence(r, op, left, right);
  }
  if (op == Tok::StarStar) {
    const Value operands[] = {left, right};
    return Value::of(makeCall(r, Intrinsic::Pow, "", {"pow", loc, operands}), left.loc);
  }
  const Expr result = makeBinary(r, operatorFor(op), left, right, loc);
  if (op == Tok::Slash && result->type.isSigned()) {
    fail(loc, "'/' on integers is ambiguous; write '//' to round down, or T.truncdiv to round towards zero");
  }
  return Value::of(result, left.loc);
}

Value applyUnary(Reader& r, Tok op, Value operand, SourceLoc loc) {
  if (operand.isNumber()) {
    if (op == Tok::Not) return Value::ofInteger(realOf(operand) == 0 ? 1 : 0, loc, Kind::Bool);
    if (op == Tok::Plus) return operand;
    if (isWhole(operand)) return fromWide(op == Tok::Minus ? -wideOf(operand) : ~wideOf(operand), loc);
    if (op == Tok::Minus) return Value::ofReal(-operand.real, loc, operand.kind);
  }
  const Expr e = op == Tok::Not ? toCondition(r, operand) : toExpr(r, operand);
  Builder& build = r.at(loc);
  if (op == Tok::Plus) return Value::of(e, loc);
  if (op != Tok::Minus) return Value::of(build.unary(op == Tok::Not ? UnaryOp::Not : UnaryOp::BitNot, e), loc);
  if (const auto* literal = e->as<FloatImm>()) return Value::of(build.real(-literal->value, e->type), loc);
  const std::optional<int64_t> literal = literalValue(e);
  if (literal && e->type.isSigned() && *literal != e->type.minValue()) {
    return Value::of(build.integer(-*literal, e->type), loc);
  }
  const Value minusOne = Value::ofInteger(-1, loc);
  const Expr factor = e->type.isFloat() || e->type.isSigned() ? toExpr(r, minusOne, e->type) : toExpr(r, minusOne);
  return Value::of(makeBinary(r, BinaryOp::Mul, operand, Value::of(factor, loc), loc), loc);
}

}  // namespace tirflat::script
