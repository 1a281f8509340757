#pragma once

// What compiled code runs on. Every operation acts on all active lanes at once, which is the lockstep of a block's
// threads. Host code has a single lane.

#include <deque>

#include "interp/races.h"
#include "tirflat/interp/interpreter.h"

namespace tirflat::interp {

class Machine;

/// A set of lockstep axes: `threadIdx.x`, `.y` and `.z`, then the open virtual threads from the outside in.
using Axes = uint16_t;
inline constexpr int kThreadAxes = 3;
inline constexpr int kMaxAxes = 15;
/// A value that may differ between lanes for another reason, such as one that was loaded.
inline constexpr Axes kAnyLane = 1 << kMaxAxes;

/// Holds a scalar: one word for all lanes, or a column with a word for each.
struct Reg {
  Word* slot = nullptr;
  uint32_t column = 0;
  /// What the value varies with. With none it is in `slot`.
  Axes axes = 0;
};

/// A register as an operation sees it. It is good until other code runs.
struct Column {
  Word* words;
  Lane mask;
  Word& operator[](Lane lane) const { return words[lane & mask]; }
};

struct Op {
  void (*run)(const void* closure, Machine& machine);
  const void* closure;
};
using Code = std::span<const Op>;

/// A loop or thread variable, whose value a trap shows.
struct Enclosing {
  std::string_view name;
  Reg value;
  const Enclosing* outer;
};

struct Where {
  SourceLoc loc;
  const Enclosing* loops = nullptr;
};

/// A read or write in the program, as a trap describes it.
struct AccessSite {
  Where where;
  /// The buffer and its indices, or the intrinsic that reaches memory through a pointer.
  std::string_view name;
  std::optional<std::span<const Reg>> indices;
  bool byWarp = false;
  /// Atomic updates do not race with each other.
  bool atomic = false;
};

using Lanes = std::vector<Lane>;

class Machine {
 public:
  explicit Machine(const RunOptions& options);

  const RunOptions& options;

  // Running.

  void run(Code code) {
    for (const Op& op : code) {
      op.run(op.closure, *this);
      if (jumping_ != 0 && active_->empty()) return;
    }
  }
  /// Lanes that make one of these `jumps` in the code go on after it.
  void runCatching(Code code, uint8_t jumps);
  void countSteps(int64_t steps, const Where& where) {
    steps_ += steps;
    if (steps_ > nextCheck_) checkSteps(where);
  }
  /// Rounds the result of an operation, and notes if that changed it.
  Word rounded(double exact, DType type) {
    const Word result = fromReal(exact, type);
    // With nothing wider to compare with, a float64 counts as rounded when it uses its last bits.
    if (type.bits == 64 ? (result & 0xfff) != 0 : toReal(result, type) != exact) noteRounding(type);
    return result;
  }
  /// The least precise type in which a result was rounded. Void if all were exact.
  DType coarsestRounding() const { return coarsestRounding_; }

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fault(const Where& where, Lane lane, const Parts&... parts) {
    throw trap(Trap::Cause::Fault, where, lane, concat(parts...));
  }
  Trap trap(Trap::Cause cause, const Where& where, Lane lane, std::string message);
  /// "A[3, 4]"
  std::string describe(const AccessSite& access, Lane lane);

  // Lanes and registers.

  Lanes& active() { return *active_; }
  Column column(const Reg& reg) {
    return reg.axes != 0 ? Column{&columns_[size_t{reg.column} * capacity_], ~Lane{0}} : Column{reg.slot, 0};
  }
  /// The active lanes stop, until a `Mask` that catches this kind of jump ends.
  void jump(JumpKind kind);

  void beginKernel(const std::array<int64_t, kThreadAxes>& extents, uint32_t columns, const Where& where);
  /// Makes all threads of a new block active.
  void beginBlock();
  void endBlock();
  void endKernel();
  /// Repeats the active lanes, with their first `liveColumns` registers, for each virtual thread.
  void openVirtualThreads(int64_t extent, uint32_t liveColumns, const Where& where);
  void closeVirtualThreads();

