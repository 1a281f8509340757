#pragma once

#include <utility>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

inline constexpr int kMostCopiedNodes = 200;

/// Whether `e` may stand wherever a variable for it stood: it reads no memory, and copies of it stay small.
inline bool isCheapToCopy(Expr e) {
  int nodes = 0;
  return e->effect == Effect::Pure && !findExpr(e, [&](Expr) { return ++nodes > kMostCopiedNodes; });
}

/// Restates indices and conditions without the lets that they name, so that they can be compared, or used elsewhere.
/// A let is written out when it is first asked for, since most never are.
class LetInliner : private Rewriter {
 public:
  using Rewriter::Rewriter;

  /// Whether the let will be looked through.
  bool learn(const Let& let) { return learn(let.var, let.value); }
  bool learn(const Var* var, Expr value) {
    if ((!var->type.isInteger() && !var->type.isBool()) || value->effect != Effect::Pure) return false;
    int nodes = 0;
    const auto isTooLarge = [&](Expr e) {
      const Value* let = e->as<Var>() ? lets_.find(e->as<Var>()) : nullptr;
      return (nodes += let ? let->nodes : 1) > kMostCopiedNodes;
    };
    if (findExpr(value, isTooLarge)) return false;
    // A chain of plain copies never grows, and would be written out by one deep recursion.
    const Expr shortest = value->as<Var>() ? (*this)(value) : value;
    lets_[var] = {shortest, nodes};
    return true;
  }

  Expr operator()(Expr e) {
    // A search is cheaper than a rewrite, and most indices name no let.
    const auto isLet = [&](const Var* var) { return lets_.contains(var); };
    return !e || lets_.empty() || (e->isPlain && !findVar(e, isLet)) ? e : apply(e);
  }

 private:
  struct Value {
    Expr expr = nullptr;
    /// Once it is written out.
    int nodes = 0;
    bool isWrittenOut = false;
  };

  Expr rewriteExpr(Expr e) override {
    Value* let = e->as<Var>() ? lets_.find(e->as<Var>()) : nullptr;
    if (!let) return descend(e);
    return std::exchange(let->isWrittenOut, true) ? let->expr : let->expr = apply(let->expr);
  }

  PointerMap<Var, Value> lets_;
};

}  // namespace tirflat
