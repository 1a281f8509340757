#pragma once

#include "passes/utils/remap_buffers.h"
#include "tirflat/analysis/fragments.h"

namespace tirflat {

/// Lays several versions of a flat allocation end to end, and sends each access to one of them.
class MultiBuffering : public BufferRemapper {
 public:
  /// `body` holds every use of the allocations that will get versions.
  MultiBuffering(Builder& build, Body body);

  /// Whether each of its views is flat and fits a whole number of times.
  bool canHaveVersions(const Allocate& allocation) const;
  /// Gives the allocation of `count` versions. `apply` then uses version number `chosen`, and drops the old allocation.
  const Allocate* makeVersions(const Allocate& allocation, Expr count, Expr chosen, Scope scope);

 private:
  const VarMap<FragmentType> fragments_;
  std::unordered_multimap<const Var*, const Buffer*> views_;
};

}  // namespace tirflat
