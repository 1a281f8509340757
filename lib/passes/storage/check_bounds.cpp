// Warns of an access that is sure to leave its buffer. It changes nothing.
// TVM's matching pass is OOBChecker.
//
//   for i, j in T.grid(4, 9):
//       A[i, j] = 0            # warning: its index reaches 8, and axis 1 of 'A' has the extent 8
//
// It follows two runs, one with every loop at its first value and one with every loop at its last. A warning thus has a
// witness, and needs no analyzer. Code under a condition that these values do not decide is passed over.

#include "tirflat/ir/id_map.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// `constant + scale * symbol`
struct Affine {
  int64_t constant = 0;
  int64_t scale = 0;
  const Var* symbol = nullptr;
};
using Value = std::optional<Affine>;

std::optional<int64_t> numberOf(Value v) { return v && v->scale == 0 ? std::optional(v->constant) : std::nullopt; }

/// `a + b * times`. It is unknown beyond int32, where the program's own arithmetic might wrap.
Value combine(Value a, Value b, int64_t times) {
  if (!a || !b || (a->scale != 0 && b->scale != 0 && a->symbol != b->symbol)) return std::nullopt;
  const Affine sum{a->constant + b->constant * times, a->scale + b->scale * times,
                   a->scale != 0 ? a->symbol : b->symbol};
  return std::max(std::abs(sum.constant), std::abs(sum.scale)) <= INT32_MAX ? Value(sum) : std::nullopt;
}

Value multiply(Value a, Value b) {
  if (!numberOf(b)) std::swap(a, b);
  return numberOf(b) ? combine(Affine{}, a, b->constant) : std::nullopt;
}

void appendTo(std::string& out, const Affine& value) {
  if (value.scale == 0) return append(out, value.constant);
  append(out, value.symbol->name, value.scale == 1 ? "" : concat(" * ", value.scale));
  if (value.constant != 0) append(out, value.constant < 0 ? " - " : " + ", std::abs(value.constant));
}

class CornerRun {
 public:
  CornerRun(PassContext& context, bool atLast) : diagnostics_(context.diagnostics), atLast_(atLast) {
    for (const Param& param : context.function.params) {
      if (param.buffer) owners_[param.buffer->data] = param.buffer;
      values_[param.var] = Affine{0, 1, param.var};
    }
    for (const Var* symbol : context.function.symbols) values_[symbol] = Affine{0, 1, symbol};
  }

  void run(Body body) {
    for (const Stmt s : body) {
      if (const auto* loop = s->as<For>()) {
        runLoop(*loop);
      } else if (const auto* branch = s->as<If>()) {
        if (const auto holds = numberOf(evaluate(branch->condition))) run(*holds ? branch->thenBody : branch->elseBody);
      } else if (const auto* block = s->as<Block>()) {
        if (block->predicate && numberOf(evaluate(block->predicate)) != 1) continue;
        for (const BlockAxis& axis : block->axes) define(axis.var, axis.value);
        for (const Buffer* buffer : block->buffers) owners_[buffer->data] = buffer;
        run(block->body);
      } else if (const auto* store = s->as<Store>(); store && !store->predicate) {
        evaluate(store->value);
        check(*store->buffer, store->indices, s->loc);
      } else if (const auto* let = s->as<Let>()) {
        define(let->var, let->value);
      } else if (const auto* allocate = s->as<Allocate>()) {
        owners_[allocate->buffer->data] = allocate->buffer;
      } else if (const auto* attr = s->as<Attr>()) {
        run(attr->body);
      } else if (const auto* assertion = s->as<Assert>(); assertion && numberOf(evaluate(assertion->condition)) == 0) {
        return;
      }
    }
  }

 private:
  void define(const Var* var, Expr value) {
    const Value known = value ? evaluate(value) : std::nullopt;
    values_[var] = known;
  }

  void runLoop(const For& loop) {
    const Value first = evaluate(loop.begin);
    const Value count = combine(evaluate(loop.end), first, -1);
    const std::optional<int64_t> step = loop.step ? numberOf(evaluate(loop.step)) : 1;
    if (!count || step < 1 || (count->scale == 0 ? count->constant < 1 : count->scale < 0 || step != 1)) return;
    const Affine span{floorDiv(count->constant - 1, *step) * *step, count->scale, count->symbol};
    values_[loop.var] = atLast_ ? combine(first, span, 1) : first;
    run(loop.body);
  }

  /// A view's own shape is often a placeholder, so a flat one is held to the size of the memory under it.
  Value extentOf(const Buffer& buffer, size_t axis) {
    const Buffer* owner = owners_.get(buffer.data);
    if (buffer.autoBroadcast) return std::nullopt;
    if (owner == &buffer) return evaluate(buffer.shape[axis]);
    if (!owner || !buffer.isFlat() || owner->dtype != buffer.dtype || !owner->strides.empty() || owner->elemOffset ||
        owner->layout) {
      return std::nullopt;
    }
    Value count = Affine{1};
    for (const Expr extent : owner->shape) count = multiply(count, evaluate(extent));
    return count;
  }

