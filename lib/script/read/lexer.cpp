#include "script/read/lexer.h"

#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <string>

namespace tirflat::script {
namespace {

enum class ByteClass : uint8_t { Operator, Trivia, Quote, Separator, Open, Close, Digit, Letter };

struct ByteInfo {
  ByteClass kind = ByteClass::Operator;
  /// The token that the byte is when it stands alone.
  Tok token = Tok::End;
};

constexpr std::array<ByteInfo, 256> kBytes = [] {
  std::array<ByteInfo, 256> table{};
  for (int c = 0; c < 256; ++c) {
    if (c == '_' || c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z')) table[c].kind = ByteClass::Letter;
    if (c >= '0' && c <= '9') table[c].kind = ByteClass::Digit;
  }
  for (const char c : std::string_view(" \t\r\f\n#\\")) table[c].kind = ByteClass::Trivia;
  table['"'].kind = table['\''].kind = ByteClass::Quote;
  table['('] = {ByteClass::Open, Tok::LeftParen};
  table['['] = {ByteClass::Open, Tok::LeftBracket};
  table['{'] = {ByteClass::Open, Tok::LeftBrace};
  table[')'] = {ByteClass::Close, Tok::RightParen};
  table[']'] = {ByteClass::Close, Tok::RightBracket};
  table['}'] = {ByteClass::Close, Tok::RightBrace};
  table[','] = {ByteClass::Separator, Tok::Comma};
  table[':'] = {ByteClass::Separator, Tok::Colon};
  table[';'] = {ByteClass::Separator, Tok::Semicolon};
  table['~'] = {ByteClass::Separator, Tok::Tilde};
  table['.'].token = Tok::Dot;
  table['='].token = Tok::Assign;
  table['+'].token = Tok::Plus;
  table['-'].token = Tok::Minus;
  table['*'].token = Tok::Star;
  table['/'].token = Tok::Slash;
  table['%'].token = Tok::Percent;
  table['@'].token = Tok::At;
  table['&'].token = Tok::Ampersand;
  table['|'].token = Tok::Pipe;
  table['^'].token = Tok::Caret;
  table['<'].token = Tok::Less;
  table['>'].token = Tok::Greater;
  return table;
}();

ByteInfo infoOf(char c) { return kBytes[static_cast<unsigned char>(c)]; }
bool isDigit(char c) { return c >= '0' && c <= '9'; }

constexpr int kSafeDigits = 18;

/// Moves `p` past the digits. Their value is right if there are at most `kSafeDigits`.
uint64_t readDigits(const char*& p) {
  uint64_t value = 0;
  for (; isDigit(*p); ++p) value = value * 10 + static_cast<uint64_t>(*p - '0');
  return value;
}

const char* endOfLine(const char* p) { return p + std::strcspn(p, "\n"); }

Tok twoByteOperator(char first, char second) {
  if (second == '=') {
    switch (first) {
      case '=': return Tok::Equal;
      case '!': return Tok::NotEqual;
      case '<': return Tok::LessEqual;
      case '>': return Tok::GreaterEqual;
      default: return Tok::End;
    }
  }
  if (first != second) return first == '-' && second == '>' ? Tok::Arrow : Tok::End;
  switch (first) {
    case '/': return Tok::SlashSlash;
    case '*': return Tok::StarStar;
    case '<': return Tok::ShiftLeft;
    case '>': return Tok::ShiftRight;
    default: return Tok::End;
  }
}

void appendUtf8(std::string& out, uint32_t code) {
  const int continuations = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint8_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[continuations] | code >> 6 * continuations);
  for (int i = continuations - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

/// `\xHH` is one byte, since that is how TVM writes UTF-8.
std::string unescape(std::string_view text, SourceLoc loc) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  std::string out;
  const char* end = text.data() + text.size();
  for (const char* p = text.data(); p < end;) {
    if (*p != '\\') {
      out += *p++;
      continue;
    }
    const char letter = p[1];
    p += 2;
    uint32_t code = 0;
    if (const size_t simple = kLetters.find(letter); simple != std::string_view::npos) {
      out += kMeanings[simple];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
      if (end - p < digits || std::from_chars(p, p + digits, code, 16).ptr != p + digits || code > 0x10FFFF) {
        fail(loc, "the escape \\", letter, " needs ", digits, " hexadecimal digits that name a character");
      }
      p += digits;
      letter == 'x' ? out.push_back(static_cast<char>(code)) : appendUtf8(out, code);
    } else if (letter >= '0' && letter <= '7') {
      p = std::from_chars(p - 1, std::min(p + 2, end), code, 8).ptr;
      out += static_cast<char>(code);
    } else if (letter != '\n') {
      append(out, '\\', letter);
    }
  }
  return out;
}

/// Any number but a short decimal integer. False if it is malformed.
bool readNumber(std::string_view text, Token& token) {
  std::string withoutUnderscores;
  if (text.find('_') != std::string_view::npos) {
    withoutUnderscores = text;
    std::erase(withoutUnderscores, '_');
    text = withoutUnderscores;
  }
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  const int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
  const char* end = text.data() + text.size();
  const auto integer = std::from_chars(text.data() + (base == 10 ? 0 : 2), end, token.integer, base);
  token.kind = Tok::Integer;
  if (integer.ptr == end && integer.ec == std::errc()) return true;
  token.kind = integer.ptr == end ? Tok::HugeInteger : Tok::Real;
  const auto real = std::from_chars(text.data(), end, token.real);
  if (real.ec == std::errc::result_out_of_range) token.real = std::strtod(std::string(text).c_str(), nullptr);
  return real.ptr == end;
}

}  // namespace

Tok keywordNamed(std::string_view name) {
  struct Keyword {
    std::string_view text;
    Tok token = Tok::OtherKeyword;
  };
  // clang-format off
  static constexpr Keyword kKeywords[] = {
      {"and", Tok::And}, {"as", Tok::As}, {"assert", Tok::Assert}, {"break", Tok::Break}, {"class", Tok::Class},
      {"continue", Tok::Continue}, {"def", Tok::Def}, {"elif", Tok::Elif}, {"else", Tok::Else}, {"False", Tok::False},
      {"for", Tok::For}, {"from", Tok::From}, {"if", Tok::If}, {"import", Tok::Import}, {"in", Tok::In},
      {"lambda", Tok::Lambda}, {"None", Tok::None}, {"not", Tok::Not}, {"or", Tok::Or}, {"pass", Tok::Pass},
      {"return", Tok::Return}, {"True", Tok::True}, {"while", Tok::While}, {"with", Tok::With},
      {"async"}, {"await"}, {"del"}, {"except"}, {"finally"}, {"global"}, {"is"}, {"nonlocal"}, {"raise"}, {"try"},
      {"yield"},
  };
  // clang-format on
  if (name.size() < 2 || name.size() > 8 || name.back() < 'a') return Tok::Name;
  for (const Keyword& keyword : kKeywords) {
    if (keyword.text[0] == name[0] && keyword.text == name) return keyword.token;
  }
  return Tok::Name;
}

bool isNameCharacter(char c) { return infoOf(c).kind >= ByteClass::Digit; }

int skipIndentation(const char*& p) {
  int width = 0;
  for (;; ++p) {
    const char* first = p;
    p += std::strspn(p, " ");
    width += static_cast<int>(p - first);
    if (*p == '\t') {
      width = std::min(width / 8 * 8 + 8, 1 << 28);
    } else if (*p != '\r' && *p != '\f') {
      return width;
    }
  }
}

const char* skipString(const char* quote) {
  const char mark = *quote;
  const bool triple = quote[1] == mark && quote[2] == mark;
  for (const char* p = quote + (triple ? 3 : 1); *p != '\0'; ++p) {
    if (*p == mark) {
      if (!triple) return p + 1;
      if (p[1] == mark && p[2] == mark) return p + 3;
    } else if (*p == '\\' && p[1] != '\0') {
      ++p;
    } else if (*p == '\n' && !triple) {
      break;
    }
  }
  return nullptr;
}

void Lexer::seek(SourceLoc begin, SourceLoc end) {
  cursor_ = text_ + begin.offset;
  end_ = text_ + end.offset;
  brackets_ = 0;
  token_.kind = Tok::Newline;
  advance();
}

void Lexer::advance() {
  if (token_.kind == Tok::Newline) startLine();
  if (*cursor_ == ' ') ++cursor_;
  if (infoOf(*cursor_).kind == ByteClass::Trivia && !skipTrivia()) return;
  if (cursor_ >= end_) {
    token_.kind = Tok::End;
    token_.loc = locOf(end_);
    indent_ = -1;
    return;
  }
  token_.loc = locOf(cursor_);
  const ByteInfo info = infoOf(*cursor_);
  switch (info.kind) {
    case ByteClass::Letter: return lexName();
    case ByteClass::Digit: return lexNumber();
    case ByteClass::Quote: return lexString(false);
    case ByteClass::Operator:
    case ByteClass::Trivia: return lexOperator();
    case ByteClass::Open:
      if (brackets_++ == 0) outermostBracket_ = token_.loc;
      break;
    case ByteClass::Close: --brackets_; break;
    case ByteClass::Separator: break;
  }
  token_.kind = info.token;
  ++cursor_;
}

/// Passes the lines that hold no code.
void Lexer::startLine() {
  const char* p = cursor_;
  while (p < end_) {
    lineStart_ = p;
    indent_ = skipIndentation(p);
    if (*p == '#') p = endOfLine(p);
    if (*p != '\n') break;
    ++p;
  }
  cursor_ = p;
}

/// False if it stopped at the end of a logical line, which is then the token.
bool Lexer::skipTrivia() {
  while (cursor_ < end_ && infoOf(*cursor_).kind == ByteClass::Trivia) {
    if (*cursor_ == '#') {
      cursor_ = endOfLine(cursor_);
    } else if (*cursor_ == '\n' && brackets_ <= 0) {
      token_.kind = Tok::Newline;
      token_.loc = locOf(cursor_++);
      return false;
    } else if (*cursor_ == '\\') {
      const char* p = cursor_ + 1;
      skipIndentation(p);
      if (*p != '\n') break;
      cursor_ = p + 1;
    } else {
      ++cursor_;
    }
  }
  return true;
}

void Lexer::lexName() {
  const char* p = cursor_;
  uint32_t hash = 0;
  do {
    hash = extendHash(hash, *p++);
  } while (isNameCharacter(*p));
  const std::string_view text(cursor_, p);
  cursor_ = p;
  if (infoOf(*p).kind == ByteClass::Quote && text.size() == 1 && p < end_) {
    const char prefix = static_cast<char>(text[0] | 0x20);
    if (prefix == 'f') fail(loc(), "an f-string would have to be executed; ", kPrintFromTvm);
    if (prefix == 'r' || prefix == 'u' || prefix == 'b') return lexString(prefix == 'r');
  }
  token_.symbol = symbols_->intern(text, hash);
  token_.kind = token_.symbol->token;
}

void Lexer::lexNumber() {
  const char* first = cursor_;
  const char* p = first;
  token_.kind = Tok::Integer;
  token_.integer = readDigits(p);
  if (isNameCharacter(*p) || *p == '.' || p - first > kSafeDigits) {
    const bool decimal = (first[1] | 0x20) != 'x';
    while (isNameCharacter(*p) || *p == '.' || ((*p == '+' || *p == '-') && decimal && (p[-1] | 0x20) == 'e')) ++p;
    if (!readNumber({first, p}, token_)) fail(loc(), "malformed number");
  }
  cursor_ = p;
}

void Lexer::lexString(bool raw) {
  const char* after = skipString(cursor_);
  if (!after || after > end_) fail(loc(), "this string is never closed");
  const int quotes = after - cursor_ >= 6 && cursor_[1] == *cursor_ ? 3 : 1;
  token_.kind = Tok::String;
  token_.string = {cursor_ + quotes, after - quotes};
  if (!raw && token_.string.find('\\') != std::string_view::npos) {
    token_.string = strings_->copy(unescape(token_.string, loc()));
  }
  cursor_ = after;
}

void Lexer::lexOperator() {
  const char first = cursor_[0];
  Tok kind = infoOf(first).token;
  if (first == '.') {
    if (isDigit(cursor_[1])) return lexNumber();
    const bool ellipsis = cursor_[1] == '.' && cursor_[2] == '.';
    token_.kind = ellipsis ? Tok::Ellipsis : Tok::Dot;
    cursor_ += ellipsis ? 3 : 1;
    return;
  }
  if (const Tok pair = twoByteOperator(first, cursor_[1]); pair != Tok::End) {
    kind = pair;
    ++cursor_;
  }
  if (kind == Tok::End) {
    if (first > ' ' && first < 0x7F) fail(loc(), "unexpected character '", first, "'");
    fail(loc(), "unexpected control character (byte ", int{first}, "); the input must be text");
  }
  if (*++cursor_ == '=' && kind >= Tok::Plus && kind <= Tok::Caret) {
    token_.augmented = kind;
    kind = Tok::AugmentedAssign;
    ++cursor_;
  }
  token_.kind = kind;
}

std::optional<Value> Lexer::acceptInt64() {
  constexpr std::string_view kStart = ".int64(";
  if (end_ - cursor_ <= std::ssize(kStart) || std::memcmp(cursor_, kStart.data(), kStart.size()) != 0)
    return std::nullopt;
  const char* first = cursor_ + kStart.size();
  const char* p = first;
  const uint64_t value = readDigits(p);
  if (p == first || *p != ')' || p - first > kSafeDigits || p >= end_) return std::nullopt;
  cursor_ = p + 1;
  advance();
  return Value::ofInteger(static_cast<int64_t>(value), locOf(first));
}

Symbol* Lexer::expectName() {
  if (!at(Tok::Name)) unexpected("a name");
  Symbol* symbol = token_.symbol;
  advance();
  return symbol;
}

void Lexer::unexpected(std::string_view wanted) const {
  constexpr size_t kLongestShown = 40;
  if (at(Tok::End) && *end_ == '\0') fail(loc(), "expected ", wanted, ", but the file ends here");
  if (at(Tok::End) && brackets_ > 0) fail(outermostBracket_, "this bracket is never closed");
  if (at(Tok::End)) fail(loc(), "expected ", wanted, " before this");
  if (at(Tok::Newline)) fail(loc(), "expected ", wanted, " before the end of the line");
  const std::string_view spelling = std::string_view(text_ + loc().offset, cursor_).substr(0, kLongestShown);
  Diagnostic error{Severity::Error, loc(),
                   concat("expected ", wanted, ", found ", at(Tok::String) ? "a string" : concat("'", spelling, "'"))};
  if (brackets_ > 0 && textFrom(outermostBracket_).find('\n') != std::string_view::npos) {
    error.note(outermostBracket_, "the line goes on, since this bracket is still open");
  }
  throw InputError(error);
}

const char* Lexer::peek() const {
  const char* p = cursor_;
  while (*p == ' ' || *p == '\t') ++p;
  return p;
}

bool Lexer::atKeywordArgument() const {
  if (!at(Tok::Name)) return false;
  const char* next = peek();
  return next[0] == '=' && next[1] != '=';
}

}  // namespace tirflat::script
