#include "tirflat/ir/dtype.h"

#include "tirflat/support/text.h"

namespace tirflat {
namespace {

struct NamedType {
  std::string_view name;
  DType type;
};

/// The types whose name is not a family and a width. The first name of a type is the one that is printed.
constexpr NamedType kNamedTypes[] = {
    {"bool", kBool},
    {"handle", kHandle},
    {"void", kVoid},
    {"float8_e3m4", {TypeCode::Float8E3M4, 8}},
    {"float8_e4m3", {TypeCode::Float8E4M3, 8}},
    {"float8_e4m3b11fnuz", {TypeCode::Float8E4M3B11FNUZ, 8}},
    {"float8_e4m3fn", {TypeCode::Float8E4M3FN, 8}},
    {"float8_e4m3fnuz", {TypeCode::Float8E4M3FNUZ, 8}},
    {"float8_e5m2", {TypeCode::Float8E5M2, 8}},
    {"float8_e5m2fnuz", {TypeCode::Float8E5M2FNUZ, 8}},
    {"float8_e8m0fnu", {TypeCode::Float8E8M0FNU, 8}},
    {"float6_e2m3fn", {TypeCode::Float6E2M3FN, 6}},
    {"float6_e3m2fn", {TypeCode::Float6E3M2FN, 6}},
    {"float4_e2m1fn", {TypeCode::Float4E2M1FN, 4}},
    {"e4m3_float8", {TypeCode::Float8E4M3FN, 8}},
    {"e5m2_float8", {TypeCode::Float8E5M2, 8}},
    {"uint1", kBool},
    {"int", kInt32},
    {"uint", kUInt32},
    {"float", kFloat32},
};

struct Family {
  std::string_view prefix;
  TypeCode code;
};
constexpr Family kFamilies[] = {
    {"float", TypeCode::Float}, {"int", TypeCode::Int}, {"uint", TypeCode::UInt}, {"bfloat", TypeCode::BFloat}};

constexpr std::string_view kScalable = "vscalex";

/// 0 unless all of `text` is a number from 1 to `most`.
int parseCount(std::string_view text, int most) {
  const int value = parseNumber<int>(text).value_or(0);
  return value >= 1 && value <= most ? value : 0;
}

bool exists(TypeCode code, int bits) {
  if (code == TypeCode::Float) return bits == 16 || bits == 32 || bits == 64;
  if (code == TypeCode::BFloat) return bits == 16;
  return bits > (code == TypeCode::UInt ? 1 : 0);
}

std::optional<DType> parseScalar(std::string_view name) {
  for (const auto& [prefix, code] : kFamilies) {
    if (!name.starts_with(prefix)) continue;
    const int bits = parseCount(name.substr(prefix.size()), 64);
    if (exists(code, bits)) return DType{code, static_cast<uint8_t>(bits)};
  }
  for (const NamedType& named : kNamedTypes) {
    if (named.name == name) return named.type;
  }
  return std::nullopt;
}

void appendScalar(std::string& out, DType type) {
  for (const auto& [prefix, code] : kFamilies) {
    if (code == type.code) return append(out, prefix, int{type.bits});
  }
  for (const NamedType& named : kNamedTypes) {
    if (named.type.code == type.code) return append(out, named.name);
  }
}

}  // namespace

std::optional<DType> parseDType(std::string_view name) {
  if (name.empty()) return kVoid;
  const size_t cross = name.find('x');
  const std::optional<DType> scalar = parseScalar(name.substr(0, cross));
  if (!scalar || cross == std::string_view::npos) return scalar;
  std::string_view count = name.substr(cross + 1);
  const bool scalable = count.starts_with(kScalable);
  if (scalable) count.remove_prefix(kScalable.size());
  const int lanes = parseCount(count, INT16_MAX);
  if (lanes == 0 || scalar->isVoid()) return std::nullopt;
  return scalar->withLanes(scalable ? -lanes : lanes);
}

void appendTo(std::string& out, DType type) {
  appendScalar(out, type);
  if (type.isScalable()) {
    append(out, 'x', kScalable, -type.lanes);
  } else if (!type.isScalar()) {
    append(out, 'x', type.lanes);
  }
}

}  // namespace tirflat
