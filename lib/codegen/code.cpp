#include "codegen/code.h"

#include <algorithm>

namespace tirflat::codegen {
namespace {

Precedence precedenceOf(std::string_view op) {
  switch (op[0]) {
    case '+':
    case '-': return Precedence::Sum;
    case '*':
    case '/':
    case '%': return Precedence::Product;
    case '&': return op.size() == 2 ? Precedence::And : Precedence::Bitwise;
    case '|': return op.size() == 2 ? Precedence::Or : Precedence::Bitwise;
    default: return op == "<<" || op == ">>" || op == "^" ? Precedence::Bitwise : Precedence::Comparison;
  }
}

/// The loosest right operand that needs no brackets.
Precedence operandLimit(Precedence op) {
  switch (op) {
    case Precedence::Sum: return Precedence::Product;
    case Precedence::Comparison: return Precedence::Sum;
    case Precedence::And:
    case Precedence::Or: return Precedence::Comparison;
    default: return Precedence::Prefix;
  }
}

void bracketFrom(std::string& text, size_t start) { text.insert(start, 1, '(') += ')'; }

}  // namespace

std::string bracketed(Code code, Precedence loosest) {
  if (code.precedence > loosest) bracketFrom(code.text, 0);
  return std::move(code.text);
}

Code prefix(std::string_view op, Code operand) {
  const bool wouldFuse = op == "-" && operand.text[0] == '-';
  std::string text = bracketed(std::move(operand), wouldFuse ? Precedence::Primary : Precedence::Prefix);
  return {std::move(text.insert(0, op)), Precedence::Prefix};
}

Code castTo(std::string_view type, Code operand) { return prefix(concat('(', type, ')'), std::move(operand)); }

Precedence appendInfix(std::string& out, size_t start, Precedence left, std::string_view op,
                       FunctionRef<Precedence()> appendRight) {
  const Precedence own = precedenceOf(op);
  const Precedence limit = operandLimit(own);
  const bool chains = left == own && own != Precedence::Bitwise && own != Precedence::Comparison;
  const bool negated = out[start] == '!' && (own == Precedence::Bitwise || own == Precedence::Comparison);
  if (left > (negated ? Precedence::Primary : chains ? own : limit)) bracketFrom(out, start);
  const char spaced[] = {' ', op[0], op.size() > 1 ? op[1] : ' ', ' '};
  const size_t right = out.append(spaced, op.size() + 2).size();
  if (appendRight() > limit) bracketFrom(out, right);
  return own;
}

Code infix(Code left, std::string_view op, const Code& right) {
  left.precedence =
      appendInfix(left.text, 0, left.precedence, op, [&] { return left.text += right.text, right.precedence; });
  return left;
}

Code conditional(Code condition, Code ifTrue, const Code& ifFalse) {
  return {concat(bracketed(std::move(condition), Precedence::Or), " ? ", bracketed(std::move(ifTrue), Precedence::Or),
                 " : ", ifFalse),
          Precedence::Conditional};
}

Code subscript(Code array, const Code& index) {
  std::string text = bracketed(std::move(array), Precedence::Primary);
  text.reserve(text.size() + index.text.size() + 3);
  append(text, '[', index, ']');
  return {std::move(text)};
}

std::string joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) append(text, text.empty() ? "" : ", ", item);
  return text;
}

std::string declarator(std::string_view name, const std::vector<std::string>& parameters) {
  constexpr size_t kLongestHead = 104;
  constexpr size_t kLongestLine = 116;
  const std::string list = joined(parameters);
  if (name.size() + list.size() <= kLongestHead) return concat(name, '(', list.empty() ? "void" : list, ')');
  std::string text = concat(name, '(');
  size_t column = kLongestLine;
  for (const std::string& parameter : parameters) {
    const bool wraps = column + parameter.size() + 2 > kLongestLine;
    append(text, wraps ? "\n    " : " ", parameter, ',');
    column = (wraps ? 3 : column) + parameter.size() + 2;
  }
  if (parameters.empty()) return text += "void)";
  text.back() = ')';
  return text;
}

std::string quoted(std::string_view text) {
  std::string out = "\"";
  out.reserve(text.size() + 2);
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool startsTrigraph = c == '?' && out.back() == '?';
    if (c == '"' || c == '\\' || startsTrigraph) {
      append(out, '\\', c);
    } else if (c == '\n') {
      out += "\\n";
    } else if (byte < ' ' || byte > '~') {
      append(out, '\\', byte >> 6, byte >> 3 & 7, byte & 7);
    } else {
      out += c;
    }
  }
  return out += '"';
}

void Writer::markOrigin() { text_ += originMark(origin); }

void Writer::close() {
  --depth_;
  line('}');
}

void Writer::insertLine(Mark at, std::string_view text) {
  insertions_.emplace_back(at.offset, concat(std::string(at.indent, ' '), originMark(origin), text, '\n'));
}

void Writer::insertAtLineStart(Mark at, std::string_view text) {
  insertions_.emplace_back(at.offset + at.indent, text);
}

void Writer::finish(std::string& out) {
  std::ranges::stable_sort(insertions_, {}, &std::pair<size_t, std::string>::first);
  size_t copied = 0;
  for (const auto& [offset, text] : insertions_) {
    out.append(text_, copied, offset - copied) += text;
    copied = offset;
  }
  out.append(text_, copied);
}

void Writer::finishFunction(std::string_view head, std::string& out) {
  const std::string mark = originMark(origin);
  for (size_t at = 0, end = 0; end != head.npos; at = end + 1) {
    end = head.find('\n', at);
    append(out, '\n', mark, head.substr(at, end - at));
  }
  append(out, " {\n");
  finish(out);
  append(out, mark, "}\n");
}

}  // namespace tirflat::codegen
