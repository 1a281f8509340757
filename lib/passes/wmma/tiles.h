#pragma once

// What tensor cores can multiply. Every pass that makes WMMA calls decides from this one table.

#include <algorithm>

#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {

/// Products of two `operand` values, summed in `accumulator`.
struct TensorCoreType {
  DType operand;
  DType accumulator;
  /// The squarest comes first. With each m x n there is also n x m, and all have the same k.
  std::span<const MmaShape> shapes;
  /// 80 for sm_80.
  int leastArch;
  Intrinsic multiply = Intrinsic::MmaSync;

  /// Packed operands can only be loaded along k: A by rows and B by columns.
  constexpr bool needsContiguousK() const { return operand.bits < 8; }
};

inline constexpr MmaShape kWholeByteShapes[] = {{16, 16, 16}, {32, 8, 16}, {8, 32, 16}};
inline constexpr MmaShape kFourBitShapes[] = {{8, 8, 32}};
inline constexpr MmaShape kOneBitShapes[] = {{8, 8, 128}};

inline constexpr TensorCoreType kTensorCoreTypes[] = {
    {kFloat16, kFloat32, kWholeByteShapes, 70},   {kFloat16, kFloat16, kWholeByteShapes, 70},
    {kBFloat16, kFloat32, kWholeByteShapes, 80},  {kInt8, kInt32, kWholeByteShapes, 72},
    {kUInt8, kInt32, kWholeByteShapes, 72},       {DType::Int(4), kInt32, kFourBitShapes, 75},
    {DType::UInt(4), kInt32, kFourBitShapes, 75}, {DType::Int(1), kInt32, kOneBitShapes, 80, Intrinsic::AndBmmaSync},
};

/// Null if tensor cores have no such product.
constexpr const TensorCoreType* findTensorCoreType(DType operand, DType accumulator) {
  for (const TensorCoreType& type : kTensorCoreTypes) {
    if (type.operand == operand && type.accumulator == accumulator) return &type;
  }
  return nullptr;
}

/// A tile's address and leading dimension must be multiples of this many elements: 16 bytes, or one row or column of
/// `contiguous` elements if that is less.
constexpr int tileAlignment(DType element, int contiguous) { return std::min(128 / element.bits, contiguous); }

}  // namespace tirflat
