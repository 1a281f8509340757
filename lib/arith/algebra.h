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
  struct Sample {
    const Atom* atom;
    Interval value;
  };
  /// A point at which a goal was false. It rests on no facts, and is tried against those of the day.
  struct Refutation {
    /// The goal without its constant, and the value of that at the point.
    Linear terms;
    int64_t value = 0;
    SmallVector<Sample> point;
  };
  Memo<Refutation> refutations;

  void fired(Rule rule) { ++ruleCounts[static_cast<size_t>(rule)]; }

  // bounds.cpp
  Interval bounds(const Atom* atom) {
    const Interval known = facts.of(atom).range;
    if (atom->kind == AtomKind::Var && (known.finite() || (known.lo >= 0 && atom->expr->type.isIndex()))) return known;
    return cachedBounds(atom);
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
  Interval cachedBounds(const Atom* atom);
  Interval derivedBounds(const Atom* atom);
  Interval termBounds(const Linear& sum);
  Interval typeBounds(const Atom* atom);
  Interval operandBounds(const Atom* atom);
  int64_t knownFactor(const Atom* atom);
  int64_t looseFactor(Expr e);

  struct CachedBounds {
    Facts::Basis basis;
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
  /// Without the constant, which unrolled code varies and no rule looks at.
  struct Rejoining {
    Linear terms, result;
  };
  Memo<Rejoining> rejoinings_;
};

/// Adds up multiples of intervals.
class IntervalSum {
 public:
  explicit IntervalSum(int64_t start) : lo_(isBelow<32>(start) ? start : 0), hi_(lo_) {
    if (lo_ != start) rest_ = Interval::point(start);
  }

  void add(Interval part, int64_t scale) {
    // Nearly all numbers are too small to need saturating arithmetic.
    const auto lo = static_cast<uint64_t>(part.lo), hi = static_cast<uint64_t>(part.hasUpper() ? part.hi : 0);
    if ((lo | hi) >> 32 != 0 || !isBelow<22>(scale) || scale == 0 || ++count_ > 128) [[unlikely]] {
      rest_ = rest_ + part * Interval::point(scale);
      return;
    }
    lo_ += static_cast<int64_t>(scale < 0 ? hi : lo) * scale;
    hi_ += static_cast<int64_t>(scale < 0 ? lo : hi) * scale;
    if (!part.hasUpper()) scale < 0 ? rest_.lo = -Interval::kInfinity : rest_.hi = Interval::kInfinity;
  }

  Interval total() const {
    if ((rest_.hasLower() && rest_.lo != 0) || (rest_.hasUpper() && rest_.hi != 0)) return rest_ + Interval{lo_, hi_};
    return {rest_.hasLower() ? lo_ : rest_.lo, rest_.hasUpper() ? hi_ : rest_.hi};
  }

 private:
  template <int kBits>
  static bool isBelow(int64_t value) {
    return (static_cast<uint64_t>(value) + (uint64_t{1} << kBits)) >> (kBits + 1) == 0;
  }

  int64_t lo_, hi_;
  int count_ = 0;
  Interval rest_{0, 0};
};

/// `a + b * scale`
Linear combine(const Linear& a, const Linear& b, int64_t scale);
inline Linear overflow() { return INT64_MIN; }
/// The x for which `coefficient * x + others` may be 0 or more.
Interval solutions(int64_t coefficient, Interval others);
/// Whether `test` holds for the expression of a variable or opaque atom at any depth of `sum`.
bool anyLeaf(const Linear& sum, FunctionRef<bool(Expr)> test);

}  // namespace tirflat
