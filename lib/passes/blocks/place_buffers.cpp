// Moves each block buffer inwards and shrinks it:
//
//   T.realize(Y[0:20, 0:36])                   for i in range(9):
//   for i in range(9):                             T.realize(Y[i * 2:i * 2 + 4, 0:36])
//       for r, j in T.grid(4, 36):        =>       for r, j in T.grid(4, 36):
//           Y[i * 2 + r, j] = ...                      Y[i * 2 + r, j] = ...
//       ...                                        ...
//
// A buffer may enter a loop only if no value passes from one iteration to another: either each iteration writes all
// that it reads, or no two iterations touch the same element. Memory on the chip carries nothing between launches.
//
// TVM's matching passes are PlanAndUpdateBufferAllocationLocation and CompactBufferAllocation.

#include <algorithm>
#include <utility>

#include "passes/blocks/footprint.h"
#include "passes/utils/launches.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/support/override.h"

namespace tirflat {
namespace {

class Placer : BufferContext {
 public:
  Placer(const BufferContext& context, bool hasBareStore, bool entersVectorized)
      : BufferContext(context), hasBareStore_(hasBareStore) {
    const ControlSite* around = uses.accesses[0].site;
    for (const TouchedBox& access : uses.accesses) around = commonSite(around, access.site);
    for (const ControlSite* site = around; site != uses.site; site = site->parent) {
      const bool isClosed =
          site->loop ? site->loop->loopKind == LoopKind::Vectorized && !entersVectorized : !site->condition;
      if (isClosed) loops_.clear();
      if (site->loop && !isClosed) loops_.push_back(site);
    }
    std::ranges::reverse(loops_);
    while (hostLoops_ < loops_.size() && !asKernel(loops_[hostLoops_]->loop)) ++hostLoops_;
  }

  struct Placement {
    Stmt definition;
    /// The loop whose body it opens. Null if it stays where it was.
    const For* within;
    /// The next loop around all its accesses, which it could not enter. Null if there is none.
    const For* outside;
    /// The parallel loops whose iterations would need copies of their own, and cannot be shown to do with those.
    SmallVector<const For*> shared = {};
  };

  Placement place(std::span<const DimAlign> alignments) {
    const auto* realize = uses.definition->as<Realize>();
    Scope scope = realize && !realize->scope.empty() ? Scope::named(realize->scope) : uses.buffer->scope();

    Scope written = scope;
    const size_t depth = depthIn(scope);
    Placement placement{uses.definition, depth > 0 ? loops_[depth - 1]->loop : nullptr,
                        depth < loops_.size() ? loops_[depth]->loop : nullptr};
    for (size_t i = depth; i < loops_.size(); ++i) {
      if (loops_[i]->loop->loopKind != LoopKind::Parallel) continue;
      const Override trusting(trustsParallel_, true);
      if (i < depthIn(written)) placement.shared.push_back(loops_[i]->loop);
    }
    if (!realize) return placement;

    Realize placed = *realize;
    placed.scope = scope.name;
    if (!uses.fixedLayout) {
      placed.region.ranges = footprint(ownerOf(scope)).region(siteAt(depth));
      placed.alignments = build.list(alignments);
    }
    placement.definition = build.stmt(placed);
    return placement;
  }

 private:
  static Owner ownerOf(Scope scope) {
    if (scope.kind == MemoryKind::Shared) return Owner::Block;
    return scope.kind == MemoryKind::Warp || scope.isFragment() ? Owner::Warp : Owner::Thread;
  }

  BufferFootprint& footprint(Owner owner) {
    if (!footprint_ || footprint_->owner != owner) footprint_.emplace(BufferContext(*this), owner);
    return *footprint_;
  }
  const ControlSite* siteAt(size_t depth) const { return depth > 0 ? loops_[depth - 1] : uses.site; }

  size_t depthIn(Scope& scope) {
    if (scope == Scope{}) return placeGlobal(scope);
    if (scope.kind != MemoryKind::Global && hostLoops_ < loops_.size()) relaunches_ = hostLoops_;
    return deepest(ownerOf(scope), /*trustsThreads=*/true);
  }

  /// How many loops the buffer may enter. Its scope may already say that threads or blocks have copies of their own:
  /// if `trustsThreads` does not, that has to be proved as for any loop.
  size_t deepest(Owner owner, bool trustsThreads) {
    const auto passesNoValues = [&](size_t i) {
      const For& loop = *loops_[i]->loop;
      if (!loop.isThread()) return i < relaunches_ || (trustsParallel_ && loop.loopKind == LoopKind::Parallel);
      return trustsThreads || (owner == Owner::Block && loop.thread.kind != ThreadKind::Block);
    };
    // The threads that share a buffer have to agree on the iteration that they are in.
    size_t limit = 0;
    while (limit < loops_.size() && (owner == Owner::Thread || loops_[limit]->loop->isThread() ||
                                     !function.uniformity.isDivergent(loops_[limit]->loop->var))) {
      ++limit;
    }
    BufferFootprint& touched = footprint(owner);
    // Threads run together, so one may overwrite what another has written before that one reads it back.
    for (size_t i = 0; i < limit && hasBareStore_; ++i) {
      if (isPerThread(*loops_[i]->loop) && !passesNoValues(i) && writesMoveWithThreads() &&
          !touched.iterationsAreDisjoint(loops_[i]))
        limit = i;
    }
    size_t depth = limit;
    for (; depth > 0; --depth) {
      if (passesNoValues(depth - 1)) continue;
      VarList crossed;
      for (size_t i = 0; i < depth; ++i) {
        if (!passesNoValues(i)) crossed.push_back(loops_[i]->loop->var);
      }
      if (touched.writesWhatItReads(crossed)) break;
    }
    while (depth < limit && (passesNoValues(depth) || touched.iterationsAreDisjoint(loops_[depth]))) {
      ++depth;
    }
    return depth;
  }

