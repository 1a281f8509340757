#include "tirflat/analysis/uniformity.h"

#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

VarList threadsOf(Body body) {
  VarList threads;
  walkStmts(body, [&](Stmt s) {
    if (const auto* loop = s->as<For>(); loop && isPerThread(*loop)) threads.push_back(loop->var);
  });
  return threads;
}

bool hasSafeBounds(const For& loop) {
  return isSafeAnywhere(loop.begin) && isSafeAnywhere(loop.end) && (!loop.step || isSafeAnywhere(loop.step));
}

/// `sum < 0` in the same form, without the `divergent` variables.
std::optional<Linear> uniformNegative(Analyzer& analyzer, const Linear& sum, Vars divergent) {
  if (sum.overflowed) return std::nullopt;
  Linear fixed;
  Linear moving(sum.constant);
  for (const Term& term : sum.terms) {
    (analyzer.dependsOn(Linear(term.atom), divergent) ? moving : fixed).add(term.atom, term.coefficient);
  }
  if (moving.isConstant()) return sum;
  if (analyzer.provesNonNegative(sum)) return 0;
  if (analyzer.provesLess(sum, 0)) return -1;
  // The fixed part steps by `period`, so it cannot stop within a shorter stretch that lies between two steps.
  const Interval stretch = analyzer.bounds(moving);
  const int64_t period = analyzer.knownFactor(fixed);
  if (!stretch.finite() || period == 0 || floorDiv(stretch.lo, period) != floorDiv(stretch.hi, period)) {
    return std::nullopt;
  }
  return fixed + stretch.lo;
}

Expr uniformComparison(Builder& build, Analyzer& analyzer, const Binary& comparison, Vars divergent,
                       FunctionRef<Linear(Linear)> change) {
  Linear difference = change(analyzer.linear(comparison.left) - analyzer.linear(comparison.right));
  BinaryOp op = comparison.op;
  if (op == BinaryOp::Equal || op == BinaryOp::NotEqual) {
    if (difference.overflowed || analyzer.dependsOn(difference, divergent)) return nullptr;
  } else {
    if (op == BinaryOp::Greater || op == BinaryOp::GreaterEqual) difference = difference * -1;
    if (op == BinaryOp::LessEqual || op == BinaryOp::GreaterEqual) difference = difference - 1;
    const auto uniform = uniformNegative(analyzer, difference, divergent);
    if (!uniform) return nullptr;
    difference = *uniform;
    op = BinaryOp::Less;
  }
  const Expr left = analyzer.expr(difference - difference.constant, comparison.left->type);
  return analyzer.simplify(build.fold(op, left, build.index(-difference.constant)));
}

}  // namespace

Uniformity::Uniformity(Body body) : Uniformity(body, threadsOf(body)) {}

Uniformity::Uniformity(Body body, Vars threads, Across across) : across_(across) {
  for (const Var* thread : threads) divergent_.insert(thread);
  walkStmts(across == Blocks ? body : Body(), [&](Stmt s) {
    const auto* allocate = s->as<Allocate>();
    if (allocate && allocate->buffer->scope().kind == MemoryKind::Shared) divergent_.insert(allocate->buffer->data);
  });
  // A loop can carry a value back to an earlier statement.
  for (size_t known = 0; known != divergent_.size() + leftUnevenly_.size();) {
    known = divergent_.size() + leftUnevenly_.size();
    sweep(body, false, nullptr);
  }
}

bool Uniformity::isSource(Expr node) const {
  if (const auto* var = node->as<Var>()) return divergent_.contains(var);
  if (const auto* load = node->as<Load>()) return divergent_.contains(load->buffer->data);
  const auto* call = node->as<Call>();
  // Each thread has to make such a call itself, whatever the arguments are.
  const bool isExternal = call && infoOf(call->op).family == Family::External;
  return call && infoOf(call->op).effect == Effect::ChangesState &&
         (isExternal || call->op == Intrinsic::AtomicAdd || call->op == Intrinsic::ElectSync);
}

bool Uniformity::isDivergent(Expr e) const {
  if (e && e->effect != Effect::ChangesState)
    return findVar(e, [&](const Var* var) { return divergent_.contains(var); });
  return e && findExpr(e, [&](Expr node) { return isSource(node); });
}

bool Uniformity::isDivergent(Stmt s) const {
  const auto storesDivergent = [&](Stmt inner) {
    return inner->as<Store>() && divergent_.contains(inner->cast<Store>().buffer->data);
  };
  return findStmt(only(s), storesDivergent) || findExpr(only(s), [&](Expr node) { return isSource(node); });
}

