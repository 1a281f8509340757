// Spells out the order of operands that write memory. They run from left to right, but C leaves their order open.

#pragma once

#include "tirflat/ir/builder.h"

namespace tirflat {

bool mayWriteMemory(Expr e);

/// Whether one operand may write what another uses.
bool needsSequencing(Expr e);

/// The same for a store, whose value comes before its index.
bool valueMustComeFirst(const Store& store);

/// `e` with its first operand that is not pure bound ahead of the others.
Expr sequenced(Builder& build, Expr e);

}  // namespace tirflat
