#pragma once

#include "tirflat/ir/builder.h"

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

/// The body of a reduction block, taken apart: `targets[i] = reducer.results[i](targets, terms)`.
struct Reduction {
  SmallVector<const Load*> targets;
  ExprList terms;
  /// What the block's init stores to each target. Empty if it has none.
  ExprList initial;
  Reducer reducer;

  /// Knows `+`, `*`, `min`, `max`, the logical and bitwise operators, and selections such as argmax. Refuses the rest.
  static Reduction of(Builder& build, const Block& block);
};

/// The results of `reducer` for these operands.
ExprList applyReducer(Builder& build, const Reducer& reducer, Exprs left, Exprs right);

}  // namespace tirflat
