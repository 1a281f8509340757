#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tirflat {

enum class TypeCode : uint8_t {
  Void,
  Handle,
  Bool,
  Int,
  UInt,
  Float,
  BFloat,
  Float8E3M4,
  Float8E4M3,
  Float8E4M3B11FNUZ,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
  Float6E2M3FN,
  Float6E3M2FN,
  Float4E2M1FN,
};

/// The type of a value: a scalar, or a vector of `lanes` scalars.
struct alignas(uint32_t) DType {
  TypeCode code = TypeCode::Void;
  /// Of one lane in memory: 8 for a bool, 4 for an int4, which is packed.
  uint8_t bits = 0;
  /// A negative count -n is a scalable vector of n times `vscale` lanes.
  int16_t lanes = 1;

  static constexpr DType Int(int bits) { return {TypeCode::Int, static_cast<uint8_t>(bits)}; }
  static constexpr DType UInt(int bits) { return {TypeCode::UInt, static_cast<uint8_t>(bits)}; }
  static constexpr DType Float(int bits) { return {TypeCode::Float, static_cast<uint8_t>(bits)}; }

  constexpr bool isVoid() const { return code == TypeCode::Void; }
  constexpr bool isHandle() const { return code == TypeCode::Handle; }
  constexpr bool isBool() const { return code == TypeCode::Bool; }
  constexpr bool isSigned() const { return code == TypeCode::Int; }
  constexpr bool isUnsigned() const { return code == TypeCode::UInt; }
  constexpr bool isInteger() const { return isSigned() || isUnsigned(); }
  constexpr bool isFloat() const { return code >= TypeCode::Float; }
  constexpr bool isScalar() const { return lanes == 1; }
  constexpr bool isScalable() const { return lanes < 0; }
  /// A scalar int32 or int64: the only types whose arithmetic is taken not to wrap.
  constexpr bool isIndex() const { return isSigned() && bits >= 32 && isScalar(); }

  constexpr DType element() const { return {code, bits}; }
  constexpr DType withLanes(int count) const { return {code, bits, static_cast<int16_t>(count)}; }
  constexpr int totalBits() const { return bits * lanes; }

  /// The range of an integer or bool lane. For uint64, `maxValue` stops at the largest int64.
  constexpr int64_t minValue() const { return isSigned() ? -maxValue() - 1 : 0; }
  constexpr int64_t maxValue() const {
    const int valueBits = isBool() ? 1 : isSigned() ? bits - 1 : bits;
    return valueBits >= 63 ? INT64_MAX : (int64_t{1} << valueBits) - 1;
  }

  /// In one comparison, which the default is not.
  constexpr bool operator==(DType other) const {
    return std::bit_cast<uint32_t>(*this) == std::bit_cast<uint32_t>(other);
  }
};

inline constexpr DType kVoid{};
inline constexpr DType kHandle{TypeCode::Handle, 64};
inline constexpr DType kBool{TypeCode::Bool, 8};
inline constexpr DType kInt8 = DType::Int(8);
inline constexpr DType kUInt8 = DType::UInt(8);
inline constexpr DType kInt32 = DType::Int(32);
inline constexpr DType kUInt32 = DType::UInt(32);
inline constexpr DType kInt64 = DType::Int(64);
inline constexpr DType kUInt64 = DType::UInt(64);
inline constexpr DType kFloat16 = DType::Float(16);
inline constexpr DType kBFloat16{TypeCode::BFloat, 16};
inline constexpr DType kFloat32 = DType::Float(32);
inline constexpr DType kFloat64 = DType::Float(64);

/// Reads any of TVM's spellings: "float16x4", "int32xvscalex4", "e4m3_float8". "uint1" is bool, and "" is void.
std::optional<DType> parseDType(std::string_view name);
/// Writes the newest spelling.
void appendTo(std::string& out, DType type);

}  // namespace tirflat
