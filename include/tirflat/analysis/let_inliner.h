#pragma once

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

/// Whether `e` may stand wherever a variable for it stood: it reads no memory, and copies of it stay small.
inline bool isCheapToCopy(Expr e) {
  constexpr int kMostNodes = 200;
  int nodes = 0;
  return e->effect == Effect::Pure && !findExpr(e, [&](Expr) { return ++nodes > kMostNodes; });
}

/// Restates indices and conditions without the lets that they name, so that they can be compared, or used elsewhere.
class LetInliner {
 public:
  explicit LetInliner(Builder& build) : lets_(build) {}

  /// Whether the let will be looked through.
  bool learn(const Let& let) { return learn(let.var, let.value); }
  bool learn(const Var* var, Expr value) {
    if (!var->type.isInteger() && !var->type.isBool()) return false;
    value = (*this)(value);
    if (!isCheapToCopy(value)) return false;
    lets_.replace(var, value);
    hasLets_ = true;
    return true;
  }

  Expr operator()(Expr e) { return hasLets_ ? lets_.apply(e) : e; }

 private:
  Rewriter lets_;
  bool hasLets_ = false;
};

}  // namespace tirflat
