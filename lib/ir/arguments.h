#pragma once

// Takes one argument of an intrinsic, or says what it must be.

#include <charconv>

#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {

[[noreturn]] inline void refuse(const Call& call, std::string_view argument, std::string_view need) {
  fail(call.loc, argument, " of T.", call.name, " must be ", need);
}

inline Expr pointerAt(const Call& call, size_t i, std::string_view what) {
  if (!call.args[i]->type.isHandle() || call.args[i]->as<StringImm>()) refuse(call, what, "a pointer");
  return call.args[i];
}

inline Expr integerAt(const Call& call, size_t i, std::string_view what) {
  if (!call.args[i]->type.isInteger() || !call.args[i]->type.isScalar()) refuse(call, what, "an integer");
  return call.args[i];
}

inline int literalAt(const Call& call, size_t i, std::string_view what, int least, int most) {
  const auto value = literalValue(call.args[i]);
  if (!value || *value < least || *value > most) refuse(call, what, concat("a literal from ", least, " to ", most));
  return static_cast<int>(*value);
}

inline std::string_view stringAt(const Call& call, size_t i, std::string_view what) {
  const auto* text = call.args[i]->as<StringImm>();
  if (!text) refuse(call, what, "a string");
  return text->value;
}

/// Reads "m16n8k16".
inline MmaShape ptxShapeAt(const Call& call, size_t i) {
  std::string_view rest = stringAt(call, i, "the shape");
  const auto sizeAfter = [&](char letter) {
    int size = 0;
    if (!rest.starts_with(letter)) return size;
    rest.remove_prefix(std::from_chars(rest.data() + 1, rest.data() + rest.size(), size).ptr - rest.data());
    return size;
  };
  const MmaShape shape{sizeAfter('m'), sizeAfter('n'), sizeAfter('k')};
  if (shape.m <= 0 || shape.n <= 0 || shape.k <= 0 || !rest.empty()) refuse(call, "the shape", "like \"m16n8k16\"");
  return shape;
}

}  // namespace tirflat
