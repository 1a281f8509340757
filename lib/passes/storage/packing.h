#pragma once

// Lays allocations out in one memory, so that two share room only if they are never in use together.

#include "tirflat/ir/stmt.h"

namespace tirflat {

/// An allocation that needs a place. Sizes, alignments and places are in any one unit.
struct Tenant {
  const Var* data = nullptr;
  int64_t size = 0;
  int64_t alignment = 1;

  // Set by `pack`.
  int64_t place = 0;
  /// In use from statement `first` to statement `last`, numbered from 1 in the order of `walkStmts`.
  size_t first = 0;
  size_t last = 0;
};

/// Gives each tenant an aligned place, and returns the room that they take in all. The sizes must have a sum that fits.
///
/// A tenant is in use from its first use in `body` to its last, through any view or pointer. A use inside a loop counts
/// for the whole loop, unless that loop holds the `Allocate` too. Threads run in lockstep, so a launch is no loop, and
/// barriers must be placed afterwards. An asynchronous copy lasts until `T.ptx_wait_group(0)`. An address that leaves
/// our sight, as in an external call, is in use to the end of the allocation's scope.
int64_t pack(Body body, std::span<Tenant> tenants);

}  // namespace tirflat
