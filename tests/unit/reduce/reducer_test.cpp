#include "tirflat/reduce/reducer.h"

#include <algorithm>
#include <set>

#include "testing.h"
#include "tool.h"

namespace tirflat {
namespace {

constexpr std::string_view kModule = R"(@I.ir_module
class Module:
    I.module_attrs({"origin": "a model"})
    @T.prim_func
    def fill(Z: T.Buffer((9,), "int32")):
        for i in range(9):
            Z[i] = i

    @T.prim_func
    def scale(x: T.handle, Y: T.Buffer((T.int64(48), T.int64(8)), "float32"), steps: T.int32):
        T.func_attr({"tir.noalias": True, "note": 7})
        rows = T.int64()
        X = T.match_buffer(x, (rows, T.int64(8)), strides=(T.int64(16), T.int64(1)))
        for outer, inner in T.grid(T.int64(12), T.int64(4)):
            with T.block("row"):
                v = T.axis.spatial(T.int64(48), outer * T.int64(4) + inner)
                T.where(outer * T.int64(4) + inner < rows)
                row = T.match_buffer(Y[v, T.int64(0):T.int64(8)], (T.int64(8),))
                for j in T.unroll(T.int64(8), annotations={"hint": 1}):
                    base: T.float32 = X[v, j] * T.float32(3)
                    if steps > 2:
                        row[j] = T.exp(base) + T.float32(2)
                    else:
                        row[j] = T.log(X[v, j]) - base
)";

/// The last lines of the smallest program that has each of `parts`, and one of `choices`.
/// Every candidate on the way is checked.
std::string smallestWith(const std::vector<std::string_view>& parts,
                         const std::vector<std::string_view>& choices = {""}) {
  std::set<std::string> seen;
  const std::string result = reduce({"in.tir", std::string(kModule)}, {}, [&](const std::string& text, auto) {
    INFO(text);
    CHECK(runTool({}, text).status == kExitDone);
    CHECK(seen.insert(text).second);
    const auto has = [&](std::string_view part) { return contains(text, part); };
    return std::ranges::all_of(parts, has) && std::ranges::any_of(choices, has);
  });
  return result.substr(result.find('@'));
}

}  // namespace

TEST_CASE("all goes that the test does not ask for", "[reduce]") {
  CHECK(smallestWith({"T.log(X["}) == R"(@T.prim_func
def scale(X: T.Buffer((1,), "float32")):
    row = T.decl_buffer((1,))
    row[0] = T.log(X[0])
)");
}

TEST_CASE("a let is inlined, and a loop that must stay loses its attributes", "[reduce]") {
  const std::string result = smallestWith({"for j in", "X["}, {"T.exp(base)", "T.exp(X["});
  INFO(result);
  CHECK(contains(result, "for j in range(1):"));
  CHECK(contains(result, "= T.exp(X[0])"));
}

TEST_CASE("a block axis stays in its domain", "[reduce]") {
  CHECK(contains(smallestWith({"T.grid(T.int64(12), T.int64(4))", "T.axis.spatial(", ", outer * T.int64(4) + inner)"}),
                 "T.axis.spatial(T.int64(48), "));
}

TEST_CASE("a fault that needs the input's own spelling is reduced by lines", "[reduce]") {
  const std::string result = smallestWith({"T.float32(3)"});
  INFO(result);
  CHECK(!contains(result, "def fill"));
  CHECK(!contains(result, "steps > 2"));
  CHECK(!contains(result, "module_attrs"));
}

}  // namespace tirflat
