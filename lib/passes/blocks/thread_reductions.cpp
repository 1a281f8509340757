// A reduction across threads becomes a sum in each thread, an all-reduce, and one store:
//
//   tx = T.launch_thread("threadIdx.x", 32)        tx = T.launch_thread("threadIdx.x", 32)
//   for k in range(4):                             partial[0] = 0
//       with T.block("sum"):                       for k in range(4):
//           v = T.axis.reduce(128, k * 32 + tx)        partial[0] = partial[0] + A[k * 32 + tx]
//           with T.init():                    =>   T.tvm_thread_allreduce(1, partial[0], True, total[0], tx)
//               B[0] = 0                           if tx == 0:
//           B[0] = B[0] + A[v]                         B[0] = total[0]
//
// Ties go as if the terms came in the order of the reduce axes. Where the threads do not keep that order, each partial
// result carries the position of its term.
//
// TVM's matching pass is LowerCrossThreadReduction.

#include <algorithm>

#include "passes/blocks/lower_blocks.h"
#include "passes/utils/store_all.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/let_inliner.h"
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
  using Rewriter::Rewriter;

 private:
  /// A statement that is being rewritten, and what a reduction within it needs around it.
  struct Frame {
    Stmt stmt;
    StmtList before, after;
  };

  /// The variables that one all-reduce sums over, each with its first value.
  struct Span {
    ExprList threads;
    SmallVector<Replacement> starts;
    /// The outermost frame of the loops that each thread sums over on its own.
    size_t frame;
    /// The thread's number among those that reduce together.
    Expr member = nullptr;
  };

  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* realize = s->as<Realize>();
        realize && realize->allocates && isPrivate_.get(realize->region.buffer->data)) {
      Realize local = *realize;
      local.scope = "local";
      return out.push_back(build.stmt(local));
    }
    if (const auto* let = s->as<Let>()) lets_.learn(*let);
    frames_.push_back({s, {}, {}});
    for (size_t i = 0; s->as<Jump>() && i < frames_.size(); ++i) threadsLeave_ |= uniformity_.diverges(frames_[i].stmt);
    const StmtList rewritten = s->as<Block>() ? lower(s->cast<Block>()) : StmtList{descend(s)};
    out.append(frames_.back().before);
    out.append(rewritten);
    out.append(frames_.back().after);
    frames_.pop_back();
    threadsLeave_ &= !frames_.empty();
  }

  /// Gives the statements that add to the thread's own sum.
  StmtList lower(const Block& block) {
    Reduction reduction = Reduction::of(build, block);
    Span span = threadsOf(block, reduction);
    widenOverLoops(block, reduction, span);
    const bool elects = !isLocal(reduction) && !firstThreadArrives(span);
    if (elects) {
      reduction.add(build, span.member, build.integer(INT32_MAX),
                    [&](Expr left, Expr right) { return build.binary(BinaryOp::Min, left, right); });
    }
    const size_t elected = reduction.terms.size() - 1;
    const bool seeksStart = !reduction.initial.empty() && !beginsWithLowestTerm(block, span);
    if (seeksStart) {
      for (const Expr value : reduction.initial) {
        if (equal(substitute(build, lets_(value), span.starts), lets_(value))) continue;
        fail(block.loc, "the init of block '", block.name, "' uses a reduce axis that does not start at the first ",
             "thread; write the start of that axis in its place");
      }
      reduction.add(build, build.cast(kInt32, build.equals(positionOf(block), 0)), build.integer(0),
                    [&](Expr left, Expr right) { return build.binary(BinaryOp::Max, left, right); });
    }
    const size_t started = reduction.terms.size() - 1;
    const auto [inThread, acrossThreads] = keepingTies(block, reduction, span);

    auto& [stmt, before, after] = frames_[span.frame];
    const auto partial = scalars(reduction, "_partial", before);
    ExprList identities(reduction.reducer.identities);
    // A thread can store the result even if the predicate leaves it no term.
    if (elects) identities[elected] = span.member;
    storeAll(build, partial, identities, before);
    const auto total = scalars(reduction, "_total", after);
    const AllReduce allReduce{build.list(valuesOf(partial)), build.boolean(true), build.list(valuesOf(total)),
                              build.list(span.threads)};
    after.push_back(allReduce.make(build, acrossThreads));
    reduction.reducer = acrossThreads;
    writeBack(block, reduction, span, valuesOf(total), elects ? total[elected] : nullptr,
              seeksStart ? build.equals(total[started], 1) : nullptr, after);

    StmtList update;
    storeAll(build, partial, applyReducer(build, inThread, valuesOf(partial), reduction.terms), update);
    return block.predicate ? StmtList{build.ifThen(block.predicate, update)} : update;
  }

  /// Of the block's term among all that go into its result.
  Expr positionOf(const Block& block) {
    Expr position = build.integer(0);
    for (const BlockAxis& axis : block.axes) {
      position = build.add(build.mul(position, build.sub(axis.end, axis.begin)), build.sub(axis.value, axis.begin));
    }
    return position;
  }

  /// Whether the term that runs the init, if this all-reduce has it, is where its loops start. Under `31 - tx` it is
  /// not.
  bool beginsWithLowestTerm(const Block& block, const Span& span) {
    const Analyzer::Scope scope(analyzer_);
    bindLoops();
    const Expr position = lets_(positionOf(block));
    const Linear lowest = analyzer_.linear(substitute(build, position, span.starts));
    for (size_t i = 0; i < span.frame; ++i) {
      const auto* loop = frames_[i].stmt->as<For>();
      if (!loop || loop->isThread() || loop->literalExtent() == 1 || !mentions(position, loop->var)) continue;
      if (analyzer_.provesLess(analyzer_.refine(lowest, loop->var, analyzer_.linear(loop->var) + 1), lowest)) {
        fail(block.loc, "block '", block.name, "' runs its init last, since '", loop->var->name,
             "' goes down its reduce axis; reverse that loop, or move it inside the threads");
      }
    }
    if (lowest == 0) return true;
    return analyzer_.provesNonNegative(lowest) && analyzer_.provesLessEqual(lowest, analyzer_.linear(position));
  }

  /// The reducers that add a term to a thread's partial result, and that combine two of those.
  std::pair<Reducer, Reducer> keepingTies(const Block& block, Reduction& reduction, const Span& span) {
    const Ties ties = *std::max_element(reduction.ties.begin(), reduction.ties.end());
    if (ties == Ties::DoNotShow) return {reduction.reducer, reduction.reducer};
    const Expr position = positionOf(block);
    // The loops in the order that their terms are combined, slowest first: around the all-reduce, across it, and in it.
    SmallVector<const For*> loops;
    const auto take = [&](size_t begin, size_t end, FunctionRef<bool(const For&)> test) {
      for (size_t i = begin; i < end; ++i) {
        const auto* loop = frames_[i].stmt->as<For>();
        if (loop && reducesOver(block, loop->var) && test(*loop)) loops.push_back(loop);
      }
      return loops.size();
    };
    size_t kernel = 0;
    while (!asKernel(frames_[kernel].stmt)) ++kernel;
    const size_t outer = take(kernel, span.frame, [](const For& loop) { return !loop.isThread(); });
    size_t own = outer;
    for (const int dimension : {2, 1, 0}) {
      own = take(kernel, span.frame, [&](const For& loop) { return loop.thread == ThreadAxis::thread(dimension); });
    }
    take(span.frame, frames_.size(), [](const For&) { return true; });
    if (ties == Ties::FirstWins && ascends(position, loops, loops.size()))
      return {reduction.reducer, reduction.reducer};

    const size_t results = reduction.terms.size();
    const Reducer anyOrder = reduction.orderBy(build, position);
    // A position that has no target is forgotten from one all-reduce to the next.
    if (reduction.terms.size() > results && !ascends(position, loops, outer)) {
      fail(block.loc, "block '", block.name,
           "' settles ties by the order of its terms, and the loops around its "
           "all-reduce take them in another; make the threads the fastest part of the reduce axis");
    }
    const auto ownLoops = std::span<const For* const>(loops).subspan(own);
    if (ascends(position, ownLoops, ownLoops.size())) return {reduction.reducer, anyOrder};
    // A term meets the init first, which drops a NaN that the selection would never have taken.
    reduction.terms = applyReducer(build, reduction.reducer, reduction.reducer.identities, reduction.terms);
    return {anyOrder, anyOrder};
  }

  /// Whether each step of the first `count` loops goes past all that the loops after it reach.
  bool ascends(Expr position, std::span<const For* const> loops, size_t count) {
    const Analyzer::Scope scope(analyzer_);
    bindLoops();
    VarList inner;
    for (size_t i = loops.size(); i-- > 0; inner.push_back(loops[i]->var)) {
      if (i >= count) continue;
      const auto range = analyzer_.range(analyzer_.linear(lets_(position)), inner);
      const Var* var = loops[i]->var;
      const Linear next = analyzer_.linear(var) + (loops[i]->step ? analyzer_.linear(loops[i]->step) : 1);
      if (!range || !analyzer_.provesLess(range->highest, analyzer_.refine(range->lowest, var, next))) return false;
    }
    return true;
  }

  void bindLoops() {
    for (const Frame& frame : frames_) {
      if (const auto* loop = frame.stmt->as<For>()) analyzer_.bindLoop(*loop);
    }
  }

  static bool reducesOver(const Block& block, const Var* var) {
    return std::ranges::any_of(block.axes, [&](const BlockAxis& axis) { return mentions(axis.value, var); });
  }

  static bool choosesTarget(const Reduction& reduction, const Var* var) {
    return std::ranges::any_of(reduction.targets, [&](const Load* target) { return mentions(target, var); });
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
      const Expr number = build.convert(build.sub(loop->var, loop->begin), kInt32);
      const Expr count = build.convert(build.sub(loop->end, loop->begin), kInt32);
      span.member = span.member ? build.add(build.mul(span.member, count), number) : number;
      span.threads.push_back(loop->var);
      span.starts.push_back({loop->var, loop->begin});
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
      span.starts.push_back({loop->var, loop->begin});
    }
  }

  static bool interferes(Body body, Stmt own, const Reduction& reduction) {
    const auto isTarget = [&](const Buffer* buffer) {
      return std::ranges::any_of(reduction.targets,
                                 [&](const Load* load) { return load->buffer->data == buffer->data; });
    };
    const auto reads = [&](Expr e) { return e->as<Load>() && isTarget(e->cast<Load>().buffer); };
    const auto disturbs = [&](Stmt s) {
      if (const auto* let = s->as<Let>()) return choosesTarget(reduction, let->var);
      if (const auto* realize = s->as<Realize>()) return isTarget(realize->region.buffer);
      if (const auto* allocate = s->as<Allocate>()) return isTarget(allocate->buffer);
      if (const auto* store = s->as<Store>()) return isTarget(store->buffer);
      return s->as<Bind>() || s->as<Declare>() || s->as<Jump>();
    };
    return std::ranges::any_of(
        body, [&](const Stmt& s) { return s != own && (findExpr(only(s), reads) || findStmt(only(s), disturbs)); });
  }

  SmallVector<const Load*> scalars(const Reduction& reduction, std::string_view suffix, StmtList& out) {
    SmallVector<const Load*> places;
    for (size_t i = 0; i < reduction.terms.size(); ++i) {
      const std::string_view added = reduction.reducer.results[i]->as<Select>()              ? "position"
                                     : asBinary(reduction.reducer.results[i], BinaryOp::Max) ? "started"
                                                                                             : "writer";
      const std::string_view name = i < reduction.targets.size() ? reduction.targets[i]->buffer->name : added;
      places.push_back(build.defineCell(build.text(name, suffix), reduction.reducer.left[i]->type, out));
    }
    return places;
  }

  /// `elected` is the lowest thread that took part, or null if that is always the first. `sawStart` says that a
  /// term ran the init, or is null if only the first can.
  void writeBack(const Block& block, const Reduction& reduction, const Span& span, const ExprList& total, Expr elected,
                 Expr sawStart, StmtList& out) {
    const Reducer& reducer = reduction.reducer;
    StmtList first, later;
    ExprList soFar = valuesOf(reduction.targets);
    soFar.append(reducer.identities.subspan(soFar.size()));
    storeAll(build, reduction.targets, applyReducer(build, reducer, soFar, total), later);
    if (!reduction.initial.empty()) {
      ExprList initial;
      for (const Expr value : reduction.initial) initial.push_back(substitute(build, value, span.starts));
      storeAll(build, reduction.targets,
               equal(initial, reducer.identities) ? total : applyReducer(build, reducer, initial, total), first);
    }
    Expr isFirst = first.empty() ? build.boolean(false) : startsAxes(block, span);
    Expr writes = elected ? build.equals(span.member, elected) : nullptr;
    if (elected && !isLiteral(isFirst, 0)) isFirst = build.both(isFirst, build.equals(elected, 0));
    for (size_t i = 0; i < span.threads.size() && !elected && !isLocal(reduction); ++i) {
      writes = build.both(writes, build.equals(span.starts[i].var, span.starts[i].value));
    }
    if (block.predicate) {
      // A block that the predicate holds back throughout stores nothing, and one held back at its start has no init.
      forEachConjunct(lets_(block.predicate), [&](Expr conjunct) {
        const Expr atStart = analyzer_.simplify(substitute(build, conjunct, span.starts));
        if (isLiteral(atStart, 1)) return;
        Expr& condition = holdsAtStart(conjunct, span.starts) ? writes : isFirst;
        if (!condition || !isLiteral(condition, 0)) condition = build.both(condition, atStart);
      });
    }
    if (sawStart || !isFirst) isFirst = sawStart ? sawStart : build.boolean(true);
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
    return starts ? analyzer_.simplify(starts) : build.boolean(true);
  }

  /// Each thread keeps its own copy of a local result. Any other is stored by one thread.
  bool isLocal(const Reduction& reduction) const {
    return std::ranges::all_of(reduction.targets, [&](const Load* target) {
      return target->buffer->scope().kind == MemoryKind::Local || isPrivate_.get(target->buffer->data);
    });
  }

  /// Whether the first thread gets to the all-reduce whenever another does.
  bool firstThreadArrives(const Span& span) {
    for (size_t i = 0; i < span.frame; ++i) {
      const Stmt& s = frames_[i].stmt;
      if (isLoop(s) && !asKernel(s) && findStmt<Jump>(only(s))) return false;
      if (s->as<While>() && uniformity_.diverges(s)) return false;
      const Expr enters = entryCondition(s, frames_[i + 1].stmt);
      if (enters && !holdsAtStart(lets_(enters), {span.starts.begin(), span.threads.size()})) return false;
    }
    return !threadsLeave_;
  }

  /// When a thread gets from `outer` to its child `inner`. Null for always.
  Expr entryCondition(Stmt outer, Stmt inner) {
    if (const auto* loop = outer->as<For>(); loop && !loop->isThread()) {
      return build.less(build.var("trip", loop->var->type), tripCount(build, *loop));
    }
    const auto* branch = outer->as<If>();
    if (!branch) return nullptr;
    const bool inElse = std::ranges::count(branch->elseBody, inner) > 0;
    return inElse ? build.negation(branch->condition) : branch->condition;
  }

  /// Whether a condition that holds anywhere in these loops also holds where they start.
  bool holdsAtStart(Expr condition, std::span<const Replacement> starts) {
    const Expr atStart = substitute(build, condition, starts);
    const Analyzer::Scope scope(analyzer_);
    bindLoops();
    // What differs between threads without naming them.
    const auto isHidden = [&](Expr e) {
      const Var* var = e->as<Load>() ? e->cast<Load>().buffer->data : e->as<Var>();
      const auto launches = [&](const Frame& frame) {
        return asKernel(frame.stmt) && asKernel(frame.stmt)->var == var;
      };
      return uniformity_.isDivergent(var) && std::ranges::none_of(frames_, launches);
    };
    if (findExpr(atStart, isHidden)) return false;
    if (equal(atStart, condition)) return true;
    analyzer_.assume(condition);
    return analyzer_.proves(atStart);
  }

  const Uniformity uniformity_{build.function().body};
  const VarMap<bool> isPrivate_ = findPrivateResults(build, uniformity_);
  LetInliner lets_{build};
  std::vector<Frame> frames_;
  /// Some threads may have jumped away while others go on.
  bool threadsLeave_ = false;
  Analyzer analyzer_{build};
};

}  // namespace

void lowerThreadReductions(Builder& build) { ReductionLowering(build).run(); }

}  // namespace tirflat
