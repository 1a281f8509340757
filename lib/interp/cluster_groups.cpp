// A warp's `wgmma`s and a thread's bulk stores end in groups, in the order that they were committed.

#include <algorithm>

#include "interp/cluster.h"
#include "tirflat/support/override.h"

namespace tirflat::interp {

Cluster::Groups& Cluster::groupsOf(Event::Kind kind, Lane lane) {
  std::optional<Groups>& groups = kind == Event::Wgmma ? running_->products : threads_[numberOf(lane)].stores;
  return groups ? *groups : groups.emplace(Groups{agents_++});
}

Event Cluster::startInGroup(Event::Kind kind, SourceLoc loc, Lane lane) {
  Groups& groups = groupsOf(kind, lane);
  running_->productCount += kind == Event::Wgmma ? 1 : 0;
  return groups.latest = {kind, false, numberOf(lane), {groups.agent, groups.committed + 1}, loc};
}

void Cluster::commit(Event::Kind kind, Lane lane) { ++groupsOf(kind, lane).committed; }

void Cluster::awaitGroups(Event::Kind kind, int groupsLeft, Lane lane) {
  const Groups& groups = groupsOf(kind, lane);
  clockOf(lane).learn({groups.agent, groups.committed - std::min<uint32_t>(groups.committed, groupsLeft)});
  std::erase_if(running_->lent, [&](const Registers& lent) { return clockOf(lane).knows(lent.event.end); });
}

void Cluster::fenceRegisters() {
  running_->hasFenced = true;
  running_->touched.clear();
}

void Cluster::touchRegisters(const Registers& registers, const AccessSite& access, Lane lane) {
  for (const Registers& lent : running_->lent) {
    if (lent.memory != registers.memory || lent.end <= registers.begin || registers.end <= lent.begin) continue;
    if (!lent.event.writes && !registers.event.writes) continue;
    Trap trap = m_.trap(Trap::Cause::Fault, access.where, lane,
                        concat(m_.describe(access, lane), " is touched while a wgmma may still be using it"));
    trap.diagnostic.note(lent.event.loc, "commit this, and wait with T.", infoOf(Intrinsic::WgmmaWait).name);
    throw trap;
  }
  std::vector<Registers>& touched = running_->touched;
  const auto known = std::ranges::find(touched, registers.memory, &Registers::memory);
  if (known == touched.end()) return touched.push_back(registers);
  *known = {known->memory, std::min(known->begin, registers.begin), std::max(known->end, registers.end),
            registers.event};
}

void Cluster::lendRegisters(const Event& event, Word pointer, int count, const AccessSite& access, Lane lane,
                            FunctionRef<void()> transfer) {
  Memory& memory = m_.memoryAt(pointer, access, lane);
  const Registers registers{&memory, Pointer::offsetOf(pointer), Pointer::offsetOf(pointer) + count * 32, event};
  const auto touched = std::ranges::find_if(running_->touched, [&](const Registers& other) {
    return other.memory == &memory && other.begin < registers.end && registers.begin < other.end;
  });
  if (touched != running_->touched.end() || !running_->hasFenced) {
    Trap trap = m_.trap(Trap::Cause::Fault, access.where, lane,
                        concat("missing fence: T.", infoOf(Intrinsic::WgmmaFence).name,
                               " must come before this wgmma takes the registers of ", memory.name));
    if (touched != running_->touched.end()) trap.diagnostic.note(touched->event.loc, "they were last touched here");
    throw trap;
  }
  running_->lent.push_back(registers);
  const Override unseen(memory.isOrdered, false);
  transfer();
}

}  // namespace tirflat::interp
