// The passes that rest on the analyses, with arguments that overlap.

#include "programs.h"
#include "testing.h"

namespace tirflat {
namespace {

std::string lowered(const std::string& program) {
  const ToolResult result = runTool({"-p", "lower-for-cuda", "--verify-each"}, program);
  INFO(result.err);
  REQUIRE(result.status == 0);
  return result.out;
}

/// A module that hands `main` two windows on one array, the second `shift` elements after the first.
std::string calledWithOverlap(std::string_view function, int shift) {
  std::string text =
      concat("@I.ir_module\nclass Module:\n    @T.prim_func\n    def caller(M: T.Buffer((512,), 'int32')):\n",
             "        Module.main(M.data, T.address_of(M[", shift, "]))\n\n    ");
  for (const char c : function.substr(function.find('@')))
    text += c == '\n' ? std::string("\n    ") : std::string(1, c);
  return text;
}

Comparison compare(const std::string& before, const std::string& after) {
  const std::unique_ptr<LoadedModule> first = loadText(before), second = loadText(after);
  CompareOptions options;
  options.run.checkRaces = true;
  options.trials = 1;
  return compareRuns({first->functions[0], first->functions}, {second->functions[0], second->functions}, options);
}

bool isRefused(const Comparison& comparison) {
  return comparison.inSecond && contains(comparison.explain(), "must not overlap");
}

TEST_CASE("a call in place runs wherever that is right", "[analysis]") {
  struct Case {
    const char* body;
    bool inPlace, shifted;
  };
  const Case cases[] = {
      {"for i, j in T.grid(16, 16):\n  B[i, j] = A[i, j] * 2", true, false},
      {"for i, j in T.grid(16, 16):\n  B[i, j] = A[j, i]", false, false},
      {"for i in range(1, 256):\n  B[i // 16, i % 16] = A[i // 16, i % 16] + B[(i - 1) // 16, (i - 1) % 16]", true,
       true},
      {"S = T.alloc_buffer((16,), 'int32')\n for i in range(16):\n  S[i] = 0\n  for j in range(16):\n   S[i] += A[i, "
       "j]\n"
       " for i, j in T.grid(16, 16):\n  B[i, j] = A[i, j] - S[i]",
       true, false},
      {"W = T.alloc_buffer((16, 16), 'int32')\n P = T.alloc_buffer((16, 16), 'int32')\n for i, j in T.grid(16, 16):\n  "
       "W[i, j] = i - j\n"
       " for i, j in T.grid(16, 16):\n  P[i, j] = 0\n  for k in range(16):\n   P[i, j] += W[i, k] * W[k, j]\n"
       " for i, j in T.grid(16, 16):\n  B[i, j] = P[i, j] + A[i, j]",
       true, false},
      {"P = T.alloc_buffer((16, 16), 'int32')\n for i, j in T.grid(16, 16):\n  P[i, j] = 0\n  for k in range(16):\n   "
       "P[i, j] += A[i, k] * A[k, j]\n"
       " for i, j in T.grid(16, 16):\n  B[i, j] = P[i, j] + 1",
       false, false},
      {"t = T.launch_thread('threadIdx.x', 256)\n S = T.decl_buffer((16, 16), 'int32', scope='shared')\n"
       " S[t // 16, t % 16] = A[t // 16, t % 16]\n B[t // 16, t % 16] = S[t % 16, t // 16]",
       true, true},
  };
  for (const auto& [body, inPlace, shifted] : cases) {
    const std::string program = concat(
        "@T.prim_func\ndef main(A: T.Buffer((16, 16), 'int32'), B: T.Buffer((16, 16), 'int32')):\n ", body, '\n');
    const std::string after = lowered(program);
    for (const auto& [shift, runs] : {std::pair(0, inPlace), std::pair(16, shifted), std::pair(256, true)}) {
      const Comparison comparison = compare(calledWithOverlap(program, shift), calledWithOverlap(after, shift));
      INFO(after << "shift " << shift << ": " << comparison.explain());
      CHECK((runs ? comparison.verdict == Verdict::Same : isRefused(comparison)));
    }
  }
}

}  // namespace
}  // namespace tirflat
