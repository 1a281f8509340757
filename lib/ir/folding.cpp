// The constructors that promote their operands and fold literals.

#include "tirflat/ir/builder.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

bool fits(int64_t value, DType type) { return value >= type.minValue() && value <= type.maxValue(); }

DType commonElement(DType a, DType b) {
  if (a.isFloat() != b.isFloat()) return a.isFloat() ? a : b;
  if (a.isBool() != b.isBool()) return a.isBool() ? b : a;
  if (a.bits != b.bits) return a.bits > b.bits ? a : b;
  if (a.isFloat() && a != b) return kFloat32;
  return a.isUnsigned() ? a : b;
}

/// Nothing if the result is undefined or overflows.
std::optional<int64_t> compute(BinaryOp op, int64_t a, int64_t b, int bits) {
  int64_t result = 0;
  const bool divisible = b != 0 && (a != INT64_MIN || b != -1);
  const bool shiftable = b >= 0 && b < bits && b < 63;
  const auto when = [](bool defined, int64_t value) { return defined ? std::optional(value) : std::nullopt; };
  switch (op) {
    case BinaryOp::Add: return __builtin_add_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case BinaryOp::Sub: return __builtin_sub_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case BinaryOp::Mul: return __builtin_mul_overflow(a, b, &result) ? std::nullopt : std::optional(result);
    case BinaryOp::Div: return when(divisible, divisible ? a / b : 0);
    case BinaryOp::Mod: return when(divisible, divisible ? a % b : 0);
    case BinaryOp::FloorDiv: return when(divisible, divisible ? floorDiv(a, b) : 0);
    case BinaryOp::FloorMod: return when(divisible, divisible ? floorMod(a, b) : 0);
    case BinaryOp::Min: return a < b ? a : b;
    case BinaryOp::Max: return a < b ? b : a;
    case BinaryOp::Equal: return a == b;
    case BinaryOp::NotEqual: return a != b;
    case BinaryOp::Less: return a < b;
    case BinaryOp::LessEqual: return a <= b;
    case BinaryOp::Greater: return a > b;
    case BinaryOp::GreaterEqual: return a >= b;
    case BinaryOp::And:
    case BinaryOp::BitAnd: return a & b;
    case BinaryOp::Or:
    case BinaryOp::BitOr: return a | b;
    case BinaryOp::BitXor: return a ^ b;
    case BinaryOp::ShiftLeft: return shiftable ? compute(BinaryOp::Mul, a, int64_t{1} << b, bits) : std::nullopt;
    case BinaryOp::ShiftRight: return when(shiftable, shiftable ? a >> b : 0);
  }
  return std::nullopt;
}

/// Whether `x op literal` is x.
bool isRightIdentity(BinaryOp op, int64_t literal) {
  using enum BinaryOp;
  if (op == Mul || op == Div || op == FloorDiv || op == And) return literal == 1;
  const bool zeroIsIdentity = op == Add || op == Sub || op == Or || (op >= ShiftLeft && op != BitAnd);
  return zeroIsIdentity && literal == 0;
}

/// Whether `x op literal` is that literal.
bool absorbs(BinaryOp op, int64_t literal) {
  using enum BinaryOp;
  return op == Or ? literal == 1 : (op == Mul || op == And || op == BitAnd) && literal == 0;
}

bool commutes(BinaryOp op) {
  using enum BinaryOp;
  return op == Add || op == Mul || op == And || op == Or || op >= BitAnd;
}

BinaryOp opposite(BinaryOp comparison) {
  using enum BinaryOp;
  constexpr BinaryOp kOpposites[] = {NotEqual, Equal, GreaterEqual, Greater, LessEqual, Less};
  return kOpposites[static_cast<int>(comparison) - static_cast<int>(Equal)];
}

}  // namespace

Expr Builder::constant(int64_t value, DType type) {
  const DType element = type.element();
  return broadcast(element.isFloat() ? real(static_cast<double>(value), element) : integer(value, element), type.lanes);
}

