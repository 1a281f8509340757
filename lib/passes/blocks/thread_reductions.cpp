// A reduction across threads becomes a sum in each thread, an all-reduce, and one store:
//
//   tx = T.launch_thread("threadIdx.x", 32)        tx = T.launch_thread("threadIdx.x", 32)
//   for k in range(4):                             partial[0] = 0
//       with T.block("sum"):                       for k in range(4):
//           v = T.axis.reduce(128, k * 32 + tx)        partial[0] = partial[0] + A[k * 32 + tx]
//           with T.init():                    =>   T.tvm_thread_allreduce(1, partial[0], True, total[0], tx)
//               B[0] = 0                           if tx == 0:
//           B[0] = B[0] + A[v]                         B[0] = total[0]

#include <algorithm>

#include "passes/analysis/control_flow.h"
#include "passes/analysis/let_inliner.h"
#include "passes/blocks/lower_blocks.h"
#include "passes/utils/store_all.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

ExprList valuesOf(std::span<const Load* const> places) {
  ExprList values;
  for (const Load* place : places) values.push_back(place);
  return values;
}

class ReductionLowering final : public Rewriter {
 public:
  ReductionLowering(Builder& build, VarMap<bool> privateResults)
      : Rewriter(build), isPrivate_(std::move(privateResults)) {}

 private:
  /// A statement that is being rewritten, and what a reduction within it needs around it.
  struct Frame {
    Stmt stmt;
    std::vector<Stmt> before, after;
  };

  /// The variables that one all-reduce sums over, each with its first value.
  struct Span {
    ExprList threads;
    VarList vars;
    SmallVector<Replacement> starts;
    /// The outermost frame of the loops that each thread sums over on its own.
    size_t frame;

