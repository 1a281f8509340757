// Two accesses need no barrier between them if they never touch one place, or only from one thread.

#include "passes/gpu/hazard.h"

#include <algorithm>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

bool isShared(const Var* root) {
  return !root || root->scope.kind == MemoryKind::Shared || root->scope.kind == MemoryKind::Global;
}

bool needOrder(const Access& earlier, const Access& later) {
  if (later.call && infoOf(later.call->op).awaits != Completion::Immediate) return false;
  return (earlier.writes() || later.writes()) && (earlier.mode != ReadWrite::Atomic || later.mode != ReadWrite::Atomic);
}

/// Any lane of the warp may be the one that touches a place.
bool isByWarp(const Access& access) { return access.call && infoOf(access.call->op).issuer == Issuer::Warp; }

bool isPlacedByData(const Access& access, const Accesses& accesses) {
  const auto isData = [&](Expr e) {
    const ControlSite* const* loop = accesses.defined.find(e->as<Var>());
    return e->as<Load>() || (loop && (!*loop || (*loop)->counter != e));
  };
  return access.address.offset && findExpr(access.address.offset, isData);
}

bool isAlike(const Buffer* a, const Buffer* b) { return a && b && a->dtype == b->dtype && equal(a->shape, b->shape); }

}  // namespace

void Pending::noteWarpBarrier() {
  for (auto& [memory, list] : byMemory) {
    list.accesses[1].insert(list.accesses[1].end(), list.accesses[0].begin(), list.accesses[0].end());
    list.accesses[0].clear();
  }
}

Hazards::Hazards(Builder& build, Analyzer& analyzer, Aliases& aliases, const Kernel& kernel, const SharedLayout& layout,
                 const Accesses& accesses, const Uniformity& uniformity)
    : build_(build),
      aliases_(aliases),
      kernel_(kernel),
      layout_(layout),
      accesses_(accesses),
      dependences_(build, analyzer, aliases, accesses, kernel.threadVars(), &uniformity) {
  const auto isCopy = [](const Access* access) {
    return access->writes() && access->call && infoOf(access->call->op).completion != Completion::Immediate;
  };
  for (const RootAccesses& root : accesses.roots) {
    writesUnknownMemory_ |= root.isWritten && !root.root;
    writesArguments_ |= root.isWritten && aliases.isParameter(root.root) && aliases.argumentsMayOverlap();
    if (std::any_of(root.accesses.begin(), root.accesses.end(), isCopy)) copyTargets_.push_back(root.root);
  }
  shuffles_ = writesArguments_ &&
              findNonPlain(kernel.body, [](Expr e) { return e->as<Call>() && isWarpShuffle(e->cast<Call>().op); });
}

void Hazards::add(Pending& set, std::span<const Access> accesses) {
  for (const Access& access : accesses) {
    if (access.mode == ReadWrite::None || !isShared(access.root())) continue;
    if (ignoresGlobal && access.root() && access.root()->scope.kind == MemoryKind::Global) continue;
    const bool mayChange = writesUnknownMemory_ || (writesArguments_ && aliases_.isParameter(access.root()));
    if (mayChange || accesses_.find(access.root())->isWritten) insert(set, &access, false);
    for (size_t i = 0; !access.root() && i < accesses_.roots.size(); ++i) {
      Access guess = access;
      guess.address = {accesses_.roots[i].root};
      if (guess.root() && isShared(guess.root())) insert(set, build_.arena().make(guess), false);
    }
  }
}

void Hazards::addCompletions(Pending& set, const Call& wait, const ControlSite* site) {
  for (const Var* target : copyTargets_) {
    add(set, {build_.arena().make(
                  Access{.address = {target}, .mode = ReadWrite::Write, .site = site, .call = &wait, .loc = wait.loc}),
              1});
  }
}

void Hazards::add(Pending& set, const Pending& other, bool warpsWaited) {
  for (const auto& [memory, list] : other.byMemory) {
    for (const bool waited : {false, true}) {
      for (const Access* access : list.accesses[waited]) insert(set, access, waited || warpsWaited);
    }
  }
}

/// The lists stay short by merging, so that placing barriers stays linear.
void Hazards::insert(Pending& set, const Access* access, bool warpsWaited) {
  // The buffers of the pool may share room, so they share a list.
  const Var* root = access->root();
  Pending::List& list = set.byMemory[!root ? 0 : layout_.spanOf(root) ? 1 : root->id + 2];
  list.accesses[warpsWaited].push_back(access);
  const auto size = [&] { return list.accesses[0].size() + list.accesses[1].size(); };
  if (size() < list.mergeAt) return;
  constexpr size_t kMostSeries = 64;
  for (auto& accesses : list.accesses) accesses = dependences_.summarize(accesses, kMostSeries);
  list.mergeAt = 2 * size() + 3;
}

