#pragma once

// The steps of `lower-blocks`, in the order that they run.

#include <vector>

#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/passes/pass.h"

namespace tirflat {

struct OpenedBlocks {
  /// By the buffer's pointer, which stays the same when the buffer is rewritten.
  VarMap<bool> defines;
  /// A store to it stands in no block of its own, so threads that write one element may write different values.
  VarMap<bool> hasBareStore;
  VarMap<std::vector<DimAlign>> alignments;
  bool hasBuffers = false;
  bool hasThreadReductions = false;
};

/// Replaces each block by its statements, with a full-size definition of each of its buffers.
/// A reduction across threads stays a block, with its axes substituted, until the threads have been gathered.
OpenedBlocks openBlocks(Builder& build);

/// The shared buffers, by pointer, that only hand the result of a reduction to threads that have it already.
VarMap<bool> findPrivateResults(Builder& build, const Uniformity& uniformity);

/// Turns the remaining blocks into all-reduces.
void lowerThreadReductions(Builder& build);

/// Moves each block buffer into the innermost loop that carries none of its values, and shrinks it to what is used.
void placeBuffers(Builder& build, const OpenedBlocks& blocks, Diagnostics& diagnostics);

}  // namespace tirflat
