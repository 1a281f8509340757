#pragma once

#include "arith/algebra.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {

/// Reads expressions into sums, and writes a sum back where that is both shorter and free of new overflow.
class Simplifier final : public Rewriter {
 public:
  explicit Simplifier(Algebra& algebra) : Rewriter(algebra.build), algebra_(algebra) {}

  /// As `Analyzer::linear`.
  Linear linear(Expr e);
  /// The very value: data that may have wrapped is one opaque atom.
  Linear exact(Expr e) { return readExactly(e).sum; }
  /// The sum before and after that is allowed for.
  std::pair<Linear, Linear> sums(Expr e);
  /// In `assume.cpp`.
  void assume(Expr condition, bool holds);
  void assumeNonNegative(const Linear& sum);

 private:
  Expr rewriteExpr(Expr e) override;
  void openScope() override { algebra_.facts.openScope(); }
  void closeScope() override { algebra_.facts.closeScope(); }
  void noteCondition(Expr condition, bool holds) override { assume(condition, holds); }

  Reading read(Expr e);
  Reading readExactly(Expr e);
  bool mayWrap(const Reading& reading);
  Reading wrapped(const Reading& reading, bool isIndex = false);
  Linear dataIn(const Linear& sum);
  /// Adds `scale * e` to `sum`, and gives the plain form of `e`.
  Expr accumulate(Expr e, int64_t scale, Linear& sum);
  Expr accumulateOther(Expr e, int64_t scale, Linear& sum);
  Expr accumulateVariable(const Var& var, int64_t scale, Linear& sum);
  Expr accumulateBinary(const Binary& node, int64_t scale, Linear& sum);
  /// For an operator that is no sum or multiple.
  Expr accumulateOperation(const Binary& node, int64_t scale, Linear& sum);
  Reading readOperation(const Binary& node);
  Expr accumulateCast(const Cast& node, int64_t scale, Linear& sum);
  Expr accumulateAtom(Expr simplified, int64_t scale, Linear& sum);
  Expr wrapLiterals(Expr plain, int64_t scale, Linear& sum);
  Expr shortest(const Reading& reading);
  bool isSafe(const Linear& sum, DType type, ListArg<const Linear*> computed);
  Expr rebuild(const Binary& node, Expr left, Expr right);

  Expr simplifyOther(Expr e);
  Expr simplifyLogic(const Binary& node);
  Expr compareIndices(const Binary& node);
  Expr reduceComparison(BinaryOp op, Linear difference, DType type, ListArg<const Linear*> sides);
  Expr foldBinary(const Binary& node);
  Expr foldVectors(const Binary& node);

  void assumeComparison(const Binary& comparison, bool holds);

  Algebra& algebra_;
  /// The plain form may become the result, so each division in it is worth shortening. A question needs only the sum.
  bool simplifying_ = false;
  /// The sum that is being read has data in it.
  bool sawData_ = false;
  /// The sum that is being read is an index or a bound.
  bool inIndex_ = false;
};

/// The sum that is negative exactly when `a op b` holds, for the four orderings, given `a - b`.
Linear negativeWhen(BinaryOp ordering, const Linear& difference);

}  // namespace tirflat
