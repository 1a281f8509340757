// Each answer of the analyzer is checked at every point of small random loop nests.

#include <algorithm>
#include <map>

#include "random_indices.h"
#include "testing.h"
#include "tirflat/script/script.h"

using namespace tirflat;

namespace {

/// Fails at the first point where `e` has a value and `holds` does not.
void checkEverywhere(const RandomNest& nest, Expr e, std::string_view claim, Expr answer,
                     FunctionRef<bool(int64_t, const Point&)> holds) {
  nest.forEachPoint([&](const Point& point) {
    const auto value = valueAt(e, point);
    if (!value || holds(*value, point)) return;
    FAIL(concat(nest.describeNest(), "\n", describe(e), "\n", claim, " ", answer ? describe(answer) : "", "\nbut is ",
                *value, " at n, i, j, k = ", point[0], ", ", point[1], ", ", point[2], ", ", point[3]));
  });
}

}  // namespace

TEST_CASE("simplifying keeps each value and adds no overflow, and every rule fires", "[arith]") {
  std::map<std::string_view, int64_t> fired;
  for (int seed = 0; seed < scaled(2000); ++seed) {
    RandomNest nest(seed);
    for (int round = 0; round < 5; ++round) {
      const Expr e = round == 0 ? nest.condition(3) : nest.index(round);
      const Expr simpler = nest.analyzer.simplify(e);
      const Interval bounds = nest.analyzer.bounds(e);
      const int64_t factor = nest.analyzer.knownFactor(nest.analyzer.linear(e));
      const std::string claim = concat("is in ", bounds.lo, "..", bounds.hi, ", has the factor ", factor, " and is");
      checkEverywhere(nest, e, claim, simpler, [&](int64_t value, const Point& point) {
        return valueAt(simpler, point) == value && value >= bounds.lo && value <= bounds.hi &&
               (factor == 0 ? value == 0 : value % factor == 0);
      });
    }
    for (const auto& [rule, count] : nest.analyzer.ruleCounts()) fired[rule] += count;
  }
  for (const auto& [rule, count] : fired) {
    INFO(rule);
    CHECK(count > 0);
  }
}

TEST_CASE("an answer that was kept holds under the guards that come later", "[arith]") {
  int narrowed = 0;
  for (int seed = 0; seed < scaled(500); ++seed) {
    RandomNest nest(seed);
    const Expr questions[] = {nest.condition(2), nest.index(2), nest.index(3), nest.index(3)};
    const Interval unguarded = nest.analyzer.bounds(questions[1]);
    std::vector<Expr> guards;
    for (int step = 0; step < 10; ++step) {
      if (guards.empty() || (guards.size() < 3 && nest.between(0, 1) == 0)) {
        nest.analyzer.openScope();
        nest.analyzer.assume(guards.emplace_back(nest.condition(1)));
        // Other variables come to share the bits of the loops.
        for (int64_t i = nest.between(0, 20); i > 0; --i) nest.analyzer.bindValue(nest.build.var("x"), nest.index(1));
      } else {
        nest.analyzer.closeScope();
        guards.pop_back();
      }
      for (const Expr e : questions) {
        const Expr simpler = nest.analyzer.simplify(e);
        const Interval bounds = nest.analyzer.bounds(e);
        narrowed += e == questions[1] && bounds != unguarded;
        const std::string claim = concat("at step ", step, " is in ", bounds.lo, "..", bounds.hi, " and is");
        checkEverywhere(nest, e, claim, simpler, [&](int64_t value, const Point& point) {
          return std::ranges::any_of(guards, [&](Expr guard) { return valueAt(guard, point) != 1; }) ||
                 (valueAt(simpler, point) == value && value >= bounds.lo && value <= bounds.hi);
        });
      }
    }
  }
  CHECK(narrowed > scaled(500) / 2);
}

