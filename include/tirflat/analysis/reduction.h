#pragma once

#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The value of a store that folds terms into its own buffer with one operator: `C[i] + a + b`, in any order.
struct Accumulation {
  /// It need not be the element that is stored.
  const Load* accumulator;
  BinaryOp op;
  ExprList terms;

  static std::optional<Accumulation> of(const Buffer& target, Expr value);
  /// The one term of a sum. Null for any other operator, or for several terms.
  Expr addend() const { return op == BinaryOp::Add && terms.size() == 1 ? terms[0] : nullptr; }
  bool isInPlace(const Store& store) const {
    return accumulator->buffer == store.buffer && !accumulator->predicate && equal(accumulator->indices, store.indices);
  }
};

/// `sum[i] = sum[i] + a * b`
struct MultiplyAdd {
  const Store* store;
  /// Without the casts that widen them, if they are then of one size.
  Expr a, b;
  /// The product is rounded to the operands' type before it is widened.
  bool roundsProduct;

  static std::optional<MultiplyAdd> of(Stmt s);
};

/// `e` without a cast that only widens it.
Expr beforeWidening(Expr e);

/// What a result makes of two terms of which neither is better.
enum class Ties : uint8_t {
  /// Any order of the terms gives the same.
  DoNotShow,
  FirstWins,
  /// The last wins, at least among some terms.
  FollowOrder,
};

/// The body of a reduction block, taken apart: `targets[i] = reducer.results[i](targets, terms)`.
struct Reduction {
  SmallVector<const Load*> targets;
  ExprList terms;
  /// What the block's init stores to each target. Empty if it has none.
  ExprList initial;
  /// Associative. Its left operand has to hold the earlier terms, unless no ties show.
  Reducer reducer;
  SmallVector<Ties> ties;

  /// Knows `+`, `*`, `min`, `max`, the logical and bitwise operators, and selections such as argmax. Refuses the rest.
  static Reduction of(Builder& build, const Block& block);
  /// The same for the body of a loop, and the statements before that loop. Nothing for the rest.
  static std::optional<Reduction> of(Builder& build, Body before, Body body);

  /// Appends a result that has no target.
  void add(Builder& build, Expr term, Expr identity, FunctionRef<Expr(Expr left, Expr right)> combine);
  /// Gives a reducer that takes its operands in any order. Each result whose ties show goes with the `position` of its
  /// term, counted from 0, which is added unless it is a result already.
  Reducer orderBy(Builder& build, Expr position);
};

/// The value that `op` leaves any other unchanged with. Null if the operator cannot combine partial results.
Expr identityOf(Builder& build, BinaryOp op, DType type);

/// The results of `reducer` for these operands.
ExprList applyReducer(Builder& build, const Reducer& reducer, Exprs left, Exprs right);

}  // namespace tirflat
