#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "tirflat/support/arena.h"

namespace tirflat::script {

constexpr uint32_t extendHash(uint32_t hash, char c) { return hash * 33 + static_cast<unsigned char>(c); }

/// One `Entry` for each spelling, made from its text on first sight. Entries never move.
template <class Entry>
class NameTable {
 public:
  explicit NameTable(Arena& arena) : arena_(arena), slots_(kFirstSlots) {}

  /// Keeps `text`, which must outlive the table.
  Entry* intern(std::string_view text) {
    uint32_t hash = 0;
    for (const char c : text) hash = extendHash(hash, c);
    return intern(text, hash);
  }
  Entry* intern(std::string_view text, uint32_t hash) {
    size_t place = firstPlace(hash);
    for (; slots_[place].entry; place = nextPlace(place)) {
      if (slots_[place].hash == hash && sameText(slots_[place].entry->text, text)) return slots_[place].entry;
    }
    return insert(text, hash, place);
  }

  /// In no particular order, but the same on every run.
  template <class Visit>
  void forEach(const Visit& visit) const {
    for (const Slot& slot : slots_) {
      if (slot.entry) visit(*slot.entry);
    }
  }

 private:
  static constexpr size_t kFirstSlots = 128;
  struct Slot {
    Entry* entry;
    uint32_t hash;
  };

  /// Most names are short, and then this loop beats a call of memcmp.
  static bool sameText(std::string_view a, std::string_view b) {
    if (a.size() != b.size() || a.size() > 4) return a == b;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

  size_t firstPlace(uint32_t hash) const { return (hash * uint64_t{0x9E3779B97F4A7C15} >> 32) & mask_; }
  size_t nextPlace(size_t place) const { return (place + 1) & mask_; }

  [[gnu::noinline]] Entry* insert(std::string_view text, uint32_t hash, size_t place) {
    Entry* entry = arena_.make(Entry(text));
    slots_[place] = {entry, hash};
    if (++count_ > mask_ / 2) grow();
    return entry;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 4));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (!slot.entry) continue;
      size_t place = firstPlace(slot.hash);
      while (slots_[place].entry) place = nextPlace(place);
      slots_[place] = slot;
    }
  }

  Arena& arena_;
  std::vector<Slot> slots_;
  size_t mask_ = kFirstSlots - 1;
  size_t count_ = 0;
};

}  // namespace tirflat::script
