#pragma once

#include <optional>

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {

/// A rewriter whose `facts` follow the loops, block axes, lets, guards and asserts that `descend` passes.
/// One that changes nothing is the way to read a function with facts at hand.
class ScopedRewriter : public Rewriter {
 public:
  explicit ScopedRewriter(Builder& build) : Rewriter(build), own_(build), facts(*own_) {}
  /// Starts from what `outer` knows, for a part of a function.
  ScopedRewriter(Builder& build, Analyzer& outer) : Rewriter(build), facts(outer) {}

 private:
  std::optional<Analyzer> own_;

 protected:
  void openScope() override { facts.openScope(); }
  void closeScope() override { facts.closeScope(); }
  void noteLoop(const For& loop) override { facts.bindLoop(loop); }
  void noteAxis(const BlockAxis& axis) override { facts.bindAxis(axis); }
  void noteValue(const Var* var, Expr value) override { facts.bindValue(var, value); }
  void noteCondition(Expr condition, bool holds) override { facts.assume(condition, holds); }

  Analyzer& facts;
};

}  // namespace tirflat
