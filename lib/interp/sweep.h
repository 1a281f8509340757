#pragma once

// The usual case of an operation, for all lanes in one loop that has no branch and so becomes vector instructions.

#include "interp/machine.h"

namespace tirflat::interp {

/// Calls `loop`, compiled for the widest vectors that the processor has.
template <class Loop>
auto vectorized(const Loop& loop) {
#ifdef __x86_64__
  const auto wide = [](const Loop& same) __attribute__((target("avx2"), flatten)) { return same(); };
  if (__builtin_cpu_supports("avx2")) return wide(loop);
#endif
  return loop();
}

/// Sets `result` to `quick(a, b, trouble)`, if the active lanes are the first ones and `a` or `b` varies.
/// `quick` sets a bit of `trouble` where it may be wrong. Unless this gives true, the caller takes each lane with care.
template <class Quick>
bool sweep(Machine& m, const Quick quick, Reg result, Reg a, Reg b) {
  if (!m.areFirstLanesActive()) return false;
  const size_t count = m.active().size();
  Word* const out = m.column(result).words;
  const Word* const x = m.column(a).words;
  const Word* const y = m.column(b).words;
  return vectorized([=] {
    uint64_t trouble = 0;
    const Word first = *x;
    const Word second = *y;
    if (a.axes == 0) {
      for (size_t i = 0; i < count; ++i) out[i] = quick(first, y[i], trouble);
    } else if (b.axes == 0) {
      for (size_t i = 0; i < count; ++i) out[i] = quick(x[i], second, trouble);
    } else {
      for (size_t i = 0; i < count; ++i) out[i] = quick(x[i], y[i], trouble);
    }
    return trouble == 0;
  });
}

/// Not 0 unless the word fits in an int32.
constexpr uint64_t beyondInt32(uint64_t word) { return (word + (uint64_t{1} << 31)) >> 32; }

}  // namespace tirflat::interp
