// Places the barriers that give free-running threads the results of threads in lockstep:
//
//   for k in range(8):                    for k in range(8):
//       S[tx] = A[k * 64 + tx]                barrier    # the last iteration's reads
//       x[0] += S[63 - tx]           =>       S[tx] = A[k * 64 + tx]
//                                             barrier
//                                             x[0] += S[63 - tx]
//
// Each statement is summed up by the accesses that no barrier separates from its start, and from its end. A barrier
// goes between two statements whose accesses conflict, so it lands in the outermost body that can hold it.

#include <algorithm>

#include "passes/analysis/control_flow.h"
#include "passes/analysis/dependence.h"
#include "passes/gpu/access_set.h"
#include "passes/gpu/hazard.h"
#include "passes/gpu/lower_gpu.h"
#include "tirflat/ir/target.h"

namespace tirflat {
namespace {

struct Summary {
  /// What may come before the first barrier, and after the last.
  AccessSet entry, exit;
  /// The weakest barrier that every way through passes.
  Wait passes = Wait::None;
  /// What may come between the last barrier and a `break` or `continue`.
  AccessSet escaping;
  bool escapes = false;
};

class BarrierPlacer {
 public:
  BarrierPlacer(Builder& build, SiteFacts& facts, const Kernel& kernel, AccessFinder& accesses)
      : build_(build),
        kernel_(kernel),
        accesses_(accesses),
        dependence_(kernel.body, kernel.threadVars()),
        hazards_(build, facts, kernel) {}

  Body run() {
    const ControlSite* site = nullptr;
    for (const Launch& launch : kernel_.launches) site = counterSite(site, launch.var, launch.extent);
    int64_t threads = 1;
    for (int dimension = 0; dimension < 3; ++dimension) {
      threads *= std::min<int64_t>(kernel_.threadExtent(dimension).value_or(1), Target::kMaxThreadsPerBlock);
      hasWholeWarps_ &= kernel_.threadExtent(dimension).has_value();
    }
    hasWholeWarps_ &= threads % kWarpSize == 0 && !findReturn(kernel_.body);
    Sequence top{site};
    append(top, kernel_.body);
    return build_.list(top.body);
  }

 private:
  /// A body as it is put together.
  struct Sequence {
    const ControlSite* site;
    StmtList body = {};
    Summary summary = {};
    /// For the statements before the first barrier: where each starts, and its own entry.
    std::vector<std::pair<size_t, AccessSet>> openings = {};
  };

  const ControlSite* counterSite(const ControlSite* parent, const Var* counter, Expr extent) {
    For loop;
    loop.var = counter;
    return loopSite(build_, parent, *build_.stmt(loop), {build_.constant(0, counter->type), extent});
  }

  Wait conflict(const AccessSet& earlier, const AccessSet& later, Succession when) {
    Wait most = Wait::None;
    later.forEach([&](AccessSet::Entry second) {
      for (const AccessSet::Entry& first : earlier.near(*second.access)) {
        if (most == Wait::Block) return;
        const Wait wait = hazards_.between(*first.access, *second.access, when);
        if (wait == Wait::Block || !(first.warpsWaited || second.warpsWaited)) most = std::max(most, wait);
        if (wait != Wait::None) conflictLoc_ = second.access->loc;
      }
    });
    // A warp barrier waits for all 32 lanes.
    return most == Wait::Warp && (divergence_ > 0 || !hasWholeWarps_) ? Wait::Block : most;
  }

  Stmt barrier(Wait wait) {
    build_.loc = conflictLoc_;
    if (wait == Wait::Block) return build_.barrier();
    return build_.evaluate(build_.call(Intrinsic::StorageSync, {build_.string("warp")}));
  }

  Summary summaryOf(const AccessList& accesses) {
    Summary summary;
    for (const MemoryAccess* access : accesses) summary.entry.add(hazards_, {access});
    summary.exit = summary.entry;
    return summary;
  }

  /// Continues the sequence with what `next` sums up, after a barrier if it needs one.
  void follow(Sequence& sequence, const Summary& next) {
    Summary& all = sequence.summary;
    if (const Wait wait = conflict(all.exit, next.entry, {sequence.site}); wait != Wait::None) {
      sequence.body.push_back(barrier(wait));
      follow(sequence, {.passes = wait});
    }
    if (all.passes != Wait::Block) {
      AccessSet entry;
      entry.add(hazards_, next.entry, all.passes == Wait::Warp);
      all.entry.add(hazards_, entry);
      sequence.openings.emplace_back(sequence.body.size(), std::move(entry));
    }
    if (next.escapes) {
      all.escaping.add(hazards_, all.exit);
      all.escaping.add(hazards_, next.escaping);
      all.escapes = true;
    }
    if (next.passes == Wait::Block) all.exit = {};
    if (next.passes == Wait::Warp) all.exit.noteWarpBarrier();
    all.exit.add(hazards_, next.exit);
    all.passes = std::max(all.passes, next.passes);
  }

