// How messages look, how they are matched against comments, and the diffs of --print-changed.

#include <cstdlib>

#include "dice.h"
#include "driver/json.h"
#include "driver/reporter.h"
#include "driver/test_input.h"
#include "driver/unified_diff.h"
#include "testing.h"

namespace tirflat {
namespace {

Diagnostic at(const Source& source, std::string_view token, std::string message, Severity severity = Severity::Error) {
  return {severity, {static_cast<uint32_t>(source.text.find(token))}, std::move(message)};
}

std::string shown(const Source& source, const Diagnostic& diagnostic, const CommonOptions& options = {},
                  bool terminal = false) {
  MemoryConsole console;
  console.terminal = terminal;
  Reporter(options, console).report(source, diagnostic);
  return console.err;
}

std::string unmet(const Source& source, const std::vector<Diagnostic>& messages) {
  std::string all;
  for (const Diagnostic& error : unmetExpectations(source, messages, {})) append(all, error.message, "\n");
  return all;
}

/// One character a line.
std::string asLines(std::string_view characters) {
  std::string lines;
  for (const char c : characters) append(lines, c, "\n");
  return lines;
}

/// Applies a diff of one-character lines, checking each line that it quotes.
std::string patch(std::string_view before, std::string_view diff) {
  std::string after;
  size_t next = 0;
  for (; !diff.empty(); diff.remove_prefix(diff.find('\n') + 1)) {
    if (diff[0] == '@') {
      for (const size_t first = std::strtoul(diff.data() + 4, nullptr, 10); next + 1 < first;) after += before[next++];
      continue;
    }
    if (diff[0] != '+') REQUIRE(before.at(next++) == diff[1]);
    if (diff[0] != '-') after += diff[1];
  }
  return after.append(before.substr(next));
}

size_t commonLength(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  for (const char c : a) {
    const std::vector<size_t> above = row;
    for (size_t j = 0; j < b.size(); ++j) row[j + 1] = c == b[j] ? above[j] + 1 : std::max(above[j + 1], row[j]);
  }
  return row.back();
}

}  // namespace

TEST_CASE("a message has its place, its line and a caret", "[driver]") {
  const Source source{"in.tir", "first\r\n\tgröße = x\r\n", 10};
  Diagnostic diagnostic = at(source, "x", "no such name");
  diagnostic.note({0}, "from here").note({}, "and in general");
  CHECK(shown(source, diagnostic) ==
        "in.tir:11:10: error: no such name\n\tgröße = x\n\t        ^\n"
        "in.tir:10:1: note: from here\nfirst\n^\n"
        "in.tir: note: and in general\n");
  CHECK(shown(source, {Severity::Error, {1000}, "cut short"}) == "in.tir:12:1: error: cut short\n\n^\n");
}

TEST_CASE("long lines and tokens are clipped around the caret", "[driver]") {
  const Source source{"in.tir", std::string(100'000, 'a') + "X" + std::string(100'000, 'b')};
  const std::string text = shown(source, at(source, "X", "bad '" + source.text + "' here"));
  CHECK(text.size() < 500);
  CHECK(contains(text, "bbb' here\n..." + std::string(80, 'a') + "X"));
  CHECK(text.ends_with("b...\n" + std::string(83, ' ') + "^\n"));
}

TEST_CASE("input cannot put control codes or broken UTF-8 into a message", "[driver]") {
  const Source source{"in.tir", "\033[2J\xFF\xC2\x9B x"};
  CHECK(shown(source, {Severity::Error, {0}, "bad \a"}) == "in.tir:1:1: error: bad ?\n?[2J??? x\n^\n");
  CHECK_NOTHROW(parseJson(shown(source, {Severity::Error, {0}, source.text}, {.diagnostics = "json"})));
}

TEST_CASE("colour is for a terminal, unless NO_COLOR is set", "[driver]") {
  const Source source{"in.tir", "x"};
  const auto coloured = [&](const char* choice, bool terminal) {
    return contains(shown(source, at(source, "x", "bad"), {.color = choice}, terminal), "\033[");
  };
  setenv("TERM", "xterm", 1);
  unsetenv("NO_COLOR");
  CHECK(coloured("auto", true));
  CHECK(!coloured("auto", false));
  CHECK(!coloured("never", true));
  setenv("NO_COLOR", "1", 1);
  CHECK(!coloured("auto", true));
  CHECK(coloured("always", false));
}

TEST_CASE("flags choose which messages show, and how", "[driver]") {
  const Source source{"in.tir", "x"};
  CHECK(shown(source, at(source, "x", "done", Severity::Remark)).empty());
  CHECK(contains(shown(source, at(source, "x", "done", Severity::Remark), {.remarks = true}), "remark: done"));
  CHECK(contains(shown(source, at(source, "x", "odd", Severity::Warning), {.warningsAreErrors = true}), "error: odd"));
  CHECK(shown(source, at(source, "x", "a \"b\"").note({}, "c"), {.diagnostics = "json"}) ==
        R"({"file":"in.tir","line":1,"column":1,"severity":"error","message":"a \"b\"",)"
        R"("notes":[{"file":"in.tir","severity":"note","message":"c"}]})"
        "\n");
}