Expr Builder::index(int64_t value) { return integer(value, fits(value, kInt32) ? kInt32 : kInt64); }

Expr Builder::convertOther(Expr e, DType type) {
  if (e->type.isScalar() && !type.isScalar()) return broadcast(convert(e, type.element()), type.lanes);
  if (const auto value = literalValue(e)) {
    constexpr int64_t kExactInDouble = int64_t{1} << 53;
    const bool exact = type.isFloat() ? *value >= -kExactInDouble && *value <= kExactInDouble
                                      : (type.isInteger() || type.isBool()) && fits(*value, type);
    if (exact) return constant(*value, type);
  }
  return cast(type, e);
}

void Builder::promote(Expr& left, Expr& right) {
  const DType a = left->type;
  const DType b = right->type;
  if (a == b) return;
  const bool numbers = a.code >= TypeCode::Bool && b.code >= TypeCode::Bool;
  if (!numbers || (a.lanes != b.lanes && !a.isScalar() && !b.isScalar())) fail(loc, "cannot combine ", a, " with ", b);
  const DType common = commonElement(a.element(), b.element()).withLanes(a.isScalar() ? b.lanes : a.lanes);
  left = convert(left, common);
  right = convert(right, common);
}

Expr Builder::fold(BinaryOp op, Expr left, Expr right) {
  // Beside anything but another literal, only 0 and 1 fold.
  const auto* literal = right->as<IntImm>();
  const bool mayFold = left->as<IntImm>() || (literal && (literal->value == 0 || literal->value == 1));
  return mayFold || left->type != right->type ? foldLiterals(op, left, right) : binary(op, left, right);
}

Expr Builder::foldLiterals(BinaryOp op, Expr left, Expr right) {
  promote(left, right);
  const DType type = left->type;
  const auto a = literalValue(left);
  const auto b = literalValue(right);
  if (a && b) {
    const DType resultType = isComparison(op) ? kBool : type;
    const auto result = compute(op, *a, *b, type.bits);
    if (result && fits(*result, resultType)) return integer(*result, resultType);
  }
  if (b && isRightIdentity(op, *b)) return left;
  if (a && commutes(op) && isRightIdentity(op, *a)) return right;
  if (left->effect != Effect::ChangesState && right->effect != Effect::ChangesState) {
    if (b && absorbs(op, *b)) return right;
    if (a && absorbs(op, *a)) return left;
    if (b == 1 && (op == BinaryOp::Mod || op == BinaryOp::FloorMod)) return integer(0, type);
  }
  return binary(op, left, right);
}

Expr Builder::fold(BinaryOp op, Expr left, int64_t right) {
  const DType element = left->type.element();
  if (op <= BinaryOp::Mul && left->type.isIndex() && isRightIdentity(op, right)) return left;
  return fold(op, left, element.isInteger() && fits(right, element) ? integer(right, element) : index(right));
}

Expr Builder::both(Expr left, Expr right) {
  if (!left || !right) return left ? left : right;
  return fold(BinaryOp::And, left, right);
}

Expr Builder::negation(Expr condition) {
  if (const auto value = literalValue(condition)) return boolean(*value == 0);
  if (const auto* inner = condition->as<Unary>(); inner && inner->op == UnaryOp::Not) return inner->operand;
  // With a NaN, `not a < b` is not `a >= b`.
  const auto* comparison = condition->as<Binary>();
  if (comparison && isComparison(comparison->op) && !comparison->left->type.isFloat()) {
    return binary(opposite(comparison->op), comparison->left, comparison->right);
  }
  return unary(UnaryOp::Not, condition);
}

Expr Builder::addressOf(const Buffer* buffer, ListArg<Expr> indices) {
  return call(Intrinsic::AddressOf, {load(buffer, indices)});
}

}  // namespace tirflat
