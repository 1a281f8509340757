#pragma once

// The blocks of a kernel that orders itself, as they run together. Each warp runs the whole kernel on a stack of its
// own, until it has to wait for another. Asynchronous work is done at once, but counts as under way for each thread
// until that thread is ordered after its end. So a fault shows whatever the timing.

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "interp/machine.h"
#include "interp/ordering.h"

namespace tirflat::interp {

class Cluster {
 public:
  /// The memories after `firstMemory`, up to `lastMemory`, are allocated in the kernel.
  Cluster(Machine& machine, int blocks, uint32_t firstMemory, uint32_t lastMemory);
  Cluster(const Cluster&) = delete;

  // Taking turns: cluster.cpp.

  /// Calls `body` in each warp, with the rank of its block.
  void run(FunctionRef<void(int)> body);
  int size() const { return static_cast<int>(blocks_.size()); }
  int rank() const { return running_->rank; }
  enum class Meeting : uint8_t { Warp, Block, Cluster };
  void meet(Meeting scope, const Where& where);

  // Shared memory and mbarriers: cluster_memory.cpp. A `rank` names the block whose memory is meant.

  /// A thread's own access, to shared memory or to its registers.
  void notePlain(Memory& memory, int64_t bit, int bits, ReadWrite mode, bool changes, const AccessSite& access,
                 Lane lane);
  /// Notes `event` on the bytes at `pointer`, which `transfer` then reads or writes.
  void noteAsynchronous(const Event& event, Word pointer, int bytes, int rank, const AccessSite& access, Lane lane,
                        FunctionRef<void()> transfer);
  void fenceProxy(Lane lane);
  /// Descriptors hold addresses in a block's shared memory, in which each memory starts at a multiple of 1,024.
  int64_t addressOf(Word pointer, const AccessSite& access, Lane lane);
  Word pointerAt(int64_t address, const AccessSite& access, Lane lane);

  void initialize(Word barrier, int64_t count, const AccessSite& access, Lane lane);
  void fenceInitializations(Lane lane);
  void arrive(Word barrier, int64_t rank, int64_t count, int64_t bytes, const AccessSite& access, Lane lane);
  void waitFor(Word barrier, int64_t parity, const AccessSite& access, Lane lane);
  /// Starts a load of so many bytes, which ends with the barrier's current phase.
  Event startLoad(Word barrier, int rank, int64_t bytes, const AccessSite& access, Lane lane);

  // Groups of `wgmma`s and of bulk stores: cluster_groups.cpp.

  /// `kind` is `Wgmma` or `BulkStore`.
  Event startInGroup(Event::Kind kind, SourceLoc loc, Lane lane);
  void commit(Event::Kind kind, Lane lane);
  void awaitGroups(Event::Kind kind, int groupsLeft, Lane lane);
  void fenceRegisters();
  /// A `wgmma` takes the registers from `pointer` on, which `transfer` then reads or writes.
  void lendRegisters(const Event& event, Word pointer, int count, const AccessSite& access, Lane lane,
                     FunctionRef<void()> transfer);

 private:
  struct Groups {
    uint32_t agent;
    uint32_t committed = 0;
    Event latest = {};
  };
  struct Thread {
    Clock clock;
    std::optional<Groups> stores;
  };
  /// Bits of a local memory, in all threads of a warp.
  struct Registers {
    const Memory* memory;
    int64_t begin, end;
    Event event;
  };
  struct Warp {
    int rank;
    Lane first;
    /// The machine's fields of the same names, while another warp runs.
    std::vector<Word> words;
    std::deque<Lanes> masks{1};
    size_t maskDepth = 0;
    Lanes* active = &masks[0];
    std::vector<uint8_t> jumps;
    size_t jumping = 0;
    std::vector<Memory*> byId;
    std::vector<Machine::CopyQueue> copyQueues;

    std::thread stack;
    std::condition_variable turn;
    bool isDone = false;
    /// While it waits: whether it may go on, and where and for what it waits.
    const FunctionRef<bool()>* mayGoOn = nullptr;
    const FunctionRef<std::string()>* lack = nullptr;
    SourceLoc waitsAt;
    std::optional<Meeting> meeting;

    std::optional<Groups> products;
    int64_t productCount = 0;
    bool hasFenced = false;
    /// Those that `wgmma`s may still use, and those that the warp has touched since its last `wgmma.fence`.
    std::vector<Registers> lent, touched;
  };
  struct Mbarrier {
    std::string name;
    uint32_t agent;
    Event initialization;
    /// Of the `fence.mbarrier_init` after that, or nothing.
    Epoch fence = {};
    int64_t count, pending = count, bytes = 0;
    /// How many are complete.
    uint32_t phases = 0;
    Clock arrived = {}, completed = {};
    /// The arrivals and loads of the current phase, the last and the one before.
    std::array<std::vector<Epoch>, 3> parts = {};
  };
  struct Block {
    std::vector<Word> columns;
    std::vector<Memory*> byId;
    std::map<uint32_t, Trace> traces;
    std::map<Word, Mbarrier> barriers;
    /// Where each memory starts that a descriptor has named.
    std::map<int64_t, uint32_t> addresses;
    /// The latest access by each agent of another block.
    std::map<uint32_t, Event> visits;
  };
  struct Cancelled {};

  void exchange(Warp& warp);
  void resume(Warp& warp, FunctionRef<void(int)> body);
  void waitUntil(FunctionRef<bool()> mayGoOn, SourceLoc loc, FunctionRef<std::string()> lack);
  void endMeetings(int rank);
  void synchronize(std::span<const uint32_t> threads);
  [[noreturn]] void faultDeadlock();
  void checkEnd();

  uint32_t numberOf(Lane lane) const { return running_->rank * m_.paddedThreads() + lane; }
  Clock& clockOf(Lane lane) { return threads_[numberOf(lane)].clock; }
  Event plainEvent(bool writes, SourceLoc loc, Lane lane);
  /// What the thread does next is no part of what others have just learnt of it.
  void tick(uint32_t thread);
  std::string nameOf(const Warp& warp) const;
  std::string actorOf(const Event& event) const;
  void note(const Event& event, Memory& memory, int64_t byte, int bytes, int rank, bool changes,
            const AccessSite& access, Lane lane);
  Memory& sharedMemoryAt(Word pointer, const AccessSite& access, Lane lane);
  Mbarrier& barrierAt(Word pointer, int64_t rank, const AccessSite& access, Lane lane);
  static void completeIfDue(Mbarrier& barrier);
  Groups& groupsOf(Event::Kind kind, Lane lane);
  void touchRegisters(const Registers& registers, const AccessSite& access, Lane lane);

  Machine& m_;
  /// All that a cluster takes is given back when it ends.
  Budget budget_;
  std::deque<Memory> memories_;
  std::vector<Block> blocks_;
  std::deque<Warp> warps_;
  /// A thread's number is that of its agent.
  std::vector<Thread> threads_;
  uint32_t agents_;

  std::mutex mutex_;
  std::condition_variable returned_;
  /// Null while `run` chooses the next.
  Warp* running_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace tirflat::interp
