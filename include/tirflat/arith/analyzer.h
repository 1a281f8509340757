#pragma once

#include <memory>
#include <vector>

#include "tirflat/arith/interval.h"
#include "tirflat/arith/linear.h"
#include "tirflat/ir/builder.h"

namespace tirflat {

class Algebra;

/// The values that an index takes as some loops run. Neither bound names those loops' variables or reads memory.
struct IndexRange {
  Linear lowest;
  /// Included.
  Linear highest;
  /// A constant that is at least `highest - lowest + 1` for all values of the other variables, if there is one.
  std::optional<int64_t> maxExtent;
};

/// `var // divisor % extent`, which adds `stride` to an index with each step.
struct SplitIterator {
  const Var* var;
  int64_t divisor;
  int64_t extent;
  int64_t stride;
};

/// An index as `base` plus its split iterators, by increasing size of stride. `base` does not depend on their
/// variables.
struct SplitSum {
  Linear base;
  std::vector<SplitIterator> iterators;
};

/// Answers questions about integers and conditions, from what is known at one place in one function.
/// Every answer is safe: what cannot be proved is reported as unknown. Only int32 and int64 arithmetic is
/// looked into. That of data wraps, and that of positions does not: see `DataValues`. Nothing is remembered about
/// memory.
class Analyzer {
 public:
  /// Knows that the extents of the function's buffer parameters are not negative.
  explicit Analyzer(Builder& build);
  ~Analyzer();

  // What is known.

  /// Forgets, when it ends, what was learnt while it lasted.
  class Scope {
   public:
    explicit Scope(Analyzer& analyzer) : analyzer_(analyzer) { analyzer.openScope(); }
    Scope(const Scope&) = delete;
    ~Scope() { analyzer_.closeScope(); }

   private:
    Analyzer& analyzer_;
  };
  void openScope();
  void closeScope();

  /// `var` runs from `begin` up to but not including `end`, and that range is not empty.
  void bindRange(const Var* var, Expr begin, Expr end);
  void bindLoop(const For& loop);
  /// Answers look through `var` if the value is short and reads no memory. Otherwise only its bounds are kept.
  void bindValue(const Var* var, Expr value);
  void bindAxis(const BlockAxis& axis);
  void assume(Expr condition, bool holds = true);

  // Questions about expressions.

  /// An equal expression of the same type, for any type. Floats are never reassociated, and no effect is dropped.
  Expr simplify(Expr e);
  /// For a vector, over all its lanes. An int32 or int64 of which nothing is known has no bounds.
  Interval bounds(Expr e);
  std::optional<int64_t> constantValue(Expr e);
  /// True or false if the condition always has that value here.
  std::optional<bool> decide(Expr condition);
  bool proves(Expr condition) { return decide(condition) == true; }
  bool provesEqual(Expr a, Expr b);
  /// Whether the value may change with one of `vars`, through lets too. An index into memory counts.
  bool dependsOn(Expr e, Vars vars);
  bool isData(Expr e);

  // Questions about sums. A `Linear` is good only with the analyzer that made it, and where its facts still hold.

  /// For an index or a bound. Looks through casts between int32 and int64 that keep the value; a scalar of another type
  /// is one opaque atom. Of data, the sum gives the value once it has wrapped to the type of `e`.
  Linear linear(Expr e);
  /// Computed in `type` throughout, largest stride first.
  Expr expr(const Linear& sum, DType type);
  /// Whether every step of `expr(sum, type)` provably fits `type`.
  bool computableIn(const Linear& sum, DType type);
  /// `sum` with what is known here applied again, and with `var` replaced if one is given.
  Linear refine(const Linear& sum, const Var* var = nullptr, const Linear& value = {});
  Linear multiply(const Linear& a, const Linear& b);
  Linear floorDiv(const Linear& a, const Linear& b);
  Linear floorMod(const Linear& a, const Linear& b);
  Linear min(const Linear& a, const Linear& b);
  Linear max(const Linear& a, const Linear& b);
  Interval bounds(const Linear& sum);
  /// Uses symbolic limits and guards too: `i < n` in `for i in range(n)`.
  bool provesNonNegative(const Linear& sum);
  bool provesLess(const Linear& a, const Linear& b) { return provesNonNegative(b - a - 1); }
  bool provesLessEqual(const Linear& a, const Linear& b) { return provesNonNegative(b - a); }
  /// The largest number that is known to divide `sum`. It is 0 for the constant 0, which every number divides.
  int64_t knownFactor(const Linear& sum);
  std::optional<Linear> divideExactly(const Linear& sum, const Linear& divisor);
  bool dependsOn(const Linear& sum, Vars vars);

  // Questions about loops. The variables in `over` must be bound here; all others are held fixed.

  /// Nothing if the index has no bound in terms of the other variables.
  std::optional<IndexRange> range(const Linear& index, Vars over);
  /// Nothing unless each variable that `index` depends on runs from 0 to a constant and appears only as split
  /// iterators.
  std::optional<SplitSum> splitIterators(const Linear& index, Vars over);
  /// Whether two runs that give the same `indices` must have had the same values of `determined`, a part of `over`.
  /// With all of `over`, that makes the indices injective.
  bool isInjective(std::span<const Linear> indices, Vars determined, Vars over);
  /// The same for at least one of `values`.
  bool determinesAny(std::span<const Linear> indices, std::span<const Linear> values, Vars over);

  /// How often each rewriting rule has fired, by name, so that a test can see that it reaches them all.
  std::vector<std::pair<std::string_view, int64_t>> ruleCounts() const;

 private:
  Builder& build_;
  std::unique_ptr<Algebra> algebra_;
};

/// `a - b` if that is a constant whatever the variables are. It needs no analyzer, and looks only at sums and
/// constant multiples.
std::optional<int64_t> constantDifference(Expr a, Expr b);

}  // namespace tirflat
