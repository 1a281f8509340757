#pragma once

#include <cstring>

#include "interp/number.h"
#include "tirflat/interp/array.h"

namespace tirflat::interp {

static_assert(std::endian::native == std::endian::little, "an array's bytes are the low bytes of its words");

inline Word wordAt(const Array& array, size_t index) {
  const size_t bytes = array.dtype.bits / 8;
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes[index * bytes], bytes);
  return wrap(bits, array.dtype);
}

inline void setWord(Array& array, size_t index, Word value) {
  const size_t bytes = array.dtype.bits / 8;
  std::memcpy(&array.bytes[index * bytes], &value, bytes);
}

}  // namespace tirflat::interp
