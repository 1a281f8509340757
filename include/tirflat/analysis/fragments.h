#pragma once

#include "tirflat/ir/id_map.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {

/// What the WMMA calls say about an array of fragments. One that no call names has an empty shape.
struct FragmentType {
  MmaShape shape;
  /// Nothing for an accumulator, or a fragment that is never loaded.
  std::optional<bool> columnMajor;

  /// Where nothing is said, B is by columns and A by rows.
  bool isByColumns(MemoryKind kind) const { return columnMajor.value_or(kind == MemoryKind::MatrixB); }
};

/// Refuses a fragment that is used in two ways. TVM's matching pass is InferFragment.
VarMap<FragmentType> inferFragments(Body body);

}  // namespace tirflat
