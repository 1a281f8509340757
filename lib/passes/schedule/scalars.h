#pragma once

#include "tirflat/analysis/accesses.h"

namespace tirflat::schedule {

/// Whether the buffer holds one value.
bool isScalar(const Buffer& buffer);

/// Turns each scalar that `body` allocates, and stores to only in its own statements, into a let for each store.
Body forwardScalars(Builder& build, Aliases& aliases, Body body);

/// The memories whose address is taken. A pointer that nothing uses makes no access, but still needs its memory.
VarMap<bool> findPointedTo(Body body);

}  // namespace tirflat::schedule
