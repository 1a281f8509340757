#pragma once

// Finds out whether threads that ran freely between barriers, or tasks that ran in another order, could have given
// another result. A task is a block of a grid, or an iteration of a parallel loop.

#include <array>
#include <unordered_set>
#include <vector>

#include "tirflat/ir/gpu.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat::interp {

/// One access to memory.
struct Touch {
  SourceLoc loc;
  /// The first thread of the warp, if the access is `byWarp`.
  uint16_t thread = 0;
  bool byWarp : 1 = false;
  bool writes : 1 = false;
  bool atomic : 1 = false;
  /// Whether other tasks see the same memory.
  bool global : 1 = false;
  /// 0 for no access.
  uint64_t time = 0;

  bool sameActor(const Touch& other) const { return thread == other.thread && byWarp == other.byWarp; }
  int warp() const { return thread / kWarpSize; }
};

/// The latest access, and the one that is likeliest to race with the next: by another task, warp or thread.
using Witnesses = std::array<Touch, 2>;

/// The accesses to one place.
struct History {
  Witnesses reads;
  Witnesses writes;
  /// The last write that changed the value.
  Touch change;
};

class RaceDetector {
 public:
  /// Unless this is set, only tasks race on global memory.
  bool checksThreadsOnGlobal = false;

  void beginTasks() { tasks_.push_back({clock_, clock_}); }
  void beginTask() {
    tasks_.back().running = clock_;
    synchronizeBlock();
  }
  void endTasks();
  bool isByOtherTask(const Touch& touch) const;

  void synchronizeBlock();
  void synchronizeWarp(int warp);

  // Each records an access, and gives an earlier one that it races with, or null.

  const Touch* read(History& history, Touch touch);
  /// `changes` is false if the place already held the value.
  const Touch* write(History& history, Touch touch, bool changes);
  /// An asynchronous copy lands: its place changes now, whenever the copy was started.
  void land(History& history, Touch touch);

  /// The bytes by which the records have grown since the last call.
  int64_t takeGrowth();

 private:
  /// The times at which a grid or a parallel loop, and its running task, began.
  struct Tasks {
    uint64_t first;
    uint64_t running;
  };

  bool concurrent(const Touch& earlier, const Touch& now) const;
  void record(Witnesses& witnesses, const Touch& touch) const;
  static uint64_t repeatKey(const Touch& change, const Touch& touch);

  size_t mostRepeats_ = 0;
  uint64_t clock_ = 0;
  uint64_t blockBarrier_ = 0;
  std::vector<uint64_t> warpBarriers_;
  std::vector<Tasks> tasks_;
  /// The threads that wrote the value of a change again, and so may read it.
  std::unordered_set<uint64_t> repeats_;
};

}  // namespace tirflat::interp
