#pragma once

#include <unordered_map>
#include <vector>

#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/passes/figures.h"
#include "tirflat/passes/pass.h"

namespace tirflat {

/// Where the shared allocations of one kernel lie.
class SharedLayout {
 public:
  SharedLayout(PassContext& context, SiteCursor& cursor, Aliases& aliases, const Kernel& kernel);

  /// The bytes from `begin` up to `end` of the pool.
  struct Span {
    int64_t begin, end;
  };
  /// Nothing unless the allocation has a constant place in the pool, which others may have too.
  std::optional<Span> spanOf(const Var* data) const;

  /// Moves the allocations of `body` into the pool, if there is one.
  Body apply(Body body) const;

 private:
  struct Placement {
    Expr offset;
    std::optional<Span> span;
  };

  Builder& build_;
  Figures* figures_;
  MemoryFigure figure_;
  std::unordered_map<const Var*, Placement> places_;
  const Buffer* pool_ = nullptr;
};

}  // namespace tirflat
