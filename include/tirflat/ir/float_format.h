#pragma once

#include "tirflat/ir/dtype.h"

namespace tirflat {

/// How a float of fewer than 32 bits is laid out. Its magnitudes are in the order of their bits.
struct FloatFormat {
  int fractionBits;
  int bias;
  /// The sign bit. The one format with none has no zero and no subnormals either.
  int sign;
  /// The bits of the largest finite number.
  int largest;
  /// 0 for none. Where it is the pattern of -0, there is no -0.
  int nan;
  /// The magnitude after `largest` is infinity.
  bool hasInfinity;

  /// As in CUDA, a float of 8 bits or fewer saturates.
  constexpr int overflow() const { return sign > 0x80 ? largest + 1 : largest; }
  /// The nearest number, ties to even.
  int encode(double value) const;
  double decode(int bits) const;
};

constexpr bool isNarrowFloat(DType type) { return type.isFloat() && type.bits < 32; }
const FloatFormat& formatOf(DType narrowFloat);

}  // namespace tirflat
