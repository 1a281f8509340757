// Files as people have them: saved by any editor or shell, or copied from a terminal or a web page.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <locale>

#include "tirflat/script/script.h"

namespace tirflat {
namespace {

constexpr size_t kNowhere = std::string::npos;

[[noreturn]] void refuseAfter(std::string_view readable) {
  fail({}, "line ", 1 + std::count(readable.begin(), readable.end(), '\n'),
       " is not text: the file is damaged or unmarked UTF-16, or UTF-32; save it as UTF-8");
}

/// This is not iconv, which in a static program loads modules that must match the C library that it was built with.
std::string utf16ToUtf8(std::string_view bytes) {
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units[0] != u'\uFEFF') swab(bytes.data(), units.data(), static_cast<ssize_t>(2 * units.size()));
  std::u8string text(3 * units.size(), u8'\0');
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic())
      .out(state, units.data(), units.data() + units.size(), read, text.data(), text.data() + text.size(), written);
  std::string decoded(text.data(), written);
  if (2 * static_cast<size_t>(read - units.data()) != bytes.size()) refuseAfter(decoded);
  return decoded;
}

/// Drops each `ESC [ ... m`, and makes every line end in a plain newline.
void dropControlCodes(std::string& text) {
  if (text.find('\r') == kNowhere && text.find('\x1B') == kNowhere) return;
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\x1B' && text[i + 1] == '[') {
      const size_t last = text.find_first_not_of("0123456789;:", i + 2);
      if (last == kNowhere) break;
      i = last;
    } else if (text[i] != '\r') {
      text[kept++] = text[i];
    } else if (text[i + 1] != '\n' && text[i + 1] != '\r') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

/// The start of the next line, from `line` on, whose first characters are `mark`.
size_t findLineStarting(std::string_view text, std::string_view mark, size_t line) {
  for (size_t place = line; (place = text.find(mark, place)) != kNowhere; ++place) {
    size_t start = place;
    while (start > line && (text[start - 1] == ' ' || text[start - 1] == '\t')) --start;
    if (start == line || text[start - 1] == '\n') return start;
  }
  return kNowhere;
}

/// Keeps the fenced blocks that hold a function, or all if none does, and only the newlines of the rest.
void dropMarkdown(std::string& text) {
  constexpr std::string_view kFence = "```";
  size_t fence = findLineStarting(text, kFence, 0);
  // After a decorator, a fence can only be part of a docstring.
  if (fence == kNowhere || findLineStarting(std::string_view(text).substr(0, fence), "@", 0) != kNowhere) return;
  const auto holdsFunction = [](std::string_view part) {
    return part.find("def ") != kNowhere || part.find("primfn(") != kNowhere;
  };
  const bool hasFunction = holdsFunction(std::string_view(text).substr(fence));
  std::string code;
  const auto keepLines = [&](std::string_view part) { code.append(std::count(part.begin(), part.end(), '\n'), '\n'); };
  std::string_view rest = text;
  for (; fence != kNowhere; fence = findLineStarting(rest, kFence, 0)) {
    const size_t first = std::min(rest.find('\n', fence), rest.size());
    const size_t end = std::min(findLineStarting(rest, kFence, first), rest.size());
    const std::string_view block = rest.substr(first, end - first);
    keepLines(rest.substr(0, first));
    !hasFunction || holdsFunction(block) ? void(code += block) : keepLines(block);
    rest.remove_prefix(std::min(rest.find('\n', end), rest.size()));
  }
  text = std::move(code);
}

}  // namespace

Source decodeScript(std::string name, std::string bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = utf16ToUtf8(bytes);
  if (const size_t zero = bytes.find('\0'); zero != kNowhere) refuseAfter({bytes.data(), zero});
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  dropControlCodes(bytes);
  dropMarkdown(bytes);
  return {std::move(name), std::move(bytes)};
}

}  // namespace tirflat
