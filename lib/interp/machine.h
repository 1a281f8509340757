#pragma once

// What compiled code runs on. Every operation acts on all active lanes at once: the threads of a block, in lockstep,
// or iterations of a loop. Other host code has a single lane.

#include <deque>

#include "interp/code.h"
#include "tirflat/interp/interpreter.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::interp {

class Cluster;
class Profiler;

/// A register as an operation sees it. It is good until other code runs.
struct Column {
  Word* words;
  Lane mask;
  Word& operator[](Lane lane) const { return words[lane & mask]; }
};

using Lanes = std::vector<Lane>;

/// Which races trap.
struct RaceChecks {
  /// Between blocks, or between the iterations of a parallel loop.
  bool tasks = false;
  /// Between the threads of a block: on global memory, which needs `tasks` too, and on the two shared memories.
  bool global = false;
  bool shared = false;
  bool dynamicShared = false;

  bool threads() const { return global || shared || dynamicShared; }
  static RaceChecks all(bool checks) { return {checks, checks, checks, checks}; }
};

/// What a comparison asks of a run, beyond the user's options.
struct Mode {
  RaceChecks races = {};
  /// Runs only the first, middle and last iterations of long independent loops and grids. What the others might
  /// write becomes `kSkipped`.
  bool samples = false;
  /// Notes the arms that decisions take.
  bool covers = false;
  /// Notes the elements of the parameters that are touched.
  bool notesReads = false;
  Domain* domain = nullptr;
  Profiler* profiler = nullptr;
  /// A limit besides the user's.
  int64_t mostSteps = INT64_MAX;
};

/// One thread's run of a block that reduces across threads.
struct Turn {
  /// The values of the reduce axes, then the thread's place along the axes that reduce, then the iteration.
  std::vector<Word> order;
  Lane lane;
  std::vector<Word> state;
};

/// Iterations that ran out of their order have touched one place.
struct Conflict {};

class Machine {
 public:
  Machine(const RunOptions& options, const Mode& mode);
  Machine(const Machine&) = delete;

  const RunOptions& options;
  const Mode mode;

  // Running: machine.cpp.

  void run(Code code) {
    for (const Op& op : code) {
      inspects_&& op.signature ? runInspecting(op) : op.run(op.closure, *this);
      if (jumping_ != 0 && active_->empty()) return;
    }
  }
  /// Lanes that make one of these `jumps` in the code go on after it.
  void runCatching(Code code, uint8_t jumps);
  void countSteps(int64_t statements, size_t lanes, const Where& where) {
    findings.work += statements * static_cast<int64_t>(lanes);
    steps_ += statements * static_cast<int64_t>(((lanes - 1) >> stepShift_) + 1);
    if (steps_ > nextCheck_) checkSteps(where);
  }
  /// Rounds the result of an operation, and notes if that changed it.
  Word rounded(double exact, DType type) {
    const Word result = fromReal(exact, type);
    findings.rounded |= isRounded(result, exact, type);
    return result;
  }

  struct Findings {
    bool rounded = false;
    std::vector<Decision> decisions;
    /// The statements that were run, counted for each lane.
    int64_t work = 0;
    /// The steps that the iterations which a sample left out would have taken.
    int64_t skippedSteps = 0;
  } findings;
  int64_t steps() const { return steps_; }
  int64_t stepLimit() const { return std::min(options.stepLimit(), mode.mostSteps); }

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fault(const Where& where, Lane lane, const Parts&... parts) {
    throw trap(Trap::Cause::Fault, where, lane, concat(parts...));
  }
  Trap trap(Trap::Cause cause, const Where& where, Lane lane, std::string message);
  /// "A[3, 4]"
  std::string describe(const AccessSite& access, Lane lane);

  // Words that are not numbers: machine_values.cpp.

  /// Whether a register may hold one.
  bool inspects() const { return inspects_; }
  bool isNumber(Word word) const { return !isUnset(word) && !(mode.domain && isAbstract(word)); }
  /// Traps unless it is a number. It steers an index, a bound or a branch.
  void requireNumber(Word word, SourceLoc loc);
  /// For a sum, a product or a cast, on any words.
  Word compute(const Meaning& meaning, std::initializer_list<Word> operands);
  Word cast(Word word, DType from, DType to) { return from == to ? word : compute(Meaning::cast(from, to), {word}); }

  // Lanes and registers: machine.cpp.

