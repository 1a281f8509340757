#pragma once

#include "passes/schedule/nest.h"

namespace tirflat::schedule {

/// Which iteration of a nest stores which element, where each element of a box is stored by exactly one.
class Placement {
 public:
  /// Nothing unless `indices` counts through the box of `extents`, each loop in one of its axes.
  static std::optional<Placement> of(Analyzer& analyzer, const LoopList& loops, Exprs indices, Exprs extents);

  /// The values of the loops in the iteration that stores the element at `indices`.
  SmallVector<Replacement> iterationOf(Builder& build, Analyzer& analyzer, Exprs indices) const;

 private:
  std::vector<FusedLoops> axes_;
};

}  // namespace tirflat::schedule
