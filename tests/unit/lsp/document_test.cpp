#include "lsp/document.h"

#include "testing.h"
#include "tool.h"

namespace tirflat::lsp {
namespace {

constexpr std::string_view kModule = R"(from tvm.script import ir as I, tir as T
ROWS = 128
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def twice(x: T.int32) -> T.int32:
        return x * 2
    @T.prim_func
    def main(A: T.Buffer((ROWS, n), "float32"), b: T.handle, n: T.int32):
        B = T.match_buffer(b, (ROWS,), "float32")
        S = T.alloc_buffer((64,), "float32", scope="shared")
        tx = T.env_thread("threadIdx.x")
        for i, j in T.grid(ROWS, n):
            with T.block("copy"):
                vi, vj = T.axis.remap("SS", [i, j])
                k = vi * 4 + 8
                if vi < 64:
                    S[vi] = A[vi + 1, vj + 1] + T.if_then_else(vi > 0, B[vi - 1], 0.0)
                elif vi < 100:
                    B[vi + 0] = Module.twice(k)
                else:
                    B[vi : vi + 4] = 0
        for i in range(3, 9):
            B[i * 2] = T.max(B[0],
                             B[i + 2])
        T.launch_thread(tx, 32)
        B[tx] = S[tx % 8]
    @T.prim_func
    def last(C: T.Buffer((4,), "int8")):
        for q in range(4):
            C[q] = 1
)";

/// A place is the start of the first `part` of the text.
struct Text {
  explicit Text(std::string_view text) : document(Lines(std::string(text)), std::nullopt) {}

  uint32_t at(std::string_view part) const {
    const size_t offset = document.lines().text().find(part);
    REQUIRE(offset != std::string::npos);
    return static_cast<uint32_t>(offset);
  }
  std::string hover(std::string_view part) {
    const std::optional<Hover> found = document.hover(at(part));
    std::string text = found ? found->declaration : "";
    for (const std::string& fact : found ? found->facts : std::vector<std::string>()) append(text, " ", fact);
    return text;
  }
  bool leadsTo(std::string_view use, std::string_view definition) const {
    return document.definition(at(use)).value_or(Span{}).begin == at(definition);
  }
  std::string outline() const {
    std::string text;
    for (const Entry& entry : document.outline()) append(text, entry.name, " ");
    return text;
  }
  std::string messages() const {
    std::string text;
    for (const Diagnostic& one : document.diagnostics())
      append(text, document.lines().positionOf(one.loc.offset).line, ": ", one.message, "\n");
    return text;
  }

  Document document;
};

std::string edited(std::string_view old, std::string_view typed) {
  std::string text(kModule);
  return text.replace(text.find(old), old.size(), typed);
}

}  // namespace

TEST_CASE("a hover gives what is proved at its own place", "[lsp]") {
  Text text(kModule);
  CHECK(text.messages().empty());
  CHECK(text.hover("ROWS, n)") == "ROWS = 128");
  CHECK(text.hover("twice(k)") == "def twice(x: T.int32) -> T.int32");
  CHECK(text.hover("S = T") == R"(S: T.Buffer((64,), "float32", scope="shared"))");
  CHECK(text.hover("x * 2") == "x: T.int32");
  CHECK(text.hover("j in T.grid") == "j: T.int32 Here it is from 0 to `n - 1`.");
  // Only within the loop is its extent known to be positive.
  CHECK(text.hover("n):\n            with") == "n: T.int32 Here it is at least 0.");
  CHECK(text.hover("vi < 64") == "vi: T.int32 Here it is from 0 to 127.");
  CHECK(text.hover("vi < 100") == "vi: T.int32 Here it is from 64 to 127.");
  CHECK(text.hover("k = vi") == "k: T.int32 Here it is a multiple of 4 from 8 to 516.");
  CHECK(text.hover("k)") == "k: T.int32 Here it is a multiple of 4 from 264 to 404.");
  CHECK(text.hover("vi - 1") ==
        "vi: T.int32 Here it is from 1 to 63. The index `vi - 1` is from 0 to 62, and is within the extent `128` of "
        "`B`.");
  CHECK(contains(text.hover("A[vi + 1"), "`vj + 1` is from 1 to `n`, and is not proved to be within the extent `n`"));
  CHECK(contains(text.hover("B[vi : "), "is from 100 to 130, and is not proved"));
  CHECK(contains(text.hover("+ 2])"), "`i + 2` is from 5 to 10"));
  CHECK(contains(text.hover("tx % 8"), "It is bound to `threadIdx.x`. Here it is from 0 to 31."));
  CHECK(text.hover("T.max").empty());
}