  /// If not, all threads store to one element at once, and each may as well keep its own value.
  bool writesMoveWithThreads() const {
    const auto moves = [&](Range indices) { return !indices.begin || function.uniformity.isDivergent(indices.begin); };
    return std::ranges::any_of(uses.accesses, [&](const TouchedBox& access) {
      return access.isSource && std::ranges::any_of(access.box, moves);
    });
  }

  /// A global buffer enters a kernel as local or shared memory, if it is small and no other thread or block needs it.
  size_t placeGlobal(Scope& scope) {
    const size_t privately = deepest(Owner::Thread, /*trustsThreads=*/false);
    if (privately <= hostLoops_ || uses.fixedLayout) return std::min(privately, hostLoops_);
    if (isWithinAllLaunches(privately) && fits(Owner::Thread, privately)) {
      scope = Scope::named("local");
      return privately;
    }
    const size_t shared = deepest(Owner::Block, /*trustsThreads=*/false);
    if (!isWithinAllLaunches(shared) || !fits(Owner::Block, shared)) return hostLoops_;
    scope = Scope::named("shared");
    return shared;
  }

  bool isWithinAllLaunches(size_t depth) const {
    for (const TouchedBox& access : uses.accesses) {
      for (const ControlSite* site = access.site; site != siteAt(depth); site = site->parent) {
        if (site->loop && isLaunch(*site->loop)) return false;
      }
    }
    return true;
  }

  bool fits(Owner owner, size_t depth) {
    Interval bits = Interval::point(uses.buffer->dtype.totalBits());
    for (const Range& range : footprint(owner).region(siteAt(depth))) {
      const std::optional<int64_t> extent = constantDifference(range.end, range.begin);
      if (!extent) return false;
      bits = bits * Interval::point(*extent);
    }
    constexpr int64_t kMostBits = int64_t{16} * 1024 * 8;
    return bits.hi <= kMostBits;
  }

  const bool hasBareStore_;
  /// The loops that the buffer could enter, outermost first.
  SmallVector<const ControlSite*, 16> loops_;
  /// How many of those lie outside a kernel, and how many only launch the kernel that the buffer ends with.
  size_t hostLoops_ = 0;
  size_t relaunches_ = 0;
  bool trustsParallel_ = false;
  std::optional<BufferFootprint> footprint_;
};

bool isUnboundedLocal(Stmt definition) {
  const auto* realize = definition->as<Realize>();
  if (!realize || Scope::named(realize->scope).kind != MemoryKind::Local) return false;
  return std::ranges::any_of(realize->region.ranges, [](Range r) { return !constantDifference(r.end, r.begin); });
}

}  // namespace

void placeBuffers(Builder& build, const OpenedBlocks& blocks, Diagnostics& diagnostics) {
  const FunctionUses function = findBufferUses(build, blocks);
  SiteCursor sites(build);
  // What stands in the place of a buffer's old definition, by its pointer; and what opens a loop, by its variable.
  VarMap<std::optional<Stmt>> inPlace;
  VarMap<std::vector<Stmt>> inLoop;
  VarMap<bool> becomesSerial;
  for (const BufferUses& uses : function.buffers) {
    const Var* data = uses.buffer->data;
    inPlace[data] = nullptr;
    if (uses.accesses.empty()) continue;
    build.loc = uses.definition->loc;
    const auto place = [&](bool entersVectorized) {
      return Placer({build, sites, function, uses}, blocks.hasBareStore.get(data), entersVectorized)
          .place(blocks.alignments.get(data));
    };
    Placer::Placement placement = place(/*entersVectorized=*/false);
    // A loop with a buffer in it stays scalar, which is better than registers whose number has no bound.
    if (isUnboundedLocal(placement.definition)) {
      const Placer::Placement deeper = place(/*entersVectorized=*/true);
      if (!isUnboundedLocal(deeper.definition)) placement = deeper;
    }
    const auto& [definition, within, outside, shared] = placement;
    for (const For* loop : shared) {
      if (std::exchange(becomesSerial[loop->var], true)) continue;
      diagnostics.warning(loop->loc, "the loop over '", loop->var->name,
                          "' is no longer parallel, since one iteration ", "may read what another wrote to '",
                          uses.buffer->name, "'; if none does, allocate it in the loop");
    }
    if (outside && shared.empty()) {
      diagnostics.remark(outside->loc, "'", uses.buffer->name, "' stays outside the loop over '", outside->var->name,
                         "', since one iteration may read what another wrote");
    }
    if (within) {
      inLoop[within->var].push_back(definition);
    } else {
      inPlace[data] = definition;
    }
  }
  build.function().body = mapStmts(build, build.function().body, [&](Stmt s, StmtList& out) {
    const Buffer* defined = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
    if (const auto* realize = s->as<Realize>(); realize && realize->allocates) defined = realize->region.buffer;
    if (defined) s = inPlace.get(defined->data).value_or(s);
    if (!s) return;
    if (s->as<For>() && becomesSerial.get(s->cast<For>().var)) {
      For serial = s->cast<For>();
      serial.loopKind = LoopKind::Serial;
      s = build.stmt(serial);
    }
    const auto* loop = s->as<For>();
    out.push_back(loop && !inLoop.get(loop->var).empty() ? prepended(build, inLoop.get(loop->var), *loop) : s);
  });
}

}  // namespace tirflat
