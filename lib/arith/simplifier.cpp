#include "arith/simplifier.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tirflat/support/override.h"

namespace tirflat {
namespace {

bool isArithmetic(BinaryOp op) { return op <= BinaryOp::Max; }

/// In atoms. The rules look at the whole of their operands, so on a longer chain of them the work would be cubic.
constexpr uint32_t kLargestOperation = 128;

constexpr int64_t kDivisionCost = 4;

/// Roughly the instructions that the integer arithmetic at the top of `e` takes.
int64_t costOf(Expr e) {
  if (const auto* cast = e->as<Cast>()) return 1 + costOf(cast->operand);
  const auto* node = e->as<Binary>();
  if (!node) return e->depth > 1 ? 1 : 0;
  const bool divides = node->op >= BinaryOp::Div && node->op <= BinaryOp::FloorMod;
  return (divides ? kDivisionCost : 1) + costOf(node->left) + costOf(node->right);
}

/// What `sum` costs at the least, which spares writing out one that lets have made long.
int64_t leastCostOf(const Linear& sum) {
  int64_t cost = std::max<int64_t>(std::ssize(sum.terms) - 1, 0);
  for (const Term& term : sum.terms) {
    const Atom& atom = *term.atom;
    if (atom.kind != AtomKind::FloorDiv && atom.kind != AtomKind::FloorMod) continue;
    cost += kDivisionCost + leastCostOf(atom.left);
  }
  return cost;
}

AtomKind atomKindOf(BinaryOp op) {
  switch (op) {
    case BinaryOp::Div:
    case BinaryOp::FloorDiv: return AtomKind::FloorDiv;
    case BinaryOp::Mod:
    case BinaryOp::FloorMod: return AtomKind::FloorMod;
    case BinaryOp::Min: return AtomKind::Min;
    case BinaryOp::Max: return AtomKind::Max;
    default: return AtomKind::Product;
  }
}

/// The result of a comparison, given whether the left side can be less than, equal to and greater than the right.
std::optional<bool> decideComparison(BinaryOp op, bool less, bool same, bool greater) {
  using enum BinaryOp;
  const bool holdsIfLess = op == Less || op == LessEqual || op == NotEqual;
  const bool holdsIfSame = op == Equal || op == LessEqual || op == GreaterEqual;
  const bool holdsIfGreater = op == Greater || op == GreaterEqual || op == NotEqual;
  const bool canHold = (less && holdsIfLess) || (same && holdsIfSame) || (greater && holdsIfGreater);
  const bool canFail = (less && !holdsIfLess) || (same && !holdsIfSame) || (greater && !holdsIfGreater);
  return canHold && canFail ? std::nullopt : std::optional(canHold);
}

bool canDrop(Expr e) { return e->effect != Effect::ChangesState; }

bool areSame(Expr a, Expr b) {
  if (equal(a, b)) return true;
  if (a->as<Cast>() && b->as<Cast>())
    return a->type == b->type && areSame(a->cast<Cast>().operand, b->cast<Cast>().operand);
  using enum BinaryOp;
  const auto* x = a->as<Binary>();
  const Binary* y = x ? asBinary(b, x->op) : nullptr;
  return y && (x->op == Add || x->op == Mul || x->op == BitAnd || x->op == BitOr || x->op == BitXor) &&
         equal(x->left, y->right) && equal(x->right, y->left);
}

/// Whether a mask fixes a bit of `masked` that is otherwise in `literal`.
bool differInABit(Expr masked, Expr literal) {
  const auto* node = masked->as<Binary>();
  if (!node || !literal->as<IntImm>() || (node->op != BinaryOp::BitAnd && node->op != BinaryOp::BitOr)) return false;
  const auto* mask = (node->left->as<IntImm>() ? node->left : node->right)->as<IntImm>();
  const int64_t bits = literal->cast<IntImm>().value;
  return mask && (node->op == BinaryOp::BitAnd ? bits & mask->value : bits | mask->value) != bits;
}

/// The comparisons of integers that hold or fail by their form alone. C compilers warn of them.
std::optional<bool> decideByForm(const Binary& node) {
  if (!isComparison(node.op) || node.left->type.isFloat() || !canDrop(&node)) return std::nullopt;
  if (areSame(node.left, node.right)) return decideComparison(node.op, false, true, false);
  const bool differ = differInABit(node.left, node.right) || differInABit(node.right, node.left);
  return differ ? decideComparison(node.op, true, false, true) : std::nullopt;
}

struct Lanes {
  Expr base;
  Expr stride;
};

std::optional<Lanes> lanesOf(Builder& build, Expr e) {
  if (const auto* ramp = e->as<Ramp>()) return Lanes{ramp->base, ramp->stride};
  if (const auto* same = e->as<Broadcast>()) return Lanes{same->value, build.integer(0, same->value->type)};
  return std::nullopt;
}

}  // namespace

Linear negativeWhen(BinaryOp ordering, const Linear& difference) {
  const bool flipped = ordering == BinaryOp::Greater || ordering == BinaryOp::GreaterEqual;
  const bool inclusive = ordering == BinaryOp::LessEqual || ordering == BinaryOp::GreaterEqual;
  return Linear(inclusive ? -1 : 0).add(difference, flipped ? -1 : 1);
}

inline Expr Simplifier::rebuild(const Binary& node, Expr left, Expr right) {
  const auto isTrivial = [](Expr e) { return e->as<IntImm>() && (e->cast<IntImm>().value & ~int64_t{1}) == 0; };
  const bool folds = isTrivial(left) || isTrivial(right) || (left->as<IntImm>() && right->as<IntImm>());
  if (left == node.left && right == node.right && !folds) return &node;
  return build.fold(node.op, left, right);
}

Expr Simplifier::accumulateAtom(Expr simplified, int64_t scale, Linear& sum) {
  if (const auto value = literalValue(simplified)) {
    sum.add(*value, scale);
    return simplified;
  }
  const Atom* atom = algebra_.atoms.opaque(simplified);
  const Linear* value = algebra_.facts.of(atom).value;
  if (const Interval range = algebra_.bounds(atom);
      range.isPoint() && range.fits(simplified->type) && canDrop(simplified)) {
    const Expr literal = accumulateAtom(build.integer(range.lo, simplified->type), scale, sum);
    return value && algebra_.data.isData(simplified) ? simplified : literal;
  }
  value ? sum.add(*value, scale) : sum.add(atom, scale);
  return simplified;
}

/// Most variables count a loop of several iterations.
[[gnu::always_inline]] inline Expr Simplifier::accumulateVariable(const Var& var, int64_t scale, Linear& sum) {
  sawData_ = sawData_ || algebra_.data.isData(&var);
  const Atom* atom = algebra_.atoms.variable(&var);
  const AtomFacts& known = algebra_.facts.of(atom);
  if (known.value || known.range.lo == known.range.hi || !known.range.hasLower())
    return accumulateAtom(&var, scale, sum);
  sum.add(atom, scale);
  return &var;
}

[[gnu::always_inline]] inline Expr Simplifier::accumulate(Expr e, int64_t scale, Linear& sum) {
  if (const auto* var = e->as<Var>()) return accumulateVariable(*var, scale, sum);
  const auto* node = e->as<Binary>();
  return node && isArithmetic(node->op) ? accumulateBinary(*node, scale, sum) : accumulateOther(e, scale, sum);
}

Expr Simplifier::accumulateBinary(const Binary& node, int64_t scale, Linear& sum) {
  int64_t scaled = scale;
  const auto* factor = node.op == BinaryOp::Mul ? node.right->as<IntImm>() : nullptr;
  const bool isMultiple = factor && !__builtin_mul_overflow(scale, factor->value, &scaled) && scaled != INT64_MIN;
  if (!isMultiple && node.op != BinaryOp::Add && node.op != BinaryOp::Sub)
    return wrapLiterals(accumulateOperation(node, scale, sum), scale, sum);
  const Expr left = accumulate(node.left, scaled, sum);
  const Expr right = isMultiple ? factor : accumulate(node.right, node.op == BinaryOp::Add ? scale : -scale, sum);
  const Expr plain = rebuild(node, left, right);
  return plain != &node || left->as<IntImm>() ? wrapLiterals(plain, scale, sum) : plain;
}

Expr Simplifier::accumulateOperation(const Binary& node, int64_t scale, Linear& sum) {
  const int mode = simplifying_ + 2 * (inIndex_ && node.op == BinaryOp::Mul);
  const auto isSame = [&](const Algebra::Operation& known) {
    const bool keepsPlace = !simplifying_ || known.reading.plain == known.node || known.node->loc == node.loc;
    return known.mode == mode && keepsPlace && equal(known.node, &node);
  };
  const Algebra::Operation* known = algebra_.operations.find(algebra_.facts, node.hash + mode, isSame);
  if (!known) {
    const Facts::Watch watch(algebra_.facts);
    const Reading reading = readOperation(node);
    known = &(algebra_.operations.add(watch.basis(), node.hash + mode) = {&node, mode, reading});
  }
  sum.add(known->reading.sum, scale);
  sawData_ |= known->reading.isData;
  return known->reading.plain == known->node ? &node : known->reading.plain;
}

Reading Simplifier::readOperation(const Binary& node) {
  const bool multiplies = node.op == BinaryOp::Mul;
  const Reading left = multiplies ? read(node.left) : readExactly(node.left);
  const Reading right = multiplies ? read(node.right) : readExactly(node.right);
  const bool truncates = node.op == BinaryOp::Div || node.op == BinaryOp::Mod;
  const bool isSmall = sizeOf(left.sum) + sizeOf(right.sum) <= kLargestOperation;
  const auto isNatural = [&](const Reading& operand) { return algebra_.bounds(operand.sum).lo >= 0; };
  // The least integer over -1 wraps.
  const bool wraps = node.op == BinaryOp::FloorDiv && left.isData && !isNatural(left) && !isNatural(right);
  const bool hasValue = isSmall && !wraps && (!truncates || (isNatural(left) && isNatural(right)));
  Reading result{hasValue ? algebra_.apply(atomKindOf(node.op), left.sum, right.sum) : overflow(), nullptr,
                 left.isData || right.isData};
  if (!result.sum.overflowed) {
    if (truncates) algebra_.fired(Rule::TruncationToFloor);
    result.plain = rebuild(node, left.plain, right.plain);
    if (simplifying_ && !multiplies) result.plain = shortest(result);
    return result;
  }
  const bool shortens = isSmall || simplifying_;
  const Expr first = shortens ? shortest(left) : left.plain;
  result.sum = 0;
  result.plain = accumulateAtom(rebuild(node, first, shortens ? shortest(right) : right.plain), 1, result.sum);
  return result;
}

Expr Simplifier::accumulateCast(const Cast& node, int64_t scale, Linear& sum) {
  // A loop that was narrowed leaves this wherever its variable stood.
  const auto* var = node.operand->as<Var>();
  if (var && node.type.bits > var->type.bits && algebra_.facts.of(algebra_.atoms.variable(var)).first) {
    const Expr plain = accumulateVariable(*var, scale, sum);
    return plain == var ? &node : build.convert(plain, node.type);
  }
  Reading operand = read(node.operand);
  if (node.type.bits > node.operand->type.bits && mayWrap(operand)) {
    const Reading whole = wrapped(operand, inIndex_);
    sum.add(whole.sum, scale);
    return whole.plain == node.operand ? &node : build.convert(whole.plain, node.type);
  }
  const auto recast = [&](Expr e) {
    return e == node.operand && e->type != node.type && !e->as<IntImm>() ? &node : build.convert(e, node.type);
  };
  const Atom* sole = operand.sum.single();
  const bool keepsValue = node.type.bits >= node.operand->type.bits || algebra_.bounds(operand.sum).fits(node.type) ||
                          (sole && sole->expr && sole->expr->type == node.type);
  if (!keepsValue) return accumulateAtom(recast(shortest(operand)), scale, sum);
  sum.add(operand.sum, scale);
  return recast(shortest(operand));
}

/// An operator on two literals that was not folded has overflowed. `sum` holds its true result, and gets the wrapped
/// one.
Expr Simplifier::wrapLiterals(Expr plain, int64_t scale, Linear& sum) {
  const auto* node = plain->as<Binary>();
  if (!node || !node->left->as<IntImm>() || !node->right->as<IntImm>() || plain->type != kInt32) return plain;
  const auto exact = literalValue(build.fold(node->op, build.convert(node->left, kInt64), node->right));
  if (!exact) return plain;
  const auto value = static_cast<int32_t>(*exact);
  sum.add(value - *exact, scale);
  return build.integer(value);
}

Expr Simplifier::accumulateOther(Expr e, int64_t scale, Linear& sum) {
  if (const auto* literal = e->as<IntImm>()) return sum.add(literal->value, scale), e;
  if (e->depth == 1) {
    sawData_ = sawData_ || algebra_.data.isData(e);
    return accumulateAtom(e, scale, sum);
  }
  if (const auto* cast = e->as<Cast>(); cast && cast->operand->type.isIndex()) return accumulateCast(*cast, scale, sum);
  if (const auto* marked = asCall(e, Intrinsic::Reinterpret); marked && marked->args[0]->type == e->type) {
    const Expr value = accumulate(marked->args[0], scale, sum);
    sawData_ = true;
    return algebra_.data.isData(value) ? value : build.withArgs(*marked, {value});
  }
  const bool isData = sawData_ || algebra_.data.isData(e);
  const bool inIndex = std::exchange(inIndex_, false);
  const Expr simplified = simplifyOther(e);
  inIndex_ = inIndex;
  sawData_ = isData;
  // A choice that was decided leaves one of its values, which may be a sum.
  const bool uncovered = simplified->kind != e->kind || (simplified->as<Binary>() && simplified->depth < e->depth &&
                                                         isArithmetic(simplified->cast<Binary>().op));
  return uncovered ? accumulate(simplified, scale, sum) : accumulateAtom(simplified, scale, sum);
}

Reading Simplifier::read(Expr e) {
  Reading reading{{}, e};
  if (const auto* literal = e->as<IntImm>(); literal && literal->value >= 0) {
    reading.sum.constant = literal->value;
    return reading;
  }
  if (!e->type.isIndex() || !canDrop(e)) {
    const auto value = literalValue(e);
    reading.sum = value ? Linear(*value) : Linear(algebra_.atoms.opaque(e));
    return reading;
  }
  const bool outerData = std::exchange(sawData_, false);
  reading.plain = accumulate(e, 1, reading.sum);
  reading.isData = std::exchange(sawData_, sawData_ || outerData);
  if (reading.sum.overflowed) {
    reading.sum = Linear(algebra_.atoms.opaque(reading.plain));
  } else if (e->depth > 2 && Algebra::mayRejoin(reading.sum)) {
    reading.sum = algebra_.rejoin(reading.sum);
  }
  return reading;
}

bool Simplifier::mayWrap(const Reading& reading) {
  if (!reading.isData) return false;
  const DType type = reading.plain->type;
  const Atom* sole = reading.sum.single();
  if (sole && sole->kind != AtomKind::Product && (!sole->expr || sole->expr->type.bits <= type.bits)) return false;
  return !algebra_.typeBounds(reading.sum).fits(type);
}

Linear Simplifier::dataIn(const Linear& sum) {
  Linear data;
  for (const Term& term : sum.terms) {
    const bool isData = anyLeaf(Linear(term.atom), [&](Expr leaf) { return algebra_.data.isData(leaf); });
    if (isData) data.add(term.atom, term.coefficient);
  }
  return data;
}

/// The very value of a sum that may wrap. The position in it stays in view if adding that cannot wrap, as in
/// page * 16 + slot, or if this is an index, which would then lie out of bounds at an end of int32.
Reading Simplifier::wrapped(const Reading& reading, bool isIndex) {
  const Expr whole = shortest(reading);
  const Linear data = dataIn(reading.sum);
  const Linear position = reading.sum - data;
  if (whole->type == kInt32 && !data.terms.empty() && position != 0 &&
      algebra_.fit(data, kInt32) != Algebra::Fit::Unproved) {
    const Linear sum = position + Linear(algebra_.atoms.opaque(algebra_.emit(data, kInt32)));
    const Interval moves = algebra_.bounds(position);
    const bool isNear = !moves.finite() || moves.within(INT32_MIN / 2, INT32_MAX / 2);
    if ((isIndex && isNear) || algebra_.typeBounds(sum).fits(kInt32)) return {sum, whole, true};
    // What lies below a power of two that divides all the rest cannot carry.
    const int64_t factor = std::gcd(algebra_.knownFactor(data), int64_t{1} << 30);
    for (int64_t step = factor; step > 1 && isSafe(position, kInt32, {}); step /= 2) {
      const auto split = algebra_.splitExactly(position, step);
      if (!split) continue;
      return {split->rest + Linear(algebra_.atoms.opaque(algebra_.emit(reading.sum - split->rest, kInt32))), whole,
              true};
    }
  }
  return {Linear(algebra_.atoms.opaque(whole)), whole, true};
}

Reading Simplifier::readExactly(Expr e) {
  const bool inIndex = std::exchange(inIndex_, false);
  Reading reading = read(e);
  inIndex_ = inIndex;
  if (mayWrap(reading)) reading = wrapped(reading);
  return reading;
}

Linear Simplifier::linear(Expr e) {
  inIndex_ = true;
  return read(e).sum;
}

std::pair<Linear, Linear> Simplifier::sums(Expr e) {
  const Reading reading = read(e);
  return {reading.sum, mayWrap(reading) ? wrapped(reading).sum : reading.sum};
}

/// Whether `sum` can be written out, given that the values `computed` fit the type. What is added comes first, so a
/// size with no bound is safe if those terms together, and the others together, come to no more than such a value.
bool Simplifier::isSafe(const Linear& sum, DType type, ListArg<const Linear*> computed) {
  const Algebra::Fit fit = algebra_.fit(sum, type);
  if (fit != Algebra::Fit::IfSizesDo) return fit == Algebra::Fit::Proved;
  if (type == kInt64 && !computed.empty() && dataIn(sum) == 0) return true;  // no size comes near the end of int64
  Linear parts[2] = {std::max<int64_t>(sum.constant, 0), 0};
  for (const Term& term : sum.terms) {
    if (!algebra_.provesNonNegative(Linear(term.atom))) {
      return algebra_.typeBounds(sum).fits(type) ||
             std::any_of(computed.begin(), computed.end(),
                         [&](const Linear* value) { return sum.terms.size() == 1 && sum == *value; });
    }
    parts[term.coefficient < 0].add(term.atom, std::abs(term.coefficient));
  }
  return std::all_of(std::begin(parts), std::end(parts), [&](const Linear& part) {
    const auto holds = [&](const Linear* value) { return algebra_.provesNonNegative(*value - part); };
    return algebra_.typeBounds(part).fits(type) || std::any_of(computed.begin(), computed.end(), holds);
  });
}

Expr Simplifier::shortest(const Reading& reading) {
  const auto& [sum, plain, isData] = reading;
  if (plain->as<IntImm>() || (sum.single() && sum.single()->expr == plain)) return plain;
  const int64_t plainCost = costOf(plain);
  if (leastCostOf(sum) > plainCost) return plain;
  const DType type = plain->type;
  const Expr normal = algebra_.emit(sum, type);
  if (equal(normal, plain)) return plain;
  const int64_t saving = plainCost - costOf(normal);
  if (saving <= 0 && (saving < 0 || algebra_.fit(sum, type) != Algebra::Fit::Proved)) return plain;
  if (!isData) return saving == 0 || isSafe(sum, type, {&sum}) ? normal : plain;
  // Data wraps to the same value in any order, but the positions in it may come to be added up first.
  if (algebra_.fit(sum, type) == Algebra::Fit::Unproved || !isSafe(sum - dataIn(sum), type, {})) return plain;
  // What uses it must still wrap.
  return algebra_.data.isData(normal) || (normal->as<IntImm>() && plain->effect != Effect::Pure) ? normal : plain;
}

/// A comparison of `difference` with 0, with common terms and factors gone. Null if it could overflow.
Expr Simplifier::reduceComparison(BinaryOp op, Linear difference, DType type, ListArg<const Linear*> sides) {
  if (op != BinaryOp::Equal && op != BinaryOp::NotEqual) {
    // With 0 <= j < 4, i * 4 + j < 12 is i < 3.
    difference = negativeWhen(op, difference);
    op = BinaryOp::Less;
    std::optional<Linear> reduced;
    int64_t largest = 1;
    for (const Term& term : difference.terms) {
      const int64_t factor = std::abs(term.coefficient);
      const auto split = factor > largest ? algebra_.splitExactly(difference, factor) : std::nullopt;
      if (!split) continue;
      largest = factor;
      reduced = split->quotient;
    }
    difference = reduced.value_or(difference);
  }
  Linear left;
  for (const Term& term : difference.terms) left.add(term.atom, std::max<int64_t>(term.coefficient, 0));
  if (left.terms.empty()) left = difference.constant;
  const Linear right = left - difference;
  if (!isSafe(left, type, sides) || !isSafe(right, type, sides)) return nullptr;
  const Expr first = algebra_.emit(left, type);
  return build.fold(op, first, algebra_.emit(right, type));
}

Expr Simplifier::compareIndices(const Binary& node) {
  const Reading left = readExactly(node.left);
  const Reading right = readExactly(node.right);
  const Linear difference = algebra_.rejoin(left.sum - right.sum);
  if (node.op == BinaryOp::Equal || node.op == BinaryOp::NotEqual) {
    const int64_t factor = algebra_.knownFactor(difference - difference.constant);
    const bool differs = (factor > 1 && difference.constant % factor != 0) ||
                         algebra_.provesNonNegative(difference - 1) || algebra_.provesNonNegative(-1 - difference);
    if (differs || (algebra_.provesNonNegative(difference) && algebra_.provesNonNegative(0 - difference))) {
      return build.boolean(differs == (node.op == BinaryOp::NotEqual));
    }
  } else {
    const Linear negative = negativeWhen(node.op, difference);
    if (algebra_.provesNonNegative(-1 - negative)) return build.boolean(true);
    if (algebra_.provesNonNegative(negative)) return build.boolean(false);
  }
  const Expr first = shortest(left);
  const Expr plain = rebuild(node, first, shortest(right));
  const Expr reduced = reduceComparison(node.op, difference, node.left->type, {&left.sum, &right.sum});
  if (!reduced || costOf(reduced) >= costOf(plain)) return plain;
  algebra_.fired(Rule::ReduceComparison);
  return reduced;
}

Expr Simplifier::simplifyLogic(const Binary& node) {
  const bool isAnd = node.op == BinaryOp::And;
  const Expr left = apply(node.left);
  if (isLiteral(left, isAnd ? 0 : 1)) return left;
  openScope();
  assume(left, isAnd);
  const Expr right = apply(node.right);
  closeScope();
  return rebuild(node, left, right);
}

/// Sums and multiples of ramps and broadcasts are ramps. Null for anything else.
Expr Simplifier::foldVectors(const Binary& node) {
  if (!node.type.element().isIndex() || node.op > BinaryOp::Mul) return nullptr;
  const auto a = lanesOf(build, node.left);
  const auto b = lanesOf(build, node.right);
  if (!a || !b) return nullptr;
  Expr stride = nullptr;
  if (node.op != BinaryOp::Mul) {
    stride = build.fold(node.op, a->stride, b->stride);
  } else if (node.right->as<Broadcast>() || node.left->as<Broadcast>()) {
    stride = node.right->as<Broadcast>() ? build.mul(a->stride, b->base) : build.mul(a->base, b->stride);
  } else {
    return nullptr;
  }
  // The steps from lane to lane may wrap only as long as they are data.
  const Interval steps = algebra_.looseBounds(stride) * Interval::point(node.type.lanes);
  if (!steps.fits(node.type) && algebra_.data.isData(&node) && !algebra_.data.isData(stride)) return nullptr;
  const Expr base = apply(build.fold(node.op, a->base, b->base));
  stride = apply(stride);
  return isLiteral(stride, 0) ? build.broadcast(base, node.type.lanes) : build.ramp(base, stride, node.type.lanes);
}

/// For an operator outside the normal form, whose operands are simplified.
Expr Simplifier::foldBinary(const Binary& node) {
  const DType type = node.left->type;
  if (!type.isInteger() && !type.isBool()) return &node;
  if (!canDrop(&node)) return &node;
  if (!type.isScalar()) {
    const Expr folded = foldVectors(node);
    return folded ? folded : &node;
  }
  if (isComparison(node.op)) {
    const Interval a = algebra_.looseBounds(node.left);
    const Interval b = algebra_.looseBounds(node.right);
    const auto known = decideComparison(node.op, a.lo < b.hi, a.lo <= b.hi && b.lo <= a.hi, a.hi > b.lo);
    if (known) return build.boolean(*known);
  }
  return rebuild(node, node.left, node.right);
}

Expr Simplifier::simplifyOther(Expr e) {
  if (const auto* node = e->as<Binary>(); node && e->type == kBool) {
    if (node->op == BinaryOp::And || node->op == BinaryOp::Or) return simplifyLogic(*node);
    if (node->left->type.isIndex() && canDrop(e)) return compareIndices(*node);
  }
  e = descend(e);
  if (const auto* node = e->as<Binary>()) return foldBinary(*node);
  if (const auto* node = e->as<Unary>(); node && node->op == UnaryOp::Not) {
    const Expr negated = build.negation(node->operand);
    return equal(negated, e) ? e : negated;
  }
  if (const auto* node = e->as<Cast>(); node && (node->operand->type == e->type || node->operand->as<IntImm>())) {
    return build.convert(node->operand, e->type);
  }
  if (const auto* node = e->as<Select>(); node && canDrop(e)) {
    if (const auto taken = literalValue(node->condition)) return *taken ? node->ifTrue : node->ifFalse;
    if (equal(node->ifTrue, node->ifFalse)) return node->ifTrue;
  }
  if (const auto* call = asCall(e, Intrinsic::IfThenElse)) {
    if (const auto taken = literalValue(call->args[0])) return call->args[*taken ? 1 : 2];
  }
  if (const auto* call = asCall(e, Intrinsic::Likely); call && call->args[0]->as<IntImm>()) return call->args[0];
  return e;
}

Expr Simplifier::rewriteExpr(Expr e) {
  if (e->kind == ExprKind::IntImm || e->kind == ExprKind::FloatImm) return e;
  if (e->type.isIndex() && canDrop(e)) {
    const Override simplifying(simplifying_, true);
    return shortest(read(e));
  }
  // Whether the value around it is data depends on how it is bound, so a kept answer must rest on that.
  if (const auto* var = e->as<Var>()) algebra_.facts.of(algebra_.atoms.variable(var));
  e = simplifyOther(e);
  if (e->type != kBool) return e;
  std::optional<bool> known = algebra_.facts.recall(e);
  if (!known && e->as<Binary>()) known = decideByForm(e->cast<Binary>());
  return known ? build.boolean(*known) : e;
}

}  // namespace tirflat
