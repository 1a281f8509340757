// The accesses that the machine watches: for races, and for asynchronous copies that have yet to land.

#include <algorithm>

#include "interp/cluster.h"

namespace tirflat::interp {
namespace {

/// Threads that write parts of one byte race, so those parts share a history.
History& historyOf(Memory& memory, size_t slot) {
  const int grain = memory.storage.grain;
  return memory.histories.at(grain >= 8 ? slot : slot - slot % (8 / grain));
}

Touch touchOf(const Memory& memory, const AccessSite& access, Lane thread, bool writes) {
  const bool isGlobal = memory.kind != MemoryKind::Shared;
  return {access.where.loc, static_cast<uint16_t>(thread), access.byWarp, writes, access.atomic, isGlobal};
}

}  // namespace

std::string Machine::actorText(const Touch& touch) const {
  if (touch.byWarp) return concat("warp ", touch.warp());
  if (shape_.axes[0].extent == threads()) return concat("thread ", touch.thread);
  return concat("thread (", coordinate(touch.thread, 0), ", ", coordinate(touch.thread, 1), ", ",
                coordinate(touch.thread, 2), ")");
}

void Machine::faultRace(const Memory& memory, size_t slot, const Touch& earlier, const Touch& now,
                        const AccessSite& access, Lane lane) {
  const bool ofTasks = races.isByOtherTask(earlier);
  const std::string_view task = inKernel() ? "block" : "iteration";
  const std::string place =
      access.indices ? describe(access, lane) : placeText(memory, static_cast<int64_t>(slot) * memory.storage.grain);
  Trap race = trap(
      Trap::Cause::Race, access.where, lane,
      concat("race ", inKernel() ? concat("on ", now.global ? "global" : "shared", " memory") : "in a parallel loop",
             ": ", ofTasks ? concat("one ", task) : actorText(now), now.writes ? " writes " : " reads ", place));
  race.diagnostic.note(earlier.loc, ofTasks ? concat("another ", task) : actorText(earlier),
                       !earlier.writes ? " read it"
                       : now.writes    ? " wrote another value to it"
                                       : " wrote it",
                       ofTasks ? " here, and they may run in any order" : " here, with no barrier in between");
  throw race;
}

void Machine::faultUnderWay(const Memory& memory, size_t slot, const AccessSite& access, Lane lane) {
  fault(access.where, lane, describe(access, lane), " touches ",
        placeText(memory, static_cast<int64_t>(slot) * memory.storage.grain),
        " before a T.ptx_wait_group has covered the asynchronous copy to it");
}

void Machine::watchRead(Memory& memory, size_t slot, const AccessSite& access, Lane lane) {
  if (memory.awaitsCopies && memory.copiesUnderWay[slot] != 0) faultUnderWay(memory, slot, access, lane);
  if (memory.isOrdered && !access.atomic) {
    cluster->notePlain(memory, memory.storage.bitOf(slot, lane), memory.storage.grain, ReadWrite::Read, true, access,
                       lane);
  }
  if (!memory.checksRaces || access.atomic) return;
  const Touch now = touchOf(memory, access, threadOf(lane), false);
  if (const Touch* earlier = races.read(historyOf(memory, slot), now))
    faultRace(memory, slot, *earlier, now, access, lane);
}

void Machine::watchWrite(Memory& memory, size_t slot, Word value, const AccessSite& access, Lane lane) {
  const Word old = memory.storage.words[slot];
  const bool changes =
      isNumber(old) && isNumber(value) ? ((old ^ value) & lowBits(memory.storage.grain)) != 0 : old != value;
  if (changes && memory.awaitsCopies && memory.copiesUnderWay[slot] != 0) faultUnderWay(memory, slot, access, lane);
  if (memory.isOrdered) {
    cluster->notePlain(memory, memory.storage.bitOf(slot, lane), memory.storage.grain,
                       access.atomic ? ReadWrite::Atomic : ReadWrite::Write, changes, access, lane);
  }
  if (!memory.checksRaces) return;
  const Touch now = touchOf(memory, access, threadOf(lane), true);
  History& history = historyOf(memory, slot);
  const bool startsOwnCopy = memory.movesIntoTasks && races.isByOtherTask(history.change);
  if (startsOwnCopy) history = {};
  if (const Touch* earlier = races.write(history, now, changes || startsOwnCopy)) {
    faultRace(memory, slot, *earlier, now, access, lane);
  }
  if (!changes) budget.charge(races.takeGrowth(), access.where.loc);
}

// The data is written at once, and every use of it traps until the wait: no program can tell that from landing late.
void Machine::startCopy(Word target, int bytes, const AccessSite& access, Lane lane) {
  Memory& memory = memoryAt(target, access, lane);
  if (memory.kind != MemoryKind::Shared) {
    fault(access.where, lane, describe(access, lane), " copies to ", memory.name, ", which is not shared memory");
  }
  memory.awaitsCopies = true;
  memory.copiesUnderWay.reserve(memory.storage.slots());
  copyQueues_.resize(paddedThreads());
  CopyQueue& queue = copyQueues_[threadOf(lane)];
  const Copy copy{&memory, Pointer::offsetOf(target), int64_t{bytes} * 8, queue.committed};
  for (int64_t bit = copy.bit; bit < copy.bit + copy.bits; bit += memory.storage.grain) {
    ++memory.copiesUnderWay.at(memory.storage.slotOf(bit, lane));
  }
  budget.charge(sizeof(Copy), access.where.loc);
  queue.copies.push_back(copy);
}

void Machine::commitCopies(Lane lane) {
  copyQueues_.resize(paddedThreads());
  if (lane < paddedThreads()) ++copyQueues_[lane].committed;  // once for all of a thread's virtual threads
}

void Machine::awaitCopies(int64_t groupsLeft, const Where& where, Lane lane) {
  if (lane >= copyQueues_.size()) return;
  CopyQueue& queue = copyQueues_[lane];
  while (!queue.copies.empty() && queue.committed - queue.copies.front().group > std::max<int64_t>(groupsLeft, 0)) {
    const Copy& copy = queue.copies.front();
    Memory& memory = *copy.memory;
    // It may have been allocated again since.
    const int64_t end = memory.awaitsCopies ? std::min(copy.bit + copy.bits, memory.storage.bits) : 0;
    for (int64_t bit = copy.bit; bit < end; bit += memory.storage.grain) {
      const size_t slot = memory.storage.slotOf(bit, lane);
      if (uint32_t& underWay = memory.copiesUnderWay.at(slot); underWay > 0) --underWay;
      if (memory.checksRaces) races.land(historyOf(memory, slot), touchOf(memory, {where}, lane, true));
    }
    if (memory.isOrdered) {
      cluster->notePlain(memory, copy.bit, static_cast<int>(copy.bits), ReadWrite::Write, false, {where}, lane);
    }
    queue.copies.pop_front();
    budget.used -= sizeof(Copy);
  }
}

}  // namespace tirflat::interp
