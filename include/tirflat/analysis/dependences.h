#pragma once

#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/uniformity.h"

namespace tirflat {

/// How a run of one access stands to a later run of another. Both are inside `site`, whose outer loops stand still.
struct Runs {
  enum Order : uint8_t { SameIteration, NextIteration, LaterIteration };

  const ControlSite* site = nullptr;
  /// Of the loop at `site`.
  Order order = SameIteration;

  bool operator==(const Runs&) const = default;
};

/// The ways to show that two accesses stay apart.
enum class DependenceRule : uint8_t {
  /// Both have the same multiple of the threads' numbers, and the rest cannot make up for one step of that.
  Gcd,
  /// All that one touches lies before all that the other does.
  Ranges,
  /// The same in each phase of a small remainder, as under multi-buffering.
  Rotation,
  /// Equal addresses have equal quotients and remainders by a stride, which gives two simpler questions.
  Delinearization,
  /// Both sides are one function, and it is injective.
  Injectivity,
  /// The guards leave both sides the same one value.
  Guards,
  Count,
};

class Dependences;

/// Supposes that two runs touch the same place, and works out what else they must then share.
class Collision {
 public:
  /// Whether they agree on `var // divisor`. If they cannot touch the same place at all, they agree on everything.
  bool forces(const Var* var, int64_t divisor = 1);
  bool isImpossible();

 private:
  friend class Dependences;
  /// An expression over the earlier run and one over the later, which have the same value.
  struct Equation {
    Linear sides[2];
  };

  Collision(Dependences& owner, const Access& earlier, const Access& later, Runs runs);
  /// Applies the next rule, the cheapest first. False if none is left.
  bool advance();
  void compareRanges();
  Analyzer& at(int side);
  bool moves(const Linear& sum);
  void learn(const Equation& equation);
  void learnDigits(Linear sum);
  void learnGuards();
  bool isPinned(const Var* var, int64_t divisor);
  bool isForced(const Var* var, int64_t divisor);
  bool delinearize();
  bool split(const Equation& equation, const Linear& origin, const Linear& stride,
             std::span<const Atom* const> factors);

  Dependences& owner_;
  const Access* accesses_[2];
  const ControlSite* sites_[2];
  /// As asked, and with the next iteration taken as any later one.
  Runs asked_, runs_;
  int unitBits_;
  /// The variables that may differ between the runs.
  VarList over_;
  /// Expressions that have the same value in both runs.
  std::vector<Linear> shared_;
  std::vector<Equation> pending_;
  int splits_ = 0;
  bool isImpossible_ = false, knowsRanges_ = false, knowsGuards_ = false;
};

/// Decides which accesses may touch the same place. One test serves loop iterations, threads and vector lanes.
class Dependences {
 public:
  /// `threads` differ between any two runs, wherever they are defined, and so does all that `uniformity` says.
  Dependences(Builder& build, Analyzer& analyzer, Aliases& aliases, const Accesses& accesses, Vars threads = {},
              const Uniformity* uniformity = nullptr);

  /// The two are taken to have one root.
  Collision collide(const Access& earlier, const Access& later, Runs runs = {}) {
    return {*this, earlier, later, runs};
  }
  /// Whether two runs that differ in one of `across` may touch the same place, one of them writing it.
  bool mayConflict(const Access& earlier, const Access& later, Vars across, Runs runs = {});

  using PairTest = FunctionRef<bool(const Access&, const Access&)>;
  /// A write for which `conflicts` holds with some access to the same memory, itself included. Null if there is none.
  /// Private memory is left out, and two arguments count as two memories: whoever relies on that must say so below.
  const Access* findConflict(PairTest conflicts);
  /// Has the function check on entry that the arguments of the two accesses do not overlap, or else that they are one
  /// array, if `conflicts` would not hold then.
  void assumeApart(const Access& a, const Access& b, PairTest conflicts);
  /// The same for each write to an argument, with each access to another.
  void assumeArgumentsApart(PairTest conflicts);

  /// Fewer accesses that cover the same places: those that differ by constants, as in unrolled code, become rows of
  /// one. If more than `most` remain, their places are forgotten.
  std::vector<const Access*> summarize(std::span<const Access* const> accesses, size_t most);

  Analyzer& at(const ControlSite* site) { return cursor_.at(site); }
  /// How often each rule has helped, so that a test can see that it reaches them all.
  int64_t ruleCounts[static_cast<int>(DependenceRule::Count)] = {};

 private:
  friend class Collision;
  /// The units that an access touches as some loops run.
  struct Shape {
    Runs runs;
    int unitBits = -1;
    VarList over;
    /// `place` is the sum of the other three.
    Linear place, byThreads, fixed;
    Interval rest;
    /// Worked out on demand.
    std::optional<std::optional<IndexRange>> range;
  };

  bool helped(DependenceRule rule) { return ++ruleCounts[static_cast<int>(rule)] > 0; }
  const std::vector<const Access*>& shortListOf(const RootAccesses& root);
  bool moves(const Var* var, Runs runs) const;
  Shape& shapeOf(const Access& access, Runs runs, int unitBits);
  bool areApart(const std::optional<IndexRange>& earlier, const std::optional<IndexRange>& later, Runs runs);

  Builder& build_;
  SiteCursor cursor_;
  Aliases& aliases_;
  const Accesses& accesses_;
  const VarList threads_;
  const Uniformity* uniformity_;
  /// Free variables, whose remainders pick a unit and a row of an access.
  const Var* unit_;
  const Var* row_;
  std::unordered_map<const Access*, Shape> shapes_;
  std::unordered_map<const Var*, std::vector<const Access*>> shortLists_;
};

}  // namespace tirflat
