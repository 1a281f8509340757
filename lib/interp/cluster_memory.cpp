// The order of a cluster's accesses to shared memory, and the mbarriers that make it.

#include <algorithm>

#include "interp/cluster.h"
#include "tirflat/ir/hopper.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::interp {
namespace {

/// Of an mbarrier's arrivals and bytes.
constexpr int64_t kMostPending = (1 << 20) - 1;

std::string cureFor(const Event& event, const Event& earlier) {
  constexpr std::string_view kEnds[] = {"a wait has seen its mbarrier's phase end",
                                        "its thread has committed it and waited, and a barrier has followed",
                                        "its warp has committed it and waited, and a barrier has followed"};
  if (!earlier.isAsynchronous()) return "it does so here, with no barrier in between";
  return concat(event.writes ? "the stage is reused too early: " : "", "that starts here, and is over once ",
                kEnds[earlier.kind - Event::BulkLoad]);
}

}  // namespace

Event Cluster::plainEvent(bool writes, SourceLoc loc, Lane lane) {
  return {Event::Plain, writes, numberOf(lane), clockOf(lane).latest(numberOf(lane)), loc};
}

std::string Cluster::actorOf(const Event& event) const {
  constexpr std::string_view kWork[] = {"", "", "a TMA load by ", "a TMA store by ", "a wgmma by "};
  const Lane lane = event.thread % m_.paddedThreads();
  return concat(kWork[event.kind],
                event.kind == Event::Wgmma ? concat("warp ", lane / kWarpSize) : concat("thread ", lane),
                size() > 1 ? concat(" of block ", event.thread / m_.paddedThreads()) : "");
}

void Cluster::note(const Event& event, Memory& memory, int64_t byte, int bytes, int rank, bool changes,
                   const AccessSite& access, Lane lane) {
  Trace& trace = blocks_[rank].traces.try_emplace(memory.id, budget_, memory.loc).first->second;
  const Event* earlier = trace.add(event, clockOf(lane), byte, bytes, changes);
  if (!earlier) return;
  const bool lacksFence = clockOf(lane).knows(earlier->end);
  const bool isPlain = !event.isAsynchronous() && !earlier->isAsynchronous();
  Trap trap =
      m_.trap(isPlain ? Trap::Cause::Race : Trap::Cause::Fault, access.where, lane,
              concat(lacksFence ? "missing fence: " : "race on shared memory: ", actorOf(event),
                     event.writes ? " writes " : " reads ", placeText(memory, byte * 8), ", which ", actorOf(*earlier),
                     lacksFence        ? " has written"
                     : earlier->writes ? " may be writing"
                                       : " may be reading"));
  trap.diagnostic.note(earlier->loc, lacksFence ? concat("TMA and wgmma see this write only after a T.",
                                                         infoOf(Intrinsic::FenceProxyAsync).name)
                                                : cureFor(event, *earlier));
  throw trap;
}

void Cluster::notePlain(Memory& memory, int64_t bit, int bits, ReadWrite mode, bool changes, const AccessSite& access,
                        Lane lane) {
  Event event = plainEvent(writes(mode), access.where.loc, lane);
  if (memory.isPrivate()) return touchRegisters({&memory, bit, bit + bits, event}, access, lane);
  if (mode == ReadWrite::Atomic) event.kind = Event::Atomic;
  note(event, memory, bit / 8, std::max(bits / 8, 1), rank(), changes, access, lane);
}

Memory& Cluster::sharedMemoryAt(Word pointer, const AccessSite& access, Lane lane) {
  Memory& memory = m_.memoryAt(pointer, access, lane);
  if (memory.kind == MemoryKind::Shared) return memory;
  m_.fault(access.where, lane, m_.describe(access, lane), " needs shared memory, which ", memory.name, " is not");
}

void Cluster::noteAsynchronous(const Event& event, Word pointer, int bytes, int rank, const AccessSite& access,
                               Lane lane, FunctionRef<void()> transfer) {
  const uint32_t id = sharedMemoryAt(pointer, access, lane).id;
  Memory& memory = *blocks_[rank].byId[id - 1];
  const Override theirs(m_.byId_[id - 1], &memory);
  const Override unseen(memory.isOrdered, false);
  transfer();  // first, since it checks the bounds
  note(event, memory, Pointer::offsetOf(pointer) / 8, bytes, rank, true, access, lane);
}

void Cluster::fenceProxy(Lane lane) {
  clockOf(lane).fence();
  tick(numberOf(lane));
}

int64_t Cluster::addressOf(Word pointer, const AccessSite& access, Lane lane) {
  const uint32_t id = sharedMemoryAt(pointer, access, lane).id;
  std::map<int64_t, uint32_t>& addresses = blocks_[rank()].addresses;
  int64_t end = 0;
  for (const auto& [start, other] : addresses) {
    if (other == id) return start + Pointer::offsetOf(pointer) / 8;
    end = start + roundUp(m_.memory(other).storage.bits / 8, kSwizzlePeriod);
  }
  addresses[end] = id;
  return end + Pointer::offsetOf(pointer) / 8;
}

Word Cluster::pointerAt(int64_t address, const AccessSite& access, Lane lane) {
  const std::map<int64_t, uint32_t>& addresses = blocks_[rank()].addresses;
  if (addresses.empty()) m_.fault(access.where, lane, "this descriptor was not made from an address in shared memory");
  const auto& [start, id] = *std::prev(addresses.upper_bound(address));
  return Pointer::to(id) + (address - start) * 8;
}

