// Telling what a text is: which dialect, or why it is none.

#include <cstring>

#include "script/read/primfn.h"

namespace tirflat::script {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }

/// Whether no `#` stands before `place` on its line.
bool isCode(std::string_view text, size_t place) {
  const size_t mark = text.find_last_of("#\n", place);
  return mark == kNowhere || text[mark] == '\n';
}

bool codeContains(std::string_view text, std::string_view part) {
  while (const void* hit = memmem(text.data(), text.size(), part.data(), part.size())) {
    const auto place = static_cast<size_t>(static_cast<const char*>(hit) - text.data());
    if (isCode(text, place)) return true;
    text.remove_prefix(std::min(text.find('\n', place), text.size()));
  }
  return false;
}

bool codeContainsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (codeContains(text, part)) return true;
  }
  return false;
}

/// A line `x: T.int32` that is not the last parameter of a wrapped signature.
bool declaresBareScalar(std::string_view text) {
  for (size_t place = 0; (place = text.find(": T.", place)) != kNowhere; ++place) {
    const char* after = text.data() + place + 4;
    while (isNameCharacter(*after)) ++after;
    skipIndentation(after);
    if (*after != '\n') continue;
    skipIndentation(++after);
    if (*after != ')' && isCode(text, place)) return true;
  }
  return false;
}

/// What stands before the first decorator.
std::string_view headerOf(std::string_view text) {
  for (size_t at = 0; (at = text.find('@', at)) != kNowhere; ++at) {
    const size_t before = text.find_last_not_of(" \t", at == 0 ? 0 : at - 1);
    if (at == 0 || before == kNowhere || text[before] == '\n') return text.substr(0, at);
  }
  return text;
}

}  // namespace

Dialect guessDialect(std::string_view text) {
  const std::string_view header = headerOf(text);
  if (contains(header, "tirx.layout import")) return Dialect::Tirx;
  const bool importsTirx =
      contains(header, "import tirx") || contains(header, " tirx as ") || contains(header, "script.tirx");
  if (!importsTirx && contains(header, "import tir as")) return Dialect::Classic;
  if (codeContainsAny(text, {"s_tir=", ".let[", ".let =", "layout=", ".alloc_shared(", ".alloc_local(", ".attr({",
                             ".alloc_scalar(", ".local_scalar(", ".shared_scalar(", ".decl_scalar(", ".device_entry(",
                             ".cta_id(", ".hint(", ".view("}) ||
      declaresBareScalar(text)) {
    return Dialect::Tirx;
  }
  return importsTirx || codeContainsAny(text, {".sblock", "\"tirx.", "'tirx.", ", (\"RuntimeError\", ["})
             ? Dialect::EarlyTirx
             : Dialect::Classic;
}

bool hasMutableScalars(std::string_view text, Dialect dialect) {
  // Typed by a person, 0.24 cannot be told from what came later, and nobody assigns a name again to hide it.
  if (dialect == Dialect::EarlyTirx) return !contains(headerOf(text), "# from tvm.script import tirx");
  return dialect == Dialect::Tirx;
}

void explainUnreadable(const Source& source, Diagnostic& error) {
  constexpr size_t kOpeningBytes = 4096;
  const std::string_view text = source.text;
  const std::string_view opening = text.substr(0, kOpeningBytes);
  constexpr std::string_view kUnreadable[] = {"primfn(", "PrimFunc([", "produce ", "// attr ["};
  for (const std::string_view sign : isPrimfnText(source) ? std::span<const std::string_view>() : kUnreadable) {
    if (!contains(opening, sign) || !isCode(opening, opening.find(sign)) || contains(opening, "prim_func")) continue;
    error = {Severity::Error,
             {static_cast<uint32_t>(opening.find(sign))},
             sign == kUnreadable[0]
                 ? "remove what stands before this primfn, or make it a comment"
                 : "this is the text of TVM 0.6, or of repr(), which lacks the shapes and types of the parameters; "
                   "print the module with mod.script() instead"};
    return;
  }
  const size_t lastCode = text.find_last_not_of(" \t\n");
  if (lastCode == kNowhere || !error.loc.known() || contains(error.message, "holds no")) return;
  const size_t lineStart = text.substr(0, error.loc.offset).rfind('\n') + 1;
  const std::string_view line = text.substr(lineStart, text.find('\n', lineStart) - lineStart);
  if (codeContainsAny(line, {"\u00A0", "\u200B", "\u2018", "\u2019", "\u201C", "\u201D"})) {
    error.message += "; this line has a curly quote or a special space, as text from a web page or a document may";
  }
  const bool atEnd = error.loc.offset > lastCode;
  const bool onUnfinishedLine = text.find('\n', error.loc.offset) == kNowhere;
  if (atEnd) error.loc.offset = static_cast<uint32_t>(lastCode + 1);
  if (atEnd || onUnfinishedLine ||
      (contains(error.message, "never closed") && text.find('\n', error.loc.offset) >= lastCode)) {
    error.message += "; if the dump was cut short, write all of mod.script() to a file and read that";
  }
}

}  // namespace tirflat::script
