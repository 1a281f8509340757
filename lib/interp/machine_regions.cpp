// Runs the iterations of loops and grids many at a time, and on all cores. Nothing is assumed of them: each slot that
// they may write is claimed as it is touched, and after a conflict or a trap they run again, in order.

#include <algorithm>
#include <atomic>
#include <numeric>

#include "interp/machine.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::interp {
namespace {

constexpr int64_t kLanesAtOnce = 256;
/// The least work that pays for starting other machines, and for a sample, in statements for each lane.
constexpr int64_t kWorthSpreading = 400'000;
constexpr int64_t kWorthSampling = 50'000'000;
/// Leaves room for the lanes of a block between one block's tickets and the next one's.
constexpr uint64_t kTicketsOfBlock = 1 << 20;

bool reaches(int64_t each, int64_t count, int64_t total) { return each >= ceilDiv(total, count); }

}  // namespace

/// While it lives, accesses to the memories that a region writes are claimed.
class Machine::Claims {
 public:
  Claims(Machine& m, const Region& region, Claiming claiming) {
    for (const Region::Written& written : region.written) {
      Memory& memory = m.memory(written.memory);
      memory.claims.reserve(memory.storage.slots());
      before_.push_back({&memory, memory.claiming});
    }
    for (const Before& before : before_) before.memory->claiming = claiming;
  }
  Claims(const Claims&) = delete;
  ~Claims() {
    for (const Before& before : before_) before.memory->claiming = before.claiming;
  }

 private:
  struct Before {
    Memory* memory;
    Claiming claiming;
  };
  SmallVector<Before> before_;
};

/// Has the race detector watch what the region may write.
void Machine::watchTasks(const Region& region, std::vector<Memory*>& watched) {
  const auto watch = [&](Memory& memory, size_t usesInside) {
    if (memory.checksRaces || (inKernel() && memory.kind != MemoryKind::Global)) return;
    memory.movesIntoTasks = memory.provisional && memory.uses == usesInside;
    memory.checksRaces = true;
    memory.histories.reserve(memory.storage.slots());
    watched.push_back(&memory);
  };
  for (const Region::Written& written : region.written) watch(memory(written.memory), written.uses);
  for (uint32_t id = 1; region.writesAnywhere && id <= region.lastOuterMemory; ++id) {
    if (!memory(id).provisional) watch(memory(id), 0);
  }
}

void Machine::iterate(const Region& region, int64_t count, Iteration iteration) {
  const bool hasTasks = mode.races.tasks && region.kind != Region::Kind::Loop;
  std::vector<Memory*> watched;
  if (hasTasks) {
    watchTasks(region, watched);
    races.beginTasks();
  }
  const auto inTurn = [&](Machine& m, int64_t number) {
    if (hasTasks) races.beginTask();
    iteration(m, number);
  };
  const bool mayReorder = count > 2 && !inRegion_ && !region.writesAnywhere;
  // Only the race detector can judge a parallel loop, and it must see all of it.
  const Override serial(inRegion_, inRegion_ || hasTasks);
  int64_t next = 0;
  if (mayReorder) {
    const bool maySample = mode.samples && region.isIndependent && count >= 8;
    const int64_t stepsBefore = steps_;
    const int64_t workBefore = findings.work;
    {
      // The first iteration shows what each costs.
      const Override first(inRegion_, inRegion_ || count >= 2 * options.cores || maySample);
      std::optional<Claims> touches;
      if (maySample || (hasTasks && region.kind == Region::Kind::Grid)) {
        for (const Region::Written& written : region.written) memory(written.memory).claims.reset(0);
        touches.emplace(*this, region, Claiming::Touches);
      }
      inTurn(*this, next++);
    }
    const int64_t each = findings.work - workBefore;
    const bool maySpread = !mode.domain && !mode.notesReads && !notSpread_.contains(&region) &&
                           (hasTasks ? region.kind == Region::Kind::Grid : options.cores > 1);
    if (maySample && reaches(each, count, kWorthSampling)) {
      sample(region, count, steps_ - stepsBefore, inTurn);
      next = count;
    } else if (maySpread && reaches(each, count, kWorthSpreading)) {
      if (spread(region, count, hasTasks, iteration)) {
        next = count;
      } else {
        notSpread_.insert(&region);
      }
    }
  }
  for (; next < count && !active().empty(); ++next) inTurn(*this, next);
  if (!hasTasks) return;
  races.endTasks();
  for (Memory* memory : watched) {
    memory->checksRaces = false;
    memory->histories.reset(0);
  }
}

