#pragma once

#include "passes/blocks/buffer_uses.h"

namespace tirflat {

/// Who gets a copy of a buffer of their own.
enum class Owner : uint8_t { Thread, Warp, Block };

/// For each dimension the indices that are touched, or nothing if they may be any.
using Box = std::vector<std::optional<IndexRange>>;

/// What the accesses of one buffer touch during one run of a site's body: one iteration, if the site is a loop.
class BufferFootprint {
 public:
  BufferFootprint(Builder& build, SiteFacts& facts, const FunctionUses& function, const BufferUses& uses, Owner owner)
      : build_(build), facts_(facts), function_(function), uses_(uses), owner_(owner), boxes_(uses.accesses.size()) {}

  Owner owner() const { return owner_; }

  /// A region around all accesses, in variables that are known at the start of the site's body.
  std::span<const Range> region(const ControlSite* site);

  /// Whether each iteration of the `crossed` loops reads only what it has written itself.
  bool writesWhatItReads(Vars crossed);
  /// Whether no two iterations of the site's loop touch the same element.
  bool iterationsAreDisjoint(const ControlSite* site);

 private:
  const Box& boxOf(const BufferAccess& access, const ControlSite* site);
  Box hull(const ControlSite* site);
  Linear byLane(Analyzer& facts, Linear index, const ControlSite* site, VarList& over);
  bool isKnownAt(const Linear& sum, const ControlSite* site) const;
  bool covers(const BufferAccess& write, const BufferAccess& read, Vars crossed);
  bool takesAllItsValues(Analyzer& facts, const Atom& atom, Vars over) const;
  bool leavesNoHoles(const BufferAccess& write, const ControlSite* site);
  bool skipsAlike(Expr condition, const BufferAccess& write, const ControlSite* common, Vars crossed);
  bool boundsAnIndex(Expr condition, const BufferAccess& write);

  Builder& build_;
  SiteFacts& facts_;
  const FunctionUses& function_;
  const BufferUses& uses_;
  Owner owner_;
  /// The last answer for each access, and the site that it was for.
  std::vector<std::pair<std::optional<const ControlSite*>, Box>> boxes_;
  const Var* lanes_[3] = {};
};

}  // namespace tirflat
