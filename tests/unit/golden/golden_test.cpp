// Runs each file under testdata/ whose first line is "# ARGS: ...". testdata/README.md describes a case.

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "driver/module_compiler.h"
#include "driver/test_input.h"
#include "driver/threads.h"
#include "driver/unified_diff.h"
#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

constexpr int64_t kMaxSteps = 50'000'000;

using Args = std::vector<std::string>;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Splits at blanks, and honours either kind of quote.
Args splitWords(std::string_view line) {
  Args words;
  bool inWord = false;
  char quote = 0;
  for (const char c : line) {
    const bool blank = quote == 0 && (c == ' ' || c == '\r');
    if (!std::exchange(inWord, !blank) && !blank) words.emplace_back();
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    } else if (!blank) {
      words.back() += c;
    }
  }
  return words;
}

/// The rest of the first line that holds `marker`.
std::optional<std::string_view> directive(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + marker.size());
  return text.substr(0, text.find('\n'));
}

/// The comment lines that open a file.
std::string_view headOf(std::string_view text) {
  size_t end = 0;
  while (end < text.size() && text[end] == '#') end = std::min(text.find('\n', end), text.size() - 1) + 1;
  return text.substr(0, end);
}

std::string transcript(const ToolResult& result) {
  std::string text = result.out;
  if (!result.err.empty()) append(text, "==== messages ====\n", result.err);
  if (result.status != 0) append(text, "==== status ", result.status, " ====\n");
  return text;
}

void checkSame(std::string_view what, std::string_view expected, std::string_view actual) {
  INFO(what << ":\n" << unifiedDiff(expected, actual));
  const bool same = expected == actual;
  CHECK(same);
}

void checkRoundTrip(std::string_view printed) {
  const ToolResult again = runTool({}, printed);
  INFO(again.err);
  CHECK(again.status == 0);
  if (again.status == 0) checkSame("reading and printing again changes the text", printed, again.out);
}

/// Checks what the expected file cannot show: that each part's result is well formed and computes the same.
class MeaningCheck {
 public:
  MeaningCheck(const Args& args, std::string_view head) : args_(args), head_(head) {}

  void run(const Source& part) {
    INFO("in the part at line " << part.firstLine);
    Args args = args_;
    args.emplace_back("--check-passes");
    for (std::string& word : splitWords(find(part, "# RUN-WITH:").value_or(""))) args.push_back(std::move(word));
    CommandLine line = parseCommandLine(args);
    auto& command = std::get<CompileCommand>(line.command);
    Reporter reporter(line.common, console_);
    Session session(args, line.common, console_, reporter);
    Plan plan(command, session);
    command.checkPasses = false;
    command.verifyEach = true;
    if (!compile(part, plan)) return;

    // The program that a back end is given, as text.
    plan.language.reset();
    const std::optional<std::string> after = compile(part, plan);
    REQUIRE(after.has_value());
    checkRoundTrip(*after);
    plan.pipeline.clear();
    command.dialect.clear();
    const std::optional<std::string> before = compile(part, plan);
    REQUIRE(before.has_value());
    if (*before == *after) return;
    checkRoundTrip(*before);
    if (find(part, "# NO-RUN:")) return;

    CompareOptions options{session.runOptions(command.execution), plan.arguments, command.execution.seed};
    if (options.run.maxSteps == RunOptions().maxSteps) options.run.maxSteps = kMaxSteps;
    const Comparison comparison = compareTexts(*before, *after, options);
    INFO(comparison.explain());
    INFO((comparison.verdict == Verdict::Undecided ? "if it cannot be run, add a line '# NO-RUN: reason'" : ""));
    const bool computesTheSame = comparison.verdict == Verdict::Same || comparison.ranAlike;
    CHECK(computesTheSame);
  }

 private:
  std::optional<std::string_view> find(const Source& part, std::string_view marker) const {
    const std::optional<std::string_view> own = directive(part.text, marker);
    return own ? own : directive(head_, marker);
  }

