#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tirflat::lsp {

/// Both count from 0, and a character is a unit of UTF-16.
struct Position {
  int64_t line = 0;
  int64_t character = 0;
};

/// Bytes of a text, up to but not including `end`.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// A text in UTF-8, whose lines end in "\n", "\r\n" or "\r".
class Lines {
 public:
  explicit Lines(std::string text);

  const std::string& text() const { return text_; }
  /// What lies past the end of a line or of the text means that end.
  uint32_t offsetOf(Position position) const;
  Position positionOf(uint32_t offset) const;
  /// Without its ending.
  std::string_view line(size_t number) const;
  size_t count() const { return starts_.size(); }

 private:
  std::string text_;
  std::vector<uint32_t> starts_ = {0};
  bool isAscii_ = true;
};

}  // namespace tirflat::lsp
