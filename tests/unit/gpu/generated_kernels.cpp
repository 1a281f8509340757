// Seeded programs, interpreted before and after lowering.

#include "generator.h"
#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

/// Kernels without barriers, in which no two threads store to one element in the same statement.
class KernelWriter : public Writer {
 public:
  explicit KernelWriter(int seed) : Writer(seed) {
    const int x = pick({4, 16, 24, 32, 64});
    const int y = pick({1, 1, 2, 3});
    virtuals_ = pick({1, 1, 1, 2});
    count_ = x * y * virtuals_;
    line(0, "@T.prim_func");
    line(0, "def main(src: T.Buffer((", count_, ",), \"int32\"), out: T.Buffer((", count_, ",), \"int32\")):");
    line(1, "ty = T.launch_thread(\"threadIdx.y\", ", y, ")");
    line(1, "tx = T.launch_thread(\"threadIdx.x\", ", x, ")");
    line(1, "v = T.launch_thread(\"vthread\", ", virtuals_, ")");
    line(1, "t: T.int32 = (v * ", y, " + ty) * ", x, " + tx");
    line(1, "acc = T.decl_buffer((1,), \"int32\", scope=\"local\")");
    line(1, "acc[0] = src[t] % 100");
    for (int phase = below(2); phase < 2; ++phase) {
      buffers_ = {concat("A", phase), concat("B", phase)};
      for (const std::string& name : buffers_) {
        line(1, name, " = T.decl_buffer((", 4 * count_, ",), \"int32\", scope=\"",
             pick({"shared", "shared", "shared.dyn"}), "\")");
        line(1, "for j in range(4):");
        line(2, name, "[j * ", count_, " + t] = t + j");
      }
      body(1, 2 + below(5));
    }
    line(1, "out[t] = acc[0]");
  }

 private:
  std::string counter() {
    return loops_.empty() || below(4) == 0 ? concat(below(4)) : loops_[below(std::ssize(loops_))];
  }

  /// One-to-one in the thread.
  std::string ownIndex() {
    switch (below(7)) {
      case 0: return "t";
      case 1: return concat(count_ - 1, " - t");
      case 2: return concat("(t + ", counter(), ") % ", count_);
      case 3: return concat("t * 4 + ", counter(), " % 4");
      case 4: return concat("(", counter(), " + ", below(2), ") % 2 * ", count_, " + t");
      case 5: return concat("t // 4 * 8 + 3 - t % 4 + ", pick({0, 4}));
      default: return concat("t + ", pick({1, 4, count_, 2 * count_}));
    }
  }

  std::string element(bool isOwn) {
    std::string index = ownIndex();
    if (!isOwn && below(4) == 0) index = pick<std::string>({"0", "t // 32 * 32", "t // 2", "acc[0] % 4", counter()});
    return concat(buffers_[below(2)], '[', index, ']');
  }

  std::string condition() {
    switch (below(5)) {
      case 0: return concat("t < ", 1 + below(count_));
      case 1: return concat("tx == ", below(4));
      case 2: return concat(counter(), " + src[0] % 2 < 2");
      case 3: return "t % 2 == 0";
      default: return concat(element(false), " % 3 == 0");
    }
  }

  void body(int depth, int statements) {
    for (int i = 0; i < statements; ++i) statement(depth);
  }

  void loop(int depth) {
    const std::string var = concat("k", names_++);
    const bool diverges = virtuals_ == 1 && below(3) == 0;
    const bool startsUnevenly = diverges && below(2) == 0;
    line(depth, "for ", var, " in range(",
         startsUnevenly ? "tx % 2, 3"
         : diverges     ? "t % 3"
                        : pick({"2", "3", "4"}),
         "):");
    loops_.push_back(startsUnevenly ? concat('(', var, " - tx % 2)") : var);
    body(depth + 1, 1 + below(3));
    if (depth == 1 && !diverges && below(3) == 0) {
      line(depth + 1, "if ", var, " == 1:");
      line(depth + 2, pick({"break", "continue"}));
      body(depth + 1, 1 + below(2));
    }
    loops_.pop_back();
  }

  void statement(int depth) {
    if (virtuals_ == 1 && below(20) == 0) {
      line(depth, "with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), \"reduce_scope\", 0):");
      return line(depth + 1, "T.tvm_thread_allreduce(T.uint32(1), ", element(false), " % 9, True, acc[0], ",
                  pick({"tx", "ty", "tx, ty"}), ')');
    }
    switch (below(depth < 4 ? 10 : 6)) {
      case 0:
      case 1: return line(depth, element(true), " = acc[0] + ", ++names_);
      case 2:
      case 3: return line(depth, "acc[0] = (acc[0] * 3 + ", element(false), ") % 1009");
      case 4: {
        const std::string target = element(true);
        return line(depth, target, " = (", element(false), " + 7) % 1009");
      }
      case 5: {
        const std::string name = concat("x", names_++);
        line(depth, name, ": T.int32 = ", element(false));
        line(depth, element(true), " = t + ", names_);
        return line(depth, "acc[0] = (acc[0] + ", name, ") % 1009");
      }
      case 6:
      case 7: return loop(depth);
      default:
        line(depth, "if ", condition(), ':');
        body(depth + 1, 1 + below(3));
        if (below(3) != 0) return;
        line(depth, "else:");
        return body(depth + 1, 1 + below(2));
    }
  }

  int count_ = 0;
  int virtuals_ = 1;
  int names_ = 0;
  std::vector<std::string> buffers_, loops_;
};

/// A producer and a consumer in one loop. Some pass values between its iterations, and some read unset memory.
std::string producerAndConsumer(int seed) {
  Writer w(seed);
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
  Writer w(0);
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

TEST_CASE("generated kernels have no race once their barriers are placed", "[gpu]") {
  for (int seed = 0; seed < scaled(60); ++seed) {
    INFO("seed " << seed);
    const char* pipeline = seed % 2 != 0 ? kToGpu : "flatten,lower-threads,simplify,lower-gpu";
    checkLowering(KernelWriter(seed).text, pipeline);
  }
}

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
