// The pieces of each kind of vector expression.

#include "passes/loops/vector_splitter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::loops {
namespace {

bool worksOnPairs(Expr e) {
  const auto* binary = e->as<Binary>();
  return binary && e->type.isFloat() && e->type.bits == 16 &&
         (binary->op <= BinaryOp::Mul || binary->op == BinaryOp::Min || binary->op == BinaryOp::Max);
}

}  // namespace

VectorSplitter::Pieces VectorSplitter::split(Expr e) {
  if (!e->type.isScalar()) return splitNode(e);
  Pieces pieces;
  pieces.add(apply(e));
  return pieces;
}

VectorSplitter::Pieces VectorSplitter::splitNode(Expr e) {
  if (e->type.isScalable()) fail(e->loc, "a scalable vector has no fixed number of lanes to split; use a fixed width");
  build.loc = e->loc;
  Pieces result;
  switch (e->kind) {
    case ExprKind::Var: {
      const auto found = vectorLets_.find(&e->cast<Var>());
      if (found != vectorLets_.end()) return found->second;
      result.add(e);
      return result;
    }
    case ExprKind::Load: return splitLoad(e->cast<Load>());
    case ExprKind::Ramp: {
      const Expr base = shared(e->cast<Ramp>().base, Effect::ReadsMemory);
      const Expr stride = shared(e->cast<Ramp>().stride, Effect::Pure);
      for (int64_t i = 0; i < e->type.lanes; ++i) {
        result.add(build.add(base, build.mul(stride, build.constant(i, stride->type))));
      }
      return result;
    }
    case ExprKind::Broadcast: {
      const Expr value = shared(e->cast<Broadcast>().value, Effect::Pure);
      while (result.lanes < e->type.lanes) result.add(value);
      return result;
    }
    case ExprKind::Shuffle: return splitShuffle(e->cast<Shuffle>());
    case ExprKind::LetIn: {
      const auto& let = e->cast<LetIn>();
      Pieces value = bindAll(split(let.value), let.var->name);
      if (let.var->type.isScalar()) replace(let.var, value.values[0]);
      vectorLets_[let.var] = std::move(value);
      return split(let.body);
    }
    case ExprKind::Select: {
      const auto& select = e->cast<Select>();
      const bool picksOneSide = select.condition->type.isScalar() && e->effect != Effect::ChangesState;
      return picksOneSide ? splitChoice(select.condition, select.ifTrue, select.ifFalse) : splitLanewise(e);
    }
    case ExprKind::Call: return splitCall(e->cast<Call>());
    default: return splitLanewise(e);
  }
}

Expr VectorSplitter::shared(Expr scalar, Effect harmless) {
  scalar = apply(scalar);
  return scalar->effect <= harmless && scalar->type.isInteger() ? scalar : bind(scalar);
}

VectorSplitter::Pieces VectorSplitter::splitLanewise(Expr e) {
  std::vector<Pieces> operands;
  forEachOperand(e, [&](Expr operand) {
    operands.push_back(split(operand->type.isScalar() ? build.broadcast(operand, e->type.lanes) : operand));
    // Every operand is evaluated, in order, although C's `?:`, `&&` and `||` would skip one.
    if (e->effect == Effect::ChangesState && !e->as<Call>() && operand->effect != Effect::Pure) {
      operands.back() = bindAll(std::move(operands.back()));
    }
  });
  Pieces result;
  while (result.lanes < e->type.lanes) {
    const int count = inKernel_ && worksOnPairs(e) && e->type.lanes - result.lanes > 1 ? 2 : 1;
    ExprList parts;
    for (Pieces& operand : operands) parts.push_back(take(operand, result.lanes, count));
    result.add(withOperands(e, parts));
  }
  return result;
}

Expr VectorSplitter::withOperands(Expr e, Exprs operands) {
  build.loc = e->loc;
  if (const auto* unary = e->as<Unary>()) return build.unary(unary->op, operands[0]);
  if (const auto* binary = e->as<Binary>()) return build.binary(binary->op, operands[0], operands[1]);
  if (e->kind == ExprKind::Cast) return build.cast(e->type.element(), operands[0]);
  if (e->kind == ExprKind::Select) return build.select(operands[0], operands[1], operands[2]);
  return build.call(e->cast<Call>().op, operands, e->type.element());
}

VectorSplitter::Pieces VectorSplitter::splitShuffle(const Shuffle& shuffle) {
  Pieces all;
  for (const Expr vector : shuffle.vectors) {
    for (const Expr piece : split(vector).values) all.add(piece);
  }
  ExprList indices(shuffle.indices);
  bool isJoin = indices.size() == static_cast<size_t>(all.lanes);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t lane = analyzer.constantValue(indices[i]).value_or(-1);
    if (lane < 0 || lane >= all.lanes) fail(indices[i]->loc, "a shuffle's index must be a constant below ", all.lanes);
    isJoin &= lane == static_cast<int64_t>(i);
    indices[i] = build.integer(lane);
  }
  if (isJoin) return all;
  Pieces result;
  std::vector<bool> seen(all.values.size());
  for (const Expr index : indices) {
    const size_t piece = all.pieceAt(static_cast<int>(*literalValue(index)));
    if (seen[piece]) all.values[piece] = bind(all.values[piece]);
    seen[piece] = true;
  }
  for (const Expr index : indices) result.add(take(all, static_cast<int>(*literalValue(index)), 1));
  return result;
}

