#pragma once

// Recognises a matmul in a nest, from what its accesses depend on.

#include "passes/schedule/vectors.h"

namespace tirflat::schedule {

/// For each batch, m and n: `prologue`, a sum of `a * b` over k, and `epilogue`. `a` does not depend on n nor `b` on m,
/// the nest writes nothing that they read, and its iterations are independent.
struct Matmul {
  FusedLoops batch, m, n, k;
  Expr a, b;
  bool roundsProduct;
  /// A buffer of one element.
  const Buffer* accumulator;
  /// Only lets.
  Body prologue;
  /// What the accumulator starts from.
  Expr start;
  /// Has no loops.
  Body epilogue;
  SourceLoc loc;
};

/// Takes the form that `promote-scalars` leaves. N is the side along which the results lie closer together.
std::optional<Matmul> matchMatmul(Site site, const For& outermost);

/// How to read an operand from memory.
struct OperandLayout {
  /// Neighbours in memory differ in k, and not in m or n.
  bool alongK;
  /// How many elements a thread stages at once.
  int width;
};
/// `outer` is the matmul's m for `a`, and its n for `b`. Without `hasVectors`, the width is 1.
OperandLayout layoutOf(Site site, Expr operand, const FusedLoops& k, const FusedLoops& outer, bool hasVectors = true);

/// Assumes that the symbolic sizes let whole vectors fit the operand's rows, and gives that condition. It is null if
/// none is needed, or none would widen the copies.
Expr assumeWideCopies(Site site, Expr operand, const FusedLoops& k, const FusedLoops& outer, LoopList batch);

inline bool isZero(Expr e) { return isLiteral(e, 0) || (e->as<FloatImm>() && e->cast<FloatImm>().value == 0); }

}  // namespace tirflat::schedule
