#pragma once

// How TVM's FFI passes a value: in a slot of an array, with an index that gives its type.

#include "raise/steps.h"

namespace tirflat::raising {

/// The third argument of `T.tvm_struct_get` and `T.tvm_struct_set`: first the fields of a DLTensor, then those of a
/// slot.
// clang-format off
enum FieldKind : uint8_t {
  kData = 1, kShape, kStrides, kRank, kTypeCode, kTypeBits, kTypeLanes, kByteOffset, kDeviceId, kDeviceType,
  kTypeIndex = 13, kPadding, kValue, kElement = 17,
  /// No field, but the DLTensor within the object that a slot points to.
  kTensor = 32,
};
// clang-format on

inline constexpr int64_t kNoneIndex = 0, kIntIndex = 1, kBoolIndex = 2, kFloatIndex = 3, kPointerIndex = 4;
inline constexpr int64_t kTensorIndex = 70;

/// A slot is filled field by field.
inline constexpr int kSlotStatements = 3;

/// What `s` stores in that field. Null if it does anything else.
inline Expr storedField(Stmt s, Expr array, int64_t slot, FieldKind kind) {
  const Call* set = asOpaque(s, "tvm_struct_set");
  const bool sets = set && set->args.size() == 4 && set->args[0] == array && isLiteral(set->args[1], slot);
  return sets && isLiteral(set->args[2], kind) ? set->args[3] : nullptr;
}

inline bool stores(Stmt s, Expr array, int64_t slot, FieldKind kind, int64_t number) {
  const Expr value = storedField(s, array, slot, kind);
  return value && isLiteral(value, number);
}

/// The number that the first statements of `body` put in the slot, as it was before it was widened. Null for none.
inline Expr storedNumber(Body body, Expr array, int64_t slot) {
  const Expr wide = body.size() >= kSlotStatements ? storedField(body[2], array, slot, kValue) : nullptr;
  if (!wide || (wide->type != kInt64 && wide->type != kFloat64)) return nullptr;
  const Expr operand = wide->as<Cast>() ? wide->cast<Cast>().operand : wide;
  const Expr value = operand->type.isFloat() == wide->type.isFloat() ? operand : wide;
  const int64_t index = value->type.isFloat() ? kFloatIndex : value->type.isBool() ? kBoolIndex : kIntIndex;
  return stores(body[0], array, slot, kTypeIndex, index) && stores(body[1], array, slot, kPadding, 0) ? value : nullptr;
}

}  // namespace tirflat::raising
