#pragma once

// Pieces of C and C++ text: expressions that know when they need brackets, and indented lines.

#include <string>
#include <utility>
#include <vector>

#include "tirflat/support/function_ref.h"
#include "tirflat/support/origins.h"

namespace tirflat::codegen {

/// From the tightest binding to the loosest. The bitwise operators and shifts share a level, and bracket each other.
enum class Precedence : uint8_t { Primary, Prefix, Product, Sum, Bitwise, Comparison, And, Or, Conditional };

/// Of a call or an index. Reserving it spares a string several steps of growth.
inline constexpr size_t kUsualLength = 127;

struct Code {
  std::string text;
  Precedence precedence = Precedence::Primary;
};
inline void appendTo(std::string& out, const Code& code) { out += code.text; }

/// The text, in brackets if it binds more loosely than `loosest`.
std::string bracketed(Code code, Precedence loosest);
Code prefix(std::string_view op, Code operand);
Code castTo(std::string_view type, Code operand);
/// Adds the brackets that the grammar needs, and those that `-Wparentheses` asks for.
Code infix(Code left, std::string_view op, const Code& right);
/// The same in place, for the long sums of indices: the left side is in `out` from `start` on, and `appendRight` gives
/// the precedence of what it appends.
Precedence appendInfix(std::string& out, size_t start, Precedence left, std::string_view op,
                       FunctionRef<Precedence()> appendRight);
Code conditional(Code condition, Code ifTrue, const Code& ifFalse);
Code subscript(Code array, const Code& index);

template <class... Args>
Code callTo(std::string_view function, const Args&... args) {
  std::string text;
  text.reserve(kUsualLength);
  append(text, function, '(');
  std::string_view separator;
  (append(text, std::exchange(separator, ", "), args), ...);
  return {std::move(text += ')')};
}

std::string joined(const std::vector<std::string>& items);
/// "name(parameters)", over several lines if it is long.
std::string declarator(std::string_view name, const std::vector<std::string>& parameters);
/// A string literal of printable ASCII, which is also safe at the end of a `//` comment.
std::string quoted(std::string_view text);

class Writer {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    lastLine_ = mark();
    text_.append(indent(), ' ');
    if (origin.known()) [[unlikely]]
      markOrigin();
    append(text_, parts..., '\n');
  }
  /// A line that ends in an opening brace.
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., " {");
    ++depth_;
  }
  /// Closes one brace and opens the next on the same line.
  template <class... Parts>
  void reopen(const Parts&... parts) {
    --depth_;
    open("} ", parts...);
  }
  void close();
  /// A line that is not indented.
  void directive(std::string_view text) { append(text_, text, '\n'); }

  /// The start of the next line.
  struct Mark {
    size_t offset = 0;
    size_t indent = 0;
  };
  Mark mark() const { return {text_.size(), indent()}; }
  Mark lastLine() const { return lastLine_; }
  // For what turns out later to be needed.
  void insertLine(Mark at, std::string_view text);
  void insertAtLineStart(Mark at, std::string_view text);

  /// Appends the lines.
  void finish(std::string& out);
  /// Appends the definition of a function with this body.
  void finishFunction(std::string_view head, std::string& out);

  /// Of the lines that are being written. It stays unknown unless origins are marked.
  SourceLoc origin;

 private:
  size_t indent() const { return 2 * depth_; }
  void markOrigin();

  std::string text_;
  Mark lastLine_;
  /// What is written is the body of a function.
  size_t depth_ = 1;
  std::vector<std::pair<size_t, std::string>> insertions_;
};

}  // namespace tirflat::codegen
