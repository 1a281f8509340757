// All threads of a block must reach a barrier or an all-reduce, so a branch in which they part is split around it:
//
//   if tx < n:                     if tx < n:
//       S[tx] = A[tx]                  S[tx] = A[tx]
//       barrier               =>   barrier
//       B[tx] = S[0]               if tx < n:
//                                      B[tx] = S[0]
//
// A loop that threads run unequally often becomes one that all run, around such a branch. Where only the
// threads know how often, they vote with one more all-reduce, if the kernel has any left to lower.

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/guard_pusher.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

Stmt findCollective(Body body) {
  return findStmt(
      body, [](Stmt s) { return isBlockBarrier(s) || (asCall(s) && asCall(s)->op == Intrinsic::ThreadAllReduce); });
}

class Lifter final : public GuardPusher {
 public:
  Lifter(Builder& build, const Kernel& kernel)
      : GuardPusher(build, kernel.body, kernel.threadVars()), kernel_(kernel) {}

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
        out.push_back(guard && !let->var->type.isHandle() ? build_.let(let->var, where(guard, let->value)) : s);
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
    return build_.call(Intrinsic::IfThenElse, {guard, value, build_.constant(0, value->type)});
  }

  void liftFrom(Stmt s, Expr guard, StmtList& out) {
    if (const auto* branch = s->as<If>()) return pushThrough(*branch, guard, out);
    if (const auto* loop = s->as<For>()) {
      const bool needsGuard = guard && canVote_ && !isSafeAnywhere(tripCount(build_, *loop));
      return needsGuard || uniformity_.diverges(s) ? evenOut(*loop, guard, out) : out.push_back(around(*loop, guard));
    }
    if (const auto* attr = s->as<Attr>()) return out.push_back(around(*attr, guard));
    if (const auto* loop = s->as<While>()) {
      return guard || uniformity_.diverges(s) ? evenOut(*loop, guard, out) : out.push_back(around(*loop, guard));
    }
    if (guard && !isBlockBarrier(s)) return liftAllReduce(*asCall(s), guard, out);
    out.push_back(s);
  }

  Expr hold(Expr condition, Expr guard, StmtList& out) override {
    return named("taken", build_.both(guard, condition), out);
  }

  Expr named(std::string_view name, Expr value, StmtList& out) {
    if (value->as<IntImm>()) return value;
    const Var* var = build_.var(name, value->type);
    out.push_back(build_.let(var, value));
    return var;
  }

  void evenOut(const For& original, Expr guard, StmtList& out) {
    For loop = original;
    Expr trips = mostTrips(loop);
    if (uniformity_.isLeftUnevenly(&original) || (!trips && !canVote_)) refuse(&original);
    if (!trips) {
      loop.begin = named("first", where(guard, loop.begin), out);
      loop.end = named("end", where(guard, loop.end), out);
      const Load* most = ballot(loop.var->type, out);
      vote(most, tripCount(build_, loop), guard, out);
      trips = named("trips", most, out);
    }
    const Var* trip = build_.var(build_.text(loop.var->name, "_trip"), loop.var->type);
    const Stmt value = build_.let(loop.var, build_.add(loop.begin, loop.step ? build_.mul(trip, loop.step) : trip));
    StmtList body{value};
    lets_.learn(value->cast<Let>());
    push(loop.body, build_.both(guard, build_.less(loop.var, loop.end)), body);
    out.push_back(build_.loop(trip, trips, body));
  }

  void evenOut(const While& original, Expr guard, StmtList& out) {
    if (uniformity_.isLeftUnevenly(&original) || !canVote_) refuse(&original);
    const Buffer* goesOn = build_.buffer("goes_on", kBool, {build_.integer(1)}, Scope::named("local"));
    const Load* own = build_.load(goesOn, {build_.integer(0)});
    out.push_back(build_.allocate(goesOn));
    const Load* any = ballot(kInt32, out);
    const auto test = [&](Expr running, StmtList& list) {
      list.push_back(build_.store(goesOn, own->indices, build_.both(running, original.condition)));
      vote(any, build_.integer(1), own, list);
    };
    test(guard, out);
    StmtList body;
    const Expr taken = hold(own, nullptr, body);
    push(original.body, taken, body);
    test(taken, body);
    While loop = original;
    loop.condition = build_.less(build_.integer(0), Expr{any});
    loop.body = build_.list(body);
    out.push_back(build_.stmt(loop));
  }

  /// In shared memory, so that later passes see one value for all threads.
  const Load* ballot(DType type, StmtList& out) {
    const Buffer* buffer = build_.buffer("most", type, {build_.integer(1)}, Scope::named("shared"));
    out.push_back(build_.allocate(buffer));
    return build_.load(buffer, {build_.integer(0)});
  }

  /// Stores the largest value of the threads that pass `guard`, or 0.
  void vote(const Load* most, Expr value, Expr guard, StmtList& out) {
    const DType type = most->type;
    const Var* left = build_.var("x", type);
    const Var* right = build_.var("y", type);
    const Reducer largest{build_.list({left}), build_.list({right}),
                          build_.list({build_.binary(BinaryOp::Max, left, right)}),
                          build_.list({build_.constant(0, type)})};
    const Buffer* votes = build_.buffer("votes", type, {build_.integer(1)}, Scope::named("local"));
    const Expr result = build_.load(votes, most->indices);
    ExprList threads;
    Expr isFirst = build_.boolean(true);
    for (const Var* thread : kernel_.threadVars()) {
      threads.push_back(thread);
      isFirst = build_.both(isFirst, build_.equals(thread, 0));
    }
    const AllReduce all{build_.list({value}), guard ? guard : build_.boolean(true), build_.list({result}),
                        build_.list(threads)};
    const Stmt store = build_.store(most->buffer, most->indices, result);
    out.append(
        StmtList{build_.allocate(votes), all.make(build_, largest), isFirst ? build_.ifThen(isFirst, {store}) : store});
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
      const Buffer* total = build_.buffer("total", reduce.values[i]->type, {build_.integer(1)}, Scope::named("local"));
      out.push_back(build_.allocate(total));
      args[count + 2 + i] = build_.load(total, {build_.integer(0)});
      storeResult(build_, reduce.results[i], args[count + 2 + i], copies);
    }
    out.push_back(build_.evaluate(build_.withArgs(call, args)));
    out.push_back(build_.ifThen(guard, copies));
  }

  [[noreturn]] static void refuse(Stmt loop) {
    Diagnostic error{Severity::Error,
                     loop->loc,
                     "the threads of a block must wait for each other in this loop, but they may run it a different "
                     "number of times; give it the same bounds for all threads, and guard its body",
                     {}};
    error.note(findCollective(only(loop))->loc, "they exchange values here");
    throw InputError(std::move(error));
  }

  const Kernel& kernel_;
  const bool canVote_ = findExpr(kernel_.body, [](Expr e) { return asCall(e, Intrinsic::ThreadAllReduce); });
  LetInliner lets_{build_};
};

}  // namespace

Body liftCollectives(Builder& build, const Kernel& kernel) {
  return findCollective(kernel.body) ? Lifter(build, kernel).run() : kernel.body;
}

}  // namespace tirflat