TEST_CASE("a guard sharpens an answer that was kept, until its scope ends", "[arith]") {
  Function function;
  Builder build(function);
  Analyzer analyzer(build);
  const Var* i = build.var("i");
  const Var* j = build.var("j");
  for (const Var* var : {i, j}) analyzer.bindRange(var, build.integer(0), build.integer(16));
  const Expr row = build.floorDiv(build.add(i, Expr{j}), 16);
  for (int round = 0; round < 2; ++round) {
    CHECK(describe(analyzer.simplify(row)) == "(i + j) // 16");
    const Analyzer::Scope scope(analyzer);
    analyzer.assume(build.less(build.add(i, Expr{j}), 16));
    CHECK(describe(analyzer.simplify(row)) == "0");
  }
}

TEST_CASE("a range holds every value of its index", "[arith]") {
  int answered = 0;
  for (int seed = 0; seed < scaled(1500); ++seed) {
    RandomNest nest(seed);
    const Expr e = nest.index(3);
    const auto range = nest.analyzer.range(nest.analyzer.linear(e), Vars(nest.loops).subspan(seed % 3));
    if (!range) continue;
    ++answered;
    const Expr lowest = nest.analyzer.expr(range->lowest, kInt64);
    const Expr highest = nest.analyzer.expr(range->highest, kInt64);
    checkEverywhere(nest, e, concat("runs from ", describe(lowest), " to"), highest, [&](int64_t value, Point point) {
      for (size_t loop = seed % 3; loop < 3; ++loop) point[nest.loops[loop]->id] = 1000;  // the bounds must not care
      const int64_t from = valueAt(lowest, point).value_or(value);
      return from <= value && value <= valueAt(highest, point).value_or(value) &&
             (!range->maxExtent || value - from < *range->maxExtent);
    });
  }
  CHECK(answered > scaled(1500) / 2);
}

TEST_CASE("indices that determine a variable never repeat for two of its values", "[arith]") {
  int proved = 0;
  for (int seed = 0; seed < scaled(1500); ++seed) {
    RandomNest nest(seed);
    const Expr first = nest.index(2);
    const Expr second = nest.index(2);
    const Linear indices[] = {nest.analyzer.linear(first), nest.analyzer.linear(second)};
    const Var* var = nest.loops[seed % 3];
    if (!nest.analyzer.isInjective(indices, {&var, 1}, nest.loops)) continue;
    ++proved;
    std::map<std::array<int64_t, 3>, int64_t> seen;
    checkEverywhere(nest, first, concat("determines ", var->name, " with"), second, [&](int64_t a, const Point& point) {
      const auto b = valueAt(second, point);
      return !b || seen.insert({{point[0], a, *b}, point[var->id]}).first->second == point[var->id];
    });
  }
  CHECK(proved > scaled(1500) / 10);
}

TEST_CASE("split iterators add up to their index", "[arith]") {
  int answered = 0;
  for (int seed = 0; seed < scaled(1500); ++seed) {
    RandomNest nest(seed);
    const Expr e = nest.index(2);
    const auto iterators = nest.analyzer.splitIterators(nest.analyzer.linear(e), nest.loops);
    if (!iterators) continue;
    answered += iterators->iterators.empty() ? 0 : 1;
    const Expr base = nest.analyzer.expr(iterators->base, kInt64);
    checkEverywhere(nest, e, "is its split iterators plus", base, [&](int64_t value, const Point& point) {
      for (const SplitIterator& iterator : iterators->iterators) {
        value -= point[iterator.var->id] / iterator.divisor % iterator.extent * iterator.stride;
      }
      return valueAt(base, point) == value;
    });
  }
  CHECK(answered > scaled(1500) / 20);
}

TEST_CASE("a chain of a thousand remainders keeps its value", "[arith]") {
  Function function;
  Builder build(function);
  Expr chain = build.var("n");
  for (int divisor = 4000; divisor > 3000; --divisor) chain = build.floorMod(chain, divisor);
  const Expr simpler = Analyzer(build).simplify(chain);
  CHECK(valueAt(simpler, {2999}).value_or(-1) == 2999);
  CHECK(valueAt(simpler, {3500}).value_or(-1) == 0);
  CHECK(valueAt(simpler, {4007}).value_or(-1) == 7);
}
