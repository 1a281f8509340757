#pragma once

#include <vector>

#include "tirflat/ir/buffer.h"

namespace tirflat {

/// A side table for variables or buffers, indexed by their ids. A key that was never set has the value `Value{}`.
/// It takes room for every id up to the largest key, so make one per function and not one per statement.
template <class Key, class Value>
class IdMap {
 public:
  /// The reference is good until the next key is set.
  Value& operator[](const Key* key) {
    if (key->id >= slots_.size()) slots_.resize(2 * size_t{key->id} + 16);
    return slots_[key->id].value;
  }
  const Value& get(const Key* key) const { return (key->id < slots_.size() ? slots_[key->id] : absent_).value; }

 private:
  struct Slot {  // keeps std::vector<bool> away
    Value value{};
  };
  std::vector<Slot> slots_;
  Slot absent_;
};

template <class Value>
using VarMap = IdMap<Var, Value>;
template <class Value>
using BufferMap = IdMap<Buffer, Value>;

}  // namespace tirflat
