#pragma once

// Finds out whether threads that ran freely between barriers could have given another result than lockstep does.

#include <array>
#include <unordered_map>
#include <unordered_set>

#include "interp/memory.h"

namespace tirflat::interp {

/// One access to shared memory.
struct Touch {
  SourceLoc loc;
  /// The first thread of the warp, if the access is `byWarp`.
  uint16_t thread = 0;
  bool byWarp : 1 = false;
  bool writes : 1 = false;
  bool atomic : 1 = false;
  /// 0 for no access.
  uint64_t time = 0;

  bool sameActor(const Touch& other) const { return thread == other.thread && byWarp == other.byWarp; }
  int warp() const { return thread / kWarpSize; }
};

class RaceDetector {
 public:
  void synchronizeBlock();
  void synchronizeWarp(int warp);

  // Each records an access to a byte, and gives an earlier one that it races with.

  std::optional<Touch> read(const Memory& memory, int64_t byte, Touch touch);
  /// `changes` is false if the byte already held the value.
  std::optional<Touch> write(const Memory& memory, int64_t byte, Touch touch, bool changes);
  /// An asynchronous copy lands: its byte changes now, whenever the copy was started.
  void land(const Memory& memory, int64_t byte, Touch touch);

  /// The bytes by which the records have grown since the last call.
  int64_t takeGrowth();

 private:
  /// The latest access, and the latest by another thread, of another warp if there is one.
  using Witnesses = std::array<Touch, 2>;
  struct History {
    Witnesses reads;
    Witnesses writes;
    /// The last write that changed the value.
    Touch change;
  };
  static constexpr int64_t kChunkBytes = 64;

  History& historyOf(const Memory& memory, int64_t byte);
  bool concurrent(const Touch& earlier, const Touch& now) const;
  void record(Witnesses& witnesses, const Touch& touch) const;
  static uint64_t repeatKey(const Touch& change, const Touch& touch);

  size_t mostBytes_ = 0;
  uint64_t clock_ = 0;
  uint64_t blockBarrier_ = 0;
  std::unordered_map<int, uint64_t> warpBarriers_;
  std::unordered_map<Word, std::array<History, kChunkBytes>> chunks_;
  /// The threads that wrote the value of a change again, and so may read it.
  std::unordered_set<uint64_t> repeats_;
};

}  // namespace tirflat::interp