/// The first iteration has run, and has claimed what it touched.
void Machine::sample(const Region& region, int64_t count, int64_t stepsOfOne, Iteration iteration) {
  const Override inside(inRegion_, true);
  {
    const Claims touches(*this, region, Claiming::Touches);
    for (int64_t number : {count / 2, count - 1}) iteration(*this, number);
  }
  findings.skippedSteps += std::min(count - 3, stepLimit() / stepsOfOne + 1) * stepsOfOne;
  for (const Region::Written& written : region.written) {
    Memory& partial = memory(written.memory);
    for (size_t slot = 0; slot < partial.storage.slots(); ++slot) {
      if (partial.claims[slot] == 0) partial.storage.words.at(slot) = kSkipped;
    }
  }
}

/// Starts from the state of `parent`, whose memories it copies only where it writes.
void Machine::becomeWorkerOf(const Machine& parent) {
  isWorker_ = inRegion_ = true;
  findings = {.decisions = parent.findings.decisions};
  steps_ = nextCheck_ = parent.steps_;
  shape_ = parent.shape_;
  words_ = parent.words_;
  reserveColumns(parent.columnCount_, width(), 0, {});
  inspects_ = parent.inspects_;
  unsetReads_ = parent.unsetReads_;
  notAsLanes_ = parent.notAsLanes_;
  ticket_ = firstRival_ = parent.ticket_ + kTicketsOfBlock;
  for (const Memory& original : parent.memories_) {
    Memory& memory = *byId_.emplace_back(&memories_.emplace_back(original, budget));
    memory.storage.borrow(original.storage);
  }
}

/// Gives each core a machine and a share of the iterations from the second on. If it fails, nothing has changed.
/// Where it `findsRaces`, it also fails if two threads touch one slot, and so leaves those to the race detector.
bool Machine::spread(const Region& region, int64_t count, bool findsRaces, Iteration iteration) {
  const auto hasWholeBytes = [&](const Region::Written& written) { return memory(written.memory).storage.grain >= 8; };
  if (findsRaces && !std::ranges::all_of(region.written, hasWholeBytes)) return false;
  const int64_t shares = std::min<int64_t>(options.cores, count - 1);
  std::deque<Machine> workers;
  for (int64_t i = 0; i < shares; ++i) workers.emplace_back(options, mode).reportsProgress_ = i == 0;
  std::atomic<bool> failed = false;
  const auto work = [&](size_t which) {
    Machine& worker = workers[which];
    const auto startOf = [&](size_t share) { return 1 + static_cast<int64_t>(__int128{count - 1} * share / shares); };
    try {
      worker.budget.limit = (budget.limit - budget.used) / shares;
      worker.becomeWorkerOf(*this);
      const Claims claims(worker, region, findsRaces ? Claiming::Exclusive : Claiming::Touches);
      for (const Region::Written& written : findsRaces ? region.written : decltype(region.written)()) {
        worker.memory(written.memory).claims.borrow(memory(written.memory).claims);
        worker.firstRival_ = 1;
      }
      for (int64_t number = startOf(which); number < startOf(which + 1) && !failed; ++number) {
        if (findsRaces) worker.ticket_ += kTicketsOfBlock;
        iteration(worker, number);
      }
    } catch (const Conflict&) {
      failed = true;
    } catch (const Trap&) {
      failed = true;
    }
  };
  shares == 1 ? work(0) : options.inParallel(shares, options.cores, work);
  return !failed && gather(region, workers);
}