  bool inKernel() const { return inKernel_; }
  /// The threads of a block, and the same rounded up to whole warps: the step from one virtual thread to the next.
  Lane threads() const { return threads_; }
  Lane paddedThreads() const { return paddedThreads_; }
  Lane width() const { return width_; }
  Lane coordinate(Lane lane, int axis) const;
  /// The lane that differs from `lane` only in being at 0 along `axes`.
  Lane withoutAxes(Lane lane, Axes axes) const;
  /// Whether this thread has returned.
  bool hasReturned(Lane lane) const { return jumps_[lane] == jumpBit(JumpKind::Return); }
  static constexpr uint8_t jumpBit(JumpKind kind) { return 1 << static_cast<int>(kind); }

  // Memory.

  Memory& newMemory(std::string_view name, DType dtype, MemoryKind kind, SourceLoc loc);
  /// Gives each of the memory's owners `bits` that are unset.
  void allocate(Memory& memory, int64_t bits, const Where& where);
  void release(Storage& storage);
  /// Counts memory against the limit.
  void charge(int64_t bytes, const Where& where);
  /// The pointer `count` elements of `bits` further on.
  Word advance(Word pointer, int64_t count, int bits, const Where& where, Lane lane) {
    int64_t step = 0;
    if (__builtin_mul_overflow(count, bits, &step) || step >= Pointer::kMaxOffset || step <= -Pointer::kMaxOffset ||
        std::abs(Pointer::offsetOf(pointer) + step) >= Pointer::kMaxOffset) {
      fault(where, lane, "an offset of ", count, " elements is beyond any memory");
    }
    return static_cast<Word>(static_cast<uint64_t>(pointer) + step);
  }
  Memory& memoryAt(Word pointer, const AccessSite& access, Lane lane) {
    const uint64_t id = Pointer::memoryOf(pointer);
    if (id - 1 >= memories_.size()) faultWildPointer(pointer, access, lane);
    Memory& memory = *memories_[id - 1];
    if (memory.awaitsBlock && inKernel_) adopt(memory, access.where);
    return memory;
  }
  /// `bits` is a power of two, up to 64.
  uint64_t read(Word pointer, int bits, const AccessSite& access, Lane lane) {
    Memory& memory = memoryAt(pointer, access, lane);
    const int64_t bit = locate(memory, pointer, bits, access, lane);
    if (memory.watched) watchRead(memory, bit, bits, access, lane);
    const Cell* cell = memory.storage.find(bit);
    const uint64_t mask = ~uint64_t{0} >> (64 - bits);
    if (!cell || (~cell->set >> (bit & 63) & mask) != 0) return readUnset(memory, pointer, bit, access, lane) & mask;
    return cell->value >> (bit & 63) & mask;
  }
  void write(Word pointer, int bits, uint64_t value, const AccessSite& access, Lane lane) {
    Memory& memory = memoryAt(pointer, access, lane);
    const int64_t bit = locate(memory, pointer, bits, access, lane);
    if (memory.watched) watchWrite(memory, bit, bits, value, access, lane);
    memory.written = true;
    put(memory.storage, bit, bits, value, access.where);
  }
  void put(Storage& storage, int64_t bit, int bits, uint64_t value, const Where& where) {
    Cell* cell = storage.find(bit);
    if (!cell) cell = touch(storage, bit, where);
    const uint64_t mask = ~uint64_t{0} >> (64 - bits) << (bit & 63);
    cell->value = (cell->value & ~mask) | (value << (bit & 63) & mask);
    cell->set |= mask;
  }
  void unset(Word pointer, int bits, const AccessSite& access, Lane lane);
  /// Repeats a write to private memory in the copies of the lanes that differ from `lane` only along `axes`.
  void share(Word pointer, int bits, uint64_t value, Axes axes, const AccessSite& access, Lane lane);

  // Synchronisation.

  RaceDetector races;
  /// Starts an asynchronous copy of these 32-bit words.
  void startCopy(Word target, std::span<const uint32_t> words, const AccessSite& access, Lane lane);
  void commitCopies(Lane lane);
  /// Lands all but the thread's latest `groupsLeft` committed groups.
  void awaitCopies(int64_t groupsLeft, const Where& where, Lane lane);

