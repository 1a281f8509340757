#pragma once

#include "passes/utils/remap_buffers.h"
#include "tirflat/analysis/fragments.h"

namespace tirflat {

/// Lays several copies of a flat allocation end to end, and sends each access to one of them.
class Copies : public BufferRemapper {
 public:
  /// `body` holds every use of the allocations that will be multiplied.
  Copies(Builder& build, Body body);

  /// Whether each of its views is flat and fits a whole number of times.
  bool canMultiply(const Allocate& allocation) const;
  /// Gives the allocation of `count` copies. `apply` then uses copy number `chosen`, and drops the old allocation.
  const Allocate* multiply(const Allocate& allocation, Expr count, Expr chosen, Scope scope);

 private:
  const VarMap<FragmentType> fragments_;
  std::unordered_multimap<const Var*, const Buffer*> views_;
};

}  // namespace tirflat