    void add(const For& loop) {
      vars.push_back(loop.var);
      starts.push_back({loop.var, loop.begin});
    }
  };

  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* realize = s->as<Realize>();
        realize && realize->allocates && isPrivate_.get(realize->region.buffer->data)) {
      return out.push_back(madeLocal(*realize));
    }
    if (const auto* let = s->as<Let>()) isHidden_[let->var] = !lets_.learn(*let) && differsByThread(let->value);
    frames_.push_back({s, {}, {}});
    const StmtList rewritten = s->as<Block>() ? lower(s->cast<Block>()) : StmtList{descend(s)};
    out.append(frames_.back().before);
    out.append(rewritten);
    out.append(frames_.back().after);
    frames_.pop_back();
  }

  bool differsByThread(Expr value) {
    return findExpr(lets_(value), [&](Expr e) {
      if (const auto* load = e->as<Load>()) return load->buffer->scope().kind == MemoryKind::Local;
      const auto launches = [&](const Frame& frame) {
        const auto* loop = frame.stmt->as<For>();
        return loop && loop->var == e && loop->thread.kind == ThreadKind::Thread;
      };
      return e->as<Var>() && (isHidden_.get(e->as<Var>()) || std::any_of(frames_.begin(), frames_.end(), launches));
    });
  }

  Stmt madeLocal(Realize realize) {
    realize.scope = "local";
    return build.stmt(realize);
  }

  /// Gives the statements that add to the thread's own sum.
  StmtList lower(const Block& block) {
    const Reduction reduction = Reduction::of(build, block);
    Span span = threadsOf(block, reduction);
    widenOverLoops(block, reduction, span);

    StmtList before, after;
    const auto partial = scalars(reduction, "_partial", before);
    storeAll(build, partial, reduction.reducer.identities, before);
    const auto total = scalars(reduction, "_total", after);
    const AllReduce allReduce{build.list(valuesOf(partial)), build.boolean(true), build.list(valuesOf(total)),
                              build.list(span.threads)};
    after.push_back(allReduce.make(build, reduction.reducer));
    writeBack(block, reduction, span, valuesOf(total), after);
    Frame& frame = frames_[span.frame];
    frame.before.insert(frame.before.end(), before.begin(), before.end());
    frame.after.insert(frame.after.end(), after.begin(), after.end());

    StmtList update;
    storeAll(build, partial, applyReducer(build, reduction.reducer, valuesOf(partial), reduction.terms), update);
    return block.predicate ? StmtList{build.ifThen(block.predicate, update)} : update;
  }

  static bool reducesOver(const Block& block, const Var* var) {
    for (const BlockAxis& axis : block.axes) {
      if (mentions(axis.value, var)) return true;
    }
    return false;
  }

  static bool choosesTarget(const Reduction& reduction, const Var* var) {
    for (const Load* target : reduction.targets) {
      if (mentions(target, var)) return true;
    }
    return false;
  }

  Span threadsOf(const Block& block, const Reduction& reduction) const {
    Span span;
    span.frame = frames_.size() - 1;
    for (const Frame& frame : frames_) {
      const auto* loop = frame.stmt->as<For>();
      if (!loop || !loop->isThread() || !reducesOver(block, loop->var)) continue;
      if (loop->thread.kind != ThreadKind::Thread) {
        fail(block.loc, "block '", block.name, "' reduces over ", loop->thread.tag,
             ", and only the threads of one block can combine their results; bind that loop to threadIdx, or split "
             "the reduction into two kernels");
      }
      if (choosesTarget(reduction, loop->var)) {
        fail(block.loc, "block '", block.name, "' uses ", loop->thread.tag,
             " both to reduce and to choose its result; bind the two parts to different thread axes");
      }
      span.threads.push_back(loop->var);
      span.add(*loop);
    }
    return span;
  }

  /// Takes in the serial loops directly around the block, as long as nothing else in them needs the result.
  void widenOverLoops(const Block& block, const Reduction& reduction, Span& span) const {
    for (; span.frame > 0; --span.frame) {
      const auto* loop = frames_[span.frame - 1].stmt->as<For>();
      if (!loop || loop->isThread() || loop->loopKind == LoopKind::Parallel) return;
      if (loop->literalExtent() != 1 && !reducesOver(block, loop->var)) return;
      if (choosesTarget(reduction, loop->var) || interferes(loop->body, frames_[span.frame].stmt, reduction)) return;
      span.add(*loop);
    }
  }

  static bool interferes(Body body, Stmt own, const Reduction& reduction) {
    const auto isTarget = [&](const Buffer* buffer) {
      for (const Load* target : reduction.targets) {
        if (target->buffer->data == buffer->data) return true;
      }
      return false;
    };
    const auto reads = [&](Expr e) { return e->as<Load>() && isTarget(e->cast<Load>().buffer); };
    const auto disturbs = [&](Stmt s) {
      if (const auto* let = s->as<Let>()) return choosesTarget(reduction, let->var);
      if (const auto* realize = s->as<Realize>()) return isTarget(realize->region.buffer);
      if (const auto* allocate = s->as<Allocate>()) return isTarget(allocate->buffer);
      if (const auto* store = s->as<Store>()) return isTarget(store->buffer);
      return s->as<Bind>() || s->as<Declare>() || s->as<Jump>();
    };
    for (const Stmt& s : body) {
      if (s != own && (findExpr(only(s), reads) || findStmt(only(s), disturbs))) return true;
    }
    return false;
  }

  SmallVector<const Load*> scalars(const Reduction& reduction, std::string_view suffix, StmtList& out) {
    SmallVector<const Load*> places;
    for (const Load* target : reduction.targets) {
      const Buffer* buffer = build.buffer(build.text(target->buffer->name, suffix), target->type, {build.integer(1)},
                                          Scope::named("local"));
      out.push_back(build.allocate(buffer));
      places.push_back(build.load(buffer, {build.integer(0)}));
    }
    return places;
  }

  void writeBack(const Block& block, const Reduction& reduction, const Span& span, const ExprList& total,
                 StmtList& out) {
    const Reducer& reducer = reduction.reducer;
    StmtList first, later;
    storeAll(build, reduction.targets, applyReducer(build, reducer, valuesOf(reduction.targets), total), later);
    if (!reduction.initial.empty()) {
      ExprList initial;
      for (const Expr value : reduction.initial) initial.push_back(substitute(build, value, span.starts));
      storeAll(build, reduction.targets,
               equal(initial, reducer.identities) ? total : applyReducer(build, reducer, initial, total), first);
    }
    Expr isFirst = first.empty() ? build.boolean(false) : startsAxes(block, span);
    Expr writes = oneWriter(block, reduction, span);
    if (block.predicate) {
      // A block that the predicate holds back throughout stores nothing, and one held back at its start has no init.
      forEachConjunct(lets_(block.predicate), [&](Expr conjunct) {
        const Expr atStart = facts_.simplify(substitute(build, conjunct, span.starts));
        if (isLiteral(atStart, 1)) return;
        Expr& condition = holdsAtStart(conjunct, span.starts) ? writes : isFirst;
        if (!condition || !isLiteral(condition, 0)) condition = build.both(condition, atStart);
      });
    }
    if (!isFirst) isFirst = build.boolean(true);
    StmtList stores = isLiteral(isFirst, 1) ? first : later;
    if (!isFirst->as<IntImm>()) stores = {build.ifThen(isFirst, first, later)};

    if (!writes) return out.append(stores);
    out.push_back(build.ifThen(writes, stores));
  }

  /// Whether this all-reduce holds the start of every reduce axis.
  Expr startsAxes(const Block& block, const Span& span) {
    Expr starts = build.boolean(true);
    for (const BlockAxis& axis : block.axes) {
      starts =
          build.both(starts, build.fold(BinaryOp::LessEqual, substitute(build, axis.value, span.starts), axis.begin));
    }
    return starts ? facts_.simplify(starts) : build.boolean(true);
  }

  /// Each thread keeps its own copy of a local result. Any other is stored by the first thread.
  Expr oneWriter(const Block& block, const Reduction& reduction, const Span& span) {
    const auto isLocal = [&](const Load* target) {
      return target->buffer->scope().kind == MemoryKind::Local || isPrivate_.get(target->buffer->data);
    };
    if (std::all_of(reduction.targets.begin(), reduction.targets.end(), isLocal)) return nullptr;
    const std::span<const Replacement> firstThread(span.starts.begin(), span.threads.size());
    requireFirstThread(block, firstThread, span.frame);
    Expr condition = nullptr;
    for (const auto& [thread, start] : firstThread) condition = build.both(condition, build.equals(thread, start));
    return condition;
  }

  /// Refuses a branch or a loop around the all-reduce that runs other threads without the one that stores their result.
  void requireFirstThread(const Block& block, std::span<const Replacement> firstThread, size_t depth) {
    for (size_t i = 0; i < depth; ++i) {
      const Expr enters = entryCondition(frames_[i].stmt, frames_[i + 1].stmt);
      if (!enters || holdsAtStart(lets_(enters), firstThread)) continue;
      fail(frames_[i].stmt->loc, "block '", block.name,
           "' reduces across threads, and the first of them, which stores the result, may be kept out here; move "
           "the condition into T.where, or into the value with T.if_then_else");
    }
  }

  /// When a thread gets from `outer` to its child `inner`. Null for always.
  Expr entryCondition(Stmt outer, Stmt inner) {
    if (const auto* loop = outer->as<For>(); loop && !loop->isThread()) {
      return build.less(build.var("trip", loop->var->type), tripCount(build, *loop));
    }
    const auto* branch = outer->as<If>();
    if (!branch) return nullptr;
    const bool inElse = std::find(branch->elseBody.begin(), branch->elseBody.end(), inner) != branch->elseBody.end();
    return inElse ? build.negation(branch->condition) : branch->condition;
  }

  /// Whether a condition that holds anywhere in these loops also holds where they start.
  bool holdsAtStart(Expr condition, std::span<const Replacement> starts) {
    const Expr atStart = substitute(build, condition, starts);
    const Analyzer::Scope scope(facts_);
    for (const Frame& frame : frames_) {
      if (const auto* loop = frame.stmt->as<For>()) facts_.bindLoop(*loop);
    }
    if (findExpr(atStart, [&](Expr e) { return e->as<Var>() && isHidden_.get(e->as<Var>()); })) return false;
    if (equal(atStart, condition)) return true;
    facts_.assume(condition);
    return facts_.proves(atStart);
  }

  const VarMap<bool> isPrivate_;
  LetInliner lets_{build};
  /// The lets that differ between threads in ways that `lets_` does not show.
  VarMap<bool> isHidden_;
  std::vector<Frame> frames_;
  Analyzer facts_{build};
};

}  // namespace

void lowerThreadReductions(Builder& build) { ReductionLowering(build, findPrivateResults(build.function())).run(); }

}  // namespace tirflat
