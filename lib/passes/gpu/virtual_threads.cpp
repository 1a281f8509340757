// Interleaves virtual threads. What they all do alike is done once, and each gets a part of the local memory:
//
//   v = T.launch_thread("vthread", 2)           L = T.decl_buffer((8,), scope="local")
//   L = T.decl_buffer((4,), scope="local")      for k in range(16):
//   for k in range(16):                    =>       S[tx] = A[k * 32 + tx]
//       S[tx] = A[k * 32 + tx]                      for v in T.unroll(2):
//       L[k % 4] = S[v * 16 + k]                        L[v * 4 + k % 4] = S[v * 16 + k]

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/guard_pusher.h"
#include "passes/utils/launches.h"
#include "passes/utils/multi_buffering.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

constexpr int64_t kMostUnrolledThreads = 16;

/// Lowers one loop over virtual threads, which holds no other. As a rewriter, it restates a part of the body for the
/// current virtual thread.
class Interleaver final : public MultiBuffering, public GuardPusher {
 public:
  /// `lockstep` has the variables of all threads that keep step with these, real and virtual, and their own.
  Interleaver(Builder& build, Analyzer& analyzer, Aliases& aliases, const For& threads, Vars lockstep)
      : MultiBuffering(build, threads.body),
        GuardPusher(build, Uniformity(threads.body, Vars(&threads.var, 1))),
        analyzer_(analyzer),
        aliases_(aliases),
        threads_(threads),
        lockstep_(lockstep),
        acrossAll_(threads.body, lockstep),
        lets_(build),
        allLets_(build) {}

  /// `guard` is still in terms of the virtual thread.
  void push(Body body, Expr guard, StmtList& out) override {
    const size_t outer = repeated_.size();
    for (size_t i = 0; i < body.size(); ++i) {
      const Stmt s = body[i];
      build.loc = s->loc;
      aliases_.note(s);
      if (!definesForOneThread(s)) {
        interleave(s, guard, out);
      } else if (const auto* let = s->as<Let>(); let && ownEffect(s) != Effect::ChangesState) {
        repeated_.push_back(build.let(let->var, held(let->var->name, let->value, guard, out)));
      } else if (s->as<Declare>() && ownEffect(s) == Effect::Pure) {
        repeated_.push_back(s);
      } else {
        wrapWhole(body.subspan(i), guard, out);
        break;
      }
    }
    repeated_.truncate(outer);
  }

 private:
  /// A definition that no array can hold, so that each loop that uses it needs it too.
  bool definesForOneThread(Stmt s) const {
    if (const auto* let = s->as<Let>()) return let->var->type.isHandle() && uniformity_.isDivergent(let->var);
    const auto isItsPointer = [&](Stmt let) {
      return let->as<Let>() && let->cast<Let>().var == definedBuffer(s)->data;
    };
    if (s->as<Declare>() && std::ranges::any_of(repeated_, isItsPointer)) return true;
    return (s->as<Allocate>() || s->as<Declare>()) && uniformity_.diverges(s);
  }

  void interleave(Stmt s, Expr guard, StmtList& out) {
    if (const auto* allocate = s->as<Allocate>()) return out.push_back(widen(*allocate));
    if (s->as<Declare>()) return apply(s, out);
    if (const auto* let = s->as<Let>()) return interleaveLet(*let, guard, out);
    if (isBlockBarrier(s) || isWarpBarrier(s) || (!guard && !uniformity_.isDivergent(s))) return apply(s, out);
    if (const auto* store = s->as<Store>()) return interleaveStore(*store, guard, out);
    if (const Call* call = asCall(s); call && call->op == Intrinsic::AtomicAdd && findExchange(only(s))) {
      const Stmt atomic = build.evaluate(build.withArgs(*call, held("operand", call->args, guard, out)));
      return wrap(only(atomic), guard, out);
    }
    if (const auto* branch = s->as<If>()) return interleaveIf(*branch, guard, out);
    if (const auto* loop = s->as<For>()) return interleaveLoop(*loop, guard, out);
    if (const auto* loop = s->as<While>(); loop && !guard && !uniformity_.diverges(s)) {
      return out.push_back(around(*loop, guard));
    }
    if (const auto* attr = s->as<Attr>(); attr && attr->key != AllReduce::kAttribute && !uniformity_.diverges(s)) {
      return out.push_back(around(*attr, guard));
    }
    wrapWhole(only(s), guard, out);
  }

