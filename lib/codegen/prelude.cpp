#include "codegen/prelude.h"

#include <bit>

#include "tirflat/support/integer_math.h"

namespace tirflat::codegen {
namespace {

std::string_view integerType(DType type) {
  constexpr std::string_view kNames[] = {"uint8_t", "uint16_t", "uint32_t", "uint64_t"};
  if (!isPowerOfTwo(type.bits) || type.bits > 64) return {};
  return kNames[std::bit_width((type.bits - 1u) / 8)].substr(type.isSigned() ? 1 : 0);
}

}  // namespace

std::string suffixOf(DType type) {
  if (type.code == TypeCode::BFloat) return "bf16";
  if (type.isFloat() && type.bits <= 8) return concat(type.element()).substr(std::size("float8"));
  return concat(type.isFloat() ? 'f' : type.isSigned() ? 'i' : 'u', type.bits);
}

std::string_view Prelude::type(DType type, SourceLoc loc) {
  std::string_view& name = types_[std::bit_cast<uint32_t>(type)];
  if (!name.empty()) return name;
  name = type.isScalar() ? scalarType(type) : vectorType(type);
  if (name.empty()) fail(loc, "the type ", type, " has no translation to ", language_ == Language::C ? "C" : "CUDA");
  if (name.ends_with("_t")) include("stdint.h");
  return name;
}

std::string_view Prelude::scalarType(DType type) {
  const bool cuda = language_ == Language::Cuda;
  if (type.isVoid()) return "void";
  if (type.isHandle()) return "void*";
  if (type.isBool()) {
    if (!cuda) include("stdbool.h");
    return "bool";
  }
  if (type == kInt32 && cuda) return "int";
  if (type.isInteger()) return integerType(type);
  if (type == kFloat32) return "float";
  if (type == kFloat64) return "double";
  if (!isHalf(type)) return type.bits == 8 || isPacked(type) ? "uint8_t" : "";
  if (!cuda) return "uint16_t";
  include(type == kFloat16 ? "cuda_fp16.h" : "cuda_bf16.h");
  return type == kFloat16 ? "half" : "nv_bfloat16";
}

std::string_view Prelude::vectorType(DType type) {
  const int bits = type.totalBits();
  if (language_ == Language::C || !isPowerOfTwo(bits) || bits < 8 || bits > 128) return {};
  if (isHalf(type) && type.lanes == 2) return scalarType(type.element()) == "half" ? "half2" : "nv_bfloat162";
  if (bits <= 32) return integerType(DType::UInt(bits));
  if (type.bits == 64) return type.isFloat() ? "double2" : type.isSigned() ? "longlong2" : "ulonglong2";
  if (type.element() == kFloat32) return bits == 64 ? "float2" : "float4";
  if (type.element() == kInt32) return bits == 64 ? "int2" : "int4";
  return bits == 64 ? "uint2" : "uint4";
}

void Prelude::define(const std::string& name, std::string_view text) {
  if (defined_.insert(name).second) append(definitions_, '\n', text, '\n');
}

bool Prelude::declare(const std::string& name, const std::string& declaration) {
  const auto [entry, isNew] = declared_.emplace(name, declaration);
  if (isNew) append(declarations_, declaration, '\n');
  return entry->second == declaration;
}

std::string Prelude::text() const {
  std::string out;
  for (const std::string_view header : headers_) append(out, "#include <", header, ">\n");
  if (headers_.contains("mma.h")) out += "\nnamespace wmma = nvcuda::wmma;\n";
  if (!declarations_.empty()) append(out, '\n', declarations_);
  return out += definitions_;
}

}  // namespace tirflat::codegen