  void append(Sequence& sequence, Body body) {
    for (const Stmt s : body) append(sequence, s);
  }

  void append(Sequence& sequence, Stmt s) {
    Summary summary = summaryOf(accesses_.operandsOf(s, sequence.site));
    switch (s->kind) {
      case StmtKind::Store: return appendStore(sequence, s->cast<Store>(), summary);
      case StmtKind::If: s = placeInIf(s->cast<If>(), sequence.site, summary); break;
      case StmtKind::For: s = placeInFor(s->cast<For>(), sequence.site, summary); break;
      case StmtKind::While: s = placeInWhile(s->cast<While>(), sequence.site, summary); break;
      case StmtKind::Attr: s = placeInAttr(s->cast<Attr>(), sequence.site, summary); break;
      case StmtKind::Jump: summary.escapes = s->cast<Jump>().jumpKind != JumpKind::Return; break;
      default: summary.passes = isBlockBarrier(s) ? Wait::Block : isWarpBarrier(s) ? Wait::Warp : Wait::None;
    }
    follow(sequence, summary);
    sequence.body.push_back(s);
  }

  /// In `S[tx] = S[tx + 1]`, all threads read before any writes.
  void appendStore(Sequence& sequence, const Store& store, const Summary& operands) {
    const Summary target = summaryOf(accesses_.targetOf(store, sequence.site));
    if (conflict(operands.exit, target.entry, {sequence.site}) == Wait::None) {
      Summary both = operands;
      both.entry.add(hazards_, target.entry);
      both.exit = both.entry;
      follow(sequence, both);
      return sequence.body.push_back(&store);
    }
    follow(sequence, operands);
    build_.loc = store.loc;
    const auto held = [&](Expr e, std::string_view role) -> Expr {
      if (!e || e->effect == Effect::Pure) return e;
      const Var* var = build_.var(build_.text(store.buffer->name, role), e->type);
      sequence.body.push_back(build_.let(var, e));
      return var;
    };
    Store write = store;
    write.value = held(store.value, "_value");
    write.predicate = held(store.predicate, "_lanes");
    ExprList indices;
    for (const Expr index : store.indices) indices.push_back(held(index, "_index"));
    write.indices = build_.list(indices);
    follow(sequence, target);
    sequence.body.push_back(build_.stmt(write));
  }

  /// A body that runs after `head`, which its own statement evaluates.
  Sequence placeIn(Body body, const ControlSite* site, const ControlSite* outer, const Summary& head) {
    Sequence inner{site};
    append(inner, body);
    if (const Wait wait = conflict(head.exit, inner.summary.entry, {outer}); wait != Wait::None) {
      insertBarrier(inner, 0, wait);
    }
    return inner;
  }

  /// Puts a barrier before one of the sequence's openings.
  void insertBarrier(Sequence& sequence, size_t opening, Wait wait) {
    const size_t position = sequence.openings[opening].first;
    sequence.body.push_back(barrier(wait));
    std::rotate(sequence.body.begin() + position, sequence.body.end() - 1, sequence.body.end());
    if (wait == Wait::Block) sequence.openings.resize(opening);
    for (size_t i = opening; i < sequence.openings.size(); ++i) {
      ++sequence.openings[i].first;
      sequence.openings[i].second.noteWarpBarrier();
    }
    sequence.summary.entry = {};
    for (const auto& [start, entry] : sequence.openings) sequence.summary.entry.add(hazards_, entry);
    sequence.summary.passes = std::max(sequence.summary.passes, wait);
  }

  /// Adds to `summary` a body that comes after what it holds.
  void include(Summary& summary, const Summary& inner) {
    summary.entry.add(hazards_, inner.entry);
    summary.exit.add(hazards_, inner.exit);
    summary.escaping.add(hazards_, inner.escaping);
    summary.escapes |= inner.escapes;
  }

  Stmt placeInAttr(Attr attr, const ControlSite* site, Summary& summary) {
    const Sequence inner = placeIn(attr.body, site, site, summary);
    include(summary, inner.summary);
    summary.passes = inner.summary.passes;
    attr.body = build_.list(inner.body);
    return build_.stmt(attr);
  }

  Stmt placeInIf(const If& original, const ControlSite* site, Summary& summary) {
    const bool diverges = dependence_.diverges(&original);
    const Expr condition = accesses_.resolve(original.condition);
    divergence_ += diverges ? 1 : 0;
    const Sequence first = placeIn(original.thenBody, guardSite(build_, site, condition), site, summary);
    // Where the threads part, some are in one branch while others are in the other.
    Summary head = summary;
    if (diverges) head.exit.add(hazards_, first.summary.exit);
    const ControlSite* otherwise = guardSite(build_, site, condition ? build_.negation(condition) : nullptr);
    const Sequence second = placeIn(original.elseBody, otherwise, site, head);
    divergence_ -= diverges ? 1 : 0;

    include(summary, first.summary);
    include(summary, second.summary);
    summary.passes = std::min(first.summary.passes, second.summary.passes);
    If branch = original;
    branch.thenBody = build_.list(first.body);
    branch.elseBody = build_.list(second.body);
    return build_.stmt(branch);
  }

