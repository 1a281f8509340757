#include "interp/ordering.h"

namespace tirflat::interp {

void Clock::learn(Epoch epoch) {
  entries_.resize(std::max<size_t>(entries_.size(), epoch.agent + 1));
  entries_[epoch.agent].known = std::max(entries_[epoch.agent].known, epoch.time);
}

void Clock::join(const Clock& other) {
  entries_.resize(std::max(entries_.size(), other.entries_.size()));
  Entry* own = entries_.data();
  for (const Entry& entry : other.entries_) {
    own->known = std::max(own->known, entry.known);
    own->fenced = std::max(own->fenced, entry.fenced);
    ++own;
  }
}

void Clock::fence() {
  for (Entry& entry : entries_) entry.fenced = entry.known;
}

const Event* Trace::findConflict(Byte byte, const Event& event, const Clock& clock, bool changes) const {
  if (byte.write != 0) {
    const Event& write = entries_[byte.write - 1].event;
    const bool commute = event.kind == write.kind && (event.kind == Event::Atomic || !changes);
    const bool needsFence = event.isAsynchronous() && !write.isAsynchronous();
    if (!commute && !(needsFence ? clock.hasFenced(write.end) : clock.knows(write.end))) return &write;
  }
  for (uint32_t read = event.writes ? byte.reads : 0; read != 0; read = entries_[read - 1].next) {
    if (!clock.knows(entries_[read - 1].event.end)) return &entries_[read - 1].event;
  }
  return nullptr;
}

/// One instruction's bytes, which mostly had one past, share an entry.
uint32_t Trace::enter(const Event& event, uint32_t next) {
  // An agent's later read stands for its earlier one.
  if (next != 0 && entries_[next - 1].event.end.agent == event.end.agent) next = entries_[next - 1].next;
  const Entry* last = entries_.empty() ? nullptr : &entries_.back();
  if (!last || last->next != next || last->event.end != event.end || last->event.writes != event.writes ||
      last->event.loc.offset != event.loc.offset) {
    budget_.charge(sizeof(Entry), event.loc);
    entries_.push_back({event, next});
  }
  return static_cast<uint32_t>(entries_.size());
}

const Event* Trace::add(const Event& event, const Clock& clock, size_t first, size_t count, bool changes) {
  bytes_.reserve(first + count);
  Byte before, after;
  for (size_t i = 0; i < count; ++i) {
    Byte& byte = bytes_.at(first + i);
    if (i == 0 || byte != before) {
      if (const Event* earlier = findConflict(byte, event, clock, changes)) return earlier;
      before = byte;
      after = event.writes ? Byte{enter(event, 0)} : Byte{byte.write, enter(event, byte.reads)};
    }
    byte = after;
  }
  return nullptr;
}

}  // namespace tirflat::interp
