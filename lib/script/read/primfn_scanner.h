#pragma once

// The characters of the `primfn` text. Unlike in Python, a name may hold dots, and only a line's end ends a statement.

#include <algorithm>
#include <cstring>

#include "script/read/lexer.h"

namespace tirflat::script {

/// It always stands at the next token of its line, or at the end of the line.
class PrimfnScanner {
 public:
  PrimfnScanner(const Source& source, SourceLoc start) : text_(source.text.c_str()), p_(text_ + start.offset) {
    skipLines();
  }

  SourceLoc loc() const { return {static_cast<uint32_t>(p_ - text_)}; }
  const char* here() const { return p_; }
  bool atEnd() const { return *p_ == '\0'; }
  bool at(std::string_view start) const { return std::strncmp(p_, start.data(), start.size()) == 0; }

  bool accept(std::string_view start) {
    if (!at(start)) return false;
    take(start.size());
    return true;
  }
  void expect(std::string_view start) {
    if (!accept(start)) unexpected(concat("'", start, "'"));
  }
  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail(loc(), "expected ", wanted,
         atEnd()    ? ", but the file ends here"
         : at("\n") ? " before the end of the line"
                    : "");
  }

  std::string_view take(size_t length) {
    const std::string_view token(p_, length);
    for (p_ += length; *p_ == ' ' || *p_ == '\t';) ++p_;
    if (at("//")) p_ += std::strcspn(p_, "\n");
    return token;
  }

  /// Empty if no name or number stands here.
  std::string_view peekWord() const {
    const bool isNumber = (*p_ >= '0' && *p_ <= '9') || *p_ == '-';
    const char* end = p_ + (*p_ == '-');
    while (isNameCharacter(*end) || *end == '.' || (isNumber && end[-1] == 'e' && (*end == '+' || *end == '-'))) ++end;
    return {p_, end};
  }
  std::string_view word() {
    if (peekWord().empty()) unexpected("a name");
    return take(peekWord().size());
  }

  /// Without its quotes.
  std::string_view string() {
    const char* end = at("\"") || at("'") ? skipString(p_) : nullptr;
    if (!end) unexpected("a string that ends on its line");
    const std::string_view quoted = take(end - p_);
    return quoted.substr(1, quoted.size() - 2);
  }

  /// Goes on to the next token on any line, past comments and `#[version = ...]`.
  void skipLines() {
    for (take(0); at("\n") || at("/*") || (at("#") && !at(kMetadata));) {
      const char* close = at("/*") ? std::strstr(p_, "*/") : nullptr;
      take(close ? close + 2 - p_ : std::max<size_t>(std::strcspn(p_, "\n"), 1));
    }
  }

  /// How many more parentheses open than close, from here to the end of the line.
  int openParentheses() const {
    int balance = 0;
    for (const char* p = p_; *p != '\n' && *p != '\0' && std::strncmp(p, "//", 2) != 0;) {
      balance += (*p == '(') - (*p == ')');
      const char* after = *p == '"' ? skipString(p) : nullptr;
      p = after ? after : p + 1;
    }
    return balance;
  }

  static constexpr std::string_view kMetadata = "#[metadata]";

 private:
  const char* text_;
  const char* p_;
};

}  // namespace tirflat::script
