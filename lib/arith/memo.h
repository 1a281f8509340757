#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tirflat {

/// The latest answers to one kind of question, each under the `Facts::epoch` that it was given in. One statement asks
/// the same of a division for each index that has it. An `Entry` holds a question with its answer.
template <class Entry>
class Memo {
 public:
  template <class Test>
  const Entry* find(uint64_t epoch, uint64_t hash, const Test& isSameQuestion) const {
    const uint8_t number = slots_[slotOf(epoch, hash)];
    if (number == 0) return nullptr;
    const Kept& kept = kept_[number - 1];
    return kept.epoch == epoch && isSameQuestion(kept.entry) ? &kept.entry : nullptr;
  }

  /// The entry to fill in, which may be the oldest one. The reference is good until the next call.
  Entry& add(uint64_t epoch, uint64_t hash) {
    if (kept_.size() < kMostKept) kept_.reserve(kMostKept), kept_.emplace_back();
    Kept& kept = kept_[count_ % kMostKept];
    slots_[slotOf(epoch, hash)] = static_cast<uint8_t>(count_++ % kMostKept + 1);
    kept.epoch = epoch;
    return kept.entry;
  }

 private:
  static constexpr size_t kMostKept = 64;

  static uint8_t slotOf(uint64_t epoch, uint64_t hash) { return ((epoch << 32) + hash) * 0x9E3779B97F4A7C15 >> 56; }

  struct Kept {
    Kept() {}  // NOLINT(modernize-use-equals-default): the default would zero the entry
    uint64_t epoch = 0;
    Entry entry;
  };
  std::vector<Kept> kept_;
  size_t count_ = 0;
  /// Into `kept_`, counted from 1.
  std::array<uint8_t, 256> slots_{};
};

}  // namespace tirflat