  /// Nothing if the part is refused.
  static std::optional<std::string> compile(const Source& part, const Plan& plan) {
    Timing timing(false);
    CompiledModule compiled;
    runOnLargeStack([&] { compiled = compileModule(part, plan, timing); });
    if (compiled.outcome.faulted) {
      for (const Diagnostic& message : compiled.outcome.messages) FAIL_CHECK(message.message);
    }
    if (compiled.outcome.failed) return std::nullopt;
    std::string text;
    for (const std::string& piece : compiled.output) text += piece;
    return text;
  }

  const Args& args_;
  std::string_view head_;
  MemoryConsole console_;
};

void checkMeaning(const Args& args, const std::string& file, const std::string& text) {
  const CommandLine line = parseCommandLine(args);
  const auto* command = std::get_if<CompileCommand>(&line.command);
  if (!command) return;
  const Source source = decodeScript(file, text);
  MeaningCheck check(args, headOf(text));
  for (const Source& part : command->splitInputFile ? splitInput(source) : std::vector{source}) check.run(part);
}

std::string expectedFileOf(const std::string& file) { return file.substr(0, file.rfind('.')) + ".expected"; }
bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

/// Runs in the folder of the case, so that messages and arguments hold no path.
void runCase(const std::string& name) {
  const std::string path = sourcePath("testdata/" + name);
  const std::string text = readText(path);
  const std::string file = path.substr(path.rfind('/') + 1);
  REQUIRE(chdir(path.substr(0, path.rfind('/')).c_str()) == 0);

  Args args = splitWords(*directive(text, "# ARGS:"));
  const bool hasCommand = !args.empty() && (args[0] == "run" || args[0] == "diff");
  args.insert(args.begin() + (hasCommand ? 1 : 0), file);
  const ToolResult result = runTool(args);

  const std::string expectedFile = expectedFileOf(file);
  const bool isCurrent = exists(expectedFile) && readText(expectedFile) == transcript(result);
  if (!isCurrent && !environment("TIRFLAT_GOLDEN_UPDATE").empty()) {
    writeText(expectedFile, transcript(result));
    std::printf("updated testdata/%s\n", expectedFileOf(name).c_str());
  }
  checkSame("the result differs from the expected one; scripts/update-golden writes it anew",
            exists(expectedFile) ? readText(expectedFile) : "(no file)", transcript(result));
  INFO(result.err);
  CHECK(result.status != kExitFault);
  CHECK(file.starts_with("fail_") == (result.status != 0));
  if (result.status == 0 || !result.out.empty()) checkMeaning(args, file, text);
}

std::vector<std::string> findCases() {
  std::vector<std::string> names = listFiles(sourcePath("testdata"));
  std::erase_if(names, [](const std::string& name) {
    return !name.ends_with(".tir") || !contains(name, environment("TIRFLAT_GOLDEN_FILTER")) ||
           !readText(sourcePath("testdata/" + name)).starts_with("# ARGS:");
  });
  return names;
}

}  // namespace

TEST_CASE("golden cases", "[golden]") {
  // Catch2 enters this body anew for each section.
  static const std::vector<std::string> names = findCases();
  REQUIRE(!names.empty());
  for (const std::string& name : names) {
    DYNAMIC_SECTION(name) { runCase(name); }
  }
}

TEST_CASE("every expected file has its case", "[golden]") {
  for (const std::string& name : listFiles(sourcePath("testdata"))) {
    if (!name.ends_with(".expected") || !contains(name, environment("TIRFLAT_GOLDEN_FILTER"))) continue;
    const std::string input = sourcePath("testdata/" + name.substr(0, name.rfind('.')) + ".tir");
    INFO(name);
    CHECK((exists(input) && readText(input).starts_with("# ARGS:")));
  }
}

}  // namespace tirflat
