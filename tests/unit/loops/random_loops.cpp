// Loops that claim to be vectorizable, though their lanes may depend on each other, and vectors that overlap.

#include "dice.h"
#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

class LoopWriter : Dice {
 public:
  explicit LoopWriter(int seed) : Dice(seed) {}

  /// Each `i` keeps to a row of 128 elements, so threads never meet.
  std::string program() {
    const std::string type = pick({"int8", "int32", "float16", "int64"});
    const std::string buffer = concat("T.Buffer((512,), \"", type, "\")");
    text_ = concat("@T.prim_func\ndef f(A: ", buffer, ", B: ", buffer, ", n: T.int32):\n");
    line(1, "for i in ", pick({"range(4)", "T.thread_binding(4, thread=\"threadIdx.x\")"}), ':');
    line(2, "T.attr(0, \"pragma_unroll_explicit\", ", pick({"0", "1"}), ')');
    if (below(4) == 0) {
      vectorStore();
    } else {
      line(2, "for v in T.vectorized(", pick({"2", "4", "8", "6", "2, 6", "1, 5"}), "):");
      for (int count = 1 + below(2); count > 0; --count) statement(3);
    }
    return text_;
  }

 private:
  template <class... Parts>
  void line(int depth, const Parts&... parts) {
    append(text_, std::string(4 * depth, ' '), parts..., '\n');
  }

  std::string element(bool inInnerLoop, const char* buffer) {
    const std::string lane = pick({"v", "v", "v", "v", "v", "v * 2", "7 - v", "v // 2", "(v + 2) % 4", "3"});
    const std::string offset = pick({"0", "0", "0", "0", "1", "2", "4", "16"});
    return concat(buffer, "[i * 128 + ", lane, " + ", offset, inInnerLoop ? pick({" + k", " + k * 32", ""}) : "", ']');
  }

  std::string condition() {
    const std::string left = pick({"i * 8 + v", "i * 4 + v", "i * 8 - v", "i * 6 + v * 2", "i", "v // 4 + i"});
    const std::string relation = pick({"<", "<=", ">", ">=", "==", "!="});
    const std::string test = concat(left, ' ', relation, ' ', pick({"2", "7", "8", "10", "16", "n", "n * 4"}));
    if (below(4) > 0) return test;
    const std::string joint = pick({" and ", " or ", " and not "});
    return concat(test, joint, condition());
  }

  std::string value(bool inInnerLoop) {
    const std::string first = element(inInnerLoop, below(3) == 0 ? "A" : "B");
    if (below(2) == 0) return first;
    const std::string second = element(inInnerLoop, "B");
    if (below(2) == 0) return concat(first, " - ", second);
    return concat("T.if_then_else(", condition(), ", ", first, ", ", second, ')');
  }

  void statement(int depth, bool inInnerLoop = false) {
    const int choice = depth > 4 ? 9 : below(10);
    if (choice < 3) {
      line(depth, "if ", condition(), ':');
      statement(depth + 1, inInnerLoop);
      if (choice > 0) return;
      line(depth, "else:");
      statement(depth + 1, inInnerLoop);
    } else if (choice == 3 && !inInnerLoop) {
      line(depth, "for k in T.unroll(2):");
      statement(depth + 1, true);
    } else {
      line(depth, "x = ", value(inInnerLoop));
      line(depth, element(inInnerLoop, "A"), " = x");
    }
  }

  void vectorStore() {
    const auto slice = [&] { return concat("A[T.Ramp(i * 128 + ", pick({"0", "0", "1", "2", "4"}), ", 1, 4)]"); };
    const std::string first = slice();
    const std::string second = slice();
    const std::string third = slice();
    const std::string values[] = {second, concat(second, " - ", third),
                                  concat("T.Shuffle([", second, "], [3, 0, 0, 1])"),
                                  concat("T.if_then_else(i < 2, ", second, ", ", third, " - ", first, ')')};
    line(2, first, " = ", values[below(4)]);
  }

  std::string text_;
};

}  // namespace

TEST_CASE("lowering loops keeps the results of random programs", "[loops]") {
  const int count = scaled(200);
  int vectorized = 0;
  for (int seed = 0; seed < count; ++seed) {
    const std::string before = LoopWriter(seed).program();
    const ToolResult result = runTool({"-p", "lower-loops", "--verify-each", "--remarks"}, before);
    INFO("seed " << seed << "\n" << before << result.out << result.err);
    REQUIRE(result.status == 0);
    REQUIRE_FALSE(contains(result.out, "T.vectorized"));
    const Comparison comparison = compareTexts(before, result.out);
    INFO(comparison.explain());
    REQUIRE(comparison.verdict == Verdict::Same);
    vectorized += contains(before, "T.vectorized") && !contains(result.err, "stays scalar");
  }
  CHECK(vectorized >= count / 10);
}

}  // namespace tirflat
