#pragma once

// The memory of one allocation.

#include "interp/domain.h"
#include "interp/paged.h"
#include "interp/races.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat::interp {

/// A thread of the running block, or one of its virtual threads.
using Lane = uint32_t;

/// A pointer is the number of a memory, above a signed offset in bits. Memory 0 holds null and plain addresses.
struct Pointer {
  static constexpr int kOffsetBits = 43;
  static constexpr int64_t kMaxOffset = int64_t{1} << (kOffsetBits - 1);

  static Word to(uint32_t memory) { return Word{memory} << kOffsetBits; }
  static uint64_t memoryOf(Word pointer) { return (static_cast<uint64_t>(pointer) + kMaxOffset) >> kOffsetBits; }
  static int64_t offsetOf(Word pointer) { return wrap(pointer, DType::Int(kOffsetBits)); }
  /// The integer that a program sees, which counts bytes.
  static Word toInteger(Word pointer) { return static_cast<Word>(std::rotr(static_cast<uint64_t>(pointer), 3)); }
  static Word fromInteger(Word address) { return static_cast<Word>(std::rotl(static_cast<uint64_t>(address), 3)); }
};

/// Where the contents of a memory lie, once for each owner: a block, a warp or a thread. A slot holds `grain` bits as
/// one word. The grain is that of the narrowest access so far, so that nearly every access moves one word and nothing
/// else.
struct StorageShape {
  /// The size of one owner's copy.
  int64_t bits = 0;
  int grain = 8;
  /// The lanes that there were when it was allocated. A virtual thread that starts later shares its thread's copy.
  Lane lanes = 1;
  /// The number of a lane's copy is the lane shifted right by this.
  int ownerShift = 0;
  /// The slots from one element to the next, and from one copy to the next.
  size_t elementStep = 1;
  size_t ownerStep = 0;

  Lane owners() const { return ((lanes - 1) >> ownerShift) + 1; }
  size_t elements() const { return (static_cast<size_t>(bits) + grain - 1) >> std::countr_zero(unsigned(grain)); }
  size_t slots() const { return elements() * owners(); }
  size_t startOf(Lane lane) const { return ownerStep * ((lane < lanes ? lane : lane % lanes) >> ownerShift); }
  int64_t bitOf(size_t slot, Lane lane) const {
    return static_cast<int64_t>((slot - startOf(lane)) / elementStep) * grain;
  }
  size_t slotOf(int64_t bit, Lane lane) const {
    return startOf(lane) + (static_cast<size_t>(bit) >> std::countr_zero(unsigned(grain))) * elementStep;
  }
};

struct Storage : StorageShape {
  Storage(const StorageShape& shape, Budget& budget, SourceLoc loc)
      : StorageShape(shape), words(budget, loc), types(budget, loc) {}

  Paged<Word, kNeverSet> words;
  /// What an abstract word was stored as.
  Paged<DType> types;

  /// Reads as `other` does, which must not change meanwhile. No run with a domain does this.
  void borrow(const Storage& other) {
    static_cast<StorageShape&>(*this) = other;
    words.borrow(other.words);
  }
};

/// How accesses to a memory are noted, while iterations run out of their order.
enum class Claiming : uint8_t {
  None,
  /// Only that a slot was touched.
  Touches,
  /// A slot belongs to the lane that touches it first, and any other lane's access is a `Conflict`.
  Exclusive,
};

struct MemoryInfo {
  uint32_t id = 0;
  std::string_view name;
  SourceLoc loc;
  DType dtype;
  MemoryKind kind = MemoryKind::Global;
  bool isParameter = false;
  bool isDynamicShared = false;
  /// Allocated in a loop whose iterations run as lanes, each of which has its own copy.
  bool perLane = false;
  /// A block's buffer, whose place and strides lowering has yet to choose.
  bool provisional = false;
  /// How often the program's text names it.
  size_t uses = 0;
  bool written = false;

  /// Set while a memory of the GPU that was allocated outside any kernel is not in use by a block.
  bool awaitsBlock = false;
  /// For such a memory: the virtual threads that are open at every use, each of which has its own copy.
  std::optional<std::vector<const For*>> virtualThreads;
  /// For WMMA fragments, once a call has named it.
  MmaShape shape;
};

struct Memory : MemoryInfo {
  Memory(const MemoryInfo& info, Budget& budget)
      : MemoryInfo(info),
        storage({.grain = dtype.bits}, budget, loc),
        hostStorage(storage, budget, loc),
        claims(budget, loc),
        histories(budget, loc),
        copiesUnderWay(budget, loc) {}

  Storage storage;
  /// What the host holds in a memory of the GPU while a block has it.
  Storage hostStorage;

  Claiming claiming = Claiming::None;
  /// For each slot, the ticket of the lane that claimed it, or 0.
  Paged<uint64_t> claims;
  bool checksRaces = false;
  /// Lowering will give each task its own copy, so tasks race only if one reads what another wrote.
  bool movesIntoTasks = false;
  /// For each slot, or each byte if that is larger.
  Paged<History> histories;
  /// A `Cluster` is told of each access.
  bool isOrdered = false;
  bool awaitsCopies = false;
  /// For each slot, the asynchronous copies to it that no wait has covered.
  Paged<uint32_t> copiesUnderWay;

  bool isWatched() const { return checksRaces || isOrdered || awaitsCopies; }
  /// Whether a thread's or a warp's registers hold it.
  bool isPrivate() const { return kind != MemoryKind::Global && kind != MemoryKind::Shared; }
};

}  // namespace tirflat::interp
