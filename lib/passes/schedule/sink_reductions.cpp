// Moves the parallel loops of each nest outermost, and the start of a reduction ahead of its loops.
// In TVM, the schedule primitives reorder and decompose_reduction do this.
//
//   for k, i in T.grid(8, 64):            for i in range(64):
//       if k == 0:                 =>         S[i] = 0
//           S[i] = 0                          for k in range(8):
//       S[i] += X[k * 64 + i]                     S[i] += X[k * 64 + i]

#include <algorithm>

#include "passes/schedule/nest.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

class SinkReductions final : public UnboundRewriter {
 public:
  explicit SinkReductions(PassContext& context) : UnboundRewriter(context) {
    walkStmts(context.function.body, [&](Stmt s) {
      if (const auto* store = s->as<Store>()) ++storeCounts_[store->buffer->data];
    });
  }

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* allocate = s->as<Allocate>()) allocatedAt_[allocate->buffer->data] = loopDepth_;
    const int isLoop = s->as<For>() || s->as<While>() ? 1 : 0;
    loopDepth_ += isLoop;
    UnboundRewriter::rewriteStmt(s, out);
    loopDepth_ -= isLoop;
  }

  void rewriteNest(const For& outermost, StmtList& out) override {
    Nest nest = Nest::of(outermost);
    const LoopList parallel = findParallelLoops(site(), outermost, 1).loops;
    const Analyzer::Scope scope(analyzer);
    for (const For* loop : nest.loops()) analyzer.bindLoop(*loop);
    nest.body = apply(nest.body);

    LoopList serial;
    for (const For* loop : nest.loops()) {
      if (std::find(parallel.begin(), parallel.end(), loop) == parallel.end()) serial.push_back(loop);
    }
    const If* start = nest.headers.size() == nest.loops().size() ? findStart(serial, nest.body) : nullptr;
    if (!start) return out.append(wrapInLoops(build, parallel, nest.without(build, parallel)));

    const Expr runs = mayStartInVain(*start, nest.body) ? nullptr : whenNotEmpty(serial);
    StmtList inner(start->thenBody);
    inner.append(wrapInLoops(build, serial, nest.body.subspan(1)));
    const Body result = wrapInLoops(build, parallel, inner);
    runs ? out.push_back(build.ifThen(runs, result)) : out.append(result);
  }

  /// The first statement, if it is a guard that holds just in the first iteration of `serial`.
  const If* findStart(const LoopList& serial, Body body) {
    const If* guard = serial.empty() || body.size() < 2 ? nullptr : body[0]->as<If>();
    if (!guard || !guard->elseBody.empty() || guard->condition->effect != Effect::Pure) return nullptr;
    if (!std::all_of(guard->thenBody.begin(), guard->thenBody.end(), [](Stmt s) { return s->as<Store>(); })) {
      return nullptr;
    }
    VarList vars;
    SmallVector<Replacement> atStart;
    for (const For* loop : serial) {
      if (!isKnownOnEntry(context.function, loop->begin) || !isKnownOnEntry(context.function, loop->end))
        return nullptr;
      vars.push_back(loop->var);
      atStart.push_back({loop->var, loop->begin});
      const Analyzer::Scope scope(analyzer);
      analyzer.assume(build.less(loop->begin, loop->var));
      if (analyzer.decide(guard->condition) != false) return nullptr;
    }
    if (findExpr(guard->thenBody, [&](Expr e) { return e->as<Var>() && mentionsAny(e, vars); })) return nullptr;
    return analyzer.proves(substitute(build, guard->condition, atStart)) ? guard : nullptr;
  }

  /// Null for always.
  Expr whenNotEmpty(const LoopList& loops) {
    Expr condition = nullptr;
    for (const For* loop : loops) {
      if (!literalValue(loop->begin) || literalValue(loop->end) <= literalValue(loop->begin)) {
        condition = build.both(condition, build.less(loop->begin, loop->end));
      }
    }
    return condition;
  }

  /// Whether the start may run although the loops are empty: it gives constants to memory that would stay unset.
  bool mayStartInVain(const If& start, Body body) {
    return std::all_of(start.thenBody.begin(), start.thenBody.end(), [&](Stmt s) {
      const Store& store = s->cast<Store>();
      const Var* memory = store.buffer->data;
      int64_t storesHere = 0;
      walkStmts(body,
                [&](Stmt other) { storesHere += other->as<Store>() && other->cast<Store>().buffer->data == memory; });
      return store.value->effect == Effect::Pure && allocatedAt_.get(memory) == loopDepth_ - 1 &&
             aliases.allocationOf(memory)->contents.empty() && storesHere == storeCounts_.get(memory);
    });
  }

  VarMap<int64_t> storeCounts_;
  VarMap<std::optional<int>> allocatedAt_;
  int loopDepth_ = 0;
};

/// The condition that the rows of each written parameter with symbolic strides lie apart. Null if there is none.
Expr whenRowsLieApart(Builder& build, const Function& function) {
  VarMap<bool> written;
  walkStmts(function.body, [&](Stmt s) {
    if (const auto* store = s->as<Store>()) written[store->buffer->data] = true;
  });
  Expr condition = nullptr;
  for (const Param& param : function.params) {
    if (!param.buffer || !written.get(param.buffer->data)) continue;
    const Exprs strides = param.buffer->strides;
    if (std::all_of(strides.begin(), strides.end(), [](Expr stride) { return stride->as<IntImm>(); })) continue;
    Expr span = build.integer(1, kInt64);
    for (size_t i = strides.size(); i-- > 0;) {
      const Expr stride = build.convert(strides[i], kInt64);
      condition = build.both(condition, build.fold(BinaryOp::LessEqual, span, stride));
      span = build.mul(stride, param.buffer->shape[i]);
    }
  }
  return condition;
}

}  // namespace

/// Nothing is parallel while a stride may be 0, so the usual case gets a version of its own.
void specializeStrides(PassContext& context) {
  Builder& build = context.build;
  Function& function = context.function;
  const Expr condition = whenRowsLieApart(build, function);
  if (!condition || hasThreads(function.body)) return;
  function.body = build.list<Stmt>({build.ifThen(condition, instantiate(build, function.body), function.body)});
}

void sinkReductions(PassContext& context) { SinkReductions(context).run(); }

}  // namespace tirflat::schedule
