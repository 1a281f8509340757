#pragma once

#include <map>

#include "passes/gpu/hazard.h"

namespace tirflat {

/// Accesses by the memory that they touch. It stays small by merging them, so that placing barriers stays linear.
class AccessSet {
 public:
  struct Entry {
    const MemoryAccess* access;
    /// A warp barrier, but none for the block, has come between.
    bool warpsWaited = false;
  };

  void add(Hazards& hazards, Entry entry);
  void add(Hazards& hazards, const AccessSet& other, bool warpsWaited = false);
  void noteWarpBarrier();

  void forEach(FunctionRef<void(Entry)> visit) const;
  /// Those that may be in the same memory.
  std::span<const Entry> near(const MemoryAccess& access) const;

 private:
  struct List {
    std::vector<Entry> entries;
    size_t mergeAt = 16;
  };

  std::map<uint32_t, List> byMemory_;
};

}  // namespace tirflat
