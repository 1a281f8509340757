#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tirflat/ir/dtype.h"

namespace tirflat {

/// An n-dimensional array as NumPy holds it: row-major, little-endian, each element in whole bytes.
struct Array {
  /// A bool, an integer of 8 to 64 bits, or a float of 16 to 64 bits.
  DType dtype;
  std::vector<int64_t> shape;
  std::string bytes;
  /// One flag for each element, true where it has no value. Empty if all have one.
  std::vector<bool> unset;

  static Array zeros(DType dtype, std::vector<int64_t> shape);

  size_t size() const { return bytes.size() / (dtype.bits / 8); }
  bool isSet(size_t index) const { return unset.empty() || !unset[index]; }
  /// Element `index` of the flattened array. `integer` gives a uint64 as its bits.
  double real(size_t index) const;
  int64_t integer(size_t index) const;
  /// Both convert the value to `dtype`.
  void setReal(size_t index, double value);
  void setInteger(size_t index, int64_t value);

  /// "1.5", "-3", "True" or "unset".
  std::string valueText(size_t index) const;
  /// "[2, 5]"
  std::string indexText(size_t index) const;
  /// "(4, 8)"
  std::string shapeText() const;
};

/// The type of the array that holds a buffer of `type`: float32 for bfloat16, int8 for a sub-byte integer, and
/// uint8 for the bits of a float of eight bits or fewer.
DType arrayTypeOf(DType type);

/// Reads a `.npy` file of version 1, 2 or 3, in either byte order and either axis order.
/// Throws an `InputError` with no location.
Array readNpy(std::string_view file);
std::string writeNpy(const Array& array);

}  // namespace tirflat
