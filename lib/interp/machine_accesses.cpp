// Reads and writes. Those of one element take every case. Those of many take the usual case in a tight loop, and hand
// any other element to the former.

#include "interp/machine.h"
#include "interp/sweep.h"

namespace tirflat::interp {
namespace {

/// The words that are numbers of one type as they stand, as a range that one comparison tests.
class PlainWords {
 public:
  PlainWords(DType type, bool hasDomain) {
    if (type.bits < 64) {
      span_ = type.isBool() ? 1 : lowBits(type.bits);
      first_ = type.isSigned() ? ~(span_ >> 1) : 0;
    } else {
      first_ = static_cast<uint64_t>(kSkipped) + 1;
      span_ = static_cast<uint64_t>(hasDomain ? abstractWord(0) : kNeverSet) - 1 - first_;
    }
  }
  bool has(Word word) const { return static_cast<uint64_t>(word) - first_ <= span_; }
  /// The same for many, with no branch. It knows only types of fewer than 64 bits, and otherwise says no.
  bool hasAll(const Word* words, size_t count) const {
    const uint64_t excess = vectorized([=, first = first_] {
      uint64_t all = 0;
      for (size_t i = 0; i < count; ++i) all |= static_cast<uint64_t>(words[i]) - first;
      return all;
    });
    return excess <= span_ && span_ <= lowBits(32);
  }

 private:
  uint64_t first_;
  uint64_t span_;
};

/// Consecutive elements, all for one lane.
struct RunCursor {
  Word pointer;
  std::span<Word> values;
  Lane lane;

  static constexpr int stride() { return 1; }
  template <class Visit>
  void forEach(Visit visit) const {
    for (size_t i = 0; i < values.size(); ++i) visit(static_cast<Word>(i), lane, values[i]);
  }
};

/// One element for each active lane.
struct LaneCursor {
  Word pointer;
  int vectorLanes;
  std::span<const Lane> lanes;
  Column offsets;
  Column values;

