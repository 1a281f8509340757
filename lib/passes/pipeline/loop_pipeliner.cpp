#include "passes/pipeline/loop_pipeliner.h"

#include <algorithm>
#include <numeric>

#include "passes/pipeline/async_copies.h"
#include "passes/utils/multi_buffering.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::pipeline {
namespace {

constexpr size_t kMaxSteps = 64;
constexpr int64_t kMaxStage = 16;
constexpr int kMaxPeriod = 6;

struct MemoryUse {
  const Var* memory = nullptr;
  /// Null unless each iteration has its own.
  const Allocate* allocation = nullptr;
  std::vector<Footprint> footprints;
  /// No step needs a barrier inside it, for this memory.
  bool stepsAreRaceFree = true;
  int versions = 1;
  bool isSynchronized = false;

  bool isShared() const { return memory->scope.kind == MemoryKind::Shared; }
  bool isWritten() const {
    return std::any_of(footprints.begin(), footprints.end(), [](const Footprint& one) { return one.written; });
  }
};

class LoopPipeliner {
 public:
  LoopPipeliner(Builder& build, Analyzer& analyzer, Aliases& aliases, const PipelineRequest& request)
      : build(build), analyzer_(analyzer), aliases_(aliases), request_(request) {}

  PipelinedLoop run() {
    std::vector<PipelineSchedule::Step> steps;
    if (!readStages(steps)) return result_;
    PipelineSchedule schedule(std::move(steps));
    if (!staysInLockstep(schedule)) return result_;
    Periods periods;
    {
      const Analyzer::Scope scope(analyzer_);
      analyzer_.bindLoop(request_.loop);
      if (!findUses(schedule) || !countVersions(schedule)) return result_;
      assumeArgumentsApart(schedule);
      synchronize(schedule);
      periods = multiBuffer(schedule);
    }
    result_.phases = writePhases(build, analyzer_, request_.loop, schedule, periods);
    summarize(schedule);
    if (request_.figures) request_.figures->pipelines.push_back(figureOf(schedule));
    return result_;
  }

 private:
  template <class... Parts>
  bool decline(const Parts&... parts) {
    result_.obstacle = concat(parts...);
    return false;
  }

  bool readStages(std::vector<PipelineSchedule::Step>& steps) {
    const std::vector<int64_t>& stage = request_.stages.stage;
    const std::vector<int64_t>& order = request_.stages.order;
    const size_t count = request_.steps.size();
    if (stage.size() != count || order.size() != count) {
      return decline("it has ", count, " steps, but ", stage.size(), " stages and ", order.size(),
                     " places in the order");
    }
    if (count == 0 || count > kMaxSteps)
      return decline("it has ", count, " steps, and the limits are 1 and ", kMaxSteps);
    for (size_t i = 0; i < count; ++i) {
      if (stage[i] < 0 || stage[i] > kMaxStage) return decline("stage ", stage[i], " is not from 0 to ", kMaxStage);
      if (std::count(order.begin(), order.end(), order[i]) > 1) return decline("two steps have the order ", order[i]);
      const auto slot = std::count_if(order.begin(), order.end(), [&](int64_t other) { return other < order[i]; });
      steps.push_back({request_.steps[i], static_cast<int>(stage[i]), static_cast<int>(slot)});
    }
    return true;
  }

  /// Threads whose loops end at different iterations would run their epilogues together, and so meet in another order.
  bool staysInLockstep(const PipelineSchedule& schedule) {
    if (!request_.uneven) return true;
    For loop = request_.loop;
    loop.body = wholeBody(schedule);
    const Stmt whole = &loop;
    const Accesses accesses(build, aliases_, only(whole));
    Dependences dependences(build, analyzer_, aliases_, accesses, request_.threads, request_.uneven);
    const auto conflicts = [&](const Access& a, const Access& b) {
      return a.root()->scope.kind != MemoryKind::Local && dependences.mayConflict(a, b, request_.threads);
    };
    const Access* write = dependences.findConflict(conflicts);
    return !write ||
           decline("its length differs between threads that may share elements of ", aliases_.nameOf(write->root()));
  }

  MemoryUse& useOf(const Var* memory) {
    const auto [place, isNew] = places_.try_emplace(memory, uses_.size());
    if (isNew) uses_.push_back({memory});
    return uses_[place->second];
  }