 private:
  friend class Mask;
  struct Axis {
    Lane extent = 1;
    Lane stride = 1;
  };
  struct Copy {
    Memory* memory;
    int64_t byte;
    int64_t bytes;
    int64_t group;
  };
  struct CopyQueue {
    std::deque<Copy> copies;
    int64_t committed = 0;
  };

  int64_t locate(const Memory& memory, Word pointer, int bits, const AccessSite& access, Lane lane) {
    const int64_t offset = Pointer::offsetOf(pointer);
    if (offset < 0 || offset + bits > memory.storage.bits || (offset & (bits - 1)) != 0) {
      faultPlace(memory, offset, bits, access, lane);
    }
    return memory.storage.startOf(lane) + offset;
  }
  [[noreturn]] void faultWildPointer(Word pointer, const AccessSite& access, Lane lane);
  [[noreturn]] void faultPlace(const Memory& memory, int64_t offset, int bits, const AccessSite& access, Lane lane);
  [[noreturn]] void faultRace(const Memory& memory, int64_t byte, const Touch& earlier, const Touch& now,
                              const AccessSite& access, Lane lane);
  uint64_t readUnset(const Memory& memory, Word pointer, int64_t bit, const AccessSite& access, Lane lane);
  void watchRead(const Memory& memory, int64_t bit, int bits, const AccessSite& access, Lane lane);
  void watchWrite(const Memory& memory, int64_t bit, int bits, uint64_t value, const AccessSite& access, Lane lane);
  void checkLanded(const Memory& memory, int64_t byte, const AccessSite& access, Lane lane);
  Touch touchBy(const AccessSite& access, Lane lane, bool writes) const;
  std::string actorText(const Touch& touch) const;

  void layOut(Memory& memory, int64_t bits, Lane lanes, const Where& where);
  void adopt(Memory& memory, const Where& where);
  Cell* touch(Storage& storage, int64_t bit, const Where& where);
  void widen(int64_t lanes, uint32_t liveColumns, const Where& where);
  void checkSteps(const Where& where);
  void noteRounding(DType type) {
    if (coarsestRounding_.isVoid() || fractionBits(type) < fractionBits(coarsestRounding_)) coarsestRounding_ = type;
  }

  int64_t steps_ = 0;
  int64_t nextCheck_ = 0;
  int64_t bytesInUse_ = 0;
  DType coarsestRounding_;

  /// The active lanes of each open `Mask`, in increasing order.
  std::deque<Lanes> masks_;
  size_t maskDepth_ = 0;
  Lanes* active_;
  /// For each lane, the `jumpBit` of a jump that it is making, and how many lanes are making one.
  std::vector<uint8_t> jumps_;
  size_t jumping_ = 0;

  bool inKernel_ = false;
  std::vector<Axis> axes_;
  Lane threads_ = 1;
  Lane paddedThreads_ = 1;
  Lane width_ = 1;
  std::vector<Word> columns_;
  size_t columnCount_ = 0;
  size_t capacity_ = 0;

  std::vector<std::unique_ptr<Memory>> memories_;
  std::vector<Memory*> adopted_;
  Arena pageArena_;
  std::vector<Page*> freePages_;
  std::vector<CopyQueue> copyQueues_;
};

/// While it lives, a copy of the active lanes is active, and may be changed.
/// Lanes that jump stay out afterwards, unless it `catches` their `jumpBit`.
class Mask {
 public:
  explicit Mask(Machine& machine, uint8_t catches = 0);
  Mask(const Mask&) = delete;
  ~Mask();

  /// Returns whether any lane is left.
  template <class Test>
  bool keep(Test test) {
    std::erase_if(machine_.active(), [&](Lane lane) { return !test(lane); });
    return !machine_.active().empty();
  }

 private:
  Machine& machine_;
  Lanes& outer_;
  uint8_t catches_;
};

}  // namespace tirflat::interp
