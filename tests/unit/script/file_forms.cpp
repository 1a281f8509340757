// Files as people have them, and input at and beyond the limits.

#include "testing.h"
#include "tirflat/support/limits.h"
#include "tirflat/support/text.h"

namespace tirflat {
namespace {

constexpr std::string_view kClean = R"(# from tvm.script import tir as T

@T.prim_func
def größe(A: T.Buffer((4, 8), "float32")):
    T.func_attr({"note": "日本語 😀"})
    for 行, j in T.grid(4, 8):
        if j < 4:
            A[行, j] = T.max(A[行, j], T.float32(0.0))
        else:
            A[行, j] = T.float32(1.0)
)";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t place; (place = text.find(from)) != std::string_view::npos; text.remove_prefix(place + from.size())) {
    append(result, text.substr(0, place), to);
  }
  return concat(result, text);
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

std::string utf16(std::u16string_view text, bool bigEndian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto low = static_cast<char>(unit & 0xFF);
    const auto high = static_cast<char>(unit >> 8);
    append(bytes, bigEndian ? high : low, bigEndian ? low : high);
  }
  return bytes;
}

std::string function(std::string_view body) {
  return concat("@T.prim_func\ndef f(A: T.Buffer((4,), \"int32\"), n: T.int32):\n", body, '\n');
}

void checkRefused(std::string_view text, std::string_view reason) {
  const ToolResult result = runTool({}, text);
  CHECK(result.status == 1);
  INFO(result.err.substr(0, 300));
  CHECK(contains(result.err, ": error: "));
  CHECK(contains(result.err, reason));
}

void checkRoundTrips(std::string_view text) {
  const ToolResult first = runTool({}, text);
  REQUIRE(first.err.substr(0, 300).empty());
  CHECK((runTool({}, first.out).out == first.out));
}

TEST_CASE("every form of a file reads as the clean one", "[script]") {
  const std::pair<std::string_view, std::string> forms[] = {
      {"clean", std::string(kClean)},
      {"byte-order mark", concat("\xEF\xBB\xBF", kClean)},
      {"CRLF", replaced(kClean, "\n", "\r\n")},
      {"CR", replaced(kClean, "\n", "\r")},
      {"tabs", replaced(kClean, "    ", "\t")},
      {"indent of 1", replaced(kClean, "    ", " ")},
      {"indented paste", concat("      ", replaced(kClean, "\n", "\n      "))},
      {"paste that lost its first indent", replaced(kClean.substr(kClean.find('@')), "\n", "\n    ")},
      {"trailing spaces", replaced(kClean, "\n", " \t \n")},
      {"no last newline", std::string(kClean.substr(0, kClean.size() - 1))},
      {"single quotes", replaced(kClean, "\"", "'")},
      {"wrapped", replaced(replaced(kClean, "(", "(  # why\n"), ")", "\n)")},
      {"continued", replaced(kClean, " = ", " = \\\n")},
      {"comments", replaced(kClean, "\n", "  # 注釈 ' (\n\n# \"\"\"\n")},
      {"fence", concat("```python\n", kClean, "```\n")},
      {"fence among prose", concat("It's here:\n```sh\nrun\n```\n  ```\n", kClean, "  ```\nThanks (really\n")},
      {"colours", replaced(replaced(kClean, "def", "\x1B[38;5;28;01mdef\x1B[39;00m"), "\n", "\x1B[0m\n")},
  };
  for (const auto& [name, text] : forms) {
    INFO(name);
    const ToolResult result = runTool({}, text);
    CHECK(result.err.empty());
    CHECK(result.out == kClean);
  }
}

