#pragma once

#include "passes/blocks/buffer_uses.h"

namespace tirflat {

/// Who gets a copy of a buffer of their own.
enum class Owner : uint8_t { Thread, Warp, Block };

/// For each dimension the indices that are touched, or nothing if they may be any.
using Box = std::vector<std::optional<IndexRange>>;

/// The variables of the loops from `inner` out to, but not including, `outer`.
VarList loopsBetween(const ControlSite* inner, const ControlSite* outer);
bool contains(Vars vars, const Var* var);
bool anyVar(const Linear& sum, FunctionRef<bool(const Var*)> test);
/// The part of a range's start that moves with `loops`, if two of its places are either the same or apart.
std::optional<Linear> wholeSteps(Analyzer& analyzer, const IndexRange& range, Vars loops);

/// One block buffer, and the means to reason about it.
struct BufferContext {
  Builder& build;
  SiteCursor& sites;
  const FunctionUses& function;
  const BufferUses& uses;
};

/// What the accesses of one buffer touch during one run of a site's body: one iteration, if the site is a loop.
class BufferFootprint : public BufferContext {
 public:
  BufferFootprint(const BufferContext& context, Owner owner) : BufferContext(context), owner(owner) {}

  const Owner owner;

  /// The answer lasts until the next question about that access.
  const Box& boxOf(const TouchedBox& access, const ControlSite* site);
  /// A region around all accesses, in variables that are known at the start of the site's body.
  std::span<const Range> region(const ControlSite* site);

  /// Whether no two iterations of the site's loop touch the same element.
  bool iterationsAreDisjoint(const ControlSite* site);
  /// Whether each iteration of the `crossed` loops reads only what it has written itself, or what nothing writes.
  bool writesWhatItReads(Vars crossed);

 private:
  Box hull(const ControlSite* site);
  bool isKnownAt(const Linear& sum, const ControlSite* site) const;

  /// The last answer for each access, and the site that it was for.
  std::vector<std::pair<std::optional<const ControlSite*>, Box>> boxes_{uses.accesses.size()};
};

}  // namespace tirflat
