#pragma once

#include "tirflat/ir/id_map.h"
#include "tirflat/passes/pass.h"

namespace tirflat {

/// TVM and TileLang have tags of their own, such as "local.var". Where the configuration says nothing of one, its
/// allocations become ordinary memory.
void untagBuiltinMemories(PassContext& context);

/// The description of a tagged scope. Refuses, at `loc`, one that the configuration does not have.
const TaggedMemory& memoryOf(const PassContext& context, const Scope& scope, SourceLoc loc);

/// The first bit of each allocation in a tagged memory. Allocations that are in use together do not overlap.
/// Refuses those that do not fit.
VarMap<int64_t> placeTaggedAllocations(PassContext& context);

}  // namespace tirflat
