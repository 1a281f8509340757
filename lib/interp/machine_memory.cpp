// The machine's allocations, and the faults of an access that misses them.

#include <algorithm>
#include <utility>

#include "interp/machine.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

constexpr int kOneCopy = 31;

int ownerShiftOf(const Memory& memory) {
  switch (memory.perLane ? MemoryKind::Local : memory.kind) {
    case MemoryKind::Global:
    case MemoryKind::Shared: return kOneCopy;
    case MemoryKind::Warp:
    case MemoryKind::MatrixA:
    case MemoryKind::MatrixB:
    case MemoryKind::Accumulator: return std::countr_zero(unsigned{kWarpSize});
    case MemoryKind::Local:
    case MemoryKind::Other: break;
  }
  return 0;
}

/// Lanes in lockstep touch the same element of their small copies, so those lie side by side.
void chooseSteps(Storage& storage) {
  constexpr size_t kSmall = 1024;
  const bool interleaves = storage.ownerShift == 0 && storage.elements() <= kSmall;
  storage.elementStep = interleaves ? storage.owners() : 1;
  storage.ownerStep = storage.owners() == 1 ? 0 : interleaves ? 1 : storage.elements();
}

void sizeTables(Memory& memory, bool hasDomain) {
  const size_t slots = memory.storage.slots();
  memory.storage.words.reserve(slots);
  if (hasDomain) memory.storage.types.reserve(slots);
  if (memory.claiming != Claiming::None) memory.claims.reserve(slots);
  if (memory.checksRaces) memory.histories.reserve(slots);
  if (memory.awaitsCopies) memory.copiesUnderWay.reserve(slots);
}

}  // namespace

void Budget::charge(int64_t bytes, SourceLoc loc) {
  if (bytes > limit - used) {
    Diagnostic diagnostic{Severity::Error, loc,
                          concat("the program needs more than ", limit, " bytes of memory to run")};
    throw Trap(Trap::Cause::Limit, diagnostic.note({}, "raise the limit with --max-memory, or use smaller sizes"));
  }
  used += bytes;
}

std::string placeText(const Memory& memory, int64_t offset) {
  const int bits = memory.dtype.totalBits();
  return concat(bits == 8 ? "byte " : "element ", floorDiv(offset, bits), " of ", memory.name);
}

Memory& Machine::newMemory(std::string_view name, DType dtype, MemoryKind kind, SourceLoc loc) {
  constexpr size_t kMaxMemories = (size_t{1} << (63 - Pointer::kOffsetBits)) - 1;
  if (memories_.size() == kMaxMemories) {
    throw trap(Trap::Cause::Limit, {loc}, 0, concat("a program of more than ", kMaxMemories, " buffers cannot be run"));
  }
  Memory& memory = memories_.emplace_back(MemoryInfo{uint32_t(memories_.size() + 1), name, loc, dtype, kind}, budget);
  byId_.push_back(&memory);
  return memory;
}

void Machine::allocate(Memory& memory, int64_t bits) {
  memory.awaitsBlock = !inKernel() && !memory.perLane && memory.kind != MemoryKind::Global;
  layOut(memory, bits, width());
}

void Machine::layOut(Memory& memory, int64_t bits, Lane lanes) {
  Storage& storage = memory.storage;
  // The warps of a cluster each come to the allocation of the memory that they share.
  if (memory.isOrdered && !memory.isPrivate() && storage.bits == bits) return;
  release(storage);
  if (bits >= Pointer::kMaxOffset) budget.charge(INT64_MAX, memory.loc);
  storage.bits = bits;
  storage.lanes = lanes;
  storage.ownerShift = ownerShiftOf(memory);
  chooseSteps(storage);
  // Shared memory that a loop allocates anew is the same memory, so its history stays.
  const bool isShared = inKernel() && memory.kind == MemoryKind::Shared;
  if (!isShared) memory.histories.reset(0);
  memory.movesIntoTasks = false;
  memory.isOrdered = cluster != nullptr;
  memory.checksRaces = isShared && !cluster && (memory.isDynamicShared ? mode.races.dynamicShared : mode.races.shared);
  if (std::exchange(memory.awaitsCopies, false)) memory.copiesUnderWay.reset(0);
  sizeTables(memory, mode.domain != nullptr);
}

