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
      const auto let = e->as<Var>() ? lets_.find(e) : lets_.end();
      return (nodes += let == lets_.end() ? 1 : let->second.nodes) > kMostCopiedNodes;
    };
    if (findExpr(value, isTooLarge)) return false;
    // A chain of plain copies never grows, and would be written out by one deep recursion.
    lets_[var] = {value->as<Var>() ? (*this)(value) : value, nodes};
    return true;
  }

  Expr operator()(Expr e) { return lets_.empty() ? e : apply(e); }

 private:
  struct Value {
    Expr expr;
    /// Once it is written out.
    int nodes;
    bool isWrittenOut = false;
  };

  Expr rewriteExpr(Expr e) override {
    const auto let = e->as<Var>() ? lets_.find(e) : lets_.end();
    if (let == lets_.end()) return descend(e);
    Value& value = let->second;
    return std::exchange(value.isWrittenOut, true) ? value.expr : value.expr = apply(value.expr);
  }

  std::unordered_map<Expr, Value> lets_;
};

}  // namespace tirflat