  Lanes& active() { return *active_; }
  bool areFirstLanesActive() const { return active_->back() + size_t{1} == active_->size(); }
  Reg newWord(Word value);
  /// Of a register that does not vary.
  Word& operator[](const Reg& reg) { return words_[reg.index]; }
  Column column(const Reg& reg) {
    return reg.axes != 0 ? Column{&columns_[size_t{reg.index} * capacity_], ~Lane{0}} : Column{&words_[reg.index], 0};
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

  bool inKernel() const { return shape_.inKernel; }
  /// The threads of a block, and the same rounded up to whole warps: the step from one virtual thread to the next.
  Lane threads() const { return shape_.threads; }
  Lane paddedThreads() const { return shape_.paddedThreads; }
  Lane width() const { return shape_.width; }
  /// The thread of which `lane` is a virtual thread.
  Lane threadOf(Lane lane) const { return lane < paddedThreads() ? lane : lane % paddedThreads(); }
  Lane coordinate(Lane lane, int axis) const;
  /// The lane that differs from `lane` only in being at 0 along `axes`.
  Lane withoutAxes(Lane lane, Axes axes) const;
  /// Whether this thread has returned.
  bool hasReturned(Lane lane) const { return jumps_[lane] == jumpBit(JumpKind::Return); }
  static constexpr uint8_t jumpBit(JumpKind kind) { return 1 << static_cast<int>(kind); }

  // Iterations out of their order: machine_regions.cpp.

  using Iteration = FunctionRef<void(Machine&, int64_t)>;
  /// Has the effect of `iteration` for each number below `count`, in order. Other machines may run some of them.
  void iterate(const Region& region, int64_t count, Iteration iteration);
  void iterate(const LaneLoops& nest);

  // Memory: machine_memory.cpp.

  Memory& newMemory(std::string_view name, DType dtype, MemoryKind kind, SourceLoc loc);
  Memory& memory(uint32_t id) { return *byId_[id - 1]; }
  /// Gives each of the memory's owners `bits` that are unset.
  void allocate(Memory& memory, int64_t bits);
  void release(Storage& storage);
  Budget budget;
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
    if (id - 1 >= byId_.size()) faultWildPointer(pointer, access, lane);
    Memory& memory = *byId_[id - 1];
    if (memory.awaitsBlock && inKernel()) adopt(memory);
    return memory;
  }

  // Accesses: machine_accesses.cpp. A type here is a scalar whose bits are a power of two, up to 64.

  Word read(Word pointer, DType type, const AccessSite& access, Lane lane);
  /// `kNeverSet` makes the place unset.
  void write(Word pointer, DType type, Word value, const AccessSite& access, Lane lane);
  /// The same for consecutive elements.
  void read(Word pointer, DType type, std::span<Word> values, const AccessSite& access, Lane lane);
  void write(Word pointer, DType type, std::span<const Word> values, const AccessSite& access, Lane lane);
  /// The same in every active lane, for one `part` of an element whose `type` may be a vector.
  void load(const Element& place, DType type, int part, Reg result);
  void store(const Element& place, DType type, int part, Reg source);
  /// Moves `bits`, whatever their type.
  void copy(Word target, Word source, int bits, const AccessSite& access, Lane lane);
  /// Repeats a write to private memory in the copies of the lanes that differ from `lane` only along `axes`.
  void share(Word pointer, DType type, Word value, Axes axes, const AccessSite& access, Lane lane);
  /// For the caller's arrays: no lane acts, and nothing is checked. `peek` gives `kNeverSet` if any part is unset.
  Word peek(const Memory& memory, DType type, size_t index) const;
  void poke(Memory& memory, DType type, size_t index, Word value);

  // Synchronisation: machine_watch.cpp.

  RaceDetector races;
  /// Null unless the warps of a kernel run freely.
  Cluster* cluster = nullptr;
  /// The turns that wait for the end of the innermost nest of loops that has any.
  std::vector<Turn>* turns = nullptr;
  /// The bytes at `target` have been written by an asynchronous copy.
  void startCopy(Word target, int bytes, const AccessSite& access, Lane lane);
  void commitCopies(Lane lane);
  /// Lands all but the thread's latest `groupsLeft` committed groups.
  void awaitCopies(int64_t groupsLeft, const Where& where, Lane lane);

