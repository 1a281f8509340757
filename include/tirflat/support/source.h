#pragma once

#include <string>

namespace tirflat {

/// A text that messages point into. `text` is UTF-8, and `std::string` keeps a NUL after it for the lexer.
struct Source {
  std::string name;
  std::string text;
  /// The number that messages give the first line. It is above 1 for a part of a split file.
  int firstLine = 1;
};

}  // namespace tirflat
