#pragma once

#include "passes/storage/insertion_point.h"
#include "passes/storage/storage_uses.h"

namespace tirflat {

/// What a buffer of the input has become: flat storage, and the way from its indices to those of the storage.
struct View {
  const Buffer* flat;
  Layout layout;
  /// Proved or asserted: every address in the storage fits in int32.
  bool fitsInt32;

  /// The indices into `flat` of the element at `indices`, which are rewritten already. The last may be a vector.
  ExprList flatIndices(InsertionPoint& point, Exprs indices) const;
  /// A region of `flat` that holds the elements of `ranges`, which are rewritten already.
  Region flatRegion(InsertionPoint& point, std::span<const Range> ranges) const;
  /// An address or a stride that lies within the storage, in the type that an index would have.
  Expr indexFor(InsertionPoint& point, const Linear& sum) const;
};

/// The type of the indices of a buffer whose size is symbolic.
enum class SymbolicIndex : uint8_t { Declared, Int32, Int64 };

/// One definition of a buffer, to be given flat storage.
struct StorageRequest {
  const Buffer& buffer;
  /// The pointer that the flat buffer is to have.
  const Var* data;
  std::string_view name;
  DType dtype;
  /// The memory is made here, so it includes the last row's padding.
  bool allocates = false;
  /// It lies within other storage, all of whose addresses fit in int32.
  bool withinInt32 = false;
  /// For a realized buffer.
  std::span<const Range> region = {};
  std::span<const DimAlign> alignments = {};
};

/// Lays the buffer out, makes its flat buffer, and settles the width of its indices, with an assert if need be.
View makeStorage(InsertionPoint& point, const StorageRequest& request, SymbolicIndex policy);

/// Checks the geometry that `bind` declares against its region of `source`, and has `rewriter` replace the variables
/// that it defines.
View bindView(InsertionPoint& point, Rewriter& rewriter, const StorageUses& uses, const Bind& bind, const View& source);

/// Loops that touch each cache line of `region` once. Null if the region is empty.
Stmt prefetchLines(InsertionPoint& point, const View& view, std::span<const Window> region, int64_t lineBytes);

/// Puts the rest of its scope under a "buffer_bound" attribute, after each flat buffer that is accessed.
void addBoundAttributes(Builder& build);

}  // namespace tirflat