  /// Threads keep step by the number of the iteration, so accesses are described by that.
  const ControlSite* siteOf(const For& loop, const ControlSite* outer) {
    Expr trips = accesses_.resolve(tripCount(build_, loop));
    if (!trips || !trips->as<IntImm>()) {
      const int64_t most = trips ? hazards_.factsAt(outer).bounds(trips).hi : INT32_MAX;
      trips = build_.integer(std::clamp<int64_t>(most, 1, INT32_MAX));
    }
    if (isLiteral(loop.begin, 0) && !loop.step && loop.var->type.isIndex()) {
      return counterSite(outer, loop.var, build_.convert(trips, loop.var->type));
    }
    const Var* trip = build_.var("trip", trips->type.isIndex() ? trips->type : kInt64);
    const Expr value = build_.add(loop.begin, loop.step ? build_.mul(trip, loop.step) : trip);
    accesses_.bind(loop.var, loop.var->type.isIndex() ? build_.convert(value, loop.var->type) : nullptr);
    return counterSite(outer, trip, build_.convert(trips, trip->type));
  }

  /// Orders each iteration after those before it.
  void placeAcrossIterations(Sequence& inner) {
    Summary& summary = inner.summary;
    summary.exit.add(hazards_, summary.escaping);
    const bool isFenced = summary.passes == Wait::Block && !summary.escapes;
    const Succession when{inner.site, isFenced ? Succession::NextIteration : Succession::AnyLaterIteration};
    for (size_t i = 0; i < inner.openings.size(); ++i) {
      const Wait wait = conflict(summary.exit, inner.openings[i].second, when);
      if (wait != Wait::None) insertBarrier(inner, isFenced ? i : 0, wait);
    }
  }

  Stmt placeInFor(const For& original, const ControlSite* site, Summary& summary) {
    const bool diverges = dependence_.diverges(&original);
    divergence_ += diverges ? 1 : 0;
    Sequence inner = placeIn(original.body, siteOf(original, site), site, summary);
    const std::optional<int64_t> trips = literalValue(tripCount(build_, original));
    if (trips != 1 || inner.summary.escapes) placeAcrossIterations(inner);
    divergence_ -= diverges ? 1 : 0;

    if (trips > 0 && !inner.summary.escapes) summary.passes = inner.summary.passes;
    summary.entry.add(hazards_, inner.summary.entry);
    summary.exit.add(hazards_, inner.summary.exit);
    For loop = original;
    loop.body = build_.list(inner.body);
    if (loop.loopKind == LoopKind::Vectorized && inner.summary.passes != Wait::None) loop.loopKind = LoopKind::Unrolled;
    return build_.stmt(loop);
  }

  Stmt placeInWhile(const While& original, const ControlSite* site, Summary& summary) {
    const bool diverges = dependence_.diverges(&original);
    divergence_ += diverges ? 1 : 0;
    const ControlSite* trips = counterSite(site, build_.var("trip"), build_.integer(INT32_MAX));
    Sequence inner = placeIn(original.body, trips, site, summary);
    // The condition is read again after the body.
    const Summary again = summaryOf(accesses_.operandsOf(&original, trips));
    if (conflict(inner.summary.escaping, again.entry, {trips}) != Wait::None) {
      fail(original.loc, "this loop's condition reads what other threads wrote before a 'continue'; use a branch");
    }
    follow(inner, again);
    placeAcrossIterations(inner);
    divergence_ -= diverges ? 1 : 0;

    summary.entry.add(hazards_, inner.summary.entry);
    summary.exit.add(hazards_, inner.summary.exit);
    While loop = original;
    loop.body = build_.list(inner.body);
    return build_.stmt(loop);
  }

  Builder& build_;
  const Kernel& kernel_;
  AccessFinder& accesses_;
  const Dependence dependence_;
  Hazards hazards_;
  /// How many of the branches and loops around the current statement the threads may take differently.
  int divergence_ = 0;
  bool hasWholeWarps_ = true;
  SourceLoc conflictLoc_;
};

}  // namespace

Body placeBarriers(Builder& build, SiteFacts& facts, const Kernel& kernel, const SharedLayout& layout) {
  if (kernel.threadExtent(0) == 1 && kernel.threadExtent(1) == 1 && kernel.threadExtent(2) == 1) return kernel.body;
  AccessFinder accesses(build, kernel, layout);
  return accesses.findsNothing() ? kernel.body : BarrierPlacer(build, facts, kernel, accesses).run();
}

}  // namespace tirflat
