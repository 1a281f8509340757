#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "tirflat/codegen/codegen.h"
#include "tirflat/ir/float_format.h"

namespace tirflat::codegen {

/// Float16 or bfloat16.
constexpr bool isHalf(DType type) {
  return type.bits == 16 && (type.code == TypeCode::Float || type.code == TypeCode::BFloat);
}
/// A number of which several share a byte.
constexpr bool isPacked(DType type) {
  return (type.isInteger() && type.bits < 8) || type.code == TypeCode::Float4E2M1FN;
}

/// The type of the C array that holds elements of `type`.
constexpr DType storageOf(DType type) { return isPacked(type) ? kUInt8 : type.element(); }
/// "i32", "f16": the end of a helper's name.
std::string suffixOf(DType type);

/// What stands before the functions of a file. It holds only what they have asked for.
class Prelude {
 public:
  explicit Prelude(Language language) : language_(language) {}

  /// `header` is a literal, such as "math.h".
  void include(std::string_view header) { headers_.insert(header); }
  /// The C type that holds a value. A vector of narrow lanes is held as 32-bit words.
  std::string_view type(DType type, SourceLoc loc = {});
  /// Defines one of the functions in helpers.cpp, for `type` if it is generic, and gives its name.
  std::string helper(std::string_view name, DType type = kVoid);
  /// Adds a definition, unless one of that name is there.
  void define(const std::string& name, std::string_view text);
  /// Declares a function that the user links in. False if it was declared differently before.
  bool declare(const std::string& name, const std::string& declaration);

  std::string text() const;

 private:
  std::string_view scalarType(DType type);
  std::string_view vectorType(DType type);

  Language language_;
  std::set<std::string_view> headers_;
  /// Nearly every statement asks for some of these.
  std::unordered_map<uint32_t, std::string_view> types_;
  std::unordered_set<std::string> defined_;
  std::unordered_map<std::string, std::string> declared_;
  std::string declarations_;
  std::string definitions_;
};

}  // namespace tirflat::codegen
