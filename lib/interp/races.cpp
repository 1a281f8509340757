#include "interp/races.h"

#include <algorithm>
#include <utility>

namespace tirflat::interp {

void RaceDetector::endTasks() {
  tasks_.pop_back();
  synchronizeBlock();
}

bool RaceDetector::isByOtherTask(const Touch& touch) const {
  const auto isEarlierOf = [&](const Tasks& tasks) { return touch.time > tasks.first && touch.time <= tasks.running; };
  return touch.global && std::any_of(tasks_.begin(), tasks_.end(), isEarlierOf);
}

void RaceDetector::synchronizeBlock() {
  blockBarrier_ = clock_;
  if (!repeats_.empty()) repeats_.clear();
}

void RaceDetector::synchronizeWarp(int warp) {
  warpBarriers_.resize(std::max<size_t>(warpBarriers_.size(), warp + 1));
  warpBarriers_[warp] = clock_;
}

const Touch* RaceDetector::read(History& history, Touch touch) {
  touch.time = ++clock_;
  if (const Touch& change = history.change; concurrent(change, touch)) {
    // A task that wrote the same value again reads its own.
    const Touch& latest = history.writes[0];
    if (isByOtherTask(change) ? isByOtherTask(latest) : !repeats_.contains(repeatKey(change, touch))) return &change;
  }
  record(history.reads, touch);
  return nullptr;
}

const Touch* RaceDetector::write(History& history, Touch touch, bool changes) {
  touch.time = ++clock_;
  if (changes) {
    for (const Witnesses* witnesses : {&history.writes, &history.reads}) {
      for (const Touch& earlier : *witnesses) {
        if (concurrent(earlier, touch)) return &earlier;
      }
    }
    history.change = touch;
  } else if (concurrent(history.change, touch) && !isByOtherTask(history.change)) {
    repeats_.insert(repeatKey(history.change, touch));
  }
  record(history.writes, touch);
  return nullptr;
}

void RaceDetector::land(History& history, Touch touch) {
  touch.time = ++clock_;
  history.change = touch;
  record(history.writes, touch);
}

int64_t RaceDetector::takeGrowth() {
  constexpr size_t kBytesOfRepeat = 32;
  const size_t before = std::exchange(mostRepeats_, std::max(mostRepeats_, repeats_.size()));
  return static_cast<int64_t>((mostRepeats_ - before) * kBytesOfRepeat);
}

inline bool RaceDetector::concurrent(const Touch& earlier, const Touch& now) const {
  if (earlier.atomic && now.atomic) return false;
  if (earlier.time <= blockBarrier_) return earlier.global && isByOtherTask(earlier);
  if ((now.global && !checksThreadsOnGlobal) || earlier.sameActor(now)) return false;
  const auto warp = static_cast<size_t>(now.warp());
  return earlier.warp() != now.warp() || warp >= warpBarriers_.size() || earlier.time > warpBarriers_[warp];
}

inline void RaceDetector::record(Witnesses& witnesses, const Touch& touch) const {
  auto& [latest, other] = witnesses;
  const bool otherWarpStays =
      latest.warp() == touch.warp() && other.warp() != touch.warp() && other.time > blockBarrier_;
  if (touch.global && isByOtherTask(other)) {
    // It races with whatever this task does next.
  } else if ((touch.global && isByOtherTask(latest)) || (!latest.sameActor(touch) && !otherWarpStays)) {
    other = latest;
  }
  latest = touch;
}

uint64_t RaceDetector::repeatKey(const Touch& change, const Touch& touch) {
  return change.time << 17 | uint64_t{touch.thread} << 1 | (touch.byWarp ? 1 : 0);
}

}  // namespace tirflat::interp