void Machine::release(Storage& storage) {
  storage.words.reset(0);
  if (mode.domain) storage.types.reset(0);
}

/// Gives the running block its own copies of a memory that the host allocated, each holding what the host wrote.
void Machine::adopt(Memory& memory) {
  std::swap(memory.storage, memory.hostStorage);
  memory.awaitsBlock = false;
  adopted_.push_back(&memory);
  const Storage& host = memory.hostStorage;
  Storage& storage = memory.storage;
  if (!host.words.isBlank()) storage.grain = host.grain;
  const size_t firstSharing = kThreadAxes + (memory.virtualThreads ? memory.virtualThreads->size() : 0);
  layOut(memory, host.bits, firstSharing < shape_.axes.size() ? shape_.axes[firstSharing].stride : width());
  for (size_t i = 0; !host.words.isBlank() && i < host.elements(); ++i) {
    for (size_t owner = 0; host.words[i] != kNeverSet && owner < storage.owners(); ++owner) {
      const size_t slot = i * storage.elementStep + owner * storage.ownerStep;
      storage.words.at(slot) = host.words[i];
      if (mode.domain) storage.types.at(slot) = host.types[i];
    }
  }
}

/// Makes the slots `bits` wide. They can grow only while none is set.
void Machine::regrain(Memory& memory, int bits) {
  Storage& storage = memory.storage;
  const bool isBlank = storage.words.isBlank();
  if (isWorker_ && memory.claiming != Claiming::None) throw Conflict{};
  if (memory.claiming == Claiming::Exclusive && (!isBlank || options.allowUnset)) throw Conflict{};
  Storage coarse = std::exchange(storage, Storage(storage, budget, memory.loc));
  storage.grain = bits;
  chooseSteps(storage);
  if (bits > coarse.grain) {
    memory.histories.reset(0);
    return sizeTables(memory, mode.domain != nullptr);
  }
  // Memories with these tables have one copy.
  const auto parts = static_cast<size_t>(coarse.grain / bits);
  memory.claims.stretch(coarse.slots(), parts);
  memory.histories.stretch(coarse.slots(), parts);
  memory.copiesUnderWay.stretch(coarse.slots(), parts);
  sizeTables(memory, mode.domain != nullptr);
  for (size_t owner = 0; !isBlank && owner < storage.owners(); ++owner) {
    for (size_t i = 0; i < storage.elements(); ++i) {
      const size_t from = i / parts * coarse.elementStep + owner * coarse.ownerStep;
      const size_t to = i * storage.elementStep + owner * storage.ownerStep;
      const Word word = coarse.words[from];
      if (word == kNeverSet) continue;
      storage.words.at(to) = isNumber(word) ? wrap(word >> (i % parts * bits), DType::UInt(bits)) : word;
      if (mode.domain) storage.types.at(to) = coarse.types[from];
    }
  }
  release(coarse);
}

void Machine::faultWildPointer(Word pointer, const AccessSite& access, Lane lane) {
  fault(access.where, lane, describe(access, lane), " goes through the address ", Pointer::toInteger(pointer),
        ", which is in no memory");
}

void Machine::faultPlace(const Memory& memory, int64_t offset, int bits, const AccessSite& access, Lane lane) {
  if (offset >= 0 && offset + bits <= memory.storage.bits) {
    fault(access.where, lane, describe(access, lane), " is misaligned: it accesses ", bits, " bits at bit ", offset,
          " of ", memory.name);
  }
  fault(access.where, lane, describe(access, lane), " is out of bounds: it reaches ",
        placeText(memory, offset < 0 ? offset : offset + bits - 1), ", which has ",
        memory.storage.bits / memory.dtype.totalBits());
}

}  // namespace tirflat::interp