  void check(const Buffer& buffer, Exprs indices, SourceLoc loc) {
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Value index = evaluate(indices[axis]);
      const Value extent = index ? extentOf(buffer, axis) : std::nullopt;
      if (!extent || (numberOf(index).value_or(0) >= 0 && numberOf(combine(index, extent, -1)).value_or(-1) < 0))
        continue;
      diagnostics_.warning(loc, "this access is out of bounds: its index reaches ", *index, ", and axis ", axis,
                           " of '", buffer.name, "' has the extent ", *extent);
    }
  }

  /// Also checks the loads that are sure to be evaluated.
  Value evaluate(Expr e) {
    if (const auto* var = e->as<Var>()) return values_.get(var);
    if (const auto literal = literalValue(e)) {
      return *literal >= -INT32_MAX && *literal <= INT32_MAX ? Value(Affine{*literal}) : std::nullopt;
    }
    if (const auto* binary = e->as<Binary>()) return evaluate(*binary);
    if (const auto* load = e->as<Load>()) {
      if (!load->predicate) check(*load->buffer, load->indices, e->loc);
    } else if (const auto* cast = e->as<Cast>()) {
      const Value operand = evaluate(cast->operand);
      if (e->type.isIndex() && cast->operand->type.isIndex()) return operand;
    } else if (const auto* ramp = e->as<Ramp>(); ramp && !e->type.isScalable()) {
      return combine(evaluate(ramp->base), evaluate(ramp->stride), atLast_ ? e->type.lanes - 1 : 0);
    } else if (const auto* select = e->as<Select>()) {
      return choose(select->condition, select->ifTrue, select->ifFalse);
    } else if (const auto* call = e->as<Call>()) {
      if (call->op == Intrinsic::IfThenElse) return choose(call->args[0], call->args[1], call->args[2]);
      if (call->op == Intrinsic::Likely) return evaluate(call->args[0]);
      if (isMath(call->op)) forEachOperand(e, [&](Expr operand) { evaluate(operand); });
    }
    return std::nullopt;
  }

  Value choose(Expr condition, Expr ifTrue, Expr ifFalse) {
    const std::optional<int64_t> holds = numberOf(evaluate(condition));
    return holds ? evaluate(*holds ? ifTrue : ifFalse) : std::nullopt;
  }

  Value evaluate(const Binary& binary) {
    using enum BinaryOp;
    const Value left = evaluate(binary.left);
    const std::optional<int64_t> a = numberOf(left);
    if (binary.op == And || binary.op == Or)
      return a == (binary.op == And) ? evaluate(binary.right) : a ? left : std::nullopt;
    const Value right = evaluate(binary.right);
    if (!left || !right || !binary.left->type.isIndex()) return std::nullopt;
    const std::optional<int64_t> b = numberOf(right);
    if (binary.op == Add || binary.op == Sub) return combine(left, right, binary.op == Add ? 1 : -1);
    if (binary.op == Mul) return multiply(left, right);
    if (a && b > 0 && binary.op == FloorDiv) return Affine{floorDiv(*a, *b)};
    if (a && b > 0 && binary.op == FloorMod) return Affine{floorMod(*a, *b)};
    const std::optional<int64_t> gap = numberOf(combine(left, right, -1));
    if (!gap) return std::nullopt;
    switch (binary.op) {
      case Min: return *gap < 0 ? left : right;
      case Max: return *gap < 0 ? right : left;
      case Equal: return Affine{*gap == 0};
      case NotEqual: return Affine{*gap != 0};
      case Less: return Affine{*gap < 0};
      case LessEqual: return Affine{*gap <= 0};
      case Greater: return Affine{*gap > 0};
      case GreaterEqual: return Affine{*gap >= 0};
      default: return std::nullopt;
    }
  }

  Diagnostics& diagnostics_;
  const bool atLast_;
  VarMap<Value> values_;
  /// The parameter or allocation that a pointer is the data of.
  VarMap<const Buffer*> owners_;
};

}  // namespace

void checkBounds(PassContext& context) {
  // After a jump, which a call that we do not know may be, a loop may never get to its last value.
  const auto mayJump = [](Stmt s) { return s->kind == StmtKind::Jump || (asCall(s, Intrinsic::Opaque)); };
  if (findStmt(context.function.body, mayJump)) return;
  for (const bool atLast : {false, true}) CornerRun(context, atLast).run(context.function.body);
}

}  // namespace tirflat
