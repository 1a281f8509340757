#pragma once

// Recognises a matmul in a nest, from what its accesses depend on.

#include "passes/schedule/nest.h"

namespace tirflat::schedule {

/// `sum[i] = sum[i] + a * b`
struct MultiplyAdd {
  const Store* store;
  /// Without the casts that widen them, if they are then of one size.
  Expr a, b;
  /// The product is rounded to the operands' type before it is widened.
  bool roundsProduct;

  static std::optional<MultiplyAdd> of(Stmt s);
};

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
std::optional<Matmul> matchMatmul(Builder& build, Analyzer& analyzer, Aliases& aliases, const For& outermost);

/// How to read an operand from memory.
struct OperandLayout {
  /// Neighbours in memory differ in k, and not in m or n.
  bool alongK;
  /// How many elements one aligned access can fetch.
  int width;
};
/// `outer` is the matmul's m for `a`, and its n for `b`.
OperandLayout layoutOf(Builder& build, Analyzer& analyzer, const Aliases& aliases, const Matmul& matmul, Expr operand,
                       const FusedLoops& outer);

inline constexpr int kCopyBytes = 16;
constexpr int bytesOf(DType type) { return type.totalBits() / 8; }

}  // namespace tirflat::schedule
