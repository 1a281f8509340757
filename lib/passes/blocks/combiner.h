#pragma once

#include "tirflat/ir/builder.h"

namespace tirflat {

/// The body of a reduction block, taken apart: `targets[i] = reducer.results[i](targets, operands)`.
struct Combiner {
  SmallVector<const Load*> targets;
  ExprList operands;
  /// What the block's init stores to each target. Empty if it has none.
  ExprList initial;
  Reducer reducer;
};

/// Knows `+`, `*`, `min`, `max`, the logical and bitwise operators, and selections such as argmax. Refuses the rest.
Combiner matchCombiner(Builder& build, const Block& block);

/// The results of `reducer` for these operands.
ExprList applyReducer(Builder& build, const Reducer& reducer, Exprs left, Exprs right);
/// Stores each value to its place. Those that compute with the places see them as they were before.
void storeAll(Builder& build, std::span<const Load* const> places, Exprs values, StmtList& out);

}  // namespace tirflat
