#pragma once

#include <optional>

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {

/// A rewriter whose `analyzer` follows the loops, block axes, lets, guards and asserts that `descend` passes.
/// One that changes nothing is the way to read a function with facts at hand.
class ScopedRewriter : public Rewriter {
 public:
  explicit ScopedRewriter(Builder& build) : Rewriter(build), own_(build), analyzer(*own_) {}
  /// Starts from what `outer` knows, for a part of a function.
  ScopedRewriter(Builder& build, Analyzer& outer) : Rewriter(build), analyzer(outer) {}

 private:
  std::optional<Analyzer> own_;

 protected:
  void openScope() override { analyzer.openScope(); }
  void closeScope() override { analyzer.closeScope(); }
  void noteLoop(const For& loop) override { analyzer.bindLoop(loop); }
  void noteAxis(const BlockAxis& axis) override { analyzer.bindAxis(axis); }
  void noteValue(const Var* var, Expr value) override { analyzer.bindValue(var, value); }
  void noteCondition(Expr condition, bool holds) override { analyzer.assume(condition, holds); }

  Analyzer& analyzer;
};

}  // namespace tirflat
