#pragma once

#include <array>

#include "arith/atoms.h"
#include "arith/facts.h"
#include "arith/memo.h"
#include "tirflat/ir/builder.h"
#include "tirflat/ir/data_values.h"

namespace tirflat {

/// The rewriting rules, so that each can be counted.
enum class Rule : uint8_t {
  PullOutMultiples,
  OnePeriod,
  CommonFactor,
  NestedDiv,
  DivOfMod,
  NestedMod,
  Rejoin,
  JoinDigits,
  SubtractQuotient,
  ExactQuotient,
  OrderedMinMax,
  TruncationToFloor,
  ReduceComparison,
  Count,
};

/// A sum as `quotient * divisor + rest`.
struct Split {
  Linear quotient;
  Linear rest;
};

/// An expression as the simplifier has read it.
struct Reading {
  Linear sum;
  /// The expression as it was written, with its literals folded and whatever is inside its atoms simplified.
  Expr plain = nullptr;
  /// The value is the sum only modulo the range of its type.
  bool isData = false;
};

/// The state behind an `Analyzer`, and its arithmetic on sums. Each group of members has a file of its own.
class Algebra {
 public:
  explicit Algebra(Builder& build) : build(build), data(build.function()) {}

  Builder& build;
  AtomTable atoms;
  Facts facts;
  DataValues data;
  std::array<int64_t, static_cast<size_t>(Rule::Count)> ruleCounts{};

  /// For the simplifier, which lasts only for one question. `mode` holds what else an answer depends on.
  struct Operation {
    Expr node;
    int mode;
    Reading reading;
  };
  Memo<Operation> operations;
  struct Simplification {
    Expr original, result;
  };
  Memo<Simplification> simplifications;
  struct Emission {
    const Atom* atom;
    Expr expr;
  };
  Memo<Emission> emissions;
  /// A point at which a goal was false. These are kept under no epoch, and tried against the facts of the day.
  struct Sample {
    const Atom* atom;
    Interval value;
  };
  struct Refutation {
    Linear goal;
    SmallVector<Sample> point;
  };
  Memo<Refutation> refutations;

  void fired(Rule rule) { ++ruleCounts[static_cast<size_t>(rule)]; }

  // bounds.cpp
  Interval bounds(const Atom* atom) {
    const Interval known = facts.of(atom).range;
    if (atom->kind == AtomKind::Var && known.finite()) return known;
    const bool isCached = atom->id < cachedBounds_.size() && cachedBounds_[atom->id].epoch == facts.epoch();
    return isCached ? cachedBounds_[atom->id].bounds : derivedBounds(atom, known);
  }
  Interval bounds(const Linear& sum);
  /// The same, where a value with no bound of its own has those of its type.
  Interval typeBounds(const Linear& sum);
  /// Of any integer expression, from its operators alone: `x - x` is not seen to be 0.
  Interval looseBounds(Expr e);
  int64_t knownFactor(const Linear& sum);

  // dependence.cpp
  /// The variables that `e` comes from, other than those of lets.
  Origins originsOf(Expr e);

  // prover.cpp
  bool provesNonNegative(const Linear& sum);

  // products.cpp
  Linear multiply(const Linear& a, const Linear& b);
  /// `coefficient` times the factors, but for the one at `omitted`.
  Linear productWithout(const Factors& factors, size_t omitted, int64_t coefficient);
  /// Puts into the quotient each term that the divisor's leading term divides. The divisor is not 0.
  Split divideTerms(const Linear& sum, const Linear& divisor);

  // rules.cpp
  /// The atom, or the constant that it must be here.
  Linear valueOf(const Atom* atom);
  /// `kind` is any that has operands.
  Linear apply(AtomKind kind, const Linear& left, const Linear& right);
  Linear floorDiv(const Linear& x, const Linear& divisor) { return divide(AtomKind::FloorDiv, x, divisor); }
  Linear floorMod(const Linear& x, const Linear& divisor) { return divide(AtomKind::FloorMod, x, divisor); }
  /// The split of `x` by `divisor` whose rest lies from 0 up to the divisor, if there is one without a division.
  std::optional<Split> splitExactly(const Linear& x, const Linear& divisor);

  // rejoin.cpp
  /// Puts quotients and remainders of one value together again.
  Linear rejoin(const Linear& sum);
  /// False for most sums, and far cheaper than `rejoin`, which leaves those alone.
  static bool mayRejoin(const Linear& sum);

  // emit.cpp
  enum class Fit : uint8_t { Proved, IfSizesDo, Unproved };
  Expr emit(const Linear& sum, DType type);
  /// Whether each step of computing `sum` stays within `type`.
  Fit fit(const Linear& sum, DType type);

 private:
  Linear divide(AtomKind kind, const Linear& x, const Linear& divisor);
  Linear quotientOf(const Linear& x, const Linear& divisor);
  Linear remainderOf(const Linear& x, const Linear& divisor);
  Interval derivedBounds(const Atom* atom, Interval known);
  Interval termBounds(const Linear& sum);
  Interval typeBounds(const Atom* atom);
  Interval operandBounds(const Atom* atom);
  int64_t knownFactor(const Atom* atom);
  int64_t looseFactor(Expr e);

  struct CachedBounds {
    uint64_t epoch = 0;
    Interval bounds;
  };
  std::vector<CachedBounds> cachedBounds_;
  struct Proof {
    Linear goal;
    bool holds;
  };
  Memo<Proof> proofs_;
  struct Division {
    AtomKind kind;
    Linear dividend, divisor, result;
  };
  Memo<Division> divisions_;
};

/// `total + part * scale`
inline Interval addScaled(Interval total, Interval part, int64_t scale) {
  // Nearly all numbers are too small to need saturating arithmetic, or have no bound at all.
  constexpr int64_t kInfinity = Interval::kInfinity;
  const auto add = [factor = std::abs(scale)](int64_t& end, int64_t step, int64_t none) {
    if (end == none || step == none) return end = none, true;
    return !__builtin_mul_overflow(step, factor, &step) && !__builtin_add_overflow(end, step, &end) &&
           end > -kInfinity / 2 && end < kInfinity / 2;
  };
  const Interval step = scale < 0 ? Interval{-part.hi, -part.lo} : part;
  Interval sum = total;
  if (scale != 0 && add(sum.lo, step.lo, -kInfinity) && add(sum.hi, step.hi, kInfinity)) return sum;
  return total + part * Interval::point(scale);
}

/// `a + b * scale`
Linear combine(const Linear& a, const Linear& b, int64_t scale);
inline Linear overflow() { return INT64_MIN; }
/// The x for which `coefficient * x + others` may be 0 or more.
Interval solutions(int64_t coefficient, Interval others);
/// Whether `test` holds for the expression of a variable or opaque atom at any depth of `sum`.
bool anyLeaf(const Linear& sum, FunctionRef<bool(Expr)> test);

}  // namespace tirflat