VectorSplitter::Pieces VectorSplitter::splitChoice(Expr original, Expr ifTrue, Expr ifFalse) {
  Expr condition = apply(original);
  if (condition->effect != Effect::Pure) condition = bind(condition);
  const Expr outer = guard_;
  const Expr guards[] = {build.both(outer, condition), build.both(outer, build.negation(condition))};
  Pieces branches[2];
  for (const int i : {0, 1}) {
    guard_ = guards[i];
    branches[i] = split(i == 0 ? ifTrue : ifFalse);
  }
  const Pieces& coarser = branches[branches[1].values.size() < branches[0].values.size()];
  guard_ = outer;
  if (coarser.values.size() > 1) condition = bind(condition, "taken");
  Pieces result;
  for (size_t piece = 0; piece < coarser.values.size(); ++piece) {
    Expr parts[2];
    for (const int i : {0, 1}) {
      guard_ = guards[i];
      parts[i] = take(branches[i], result.lanes, coarser.values[piece]->type.lanes);
    }
    result.add(build.call(Intrinsic::IfThenElse, {condition, parts[0], parts[1]}, parts[0]->type));
  }
  guard_ = outer;
  return result;
}

VectorSplitter::Pieces VectorSplitter::splitCall(const Call& call) {
  const Exprs args = call.args;
  switch (call.op) {
    case Intrinsic::IfThenElse:
      if (!args[0]->type.isScalar()) fail(call.loc, "T.if_then_else needs a scalar condition; use T.Select");
      return splitChoice(args[0], args[1], args[2]);
    case Intrinsic::Likely:
    case Intrinsic::ThreadInvariant: return split(args[0]);
    case Intrinsic::Undef: return split(build.constant(0, call.type));
    case Intrinsic::VectorLow: return split(lanesOf(args, 0, call.type.lanes));
    case Intrinsic::VectorHigh: return split(lanesOf(args, args[0]->type.lanes - call.type.lanes, call.type.lanes));
    case Intrinsic::VectorCombine: return split(lanesOf(args, 0, call.type.lanes));
    case Intrinsic::Reinterpret:
      if (args[0]->type == call.type) return split(args[0]);
      return args[0]->type.lanes == call.type.lanes ? splitLanewise(&call) : regroupBits(call);
    case Intrinsic::Dp4a:
      return inKernel_ && call.type.isInteger() && call.type.bits == kRegisterBits ? keepWhole(call)
                                                                                   : expandDotProduct(call);
    default: return isLanewise(call.op) || isWarpShuffle(call.op) ? splitLanewise(&call) : keepWhole(call);
  }
}

Expr VectorSplitter::lanesOf(Exprs vectors, int first, int count) {
  ExprList indices;
  for (int i = 0; i < count; ++i) indices.push_back(build.integer(first + i));
  return build.shuffle(vectors, indices);
}

VectorSplitter::Pieces VectorSplitter::keepWhole(const Call& call) {
  ExprList arguments;
  for (const Expr argument : call.args) {
    Pieces pieces = split(argument);
    arguments.push_back(take(pieces, 0, pieces.lanes));
  }
  Pieces result;
  const Expr whole = build.withArgs(call, arguments);
  result.add(call.type.isScalar() ? whole : bind(whole));
  return result;
}

VectorSplitter::Pieces VectorSplitter::expandDotProduct(const Call& call) {
  const auto bytesOf = [&](Expr word) {
    return split(build.call(Intrinsic::Reinterpret, {word}, {word->type.code, 8, 4}));
  };
  Pieces left = bytesOf(call.args[0]);
  Pieces right = bytesOf(call.args[1]);
  Pieces result = split(call.args.size() > 2 ? build.convert(call.args[2], call.type) : build.constant(0, call.type));
  for (int i = 0; i < left.lanes; ++i) {
    const Expr product =
        build.mul(build.convert(take(left, i, 1), call.type), build.convert(take(right, i, 1), call.type));
    result.values[0] = build.add(result.values[0], product);
  }
  return result;
}

VectorSplitter::Pieces VectorSplitter::regroupBits(const Call& call) {
  const DType from = call.args[0]->type.element();
  const DType to = call.type.element();
  if (inKernel_ && call.type.totalBits() == kRegisterBits) return keepWhole(call);
  const auto as = [&](DType type, Expr e) {
    return e->type == type ? e : build.call(Intrinsic::Reinterpret, {e}, type);
  };
  const auto unsignedOf = [](DType type) { return type.bits == 1 ? DType::Int(1) : DType::UInt(type.bits); };
  const DType work = DType::UInt(std::max<int>({from.bits, to.bits, kRegisterBits}));
  Pieces source = split(call.args[0]);
  if (to.bits < from.bits) source = bindAll(std::move(source));
  Pieces result;
  for (int first = 0; first < call.type.totalBits(); first += to.bits) {
    Expr bits = nullptr;
    for (int at = first; at < first + to.bits; at += from.bits) {
      Expr part = build.cast(work, as(unsignedOf(from), take(source, at / from.bits, 1)));
      if (from.bits == 1) part = build.fold(BinaryOp::BitAnd, part, 1);
      if (at % from.bits) part = build.fold(BinaryOp::ShiftRight, part, at % from.bits);
      bits = bits ? build.fold(BinaryOp::BitOr, bits, build.fold(BinaryOp::ShiftLeft, part, at - first)) : part;
    }
    result.add(as(to, build.convert(bits, unsignedOf(to))));
  }
  return result;
}

}  // namespace tirflat::loops
