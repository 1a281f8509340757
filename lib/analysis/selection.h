#pragma once

#include "tirflat/analysis/reduction.h"

namespace tirflat {

/// When result `i` of `reducer` is its left operand. Null unless it is a selection, a minimum or a maximum.
Expr keepsLeft(Builder& build, const Reducer& reducer, size_t i);

/// How that selection settles ties. Nothing unless it is provably associative, so that threads can share the work.
std::optional<Ties> proveSelection(Builder& build, const Reducer& reducer, size_t i);

}  // namespace tirflat