  int stride() const { return vectorLanes; }
  template <class Visit>
  void forEach(Visit visit) const {
    const LaneCursor copy = *this;  // no store can change this one
    for (Lane lane : copy.lanes) visit(copy.offsets[lane], lane, copy.values[lane]);
  }
};

/// Whether the words count up from `first`.
template <class T>
bool countUp(const T* words, size_t count, uint64_t first) {
  return static_cast<uint64_t>(words[count - 1]) == first + count - 1 && vectorized([=] {
           uint64_t differs = 0;
           for (size_t i = 0; i < count; ++i) differs |= static_cast<uint64_t>(words[i]) ^ (first + i);
           return differs == 0;
         });
}

}  // namespace

[[gnu::always_inline]] inline void Machine::claim(Memory& memory, size_t slot, Lane lane) {
  uint64_t& holder = memory.claims.at(slot);
  const uint64_t ticket = ticket_ + lane;
  if (holder == ticket) return;
  if (memory.claiming == Claiming::Exclusive) {
    if (holder >= firstRival_) throw Conflict{};
    if (!inKernel()) overwritten_.push_back({&memory, slot, memory.storage.words[slot]});
  }
  holder = ticket;
}

/// The first slot of an access.
inline size_t Machine::locate(Memory& memory, Word pointer, int bits, const AccessSite& access, Lane lane) {
  const int64_t offset = Pointer::offsetOf(pointer);
  if (offset < 0 || offset + bits > memory.storage.bits || (offset & (bits - 1)) != 0) {
    faultPlace(memory, offset, bits, access, lane);
  }
  if (bits < memory.storage.grain) regrain(memory, bits);
  return memory.storage.slotOf(offset, lane);
}

/// The value in the slots from `slot` on. Nothing if it is made of abstract values of other types.
inline std::optional<Word> Machine::join(const Storage& storage, size_t slot, DType type) const {
  const Word first = storage.words[slot];
  uint64_t bits = 0;
  for (int done = 0; done < type.bits; done += storage.grain, slot += storage.elementStep) {
    const Word word = storage.words[slot];
    if (word == kNeverSet && options.allowUnset && isNumber(word == first ? 0 : first)) continue;
    if (isUnset(word)) return word;
    if ((!isNumber(word) || (mode.domain && isAbstract(first))) && (word != first || storage.types[slot] != type)) {
      return std::nullopt;
    }
    bits |= (word & lowBits(storage.grain)) << done;
  }
  return mode.domain && isAbstract(first) ? first : wrap(bits, type);
}

Word Machine::read(Word pointer, DType type, const AccessSite& access, Lane lane) {
  Memory& memory = memoryAt(pointer, access, lane);
  const size_t first = locate(memory, pointer, type.bits, access, lane);
  const Storage& storage = memory.storage;
  if (memory.claiming != Claiming::None || memory.isWatched()) {
    size_t slot = first;
    for (int done = 0; done < type.bits; done += storage.grain, slot += storage.elementStep) {
      if (memory.claiming != Claiming::None) claim(memory, slot, lane);
      if (memory.isWatched()) watchRead(memory, slot, access, lane);
    }
  }
  const Word word = storage.words[first];
  if (type.bits == storage.grain && isNumber(word)) return wrap(word, type);
  const std::optional<Word> value = join(storage, first, type);
  if (!value) {
    throw trap(Trap::Cause::Unsupported, access.where, lane,
               concat(describe(access, lane), " reads the bits of data that was stored as another type"));
  }
  inspects_ |= isUnset(*value);
  return *value == kNeverSet ? noteUnsetRead(memory, pointer, access, lane) : *value;
}

void Machine::write(Word pointer, DType type, Word value, const AccessSite& access, Lane lane) {
  Memory& memory = memoryAt(pointer, access, lane);
  Storage& storage = memory.storage;
  const bool isShared = memory.claiming != Claiming::None && (isWorker_ || options.allowUnset);
  if (type.bits > storage.grain && storage.words.isBlank() && !isShared) regrain(memory, type.bits);
  size_t slot = locate(memory, pointer, type.bits, access, lane);
  if (isUnset(value) && value != kNeverSet && value != kSkipped && !memory.isPrivate()) {
    faultUnset(value, access.where.loc);
  }
  memory.written = true;
  const bool splits = type.bits != storage.grain && isNumber(value);
  for (int done = 0; done < type.bits; done += storage.grain, slot += storage.elementStep) {
    const Word part = splits ? static_cast<Word>(value >> done & lowBits(storage.grain)) : value;
    if (memory.claiming != Claiming::None) claim(memory, slot, lane);
    if (memory.isWatched()) watchWrite(memory, slot, part, access, lane);
    storage.words.at(slot) = part;
    if (mode.domain && isAbstract(value)) storage.types.at(slot) = type;
  }
}

/// Moves a word for each active lane, where those are the first lanes and their slots lie side by side from `slot` on.
/// If it gives false, any that it has moved may be moved again.
template <bool kWrites>
bool Machine::transferRun(Memory& memory, DType type, size_t slot, Word* values) {
  const PlainWords plain(type, mode.domain != nullptr);
  Paged<Word, kNeverSet>& words = memory.storage.words;
  const size_t count = active().size();
  for (size_t done = 0; done < count;) {
    const size_t length = std::min(count - done, words.runFrom(slot));
    if (memory.claiming != Claiming::None && !countUp(&memory.claims[slot], length, ticket_ + done)) {
      for (size_t i = 0; i < length; ++i) claim(memory, slot + i, static_cast<Lane>(done + i));
    }
    const Word* source = kWrites ? values + done : &words[slot];
    if (!plain.hasAll(source, length)) return false;
    std::copy_n(source, length, kWrites ? &words.at(slot) : values + done);
    done += length;
    slot += length;
  }
  return true;
}

template <bool kWrites, class Cursor>
inline void Machine::transfer(Memory& memory, DType type, const AccessSite& access, const Cursor cursor) {
  const auto slowly = [&](Word offset, Lane lane, Word & value) __attribute__((noinline)) {
    const Word pointer = advance(cursor.pointer, offset, type.bits * cursor.stride(), access.where, lane);
    kWrites ? write(pointer, type, value, access, lane) : void(value = read(pointer, type, access, lane));
  };
  Storage& storage = memory.storage;
  const int64_t bit = Pointer::offsetOf(cursor.pointer);
  const int64_t start = bit >> std::countr_zero(type.bits);
  const int64_t room = (storage.bits >> std::countr_zero(type.bits)) - start;
  if (storage.grain != type.bits || (bit & (type.bits - 1)) != 0 || bit < 0 || room <= 0) return cursor.forEach(slowly);

  memory.written |= kWrites;
  const PlainWords plain(type, mode.domain != nullptr);
  const auto count = static_cast<uint64_t>(cursor.stride() == 1 ? room : (room - 1) / cursor.stride() + 1);
  const size_t first = start * storage.elementStep;
  const size_t step = storage.elementStep * cursor.stride();
  const bool isInterleaved = storage.ownerStep == 1 && storage.ownerShift == 0 && storage.lanes >= width();
  if constexpr (std::is_same_v<Cursor, LaneCursor>) {
    // All lanes touch the same element of their own copies, or consecutive elements of one.
    const auto offset = static_cast<uint64_t>(cursor.offsets[0]);
    const bool isRun =
        areFirstLanesActive() && cursor.values.mask != 0 && !memory.isWatched() && offset < count &&
        (isInterleaved ? cursor.offsets.mask == 0
                       : storage.ownerStep == 0 && step == 1 && cursor.lanes.size() <= count - offset &&
                             cursor.offsets.mask != 0 && countUp(cursor.offsets.words, cursor.lanes.size(), offset));
    if (isRun && transferRun<kWrites>(memory, type, first + offset * step, cursor.values.words)) return;
  }
  const auto loop = [&](auto isObserved, auto startOf) {
    cursor.forEach(
        [&, plain, count, first, step ](Word offset, Lane lane, Word & value) __attribute__((always_inline)) {
          const size_t slot = first + offset * step + startOf(lane);
          if (static_cast<uint64_t>(offset) >= count) [[unlikely]]
            return slowly(offset, lane, value);
          const Word word = kWrites ? value : storage.words[slot];
          if (!plain.has(word)) [[unlikely]]
            return slowly(offset, lane, value);
          if constexpr (isObserved) {
            if (memory.claiming != Claiming::None) claim(memory, slot, lane);
            if (memory.checksRaces || memory.isOrdered || (memory.awaitsCopies && memory.copiesUnderWay[slot] != 0))
              kWrites ? watchWrite(memory, slot, word, access, lane) : watchRead(memory, slot, access, lane);
          }
          (kWrites ? storage.words.at(slot) : value) = word;
        });
  };
  const auto anyOwner = [&](Lane lane) { return storage.startOf(lane); };
  const auto oneOwner = [](Lane) { return size_t{0}; };
  if (memory.claiming != Claiming::None || memory.isWatched())
    return storage.ownerStep == 0 ? loop(std::true_type(), oneOwner) : loop(std::true_type(), anyOwner);
  if (storage.ownerStep == 0) return loop(std::false_type(), oneOwner);
  isInterleaved ? loop(std::false_type(), [](Lane lane) { return size_t{lane}; }) : loop(std::false_type(), anyOwner);
}

void Machine::read(Word pointer, DType type, std::span<Word> values, const AccessSite& access, Lane lane) {
  transfer<false>(memoryAt(pointer, access, lane), type, access, RunCursor{pointer, values, lane});
}

void Machine::write(Word pointer, DType type, std::span<const Word> values, const AccessSite& access, Lane lane) {
  const std::span unchanged(const_cast<Word*>(values.data()), values.size());
  transfer<true>(memoryAt(pointer, access, lane), type, access, RunCursor{pointer, unchanged, lane});
}

void Machine::load(const Element& place, DType type, int part, Reg result) {
  const AccessSite& access = *place.access;
  const Column data = column(place.data);
  const Column offsets = column(place.offset);
  const Column values = column(result);
  const Lane first = active().front();
  const auto loadOne = [&](Lane lane) {
    const Word pointer = advance(data[lane], offsets[lane], type.totalBits(), access.where, lane);
    values[lane] = read(pointer + part * type.bits, type.element(), access, lane);
  };
  if (active().size() == 1) return loadOne(first);
  if (place.data.axes != 0) return std::ranges::for_each(active(), loadOne), void();
  Memory& memory = memoryAt(data[first], access, first);
  if (result.axes == 0) return memory.claiming == Claiming::Exclusive ? throw Conflict{} : loadOne(first);
  transfer<false>(memory, type.element(), access,
                  LaneCursor{data[first] + part * type.bits, type.lanes, active(), offsets, values});
}

void Machine::store(const Element& place, DType type, int part, Reg source) {
  const AccessSite& access = *place.access;
  const Column data = column(place.data);
  const Column offsets = column(place.offset);
  const Column values = column(source);
  const Lane first = active().front();
  if (active().size() > 1 && place.data.axes == 0) {
    return transfer<true>(memoryAt(data[first], access, first), type.element(), access,
                          LaneCursor{data[first] + part * type.bits, type.lanes, active(), offsets, values});
  }
  for (Lane lane : active()) {
    const Word pointer = advance(data[lane], offsets[lane], type.totalBits(), access.where, lane);
    write(pointer + part * type.bits, type.element(), values[lane], access, lane);
  }
}

void Machine::copy(Word target, Word source, int bits, const AccessSite& access, Lane lane) {
  Memory& memory = memoryAt(source, access, lane);
  const Storage& storage = memory.storage;
  for (int done = 0; done < bits;) {
    DType type = DType::UInt(std::min(storage.grain, bits));
    if (mode.domain) {
      const size_t slot = locate(memory, source + done, type.bits, access, lane);
      if (isAbstract(storage.words[slot]) && storage.types[slot].bits <= bits - done) type = storage.types[slot];
    }
    write(target + done, type, read(source + done, type, access, lane), access, lane);
    done += type.bits;
  }
}

void Machine::share(Word pointer, DType type, Word value, Axes axes, const AccessSite& access, Lane lane) {
  if (memoryAt(pointer, access, lane).storage.ownerShift != 0) return;
  countSteps(1, width(), access.where);
  const Lane group = withoutAxes(lane, axes);
  for (Lane other = group; other < width(); ++other) {
    if (threadOf(other) < threads() && withoutAxes(other, axes) == group) write(pointer, type, value, access, other);
  }
}

Word Machine::peek(const Memory& memory, DType type, size_t index) const {
  const Storage& storage = memory.storage;
  const auto bit = static_cast<int64_t>(index) * type.bits;
  const size_t slot = storage.slotOf(bit, 0);
  const Word word = storage.words[slot];
  if (type.bits <= storage.grain && isNumber(word)) return wrap(word >> (bit & (storage.grain - 1)), type);
  for (int part = 0; part == 0 || part < type.bits / storage.grain; ++part) {
    if (const Word piece = storage.words[slot + part]; isUnset(piece)) return piece == kSkipped ? kSkipped : kNeverSet;
  }
  if (const std::optional<Word> value = join(storage, slot, type)) return *value;
  throw Trap(Trap::Cause::Unsupported,
             {Severity::Error, memory.loc, concat("'", memory.name, "' is given data of another type than its own")});
}

void Machine::poke(Memory& memory, DType type, size_t index, Word value) {
  if (memory.storage.grain != type.bits) regrain(memory, type.bits);
  memory.storage.words.at(index) = value;
  if (mode.domain) memory.storage.types.at(index) = type;
}

}  // namespace tirflat::interp
