// Shorthands for the statements that passes make most. The verifier checks their types.

#include <algorithm>
#include <utility>

#include "tirflat/ir/builder.h"

namespace tirflat {

Stmt Builder::let(const Var* var, Expr value) { return stmt(Let{{}, var, value}); }
Stmt Builder::allocate(const Buffer* buffer) { return stmt(Allocate{{}, buffer}); }
Stmt Builder::declare(const Buffer* buffer) { return stmt(Declare{{}, buffer}); }
Stmt Builder::evaluate(Expr value) { return stmt(Evaluate{{}, value}); }

Stmt Builder::store(const Buffer* buffer, ListArg<Expr> indices, Expr value, Expr predicate) {
  return stmt(Store{{}, buffer, list(indices), convert(value, accessType(*buffer, indices, loc)), predicate});
}

Stmt Builder::assertion(Expr condition, std::string_view message) {
  return stmt(Assert{{}, condition, "", list({message})});
}

Stmt Builder::ifThen(Expr condition, ListArg<Stmt> thenBody, ListArg<Stmt> elseBody) {
  return stmt(If{{}, condition, list(thenBody), list(elseBody)});
}

Stmt Builder::loop(const Var* var, Expr extent, ListArg<Stmt> body, LoopKind kind) {
  return withBody(For{{}, kind, {}, var, integer(0, var->type), convert(extent, var->type)}, body);
}

Stmt Builder::launch(ThreadAxis axis, const Var* var, Expr extent, ListArg<Stmt> body) {
  return withBody(For{{}, LoopKind::Launch, axis, var, integer(0, var->type), convert(extent, var->type)}, body);
}

Stmt Builder::attr(const Datum* node, std::string_view key, Expr value, ListArg<Stmt> body) {
  return stmt(Attr{{}, node, key, value, list(body)});
}

Stmt Builder::barrier() { return evaluate(call(Intrinsic::StorageSync, {string("shared")})); }

const Var* Builder::define(std::string_view name, Expr value, StmtList& out) {
  out.push_back(let(var(name, value->type), value));
  return out.back()->cast<Let>().var;
}

const Load* Builder::defineCell(std::string_view name, DType type, StmtList& out) {
  out.push_back(allocate(buffer(name, type, {integer(1)}, Scope::named("local"))));
  return load(definedBuffer(out.back()), {integer(0)});
}

void Builder::assertPreconditions() {
  if (preconditions_.empty()) return;
  const Body body = function_.body;
  const auto rest = std::find_if(body.begin(), body.end(), [](Stmt s) { return !s->as<Assert>(); });
  StmtList checks(Body(body.begin(), rest));
  std::unordered_multimap<uint32_t, size_t> byHash;
  // Two checks of one pair of arguments differ only in whether they let the pair be one array.
  const auto subjectOf = [&](size_t i) {
    const Expr& condition = checks[i]->cast<Assert>().condition;
    const Call* pair = asCall(condition, Intrinsic::Disjoint);
    return pair ? pair->args.first(4) : Exprs(&condition, 1);
  };
  const auto hashOf = [&](size_t i) { return subjectOf(i)[0]->hash + 3 * subjectOf(i)[subjectOf(i).size() / 2]->hash; };
  for (size_t i = 0; i < checks.size(); ++i) byHash.emplace(hashOf(i), i);
  for (const Stmt check : std::exchange(preconditions_, {})) {
    const size_t added = checks.size();
    checks.push_back(check);
    const auto [first, last] = byHash.equal_range(hashOf(added));
    const auto known =
        std::find_if(first, last, [&](auto& entry) { return equal(subjectOf(entry.second), subjectOf(added)); });
    if (known == last) {
      byHash.emplace(hashOf(added), added);
      continue;
    }
    const Call* pair = asCall(check->cast<Assert>().condition, Intrinsic::Disjoint);
    if (pair && isLiteral(pair->args[4], 0)) checks[known->second] = check;
    checks.pop_back();
  }
  checks.append(Body(rest, body.end()));
  function_.body = list(checks);
}

}  // namespace tirflat
