// The warps take turns. Each has a thread of the host for its stack, but only one runs at a time.

#include "interp/cluster.h"

#include <algorithm>

#include "tirflat/ir/hopper.h"
#include "tirflat/support/override.h"

namespace tirflat::interp {

Cluster::Cluster(Machine& machine, int blocks, uint32_t firstMemory, uint32_t lastMemory)
    : m_(machine),
      budget_{machine.budget.limit - machine.budget.used},
      blocks_(blocks),
      threads_(size_t{machine.paddedThreads()} * blocks),
      agents_(static_cast<uint32_t>(threads_.size())) {
  const auto withOwn = [&](std::vector<Memory*> byId, bool privates) {
    for (Memory*& memory : std::span(byId).first(lastMemory).subspan(firstMemory)) {
      if (memory->isPrivate() == privates) memory = &memories_.emplace_back(*memory, budget_);
    }
    return byId;
  };
  for (int rank = 0; rank < blocks; ++rank) {
    blocks_[rank].columns = m_.columns_;
    blocks_[rank].byId = withOwn(m_.byId_, false);
    for (Lane first = 0; first < m_.threads(); first += kWarpSize) {
      Warp& warp = warps_.emplace_back();
      warp.rank = rank;
      warp.first = first;
      warp.words = m_.words_;
      warp.jumps = m_.jumps_;
      warp.byId = withOwn(blocks_[rank].byId, true);
      for (Lane lane = first; lane < std::min(first + kWarpSize, m_.threads()); ++lane) warp.active->push_back(lane);
    }
  }
  for (uint32_t thread = 0; thread < agents_; ++thread) threads_[thread].clock.learn({thread, 1});
}

/// Swapped containers keep their elements in place, so what a waiting warp refers to stays good.
void Cluster::exchange(Warp& warp) {
  m_.columns_.swap(blocks_[warp.rank].columns);
  m_.words_.swap(warp.words);
  m_.masks_.swap(warp.masks);
  std::swap(m_.maskDepth_, warp.maskDepth);
  std::swap(m_.active_, warp.active);
  m_.jumps_.swap(warp.jumps);
  std::swap(m_.jumping_, warp.jumping);
  m_.byId_.swap(warp.byId);
  m_.copyQueues_.swap(warp.copyQueues);
}

void Cluster::resume(Warp& warp, FunctionRef<void(int)> body) {
  const auto start = [this, &warp, body] {
    try {
      body(warp.rank);
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    warp.isDone = true;
    running_ = nullptr;
    returned_.notify_one();
  };
  exchange(warp);
  std::unique_lock lock(mutex_);
  running_ = &warp;
  try {
    warp.stack.joinable() ? warp.turn.notify_one() : void(warp.stack = std::thread(start));
    returned_.wait(lock, [&] { return !running_; });
  } catch (const std::system_error& error) {
    failure_ =
        std::make_exception_ptr(m_.trap(Trap::Cause::Limit, {}, 0, concat("a warp cannot start: ", error.what())));
  }
  exchange(warp);
}

void Cluster::run(FunctionRef<void(int)> body) {
  const Override current(m_.cluster, this);
  for (bool moves = true; moves && !failure_;) {
    moves = false;
    // Producers usually come last, and faults are clearest when they have run ahead.
    for (auto warp = warps_.rbegin(); warp != warps_.rend() && !failure_; ++warp) {
      if (warp->isDone || (warp->mayGoOn && !(*warp->mayGoOn)())) continue;
      resume(*warp, body);
      endMeetings(warp->rank);
      moves = true;
    }
  }
  try {
    if (!failure_) std::ranges::all_of(warps_, &Warp::isDone) ? checkEnd() : faultDeadlock();
  } catch (const Trap&) {
    failure_ = std::current_exception();
  }
  for (Warp& warp : warps_) {
    if (!warp.stack.joinable()) continue;
    if (!warp.isDone) resume(warp, body);
    warp.stack.join();
  }
  if (failure_) std::rethrow_exception(failure_);
}

void Cluster::waitUntil(FunctionRef<bool()> mayGoOn, SourceLoc loc, FunctionRef<std::string()> lack) {
  if (mayGoOn()) return;
  Warp& warp = *running_;
  const Override waiting(warp.mayGoOn, &mayGoOn);
  const Override lacking(warp.lack, &lack);
  warp.waitsAt = loc;
  std::unique_lock lock(mutex_);
  running_ = nullptr;
  returned_.notify_one();
  warp.turn.wait(lock, [&] { return running_ == &warp; });
  if (failure_) throw Cancelled{};
}

void Cluster::tick(uint32_t thread) {
  Clock& clock = threads_[thread].clock;
  clock.learn({thread, clock.latest(thread).time + 1});
}

void Cluster::synchronize(std::span<const uint32_t> threads) {
  Clock all;
  for (const uint32_t thread : threads) all.join(threads_[thread].clock);
  for (const uint32_t thread : threads) {
    threads_[thread].clock = all;
    tick(thread);
  }
}

void Cluster::meet(Meeting scope, const Where& where) {
  Warp& warp = *running_;
  for (Lane lane = warp.first; lane < std::min(warp.first + kWarpSize, m_.threads()); ++lane) {
    if (m_.hasReturned(lane) || std::ranges::binary_search(m_.active(), lane)) continue;
    m_.fault(where, m_.active().front(), "thread ", lane, " does not reach this barrier with the rest of its warp");
  }
  if (scope == Meeting::Warp) {
    m_.races.synchronizeWarp(static_cast<int>(warp.first / kWarpSize));
    std::vector<uint32_t> threads;
    for (const Lane lane : m_.active()) threads.push_back(numberOf(lane));
    return synchronize(threads);
  }
  warp.meeting = scope;
  waitUntil([&] { return !warp.meeting; }, where.loc,
            [&] { return concat("the rest of its ", scope == Meeting::Block ? "block" : "cluster"); });
}

/// A barrier does not wait for warps that have ended.
void Cluster::endMeetings(int rank) {
  for (const Meeting scope : {Meeting::Block, Meeting::Cluster}) {
    const auto belongs = [&](const Warp& warp) {
      return !warp.isDone && (scope == Meeting::Cluster || warp.rank == rank);
    };
    if (std::ranges::any_of(warps_, [&](const Warp& warp) { return belongs(warp) && warp.meeting != scope; })) continue;
    std::vector<uint32_t> threads;
    for (Warp& warp : warps_) {
      for (Lane i = 0; belongs(warp) && i < kWarpSize; ++i) {
        threads.push_back(warp.rank * m_.paddedThreads() + warp.first + i);
        warp.meeting.reset();
      }
    }
    if (!threads.empty()) m_.races.synchronizeBlock();
    synchronize(threads);
  }
}

std::string Cluster::nameOf(const Warp& warp) const {
  return concat("warp ", warp.first / kWarpSize, size() > 1 ? concat(" of block ", warp.rank) : "");
}

/// Names one warp for each place where some wait.
void Cluster::faultDeadlock() {
  std::optional<Trap> deadlock;
  std::unordered_set<uint32_t> places;
  for (const Warp& warp : warps_) {
    if (warp.isDone || !places.insert(warp.waitsAt.offset).second) continue;
    const std::string text = concat(nameOf(warp), " waits here for ", (*warp.lack)());
    if (deadlock) {
      deadlock->diagnostic.note(warp.waitsAt, text);
    } else {
      deadlock = m_.trap(Trap::Cause::Fault, {warp.waitsAt}, 0, "deadlock: " + text);
    }
  }
  throw *deadlock;
}

/// A block's shared memory ends with its last thread.
void Cluster::checkEnd() {
  for (int rank = 0; rank < size(); ++rank) {
    const auto threads = std::span(threads_).subspan(size_t{m_.paddedThreads()} * rank, m_.paddedThreads());
    Clock all;
    for (const Thread& thread : threads) all.join(thread.clock);
    for (const Thread& thread : threads) {
      if (!thread.stores || thread.stores->latest.end.time == 0 || all.knows(thread.stores->latest.end)) continue;
      m_.fault({thread.stores->latest.loc}, 0, "the block may end while this TMA store still reads its shared memory;",
               " commit it, and wait with T.", infoOf(Intrinsic::BulkWaitRead).name);
    }
    for (const auto& [agent, visit] : blocks_[rank].visits) {
      if (all.knows(visit.end)) continue;
      m_.fault({visit.loc}, 0, "block ", rank,
               " of the cluster may end before this reaches its shared memory; end with T.",
               infoOf(Intrinsic::ClusterSync).name);
    }
  }
  for (const Warp& warp : warps_) {
    const auto issued = [&](const Warp& other) {
      return other.rank == warp.rank && other.first / kWarpgroupSize == warp.first / kWarpgroupSize &&
             other.productCount == warp.productCount;
    };
    if (warp.productCount == 0 || std::ranges::count_if(warps_, issued) == kWarpgroupSize / kWarpSize) continue;
    m_.fault({warp.products->latest.loc}, 0, "all four warps of a warpgroup must start each wgmma, but ", nameOf(warp),
             " starts one without the others");
  }
}

}  // namespace tirflat::interp
