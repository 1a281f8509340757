#include "random_indices.h"

#include "tirflat/script/script.h"

namespace tirflat {
namespace {

using enum BinaryOp;
using Wide = __int128;

std::optional<Wide> apply(BinaryOp op, Wide a, Wide b) {
  if (op >= Div && op <= FloorMod && b == 0) return std::nullopt;
  const auto floorQuotient = [&] { return (a - (a % b + b) % b) / b; };
  switch (op) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Mod: return a % b;
    case FloorDiv: return floorQuotient();
    case FloorMod: return a - floorQuotient() * b;
    case Min: return std::min(a, b);
    case Max: return std::max(a, b);
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    case Greater: return a > b;
    case GreaterEqual: return a >= b;
    case And:
    case BitAnd: return a & b;
    case Or:
    case BitOr: return a | b;
    case BitXor: return a ^ b;
    case ShiftLeft: return a * (Wide{1} << b);
    case ShiftRight: return a >> b;
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> valueAt(Expr e, const Point& point) {
  if (const auto* literal = e->as<IntImm>()) return literal->value;
  if (const auto* var = e->as<Var>()) return point[var->id];
  if (const auto* cast = e->as<Cast>()) {
    const auto value = valueAt(cast->operand, point);
    return value && e->type == kInt32 ? static_cast<int32_t>(*value) : value;
  }
  if (const auto* negation = e->as<Unary>()) {
    const auto value = valueAt(negation->operand, point);
    return value ? std::optional(1 - *value) : value;
  }
  if (const auto* choice = e->as<Call>()) {
    const auto taken = valueAt(choice->args[0], point);
    return taken ? valueAt(choice->args[*taken ? 1 : 2], point) : taken;
  }
  const auto& node = e->cast<Binary>();
  const auto a = valueAt(node.left, point);
  if (!a || (node.op == And && *a == 0) || (node.op == Or && *a == 1)) return a;
  const auto b = valueAt(node.right, point);
  const auto result = b ? apply(node.op, *a, *b) : std::nullopt;
  if (!result || *result < e->type.minValue() || *result > e->type.maxValue()) return std::nullopt;
  return static_cast<int64_t>(*result);
}

RandomNest::RandomNest(uint64_t seed) : Dice(seed), nearOverflow_(seed % 2 == 0) {
  if (nearOverflow_) analyzer.assume(build.less(size, 5));
  for (const std::string_view name : {"i", "j", "k"}) {
    Range range{build.integer(between(0, 3) == 0 ? between(-5, 5) : 0), nullptr};
    range.end = build.add(range.begin, between(1, 6));
    if (between(0, 3) == 0) range.end = build.add(leaf(), between(0, 2));
    if (between(0, 15) == 0) range.begin = leaf();
    ranges_.push_back(range);
    loops.push_back(build.var(name));
    analyzer.bindRange(loops.back(), range.begin, range.end);
  }
  if (between(0, 2) == 0) {
    guard_ = condition(2);
    analyzer.assume(guard_);
  }
}

Expr RandomNest::leaf() {
  const auto choice = static_cast<size_t>(between(0, 5));
  if (choice == 5) return build.integer(between(-4, 9));
  return choice == 4 || loops.empty() ? size : loops[choice % loops.size()];
}

Expr RandomNest::divisor() {
  constexpr int64_t kUsual[] = {2, 2, 3, 4, 4, 6, 8, 12, 16};
  const int64_t choice = between(0, 11);
  return choice < 9 ? build.integer(kUsual[choice]) : choice == 9 ? size : index(1);
}

/// What splitting a fused loop and flattening gives, with now and then a stride that is off.
Expr RandomNest::digitsOf(Expr x) {
  const Expr low = divisor();
  Expr high = build.binary(FloorDiv, x, low);
  if (between(0, 1) == 0) high = build.binary(FloorMod, high, divisor());
  high = build.binary(Mul, high, between(0, 4) == 0 ? divisor() : low);
  return between(0, 2) == 0 ? build.binary(Sub, x, high) : build.binary(Add, high, build.binary(FloorMod, x, low));
}

Expr RandomNest::index(int depth) {
  if (depth == 0) return leaf();
  const int64_t choice = between(0, 39);
  const Expr x = index(depth - 1);
  const auto other = [&] { return index(below(depth)); };
  const auto oneOf = [&](BinaryOp first, BinaryOp last) {
    return static_cast<BinaryOp>(between(static_cast<int>(first), static_cast<int>(last)));
  };
  if (choice < 9) {
    const Expr scaled = build.binary(Mul, x, divisor());
    return build.binary(Add, scaled, other());
  }
  if (choice < 15 || (choice >= 30 && choice < 33)) {
    const BinaryOp op = choice < 15 ? oneOf(Add, Mul) : choice < 32 ? oneOf(Min, Max) : oneOf(BitAnd, BitXor);
    return build.binary(op, x, other());
  }
  if (choice < 30) {
    const BinaryOp op = choice < 28 ? oneOf(FloorDiv, FloorMod) : oneOf(Div, Mod);
    return build.binary(op, x, divisor());
  }
  if (choice < 36) return digitsOf(x);
  if (choice == 36) {
    const BinaryOp op = oneOf(ShiftLeft, ShiftRight);
    return build.binary(op, x, build.integer(between(0, 3)));
  }
  if (choice == 37) return build.call(Intrinsic::IfThenElse, {condition(depth - 1), x, other()});
  if (!nearOverflow_) return x;
  if (choice == 38) return build.binary(Mul, x, build.integer(int64_t{1} << between(26, 30)));
  const Expr wide = build.binary(Mul, build.cast(kInt64, x), build.integer(int64_t{3} << between(0, 60), kInt64));
  return build.cast(kInt32, build.binary(FloorDiv, wide, build.integer((int64_t{1} << between(0, 60)) + 1, kInt64)));
}

Expr RandomNest::condition(int depth) {
  const int64_t choice = depth == 0 ? 9 : between(0, 9);
  if (choice == 0) return build.unary(UnaryOp::Not, condition(depth - 1));
  if (choice < 3) {
    const Expr left = condition(depth - 1);
    return build.binary(choice == 1 ? And : Or, left, condition(depth - 1));
  }
  const auto op = static_cast<BinaryOp>(between(static_cast<int>(Equal), static_cast<int>(GreaterEqual)));
  const Expr left = index(depth);
  return build.binary(op, left, between(0, 1) == 0 ? build.integer(between(0, 4) * between(0, 4)) : index(depth / 2));
}

void RandomNest::visitFrom(size_t loop, Point& point, FunctionRef<void(const Point&)> visit) const {
  if (loop == loops.size()) {
    if (!guard_ || valueAt(guard_, point) == 1) visit(point);
    return;
  }
  int64_t& value = point[loops[loop]->id];
  const int64_t end = *valueAt(ranges_[loop].end, point);
  for (value = *valueAt(ranges_[loop].begin, point); value < end; ++value) visitFrom(loop + 1, point, visit);
}

void RandomNest::forEachPoint(FunctionRef<void(const Point&)> visit) const {
  Point point(function.varCount);
  for (const int64_t n : {0, 1, 3, 4}) {
    point[size->id] = n;
    visitFrom(0, point, visit);
  }
}

std::string RandomNest::describeNest() const {
  std::string text;
  for (size_t i = 0; i < loops.size(); ++i) {
    append(text, loops[i]->name, " in range(", describe(ranges_[i].begin), ", ", describe(ranges_[i].end), "); ");
  }
  return guard_ ? concat(text, "if ", describe(guard_)) : text;
}

}  // namespace tirflat
