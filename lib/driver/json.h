#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tirflat/support/diagnostic.h"

namespace tirflat {

/// A JSON value that remembers where it was read, so that a message can point at it.
struct Json {
  enum class Kind : uint8_t { Null, Boolean, Integer, Real, String, Array, Object };

  Kind kind = Kind::Null;
  /// A string's contents, or how any other scalar is written.
  std::string text;
  /// A Boolean is 0 or 1.
  int64_t integer = 0;
  /// The elements of an array, or the members of an object, in order.
  std::vector<Json> items;
  SourceLoc loc;
  /// For a member of an object.
  std::string key;
  SourceLoc keyLoc;

  static Json boolean(bool value);
  static Json number(int64_t value);
  static Json string(std::string_view value);
  static Json array();
  static Json object();
  Json& add(std::string_view key, Json value);
};

/// Allows comments and a byte-order mark. Throws a located `InputError`.
Json parseJson(std::string_view text);

enum class JsonLayout : uint8_t { OneLine, Indented };
/// Ends with a newline.
std::string printJson(const Json& value, JsonLayout layout);

}  // namespace tirflat
