// The machine's lanes, registers and traps.

#include "interp/machine.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

constexpr int64_t kStepsBetweenChecks = 1 << 22;
/// Of one block, with their virtual threads. Well above any GPU's, since code may be run before it is made to fit one.
constexpr int64_t kMaxThreads = 1 << 16;
constexpr int64_t kMaxLanes = 1 << 20;

}  // namespace

Machine::Machine(const RunOptions& options, const Mode& mode)
    : options(options),
      mode(mode),
      budget{options.maxMemoryBytes},
      stepShift_(options.maxSteps == 0 ? std::countr_zero(unsigned{kWarpSize}) : 0),
      masks_{{0}},
      active_(&masks_[0]),
      jumps_(1),
      words_{0},
      inspects_(mode.domain != nullptr) {
  races.checksThreadsOnGlobal = mode.races.global;
}

Reg Machine::newWord(Word value) {
  words_.push_back(value);
  return {static_cast<uint32_t>(words_.size() - 1)};
}

Trap Machine::trap(Trap::Cause cause, const Where& where, Lane lane, std::string message) {
  constexpr size_t kMostShown = 24;
  std::vector<std::string> values;
  for (const Enclosing* loop = where.loops; loop && values.size() < kMostShown; loop = loop->outer) {
    values.push_back(concat(loop->name, " = ", column(loop->value)[lane]));
  }
  std::reverse(values.begin(), values.end());
  Diagnostic diagnostic{Severity::Error, where.loc, std::move(message), {}};
  if (!values.empty()) append(diagnostic.message, ", at ", listInProse(values, "and"));
  return {cause, std::move(diagnostic)};
}

std::string Machine::describe(const AccessSite& access, Lane lane) {
  if (!access.indices) return concat("T.", access.name);
  std::string text = concat(access.name, access.indices->empty() ? "[()" : "[");
  for (const Reg& index : *access.indices)
    append(text, &index == access.indices->data() ? "" : ", ", column(index)[lane]);
  return text + ']';
}

void Machine::checkSteps(const Where& where) {
  if (steps_ > stepLimit()) {
    Trap limit = trap(Trap::Cause::Limit, where, active().front(),
                      concat("the program is still running after ", stepLimit(), " steps"));
    limit.diagnostic.note({}, "if it does end, raise the limit with --max-steps");
    throw limit;
  }
  if (options.progress && reportsProgress_ && nextCheck_ != 0) options.progress(steps_);
  nextCheck_ = std::min(steps_ + kStepsBetweenChecks, stepLimit());
}

void Machine::runCatching(Code code, uint8_t jumps) {
  const Mask mask(*this, jumps);
  run(code);
}

void Machine::jump(JumpKind kind) {
  for (Lane lane : active()) jumps_[lane] = jumpBit(kind);
  jumping_ += active().size();
  active().clear();
}

void Machine::beginKernel(const std::array<int64_t, kThreadAxes>& extents, uint32_t columns, const Where& where) {
  int64_t threads = 1;
  for (int64_t extent : extents) {
    if (extent > kMaxThreads / threads) {
      throw trap(Trap::Cause::Limit, where, 0,
                 concat("a block of ", extents[0], " x ", extents[1], " x ", extents[2], " threads is more than the ",
                        kMaxThreads, " that can be run"));
    }
    shape_.axes.push_back({static_cast<Lane>(extent), static_cast<Lane>(threads)});
    threads *= extent;
  }
  shape_.threads = static_cast<Lane>(threads);
  shape_.width = shape_.paddedThreads = static_cast<Lane>(roundUp(threads, kWarpSize));
  reserveColumns(columns, shape_.width, 0, where.loc);
  shape_.inKernel = true;
}

/// The first `live` columns keep their words.
void Machine::reserveColumns(size_t count, size_t lanes, uint32_t live, SourceLoc loc) {
  const size_t before = capacity_;
  columnCount_ = count;
  capacity_ = live == 0 ? lanes : std::max(capacity_, lanes);
  if (const size_t size = count * capacity_; size > columns_.size()) {
    budget.charge(static_cast<int64_t>((size - columns_.size()) * sizeof(Word)), loc);
    columns_.resize(size);
  }
  for (size_t i = live; capacity_ != before && i-- > 1;) {
    std::memmove(&columns_[i * capacity_], &columns_[i * before], before * sizeof(Word));
  }
  jumps_.resize(std::max(jumps_.size(), lanes));
}

void Machine::beginBlock() {
  active().resize(shape_.threads);
  std::iota(active().begin(), active().end(), 0);
  races.synchronizeBlock();
}

void Machine::endBlock() {
  copyQueues_.clear();
  for (Memory* memory : adopted_) {
    release(memory->storage);
    std::swap(memory->storage, memory->hostStorage);
    memory->awaitsBlock = true;
    memory->checksRaces = memory->isOrdered = memory->awaitsCopies = false;
  }
  adopted_.clear();
}

void Machine::endKernel() { shape_ = {}; }

void Machine::openVirtualThreads(int64_t extent, uint32_t liveColumns, const Where& where) {
  const Lane stride = shape_.width;
  if (extent > kMaxLanes / stride) {
    throw trap(Trap::Cause::Limit, where, active().front(),
               concat(extent, " virtual threads make a block of more than the ", kMaxLanes, " that can be run"));
  }
  shape_.width = static_cast<Lane>(extent * stride);
  reserveColumns(columnCount_, shape_.width, liveColumns, where.loc);
  shape_.axes.push_back({static_cast<Lane>(extent), stride});
  const size_t count = active().size();
  for (Lane first = stride; first < shape_.width; first += stride) {
    for (size_t i = 0; i < count; ++i) active().push_back(first + active()[i]);
    for (size_t i = 0; i < liveColumns; ++i) {
      std::copy_n(&columns_[i * capacity_], stride, &columns_[i * capacity_ + first]);
    }
  }
}

void Machine::closeVirtualThreads() {
  shape_.width = shape_.axes.back().stride;
  shape_.axes.pop_back();
}

Lane Machine::coordinate(Lane lane, int axis) const {
  return (axis < kThreadAxes ? lane % shape_.paddedThreads : lane) / shape_.axes[axis].stride %
         shape_.axes[axis].extent;
}

Lane Machine::withoutAxes(Lane lane, Axes axes) const {
  Lane result = lane;
  for (int axis = 0; axis < static_cast<int>(shape_.axes.size()); ++axis) {
    if ((axes >> axis & 1) != 0) result -= coordinate(lane, axis) * shape_.axes[axis].stride;
  }
  return result;
}

Mask::Mask(Machine& machine, uint8_t catches) : machine_(machine), outer_(machine.active()), catches_(catches) {
  if (++machine.maskDepth_ == machine.masks_.size()) machine.masks_.emplace_back();
  machine.active_ = &machine.masks_[machine.maskDepth_];
  machine.active() = outer_;
}

Mask::~Mask() {
  --machine_.maskDepth_;
  machine_.active_ = &outer_;
  if (machine_.jumping_ == 0) return;
  std::erase_if(outer_, [&](Lane lane) {
    uint8_t& jump = machine_.jumps_[lane];
    if ((jump & catches_) != 0) {
      jump = 0;
      --machine_.jumping_;
    }
    return jump != 0;
  });
}

}  // namespace tirflat::interp
