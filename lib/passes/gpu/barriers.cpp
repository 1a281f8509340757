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

#include "passes/gpu/hazard.h"
#include "passes/gpu/lower_gpu.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

struct Summary {
  /// What may come before the first barrier, and after the last.
  Pending entry, exit;
  /// The weakest barrier that every way through passes.
  BarrierScope passes = BarrierScope::None;
  /// What may come between the last barrier and a `break` or `continue`.
  Pending escaping;
  bool escapes = false;
};

class BarrierPlacer {
 public:
  BarrierPlacer(Builder& build, Analyzer& analyzer, Aliases& aliases, const Kernel& kernel, const SharedLayout& layout,
                const Accesses& accesses)
      : build_(build),
        accesses_(accesses),
        uniformity_(kernel),
        hazards_(build, analyzer, aliases, kernel, layout, accesses, uniformity_),
        hasWholeWarps_(kernel.threadCount().value_or(1) % kWarpSize == 0 && !findReturn(kernel.body)) {}

  Body run(Body body, const ControlSite* site) {
    // The launch orders all that came before, as a barrier does.
    Sequence placed{.site = site, .summary = {.passes = BarrierScope::Block}};
    for (const Stmt s : body) append(placed, s);
    return placesAny_ ? build_.list(placed.body) : body;
  }

 private:
  /// A body as it is put together.
  struct Sequence {
    const ControlSite* site;
    StmtList body = {};
    Summary summary = {};
    /// For the statements before the first barrier: where each starts, and its own entry.
    std::vector<std::pair<size_t, Pending>> openings = {};
  };

  BarrierScope conflict(const Pending& earlier, const Pending& later, Runs runs) {
    const BarrierScope scope = hazards_.between(earlier, later, runs);
    // A warp barrier waits for all 32 lanes.
    return scope == BarrierScope::Warp && (divergence_ > 0 || !hasWholeWarps_) ? BarrierScope::Block : scope;
  }

  Stmt barrier(BarrierScope wait) {
    placesAny_ = true;
    build_.loc = hazards_.loc;
    if (wait == BarrierScope::Block) return build_.barrier();
    return build_.evaluate(build_.call(Intrinsic::StorageSync, {build_.string("warp")}));
  }

  Summary summaryOf(std::span<const Access> accesses) {
    Summary summary;
    hazards_.add(summary.entry, accesses);
    summary.exit = summary.entry;
    return summary;
  }

  /// Continues the sequence with what `next` sums up, after a barrier if it needs one.
  void follow(Sequence& sequence, const Summary& next) {
    Summary& all = sequence.summary;
    if (const BarrierScope wait = conflict(all.exit, next.entry, {sequence.site}); wait != BarrierScope::None) {
      sequence.body.push_back(barrier(wait));
      follow(sequence, {.passes = wait});
    }
    if (all.passes != BarrierScope::Block) {
      Pending entry;
      hazards_.add(entry, next.entry, all.passes == BarrierScope::Warp);
      hazards_.add(all.entry, entry);
      sequence.openings.emplace_back(sequence.body.size(), std::move(entry));
    }
    if (next.escapes) {
      hazards_.add(all.escaping, all.exit);
      hazards_.add(all.escaping, next.escaping);
      all.escapes = true;
    }
    if (next.passes == BarrierScope::Block) all.exit = {};
    if (next.passes == BarrierScope::Warp) all.exit.noteWarpBarrier();
    hazards_.add(all.exit, next.exit);
    all.passes = std::max(all.passes, next.passes);
  }

  void append(Sequence& sequence, Stmt s) {
    const std::span<const Access> own = accesses_.of(next_, next_ + 1);
    const Accesses::Statement& statement = accesses_.statements[next_++];
    if (const auto* store = s->as<Store>()) return appendStore(sequence, *store, own);
    Summary summary = summaryOf(own);
    if (const Call* call = asCall(s); call && infoOf(call->op).awaits != Completion::Immediate) {
      hazards_.addCompletions(summary.exit, *call, statement.site);
    }
    switch (s->kind) {
      case StmtKind::If: s = placeInIf(s->cast<If>(), statement, summary); break;
      case StmtKind::For: s = placeInFor(s->cast<For>(), statement, summary); break;
      case StmtKind::While: s = placeInWhile(s->cast<While>(), statement, summary); break;
      case StmtKind::Attr: s = placeInAttr(s->cast<Attr>(), statement.site, summary); break;
      case StmtKind::Jump: summary.escapes = s->cast<Jump>().jumpKind != JumpKind::Return; break;
      default:
        summary.passes = isBlockBarrier(s)  ? BarrierScope::Block
                         : isWarpBarrier(s) ? BarrierScope::Warp
                                            : BarrierScope::None;
    }
    follow(sequence, summary);
    sequence.body.push_back(s);
  }

