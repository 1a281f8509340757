// Expressions, each as one register for each lane of its type.

#include "interp/intrinsics.h"
#include "interp/profiler.h"

namespace tirflat::interp {

Value Compiler::value(Expr e) {
  const DType type = e->type;
  if (type.isScalable()) refuse(e->loc, "a scalable vector of type ", type, " cannot be run");
  Value result;
  switch (e->kind) {
    case ExprKind::IntImm:
    case ExprKind::FloatImm: {
      const Word word =
          e->as<IntImm>() ? wrap(e->cast<IntImm>().value, type) : fromReal(e->cast<FloatImm>().value, type);
      if (!machine_.isNumber(word)) refuse(e->loc, "this 64-bit number cannot be told from data");
      return {constant(mode().domain && type.isFloat() ? mode().domain->literal(word, type) : word)};
    }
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
      const Expr source = e->cast<Cast>().operand;
      for (Reg lane : value(source)) result.push_back(cast(lane, source->type, type, e->loc));
      break;
    }
    case ExprKind::Select: {
      const auto& node = e->cast<Select>();
      const Value condition = value(node.condition);
      const Value ifTrue = value(node.ifTrue);
      const Value ifFalse = value(node.ifFalse);
      for (int i = 0; i < type.lanes; ++i)
        result.push_back(select(condition[i % condition.size()], ifTrue[i], ifFalse[i], type));
      break;
    }
    case ExprKind::Load: return load(e->cast<Load>());
    case ExprKind::Ramp: {
      result.push_back(operand(e->cast<Ramp>().base));
      const Reg stride = operand(e->cast<Ramp>().stride);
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
    case ExprKind::Call: {
      const auto& node = e->cast<Call>();
      for (const MemoryOperand& memory : memoryOperands(node)) {
        const Expr place = node.args[memory.pointer];
        const Var* base = place->as<Load>() ? place->cast<Load>().buffer->data : baseOf(place);
        if (writes(memory.mode)) noteUse(base ? frame_->origins.get(base) : nullptr, true);
      }
      return compileCall(*this, node);
    }
  }
  return result;
}

Reg Compiler::claim(Expr e) {
  const Override quiet(inClaim_, true);
  return scalar(e);
}

Reg Compiler::operand(Expr e) {
  const Value lanes = value(e);
  if (lanes.size() != 1) refuse(e->loc, "a scalar is needed here, not a value of type ", e->type);
  return lanes[0];
}

Value Compiler::variable(const Var& var) {
  const std::span<const Reg> regs = frame_->vars.get(&var);
  if (regs.empty())
    refuse(var.loc, "'", var.name, "' is given no value",
           frame_ == &entry_ && !var.type.isHandle() ? concat("; pass --arg ", var.name, "=NUMBER") : "");
  Memory* memory = frame_->origins.get(&var);
  noteUse(memory, false);
  if (memory && kernel_ && memory->id <= kernel_->firstMemory) {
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
    const auto decided = [&] { return Value{constant(node.op == BinaryOp::Or ? 1 : 0)}; };
    const auto right = [&] { return value(node.right); };
    return node.op == BinaryOp::And ? choose(&node, left[0], right, decided) : choose(&node, left[0], decided, right);
  }
  const Value right = value(node.right);
  const Overflow overflow = overflowIn(&node);
  if (node.type.isFloat()) countFlops(*this, node.type.lanes);
  Value result;
  for (size_t i = 0; i < left.size(); ++i) {
    result.push_back(apply(node.op, left[i], right[i], node.left->type, node.loc, overflow));
    decide(node, left[i], right[i], result[i]);
  }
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
  for (Reg& lane : result) lane.isData = true;
  return result;
}

Value Compiler::choose(Expr choice, Reg condition, FunctionRef<Value()> ifTrue, FunctionRef<Value()> ifFalse) {
  Value first;
  Value second;
  const Code computeFirst = capture([&] { first = ifTrue(); });
  const Code computeSecond = capture([&] { second = ifFalse(); });
  // The truth of an `and` or an `or` may be unset, as any value may. Neither side runs then.
  const bool isPure = choice->effect != Effect::ChangesState;
  const bool passesUnset = isPure && condition.isData && choice->as<Binary>();
  if (passesUnset || (isPure && condition.isData && mode().domain)) {
    for (const bool side : {true, false}) {
      const auto mayTake = [side, passesUnset, loc = choice->loc](Machine& m, Lane, Word truth) -> Word {
        if (isUnset(truth) && !passesUnset) m.requireNumber(truth, loc);
        return !isUnset(truth) && (isAbstract(truth) || (truth != 0) == side);
      };
      branch(mapAlong(0, mayTake, condition), side ? computeFirst : computeSecond, {});
    }
  } else {
    branch(number(condition, choice->loc), computeFirst, computeSecond);
  }
  Value result;
  for (size_t i = 0; i < first.size(); ++i) result.push_back(select(condition, first[i], second[i], choice->type));
  return result;
}

void Compiler::decide(const Binary& node, Reg left, Reg right, Reg result) {
  const bool chooses = node.op == BinaryOp::Min || node.op == BinaryOp::Max;
  const DType type = node.left->type.element();
  const bool isLogic = type.isBool() && node.op >= BinaryOp::And;
  if (!mode().covers || inClaim_ || !result.isData || type.isHandle() || !(chooses || isLogic || isComparison(node.op)))
    return;
  machine_.findings.decisions.push_back({node.loc, chooses});
  emit([=, which = machine_.findings.decisions.size() - 1](Machine& m) {
    Decision& decision = m.findings.decisions[which];
    for (Lane lane : m.active()) {
      if (decision.taken[0] && decision.taken[1]) return;
      const Word a = m.column(left)[lane];
      const Word b = m.column(right)[lane];
      // No ordinary data gets past the value that a reduction starts from.
      if (!m.isNumber(a) || !m.isNumber(b) || isExtreme(a, type) || isExtreme(b, type)) continue;
      const Word outcome = m.column(result)[lane];
      if (!chooses || a != b) decision.taken[chooses ? outcome == a : outcome != 0] = true;
      const auto real = [&](Word word) { return toReal(convert(word, type, kFloat64), kFloat64); };
      if (!isLogic) decision.nearest = std::min(decision.nearest, std::fabs(real(a) - real(b)));
    }
  });
}

void Compiler::branch(Reg condition, Code ifTrue, Code ifFalse) {
  if (condition.axes == 0) {
    return emit([=](Machine& m) { m.run(m[condition] != 0 ? ifTrue : ifFalse); });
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
