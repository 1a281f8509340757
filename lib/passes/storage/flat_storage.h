#pragma once

#include "passes/storage/view.h"

namespace tirflat {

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

/// Puts the rest of its scope under a "buffer_bound" attribute, after each flat buffer that is accessed.
void addBoundAttributes(Builder& build);

}  // namespace tirflat
