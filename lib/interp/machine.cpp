// The machine's lanes, registers and traps. Its memory is in machine_memory.cpp.

#include "interp/machine.h"

#include <algorithm>

#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

constexpr int64_t kStepsBetweenChecks = 1 << 22;
/// Of one block, with their virtual threads. Well above any GPU's, since code may be run before it is made to fit one.
constexpr int64_t kMaxThreads = 1 << 16;
constexpr int64_t kMaxLanes = 1 << 20;

}  // namespace

Machine::Machine(const RunOptions& options) : options(options), masks_{{0}}, active_(&masks_[0]), jumps_(1) {}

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
  if (steps_ > options.maxSteps) {
    Trap limit = trap(Trap::Cause::Limit, where, active().front(),
                      concat("the program is still running after ", options.maxSteps, " steps"));
    limit.diagnostic.note({}, "if it does end, raise the limit with --max-steps");
    throw limit;
  }
  if (options.progress && nextCheck_ != 0) options.progress(steps_);
  nextCheck_ = std::min(steps_ + kStepsBetweenChecks, options.maxSteps);
}

void Machine::charge(int64_t bytes, const Where& where) {
  if (bytes > options.maxMemoryBytes - bytesInUse_) {
    Trap limit = trap(Trap::Cause::Limit, {where.loc}, 0,
                      concat("the program needs more than ", options.maxMemoryBytes, " bytes of memory to run"));
    limit.diagnostic.note({}, "raise the limit with --max-memory, or use smaller sizes");
    throw limit;
  }
  bytesInUse_ += bytes;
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
  axes_.clear();
  int64_t threads = 1;
  for (int64_t extent : extents) {
    if (extent > kMaxThreads / threads) {
      throw trap(Trap::Cause::Limit, where, 0,
                 concat("a block of ", extents[0], " x ", extents[1], " x ", extents[2], " threads is more than the ",
                        kMaxThreads, " that can be run"));
    }
    axes_.push_back({static_cast<Lane>(extent), static_cast<Lane>(threads)});
    threads *= extent;
  }
  threads_ = static_cast<Lane>(threads);
  paddedThreads_ = static_cast<Lane>(roundUp(threads, kWarpSize));
  columnCount_ = columns;
  capacity_ = 0;
  widen(paddedThreads_, 0, where);
  inKernel_ = true;
}

void Machine::widen(int64_t lanes, uint32_t liveColumns, const Where& where) {
  width_ = static_cast<Lane>(lanes);
  if (width_ <= capacity_) return;
  charge(static_cast<int64_t>((columnCount_ * width_ - columns_.size()) * sizeof(Word)), where);
  std::vector<Word> wider(columnCount_ * width_);
  for (size_t i = 0; i < liveColumns; ++i) std::copy_n(&columns_[i * capacity_], capacity_, &wider[i * width_]);
  columns_ = std::move(wider);
  capacity_ = width_;
  jumps_.resize(width_);
}

void Machine::beginBlock() {
  active().resize(threads_);
  for (Lane lane = 0; lane < threads_; ++lane) active()[lane] = lane;
  races.synchronizeBlock();
}

void Machine::endBlock() {
  copyQueues_.clear();
  for (Memory* memory : adopted_) {
    release(memory->storage);
    std::swap(memory->storage, memory->hostStorage);
    memory->awaitsBlock = true;
  }
  adopted_.clear();
}

void Machine::endKernel() {
  bytesInUse_ -= static_cast<int64_t>(columns_.size() * sizeof(Word));
  columns_.clear();
  inKernel_ = false;
  threads_ = paddedThreads_ = width_ = 1;
}

void Machine::openVirtualThreads(int64_t extent, uint32_t liveColumns, const Where& where) {
  const Lane stride = width_;
  if (extent > kMaxLanes / stride) {
    throw trap(Trap::Cause::Limit, where, active().front(),
               concat(extent, " virtual threads make a block of more than the ", kMaxLanes, " that can be run"));
  }
  widen(extent * stride, liveColumns, where);
  axes_.push_back({static_cast<Lane>(extent), stride});
  const size_t count = active().size();
  for (Lane first = stride; first < width_; first += stride) {
    for (size_t i = 0; i < count; ++i) active().push_back(first + active()[i]);
    for (size_t i = 0; i < liveColumns; ++i) {
      std::copy_n(&columns_[i * capacity_], stride, &columns_[i * capacity_ + first]);
    }
  }
}

void Machine::closeVirtualThreads() {
  width_ = axes_.back().stride;
  axes_.pop_back();
}

Lane Machine::coordinate(Lane lane, int axis) const {
  return (axis < kThreadAxes ? lane % paddedThreads_ : lane) / axes_[axis].stride % axes_[axis].extent;
}

Lane Machine::withoutAxes(Lane lane, Axes axes) const {
  Lane result = lane;
  for (int axis = 0; axis < static_cast<int>(axes_.size()); ++axis) {
    if ((axes >> axis & 1) != 0) result -= coordinate(lane, axis) * axes_[axis].stride;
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