TEST_CASE("names lead to their definitions, by the reader's scopes", "[lsp]") {
  Text text(kModule);
  CHECK(text.leadsTo("i, j])", "i, j in"));
  CHECK(text.leadsTo("i * 2", "i in range(3"));
  CHECK(text.leadsTo("n), ", "n: T.int32"));
  CHECK(text.leadsTo("tx]", "tx = "));
  CHECK(text.leadsTo("twice(k)", "twice(x"));
  CHECK(text.leadsTo("ROWS,)", "ROWS = "));
  CHECK(text.document.references(text.at("i * 2"), true).size() == 3);
  CHECK(text.document.references(text.at("ROWS = "), false).size() == 3);
  CHECK(text.document.references(text.at("tx = "), true).size() == 4);
  CHECK(text.outline() == "twice main A B S copy last C ");

  Text other(R"(size = T.int64()
@T.prim_func(s_tir=True)
def f(A: T.Buffer((size, "m + 1"), "int32")):
    total = 0
    total = total + A[0, 0]
@T.prim_func(s_tir=True)
def g(B: T.Buffer((size,), "int32")):
    B[0] = 1
)");
  CHECK(other.messages().empty());
  CHECK(other.leadsTo("total = total", "total = 0"));
  CHECK(other.hover("total + ") == "total: T.int32 It is a mutable scalar in `local` memory.");
  CHECK(other.document.references(other.at("size,)"), true).size() == 3);
  CHECK(contains(other.hover("m + 1"), "m: T.int32"));
}

TEST_CASE("one mistake gives one message", "[lsp]") {
  const auto [old, typed, message] = GENERATE(table<std::string, std::string, std::string>({
      {"k = vi * 4 + 8", "k = vi *", "15: expected an expression before the end of the line"},
      {"[i, j])", "[i, j)", "14: this bracket is never closed"},
      {"vi < 100:", "vi < 100):", "18: this bracket closes nothing"},
      {"vi < 64:", "vi <", "16: expected an expression before the end of the line"},
      {"range(3, 9):", "range(3, 9)", "22: expected ':' before the end of the line"},
      {R"("copy"):)", R"("co)", "13: this string is never closed"},
      {"        tx = ", "        \"\"\"\n        tx = ", "11: this string is never closed"},
      {"        tx = ", "ro\n        tx = ", "11: this line is indented less than the lines around it"},
      {"        B = T", "        BB = T", "17: 'B' is not defined"},
      {"b: T.handle", "b", "8: the parameter 'b' needs a type"},
      {"class Module:", "class Module", "3: expected ':' before the end of the line"},
      {"@T.prim_func\n    def main", "@T.pr\n    def main", "7: this decorator would have to be executed"},
  }));
  Text text(edited(old, typed));
  INFO(text.messages());
  CHECK(text.document.diagnostics().size() == 1);
  CHECK(text.messages().starts_with(message));
  CHECK(contains(text.hover("tx % 8"), "tx: T.int32"));
  CHECK(contains(text.hover("q] = 1"), "from 0 to 3"));
}

TEST_CASE("a broken line keeps its own names, and hides no other error", "[lsp]") {
  Text text(edited("B[vi + 0] = Module.twice(k)", "B[vi + k\n                    S[0, 0] = 1"));
  CHECK(text.messages() == "19: this bracket is never closed\n20: 'S' has 1 dimension, but is given 2 indices\n");
  CHECK(text.hover("vi + k") == "vi: T.int32 Here it is from 64 to 99.");

  Text loop(edited("range(3, 9):", "ran"));
  CHECK(loop.leadsTo("i * 2", "i in ran"));
  CHECK(loop.hover("i * 2") == "for i in ran Its definition has an error, or depends on one.");
  CHECK(contains(loop.hover("B[i * 2"), "T.Buffer((128,)"));
}

TEST_CASE("no line, cut anywhere, costs the others their names", "[lsp]") {
  const Lines whole{std::string(kModule)};
  for (size_t number = 0; number < whole.count(); ++number) {
    const std::string_view line = whole.line(number);
    const size_t start = line.data() - whole.text().data();
    for (size_t kept = std::min(line.find_first_not_of(' '), line.size()) + 1; kept < line.size(); kept += 2) {
      INFO(line.substr(0, kept));
      Text text(std::string(kModule).erase(start + kept, line.size() - kept));
      CHECK(!contains(text.messages(), "'~'"));
      if (!contains(line, "def last")) CHECK(contains(text.outline(), "last C"));
      if (!contains(line, " S") && !contains(line, "ROWS = ")) CHECK(text.leadsTo("S[tx", "S = T"));
      if (!contains(line, "tx")) CHECK(contains(text.hover("tx]"), "tx: T.int32"));
      text.document.hover(static_cast<uint32_t>(start + kept));
    }
  }
}

TEST_CASE("a function's errors are limited", "[lsp]") {
  std::string source = "@T.prim_func\ndef f(A: T.Buffer((4,), \"int8\")):\n";
  for (int i = 0; i < 150; ++i) source += "    A[0, 0] = 1\n";
  Text text(source);
  CHECK(text.document.diagnostics().size() == 100);
  CHECK(text.messages().ends_with("the rest of this function is not checked\n"));
  CHECK(text.document.references(text.at("A:"), false).size() == 150);
}

TEST_CASE("positions count UTF-16, and lines end in three ways", "[lsp]") {
  const Lines lines("a\r\né\U0001F600b\rc\n");
  CHECK(lines.count() == 4);
  CHECK(lines.offsetOf({1, 3}) == 9);
  CHECK(lines.offsetOf({1, 2}) == 5);
  CHECK(lines.offsetOf({0, 7}) == 1);
  CHECK(lines.offsetOf({9, 0}) == 13);
  CHECK(lines.positionOf(9).character == 3);
  CHECK(lines.positionOf(11).line == 2);
}

}  // namespace tirflat::lsp
