#include "passes/loops/operand_order.h"

#include <algorithm>
#include <utility>

#include "tirflat/ir/walk.h"

namespace tirflat {

bool mayWriteMemory(Expr e) {
  const auto writes = [](Expr part) {
    const auto* call = part->as<Call>();
    return call && (call->op == Intrinsic::AtomicAdd ||
                    (infoOf(call->op).family == Family::External && infoOf(call->op).effect == Effect::ChangesState));
  };
  return e->effect == Effect::ChangesState && findNonPlain(e, writes);
}

bool needsSequencing(Expr e) {
  if (e->effect != Effect::ChangesState || (!e->as<Binary>() && !e->as<Call>())) return false;
  const bool isLazy = asBinary(e, BinaryOp::And) || asBinary(e, BinaryOp::Or) || asCall(e, Intrinsic::IfThenElse);
  int impure = 0;
  bool writes = false;
  forEachOperand(e, [&](Expr operand) {
    impure += operand->effect != Effect::Pure;
    writes |= mayWriteMemory(operand);
  });
  return !isLazy && !asCall(e, Intrinsic::ThreadAllReduce) && impure > 1 && writes;
}

bool valueMustComeFirst(const Store& store) {
  const Expr index = store.indices.empty() ? nullptr : store.indices.back();
  return index && index->effect != Effect::Pure && store.value->effect != Effect::Pure &&
         (mayWriteMemory(index) || mayWriteMemory(store.value));
}

Expr sequenced(Builder& build, Expr e) {
  ExprList operands;
  forEachOperand(e, [&](Expr operand) { operands.push_back(operand); });
  Expr& first = *std::ranges::find_if(operands, [](Expr operand) { return operand->effect != Effect::Pure; });
  const Var* var = build.var("earlier", first->type);
  const Expr value = std::exchange(first, var);
  const auto* binary = e->as<Binary>();
  return build.letIn(
      var, value,
      binary ? build.binary(binary->op, operands[0], operands[1]) : build.withArgs(e->cast<Call>(), operands));
}

}  // namespace tirflat
