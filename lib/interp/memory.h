#pragma once

// The memory of one allocation. It is paged, since before lowering every thread has a full-size copy of a local
// buffer and touches only a corner of it.

#include <memory>
#include <vector>

#include "interp/number.h"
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

/// 64 bits of memory. An aligned element of any type lies within one.
struct Cell {
  uint64_t value;
  /// Which of the bits have been written.
  uint64_t set;
};

struct Page {
  static constexpr int64_t kCells = 64;
  static constexpr int64_t kBits = kCells * 64;
  Cell cells[kCells];
};

/// Bits that start unset, once for each owner: a block, a warp or a thread.
struct Storage {
  /// The size of one owner's copy, and the step from one copy to the next.
  int64_t bits = 0;
  int64_t copyBits = 0;
  /// The lanes that there were when it was allocated. A virtual thread that starts later shares its thread's copy.
  Lane lanes = 1;
  /// The number of a lane's copy is the lane shifted right by this.
  int ownerShift = 0;
  /// Null where nothing has been written.
  std::vector<Page*> pages;
  std::vector<size_t> touched;

  int64_t startOf(Lane lane) const { return copyBits * ((lane < lanes ? lane : lane % lanes) >> ownerShift); }
  Cell* find(int64_t bit) const {
    Page* page = pages[static_cast<uint64_t>(bit) / Page::kBits];
    return page ? &page->cells[static_cast<uint64_t>(bit) / 64 % Page::kCells] : nullptr;
  }
};

struct Memory {
  uint32_t id = 0;
  std::string_view name;
  DType dtype;
  MemoryKind kind = MemoryKind::Global;
  /// A block's buffer, whose strides lowering has yet to choose.
  bool provisional = false;
  bool written = false;
  Storage storage;

  /// Set while a memory of the GPU that was allocated outside any kernel is not in use by a block.
  bool awaitsBlock = false;
  /// What the host holds in such a memory while a block has it.
  Storage hostStorage;
  /// For such a memory: the virtual threads that are open at every use, each of which has its own copy.
  std::optional<std::vector<const For*>> virtualThreads;

  /// Whether accesses are checked for races or for copies under way.
  bool watched = false;
  /// For each byte, the asynchronous copies to it that no wait has covered.
  std::vector<uint32_t> copiesUnderWay;
  /// For WMMA fragments, once a call has named it.
  MmaShape shape;
};

}  // namespace tirflat::interp
