#include "passes/analysis/dependence.h"

#include "passes/analysis/pointer_use.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

Dependence::Dependence(Body body, Vars threads) : varying_(threads.begin(), threads.end()) {
  // A loop can carry a value back to an earlier statement.
  for (size_t known = 0; known != varying_.size() + leftUnevenly_.size();) {
    known = varying_.size() + leftUnevenly_.size();
    sweep(body, false, nullptr);
  }
}

bool Dependence::isVarying(Expr node) const {
  if (const auto* var = node->as<Var>()) return varying_.contains(var);
  if (const auto* load = node->as<Load>()) return varying_.contains(load->buffer->data);
  const auto* call = node->as<Call>();
  if (!call) return false;
  // Each thread has to make such a call itself, whatever the arguments are.
  return call->op == Intrinsic::AtomicAdd || call->op == Intrinsic::CallExtern || call->op == Intrinsic::CallFunction ||
         call->op == Intrinsic::Opaque;
}

bool Dependence::varies(Expr e) const {
  return e && findExpr(e, [&](Expr node) { return isVarying(node); });
}

bool Dependence::varies(Stmt s) const {
  const auto storesVarying = [&](Stmt inner) {
    return inner->as<Store>() && varying_.contains(inner->cast<Store>().buffer->data);
  };
  return findStmt(only(s), storesVarying) || findExpr(only(s), [&](Expr node) { return isVarying(node); });
}

bool Dependence::diverges(Stmt s) const {
  bool differs = leftUnevenly_.contains(s);
  forEachExpr(s, [&](Expr e) { differs = differs || varies(e); });
  return differs;
}

void Dependence::markMemory(const Var* data) {
  if (private_.contains(data)) varying_.insert(data);
}

void Dependence::sweep(Body body, bool diverged, Stmt loop) {
  for (const Stmt s : body) sweep(s, diverged, loop);
}

void Dependence::sweep(Stmt s, bool diverged, Stmt loop) {
  forEachExpr(s, [&](Expr e) {
    if (e->effect != Effect::ChangesState) return;
    walk(e, [&](Expr node) {
      if (const auto* call = node->as<Call>()) sweepCall(*call, diverged);
    });
  });
  if (const auto* let = s->as<Let>()) {
    // What is stored through a second pointer is not followed.
    if (let->var->type.isHandle()) markMemory(baseOf(let->value));
    if (varies(let->value) || (diverged && !isSafeAnywhere(let->value))) varying_.insert(let->var);
  } else if (const auto* allocate = s->as<Allocate>()) {
    const MemoryKind kind = allocate->buffer->scope().kind;
    if (kind != MemoryKind::Shared && allocate->contents.empty()) private_.insert(allocate->buffer->data);
  } else if (const auto* store = s->as<Store>()) {
    const Var* data = store->buffer->data;
    if (private_.contains(data) && !varying_.contains(data) && (diverged || varies(s))) varying_.insert(data);
  } else if (const auto* jump = s->as<Jump>()) {
    if (diverged && loop && jump->jumpKind != JumpKind::Return) leftUnevenly_.insert(loop);
  } else if (s->as<If>() || s->as<For>() || s->as<While>()) {
    const bool splits = diverges(s);
    if (splits && s->as<For>()) varying_.insert(s->cast<For>().var);
    forEachBody(s, [&](Body body) { sweep(body, diverged || splits, s->as<If>() ? loop : s); });
  } else {
    forEachBody(s, [&](Body body) { sweep(body, diverged, loop); });
  }
}

void Dependence::sweepCall(const Call& call, bool diverged) {
  if (isAddress(call) || !(diverged || varies(&call))) return;
  forEachPointerUse(call, [&](const PointerUse& use) {
    if (use.writes) markMemory(baseOf(use.pointer));
  });
  if (call.op != Intrinsic::ThreadAllReduce) return;
  for (const Expr result : AllReduce::of(call).results) {
    markMemory(result->as<Load>() ? result->cast<Load>().buffer->data : baseOf(result));
  }
}

bool isSafeAnywhere(Expr e) {
  const auto mayTrap = [](Expr node) {
    const auto* division = node->as<Binary>();
    return division && division->op >= BinaryOp::Div && division->op <= BinaryOp::FloorMod &&
           !division->type.isFloat() && literalValue(division->right).value_or(0) == 0;
  };
  return e->effect == Effect::Pure && !findExpr(e, mayTrap);
}

bool isWarpBarrier(Stmt s) {
  const Call* call = asCall(s);
  const auto* scope = call && call->op == Intrinsic::StorageSync ? call->args[0]->as<StringImm>() : nullptr;
  return scope && scope->value == "warp";
}

bool isBlockBarrier(Stmt s) { return asCall(s) && asCall(s)->op == Intrinsic::StorageSync && !isWarpBarrier(s); }

}  // namespace tirflat
