// All threads of a block must reach a barrier or an all-reduce, so a divergent branch is split around it:
//
//   if tx < n:                     if tx < n:
//       S[tx] = A[tx]                  S[tx] = A[tx]
//       barrier               =>   barrier
//       B[tx] = S[0]               if tx < n:
//                                      B[tx] = S[0]
//
// A loop that threads run unequally often becomes one that all run, around such a branch. Where its length comes from
// memory, the threads agree on it by an all-reduce.

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/guard_pusher.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

Stmt findCollective(Body body) {
  return findStmt(body, [](Stmt s) { return isBlockBarrier(s) || (asCall(s, Intrinsic::ThreadAllReduce)); });
}

class Lifter final : public GuardPusher {
 public:
  Lifter(Builder& build, const Kernel& kernel, Uniformity uniformity)
      : GuardPusher(build, std::move(uniformity)), kernel_(kernel) {}

  Body run() { return pushed(kernel_.body, nullptr); }

 private:
  /// `guard` reads no memory.
  void push(Body body, Expr guard, StmtList& out) override {
    // Definitions leave the branch only if something after a collective can still use them.
    size_t end = body.size();
    while (end > 0 && !findCollective(body.subspan(end - 1, 1))) --end;
    StmtList guarded;
    const auto flush = [&] {
      if (guard && !guarded.empty()) out.push_back(build_.ifThen(guard, guarded));
      if (!guard) out.append(guarded);
      guarded.clear();
    };
    for (size_t i = 0; i < end; ++i) {
      const Stmt& s = body[i];
      build_.loc = s->loc;
      if (const auto* let = s->as<Let>()) {
        lets_.learn(*let);
        if (!isSafeAnywhere(let->value) || !guard) flush();
        out.push_back(guard ? build_.let(let->var, where(guard, let->value)) : s);
      } else if (s->as<Allocate>() || s->as<Declare>()) {
        if (!guard) flush();
        out.push_back(s);
      } else if (findCollective(only(s))) {
        flush();
        liftFrom(s, guard, out);
      } else {
        guarded.push_back(s);
      }
    }
    guarded.append(body.subspan(end));
    flush();
  }

  Expr where(Expr guard, Expr value) {
    if (!guard || isSafeAnywhere(value)) return value;
    if (isPointer(value)) return pointerWhere(guard, value);
    return build_.call(Intrinsic::IfThenElse, {guard, value, build_.constant(0, value->type)});
  }

  /// A pointer keeps its form, so that it can still be followed to its memory.
  Expr pointerWhere(Expr guard, Expr pointer) {
    const auto each = [&](Exprs operands) {
      ExprList guarded;
      for (const Expr operand : operands) guarded.push_back(where(guard, operand));
      return guarded;
    };
    if (const auto* select = pointer->as<Select>())
      return build_.select(where(guard, select->condition), where(guard, select->ifTrue),
                           where(guard, select->ifFalse));
    const auto* call = pointer->as<Call>();
    if (const Load* place = asCall(pointer, Intrinsic::AddressOf) ? call->args[0]->as<Load>() : nullptr)
      return build_.addressOf(place->buffer, each(place->indices));
    if (call && infoOf(call->op).effect != Effect::ChangesState) return build_.withArgs(*call, each(call->args));
    const Expr null = build_.call(Intrinsic::Reinterpret, {build_.integer(0, DType::UInt(64))}, pointer->type);
    return build_.call(Intrinsic::IfThenElse, {guard, pointer, null});
  }

  void liftFrom(Stmt s, Expr guard, StmtList& out) {
    if (const auto* branch = s->as<If>()) return pushThrough(*branch, guard, out);
    if (const auto* loop = s->as<For>(); loop && uniformity_.diverges(s)) return evenOut(*loop, guard, out);
    if (const auto* loop = s->as<For>()) return out.push_back(around(*loop, guard));
    if (const auto* attr = s->as<Attr>()) return out.push_back(around(*attr, guard));
    if (const auto* loop = s->as<While>()) {
      return guard || uniformity_.diverges(s) ? evenOut(*loop, guard, out) : out.push_back(around(*loop, guard));
    }
    if (guard && !isBlockBarrier(s)) return liftAllReduce(*asCall(s), guard, out);
    out.push_back(s);
  }

  Expr hold(Expr condition, Expr guard, StmtList& out) override {
    return build_.define("taken", build_.both(guard, condition), out);
  }

