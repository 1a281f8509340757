#pragma once

#include "tirflat/support/text.h"

namespace tirflat {

inline constexpr std::string_view kCopy = R"(@T.prim_func
def copy(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4, 8), "float32")):
    for i, j in T.grid(4, 8):
        B[i, j] = A[i, j]
)";

/// A module of `count` functions, each four lines long. Every `brokenEvery`-th uses a name that is not defined.
inline std::string moduleOf(int count, int brokenEvery = 0) {
  std::string text = "@I.ir_module\nclass Module:\n";
  for (int i = 1; i <= count; ++i) {
    const bool broken = brokenEvery != 0 && i % brokenEvery == 0;
    append(text, "    @T.prim_func\n    def f", i, "(A: T.Buffer((", i, ", 8), \"int32\")):\n");
    append(text, "        for i, j in T.grid(", i, ", 8):\n            A[i, j] = ", broken ? "missing" : "j", "\n");
  }
  return text;
}

}  // namespace tirflat