bool Uniformity::diverges(Stmt s) const {
  if (const auto* loop = s->as<For>(); loop && !loop->isThread() && divergent_.contains(loop->var)) return true;
  return leftUnevenly_.contains(s) || findOwnExpr(s, [&](Expr node) { return isSource(node); });
}

void Uniformity::markMemory(Expr pointer) {
  findVar(pointer, [&](const Var* data) {
    if (private_.contains(data)) divergent_.insert(data);
    return false;
  });
}

void Uniformity::sweep(Body body, bool diverged, Stmt loop) {
  for (const Stmt s : body) sweep(s, diverged, loop);
}

void Uniformity::sweep(Stmt s, bool diverged, Stmt loop) {
  forEachExpr(s, [&](Expr e) {
    if (e->effect != Effect::ChangesState) return;
    findNonPlain(e, [&](Expr node) {
      if (const auto* call = node->as<Call>()) sweepCall(*call, diverged);
      return false;
    });
  });
  if (const auto* let = s->as<Let>()) {
    // What is stored through a second pointer is not followed.
    if (let->var->type.isHandle()) markMemory(let->value);
    // The promise says nothing of the threads that do not get here.
    if (across_ == Threads && !diverged && asCall(let->value, Intrinsic::ThreadInvariant)) return;
    if (isDivergent(let->value) || (diverged && !isSafeAnywhere(let->value))) divergent_.insert(let->var);
  } else if (const auto* allocate = s->as<Allocate>()) {
    const MemoryKind kind = allocate->buffer->scope().kind;
    if (kind != MemoryKind::Shared && allocate->contents.empty()) private_.insert(allocate->buffer->data);
  } else if (const auto* realize = s->as<Realize>(); realize && realize->allocates) {
    const Buffer& buffer = *realize->region.buffer;
    const Scope scope = realize->scope.empty() ? buffer.scope() : Scope::named(realize->scope);
    if (scope.kind != MemoryKind::Shared) private_.insert(buffer.data);
  } else if (const auto* bind = s->as<Bind>()) {
    markMemory(bind->source.buffer->data);
    divergent_.insert(bind->view->data);
    for (const Var* var : bind->defines) divergent_.insert(var);
  } else if (const auto* store = s->as<Store>()) {
    const Var* data = store->buffer->data;
    if (private_.contains(data) && !divergent_.contains(data) && (diverged || isDivergent(s))) divergent_.insert(data);
  } else if (const auto* jump = s->as<Jump>()) {
    if (diverged && loop && jump->jumpKind != JumpKind::Return) leftUnevenly_.insert(loop);
  } else if (s->as<If>() || s->as<For>() || s->as<While>()) {
    // As with a let, the threads that do not get here could not work out such bounds.
    const bool splits = diverges(s) || (diverged && s->as<For>() && !hasSafeBounds(s->cast<For>()));
    if (splits && s->as<For>()) divergent_.insert(s->cast<For>().var);
    forEachBody(s, [&](Body body) { sweep(body, diverged || splits, s->as<If>() ? loop : s); });
  } else {
    forEachBody(s, [&](Body body) { sweep(body, diverged, loop); });
  }
}

void Uniformity::sweepCall(const Call& call, bool diverged) {
  for (const MemoryOperand& operand : memoryOperands(call)) {
    if (writes(operand.mode) && (diverged || isDivergent(&call))) markMemory(call.args[operand.pointer]);
  }
}

Expr uniformCondition(Builder& build, Analyzer& analyzer, Expr condition, Vars divergent,
                      FunctionRef<Linear(Linear)> change) {
  const auto uniform = [&](Expr part) { return uniformCondition(build, analyzer, part, divergent, change); };

  if (const Call* hint = asCall(condition, Intrinsic::Likely)) return uniform(hint->args[0]);
  if (const auto* unary = condition->as<Unary>(); unary && unary->op == UnaryOp::Not) {
    const Expr operand = uniform(unary->operand);
    return operand ? build.negation(operand) : nullptr;
  }
  const auto* binary = condition->as<Binary>();
  if (binary && (binary->op == BinaryOp::And || binary->op == BinaryOp::Or)) {
    const Expr left = uniform(binary->left);
    const Expr right = uniform(binary->right);
    return left && right ? build.fold(binary->op, left, right) : nullptr;
  }
  if (binary && isComparison(binary->op) && binary->left->type.isIndex()) {
    return uniformComparison(build, analyzer, *binary, divergent, change);
  }
  return analyzer.dependsOn(condition, divergent) ? nullptr : condition;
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

bool isBlockBarrier(Stmt s) { return asCall(s, Intrinsic::StorageSync) && !isWarpBarrier(s); }

}  // namespace tirflat