void Cluster::initialize(Word barrier, int64_t count, const AccessSite& access, Lane lane) {
  Memory& memory = sharedMemoryAt(barrier, access, lane);
  const int64_t bit = Pointer::offsetOf(barrier);
  if (bit < 0 || bit % 64 != 0 || bit + 64 > memory.storage.bits) m_.faultPlace(memory, bit, 64, access, lane);
  if (count < 1 || count > kMostPending) m_.fault(access.where, lane, "an mbarrier cannot count ", count, " arrivals");
  notePlain(memory, bit, 64, ReadWrite::Write, true, access, lane);
  blocks_[rank()].barriers.insert_or_assign(barrier,
                                            Mbarrier{.name = concat("the mbarrier at ", placeText(memory, bit)),
                                                     .agent = agents_++,
                                                     .initialization = plainEvent(true, access.where.loc, lane),
                                                     .count = count});
}

void Cluster::fenceInitializations(Lane lane) {
  for (auto& [pointer, barrier] : blocks_[rank()].barriers) {
    if (barrier.fence.time == 0 && barrier.initialization.thread == numberOf(lane)) {
      barrier.fence = clockOf(lane).latest(numberOf(lane));
    }
  }
}

Cluster::Mbarrier& Cluster::barrierAt(Word pointer, int64_t rank, const AccessSite& access, Lane lane) {
  if (rank < 0 || rank >= size()) m_.fault(access.where, lane, "a cluster of ", size(), " has no block ", rank);
  const Memory& memory = sharedMemoryAt(pointer, access, lane);
  const auto found = blocks_[rank].barriers.find(pointer);
  if (found != blocks_[rank].barriers.end() && clockOf(lane).knows(found->second.initialization.end)) {
    return found->second;
  }
  m_.fault(access.where, lane, "the mbarrier at ", placeText(memory, Pointer::offsetOf(pointer)),
           " may not be initialised yet; a barrier of the ", rank == this->rank() ? "block" : "cluster",
           " must follow T.", infoOf(Intrinsic::MbarrierInit).name);
}

void Cluster::completeIfDue(Mbarrier& barrier) {
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  barrier.pending = barrier.count;
  barrier.arrived.learn({barrier.agent, ++barrier.phases});
  barrier.completed = barrier.arrived;
  std::rotate(barrier.parts.begin(), barrier.parts.end() - 1, barrier.parts.end());
  barrier.parts[0].clear();
}

void Cluster::arrive(Word pointer, int64_t rank, int64_t count, int64_t bytes, const AccessSite& access, Lane lane) {
  Mbarrier& barrier = barrierAt(pointer, rank, access, lane);
  if (count < 1 || count > barrier.pending) {
    m_.fault(access.where, lane, "this makes ", count, " arrivals, but phase ", barrier.phases, " of ", barrier.name,
             " lacks ", barrier.pending, " of its ", barrier.count);
  }
  if (bytes < 0 || bytes > kMostPending) m_.fault(access.where, lane, "an mbarrier cannot count ", bytes, " bytes");
  const Event event = plainEvent(true, access.where.loc, lane);
  if (rank != this->rank()) blocks_[rank].visits[event.end.agent] = event;
  barrier.pending -= count;
  barrier.bytes += bytes;
  barrier.parts[0].push_back(event.end);
  barrier.arrived.join(clockOf(lane));
  tick(event.thread);
  completeIfDue(barrier);
}

Event Cluster::startLoad(Word pointer, int rank, int64_t bytes, const AccessSite& access, Lane lane) {
  Mbarrier& barrier = barrierAt(pointer, rank, access, lane);
  const Clock& clock = clockOf(lane);
  if (!clock.hasFenced(barrier.initialization.end) && (barrier.fence.time == 0 || !clock.knows(barrier.fence))) {
    Trap trap = m_.trap(Trap::Cause::Fault, access.where, lane,
                        concat("missing fence: TMA may not see that ", barrier.name, " is initialised"));
    trap.diagnostic.note(barrier.initialization.loc, "T.", infoOf(Intrinsic::FenceMbarrierInit).name,
                         " must follow this");
    throw trap;
  }
  const Event event{Event::BulkLoad, true, numberOf(lane), {barrier.agent, barrier.phases + 1}, access.where.loc};
  if (rank != this->rank()) blocks_[rank].visits[event.end.agent] = event;
  barrier.parts[0].push_back(event.end);
  barrier.bytes -= bytes;
  completeIfDue(barrier);
  return event;
}

/// A parity names every second phase. It names one alone if the thread knows the phase before that one to be over.
void Cluster::waitFor(Word pointer, int64_t parity, const AccessSite& access, Lane lane) {
  const Mbarrier& barrier = barrierAt(pointer, rank(), access, lane);
  if (parity != 0 && parity != 1) m_.fault(access.where, lane, "a parity is 0 or 1, and not ", parity);
  Clock& clock = clockOf(lane);
  while (true) {
    const uint32_t phases = barrier.phases;
    const bool isOver = phases % 2 != parity;
    const size_t age = isOver ? 2 : 1;
    if (!std::ranges::all_of(barrier.parts[age], [&](Epoch part) { return clock.knows(part); })) {
      m_.fault(access.where, lane, "wrong parity: nothing has told this thread that phase ", phases - age, " of ",
               barrier.name, " is over, so a wait for parity ", parity, " may return before it or after the next");
    }
    if (isOver) return clock.join(barrier.completed);
    waitUntil([&] { return barrier.phases != phases; }, access.where.loc,
              [&] {
                return concat(
                    "phase ", phases, " of ", barrier.name, ", which lacks ", barrier.pending, " of its ",
                    barrier.count, " arrivals", barrier.bytes > 0 ? concat(", and ", barrier.bytes, " bytes") : "",
                    barrier.bytes < 0 ? concat(", and has ", -barrier.bytes, " bytes that it does not expect") : "");
              });
  }
}

}  // namespace tirflat::interp
