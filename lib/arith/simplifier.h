#pragma once

#include "arith/algebra.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {

/// Reads expressions into sums, and writes a sum back where that is both shorter and free of new overflow.
class Simplifier final : public Rewriter {
 public:
  explicit Simplifier(Algebra& algebra) : Rewriter(algebra.build), algebra_(algebra) {}

  Linear linear(Expr e) { return read(e).sum; }
  /// In `assume.cpp`.
  void assume(Expr condition, bool holds);
  void assumeNonNegative(const Linear& sum);

 private:
  struct Reading {
    Linear sum;
    /// The expression as it was written, with its literals folded and whatever is inside its atoms simplified.
    Expr plain;
  };

  Expr rewriteExpr(Expr e) override;
  void openScope() override { algebra_.facts.openScope(); }
  void closeScope() override { algebra_.facts.closeScope(); }
  void noteCondition(Expr condition, bool holds) override { assume(condition, holds); }

  Reading read(Expr e);
  /// Adds `scale * e` to `sum`, and gives the plain form of `e`.
  Expr accumulate(Expr e, int64_t scale, Linear& sum);
  Expr accumulateBinary(const Binary& node, int64_t scale, Linear& sum);
  Expr accumulateCast(const Cast& node, int64_t scale, Linear& sum);
  Expr accumulateAtom(Expr simplified, int64_t scale, Linear& sum);
  Expr shortest(const Reading& reading);
  bool isSafe(const Linear& sum, DType type);
  Expr rebuild(const Binary& node, Expr left, Expr right);

  Expr simplifyOther(Expr e);
  Expr simplifyLogic(const Binary& node);
  Expr compareIndices(const Binary& node);
  Expr reduceComparison(BinaryOp op, Linear difference, DType type);
  Expr foldBinary(const Binary& node);
  Expr foldVectors(const Binary& node);

  void assumeComparison(const Binary& comparison, bool holds);

  Algebra& algebra_;
  /// The plain form may become the result, so each division in it is worth shortening. A question needs only the sum.
  bool simplifying_ = false;
};

/// The sum that is negative exactly when `a op b` holds, for the four orderings, given `a - b`.
Linear negativeWhen(BinaryOp ordering, const Linear& difference);

}  // namespace tirflat
