#pragma once

// When the steps of a pipeline run, and the versions, barriers and waits that this needs.

#include <optional>
#include <vector>

#include "tirflat/arith/interval.h"
#include "tirflat/ir/stmt.h"

namespace tirflat::pipeline {

/// What one step touches of one memory, over all iterations.
struct Footprint {
  int step;
  std::optional<Interval> read, written;

  bool conflictsWith(const Footprint& other) const;
};

/// Iteration t of the pipeline runs the steps in the order of their slots, each on iteration t - stage of the source.
class PipelineSchedule {
 public:
  struct Step {
    Body body;
    int stage = 0;
    int slot = 0;
    bool isAsync = false;
  };

  /// What happens around the step in a slot, in every iteration.
  struct Slot {
    int step = 0;
    /// A barrier comes before it, from this iteration on.
    std::optional<int> barrierFrom;
    /// Before that barrier, wait until no more than this many groups of copies are under way.
    std::optional<int> waitFor;
    /// After it, the copies that were started form a group.
    bool commits = false;
  };

  /// The steps are in the order of the source.
  explicit PipelineSchedule(std::vector<Step> steps);

  std::vector<Step> steps;
  std::vector<Slot> slots;
  int lastStage = 0;

  /// Two steps that conflict within one iteration, and would change places. The first is the earlier in the source.
  std::optional<std::pair<int, int>> findSwap(std::span<const Footprint> footprints) const;
  /// How many iterations apart two may be and share the memory: the fewest versions of it that will do.
  int versionsNeeded(std::span<const Footprint> footprints) const;

  /// Asks that the accesses to a shared memory with this many versions be kept in order by barriers.
  void order(std::span<const Footprint> footprints, int versions);
  /// Fills in the slots, with as few barriers as it finds.
  void synchronize();

 private:
  /// A barrier is needed after the time `from`, and not after `to`.
  struct Hazard {
    int from, to;
    bool isAsync;
  };

  /// Counts slots from the start of the pipeline.
  int timeOf(int step, int iteration) const;
  Slot& slotAt(int time) { return slots[static_cast<size_t>(time) % slots.size()]; }
  std::optional<int> lastBarrierIn(const Hazard& hazard);
  /// The number of barriers, then the negated time that they leave the asynchronous copies.
  using Cost = std::pair<int, int>;
  /// Puts a barrier at `first`, and then one at the end of each hazard that has none.
  Cost placeBarriers(std::optional<size_t> first);

  std::vector<Hazard> hazards_;
};

}  // namespace tirflat::pipeline
