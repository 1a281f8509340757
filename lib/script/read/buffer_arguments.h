#pragma once

#include "script/read/reader.h"

namespace tirflat::script {

/// The arguments that the calls which make a buffer have in common.
struct BufferArguments {
  /// `T.match_buffer` takes its source before the others.
  BufferArguments(Reader& r, const StatementCall& call);

  Value source, shape, dtype, data, strides, elemOffset, byteOffset, scope, alignment, offsetFactor, bufferType,
      axisSeparators, layout, allocatedAddress, annotations;

  enum class Role : uint8_t {
    /// New memory, which starts at offset 0.
    Storage,
    /// With `offset_factor=` and no offset, the offset is a new variable.
    View,
    /// As a view, and a quoted size names a variable of the whole function.
    Parameter,
  };
  /// All but the `data`.
  Buffer describe(Reader& r, AssignedName assigned, Role role) const;
  /// A new pointer in the scope that the arguments give.
  const Var* newData(Reader& r, const Buffer& description) const;
};

}  // namespace tirflat::script
