#pragma once

// Lays allocations out in one memory, so that two share room only if they are never in use together.
// TVM's matching passes are StorageRewrite and MergeSharedMemoryAllocations.

#include "tirflat/analysis/accesses.h"

namespace tirflat {

/// An allocation that needs a place, and when. Sizes, alignments and places are in any one unit.
struct LiveRange {
  const Var* data = nullptr;
  int64_t size = 0;
  int64_t alignment = 1;

  // Set by `planMemory`.
  int64_t place = 0;
  /// In use from statement `first` to statement `last`, as `Accesses` numbers them. -1 for never.
  int first = -1;
  int last = -1;
};

/// When an allocation is in use, if its address leaves our sight, as it does in an external call.
enum class Escaped : uint8_t {
  /// From its first use to the end of its scope, since the callee may keep the address.
  UntilScopeEnds,
  /// From its definition to its last use.
  UntilLastUse,
};

/// Gives each allocation an aligned place, and returns the room that they take in all. The sizes must have a sum that
/// fits.
///
/// An allocation is live from its first access to its last, through any view or pointer. A use inside a loop counts
/// for the whole loop, unless that loop holds the `Allocate` too. Threads run in lockstep, so a launch is no loop, and
/// barriers must be placed afterwards. An asynchronous copy lasts until `T.ptx_wait_group(0)`.
int64_t planMemory(const Accesses& accesses, std::span<LiveRange> ranges, Escaped escaped = Escaped::UntilScopeEnds);

}  // namespace tirflat