  bool findUses(const PipelineSchedule& schedule) {
    for (const Stmt s : request_.definitions) {
      if (const auto* allocate = s->as<Allocate>()) useOf(allocate->buffer->data).allocation = allocate;
    }
    for (size_t step = 0; step < schedule.steps.size(); ++step) {
      const Accesses accesses(build, aliases_, schedule.steps[step].body);
      if (accesses.unknownEffect) return decline("step ", step, " jumps, or makes a call whose effects are unknown");
      Dependences dependences(build, analyzer_, aliases_, accesses, request_.threads);
      for (const RootAccesses& memory : accesses.roots) {
        if (memory.isPrivate) continue;
        Footprint footprint{static_cast<int>(step)};
        for (const Access* access : memory.accesses) {
          const auto [root, offset, unitBits] = access->address;
          const bool comparable =
              offset && access->rows == 1 && units_.try_emplace(root, unitBits).first->second == unitBits;
          const Interval range =
              comparable ? dependences.at(access->site).bounds(offset) + Interval{0, access->count - 1} : Interval{};
          if (access->reads()) footprint.read = footprint.read.value_or(range).unite(range);
          if (access->writes()) footprint.written = footprint.written.value_or(range).unite(range);
        }
        MemoryUse& use = useOf(memory.root);
        use.footprints.push_back(footprint);
        if (use.isShared() && use.allocation && memory.isWritten && !writesOnce(memory, dependences, *use.allocation)) {
          use.stepsAreRaceFree = false;
        }
      }
    }
    return true;
  }

  /// Whether one store, run once for each element, is all that the step does to the memory.
  static bool writesOnce(const RootAccesses& memory, Dependences& dependences, const Allocate& allocation) {
    const Access& access = *memory.accesses.front();
    if (memory.accesses.size() != 1 || access.reads() || !access.buffer || !access.address.offset) return false;
    VarList loops;
    for (const ControlSite* site = access.site; site; site = site->parent) {
      if (site->counter) loops.push_back(site->counter);
    }
    return hasFlag(allocation.annotations, keys::kTile) || !dependences.mayConflict(access, access, loops);
  }

  /// Steps of different stages change places, within an iteration and from one to the next.
  void assumeArgumentsApart(const PipelineSchedule& schedule) {
    if (!aliases_.argumentsMayOverlap()) return;
    For loop = request_.loop;
    std::vector<int> stages{0};
    StmtList body;
    for (const PipelineSchedule::Step& step : schedule.steps) {
      body.append(step.body);
      walkStmts(step.body, [&](Stmt) { stages.push_back(step.stage * static_cast<int>(kMaxSteps) + step.slot); });
    }
    loop.body = body;
    const Stmt whole = &loop;
    const Accesses accesses(build, aliases_, only(whole));
    Dependences dependences(build, analyzer_, aliases_, accesses, request_.threads);
    dependences.assumeArgumentsApart([&](const Access& a, const Access& b) {
      const bool swaps = (a.statement < b.statement) != (stages[a.statement] < stages[b.statement]);
      return (swaps && stages[a.statement] != stages[b.statement]) || dependences.mayConflict(a, b, Vars(&loop.var, 1));
    });
  }

  bool countVersions(const PipelineSchedule& schedule) {
    const MultiBuffering versions(build, wholeBody(schedule));
    for (MemoryUse& use : uses_) {
      if (const auto swap = schedule.findSwap(use.footprints)) {
        return decline("step ", swap->second, " would run ahead of step ", swap->first, ", and both use ",
                       aliases_.nameOf(use.memory));
      }
      use.versions = schedule.versionsNeeded(use.footprints);
      if (use.versions > 1 && !use.allocation) {
        return decline(aliases_.nameOf(use.memory), " would need ", use.versions,
                       " versions, but is not allocated in the loop");
      }
      if (!use.allocation) continue;
      const bool canHaveVersions = versions.canHaveVersions(*use.allocation);
      if (use.versions > 1 && !canHaveVersions)
        return decline(aliases_.nameOf(use.memory), " needs versions, but has a view that does not fit it");
      const auto& doubled = request_.doubled;
      if (canHaveVersions && std::find(doubled.begin(), doubled.end(), use.memory) != doubled.end()) {
        use.versions = std::max(use.versions, 2);
      }
      result_.addedSharedBytes += (use.versions - 1) * leastSharedBytes(only(use.allocation));
    }
    if (result_.addedSharedBytes <= std::max<int64_t>(request_.spareSharedBytes, 0)) return true;
    return decline("its versions need ", result_.addedSharedBytes, " more bytes of shared memory, and the target has ",
                   request_.spareSharedBytes, " to spare");
  }

  Body wholeBody(const PipelineSchedule& schedule) {
    StmtList all = request_.definitions;
    for (const PipelineSchedule::Step& step : schedule.steps) all.append(step.body);
    return build.list(all);
  }

  void synchronize(PipelineSchedule& schedule) {
    for (MemoryUse& use : uses_) {
      use.isSynchronized = request_.maySynchronize && use.isShared() && use.allocation && use.stepsAreRaceFree;
    }
    const auto& async = request_.stages.async;
    for (size_t i = 0; i < schedule.steps.size(); ++i) {
      PipelineSchedule::Step& step = schedule.steps[i];
      if (!request_.hasAsyncCopies || std::find(async.begin(), async.end(), step.stage) == async.end()) continue;
      if (!mayLag(static_cast<int>(i))) continue;
      if (const std::optional<Body> copies = makeAsynchronous(build, analyzer_, aliases_, step.body)) {
        step.body = *copies;
        step.isAsync = true;
      }
    }
    for (const MemoryUse& use : uses_) {
      if (use.isSynchronized) schedule.order(use.footprints, use.versions);
    }
    schedule.synchronize();
  }

