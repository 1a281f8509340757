// Families of programs that each probe one proof closely, interpreted before and after lowering.

#include "dice.h"
#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

/// A producer and a consumer in one loop. Some pass values between its iterations, and some read unset memory.
std::string producerAndConsumer(int seed) {
  LineWriter w(seed);
  const int step = w.pick({0, 1, 2, 4});
  const auto index = [&](int scale) {
    const std::string outer = w.below(6) == 0 ? w.pick({"i % 2", "i // 2 * 4", "(3 - i) * 2"}) : concat("i * ", step);
    return concat(outer, " + j * ", scale, " + ", w.pick({4, 4, 4, 4, 3, 5, 2}));
  };
  w.line(0, "@T.prim_func");
  w.line(0, "def main(src: T.Buffer((4, 6), \"int32\"), out: T.Buffer((4, 6), \"int32\")):");
  w.line(1, "B = T.alloc_buffer((40,), \"int32\")");
  w.line(1, "for i in range(4):");
  const bool readsFirst = w.below(8) == 0;
  for (const bool reads : {readsFirst, !readsFirst}) {
    if (reads == readsFirst || w.below(4) != 0)
      w.line(2, "for j in range(", reads ? w.pick({2, 4}) : w.pick({2, 4, 6}), "):");
    w.line(3, "with T.block(\"", reads ? "use" : "fill", "\"):");
    const std::string place = index(w.pick({1, 1, 1, 1, 2}));
    if (w.below(2) == 0) {
      w.line(4, "T.where(",
             reads ? w.pick<std::string>({"i > 0", "i > 0", "j > 0", place + " < 14"})
                   : w.pick<std::string>({"i == 0", "j >= i", "j > 0", "j < 3", place + " < 14"}),
             ')');
    }
    w.line(4, reads ? concat("out[i, j] = B[", place, ']') : concat("B[", place, "] = src[i, j]"));
  }
  return w.text;
}

std::string reduction(int x, int y, int z, std::string_view reduced, bool isArgmax) {
  const int extents[] = {x, y, z};
  int rows = 1;
  int width = 1;
  std::string row = "0";
  std::string column = "0";
  for (int d = 0; d < 3; ++d) {
    const bool isReduced = contains(reduced, std::string(1, "xyz"[d]));
    append(isReduced ? column : row, " + t", "xyz"[d], " * ", isReduced ? width : rows);
    (isReduced ? width : rows) *= extents[d];
  }
  LineWriter w(0);
  w.line(0, "@T.prim_func");
  w.line(0, "def main(src: T.Buffer((", rows, ", ", width, "), \"int32\"), best: T.Buffer((", rows,
         ",), \"int32\"), at: T.Buffer((", rows, ",), \"int32\")):");
  for (int d = 2; d >= 0; --d) {
    w.line(3 - d, "for t", "xyz"[d], " in T.thread_binding(", extents[d], ", thread=\"threadIdx.", "xyz"[d], "\"):");
  }
  w.line(4, "with T.block(\"reduce\"):");
  w.line(5, "i = T.axis.spatial(", rows, ", ", row, ')');
  w.line(5, "k = T.axis.reduce(", width, ", ", column, ')');
  w.line(5, "with T.init():");
  w.line(6, "best[i] = -5");
  if (!isArgmax) {
    w.line(5, "best[i] = best[i] + src[i, k] % 50");
    return w.text;
  }
  w.line(6, "at[i] = -1");
  w.line(5, "value: T.int32 = T.Select(best[i] >= src[i, k] % 9, best[i], src[i, k] % 9)");
  w.line(5, "place: T.int32 = T.Select(best[i] >= src[i, k] % 9, at[i], k)");
  w.line(5, "best[i] = value");
  w.line(5, "at[i] = place");
  return w.text;
}

/// Gives the lowered text, or nothing if the program cannot be run as it is.
std::optional<std::string> checkLowering(const std::string& program, const std::string& pipeline,
                                         bool mayTrap = false) {
  INFO(program);
  const ToolResult lowered = runTool({"-p", pipeline, "--verify-each"}, program);
  INFO(lowered.out << lowered.err);
  REQUIRE(lowered.status == 0);
  CompareOptions options;
  options.run.checkRaces = true;
  options.trials = 1;
  const Comparison comparison = compareTexts(program, lowered.out, options);
  INFO(comparison.explain());
  REQUIRE((comparison.verdict == Verdict::Same || (mayTrap && comparison.verdict == Verdict::Undecided)));
  return comparison.verdict == Verdict::Same ? std::optional(lowered.out) : std::nullopt;
}

const char* const kToGpu = "flatten,lower-threads,lower-gpu";

TEST_CASE("a buffer enters a loop only if the loop carries none of its values", "[gpu]") {
  int moved = 0;
  int kept = 0;
  for (int seed = 0; seed < scaled(400); ++seed) {
    INFO("seed " << seed);
    const auto lowered = checkLowering(producerAndConsumer(seed), "lower-blocks", /*mayTrap=*/true);
    if (lowered) ++(lowered->find("T.realize") > lowered->find("for i") ? moved : kept);
  }
  CHECK(moved > 0);
  CHECK(kept > 0);
}

TEST_CASE("all-reduces are right for every shape of group", "[gpu]") {
  struct Shape {
    int x, y, z;
    const char* reduced;
  };
  const Shape shapes[] = {{32, 1, 1, "x"}, {8, 5, 1, "x"},   {4, 3, 1, "x"},  {96, 2, 1, "x"}, {256, 2, 1, "x"},
                          {20, 3, 1, "x"}, {100, 1, 1, "x"}, {4, 8, 2, "y"},  {8, 16, 1, "y"}, {16, 16, 1, "y"},
                          {32, 3, 1, "y"}, {16, 4, 2, "xy"}, {4, 2, 4, "xz"}, {3, 5, 2, "yz"}, {1, 64, 1, "y"}};
  for (const auto& [x, y, z, reduced] : shapes) {
    for (const bool isArgmax : {false, true}) {
      const auto lowered = checkLowering(reduction(x, y, z, reduced, isArgmax), kToGpu);
      CHECK(!contains(lowered.value_or(""), "allreduce"));
    }
  }
}

}  // namespace
}  // namespace tirflat
