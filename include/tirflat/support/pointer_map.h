#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace tirflat {

/// A side table for a few of a function's nodes. Tables are made for each statement and most stay empty, so an empty
/// one costs nothing, and an entry needs no allocation.
template <class Key, class Value>
class PointerMap {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  bool contains(const Key* key) const { return find(key) != nullptr; }

  /// Null if the key is null or absent. Like any reference to a value, it is good until the next `operator[]`.
  const Value* find(const Key* key) const {
    if (slots_.empty()) return nullptr;
    const Slot& slot = slots_[placeOf(key)];
    return slot.key ? &slot.value : nullptr;
  }
  Value* find(const Key* key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

  /// The key is not null.
  Value& operator[](const Key* key) {
    if (2 * size_ >= slots_.size()) grow();
    Slot& slot = slots_[placeOf(key)];
    size_ += std::exchange(slot.key, key) == nullptr;
    return slot.value;
  }

  /// In an order that differs between runs.
  void forEachKey(const auto& visit) const {
    for (const Slot& slot : slots_) slot.key ? visit(slot.key) : void();
  }

 private:
  struct Slot {
    const Key* key = nullptr;
    Value value{};
  };

  size_t placeOf(const Key* key) const {
    const size_t mask = slots_.size() - 1;
    size_t place = reinterpret_cast<uintptr_t>(key) * uint64_t{0x9E3779B97F4A7C15} >> 32 & mask;
    while (slots_[place].key && slots_[place].key != key) place = (place + 1) & mask;
    return place;
  }

  [[gnu::noinline]] void grow() {
    for (Slot& slot : std::exchange(slots_, std::vector<Slot>(std::max<size_t>(4 * slots_.size(), 8)))) {
      if (slot.key) slots_[placeOf(slot.key)] = std::move(slot);
    }
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

template <class Key>
class PointerSet : public PointerMap<Key, bool> {
 public:
  void insert(const Key* key) { (*this)[key] = true; }
};

}  // namespace tirflat