TEST_CASE("UTF-16 is decoded in either byte order if it is marked and whole", "[script]") {
  constexpr std::u16string_view kText = u"\uFEFF@T.prim_func\r\ndef größe():\r\n    assert True, '😀'\r\n";
  constexpr std::string_view kCure = "damaged or unmarked UTF-16, or UTF-32; save it as UTF-8";
  const std::string expected = runTool({}, "@T.prim_func\ndef größe():\n    assert True, '😀'\n").out;
  REQUIRE(contains(expected, "😀"));
  for (const bool bigEndian : {false, true}) {
    CHECK(runTool({}, utf16(kText, bigEndian)).out == expected);
    checkRefused(utf16(kText.substr(1), bigEndian), kCure);
    checkRefused(utf16(kText, bigEndian) + "#", kCure);
    checkRefused(utf16(std::u16string(kText) + u"# " + char16_t{0xDC00} + u"\n", bigEndian), "line 4 is not text");
  }
  checkRefused(std::string("\xFF\xFE\0\0#\0\0\0", 8), kCure);
}

TEST_CASE("a message counts the lines of the file, fence and all", "[script]") {
  checkRefused(concat("Prose.\n\n```\n", function("    A[0] = nowhere"), "```\n"), ":6:12: error:");
}

TEST_CASE("a dump that is cut anywhere is read, or is said to be cut", "[script]") {
  for (size_t length = kClean.find('@') + 1; length < kClean.size(); ++length) {
    const ToolResult result = runTool({}, kClean.substr(0, length));
    INFO(kClean.substr(0, length) << "\n" << result.err);
    CHECK((result.status == 0 || (result.status == 1 && contains(result.err, "cut short"))));
  }
}

TEST_CASE("input with no function is refused", "[script]") {
  checkRefused("", "holds no @T.prim_func");
  checkRefused("# only a comment\n", "holds no @T.prim_func");
  checkRefused(std::string("\x7F"
                           "ELF\x02\x01\x01\0\0",
                           9),
               "line 1 is not text");
}

TEST_CASE("programs well beyond real ones are read", "[script]") {
  checkRoundTrips(function(concat("    A[0] = n", repeated(" + n", 2000))));
  checkRoundTrips(function(concat("    A[0] = ", repeated("n - (", 2000), "n", repeated(")", 2000))));
  std::string nest;
  for (int depth = 1; depth <= 200; ++depth) append(nest, repeated(" ", depth), "if n > ", depth, ":\n");
  checkRoundTrips(function(concat(nest, repeated(" ", 201), "A[0] = 1")));
  checkRoundTrips(function(repeated("    n = n + 1\n", 5000)));
}

TEST_CASE("nesting beyond the limits is refused at its place", "[script]") {
  constexpr int kTooDeep = 2 * kMaxExpressionDepth;
  for (const std::string_view step : {"(", "[", "{1: ", "-", "not ", "A[", "T.exp(", "n + ", "2 ** ", "1 if n else "}) {
    INFO(step);
    checkRefused(function(concat("    A[0] = ", repeated(step, kTooDeep), "n")), " deep");
  }
  checkRefused(function(repeated("    T.attr(0, \"key\", 1)\n", 2 * kMaxStatementDepth)), " deep");
  checkRefused(function(concat("    if n == 0: pass\n", repeated("    elif n == 1: pass\n", 2 * kMaxStatementDepth))),
               " deep");
}

TEST_CASE("a value cannot double itself without end", "[script]") {
  checkRefused(function(repeated("    n = T.meta_var(n + n)\n", 64)), "copied wherever it is used");
  checkRefused(function(concat("    x = [n]\n", repeated("    x = [x, x]\n", 64))), "copied wherever it is used");
  checkRefused(function(concat("    A[0] = ", repeated("T.ceildiv(n, ", 64), "n", repeated(")", 64))),
               "copied wherever");
  checkRefused(concat("s = 'ab'\n", repeated("s = s + s\n", 64)), "copied wherever it is used");
  checkRefused(function(repeated("    A = T.decl_buffer((A.shape[0] + A.shape[0] + n,))\n", 64)), "copied wherever");
  checkRefused(function("    A[0] = 9 ** 9 ** 9"), "too large");
}

}  // namespace
}  // namespace tirflat
