#include "tirflat/ir/expr.h"

#include <algorithm>
#include <bit>

#include "tirflat/ir/walk.h"
#include "tirflat/support/small_vector.h"

namespace tirflat {
namespace {

/// Compares what two nodes of one kind hold besides their operands.
bool sameFields(Expr a, Expr b) {
  switch (a->kind) {
    case ExprKind::IntImm: return a->cast<IntImm>().value == b->cast<IntImm>().value;
    case ExprKind::FloatImm:
      return std::bit_cast<uint64_t>(a->cast<FloatImm>().value) == std::bit_cast<uint64_t>(b->cast<FloatImm>().value);
    case ExprKind::StringImm: return a->cast<StringImm>().value == b->cast<StringImm>().value;
    case ExprKind::Var: return a == b;
    case ExprKind::Unary: return a->cast<Unary>().op == b->cast<Unary>().op;
    case ExprKind::Binary: return a->cast<Binary>().op == b->cast<Binary>().op;
    case ExprKind::Load: return a->cast<Load>().buffer == b->cast<Load>().buffer;
    case ExprKind::LetIn: return a->cast<LetIn>().var == b->cast<LetIn>().var;
    case ExprKind::DatumRef: return a->cast<DatumRef>().datum == b->cast<DatumRef>().datum;
    case ExprKind::Call: {
      const auto& x = a->cast<Call>();
      const auto& y = b->cast<Call>();
      return x.op == y.op && x.name == y.name && x.keywords.data() == y.keywords.data();
    }
    case ExprKind::Cast:
    case ExprKind::Select:
    case ExprKind::Ramp:
    case ExprKind::Broadcast:
    case ExprKind::Shuffle: break;
  }
  return true;
}

SmallVector<Expr, 4> operandsOf(Expr e) {
  SmallVector<Expr, 4> operands;
  forEachOperand(e, [&](Expr operand) { operands.push_back(operand); });
  return operands;
}

[[gnu::noinline]] bool haveEqualOperands(Expr a, Expr b) { return equal(operandsOf(a), operandsOf(b)); }

bool areAlike(Expr a, Expr b) {
  // Sums lean to the left.
  for (; a != b; a = a->cast<Binary>().left, b = b->cast<Binary>().left) {
    if (a->kind != b->kind || a->type != b->type || !sameFields(a, b)) return false;
    if (a->depth == 1) return b->depth == 1;
    if (a->kind == ExprKind::Cast) return areAlike(a->cast<Cast>().operand, b->cast<Cast>().operand);
    if (a->kind != ExprKind::Binary) return haveEqualOperands(a, b);
    if (!areAlike(a->cast<Binary>().right, b->cast<Binary>().right)) return false;
  }
  return true;
}

}  // namespace

bool equal(Expr a, Expr b) { return a == b || (a && b && a->hash == b->hash && areAlike(a, b)); }

bool equal(Exprs a, Exprs b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Expr x, Expr y) { return equal(x, y); });
}

}  // namespace tirflat