 private:
  friend class Cluster;
  friend class Mask;
  class Claims;
  struct Axis {
    Lane extent = 1;
    Lane stride = 1;
  };
  /// What the lanes are.
  struct Shape {
    bool inKernel = false;
    std::vector<Axis> axes;
    Lane threads = 1;
    Lane paddedThreads = 1;
    Lane width = 1;
  };
  struct Copy {
    Memory* memory;
    int64_t bit;
    int64_t bits;
    int64_t group;
  };
  struct CopyQueue {
    std::deque<Copy> copies;
    int64_t committed = 0;
  };
  struct Overwritten {
    Memory* memory;
    size_t slot;
    Word word;
  };

  void checkSteps(const Where& where);
  void reserveColumns(size_t count, size_t lanes, uint32_t live, SourceLoc loc);

  void runInspecting(const Op& op);
  std::optional<Word> interpose(const Meaning& meaning, std::span<const Word> operands, SourceLoc loc);
  Word noteUnsetRead(const Memory& memory, Word pointer, const AccessSite& access, Lane lane);
  [[noreturn]] void faultUnset(Word word, SourceLoc use);

  void sample(const Region& region, int64_t count, int64_t stepsOfOne, Iteration iteration);
  bool spread(const Region& region, int64_t count, bool findsRaces, Iteration iteration);
  void becomeWorkerOf(const Machine& parent);
  bool gather(const Region& region, std::deque<Machine>& workers);
  void watchTasks(const Region& region, std::vector<Memory*>& watched);
  bool tryAsLanes(const LaneLoops& nest, int64_t first, Lane count);
  void runAsLanes(const LaneLoops& nest, int64_t first, Lane count);

  void layOut(Memory& memory, int64_t bits, Lane lanes);
  void adopt(Memory& memory);
  void regrain(Memory& memory, int bits);
  [[noreturn]] void faultWildPointer(Word pointer, const AccessSite& access, Lane lane);
  [[noreturn]] void faultPlace(const Memory& memory, int64_t offset, int bits, const AccessSite& access, Lane lane);

  size_t locate(Memory& memory, Word pointer, int bits, const AccessSite& access, Lane lane);
  std::optional<Word> join(const Storage& storage, size_t slot, DType type) const;
  void claim(Memory& memory, size_t slot, Lane lane);
  template <bool kWrites>
  bool transferRun(Memory& memory, DType type, size_t slot, Word* values);
  template <bool kWrites, class Cursor>
  void transfer(Memory& memory, DType type, const AccessSite& access, Cursor cursor);

  void watchRead(Memory& memory, size_t slot, const AccessSite& access, Lane lane);
  void watchWrite(Memory& memory, size_t slot, Word value, const AccessSite& access, Lane lane);
  [[noreturn]] void faultUnderWay(const Memory& memory, size_t slot, const AccessSite& access, Lane lane);
  [[noreturn]] void faultRace(const Memory& memory, size_t slot, const Touch& earlier, const Touch& now,
                              const AccessSite& access, Lane lane);
  std::string actorText(const Touch& touch) const;

  int64_t steps_ = 0;
  int64_t nextCheck_ = 0;
  int stepShift_;

  /// The active lanes of each open `Mask`, in increasing order.
  std::deque<Lanes> masks_;
  size_t maskDepth_ = 0;
  Lanes* active_;
  /// For each lane, the `jumpBit` of a jump that it is making, and how many lanes are making one.
  std::vector<uint8_t> jumps_;
  size_t jumping_ = 0;

  Shape shape_;
  std::vector<Word> words_;
  std::vector<Word> columns_;
  size_t columnCount_ = 0;
  size_t capacity_ = 0;

  bool inspects_;
  /// The trap of each read that found unset memory, should its value be used.
  std::vector<Trap> unsetReads_;

  std::deque<Memory> memories_;
  std::vector<Memory*> byId_;
  std::vector<Memory*> adopted_;
  std::vector<CopyQueue> copyQueues_;

  /// Set while a region runs in part, or on several machines, or under the race detector. Inner ones then stay in
  /// order.
  bool inRegion_ = false;
  bool isWorker_ = false;
  bool reportsProgress_ = true;
  /// The regions whose iterations have conflicted, as lanes and on several machines.
  std::unordered_set<const Region*> notAsLanes_;
  std::unordered_set<const Region*> notSpread_;
  /// The ticket of lane 0. Those from `firstRival_` on belong to lanes that run at the same time as these.
  uint64_t ticket_ = 1;
  uint64_t firstRival_ = 1;
  std::vector<Overwritten> overwritten_;
};

/// "element 5 of A", in the type that `memory` was allocated with.
std::string placeText(const Memory& memory, int64_t offset);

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