  void interleaveLoop(const For& original, Expr guard, StmtList& out) {
    const Stmt s = &original;
    const bool diverges = uniformity_.diverges(s);
    if ((diverges || original.loopKind == LoopKind::Vectorized) && !findExchange(only(s)))
      return wrap(only(s), guard, out);
    if (uniformity_.isLeftUnevenly(s)) return wrapWhole(only(s), guard, out);
    For loop = original;
    if (loop.loopKind == LoopKind::Vectorized) loop.loopKind = LoopKind::Serial;
    if (!diverges) return out.push_back(around(loop, guard));

    // All run as many iterations as the longest needs, each under its own guard.
    const Expr first = remember("first", loop.begin, guard, out);
    const Expr trips = remember("trips", tripCount(build, loop), guard, out);
    const Load* end = build.defineCell("most_trips", trips->type, out);
    out.push_back(build.store(end, build.index(0)));
    wrap(StmtList{build.store(end, build.fold(BinaryOp::Max, end, trips))}, guard, out);
    const Var* trip = build.var("trip", trips->type);
    values_[loop.var] = build.convert(build.add(first, loop.step ? build.mul(trip, loop.step) : trip), loop.var->type);
    out.push_back(build.loop(trip, end, pushed(loop.body, build.both(guard, build.less(trip, trips)))));
  }

  void interleaveIf(const If& branch, Expr guard, StmtList& out) {
    const Stmt s = &branch;
    const bool splits = isUniform(branch, guard) || findStmt(only(s), &isBlockBarrier) || findExchange(only(s));
    splits ? pushThrough(branch, guard, out) : wrap(only(s), guard, out);
  }

  Expr hold(Expr condition, Expr guard, StmtList& out) override { return remember("taken", condition, guard, out); }

  void interleaveLet(const Let& let, Expr guard, StmtList& out) {
    allLets_.learn(let);
    if (!uniformity_.isDivergent(let.var)) return apply(&let, out);
    values_[let.var] = lets_.learn(let) ? lets_(let.var) : remember(let.var->name, let.value, guard, out);
  }

  void interleaveStore(const Store& store, Expr guard, StmtList& out) {
    bool hasOwnPlace = guard || uniformity_.isDivergent(store.buffer->data) || uniformity_.isDivergent(store.predicate);
    for (const Expr index : store.indices) hasOwnPlace |= uniformity_.isDivergent(index);
    if (!hasOwnPlace && store.buffer->scope().kind == MemoryKind::Shared) {
      fail(store.loc, "the virtual threads store their own values to one element of '", store.buffer->name,
           "', which belongs to the whole block; index it by '", threads_.var->name, "', or make it local");
    }
    Store last = store;
    const Stmt self = &store;
    // Every thread reads before any of them writes.
    if (findExchange(only(self))) {
      last.indices = held(store.buffer->name, store.indices, guard, out);
      last.value = held(store.buffer->name, store.value, guard, out);
      last.predicate = held(store.buffer->name, store.predicate, guard, out);
    }
    const Stmt s = build.stmt(last);
    wrap(only(s), guard, out);
  }