  /// In `S[tx] = S[tx + 1]`, all threads read before any writes.
  void appendStore(Sequence& sequence, const Store& store, std::span<const Access> accesses) {
    const auto written = std::find_if(accesses.begin(), accesses.end(),
                                      [](auto& one) { return one.buffer && !one.call && one.writes(); });
    const Summary operands = summaryOf({accesses.begin(), written});
    const Summary target = summaryOf({written, accesses.end()});
    if (conflict(operands.exit, target.entry, {sequence.site}) == BarrierScope::None) {
      Summary both = operands;
      hazards_.add(both.entry, target.entry);
      both.exit = both.entry;
      follow(sequence, both);
      return sequence.body.push_back(&store);
    }
    follow(sequence, operands);
    build_.loc = store.loc;
    const auto held = [&](Expr e, std::string_view role) -> Expr {
      return !e || e->effect == Effect::Pure ? e
                                             : build_.define(build_.text(store.buffer->name, role), e, sequence.body);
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
    for (const Stmt s : body) append(inner, s);
    if (const BarrierScope wait = conflict(head.exit, inner.summary.entry, {outer}); wait != BarrierScope::None) {
      insertBarrier(inner, 0, wait);
    }
    return inner;
  }

  /// Puts a barrier before one of the sequence's openings.
  void insertBarrier(Sequence& sequence, size_t opening, BarrierScope wait) {
    const size_t position = sequence.openings[opening].first;
    sequence.body.push_back(barrier(wait));
    std::rotate(sequence.body.begin() + position, sequence.body.end() - 1, sequence.body.end());
    if (wait == BarrierScope::Block) sequence.openings.resize(opening);
    for (size_t i = opening; i < sequence.openings.size(); ++i) {
      ++sequence.openings[i].first;
      sequence.openings[i].second.noteWarpBarrier();
    }
    sequence.summary.entry = {};
    for (const auto& [start, entry] : sequence.openings) hazards_.add(sequence.summary.entry, entry);
    sequence.summary.passes = std::max(sequence.summary.passes, wait);
  }

  /// Adds to `summary` a body that comes after what it holds.
  void include(Summary& summary, const Summary& inner) {
    hazards_.add(summary.entry, inner.entry);
    hazards_.add(summary.exit, inner.exit);
    hazards_.add(summary.escaping, inner.escaping);
    summary.escapes |= inner.escapes;
  }

  Stmt placeInAttr(const Attr& attr, const ControlSite* site, Summary& summary) {
    const bool ignoredGlobal = hazards_.ignoresGlobal;
    hazards_.ignoresGlobal |= attr.key == keys::kIndependent && literalValue(attr.value).value_or(0) != 0;
    const Sequence inner = placeIn(attr.body, site, site, summary);
    hazards_.ignoresGlobal = ignoredGlobal;
    include(summary, inner.summary);
    summary.passes = inner.summary.passes;
    return build_.withBody(attr, inner.body);
  }

  Stmt placeInIf(const If& original, const Accesses::Statement& statement, Summary& summary) {
    const bool diverges = uniformity_.diverges(&original);
    divergence_ += diverges ? 1 : 0;
    const Sequence first = placeIn(original.thenBody, statement.inner[0], statement.site, summary);
    // Where the threads diverge, some are in one branch while others are in the other.
    Summary head = summary;
    if (diverges) hazards_.add(head.exit, first.summary.exit);
    const Sequence second = placeIn(original.elseBody, statement.inner[1], statement.site, head);
    divergence_ -= diverges ? 1 : 0;

    include(summary, first.summary);
    include(summary, second.summary);
    summary.passes = std::min(first.summary.passes, second.summary.passes);
    If branch = original;
    branch.thenBody = build_.list(first.body);
    branch.elseBody = build_.list(second.body);
    return build_.stmt(branch);
  }

  /// Orders each iteration after those before it.
  void placeAcrossIterations(Sequence& inner) {
    Summary& summary = inner.summary;
    hazards_.add(summary.exit, summary.escaping);
    const bool isFenced = summary.passes == BarrierScope::Block && !summary.escapes;
    const Runs when{inner.site, isFenced ? Runs::NextIteration : Runs::LaterIteration};
    for (size_t i = 0; i < inner.openings.size(); ++i) {
      const BarrierScope wait = conflict(summary.exit, inner.openings[i].second, when);
      if (wait != BarrierScope::None) insertBarrier(inner, isFenced ? i : 0, wait);
    }
  }

  Stmt placeInFor(const For& original, const Accesses::Statement& statement, Summary& summary) {
    const bool diverges = uniformity_.diverges(&original);
    divergence_ += diverges ? 1 : 0;
    Sequence inner = placeIn(original.body, statement.inner[0], statement.site, summary);
    const std::optional<int64_t> trips = literalValue(tripCount(build_, original));
    if (trips != 1 || inner.summary.escapes) placeAcrossIterations(inner);
    divergence_ -= diverges ? 1 : 0;

    if (trips > 0 && !inner.summary.escapes) summary.passes = inner.summary.passes;
    hazards_.add(summary.entry, inner.summary.entry);
    hazards_.add(summary.exit, inner.summary.exit);
    For loop = original;
    loop.body = build_.list(inner.body);
    if (loop.loopKind == LoopKind::Vectorized && inner.summary.passes != BarrierScope::None)
      loop.loopKind = LoopKind::Unrolled;
    return build_.stmt(loop);
  }

  Stmt placeInWhile(const While& original, const Accesses::Statement& statement, Summary& summary) {
    const bool diverges = uniformity_.diverges(&original);
    divergence_ += diverges ? 1 : 0;
    const ControlSite* trips = statement.inner[0];
    Sequence inner = placeIn(original.body, trips, statement.site, summary);
    // The condition is read again after the body.
    const Summary again = summary;
    follow(inner, again);
    placeAcrossIterations(inner);
    divergence_ -= diverges ? 1 : 0;

    hazards_.add(summary.entry, inner.summary.entry);
    hazards_.add(summary.exit, inner.summary.exit);
    return build_.withBody(original, inner.body);
  }

  Builder& build_;
  const Accesses& accesses_;
  const Uniformity uniformity_;
  Hazards hazards_;
  /// How many of the branches and loops around the current statement the threads may take differently.
  int divergence_ = 0;
  const bool hasWholeWarps_;
  bool placesAny_ = false;
  /// The number of the next statement.
  int next_ = 0;
};

/// A `continue` would pass over a barrier at the end of the body, so the condition is read where one can precede it.
void testInBodyIfContinued(Builder& build, Stmt s, StmtList& out) {
  const auto continues = [](Stmt one) { return one->as<Jump>() && one->cast<Jump>().jumpKind == JumpKind::Continue; };
  const auto isShared = [](Expr e) {
    return e->type.isHandle() || (e->as<Load>() && e->cast<Load>().buffer->scope().kind != MemoryKind::Local);
  };
  const auto* loop = s->as<While>();
  const bool moves = loop && findExpr(loop->condition, isShared) && findStmt(loop->body, continues);
  out.push_back(moves ? testInBody(build, *loop) : s);
}

/// Whether `s` itself loads what one of its atomics may change. All threads have to load before any adds.
bool loadsBesideAtomic(const Aliases& aliases, Stmt s) {
  if (ownEffect(s) != Effect::ChangesState) return false;
  return findOwnNonPlain(s, [&](Expr e) {
    const Call* atomic = asCall(e, Intrinsic::AtomicAdd);
    const Call* address = atomic ? asCall(atomic->args[0], Intrinsic::AddressOf) : nullptr;
    return atomic && findOwnExpr(s, [&](Expr other) {
             const auto* load = other->as<Load>();
             return load && !(address && address->args[0] == load) && load->buffer->scope().kind != MemoryKind::Local &&
                    aliases.mayAlias(load->buffer->data, atomic->args[0]);
           });
  });
}

/// Leaves a place for each barrier that may be needed.
Body makeRoom(Builder& build, const Aliases& aliases, Body body) {
  return mapStmts(build, body, [&](Stmt s, StmtList& out) {
    if (!loadsBesideAtomic(aliases, s)) return testInBodyIfContinued(build, s, out);
    const StmtList steps = sequenced(build, s);
    steps.size() == 1 && steps[0] == s ? out.push_back(s) : out.append(makeRoom(build, aliases, build.list(steps)));
  });
}

}  // namespace

Body placeBarriers(Builder& build, Analyzer& analyzer, Aliases& aliases, const Kernel& kernel,
                   const SharedLayout& layout) {
  if (kernel.threadCount() == 1) return kernel.body;
  const ControlSite* site = nullptr;
  for (const Launch& launch : kernel.launches) {
    site = counterSite(build, site, nullptr, launch.var, {build.constant(0, launch.var->type), launch.extent});
  }
  Kernel tested = kernel;
  tested.body = makeRoom(build, aliases, kernel.body);
  const Accesses accesses(build, aliases, tested.body, {.site = site, .countsIterations = true});
  return BarrierPlacer(build, analyzer, aliases, tested, layout, accesses).run(tested.body, site);
}

}  // namespace tirflat
