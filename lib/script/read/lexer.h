#pragma once

// Python's tokens, read on demand. There are no indent tokens: the reader asks for the indentation of the line.

#include <string_view>

#include "script/read/symbol.h"

namespace tirflat::script {

struct Token {
  Tok kind = Tok::End;
  /// For `AugmentedAssign`, its operator.
  Tok augmented = Tok::End;
  SourceLoc loc;
  union {
    Symbol* symbol = nullptr;
    uint64_t integer;
    /// For `Real` and `HugeInteger`.
    double real;
  };
  /// For `String`, its value.
  std::string_view string;
};

/// A copy of a lexer remembers its place.
class Lexer {
 public:
  /// Strings that had escapes are kept in `strings`. There is no token until the first `seek`.
  Lexer(const Source& source, SymbolTable& symbols, Arena& strings)
      : text_(source.text.c_str()), symbols_(&symbols), strings_(&strings) {}

  /// Reads from `begin`, which is the start of a line or of an expression, up to `end`.
  void seek(SourceLoc begin, SourceLoc end);
  void advance();

  const Token& token() const { return token_; }
  SourceLoc loc() const { return token_.loc; }
  bool at(Tok kind) const { return token_.kind == kind; }
  bool accept(Tok kind) {
    if (!at(kind)) return false;
    advance();
    return true;
  }
  void expect(Tok kind, std::string_view spelling) {
    if (!accept(kind)) unexpected(spelling);
  }
  Symbol* expectName();
  /// Passes the current name and `.int64(digits)`, if that follows it, and gives the digits. `T.int64(4)` is a third
  /// of a model's text.
  std::optional<Value> acceptInt64();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  /// The first character after the current token that is no blank.
  const char* peek() const;
  /// Whether the current token is a name, and `=` follows.
  bool atKeywordArgument() const;

  /// Of the current line, in columns. It is -1 at the end.
  int indent() const { return indent_; }
  SourceLoc lineStart() const { return locOf(lineStart_); }
  /// Treats the rest of the line as if it stood on a deeper line of its own, as in `if c: x = 1`.
  void indentRestOfLine() { indent_ = INT32_MAX; }
  /// The text from `begin` up to the current token.
  std::string_view textFrom(SourceLoc begin) const { return {text_ + begin.offset, text_ + token_.loc.offset}; }

 private:
  SourceLoc locOf(const char* p) const { return {static_cast<uint32_t>(p - text_)}; }
  void startLine();
  bool skipTrivia();
  void lexName();
  void lexNumber();
  void lexString(bool raw);
  void lexOperator();

  const char* text_;
  SymbolTable* symbols_;
  Arena* strings_;
  const char* cursor_ = nullptr;
  const char* end_ = nullptr;
  const char* lineStart_ = nullptr;
  int brackets_ = 0;
  SourceLoc outermostBracket_;
  int indent_ = 0;
  Token token_;
};

/// Moves `p` past the blanks that start a line, and gives their width.
int skipIndentation(const char*& p);
/// From an opening quote to just after the closing one. Null if the string is not closed.
const char* skipString(const char* quote);
bool isNameCharacter(char c);

}  // namespace tirflat::script
