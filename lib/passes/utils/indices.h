#pragma once

// Small questions about indices.

#include <algorithm>
#include <cmath>

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

/// Of an array that TMA copies from or to. It leaves an int32 coordinate room to pass the edge by a tile.
inline constexpr int64_t kLongestBoxSide = 1 << 30;

/// Whether `e` names only parameters and symbols, and reads no memory.
inline bool isKnownOnEntry(const Function& function, Expr e) {
  return e->effect == Effect::Pure && !findExpr(e, [&](Expr part) {
           return part->as<Var>() && !mentionsAny(part, function.symbols) &&
                  std::ranges::count(function.params, part, &Param::var) == 0;
         });
}

/// How far `index` moves with one step of `var`. `index` must not be in scope of a guard that fixes `var`.
inline Linear strideOf(Analyzer& analyzer, const Linear& index, const Var* var) {
  return analyzer.refine(index, var, analyzer.linear(var) + 1) - analyzer.refine(index);
}

/// Whether `e` is a literal whose bits are all 0, which hardware can fill in.
inline bool hasOnlyZeroBits(Expr e) {
  if (const auto* vector = e->as<Broadcast>()) return hasOnlyZeroBits(vector->value);
  const auto* real = e->as<FloatImm>();
  return real ? real->value == 0 && !std::signbit(real->value) : isLiteral(e, 0);
}

}  // namespace tirflat
