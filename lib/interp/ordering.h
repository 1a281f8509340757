#pragma once

// Which accesses are sure to come before which, among warps that run freely: vector clocks.
// Work that the hardware does asynchronously counts as done by an agent of its own, which a thread learns of by
// waiting.

#include <vector>

#include "interp/paged.h"

namespace tirflat::interp {

/// A moment in the life of a thread, an mbarrier, a warp's `wgmma`s or a thread's bulk stores. Times count from 1.
struct Epoch {
  uint32_t agent = 0;
  uint32_t time = 0;

  bool operator==(const Epoch&) const = default;
};

/// What a thread knows to be over.
class Clock {
 public:
  bool knows(Epoch epoch) const { return epoch.agent < entries_.size() && entries_[epoch.agent].known >= epoch.time; }
  /// Whether a `fence.proxy.async` has come since, without which TMA and `wgmma` may miss an ordinary write.
  bool hasFenced(Epoch epoch) const { return knows(epoch) && entries_[epoch.agent].fenced >= epoch.time; }
  Epoch latest(uint32_t agent) const { return {agent, entries_[agent].known}; }

  void learn(Epoch epoch);
  void join(const Clock& other);
  void fence();

 private:
  struct Entry {
    uint32_t known = 0, fenced = 0;
  };
  std::vector<Entry> entries_;
};

/// An access to shared memory.
struct Event {
  enum Kind : uint8_t { Plain, Atomic, BulkLoad, BulkStore, Wgmma };

  Kind kind;
  bool writes;
  /// The thread that started it, counted through the cluster.
  uint32_t thread;
  /// When it is over.
  Epoch end;
  SourceLoc loc;

  bool isAsynchronous() const { return kind > Atomic; }
};

/// For each byte of one memory, its last write and the reads since.
class Trace {
 public:
  Trace(Budget& budget, SourceLoc loc) : budget_(budget), bytes_(budget, loc) {}

  /// Notes an access by a thread that knows `clock`. Gives an earlier one that it may meet, or null.
  /// `changes` is false for a write of what the place held.
  const Event* add(const Event& event, const Clock& clock, size_t first, size_t count, bool changes = true);

 private:
  /// Each is a number in `entries_`, from 1.
  struct Byte {
    uint32_t write = 0, reads = 0;
    bool operator==(const Byte&) const = default;
  };
  struct Entry {
    Event event;
    /// The read before this one.
    uint32_t next;
  };

  const Event* findConflict(Byte byte, const Event& event, const Clock& clock, bool changes) const;
  uint32_t enter(const Event& event, uint32_t next);

  Budget& budget_;
  Paged<Byte> bytes_;
  std::vector<Entry> entries_;
};

}  // namespace tirflat::interp
