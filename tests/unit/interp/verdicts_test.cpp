// What `diff --run` and `diff --prove` say of pairs that plain random inputs get wrong.

#include "running.h"

namespace tirflat {
namespace {

/// A function of X and V, with 6 rows of 96, that writes Y, with one element for each row.
std::string overRows(std::string_view type, std::string_view body) {
  return functionText(
      concat("X: T.Buffer((6, 96), '", type, "'), V: T.Buffer((6, 96), '", type, "'), Y: T.Buffer((6,), '", type, "')"),
      concat("\n  for r in range(6):", body));
}

std::string ofElement(std::string_view type, std::string_view value) {
  return overRows(type, concat("\n    x = X[r, 0]\n    v = V[r, 0]\n    Y[r] = ", value));
}

/// `step` combines `y`, the result so far, with `x` and `v`, the elements at `index`.
std::string folded(std::string_view type, std::string_view start, std::string_view step, std::string_view index = "k",
                   int terms = 96) {
  return overRows(type, concat("\n    Y[r] = T.Cast('", type, "', ", start, ")\n    for k in range(", terms,
                               "):\n      y = Y[r]\n      x = X[r, ", index, "]\n      v = V[r, ", index,
                               "]\n      Y[r] = ", step));
}

Verdict byRunning(const std::string& first, const std::string& second) { return compareTexts(first, second).verdict; }

Comparison byProof(const std::string& first, const std::string& second, std::vector<Argument> arguments = {}) {
  const auto a = loadText(first), b = loadText(second);
  return compareRuns({a->functions[0]}, {b->functions[0]}, {.arguments = arguments, .proves = true});
}

}  // namespace

TEST_CASE("inputs follow what the programs do", "[interp]") {
  const std::string_view pairs[][3] = {
      {"float32", "T.min(x, T.float32(88))", "x"},
      {"float32", "T.max(x, T.float32(-448))", "T.max(x, T.float32(-447))"},
      {"float32", "T.Select(x == T.float32(0.3), v, x)", "x"},
      {"float32", "x * T.rsqrt(x * x + T.float32(1e-6))", "x * T.rsqrt(x * x + T.float32(2e-6))"},
      {"float32", "T.log(T.exp(x - T.max(x, v)) + T.exp(v - T.max(x, v))) + T.max(x, v)", "T.log(T.exp(x) + T.exp(v))"},
      {"float16", "x", "T.Cast('float16', T.Cast('bfloat16', x))"},
      {"int32", "T.Cast('int32', T.Cast('int16', x))", "x"},
      {"int32", "T.Select(x == 70001, v, x)", "x"},
      {"int32", "(x + 40) // 64", "(x + 41) // 64"},
      {"int64", "T.min(x, T.int64(5000000000))", "x"},
  };
  for (const auto& [type, first, second] : pairs) {
    INFO(first);
    CHECK(byRunning(ofElement(type, first), ofElement(type, second)) == Verdict::Different);
  }
  CHECK(byRunning(folded("float32", "1000", "T.min(y, x)"), folded("float32", "0", "T.min(y, x)")) ==
        Verdict::Different);
  CHECK(byRunning(folded("float32", "-1e30", "T.max(y, x)"), folded("float32", "-1e30", "T.max(y, x)", "k", 95)) ==
        Verdict::Different);
  CHECK(byRunning(folded("int32", "1", "y * x"), folded("int32", "0", "y")) == Verdict::Different);
  CHECK(byRunning(folded("bool", "1", "y and x"), folded("bool", "0", "y")) == Verdict::Different);
}

TEST_CASE("inputs reach one left-out term, special values, large indices and large sizes", "[interp]") {
  const auto differ = [](const std::string& text, std::string_view from, std::string_view to) {
    return byRunning(text, replaced(text, from, to)) == Verdict::Different;
  };
  CHECK(differ(functionText("X: T.Buffer((3000,), 'int32'), Y: T.Buffer((1,), 'int32')", R"(
    for k in range(3000):
      Y[0] = T.max(Y[0], X[k]))"),
               "X[k]", "X[k - T.Cast('int32', k == 1717)]"));
  CHECK(differ(ofElement("float32", "T.Select(T.isnan(x), v, x)"), "T.Select(T.isnan(x), v, x)", "x"));
  CHECK(differ(functionText("I: T.Buffer((40,), 'int32'), W: T.Buffer((900,)), Y: T.Buffer((40,))", R"(
    for i in range(40):
      Y[i] = W[I[i]])"),
               "I[i]", "I[i] % 512"));
  CHECK(differ(functionText("a: T.handle", R"(
    n = T.int32()
    A = T.match_buffer(a, (n,), "int32")
    for tile, i in T.grid((n + 2047) // 2048, 2048):
      if tile * 2048 + i < n:
        A[tile * 2048 + i] = tile)"),
               "= tile", "= 0"));
}

TEST_CASE("a maximum that misses the end of its row shows, though it cancels over the reals", "[interp]") {
  const std::string softmax = functionText("X: T.Buffer((2, 500)), Y: T.Buffer((2,))", R"(
    for r in range(2):
      most = T.alloc_buffer((2,))
      most[0] = T.float32(-1e30)
      most[1] = T.float32(0)
      for k in range(0, 500):
        most[0] = T.max(most[0], X[r, k])
      for k in range(500):
        most[1] = most[1] + T.exp(X[r, k] - most[0])
      Y[r] = T.log(most[1]) + most[0])");
  for (const std::string_view range : {"(0, 499)", "(1, 500)"})
    CHECK(byRunning(softmax, replaced(softmax, "(0, 500)", range)) == Verdict::Different);
}

TEST_CASE("a branch that cannot be taken behind a test for NaN leaves no doubt", "[interp]") {
  const auto argmax = [](std::string_view guard) {
    return functionText("X: T.Buffer((4, 70)), Y: T.Buffer((4,), 'int32')", concat(R"(
    for r in range(4):
      Y[r] = -1
      for k in range(70):
        if )",
                                                                                   guard, R"(:
          Y[r] = T.max(Y[r], k))"));
  };
  const std::string guarded = argmax("T.isnan(X[r, k]) and Y[r] < k");
  CHECK(byRunning(argmax("T.isnan(X[r, k])"), guarded) == Verdict::Same);
}

TEST_CASE("inputs that show too little decide nothing", "[interp]") {
  const Comparison rare = compareTexts(ofElement("float32", "x"),
                                       ofElement("float32", "T.Select(x * v + x * x * x == T.float32(777.25), v, x)"));
  CHECK(rare.verdict == Verdict::Undecided);
  CHECK(contains(rare.explain(), "never true"));
  CHECK(byRunning(ofElement("float32", "T.sqrt(-T.exp(x) - 1)"), ofElement("float32", "T.log(-T.exp(v) - 1)")) ==
        Verdict::Undecided);
  // No remainder is negative, and a proof covers what no input reaches.
  CHECK(byRunning(ofElement("int32", "T.max(x % 5, -1)"), ofElement("int32", "x % 5")) == Verdict::Same);
  CHECK(byRunning(ofElement("float32", "T.Select(x * v + x * x * x == T.float32(777.25), v, x)"),
                  ofElement("float32", "T.Select(x * x * x + v * x != T.float32(777.25), x, v)")) == Verdict::Same);
}

TEST_CASE("the tolerance follows the terms, and the first program's precision", "[interp]") {
  const std::string_view cancelling = "y + (x / T.float32(7) - X[r, 95 - k] / T.float32(7))";
  CHECK(byRunning(folded("float32", "0", cancelling),
                  folded("float32", "0", "y + x / T.float32(7) - X[r, 95 - k] / T.float32(7)")) == Verdict::Same);
  CHECK(byRunning(ofElement("float32", "x / T.float32(60)"), ofElement("float32", "x * T.float32(0.016666668)")) ==
        Verdict::Same);
  CHECK(byRunning(ofElement("float32", "x / T.float32(60)"), ofElement("float32", "x * T.float32(0.016667)")) ==
        Verdict::Different);
  CHECK(byRunning(folded("float32", "0", "y + x * v"),
                  folded("float32", "0", "T.Cast('float32', T.Cast('float16', y + x * v))")) == Verdict::Different);
}

TEST_CASE("a proof knows the algebra of the reals, and no more", "[interp]") {
  const std::string_view equal[][3] = {
      {"float32", "(x + v) * (x - v)", "x * x - v * v"},
      {"float32", "x / T.float32(3) + v / T.float32(3)", "(x + v) / T.float32(3)"},
      {"float32", "T.tanh(T.exp(x * T.float32(0.0625)))", "T.tanh(T.exp(x / T.float32(16)))"},
      {"float32", "T.max(T.max(x, T.float32(1)), T.max(v, T.float32(2)))", "T.max(T.max(v, x), T.float32(2))"},
      {"float32", "T.if_then_else(x > v, x, v + x)", "x + T.Select(v >= x, v, T.float32(0))"},
      {"float32", "T.sigmoid(x)", "T.float32(1) / (T.float32(1) + T.exp(-x))"},
      {"float32", "T.max(T.abs(x), T.abs(v))", "T.max(T.max(T.float32(0), T.abs(v)), T.abs(-x))"},
      {"int32", "(x << 3) + v * x", "x * (v + 8)"},
  };
  for (const auto& [type, first, second] : equal) {
    const Comparison result = byProof(ofElement(type, first), ofElement(type, second));
    INFO(first << ": " << result.explain());
    CHECK(result.verdict == Verdict::Same);
    CHECK(contains(result.summary, "chance of error is below 1e-"));
  }
  const std::string_view unproved[][3] = {
      {"float32", "x / T.float32(60)", "x * T.float32(0.016666668)"},
      {"float32", "T.min(x * x, T.float32(3e37))", "x * x"},
      {"float32", "T.abs(x)", "T.max(x, -x)"},
      {"int32", "T.Cast('int32', T.Cast('int64', x * v) // T.int64(3))",
       "T.Cast('int32', T.Cast('int64', x) * T.Cast('int64', v) // T.int64(3))"},
  };
  for (const auto& [type, first, second] : unproved) {
    INFO(first);
    CHECK(byProof(ofElement(type, first), ofElement(type, second)).verdict != Verdict::Same);
  }
}

TEST_CASE("a proof sees one term in a sum or a maximum", "[interp]") {
  for (const std::string_view step : {"y + x * v", "T.max(y, x)", "y * T.exp(x / T.float32(1024))"}) {
    INFO(step);
    const std::string whole = folded("float32", "1", step);
    CHECK(byProof(whole, folded("float32", "1", step, "k * 5 % 96")).verdict == Verdict::Same);
    CHECK(byProof(whole, folded("float32", "1", step, "k + (k + 56) // 96", 95)).verdict != Verdict::Same);
  }
  CHECK(byProof(folded("float32", "1", "y * T.exp(x / T.float32(1024))"),
                replaced(folded("float32", "0", "y + x / T.float32(1024)"), "      Y[r] = y + x / T.float32(1024)",
                         "      Y[r] = y + x / T.float32(1024)\n    Y[r] = T.exp(Y[r])"))
            .verdict == Verdict::Same);
}

TEST_CASE("a proof needs the sizes, and the data that steers", "[interp]") {
  const std::string gather = functionText("a: T.handle, I: T.Buffer((2,), 'int32'), Y: T.Buffer((2,), 'float32')", R"(
    n = T.int32()
    A = T.match_buffer(a, (n,), "float32")
    for i in range(2):
      Y[i] = A[I[i]] + A[I[i]])");
  const std::string doubled = replaced(gather, " + A[I[i]]", " * T.float32(2)");
  const Argument indices{"I", Array::zeros(kInt32, {2}), ""};
  CHECK(contains(byProof(gather, doubled, {{"n", {}, "9"}}).explain(), "data steers"));
  CHECK(contains(byProof(gather, doubled, {indices}).explain(), "pass --arg n="));
  CHECK(contains(byProof(gather, doubled, {indices, {"n", {}, "9"}}).summary, "but the given I, with n = 9"));
}

TEST_CASE("a sample shows a difference in a large program, and proves nothing", "[interp]") {
  const std::string sums = functionText("X: T.Buffer((4096,), 'int32'), Y: T.Buffer((4096, 64), 'int32')", R"(
    for i, j in T.grid(4096, 64):
      Y[i, j] = 0
      for k in range(256):
        Y[i, j] = Y[i, j] + X[i] * (j + k))");
  const CompareOptions options{.run = {.maxSteps = 3'000'000}};
  CHECK(contains(compareTexts(sums, replaced(sums, "range(256)", "range(256 - i // 4095)"), options).summary,
                 "Y[4095, 0]"));
  const Comparison alike = compareTexts(sums, replaced(sums, "(j + k)", "(k + j)"), options);
  CHECK(alike.verdict == Verdict::Undecided);
  CHECK(contains(alike.summary, "agree on a sample"));
}

TEST_CASE("sizes that were too large to try are not passed", "[interp]") {
  const std::string cubic = functionText("y: T.handle", R"(
    n = T.int32()
    Y = T.match_buffer(y, (n,), 'int32')
    for i, j, k in T.grid(n, n, n):
      Y[0] = Y[0] + T.Select(n > 130, j, k * 2))");
  const CompareOptions options{.run = {.maxSteps = 100'000}};
  const Comparison tooLarge = compareTexts(cubic, replaced(cubic, "130, j", "130, j + 1"), options);
  CHECK(tooLarge.verdict == Verdict::Undecided);
  CHECK(contains(tooLarge.summary, "too large to try with n = 1"));

  const std::string square = replaced(replaced(cubic, "n, n, n", "n, n, 1"), "130", "700");
  CHECK(byRunning(square, replaced(square, "700, j", "700, j + 1")) == Verdict::Different);
  CHECK(compareTexts(square, replaced(square, "700, j", "700, j + 1"), options).verdict == Verdict::Undecided);
}

TEST_CASE("two ways to round are not the same because no tie was met", "[interp]") {
  const std::string_view pairs[][2] = {
      {"T.round(x * T.float32(0.3))", "T.floor(x * T.float32(0.3) + T.float32(0.5))"},
      {"T.round(x / T.float32(0.7))", "T.nearbyint(x / T.float32(0.7))"},
      {"T.ceil(T.exp(x) + T.float32(0.1))", "T.floor(T.exp(x) + T.float32(0.1)) + T.float32(1)"},
      {"T.nearbyint(T.abs(x) * T.float32(0.3))",
       "T.Cast('float32', T.Cast('int32', T.abs(x) * T.float32(0.3) + T.float32(0.5)))"},
  };
  for (const auto& [first, second] : pairs) {
    INFO(first);
    CHECK(byRunning(ofElement("float32", first), ofElement("float32", second)) != Verdict::Same);
  }
  CHECK(byRunning(ofElement("float32", "T.round(x * v + x)"), ofElement("float32", "T.round(x + v * x)")) ==
        Verdict::Same);
}

TEST_CASE("a race that only the second has is a difference", "[interp]") {
  const std::string serial = functionText("X: T.Buffer((4, 8), 'int32'), Y: T.Buffer((8,), 'int32')", R"(
    for r in range(4):
      for c in range(8):
        Y[c] = Y[c] + X[r, c])");
  for (const std::string_view loop : {"T.parallel(4)", "T.thread_binding(4, 'blockIdx.x')"}) {
    const std::string racy = replaced(serial, "range(4)", loop);
    CHECK(contains(compareTexts(serial, racy).explain(), "race"));
    CHECK(byRunning(racy, replaced(racy, "Y[c] + X[r, c]", "X[r, c] + Y[c]")) == Verdict::Same);
  }
  CHECK(byRunning(serial, replaced(serial, "range(8)", "T.parallel(8)")) == Verdict::Same);
}

}  // namespace tirflat
