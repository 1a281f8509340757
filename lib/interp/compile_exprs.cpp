// Expressions, each as one register for each lane of its type.

#include "interp/intrinsics.h"

namespace tirflat::interp {

Value Compiler::value(Expr e) {
  const DType type = e->type;
  if (type.isScalable()) refuse(e->loc, "a scalable vector of type ", type, " cannot be run");
  Value result;
  switch (e->kind) {
    case ExprKind::IntImm: return {constant(wrap(e->cast<IntImm>().value, type))};
    case ExprKind::FloatImm: return {constant(fromReal(e->cast<FloatImm>().value, type))};
    case ExprKind::StringImm:
    case ExprKind::DatumRef: refuse(e->loc, "only a number or a pointer can be computed with");
    case ExprKind::Var: return variable(e->cast<Var>());
    case ExprKind::Unary: {
      const Reg ones = constant(wrap(~uint64_t{0}, type));
      for (Reg lane : value(e->cast<Unary>().operand))
        result.push_back(apply(BinaryOp::BitXor, lane, ones, type, e->loc));
      break;
    }
    case ExprKind::Binary: return binary(e->cast<Binary>());
    case ExprKind::Cast: {
      const Expr operand = e->cast<Cast>().operand;
      for (Reg lane : value(operand)) result.push_back(cast(lane, operand->type, type, e->loc));
      break;
    }
    case ExprKind::Select: {
      const auto& node = e->cast<Select>();
      const Value condition = value(node.condition);
      const Value ifTrue = value(node.ifTrue);
      const Value ifFalse = value(node.ifFalse);
      for (int i = 0; i < type.lanes; ++i)
        result.push_back(select(condition[i % condition.size()], ifTrue[i], ifFalse[i]));
      break;
    }
    case ExprKind::Load: return load(e->cast<Load>());
    case ExprKind::Ramp: {
      result.push_back(scalar(e->cast<Ramp>().base));
      const Reg stride = scalar(e->cast<Ramp>().stride);
      const Overflow overflow = overflowIn(e);
      for (int i = 1; i < type.lanes; ++i) {
        result.push_back(apply(BinaryOp::Add, result.back(), stride, type, e->loc, overflow));
      }
      break;
    }
    case ExprKind::Broadcast: {
      const Value once = value(e->cast<Broadcast>().value);
      for (int i = 0; i < type.lanes; ++i) result.push_back(once[i % once.size()]);
      break;
    }
    case ExprKind::Shuffle: return shuffle(e->cast<Shuffle>());
    case ExprKind::LetIn: {
      const auto& node = e->cast<LetIn>();
      const std::span<const Reg> outer = frame_->vars.get(node.var);
      define(node.var, value(node.value));
      frame_->data.bindValue(node.var, node.value);
      result = value(node.body);
      frame_->vars[node.var] = outer;
      break;
    }
    case ExprKind::Call: return compileCall(*this, e->cast<Call>());
  }
  return result;
}

Reg Compiler::scalar(Expr e) {
  const Value lanes = value(e);
  if (lanes.size() != 1) refuse(e->loc, "a scalar is needed here, not a value of type ", e->type);
  return lanes[0];
}

Value Compiler::variable(const Var& var) {
  const std::span<const Reg> regs = frame_->vars.get(&var);
  if (regs.empty())
    refuse(var.loc, "'", var.name, "' is given no value",
           frame_ == &entry_ && !var.type.isHandle() ? concat("; pass --arg ", var.name, "=NUMBER") : "");
  if (Memory* memory = frame_->origins.get(&var); memory && kernel_ && memory->id <= kernel_->firstMemory) {
    const std::vector<const For*>& open = kernel_->virtualThreads;
    std::vector<const For*>& common =
        memory->virtualThreads ? *memory->virtualThreads : memory->virtualThreads.emplace(open);
    common.erase(std::mismatch(common.begin(), common.end(), open.begin(), open.end()).first, common.end());
  }
  return Value(regs);
}

Value Compiler::binary(const Binary& node) {
  const Value left = value(node.left);
  if (node.type.isScalar() && (node.op == BinaryOp::And || node.op == BinaryOp::Or)) {
    const auto decided = [&] { return left; };
    const auto right = [&] { return value(node.right); };
    return node.op == BinaryOp::And ? choose(left[0], right, decided) : choose(left[0], decided, right);
  }
  const Value right = value(node.right);
  const Overflow overflow = overflowIn(&node);
  Value result;
  for (size_t i = 0; i < left.size(); ++i)
    result.push_back(apply(node.op, left[i], right[i], node.left->type, node.loc, overflow));
  return result;
}

Value Compiler::shuffle(const Shuffle& node) {
  Value joined;
  for (Expr vector : node.vectors) joined.append(value(vector));
  const std::span<const Reg> lanes = keep<Reg>(joined);
  Axes axes = 0;
  for (Reg lane : lanes) axes |= lane.axes;
  const auto pick = [lanes, at = where(node.loc)](Machine& m, Lane lane, Word which) {
    if (static_cast<size_t>(which) >= lanes.size())
      m.fault(at, lane, "T.Shuffle picks lane ", which, " of ", lanes.size());
    return m.column(lanes[which])[lane];
  };
  Value result;
  for (Expr which : node.indices) result.push_back(mapAlong(axes, pick, scalar(which)));
  return result;
}

Value Compiler::choose(Reg condition, FunctionRef<Value()> ifTrue, FunctionRef<Value()> ifFalse) {
  Value first;
  Value second;
  const Code computeFirst = capture([&] { first = ifTrue(); });
  const Code computeSecond = capture([&] { second = ifFalse(); });
  branch(condition, computeFirst, computeSecond);
  Value result;
  for (size_t i = 0; i < first.size(); ++i) result.push_back(select(condition, first[i], second[i]));
  return result;
}

void Compiler::branch(Reg condition, Code ifTrue, Code ifFalse) {
  if (condition.axes == 0) {
    return emit([=](Machine& m) { m.run(*condition.slot != 0 ? ifTrue : ifFalse); });
  }
  emit([=](Machine& m) {
    for (const bool side : {true, false}) {
      const Code code = side ? ifTrue : ifFalse;
      if (code.empty()) continue;
      const Column truth = m.column(condition);
      if (Mask mask(m); mask.keep([&](Lane lane) { return (truth[lane] != 0) == side; })) m.run(code);
    }
  });
}

}  // namespace tirflat::interp