  void evenOut(For loop, Expr guard, StmtList& out) {
    Expr trips = mostTrips(loop);
    const bool isKnown = trips != nullptr;
    Expr own = nullptr;
    if (!isKnown) {
      const auto once = [&](std::string_view role, Expr value) -> Expr {
        return !value || isSafeAnywhere(value)
                   ? value
                   : build_.define(build_.text(loop.var->name, role), where(guard, value), out);
      };
      loop.begin = once("_begin", loop.begin);
      loop.end = once("_end", loop.end);
      loop.step = once("_step", loop.step);
      own = tripCount(build_, loop);
      if (guard) own = build_.call(Intrinsic::IfThenElse, {guard, own, build_.constant(0, own->type)});
      own = build_.define(build_.text(loop.var->name, "_trips"), own, out);
      trips = mostOfAll(own, out);
    }
    const Var* trip = build_.var(build_.text(loop.var->name, "_trip"), loop.var->type);
    const Stmt value = build_.let(loop.var, build_.add(loop.begin, loop.step ? build_.mul(trip, loop.step) : trip));
    StmtList body{value};
    lets_.learn(value->cast<Let>());
    push(loop.body, build_.both(guard, isKnown ? build_.less(loop.var, loop.end) : build_.less(trip, own)), body);
    out.push_back(build_.loop(trip, trips, body));
  }

  void evenOut(While loop, Expr guard, StmtList& out) {
    const Load* running = build_.defineCell("running", kBool, out);
    out.push_back(build_.store(running, guard ? guard : build_.boolean(true)));
    StmtList body;
    const Expr goesOn = build_.define("goes_on", build_.both(running, loop.condition), body);
    body.push_back(build_.store(running, goesOn));
    Jump leave;
    leave.jumpKind = JumpKind::Break;
    const Expr any = mostOfAll(build_.cast(kInt32, goesOn), body);
    body.push_back(build_.ifThen(build_.equals(any, 0), {build_.stmt(leave)}));
    push(loop.body, goesOn, body);
    loop.condition = build_.boolean(true);
    loop.body = build_.list(body);
    out.push_back(build_.stmt(loop));
  }

  /// The largest value in the block, or 0.
  Expr mostOfAll(Expr value, StmtList& out) {
    const Var* left = build_.var("x", value->type);
    const Var* right = build_.var("y", value->type);
    const Reducer maximum{build_.list({left}), build_.list({right}),
                          build_.list({build_.binary(BinaryOp::Max, left, right)}),
                          build_.list({build_.constant(0, value->type)})};
    const Expr total = build_.defineCell("total", value->type, out);
    ExprList threads;
    for (const Var* thread : kernel_.threadVars()) threads.push_back(thread);
    out.push_back(AllReduce{{&value, 1}, build_.boolean(true), {&total, 1}, threads}.make(build_, maximum));
    return build_.define("most", build_.call(Intrinsic::ThreadInvariant, {total}), out);
  }

  /// The most iterations that any thread runs. Null if that is not known.
  Expr mostTrips(const For& loop) {
    const Expr extent = lets_(tripCount(build_, loop));
    if (!isSafeAnywhere(extent)) return nullptr;
    Analyzer analyzer(build_);
    for (const Launch& launch : kernel_.launches) analyzer.bindRange(launch.var, build_.integer(0), launch.extent);
    const std::optional<IndexRange> range = analyzer.range(analyzer.linear(extent), kernel_.threadVars());
    const Expr most = range ? analyzer.expr(range->highest, loop.var->type) : nullptr;
    return uniformity_.isDivergent(most) ? nullptr : most;
  }

  /// The threads outside the branch take part with the identity, and drop the result.
  void liftAllReduce(const Call& call, Expr guard, StmtList& out) {
    AllReduce reduce = AllReduce::of(call);
    ExprList args(call.args);
    StmtList copies;
    const size_t count = reduce.values.size();
    args[count + 1] = build_.both(guard, reduce.condition);
    for (size_t i = 0; i < count; ++i) {
      args[count + 2 + i] = build_.defineCell("total", reduce.values[i]->type, out);
      storeResult(build_, reduce.results[i], args[count + 2 + i], copies);
    }
    out.push_back(build_.evaluate(build_.withArgs(call, args)));
    out.push_back(build_.ifThen(guard, copies));
  }

  const Kernel& kernel_;
  LetInliner lets_{build_};
};

/// A thread may not jump past a barrier that others wait at.
class ExitGuarder final : public Rewriter {
 public:
  ExitGuarder(Builder& build, const Uniformity& uniformity) : Rewriter(build), uniformity_(uniformity) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }
  void rewriteStmt(Stmt s, StmtList& out) override {
    const bool isUneven = uniformity_.isLeftUnevenly(s) && findCollective(only(s));
    isUneven ? out.append(guardExits(build, descend(s))) : out.push_back(descend(s));
  }

  const Uniformity& uniformity_;
};

}  // namespace

Body liftCollectives(Builder& build, Kernel kernel) {
  if (!findCollective(kernel.body)) return kernel.body;
  Uniformity uniformity(kernel);
  const Body guarded = ExitGuarder(build, uniformity).apply(kernel.body);
  if (guarded.data() == kernel.body.data()) return Lifter(build, kernel, std::move(uniformity)).run();
  kernel.body = guarded;
  return liftCollectives(build, kernel);
}

}  // namespace tirflat
