#pragma once

// What the compiler makes and the machine runs. None of it changes in a run, so machines on other cores share it.

#include "interp/memory.h"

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
  /// Among the words or among the columns. Word 0 holds 0.
  uint32_t index = 0;
  /// What the value varies with. With none it is one word.
  Axes axes = 0;
  /// Whether it comes from memory or from a parameter that is no size.
  bool isData = false;
};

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

/// What the machine must know of an operation to run it on words that are not numbers.
struct Signature {
  Meaning meaning;
  Reg result;
  std::span<const Reg> operands;
  SourceLoc loc;
};

struct Op {
  void (*run)(const void* closure, Machine& machine);
  const void* closure;
  /// Null if it only moves words, or gets only numbers.
  const Signature* signature = nullptr;
};
using Code = std::span<const Op>;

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

/// `offset` elements after `data`.
struct Element {
  Reg data;
  Reg offset;
  const AccessSite* access;
};

/// A loop or a grid whose iterations look independent. The machine tries them in another order, and checks that they
/// are.
struct Region {
  enum class Kind : uint8_t { Loop, ParallelLoop, Grid };
  struct Written {
    uint32_t memory;
    /// How many of the memory's `uses` lie in the region.
    size_t uses;
  };

  SourceLoc loc;
  Kind kind;
  /// The memories up to this one were allocated outside.
  uint32_t lastOuterMemory;
  /// Those of them that it writes.
  std::span<const Written> written;
  /// It writes through a pointer of unknown origin, so `written` may lack some.
  bool writesAnywhere = false;
  /// The text shows that no iteration touches what another writes, so some may be left out.
  bool isIndependent = false;
};

/// A perfect nest of loops on the host, whose iterations run many at a time, as lanes.
struct LaneLoops {
  struct Loop {
    Reg counter;
    Reg begin;
    Reg end;
  };
  Region region;
  /// From the outside in.
  std::span<const Loop> loops;
  Code body;
  int64_t statements;
  uint32_t columns;
  Where where;
};

/// A choice that data makes: a comparison, a minimum or a maximum, or logic on whole truths.
struct Decision {
  SourceLoc loc;
  bool isExtreme = false;
  /// Whether it has been false and true, or has chosen its second and its first operand.
  std::array<bool, 2> taken = {};
  /// The least distance between its operands. Infinite for logic.
  double nearest = INFINITY;

  void merge(const Decision& other) {
    for (int arm : {0, 1}) taken[arm] |= other.taken[arm];
    nearest = std::min(nearest, other.nearest);
  }
};

}  // namespace tirflat::interp
