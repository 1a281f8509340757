// Seeded programs, interpreted before and after. scripts/check-products does the same for matrix products.

#include <algorithm>

#include "dice.h"
#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

/// Gives the remarks.
std::string lowerAndCompare(const std::string& before, const std::string& arch) {
  const ToolResult after = runTool({"-p", "lower-for-cuda", "--arch", arch, "--verify-each", "--remarks"}, before);
  INFO(before << after.err << after.out);
  REQUIRE(after.status == 0);
  CompareOptions options;
  options.run.checkRaces = true;
  options.trials = 1;
  const Comparison comparison = compareTexts(before, after.out, options);
  INFO(comparison.explain());
  REQUIRE(comparison.verdict == Verdict::Same);
  return after.err;
}

/// Nests whose accesses often collide, so that a wrong claim of independence changes the result.
std::string randomNests(Dice& dice) {
  const auto element = [&] {
    std::string text = dice.pick({"X[", "Y[", "Y[", "Z["});
    text += dice.pick({"i", "i", "i", "i + 1", "j", "0", "i // 2", "5 - i"}) + ", ";
    return text + dice.pick({"j", "j", "j", "j + 1", "i", "0", "k", "(i + j) % 6"}) + "]";
  };
  const std::string buffer = ": T.Buffer((8, 8), \"uint32\")";
  std::string text = concat("@T.prim_func\ndef f(X", buffer, ", Y", buffer, ", Z", buffer, "):\n");
  for (int nest = dice.below(2); nest >= 0; --nest) {
    append(text, "    for ", dice.pick({"i, j, k", "k, i, j", "j, k, i"}), " in T.grid(4, 5, 3):\n");
    for (int statement = dice.below(2); statement >= 0; --statement) {
      text += "        " + dice.pick({"", "", "", "if k == 0:\n            ", "if i < j:\n            "});
      const std::string target = element();
      text += target + " = " + (dice.below(2) == 0 ? target : element());
      text += " * T.uint32(3) + " + element() + "\n";
    }
  }
  return text;
}

/// A kernel whose loop passes values through shared and local memory, under arbitrary stages and orders.
std::string randomPipeline(Dice& dice) {
  std::vector<std::string> steps = {
      dice.pick({"for v in T.vectorized(4):\n            S[t * 4 + v] = X[k * 128 + t * 4 + v]",
                 "for v in range(4):\n            S[v * 32 + t] = X[k * 128 + v * 32 + t] + 1"}),
      dice.pick({"R[0] = S[127 - t]", "R[0] = S[t * 3] - S[t]"}),
      dice.pick({"U[t] = R[0]", "U[t] = X[k + t]", "U[31 - t] = R[0] + S[64 + t]"}),
      dice.pick({"Y[t] = Y[t] // 2 + U[(t + 1) % 32]", "Y[t] = Y[t] // 2 + U[t] + R[0]"}),
  };
  std::string stages;
  std::string orders;
  std::vector<int> order = {0, 1, 2, 3};
  for (int i = 0, stage = 0; i < 4; ++i) {
    std::swap(order[i], order[i + dice.below(4 - i)]);
    append(stages, stage, ", ");
    append(orders, order[i], ", ");
    const int roll = dice.below(8);
    stage = std::max(0, stage + (roll == 0 ? -1 : roll < 3 ? 0 : roll < 7 ? 1 : 2));
  }
  const bool repeats = dice.below(3) == 0;
  const std::string indent = repeats ? "    " : "";
  std::string loop = concat("    for k in T.serial(", dice.pick({"1", "2", "5", "1, 7", "T.min(T.max(n, 0), 7)"}));
  append(loop, ", annotations={\"software_pipeline_stage\": [", stages, "], \"software_pipeline_order\": [", orders,
         "], \"software_pipeline_async_stages\": [0, 1]}):\n",
         "        S = T.decl_buffer((128,), \"int32\", scope=\"shared\")\n",
         "        U = T.decl_buffer((32,), \"int32\", scope=\"shared\")\n",
         "        R = T.decl_buffer((1,), \"int32\", scope=\"local\")");
  for (const std::string& step : steps) append(loop, "\n        ", step);

  std::string text =
      "@T.prim_func\ndef f(X: T.Buffer((1024,), \"int32\"), Y: T.Buffer((32,), \"int32\"), n: T.int32):\n"
      "    b = T.launch_thread(\"blockIdx.x\", 1)\n    t = T.launch_thread(\"threadIdx.x\", 32)\n";
  text += repeats ? "    for again in range(2):\n" + indent : "";
  for (const char c : loop) text += c == '\n' ? "\n" + indent : std::string(1, c);
  return text + "\n";
}

TEST_CASE("mapping nests to threads keeps their results", "[schedule]") {
  int serial = 0;
  const int count = scaled(120);
  for (int seed = 0; seed < count; ++seed) {
    Dice dice(seed);
    serial += contains(lowerAndCompare(randomNests(dice), "sm_80"), "runs serially") ? 1 : 0;
  }
  CHECK(serial > 0);
  CHECK(serial < count);
}

TEST_CASE("pipelining keeps results and leaves no race", "[schedule]") {
  int pipelined = 0;
  int asynchronous = 0;
  int declined = 0;
  for (int seed = 0; seed < scaled(120); ++seed) {
    Dice dice(seed);
    const std::string remarks = lowerAndCompare(randomPipeline(dice), seed % 4 == 0 ? "sm_75" : "sm_80");
    pipelined += contains(remarks, "pipelined the loop") ? 1 : 0;
    asynchronous += contains(remarks, "cp.async") ? 1 : 0;
    declined += contains(remarks, "is not pipelined") ? 1 : 0;
  }
  CHECK(pipelined > 0);
  CHECK(asynchronous > 0);
  CHECK(declined > 0);
}

}  // namespace
}  // namespace tirflat