BarrierScope Hazards::between(const Pending& earlier, const Pending& later, Runs runs) {
  BarrierScope most = BarrierScope::None;
  const auto forEachPair = [&](const Pending::List& first, const Pending::List& second, auto visit) {
    for (const int waited : {0, 1, 2, 3}) {
      for (const Access* b : second.accesses[waited / 2]) {
        for (const Access* a : first.accesses[waited % 2]) {
          if (most == BarrierScope::Block) return;
          visit(*a, *b, waited != 0 ? BarrierScope::Warp : BarrierScope::None);
        }
      }
    }
  };
  for (const auto& [memory, second] : later.byMemory) {
    const auto first = earlier.byMemory.find(memory);
    if (first == earlier.byMemory.end()) continue;
    forEachPair(first->second, second, [&](const Access& a, const Access& b, BarrierScope passed) {
      const BarrierScope needed = between(a, b, runs);
      if (needed > passed) most = std::max(most, needed);
      if (needed != BarrierScope::None) loc = b.loc;
    });
  }

  // Accesses to two arguments get no barrier if the entry point can check that they need none.
  const auto isArgument = [&](const Pending::List& list) {
    return aliases_.isParameter(list.accesses[list.accesses[0].empty()][0]->root());
  };
  for (const auto& [memory, second] : later.byMemory) {
    if (!writesArguments_ || !isArgument(second)) continue;
    for (const auto& [other, first] : earlier.byMemory) {
      if (other == memory || !isArgument(first)) continue;
      forEachPair(first, second, [&](const Access& a, const Access& b, BarrierScope passed) {
        if (!needOrder(a, b)) return;
        if (!aliases_.hasSpan(a.root()) || !aliases_.hasSpan(b.root())) {
          most = BarrierScope::Block, loc = b.loc;
          return;
        }
        dependences_.assumeApart(a, b, [&](const Access& x, const Access& y) {
          const BarrierScope needed = between(x, y, runs);
          // Only the data tells whether `B[j] = A[j]` can work in place, so it gets the barrier that makes sure.
          const bool scatters = equal(x.address.offset, y.address.offset) && isPlacedByData(x, accesses_);
          // So does a row that a warp reduces and then overwrites, since its lanes have just waited for each other.
          const bool followsShuffle = needed == BarrierScope::Warp && !x.writes() && shuffles_ &&
                                      isAlike(aliases_.bufferOf(a.root()), aliases_.bufferOf(b.root()));
          if (needed > passed && (scatters || followsShuffle)) most = std::max(most, needed), loc = b.loc;
          return needed > std::max(passed, most);
        });
      });
    }
  }
  return most;
}

BarrierScope Hazards::between(const Access& earlier, const Access& later, Runs runs) {
  if (!needOrder(earlier, later)) return BarrierScope::None;
  if (earlier.root() != later.root() && !aliases_.isParameter(earlier.root())) {
    const SharedLayout::Span a = *layout_.spanOf(earlier.root()), b = *layout_.spanOf(later.root());
    return a.begin < b.end && b.begin < a.end ? BarrierScope::Block : BarrierScope::None;
  }
  const Allocate* allocation = aliases_.allocationOf(earlier.root());
  if (allocation && hasFlag(allocation->annotations, keys::kSynchronized)) return BarrierScope::None;

  const BarrierScope needed = atOnePlace(earlier, later, runs);
  const Access* first = needed == BarrierScope::None ? nullptr : asIfCompact(earlier);
  const Access* second = first ? asIfCompact(later) : nullptr;
  if (!second || atOnePlace(*first, *second, runs) != BarrierScope::None) return needed;
  aliases_.assumeDistinctElements(earlier.root());
  return BarrierScope::None;
}

BarrierScope Hazards::atOnePlace(const Access& earlier, const Access& later, Runs runs) {
  Collision collision = dependences_.collide(earlier, later, runs);
  const auto sharesAll = [&](auto unitAlong) {
    return std::all_of(kernel_.launches.begin(), kernel_.launches.end(), [&](const Launch& launch) {
      return launch.axis.kind != ThreadKind::Thread || collision.forces(launch.var, unitAlong(launch.axis.dimension));
    });
  };
  if (!isByWarp(earlier) && !isByWarp(later) && sharesAll([](int) { return 1; })) return BarrierScope::None;
  if (collision.isImpossible() || (runs.order && collision.forces(runs.site->counter))) return BarrierScope::None;
  const bool warpsLineUp = kernel_.lanesAlong(2) > 0;
  const auto lanesAlong = [&](int dimension) { return warpsLineUp ? kernel_.lanesAlong(dimension) : 1; };
  return sharesAll(lanesAlong) ? BarrierScope::Warp : BarrierScope::Block;
}

/// For a parameter with symbolic strides, the same element of a row-major buffer. If the strides give each element an
/// address of its own, two accesses meet in the one just where they do in the other. Null if there is none.
const Access* Hazards::asIfCompact(const Access& access) {
  const Buffer* buffer = aliases_.isParameter(access.root()) ? aliases_.bufferOf(access.root()) : nullptr;
  if (!buffer || buffer->strides.empty() || !access.address.offset || access.count * access.rows != 1 ||
      access.address.unitBits != buffer->dtype.totalBits()) {
    return nullptr;
  }
  Analyzer& analyzer = dependences_.at(access.site);
  Linear rest = analyzer.linear(access.address.offset) - (buffer->elemOffset ? analyzer.linear(buffer->elemOffset) : 0);
  std::vector<Linear> indices(buffer->rank());
  for (const bool takesLiterals : {false, true}) {
    for (size_t axis = 0; axis < buffer->rank(); ++axis) {
      const Linear stride = analyzer.linear(buffer->strides[axis]);
      if (stride.isConstant() != takesLiterals) continue;
      std::vector<Linear> parts = {rest.constant};
      for (const Term& term : rest.terms) parts.emplace_back(term.atom, term.coefficient);
      for (const Linear& part : parts) {
        const std::optional<Linear> steps = analyzer.divideExactly(part, stride);
        if (steps) indices[axis].add(*steps), rest.add(part, -1);
      }
    }
  }
  Linear place;
  for (size_t axis = 0; axis < buffer->rank(); ++axis) {
    const Linear extent = analyzer.linear(buffer->shape[axis]);
    if (!analyzer.provesNonNegative(indices[axis]) || !analyzer.provesLess(indices[axis], extent)) return nullptr;
    place = analyzer.multiply(place, extent) + indices[axis];
  }
  if (rest != 0 || place.overflowed) return nullptr;
  Access compact = access;
  compact.address.offset = analyzer.expr(place, kInt64);
  return build_.arena().make(compact);
}

}  // namespace tirflat
