#pragma once

// Recognises a nest that TMA can do.

#include "tirflat/analysis/aliases.h"
#include "tirflat/ir/hopper.h"

namespace tirflat::tile {

/// Two loops over a rectangle of an array in global memory, with at most a guard for each far edge:
///
///   tile[r, c] = T.if_then_else(y + r < height and x + c < width, array[first + (y + r) * stride + x + c], 0)
///   if y + r < height and x + c < width: array[first + (y + r) * stride + x + c] = value
struct Box {
  const For *rows, *columns;
  /// The nest's one store.
  const Store* store;
  /// Without its box.
  TensorMap map;
  /// x, y and, unless `first` is 0, that in the steps of a third axis. Each is an int32.
  ExprList corner;

  static std::optional<Box> of(Builder& build, Analyzer& analyzer, const Aliases& aliases, Stmt nest);
};

}  // namespace tirflat::tile
