#include "interp/races.h"

#include <utility>

namespace tirflat::interp {

void RaceDetector::synchronizeBlock() {
  blockBarrier_ = clock_;
  if (!repeats_.empty()) repeats_.clear();
}

void RaceDetector::synchronizeWarp(int warp) { warpBarriers_[warp] = clock_; }

std::optional<Touch> RaceDetector::read(const Memory& memory, int64_t byte, Touch touch) {
  History& history = historyOf(memory, byte);
  touch.time = ++clock_;
  if (concurrent(history.change, touch) && !repeats_.contains(repeatKey(history.change, touch))) return history.change;
  record(history.reads, touch);
  return std::nullopt;
}

std::optional<Touch> RaceDetector::write(const Memory& memory, int64_t byte, Touch touch, bool changes) {
  History& history = historyOf(memory, byte);
  touch.time = ++clock_;
  if (changes) {
    for (const Touch& earlier : {history.writes[0], history.writes[1], history.reads[0], history.reads[1]}) {
      if (concurrent(earlier, touch)) return earlier;
    }
    history.change = touch;
  } else if (concurrent(history.change, touch)) {
    repeats_.insert(repeatKey(history.change, touch));
  }
  record(history.writes, touch);
  return std::nullopt;
}

void RaceDetector::land(const Memory& memory, int64_t byte, Touch touch) {
  History& history = historyOf(memory, byte);
  touch.time = ++clock_;
  history.change = touch;
  record(history.writes, touch);
}

int64_t RaceDetector::takeGrowth() {
  constexpr size_t kBytesOfRepeat = 32;
  const size_t bytes = chunks_.size() * kChunkBytes * sizeof(History) + repeats_.size() * kBytesOfRepeat;
  const size_t before = std::exchange(mostBytes_, std::max(mostBytes_, bytes));
  return static_cast<int64_t>(mostBytes_ - before);
}

RaceDetector::History& RaceDetector::historyOf(const Memory& memory, int64_t byte) {
  return chunks_[Pointer::to(memory.id) + byte / kChunkBytes][byte % kChunkBytes];
}

bool RaceDetector::concurrent(const Touch& earlier, const Touch& now) const {
  if (earlier.time <= blockBarrier_ || earlier.sameActor(now) || (earlier.atomic && now.atomic)) return false;
  const auto barrier = earlier.warp() == now.warp() ? warpBarriers_.find(now.warp()) : warpBarriers_.end();
  return barrier == warpBarriers_.end() || earlier.time > barrier->second;
}

void RaceDetector::record(Witnesses& witnesses, const Touch& touch) const {
  auto& [latest, other] = witnesses;
  const bool otherIsBetter =
      latest.warp() == touch.warp() && other.warp() != touch.warp() && other.time > blockBarrier_;
  if (!latest.sameActor(touch) && !otherIsBetter) other = latest;
  latest = touch;
}

uint64_t RaceDetector::repeatKey(const Touch& change, const Touch& touch) {
  return change.time << 17 | uint64_t{touch.thread} << 1 | (touch.byWarp ? 1 : 0);
}

}  // namespace tirflat::interp