  /// Where `body` writes what another virtual thread may touch there too. If nowhere, they may run it one by one.
  std::optional<Access> findExchange(Body body) {
    const Accesses accesses(build, aliases_, body, {.lets = &allLets_});
    Dependences dependences(build, analyzer_, aliases_, accesses, lockstep_, &acrossAll_);
    const bool repeats = findStmt<For, While>(body);
    const auto conflicts = [&](const Access& write, const Access& other) {
      if (write.root() && uniformity_.isDivergent(write.root())) return false;  // each has its own part
      // Threads that store to one place at once have no order to keep.
      return (&write != &other || repeats) && dependences.mayConflict(write, other, Vars(&threads_.var, 1));
    };
    if (const Access* write = dependences.findConflict(conflicts)) return *write;
    dependences.assumeArgumentsApart(conflicts);
    return std::nullopt;
  }

  /// Runs statements that cannot be interleaved for one thread after another.
  void wrapWhole(Body body, Expr guard, StmtList& out) {
    if (const std::optional<Access> write = findExchange(body)) {
      fail(write->loc, "virtual threads may exchange values through '", aliases_.nameOf(write->root()),
           "' in code that they run differently; give its loops the same bounds for all, and guard their bodies");
    }
    wrap(body, guard, out);
  }

  void wrap(Body body, Expr guard, StmtList& out) {
    For loop;
    loop.var = build.renew(threads_.var);
    loop.begin = threads_.begin;
    loop.end = threads_.end;
    if (threads_.literalExtent().value_or(INT64_MAX) <= kMostUnrolledThreads) loop.loopKind = LoopKind::Unrolled;
    replace(threads_.var, loop.var);
    StmtList all = repeated_;
    const bool comparesPointers = guard && findExpr(guard, &isPointer);
    comparesPointers ? all.push_back(build.ifThen(guard, body)) : all.append(body);
    loop.body = apply(build.list(all));
    if (!repeated_.empty()) loop.body = instantiate(build, loop.body);
    if (guard && !comparesPointers) loop.body = build.list({build.ifThen(apply(guard), loop.body)});
    out.push_back(build.stmt(loop));
  }

  /// Evaluates `value` here for each thread, and gives an expression that reads it back.
  Expr remember(std::string_view name, Expr value, Expr guard, StmtList& out) {
    const Buffer* values = build.buffer(build.text(name, "_each"), value->type, {threads_.end}, Scope::named("local"));
    out.push_back(build.allocate(values));
    const Stmt store = build.store(values, {threads_.var}, value);
    wrap(only(store), guard, out);
    return build.load(values, {threads_.var});
  }

  /// `e` with what it reads from memory remembered. A pointer keeps its form, so that it can still be followed.
  Expr held(std::string_view name, Expr e, Expr guard, StmtList& out) {
    if (!e || e->effect == Effect::Pure) return e;
    const auto* call = e->as<Call>();
    if (const auto* select = e->as<Select>(); select && isPointer(e)) {
      const Exprs parts = held(name, ExprList{select->condition, select->ifTrue, select->ifFalse}, guard, out);
      return build.select(parts[0], parts[1], parts[2]);
    }
    if (!call || !isPointer(e) || e->effect == Effect::ChangesState) return remember(name, e, guard, out);
    if (const Load* place = call->op == Intrinsic::AddressOf ? call->args[0]->as<Load>() : nullptr)
      return build.addressOf(place->buffer, held(name, place->indices, guard, out));
    if (call->op != Intrinsic::IfThenElse) return build.withArgs(*call, held(name, call->args, guard, out));
    const Expr taken = held(name, call->args[0], guard, out);
    return build.withArgs(*call, ExprList{taken, held(name, call->args[1], build.both(guard, taken), out),
                                          held(name, call->args[2], build.both(guard, build.negation(taken)), out)});
  }

  Exprs held(std::string_view name, Exprs operands, Expr guard, StmtList& out) {
    ExprList values;
    for (const Expr operand : operands) values.push_back(held(name, operand, guard, out));
    return build.list(values);
  }

