#include <algorithm>

#include "arith/algebra.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Whether two threads may get different values from `node` although its operands are the same.
bool isPerThread(Expr node) {
  if (const auto* load = node->as<Load>()) return load->buffer->scope().kind > MemoryKind::Shared;
  const auto* call = node->as<Call>();
  return call && infoOf(call->op).effect == Effect::ChangesState;
}

bool has(Vars vars, const Var* var) { return std::find(vars.begin(), vars.end(), var) != vars.end(); }

/// The variable that `node` is, or the pointer that it reads through.
const Var* variableIn(Expr node) {
  const auto* load = node->as<Load>();
  return load ? load->buffer->data : node->as<Var>();
}

}  // namespace

Origins Algebra::originsOf(Expr e) {
  constexpr size_t kMostOrigins = 24;  // keeps a long chain of lets linear
  Origins origins;
  const auto include = [&](const Var* var) {
    origins.unknown |= origins.vars.size() == kMostOrigins;
    if (!origins.unknown && !has(origins.vars, var)) origins.vars.push_back(var);
  };
  walk(e, [&](Expr node) {
    origins.unknown |= isPerThread(node);
    const Var* var = variableIn(node);
    if (!var) return;
    const Origins* further = facts.of(atoms.variable(var)).origins;
    if (!further) return node == var ? include(var) : void();
    origins.unknown |= further->unknown;
    for (const Var* origin : further->vars) include(origin);
  });
  return origins;
}

bool anyLeaf(const Linear& sum, FunctionRef<bool(Expr)> test) {
  return std::any_of(sum.terms.begin(), sum.terms.end(), [&](Term term) {
    return term.atom->expr ? test(term.atom->expr) : anyLeaf(term.atom->left, test) || anyLeaf(term.atom->right, test);
  });
}

bool Analyzer::dependsOn(Expr e, Vars vars) {
  const auto factsOf = [&](const Var* var) -> const AtomFacts& {
    return algebra_->facts.of(algebra_->atoms.variable(var));
  };
  return !vars.empty() && findExpr(e, [&](Expr node) {
    const Var* var = variableIn(node);
    if (isPerThread(node) || has(vars, var)) return true;
    if (!var) return false;
    const AtomFacts& let = factsOf(var);
    return let.origins && std::any_of(vars.begin(), vars.end(), [&](const Var* source) {
             const AtomFacts& earlier = factsOf(source);
             const bool unlisted = let.origins->unknown || earlier.origins;
             return unlisted ? earlier.bindOrder < let.bindOrder : has(let.origins->vars, source);
           });
  });
}

bool Analyzer::dependsOn(const Linear& sum, Vars vars) {
  return sum.overflowed || anyLeaf(sum, [&](Expr leaf) { return dependsOn(leaf, vars); });
}

}  // namespace tirflat
