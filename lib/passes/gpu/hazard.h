#pragma once

#include "passes/gpu/memory_access.h"

namespace tirflat {

/// Which threads have to wait for each other. Each includes those before it.
enum class Wait : uint8_t { None, Warp, Block };

/// How a later access follows an earlier one. Both are inside `site`, whose outer loops stand still.
struct Succession {
  enum Kind : uint8_t { SameIteration, NextIteration, AnyLaterIteration };
  const ControlSite* site;
  Kind kind = SameIteration;
};

/// Decides whether two accesses can touch the same memory from different threads.
class Hazards {
 public:
  Hazards(Builder& build, SiteFacts& facts, const Kernel& kernel) : build_(build), facts_(facts), kernel_(kernel) {}

  Wait between(const MemoryAccess& earlier, const MemoryAccess& later, Succession when);
  Builder& builder() { return build_; }
  Analyzer& factsAt(const ControlSite* site) { return facts_.at(site); }

 private:
  /// What is known of an access while some loops run.
  struct Shape {
    const MemoryAccess* access = nullptr;
    const ControlSite* site = nullptr;
    bool siteRuns = false;
    bool isKnown = false;
    Linear bit;
    VarList over;
    std::optional<IndexRange> range;
    std::optional<Digits> digits;
    /// The value of each thread variable that the guards leave only one.
    std::optional<int64_t> pinned[3];
  };

  const Shape& shapeOf(const MemoryAccess& access, Succession when);
  bool areApart(const IndexRange& earlier, const IndexRange& later, Succession when);
  Wait byOwners(const MemoryAccess& earlier, const MemoryAccess& later, Succession when);
  Wait byEqualPlaces(const MemoryAccess& earlier, const MemoryAccess& later, Succession when);
  bool mayReachNeighbour(const Shape& earlier, const Shape& later, const Term& step);
  bool looksOwned(const Shape& earlier, const Shape& later);
  /// `agreedAbove` gives the least d for which two threads are known to have the same `var // d`, or 0 for none.
  Wait waitFor(const Shape& earlier, const Shape& later, FunctionRef<int64_t(const Var*)> agreedAbove) const;
  int64_t lanesAlong(int dimension) const;

  Builder& build_;
  SiteFacts& facts_;
  const Kernel& kernel_;
  std::unordered_map<const MemoryAccess*, Shape> shapes_;
};

}  // namespace tirflat