  Stmt widen(const Allocate& allocate) {
    const Buffer& one = *allocate.buffer;
    if (!uniformity_.isDivergent(one.data)) return &allocate;
    if (!canHaveVersions(allocate)) {
      fail(one.loc, "'", one.name,
           "' needs a version for each virtual thread, so it must be flat, and a whole number of each view's elements");
    }
    return makeVersions(allocate, threads_.end, threads_.var, one.scope());
  }

  Expr rewriteExpr(Expr e) override {
    const auto value = values_.find(e->as<Var>());
    return value == values_.end() ? MultiBuffering::rewriteExpr(e) : apply(value->second);
  }

  Analyzer& analyzer_;
  Aliases& aliases_;
  const For& threads_;
  const Vars lockstep_;
  const Uniformity acrossAll_;
  /// Those that differ between the virtual threads, and all.
  LetInliner lets_, allLets_;
  /// The pointers and views in scope that differ between the threads. Each loop over the threads defines them again.
  StmtList repeated_;
  /// What stands for each let that differs between the threads.
  std::unordered_map<const Var*, Expr> values_;
};

/// Lowers the innermost virtual threads first.
class VirtualThreadLowering final : public ScopedRewriter {
 public:
  explicit VirtualThreadLowering(Builder& build) : ScopedRewriter(build), aliases_(build) { skipsPlain = true; }

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* loop = s->as<For>();
    const size_t outer = lockstep_.size();
    if (loop && loop->thread.kind == ThreadKind::Thread) lockstep_.push_back(loop->var);
    loop && loop->thread.kind == ThreadKind::Virtual ? lower(loop, out) : out.push_back(descend(s));
    lockstep_.truncate(outer);
    if (!out.empty()) aliases_.note(out.back());
  }

  void lower(const For* original, StmtList& out) {
    const Expr count = tripCount(build, *original);
    const Expr number = numberOf(*original, count);
    For threads;
    threads.var = number ? nullptr : build.renew(original->var);
    threads.thread = original->thread;
    threads.begin = build.constant(0, original->var->type);
    threads.end = apply(count);
    const Expr thread = number ? build.convert(number, original->var->type) : threads.var;
    replace(original->var,
            build.add(original->step ? build.mul(thread, apply(original->step)) : thread, apply(original->begin)));
    const Analyzer::Scope scope(analyzer);
    if (!number) {
      open_.push_back(&threads);
      lockstep_.push_back(threads.var);
      analyzer.bindLoop(threads);
    }
    threads.body = withPragmas(build, *original, guardReturns(build, apply(original->body)));
    if (number) return out.append(threads.body);
    open_.pop_back();

    StmtList body;
    Interleaver(build, analyzer, aliases_, threads, lockstep_).push(threads.body, nullptr, body);
    if (literalValue(threads.end) > 0) return out.append(body);
    out.push_back(build.ifThen(build.less(threads.begin, threads.end), body));
  }

  /// The thread's number if the loop adds no threads, and otherwise null. Each plain "vthread" is an axis of its own.
  Expr numberOf(const For& loop, Expr count) {
    if (isLiteral(count, 1)) return build.integer(0);
    for (const For* outer : open_) {
      if (outer->thread != loop.thread || loop.thread.tag.find('.') == std::string_view::npos) continue;
      if (constantDifference(outer->end, apply(count)) == 0) return outer->var;
      fail(loop.loc, loop.thread.tag, " is launched inside a launch of it with another extent; give both one extent");
    }
    return nullptr;
  }

  Aliases aliases_;
  SmallVector<const For*> open_;
  VarList lockstep_;
};

}  // namespace

Body interleaveVirtualThreads(Builder& build, Body body) {
  const auto isVirtual = [](Stmt s) { return s->as<For>() && s->cast<For>().thread.kind == ThreadKind::Virtual; };
  return findStmt(body, isVirtual) ? VirtualThreadLowering(build).apply(body) : body;
}

}  // namespace tirflat
