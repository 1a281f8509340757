#include "passes/pipeline/pipeline_schedule.h"

#include <algorithm>

namespace tirflat::pipeline {
namespace {

bool overlap(const std::optional<Interval>& a, const std::optional<Interval>& b) {
  return a && b && a->lo <= b->hi && b->lo <= a->hi;
}

void lower(std::optional<int>& least, int value) { least = std::min(least.value_or(value), value); }

}  // namespace

bool Footprint::conflictsWith(const Footprint& other) const {
  return overlap(written, other.written) || overlap(written, other.read) || overlap(read, other.written);
}

PipelineSchedule::PipelineSchedule(std::vector<Step> all) : steps(std::move(all)), slots(steps.size()) {
  for (size_t i = 0; i < steps.size(); ++i) {
    slots[steps[i].slot].step = static_cast<int>(i);
    lastStage = std::max(lastStage, steps[i].stage);
  }
}

int PipelineSchedule::timeOf(int step, int iteration) const {
  return (iteration + steps[step].stage) * static_cast<int>(steps.size()) + steps[step].slot;
}

std::optional<std::pair<int, int>> PipelineSchedule::findSwap(std::span<const Footprint> footprints) const {
  for (const Footprint& a : footprints) {
    for (const Footprint& b : footprints) {
      if (a.step < b.step && a.conflictsWith(b) && timeOf(a.step, 0) > timeOf(b.step, 0)) return {{a.step, b.step}};
    }
  }
  return std::nullopt;
}

int PipelineSchedule::versionsNeeded(std::span<const Footprint> footprints) const {
  int versions = 1;
  for (const Footprint& a : footprints) {
    for (const Footprint& b : footprints) {
      while (a.conflictsWith(b) && timeOf(b.step, versions) < timeOf(a.step, 0)) ++versions;
    }
  }
  return versions;
}

void PipelineSchedule::order(std::span<const Footprint> footprints, int versions) {
  for (const Footprint& a : footprints) {
    for (const Footprint& b : footprints) {
      if (!a.conflictsWith(b)) continue;
      const bool isAsync = steps[a.step].isAsync && a.written;
      hazards_.push_back({timeOf(a.step, 0), timeOf(b.step, a.step < b.step ? 0 : versions), isAsync});
    }
  }
}

std::optional<int> PipelineSchedule::lastBarrierIn(const Hazard& hazard) {
  for (int time = hazard.to; time > hazard.from; --time) {
    if (slotAt(time).barrierFrom) return time;
  }
  return std::nullopt;
}

PipelineSchedule::Cost PipelineSchedule::placeBarriers(std::optional<size_t> first) {
  for (Slot& slot : slots) slot.barrierFrom.reset();
  if (first) slots[*first].barrierFrom = lastStage;
  Cost cost{first ? 1 : 0, 0};
  for (const Hazard& hazard : hazards_) {
    if (lastBarrierIn(hazard)) continue;
    slotAt(hazard.to).barrierFrom = lastStage;
    ++cost.first;
  }
  for (const Hazard& hazard : hazards_) {
    if (hazard.isAsync) cost.second -= *lastBarrierIn(hazard) - hazard.from;
  }
  return cost;
}

void PipelineSchedule::synchronize() {
  // The shortest spans leave the least choice. Iterations repeat, so any slot may be the one to start from.
  std::stable_sort(hazards_.begin(), hazards_.end(),
                   [](const Hazard& a, const Hazard& b) { return a.to - a.from < b.to - b.from; });
  std::optional<size_t> best;
  Cost least = placeBarriers(std::nullopt);
  for (size_t first = 0; first < slots.size(); ++first) {
    const Cost cost = placeBarriers(first);
    if (cost < least) {
      least = cost;
      best = first;
    }
  }
  placeBarriers(best);

  for (size_t i = 0; i < slots.size(); ++i) {
    const Step& step = steps[slots[i].step];
    const Slot* next = i + 1 < slots.size() ? &slots[i + 1] : nullptr;
    const bool groupGoesOn =
        next && !next->barrierFrom && steps[next->step].isAsync && steps[next->step].stage == step.stage;
    slots[i].commits = step.isAsync && !groupGoesOn;
  }

  for (const Hazard& hazard : hazards_) {
    const int barrier = *lastBarrierIn(hazard);
    lower(slotAt(barrier).barrierFrom, barrier / static_cast<int>(slots.size()));
    if (!hazard.isAsync) continue;
    int groups = 0;
    for (int time = hazard.from; time < barrier; ++time) groups += slotAt(time).commits ? 1 : 0;
    lower(slotAt(barrier).waitFor, groups - 1);  // all but the copy's own
  }
}

}  // namespace tirflat::pipeline
