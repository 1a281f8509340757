// The interval and the known factor of a value.

#include <bit>
#include <numeric>

#include "arith/algebra.h"

namespace tirflat {
namespace {

constexpr int64_t kInfinity = Interval::kInfinity;

/// An int32 or int64 has no bounds of its own, so that `n + 1` is not taken for an overflow.
Interval wholeRange(DType type) {
  if (type.element().isIndex() || !(type.isInteger() || type.isBool())) return {};
  return {type.minValue(), type.maxValue()};
}

/// `exact` if the type holds all of it. Otherwise the value may have wrapped.
Interval unlessWrapped(Interval exact, DType type) { return exact.fits(type) ? exact : wholeRange(type); }

Interval bitwiseBounds(BinaryOp op, Interval a, Interval b, DType type) {
  if (op == BinaryOp::BitAnd && (a.lo >= 0 || b.lo >= 0)) {
    return {0, std::min(a.lo >= 0 ? a.hi : kInfinity, b.lo >= 0 ? b.hi : kInfinity)};
  }
  if (op >= BinaryOp::BitAnd) {
    if (a.lo < 0 || b.lo < 0) return wholeRange(type);
    const auto largest = static_cast<uint64_t>(std::max(a.hi, b.hi));
    return {0, static_cast<int64_t>((uint64_t{1} << std::bit_width(largest)) - 1)};
  }
  if (!b.within(0, std::min(type.bits - 1, 62))) return wholeRange(type);
  const Interval scale{int64_t{1} << b.lo, int64_t{1} << b.hi};
  return op == BinaryOp::ShiftRight ? floorDiv(a, scale) : unlessWrapped(a * scale, type);
}

/// The result as if nothing overflowed in int32 or int64.
Interval binaryBounds(BinaryOp op, Interval a, Interval b, DType type) {
  const auto checked = [&](Interval exact) { return type.element().isIndex() ? exact : unlessWrapped(exact, type); };
  const bool natural = a.lo >= 0 && b.lo >= 0;
  switch (op) {
    case BinaryOp::Add: return checked(a + b);
    case BinaryOp::Sub: return checked(a + b * Interval::point(-1));
    case BinaryOp::Mul: return checked(a * b);
    case BinaryOp::Div: return natural ? floorDiv(a, b) : wholeRange(type);
    case BinaryOp::Mod: return natural ? floorMod(a, b) : checked(floorMod({}, b.unite(b * Interval::point(-1))));
    case BinaryOp::FloorDiv: return checked(floorDiv(a, b));
    case BinaryOp::FloorMod: return checked(floorMod(a, b));
    case BinaryOp::Min: return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
    case BinaryOp::Max: return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
    default: return op >= BinaryOp::ShiftLeft ? bitwiseBounds(op, a, b, type) : wholeRange(type);
  }
}

/// Any divisor of the true product will do when that overflows.
int64_t productOfFactors(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::max(a, b) : product;
}

int64_t powerOfTwoIn(int64_t factor) { return factor & -factor; }

}  // namespace

Interval Algebra::looseBounds(Expr e) {
  const DType type = e->type;
  if (!type.isInteger() && !type.isBool()) return {};
  if (const auto value = literalValue(e)) return Interval::point(*value);
  if (const auto* var = e->as<Var>()) return bounds(atoms.variable(var));
  const auto unlessDataWraps = [&](Interval exact) {
    return exact == Interval() || exact.fits(type) || !data.isData(e) ? exact : wholeRange(type);
  };
  if (const auto* binary = e->as<Binary>(); binary && !type.isBool()) {
    const Interval right = looseBounds(binary->right);
    const Interval exact = binaryBounds(binary->op, looseBounds(binary->left), right, type);
    const bool grows = isRingOperator(binary->op) || (binary->op == BinaryOp::FloorDiv && right.lo < 0);
    return grows ? unlessDataWraps(exact) : exact;
  }
  if (const auto* cast = e->as<Cast>(); cast && !type.isBool()) {
    const DType from = cast->operand->type;
    const bool keepsValue = from.isSigned() && type.isSigned() && from.bits <= type.bits;
    return keepsValue ? looseBounds(cast->operand) : unlessWrapped(looseBounds(cast->operand), type);
  }
  if (const auto* select = e->as<Select>()) return looseBounds(select->ifTrue).unite(looseBounds(select->ifFalse));
  if (const auto* call = asCall(e, Intrinsic::IfThenElse)) {
    return looseBounds(call->args[1]).unite(looseBounds(call->args[2]));
  }
  if (const auto* broadcast = e->as<Broadcast>()) return looseBounds(broadcast->value);
  if (const auto* ramp = e->as<Ramp>()) {
    const Interval lane{0, type.isScalable() ? kInfinity : type.lanes - 1};
    return unlessDataWraps(
        binaryBounds(BinaryOp::Add, looseBounds(ramp->base), looseBounds(ramp->stride) * lane, type));
  }
  return wholeRange(type);
}

Interval Algebra::operandBounds(const Atom* atom) {
  if (!atom->expr) return binaryBounds(operatorOf(atom->kind), bounds(atom->left), bounds(atom->right), kInt64);
  if (!atom->var()) return looseBounds(atom->expr);
  return atom->var()->isSize ? Interval{0, kInfinity} : wholeRange(atom->expr->type);
}

Interval Algebra::typeBounds(const Atom* atom) {
  const Interval known = bounds(atom);
  if (known.finite()) return known;
  if (!atom->expr)
    return known.intersect(
        binaryBounds(operatorOf(atom->kind), typeBounds(atom->left), typeBounds(atom->right), kInt64));
  if (atom->expr->type != kInt32) return known;
  const int64_t factor = std::clamp<int64_t>(knownFactor(atom), 1, INT32_MAX);
  return known.intersect({INT32_MIN / factor * factor, INT32_MAX / factor * factor});
}

Interval Algebra::typeBounds(const Linear& sum) {
  const Interval known = bounds(sum);
  if (known.finite() || sum.overflowed) return known;
  IntervalSum parts(sum.constant);
  for (const Term& term : sum.terms) parts.add(typeBounds(term.atom), term.coefficient);
  return known.intersect(parts.total());
}

Interval Algebra::cachedBounds(const Atom* atom) {
  CachedBounds* cached = atom->id < cachedBounds_.size() ? &cachedBounds_[atom->id] : nullptr;
  return cached && cached->basis.subjects != 0 && facts.recheck(cached->basis) ? cached->bounds : derivedBounds(atom);
}

[[gnu::noinline]] Interval Algebra::derivedBounds(const Atom* atom) {
  if (atom->id >= cachedBounds_.size()) cachedBounds_.resize(2 * size_t{atom->id} + 32);
  const Facts::Watch watch(facts);
  const Interval known = facts.of(atom).range;
  cachedBounds_[atom->id] = {watch.basis(), known};  // a guard on the operands may lead back to this atom
  const Interval derived = operandBounds(atom);
  const Interval both = derived.intersect(known);
  cachedBounds_[atom->id] = {watch.basis(), both.lo <= both.hi ? both : derived};  // empty only in dead code
  return cachedBounds_[atom->id].bounds;
}

Interval Algebra::termBounds(const Linear& sum) {
  if (sum.overflowed) return {};
  if (const Atom* atom = sum.single()) return bounds(atom);
  IntervalSum parts(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) parts.add(bounds(atom), coefficient);
  return parts.total();
}

Interval Algebra::bounds(const Linear& sum) {
  if (sum.isConstant()) return Interval::point(sum.constant);
  const Interval loose = termBounds(sum);
  if (sum.terms.size() < 2 || sum.overflowed) return loose;
  // A guard on part of the sum bounds that part better than its terms do one by one.
  Interval tight = loose;
  for (const Term& term : sum.terms) {
    facts.anyConstraint(term.atom, [&](const Linear& constraint) {
      const Term& first = constraint.terms[0];
      if (first.atom != term.atom || term.coefficient % first.coefficient != 0) return false;
      const int64_t times = term.coefficient / first.coefficient;
      const Interval rest = termBounds(combine(sum, constraint, -times));
      tight = tight.intersect(times > 0 ? Interval{rest.lo, kInfinity} : Interval{-kInfinity, rest.hi});
      return false;
    });
  }
  return tight.lo <= tight.hi ? tight : loose;
}

int64_t Algebra::looseFactor(Expr e) {
  if (!e->type.isIndex()) return 1;
  if (const auto value = literalValue(e)) return *value == INT64_MIN ? 1 : std::abs(*value);
  if (const auto* var = e->as<Var>()) return facts.of(atoms.variable(var)).factor;
  if (const auto* cast = e->as<Cast>()) return powerOfTwoIn(looseFactor(cast->operand));
  if (const auto* select = e->as<Select>()) return std::gcd(looseFactor(select->ifTrue), looseFactor(select->ifFalse));
  const auto* binary = e->as<Binary>();
  if (!binary) return 1;
  const int64_t a = looseFactor(binary->left);
  const int64_t b = looseFactor(binary->right);
  const auto ifWrapped = [&](int64_t factor) { return factor > 2 && data.isData(e) ? powerOfTwoIn(factor) : factor; };
  switch (binary->op) {
    case BinaryOp::Mul: return ifWrapped(productOfFactors(a, b));
    case BinaryOp::Add:
    case BinaryOp::Sub: return ifWrapped(std::gcd(a, b));
    case BinaryOp::Mod:
    case BinaryOp::FloorMod:
    case BinaryOp::Min:
    case BinaryOp::Max: return std::gcd(a, b);
    case BinaryOp::BitOr:
    case BinaryOp::BitXor: return powerOfTwoIn(std::gcd(a, b));
    case BinaryOp::BitAnd: return std::max(powerOfTwoIn(a), powerOfTwoIn(b));
    case BinaryOp::ShiftLeft: {
      const int64_t shift = std::clamp<int64_t>(literalValue(binary->right).value_or(0), 0, 30);
      return productOfFactors(powerOfTwoIn(a), int64_t{1} << shift);
    }
    default: return 1;
  }
}

int64_t Algebra::knownFactor(const Atom* atom) {
  if (const int64_t stated = facts.of(atom).factor; stated != 1 || atom->kind == AtomKind::Var) return stated;
  if (atom->kind == AtomKind::Opaque) return looseFactor(atom->expr);
  const int64_t left = knownFactor(atom->left);
  if (atom->kind == AtomKind::Product) return productOfFactors(left, knownFactor(atom->right));
  if (atom->kind != AtomKind::FloorDiv) return std::gcd(left, knownFactor(atom->right));
  const int64_t divisor = atom->right.value().value_or(0);
  return divisor > 0 && left % divisor == 0 ? left / divisor : 1;
}

int64_t Algebra::knownFactor(const Linear& sum) {
  if (sum.overflowed) return 1;
  int64_t factor = std::abs(sum.constant);
  for (const Term& term : sum.terms) {
    if (factor == 1) break;
    factor = std::gcd(factor, productOfFactors(std::abs(term.coefficient), knownFactor(term.atom)));
  }
  return factor;
}

}  // namespace tirflat
