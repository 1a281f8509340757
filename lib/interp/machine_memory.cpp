// The machine's allocations, the faults of an access, and asynchronous copies.

#include <algorithm>
#include <utility>

#include "interp/machine.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

/// "element 5 of A", in the type that `memory` was allocated with.
std::string placeText(const Memory& memory, int64_t offset) {
  const int bits = memory.dtype.totalBits();
  return concat(bits == 8 ? "byte " : "element ", floorDiv(offset, bits), " of ", memory.name);
}

int ownerShiftOf(MemoryKind kind) {
  constexpr int kOneCopy = 31;
  switch (kind) {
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

/// Whether writing `value` to these bits would change them.
bool changes(const Storage& storage, int64_t bit, int bits, uint64_t value) {
  const Cell* cell = storage.find(bit);
  return !cell || (((cell->value >> bit % 64 ^ value) | ~cell->set >> bit % 64) & lowBits(bits)) != 0;
}

}  // namespace

Memory& Machine::newMemory(std::string_view name, DType dtype, MemoryKind kind, SourceLoc loc) {
  constexpr size_t kMaxMemories = (size_t{1} << (63 - Pointer::kOffsetBits)) - 1;
  if (memories_.size() == kMaxMemories) {
    throw trap(Trap::Cause::Limit, {loc}, 0, concat("a program of more than ", kMaxMemories, " buffers cannot be run"));
  }
  Memory& memory = *memories_.emplace_back(std::make_unique<Memory>());
  memory.id = static_cast<uint32_t>(memories_.size());
  memory.name = name;
  memory.dtype = dtype;
  memory.kind = kind;
  return memory;
}

void Machine::allocate(Memory& memory, int64_t bits, const Where& where) {
  memory.awaitsBlock = !inKernel_ && memory.kind != MemoryKind::Global;
  layOut(memory, bits, width_, where);
}

void Machine::layOut(Memory& memory, int64_t bits, Lane lanes, const Where& where) {
  Storage& storage = memory.storage;
  release(storage);
  if (bits >= Pointer::kMaxOffset) charge(INT64_MAX, where);
  storage.bits = bits;
  storage.copyBits = roundUp(bits, 64);
  storage.lanes = lanes;
  storage.ownerShift = ownerShiftOf(memory.kind);
  const auto pages = static_cast<size_t>(ceilDiv(storage.startOf(lanes - 1) + storage.copyBits, Page::kBits));
  if (pages > storage.pages.size()) {
    charge(static_cast<int64_t>((pages - storage.pages.size()) * sizeof(void*)), where);
    storage.pages.resize(pages);
  }
  memory.watched = inKernel_ && options.checkRaces && memory.kind == MemoryKind::Shared;
  memory.copiesUnderWay.clear();
}

void Machine::release(Storage& storage) {
  for (size_t page : storage.touched) freePages_.push_back(std::exchange(storage.pages[page], nullptr));
  storage.touched.clear();
}

Cell* Machine::touch(Storage& storage, int64_t bit, const Where& where) {
  if (freePages_.empty()) {
    charge(sizeof(Page), where);
    freePages_.push_back(static_cast<Page*>(pageArena_.allocate(sizeof(Page))));
  }
  storage.touched.push_back(bit / Page::kBits);
  storage.pages[bit / Page::kBits] = new (freePages_.back()) Page{};
  freePages_.pop_back();
  return storage.find(bit);
}

/// Gives the running block its own copies of a memory that the host allocated, each holding what the host wrote.
void Machine::adopt(Memory& memory, const Where& where) {
  std::swap(memory.storage, memory.hostStorage);
  memory.awaitsBlock = false;
  adopted_.push_back(&memory);
  const Storage& host = memory.hostStorage;
  const size_t firstSharing = kThreadAxes + (memory.virtualThreads ? memory.virtualThreads->size() : 0);
  layOut(memory, host.bits, firstSharing < axes_.size() ? axes_[firstSharing].stride : width_, where);
  if (host.touched.empty()) return;
  Storage& storage = memory.storage;
  for (int64_t start = 0; start <= storage.startOf(storage.lanes - 1); start += storage.copyBits) {
    for (int64_t bit = 0; bit < host.bits; bit += 64) {
      const Cell* cell = host.find(bit);
      if (!cell) continue;
      put(storage, start + bit, 64, 0, where);
      *storage.find(start + bit) = *cell;
    }
  }
}

void Machine::unset(Word pointer, int bits, const AccessSite& access, Lane lane) {
  write(pointer, bits, 0, access, lane);
  const Memory& memory = memoryAt(pointer, access, lane);
  const int64_t bit = locate(memory, pointer, bits, access, lane);
  memory.storage.find(bit)->set &= ~(lowBits(bits) << bit % 64);
}

void Machine::share(Word pointer, int bits, uint64_t value, Axes axes, const AccessSite& access, Lane lane) {
  if (memoryAt(pointer, access, lane).storage.ownerShift != 0) return;
  countSteps(width_, access.where);
  const Lane group = withoutAxes(lane, axes);
  for (Lane other = group; other < width_; ++other) {
    if (other % paddedThreads_ < threads_ && withoutAxes(other, axes) == group)
      write(pointer, bits, value, access, other);
  }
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

uint64_t Machine::readUnset(const Memory& memory, Word pointer, int64_t bit, const AccessSite& access, Lane lane) {
  if (options.allowUnset) {
    const Cell* cell = memory.storage.find(bit);
    return cell ? (cell->value & cell->set) >> bit % 64 : 0;
  }
  const bool named = access.indices && access.name == memory.name;
  Trap unset = trap(Trap::Cause::Fault, access.where, lane,
                    concat(describe(access, lane), named ? " is read" : " reads ",
                           named ? "" : placeText(memory, Pointer::offsetOf(pointer)), " before it is set"));
  unset.diagnostic.note({}, "if the value is only padding, --allow-unset reads it as zero");
  throw unset;
}

Touch Machine::touchBy(const AccessSite& access, Lane lane, bool writes) const {
  return {access.where.loc, static_cast<uint16_t>(lane % paddedThreads_), access.byWarp, writes};
}

std::string Machine::actorText(const Touch& touch) const {
  if (touch.byWarp) return concat("warp ", touch.warp());
  if (axes_[0].extent == threads_) return concat("thread ", touch.thread);
  return concat("thread (", coordinate(touch.thread, 0), ", ", coordinate(touch.thread, 1), ", ",
                coordinate(touch.thread, 2), ")");
}

void Machine::faultRace(const Memory& memory, int64_t byte, const Touch& earlier, const Touch& now,
                        const AccessSite& access, Lane lane) {
  Trap race = trap(Trap::Cause::Fault, access.where, lane,
                   concat("race on shared memory: ", actorText(now), now.writes ? " writes " : " reads ",
                          access.indices ? describe(access, lane) : placeText(memory, byte * 8)));
  race.diagnostic.note(earlier.loc, actorText(earlier),
                       !earlier.writes ? " read it"
                       : now.writes    ? " wrote another value to it"
                                       : " wrote it",
                       " here, with no barrier in between");
  throw race;
}

void Machine::checkLanded(const Memory& memory, int64_t byte, const AccessSite& access, Lane lane) {
  if (memory.copiesUnderWay.empty() || memory.copiesUnderWay[byte] == 0) return;
  fault(access.where, lane, describe(access, lane), " touches ", placeText(memory, byte * 8),
        " before a T.ptx_wait_group has covered the asynchronous copy to it");
}

void Machine::watchRead(const Memory& memory, int64_t bit, int bits, const AccessSite& access, Lane lane) {
  if (!inKernel_) return;
  const Touch now = touchBy(access, lane, false);
  for (int64_t byte = bit / 8; byte * 8 < bit + bits; ++byte) {
    checkLanded(memory, byte, access, lane);
    if (!options.checkRaces || access.atomic) continue;
    if (auto earlier = races.read(memory, byte, now)) faultRace(memory, byte, *earlier, now, access, lane);
  }
}

void Machine::watchWrite(const Memory& memory, int64_t bit, int bits, uint64_t value, const AccessSite& access,
                         Lane lane) {
  if (!inKernel_) return;
  Touch now = touchBy(access, lane, true);
  now.atomic = access.atomic;
  for (int done = 0; done < bits; done += 8) {
    const int64_t byte = (bit + done) / 8;
    const bool differs = changes(memory.storage, bit + done, std::min(bits, 8), value >> done);
    if (differs) checkLanded(memory, byte, access, lane);
    if (!options.checkRaces) continue;
    if (auto earlier = races.write(memory, byte, now, differs)) faultRace(memory, byte, *earlier, now, access, lane);
  }
  charge(races.takeGrowth(), access.where);
}

// The data is written at once, and every use of it traps until the wait: no program can tell that from landing late.
void Machine::startCopy(Word target, std::span<const uint32_t> words, const AccessSite& access, Lane lane) {
  Memory& memory = memoryAt(target, access, lane);
  if (memory.kind != MemoryKind::Shared) {
    fault(access.where, lane, describe(access, lane), " copies to ", memory.name, ", which is not shared memory");
  }
  for (size_t i = 0; i < words.size(); ++i) write(target + static_cast<Word>(32 * i), 32, words[i], access, lane);
  memory.watched = true;
  memory.copiesUnderWay.resize(memory.storage.copyBits / 8);
  copyQueues_.resize(paddedThreads_);
  CopyQueue& queue = copyQueues_[lane % paddedThreads_];
  const Copy copy{&memory, Pointer::offsetOf(target) / 8, static_cast<int64_t>(words.size_bytes()), queue.committed};
  for (int64_t i = 0; i < copy.bytes; ++i) ++memory.copiesUnderWay[copy.byte + i];
  charge(sizeof(Copy), access.where);
  queue.copies.push_back(copy);
}

void Machine::commitCopies(Lane lane) {
  copyQueues_.resize(paddedThreads_);
  if (lane < paddedThreads_) ++copyQueues_[lane].committed;  // once for all of a thread's virtual threads
}

void Machine::awaitCopies(int64_t groupsLeft, const Where& where, Lane lane) {
  if (lane >= copyQueues_.size()) return;
  CopyQueue& queue = copyQueues_[lane];
  const Touch now = touchBy({where}, lane, true);
  while (!queue.copies.empty() && queue.committed - queue.copies.front().group > std::max<int64_t>(groupsLeft, 0)) {
    const Copy& copy = queue.copies.front();
    std::vector<uint32_t>& underWay = copy.memory->copiesUnderWay;  // emptied if the memory was allocated again
    for (int64_t byte = copy.byte; byte < copy.byte + copy.bytes; ++byte) {
      if (static_cast<size_t>(byte) < underWay.size() && underWay[byte] > 0) --underWay[byte];
      if (options.checkRaces) races.land(*copy.memory, byte, now);
    }
    queue.copies.pop_front();
    bytesInUse_ -= sizeof(Copy);
  }
}

}  // namespace tirflat::interp
