#include "running.h"

namespace tirflat {
namespace {

constexpr std::string_view kKernel = R"(
@T.prim_func
def f(a: T.handle, B: T.Buffer((8, 8), "float16"), W: T.Buffer((8,), "int8"), c: T.handle, bias: T.float32):
    n = T.int32()
    A = T.match_buffer(a, (n, 8), "float32")
    C = T.match_buffer(c, (n, 8), "float32")
    block = T.launch_thread("blockIdx.x", (n + 3) // 4)
    t = T.launch_thread("threadIdx.x", 8)
    S = T.decl_buffer((80,), "float16", scope="shared")
    tile = T.decl_buffer((8, 8), "float16", data=S.data, strides=[9, 1], scope="shared")
    acc = T.decl_buffer((1,), "float32", scope="local")
    for k in range(8):
        S[k * 9 + t] = B[k, t]
    T.tvm_storage_sync("shared")
    for i in range(4):
        if block * 4 + i < n:
            acc[0] = T.float32(0)
            for r in range(8):
                acc[0] = acc[0] + A[block * 4 + i, r] * T.Cast("float32", tile[t, r])
            step: T.int32 = T.Cast("int32", W[(t - 3) % 8]) // 4
            C[block * 4 + i, t] = T.max(acc[0] - bias, T.float32(-3)) + T.Cast("float32", step)
)";

ToolResult diff(std::vector<std::string> args, const std::vector<std::string>& texts) {
  const TempFolder folder;
  args.insert(args.begin(), "diff");
  for (size_t i = 0; i < texts.size(); ++i) args.push_back(folder.write(concat(i, ".tir"), texts[i]));
  return runTool(args);
}

/// O[0] is the sum of `term` over A, in the order that `index` gives.
std::string sumText(std::string_view type, std::string_view term, std::string_view index) {
  return functionText(concat("A: T.Buffer((200,), '", type, "'), O: T.Buffer((1,), '", type, "')"),
                      concat("\n  for k in range(200):\n    i: T.int32 = ", index, "\n    O[0] = O[0] + ", term));
}

}  // namespace

TEST_CASE("diff keeps apart two sizes that have one name", "[interp]") {
  const std::string text = functionText("a: T.handle, c: T.handle", R"(
  n = T.int32()
  A = T.match_buffer(a, (n * 2,), "int32")
  n = T.int32()
  C = T.match_buffer(c, (n * 2,), "int32")
  for i in range(n * 2):
    C[i] = A[0])");
  CHECK(diff({"--run"}, {text, text}).status == 0);
}

TEST_CASE("diff sees an input that is narrowed to a shorter float", "[interp]") {
  const std::string_view casts[][2] = {{"float32", "float16"}, {"float32", "bfloat16"}, {"float64", "float32"}};
  for (const auto& [wide, narrow] : casts) {
    INFO(narrow);
    const std::string narrowed = concat("T.Cast('", wide, "', T.Cast('", narrow, "', A[i])) * A[i]");
    CHECK(diff({"--run"}, {sumText(wide, "A[i] * A[i]", "k"), sumText(wide, narrowed, "k")}).status == 1);
    CHECK(diff({"--run"}, {sumText(wide, narrowed, "k"), sumText(wide, narrowed, "199 - k")}).status == 0);
  }
}

TEST_CASE("diff catches every kind of planted fault, by running and by structure", "[interp]") {
  const std::string_view faults[][3] = {
      {"a stride", "strides=[9, 1]", "strides=[8, 1]"},
      {"an offset", "strides=[9, 1]", "strides=[9, 1], elem_offset=1"},
      {"an index coefficient", "k * 9 + t", "k * 10 + t"},
      {"a loop's end", "for r in range(8)", "for r in range(7)"},
      {"a loop's start", "for i in range(4)", "for i in range(1, 4)"},
      {"a loop's step", "for r in range(8)", "for r in range(0, 8, 2)"},
      {"swapped operands", "acc[0] - bias", "bias - acc[0]"},
      {"transposed indices", "tile[t, r]", "tile[r, t]"},
      {"a dropped barrier", "T.tvm_storage_sync(\"shared\")", "T.evaluate(0)"},
      {"a divergent barrier", "T.tvm_storage_sync(", "if t < 4:\n        T.tvm_storage_sync("},
      {"a dropped guard", "block * 4 + i < n", "block >= 0"},
      {"a guard that is off by one", "i < n:", "i < n - 1:"},
      {"a grid that is rounded down", "(n + 3) // 4", "n // 4"},
      {"too few threads", "\"threadIdx.x\", 8", "\"threadIdx.x\", 7"},
      {"a dropped initialisation", "acc[0] = T.float32(0)", "T.evaluate(0)"},
      {"a wrong initial value", "acc[0] = T.float32(0)", "acc[0] = T.float32(1)"},
      {"a lost accumulation", "acc[0] + A[", "A["},
      {"a wrong operator", "T.max(", "T.min("},
      {"a truncating remainder", "(t - 3) % 8", "T.truncmod(t - 3, 8)"},
      {"a truncating division", "T.Cast(\"int32\", W[(t - 3) % 8]) // 4",
       "T.Div(T.Cast(\"int32\", W[(t - 3) % 8]), 4)"},
      {"a lost sign", "W[(t - 3) % 8])", "T.Cast(\"uint8\", W[(t - 3) % 8]))"},
      {"a narrowed value", "acc[0] - bias", "T.Cast(\"float32\", T.Cast(\"int32\", acc[0])) - bias"},
      {"private memory that is shared", "scope=\"local\"", "scope=\"shared\""},
      {"an allocation that is too small", "(80,)", "(70,)"},
      {"the wrong buffer", "+ A[block", "+ C[block"},
      {"the wrong variable", "A[block * 4 + i, r]", "A[block * 4 + i, t]"},
      {"an input that is overwritten", "            step:", "            A[0, 0] = bias\n            step:"},
      {"an index that overflows", "B[k, t]", "B[k * 1073741824 // 1073741824, t]"},
  };
  const std::string kernel(kKernel);
  REQUIRE(diff({"--run"}, {kernel, kernel}).status == kExitDone);
  REQUIRE(diff({}, {kernel, kernel}).status == kExitDone);
  for (const auto& [name, from, to] : faults) {
    const std::string faulty = replaced(kernel, from, to);
    for (const ToolResult& result : {diff({"--run"}, {kernel, faulty}), diff({}, {kernel, faulty})}) {
      INFO(name << ": " << result.err);
      CHECK(result.status == kExitFailed);
      CHECK(contains(result.err, "1.tir differs from"));
    }
  }
}

TEST_CASE("names do not count, but which variable is meant does", "[interp]") {
  const std::string first =
      functionText("A: T.Buffer((4, 4)), x: T.float32", "\n  for i, j in T.grid(4, 4):\n    A[i, j] = x");
  const std::string second =
      functionText("B: T.Buffer((4, 4)), i: T.float32", "\n  for j, k in T.grid(4, 4):\n    B[j, k] = i");
  CHECK(diff({}, {first, second}).status == kExitDone);
  CHECK(diff({"--run"}, {first, second}).status == kExitDone);
  CHECK(diff({}, {first, replaced(second, "[j, k]", "[k, j]")}).status == kExitFailed);
  CHECK(diff({"--run"}, {first, replaced(second, "[j, k]", "[k, j]")}).status == kExitDone);
}

TEST_CASE("a reordered sum is exact where it can be, and within rounding elsewhere", "[interp]") {
  const std::string type = GENERATE("float16", "bfloat16", "float32", "float64");
  const Comparison exact = compareTexts(sumText(type, "A[i]", "k"), sumText(type, "A[i]", "199 - k"));
  CHECK(exact.verdict == Verdict::Same);
  CHECK(exact.rounding == 0);
  CHECK(compareTexts(sumText(type, "A[i]", "k"), sumText(type, "A[i]", "T.max(k, 4)")).verdict == Verdict::Different);
  if (type == "bfloat16") return;
  CHECK(compareTexts(sumText(type, "T.exp(A[i])", "k"), sumText(type, "T.exp(A[i])", "199 - k")).verdict ==
        Verdict::Same);
  CHECK(compareTexts(sumText(type, "T.exp(A[i])", "k"), sumText(type, "T.cosh(A[i])", "k")).verdict ==
        Verdict::Different);
}

TEST_CASE("inputs are tamed until the first program takes them", "[interp]") {
  // Every negative input would make both sums NaN.
  CHECK(compareTexts(sumText("float32", "T.log(A[i])", "k"), sumText("float32", "T.sqrt(A[i])", "k")).verdict ==
        Verdict::Different);

  const std::string gather = functionText("I: T.Buffer((9,), 'int32'), O: T.Buffer((9,), 'int32'), n: T.int32", R"(
    assert n % 16 == 0, "whole tiles"
    for i in range(9):
      O[i] = n // I[I[i]])");
  CHECK(compareTexts(gather, gather).verdict == Verdict::Same);
  CHECK(compareTexts(gather, replaced(gather, "I[I[i]]", "I[i]")).verdict == Verdict::Different);
}

TEST_CASE("texts do not pass for the same when one has lost a function", "[interp]") {
  const std::string one = "@T.prim_func\ndef f():\n    T.evaluate(0)\n";
  const std::string two = one + replaced(one, "def f", "def g");
  CHECK(compareTexts(two, two).verdict == Verdict::Same);
  CHECK_THROWS_AS(compareTexts(two, one), InputError);
  CHECK_THROWS_AS(compareTexts(one, two), InputError);
}

TEST_CASE("a first program that traps, or one that cannot be run, decides nothing", "[interp]") {
  const std::string good = sumText("float32", "A[i]", "k");
  const std::string traps = sumText("float32", "A[i]", "k + 1");
  const std::string external = sumText("float32", "T.call_extern('float32', 'oracle', i)", "k");
  CHECK(diff({"--run"}, {traps, good}).status == kExitUndecided);
  CHECK(diff({"--run"}, {traps, traps}).status == kExitUndecided);
  CHECK(diff({"--run"}, {good, traps}).status == kExitFailed);
  CHECK(diff({"--run"}, {good, external}).status == kExitUndecided);
  CHECK(diff({"--run", "--max-steps=300"}, {good, good}).status == kExitUndecided);
}

TEST_CASE("of several dumps, the first that differs is named", "[interp]") {
  const std::string forwards = sumText("float32", "A[i]", "k");
  const std::string backwards = sumText("float32", "A[i]", "199 - k");
  const std::string wrong = sumText("float32", "A[i]", "k // 2");
  const std::string external = sumText("float32", "T.call_extern('float32', 'oracle', i)", "k");
  CHECK(diff({"--run"}, {forwards, backwards, forwards}).status == kExitDone);
  const ToolResult result = diff({"--run"}, {forwards, backwards, external, wrong, forwards});
  CHECK(result.status == kExitFailed);
  CHECK(contains(result.err, "3.tir differs from"));
  CHECK(!contains(result.err, "4.tir"));
}

}  // namespace tirflat
