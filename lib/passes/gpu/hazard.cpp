// Two accesses need no barrier between them if they never touch one place, or only from one thread.

#include "passes/gpu/hazard.h"

#include <algorithm>

#include "tirflat/ir/keys.h"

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
    if (std::any_of(root.accesses.begin(), root.accesses.end(), isCopy)) copyTargets_.push_back(root.root);
  }
}

void Hazards::add(Pending& set, std::span<const Access> accesses) {
  for (const Access& access : accesses) {
    if (access.mode == ReadWrite::None || !isShared(access.root())) continue;
    const bool mayChange = writesUnknownMemory_;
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
  list.mergeAt = 2 * size() + 2;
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
  return most;
}

BarrierScope Hazards::between(const Access& earlier, const Access& later, Runs runs) {
  if (!needOrder(earlier, later)) return BarrierScope::None;
  if (earlier.root() != later.root()) {
    const SharedLayout::Span a = *layout_.spanOf(earlier.root()), b = *layout_.spanOf(later.root());
    return a.begin < b.end && b.begin < a.end ? BarrierScope::Block : BarrierScope::None;
  }
  const Allocate* allocation = aliases_.allocationOf(earlier.root());
  if (allocation && hasFlag(allocation->annotations, keys::kSynchronized)) return BarrierScope::None;

  return atOnePlace(earlier, later, runs);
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

}  // namespace tirflat