TEST_CASE("a comment expects a message on the line that it names", "[driver]") {
  const Source source{"",
                      "A # expected-error {{one}}\n"
                      "# expected-warning@below {{two}}\n# expected-error @+1 {{three}}\nB\n"
                      "# expected-remark @-1 {{four}}\n# expected-note@above {{five}}\n",
                      7};
  std::vector<Diagnostic> messages = {at(source, "A", "just one"), at(source, "B", "two", Severity::Warning),
                                      at(source, "B", "three"), at(source, "B", "four", Severity::Remark)};
  messages[0].note(messages[1].loc, "five").note({}, "a note need not be expected");
  CHECK(unmet(source, messages).empty());

  messages[2].loc = messages[0].loc;
  CHECK(unmet(source, messages) == "unexpected error: three\nexpected error \"three\" was not produced\n");
  messages[2] = messages[1];
  CHECK(unmet(source, messages) == "unexpected warning: two\nexpected error \"three\" was not produced\n");
  CHECK(unmet({"", "# expected-error one\n"}, {}).starts_with("an expectation is written"));
}

TEST_CASE("parts keep the line numbers of their file", "[driver]") {
  const std::vector<Source> parts = splitInput({"", "# RUN: x\n# -----\na\n# ------- no\n# ----- \r\nb"});
  REQUIRE(parts.size() == 2);
  CHECK(concat(parts[0].firstLine, parts[0].text, parts[1].firstLine, parts[1].text) == "3a\n# ------- no\n6b");
}

TEST_CASE("a diff has hunks with three lines of context", "[driver]") {
  CHECK(unifiedDiff(asLines("abc"), asLines("abc")).empty());
  CHECK(unifiedDiff("", "a\n") == "@@ -0,0 +1,1 @@\n+a\n");
  CHECK(unifiedDiff(asLines("abcdefghijklm"), asLines("Abcdefghijkl")) ==
        "@@ -1,4 +1,4 @@\n-a\n+A\n b\n c\n d\n@@ -10,4 +10,3 @@\n j\n k\n l\n-m\n");
  const std::string before(3000, 'a'), after(3000, 'b');
  CHECK(patch(before, unifiedDiff(asLines(before), asLines(after))) == after);
  // However many lines are new, those between them stay.
  CHECK(unifiedDiff(asLines(before + "c" + before), asLines(after + "c" + after)).find("\n c\n") != std::string::npos);
}

TEST_CASE("a diff turns one text into the other with the fewest edits", "[driver]") {
  Dice dice(1);
  for (int trial = 0; trial < scaled(300); ++trial) {
    std::string before(dice.below(40), ' ');
    for (char& c : before) c = "abcd"[dice.below(4)];
    std::string after = before;
    for (size_t edits = dice.below(8); edits > 0; --edits) {
      after.replace(dice.below(after.size() + 1), dice.below(3), dice.below(3), "abcd"[dice.below(4)]);
    }
    const std::string diff = unifiedDiff(asLines(before), asLines(after));
    INFO(before << " to " << after << "\n" << diff);
    REQUIRE(patch(before, diff) == after);
    size_t removed = 0;
    for (size_t i = 1; i < diff.size(); ++i) removed += diff[i - 1] == '\n' && diff[i] == '-' ? 1 : 0;
    REQUIRE(removed == before.size() - commonLength(before, after));
  }
}

}  // namespace tirflat