  /// Whether the step may finish late: nothing changes what it reads, and a later step waits for what it writes.
  bool mayLag(int step) const {
    return std::all_of(uses_.begin(), uses_.end(), [&](const MemoryUse& use) {
      const auto own = std::find_if(use.footprints.begin(), use.footprints.end(),
                                    [&](const Footprint& one) { return one.step == step; });
      if (own == use.footprints.end()) return true;
      if (!own->written) return !use.isWritten();
      const auto waits = [&](const Footprint& later) { return own->conflictsWith(later); };
      return use.isSynchronized && std::any_of(own + 1, use.footprints.end(), waits);
    });
  }

  /// Sends each iteration to its versions.
  Periods multiBuffer(PipelineSchedule& schedule) {
    MultiBuffering versions(build, wholeBody(schedule));
    const For& loop = request_.loop;
    Periods periods;
    for (const Stmt s : request_.definitions) {
      const auto* allocate = s->as<Allocate>();
      if (!allocate) {
        versions.apply(s, result_.definitions);
        continue;
      }
      const MemoryUse& use = useOf(allocate->buffer->data);
      if (use.versions > 1) {
        const Expr chosen = build.floorMod(build.sub(loop.var, loop.begin), use.versions);
        allocate = versions.makeVersions(*allocate, build.index(use.versions), chosen, use.memory->scope);
        const bool inRegisters = !use.isShared() && use.memory->scope.kind != MemoryKind::Global;
        if (inRegisters) include(periods.required, use.versions);
        if (inRegisters || !isPowerOfTwo(use.versions)) include(periods.preferred, use.versions);
      }
      Allocate marked = *allocate;
      marked.annotations = build.annotate(marked.annotations, keys::kTile, nullptr);
      if (use.isSynchronized) {
        marked.annotations = build.annotate(marked.annotations, keys::kSynchronized, build.datum(build.index(1)));
      }
      result_.definitions.push_back(build.stmt(marked));
    }
    for (PipelineSchedule::Step& step : schedule.steps) step.body = versions.apply(step.body);
    if (periods.preferred % periods.required != 0) periods.preferred = periods.required;
    return periods;
  }

  static void include(int& period, int versions) {
    if (std::lcm(period, versions) <= kMaxPeriod) period = std::lcm(period, versions);
  }

  void summarize(const PipelineSchedule& schedule) {
    std::vector<std::string> parts;
    for (const MemoryUse& use : uses_) {
      if (use.versions > 1) parts.push_back(concat(use.versions, " versions of ", aliases_.nameOf(use.memory)));
    }
    const auto async = std::count_if(schedule.steps.begin(), schedule.steps.end(), [](auto& s) { return s.isAsync; });
    const auto barriers =
        std::count_if(schedule.slots.begin(), schedule.slots.end(), [](auto& s) { return s.barrierFrom; });
    if (async > 0) parts.push_back(concat("cp.async in ", async, async == 1 ? " step" : " steps"));
    if (barriers > 0) parts.push_back(concat(barriers, barriers == 1 ? " barrier" : " barriers", " an iteration"));
    result_.hasBarriers = barriers > 0;
    result_.summary = listInProse(parts, "and");
  }

  PipelineFigure figureOf(const PipelineSchedule& schedule) const {
    const For& loop = request_.loop;
    PipelineFigure figure{std::string(loop.var->name), loop.loc, loop.literalExtent()};
    for (const PipelineSchedule::Slot& slot : schedule.slots) {
      const PipelineSchedule::Step& step = schedule.steps[slot.step];
      const auto writes = [&](const Footprint& one) { return one.step == slot.step && one.written; };
      std::vector<std::string> names;
      for (const MemoryUse& use : uses_) {
        if (std::ranges::any_of(use.footprints, writes)) names.emplace_back(aliases_.nameOf(use.memory));
      }
      const Stmt work = findStmt<Store, Evaluate>(step.body);
      figure.steps.push_back({listInProse(names, "and"), work ? work->loc : loop.loc, step.stage, step.isAsync,
                              slot.barrierFrom.has_value()});
    }
    return figure;
  }

  Builder& build;
  Analyzer& analyzer_;
  Aliases& aliases_;
  const PipelineRequest& request_;
  std::vector<MemoryUse> uses_;
  std::unordered_map<const Var*, size_t> places_;
  /// What the indices into each memory count.
  std::unordered_map<const Var*, int> units_;
  PipelinedLoop result_;
};

}  // namespace

PipelinedLoop pipelineLoop(Builder& build, Analyzer& analyzer, Aliases& aliases, const PipelineRequest& request) {
  return LoopPipeliner(build, analyzer, aliases, request).run();
}

}  // namespace tirflat::pipeline
