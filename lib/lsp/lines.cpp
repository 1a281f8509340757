#include "lsp/lines.h"

#include <algorithm>

namespace tirflat::lsp {
namespace {

/// The units of the character that this byte starts.
int unitsOf(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte >= 0xF0 ? 2 : (byte & 0xC0) == 0x80 ? 0 : 1;
}

}  // namespace

Lines::Lines(std::string text) : text_(std::move(text)) {
  for (const char* p = text_.c_str(); p != text_.c_str() + text_.size(); ++p) {
    isAscii_ &= (*p & 0x80) == 0;
    if (*p == '\n' || (*p == '\r' && p[1] != '\n')) starts_.push_back(static_cast<uint32_t>(p + 1 - text_.c_str()));
  }
}

std::string_view Lines::line(size_t number) const {
  const std::string_view rest = std::string_view(text_).substr(starts_[number]);
  return rest.substr(0, rest.find_first_of("\r\n"));
}

uint32_t Lines::offsetOf(Position position) const {
  if (position.line < 0) return 0;
  if (position.line >= std::ssize(starts_)) return static_cast<uint32_t>(text_.size());
  uint32_t offset = starts_[position.line];
  for (const char c : line(position.line)) {
    if (position.character < unitsOf(c)) break;
    position.character -= unitsOf(c);
    ++offset;
  }
  return offset;
}

Position Lines::positionOf(uint32_t offset) const {
  const auto start = std::ranges::upper_bound(starts_, offset) - 1;
  const std::string_view before = std::string_view(text_).substr(*start, offset - *start);
  Position position{start - starts_.begin(), isAscii_ ? std::ssize(before) : 0};
  for (const char c : isAscii_ ? "" : before) position.character += unitsOf(c);
  return position;
}

}  // namespace tirflat::lsp
