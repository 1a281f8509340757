#include "driver/reporter.h"

#include <algorithm>
#include <cstdlib>

#include "driver/json.h"

namespace tirflat {
namespace {

/// How much of a long line is shown on each side of the caret.
constexpr size_t kContextBytes = 80;
constexpr size_t kMaxTokenBytes = 160;
constexpr size_t kMaxMessageBytes = 2000;

constexpr std::string_view kBold = "\033[1m";
constexpr std::string_view kGreen = "\033[1;32m";
constexpr std::string_view kPlain = "\033[0m";

std::string_view colorOf(Severity severity) {
  constexpr std::string_view kColors[] = {"\033[1;31m", "\033[1;35m", "\033[1;34m", "\033[1;36m"};
  return kColors[static_cast<size_t>(severity)];
}

bool continuesCharacter(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

int countCharacters(std::string_view text) {
  return static_cast<int>(std::count_if(text.begin(), text.end(), [](char c) { return !continuesCharacter(c); }));
}

/// The length of the well-formed, printable UTF-8 character that `text` starts with, or 0.
size_t printableLength(std::string_view text) {
  if (text[0] >= ' ' && text[0] <= '~') return 1;
  const bool isControl = text >= "\xC2\x80" && text < "\xC2\xA0";
  return isControl ? 0 : utf8Length(text);
}

size_t characterStart(std::string_view text, size_t at) {
  for (int i = 0; i < 3 && at > 0 && at < text.size() && continuesCharacter(text[at]); ++i) --at;
  return at;
}

void appendClipped(std::string& out, std::string_view text, size_t most) {
  if (text.size() <= most) {
    out += text;
    return;
  }
  append(out, text.substr(0, characterStart(text, most / 2)), "...",
         text.substr(characterStart(text, text.size() - most / 4)));
}

/// The line of `offset`, clipped and cut in two there.
struct Excerpt {
  std::string before;
  std::string after;
};

Excerpt excerptAt(std::string_view text, size_t offset) {
  const size_t first = characterStart(text, offset - std::min(offset, 2 * kContextBytes));
  std::string_view before = text.substr(first, offset - first);
  const size_t newline = before.rfind('\n');
  const bool clipsBefore = newline == std::string_view::npos && first > 0;
  before.remove_prefix(clipsBefore ? characterStart(before, kContextBytes) : newline + 1);

  std::string_view after = text.substr(offset, 2 * kContextBytes);
  const size_t end = after.find_first_of("\r\n");
  const bool clipsAfter = end == std::string_view::npos && offset + after.size() < text.size();
  after = after.substr(0, clipsAfter ? characterStart(after, kContextBytes) : end);
  return {concat(clipsBefore ? "..." : "", printable(before)), concat(printable(after), clipsAfter ? "..." : "")};
}

/// Blanks as wide as `text`, whatever the terminal's tab stops are.
std::string blanksUnder(std::string_view text) {
  std::string blanks;
  for (const char c : text) {
    if (!continuesCharacter(c)) blanks += c == '\t' ? '\t' : ' ';
  }
  return blanks;
}

bool wantsColor(std::string_view choice, const Console& console) {
  if (choice != "auto") return choice == "always";
  const char* noColor = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return !(noColor && *noColor) && !(terminal && std::string_view(terminal) == "dumb") && console.errorIsTerminal();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = printableLength(text);
    out += length > 0 ? text.substr(0, length) : text[0] == '\t' ? "\t" : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

std::string_view nameOf(Severity severity) {
  constexpr std::string_view kNames[] = {"error", "warning", "remark", "note"};
  return kNames[static_cast<size_t>(severity)];
}

std::string clipMessage(std::string_view message) {
  std::string words;
  while (!message.empty()) {
    const size_t length = std::min(message.find(' '), message.size() - 1) + 1;
    appendClipped(words, message.substr(0, length), kMaxTokenBytes);
    message.remove_prefix(length);
  }
  std::string clipped;
  appendClipped(clipped, words, kMaxMessageBytes);
  return clipped;
}

std::string shownText(const Diagnostic& diagnostic) {
  const bool staysWhole = diagnostic.severity == Severity::Note && !diagnostic.loc.known();
  return staysWhole ? diagnostic.message : clipMessage(diagnostic.message);
}

Position LineFinder::find(SourceLoc loc) {
  const std::string_view text = source_.text;
  const size_t offset = std::min<size_t>(loc.offset, text.size());
  while (lineStarts_.back() <= offset && lineStarts_.back() <= text.size()) {
    lineStarts_.push_back(static_cast<uint32_t>(std::min(text.find('\n', lineStarts_.back()), text.size()) + 1));
  }
  const auto line = std::upper_bound(lineStarts_.begin(), lineStarts_.end(), offset) - 1;
  return {source_.firstLine + static_cast<int>(line - lineStarts_.begin()),
          1 + countCharacters(text.substr(*line, offset - *line))};
}

Reporter::Reporter(const CommonOptions& options, Console& console) : options_(options), console_(console) {}

void Reporter::report(const Source& source, std::span<const Diagnostic> diagnostics) {
  LineFinder lines(source);
  std::string out;
  for (Diagnostic diagnostic : diagnostics) {
    if (diagnostic.severity == Severity::Remark && !options_.remarks) continue;
    if (diagnostic.severity == Severity::Warning && options_.warningsAreErrors) {
      diagnostic.severity = Severity::Error;
      diagnostic.message += " [--Werror]";
    }
    if (diagnostic.severity == Severity::Error) ++errorCount_;
    if (transcript) transcript->push_back(printJsonMessage(source, lines, diagnostic));
    if (options_.diagnostics == "json") {
      out += printJsonMessage(source, lines, diagnostic);
    } else {
      appendText(out, source, lines, diagnostic);
    }
  }
  if (!out.empty()) console_.writeError(out);
}

void Reporter::report(const Diagnostic& diagnostic) {
  Diagnostic unlocated = diagnostic;
  unlocated.loc = {};
  for (Diagnostic& note : unlocated.notes) note.loc = {};
  report(Source{}, unlocated);
}

void Reporter::appendText(std::string& out, const Source& source, LineFinder& lines,
                          const Diagnostic& diagnostic) const {
  const bool color = wantsColor(options_.color, console_);
  const auto paint = [&](std::string_view code, std::string_view text) {
    append(out, color ? code : "", text, color ? kPlain : "");
  };
  std::string place = source.name.empty() ? "tirflat" : printable(source.name);
  if (diagnostic.loc.known()) {
    const Position position = lines.find(diagnostic.loc);
    append(place, ":", position.line, ":", position.column);
  }
  paint(kBold, place + ": ");
  paint(colorOf(diagnostic.severity), concat(nameOf(diagnostic.severity), ": "));
  paint(kBold, printable(shownText(diagnostic)));
  out += '\n';
  if (diagnostic.loc.known()) {
    const Excerpt excerpt = excerptAt(source.text, std::min<size_t>(diagnostic.loc.offset, source.text.size()));
    append(out, excerpt.before, excerpt.after, "\n", blanksUnder(excerpt.before));
    paint(kGreen, "^");
    out += '\n';
  }
  for (const Diagnostic& note : diagnostic.notes) appendText(out, source, lines, note);
}

}  // namespace tirflat
