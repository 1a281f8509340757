#pragma once

// Schedules for nests whose iterations are short and independent, so that memory sets their pace.

#include "passes/schedule/tile_builder.h"

namespace tirflat::schedule {

struct ElementwiseNest {
  /// The one that moves the stored address least comes last.
  FusedLoops loops;
  Body body;
  SmallVector<const Load*> loads, stores;
  SourceLoc loc;
};

/// Gives the kernel with one thread for each iteration, which every schedule can fall back to.
using PlainKernel = FunctionRef<Body()>;

/// Nothing unless the body is only lets, stores, guards and short loops, and the nest is large enough to gain.
std::optional<ElementwiseNest> matchElementwise(Site site, const FusedLoops& loops, Body body);

// Each of these appends its kernels and says what it chose. It gives an empty text if the nest is not of its kind.

/// A thread makes a few rows of outputs from a patch of the input in its registers: pools, depthwise convolutions.
std::string planPatches(Site site, const ElementwiseNest& nest, PlainKernel plain, StmtList& out);
/// An input whose neighbours lie along another loop than the output's goes through a tile in shared memory.
std::string planTransposition(Site site, const ElementwiseNest& nest, StmtList& out);
/// A thread makes one vector of the output.
std::string planVectors(Site site, const ElementwiseNest& nest, PlainKernel plain, StmtList& out);

/// A kernel with a thread for each vector of `width` among `total` positions. `body` gets a position.
Stmt tilePositions(Site site, Expr total, int width, FunctionRef<Body(Expr position)> body);

}  // namespace tirflat::schedule
