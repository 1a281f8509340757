// The interpreter on kernels that order themselves: those that tirflat makes, and each of them with one mistake.

#include <regex>

#include "testing.h"
#include "tirflat/support/text.h"

namespace tirflat {
namespace {

/// `b` is the second factor, in terms of `B[k, j]`.
std::string matmul(int m, int n, int k, std::string_view b = "B[k, j]") {
  return concat("@T.prim_func\ndef f(A: T.Buffer((", m, ", ", k, "), \"float16\"), B: T.Buffer((", k, ", ", n,
                "), \"float16\"), C: T.Buffer((", m, ", ", n, "), \"float32\")):\n",
                "    T.func_attr({\"tir.noalias\": True})\n    for i, j in T.grid(", m, ", ", n, "):\n",
                "        C[i, j] = T.float32(0)\n        for k in range(", k, "):\n",
                "            C[i, j] += T.Cast(\"float32\", A[i, k]) * T.Cast(\"float32\", ", b, ")\n");
}

std::string lowered(const std::string& source, std::string_view options) {
  const ToolResult result = runTool({"--arch", "sm_90a", "-p", concat("lower-for-cuda{", options, "}")}, source);
  INFO(result.err);
  REQUIRE(contains(result.out, "mma_async"));
  // The kernels for other cards do not run here, and would only be read again and again.
  return result.out.substr(0, result.out.find("\n    el") + 1);
}

ToolResult run(const std::string& text) { return runTool({"run", "--check-races"}, text); }

/// The message for `text` with the first match of `pattern` replaced.
std::string faultOf(const std::string& text, const std::string& pattern, const std::string& replacement) {
  const size_t at = text.find(pattern);
  REQUIRE(at != std::string::npos);
  const ToolResult result = run(std::string(text).replace(at, pattern.size(), replacement));
  CHECK(result.status == 1);
  return result.err;
}

/// Gives how many there are.
int deleteEachWaitAndFence(const std::string& text) {
  const ToolResult whole = run(text);
  INFO(whole.err);
  REQUIRE(whole.status == 0);
  const std::regex orders(
      R"(T\.(cuda\.(mbarrier_wait|cluster_sync)|tvm_storage_sync|ptx\.fence|ptx_(commit|wait)_group)\()"
      "|\"(fence|commit_group|wait_group)\"");
  const std::regex located(R"((^|\n)<stdin>:\d+:\d+: error: )");
  int count = 0;
  for (const std::string_view line : splitAt(text, '\n')) {
    if (contains(line, "mma_async") || !std::regex_search(line.begin(), line.end(), orders)) continue;
    const size_t indent = line.find('T');
    const ToolResult result =
        run(std::string(text).replace(line.data() - text.data() + indent, line.size() - indent, "T.evaluate(0)"));
    INFO(line << "\n" << result.err);
    CHECK(result.status == 1);
    CHECK(std::regex_search(result.err, located));
    ++count;
  }
  return count;
}

// In each product a block takes two tiles or more, and a ring goes round more than once.

TEST_CASE("no wait or fence of a product with TMA can go unnoticed") {
  CHECK(deleteEachWaitAndFence(lowered(matmul(16, 320, 128), "stages=2")) == 14);
}

TEST_CASE("no wait or fence of a cluster can go unnoticed") {
  CHECK(deleteEachWaitAndFence(lowered(matmul(72, 192, 128), "stages=2 cluster=2")) == 15);
}

TEST_CASE("no wait or fence of a producer that copies for itself can go unnoticed") {
  const std::string padded = matmul(16, 320, 128, "T.if_then_else(k % 3 != 0, B[k, j], T.float16(0))");
  CHECK(deleteEachWaitAndFence(lowered(padded, "stages=2")) == 17);
}

TEST_CASE("no wait or fence of attention can go unnoticed") {
  const std::string source = readText(sourcePath("tests/lit/hopper/Inputs/attention.tir"));
  CHECK(deleteEachWaitAndFence(lowered(source, "")) == 15);
}

TEST_CASE("a fault in the order of warps is told by its kind") {
  const std::string text = lowered(matmul(16, 320, 128), "stages=2");
  CHECK(contains(faultOf(text, "full[stage]), T.Cast", "full[stage]), 1 - T.Cast"), "error: wrong parity"));
  CHECK(contains(faultOf(text, "empty[stage]), 1 - ", "empty[stage]), "),
                 "error: deadlock: warp 0 waits here for phase 0"));
  CHECK(contains(faultOf(text, "T.uint32(16384)", "T.uint32(16400)"), "and 16 bytes"));
  CHECK(contains(faultOf(text, "wgmma(1, \"wait", "wgmma(2, \"wait"), "the stage is reused too early"));
  CHECK(contains(faultOf(text, "wgmma(0, \"wait", "wgmma(1, \"wait"), "a wgmma may still be using it"));
  CHECK(contains(faultOf(text, "T.ptx.fence(\"proxy\"", "T.evaluate(0) #"), "error: missing fence: a TMA store"));
  CHECK(contains(faultOf(text, "T.uint32(4), \"init\"", "T.uint32(1), \"init\""), "error: "));
}

TEST_CASE("a wrong descriptor gives a wrong result") {
  const TempFolder folder;
  const std::string source = matmul(16, 64, 64);
  std::string text = lowered(source, "");
  const auto compare = [&] {
    return runTool({"diff", "--run", folder.write("a.tir", source), folder.write("b.tir", text)}).status;
  };
  CHECK(compare() == 0);
  text.replace(text.find(", 1, 64, 3)"), 11, ", 1, 64, 2)");
  CHECK(compare() == 1);
}

TEST_CASE("a warp may wait for one that comes after it") {
  const TempFolder folder;
  const std::string sums = folder.write("sums.tir", R"(@T.prim_func
def column_sums(A: T.Buffer((20, 32), "float32"), S: T.Buffer((32,), "float32")):
    for c in range(32):
        S[c] = T.float32(0)
        for r in range(20):
            S[c] += A[r, c]
)");
  const ToolResult result = runTool({"diff", "--prove", sums, sourcePath("testdata/hopper/by_hand.tir")});
  INFO(result.err);
  CHECK(result.status == 0);
}

}  // namespace
}  // namespace tirflat