/// Takes over what the workers wrote and found, unless two of them touched one slot.
bool Machine::gather(const Region& region, std::deque<Machine>& workers) {
  const auto forEachClaim = [&](Machine& worker, const Memory& target, auto visit) {
    worker.memory(target.id).claims.forEachTouched([&](size_t slot, uint64_t ticket) {
      if (ticket >= ticket_ + kTicketsOfBlock) visit(slot);
    });
  };
  bool clash = false;
  for (const Region::Written& written : region.written) {
    const Memory& target = memory(written.memory);
    std::vector<bool> touched(target.storage.slots());
    for (Machine& worker : workers) {
      forEachClaim(worker, target, [&](size_t slot) {
        clash |= touched[slot];
        touched[slot] = true;
      });
    }
  }
  if (clash) return false;
  const int64_t stepsBefore = steps_;
  for (Machine& worker : workers) {
    for (const Region::Written& written : region.written) {
      Memory& target = memory(written.memory);
      const Memory& source = worker.memory(written.memory);
      target.written |= source.written;
      forEachClaim(worker, target, [&](size_t slot) {
        const Word word = source.storage.words[slot];
        target.storage.words.at(slot) = isUnset(word) && word != kSkipped ? kNeverSet : word;
      });
    }
    steps_ += worker.steps_ - stepsBefore;
    findings.work += worker.findings.work;
    findings.rounded |= worker.findings.rounded;
    for (size_t i = 0; i < findings.decisions.size(); ++i) findings.decisions[i].merge(worker.findings.decisions[i]);
  }
  countSteps(0, 1, {region.loc});
  return true;
}

void Machine::iterate(const LaneLoops& nest) {
  int64_t total = 1;
  for (const LaneLoops::Loop& loop : nest.loops) {
    const Word begin = (*this)[loop.begin];
    const Word end = (*this)[loop.end];
    if (end <= begin) return;
    if (Word extent = 0; __builtin_sub_overflow(end, begin, &extent) || __builtin_mul_overflow(total, extent, &total)) {
      total = INT64_MAX;  // the limit on steps comes first
    }
  }
  iterate(nest.region, (total - 1) / kLanesAtOnce + 1, [&](Machine& m, int64_t number) {
    const int64_t first = number * kLanesAtOnce;
    const auto count = static_cast<Lane>(std::min(kLanesAtOnce, total - first));
    if (m.tryAsLanes(nest, first, count)) return;
    for (Lane i = 0; i < count; ++i) m.runAsLanes(nest, first + i, 1);
  });
}

/// If it fails, memory is as it was.
bool Machine::tryAsLanes(const LaneLoops& nest, int64_t first, Lane count) {
  if (count == 1 || nest.region.writesAnywhere || notAsLanes_.contains(&nest.region)) return false;
  const int64_t stepsBefore = steps_;
  firstRival_ = ticket_ += kLanesAtOnce;
  overwritten_.clear();
  try {
    const Claims claims(*this, nest.region, Claiming::Exclusive);
    runAsLanes(nest, first, count);
    return true;
  } catch (const Conflict&) {  // NOLINT(bugprone-empty-catch): both are undone below
  } catch (const Trap&) {      // NOLINT(bugprone-empty-catch)
  }
  for (const auto& [memory, slot, word] : overwritten_) memory->storage.words.at(slot) = word;
  steps_ = stepsBefore;
  notAsLanes_.insert(&nest.region);
  return false;
}

void Machine::runAsLanes(const LaneLoops& nest, int64_t first, Lane count) {
  const Mask host(*this);
  const Override lanes(shape_.width, count);
  reserveColumns(nest.columns, count, 0, nest.where.loc);
  active().resize(count);
  std::iota(active().begin(), active().end(), 0);
  // Each counter is a digit of the iteration's number, and holds its value for `period` iterations.
  const auto number = static_cast<uint64_t>(first);
  uint64_t period = 1;
  for (size_t i = nest.loops.size(); i-- > 0;) {
    const Word begin = (*this)[nest.loops[i].begin];
    const Word end = (*this)[nest.loops[i].end];
    const uint64_t extent = static_cast<uint64_t>(end) - static_cast<uint64_t>(begin);
    const Column counter = column(nest.loops[i].counter);
    auto value = static_cast<Word>(begin + number / period % extent);
    uint64_t left = period - number % period;
    for (Lane lane = 0; lane < count; ++lane) {
      counter[lane] = value;
      if (--left != 0) continue;
      left = period;
      if (++value == end) value = begin;
    }
    if (__builtin_mul_overflow(period, extent, &period)) period = UINT64_MAX;
  }
  countSteps(nest.statements, count, nest.where);
  run(nest.body);
}

}  // namespace tirflat::interp
