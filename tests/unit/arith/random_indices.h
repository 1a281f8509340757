#pragma once

// Random integer expressions over a few small loops, and their values by enumeration.

#include <vector>

#include "dice.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The variables' values, by id.
using Point = std::vector<int64_t>;

/// Nothing where the expression has no meaning: it overflows, or divides by 0.
std::optional<int64_t> valueAt(Expr e, const Point& point);

/// A size `n` and the loops `i`, `j` and `k`, perhaps under a guard, as an analyzer knows them.
class RandomNest : public Dice {
 public:
  explicit RandomNest(uint64_t seed);

  Expr index(int depth);
  Expr condition(int depth);
  /// Visits each point that the loops reach and the guard admits.
  void forEachPoint(FunctionRef<void(const Point&)> visit) const;
  /// The loops and the guard, for a message.
  std::string describeNest() const;

  Function function;
  Builder build{function};
  Analyzer analyzer{build};
  const Var* size = build.var("n", kInt32, true);
  std::vector<const Var*> loops;

 private:
  Expr leaf();
  Expr divisor();
  Expr digitsOf(Expr x);
  void visitFrom(size_t loop, Point& point, FunctionRef<void(const Point&)> visit) const;

  /// Huge factors occur. The size then has a bound, since the analyzer takes an open one to leave room in its type.
  bool nearOverflow_;
  std::vector<Range> ranges_;
  Expr guard_ = nullptr;
};

}  // namespace tirflat
