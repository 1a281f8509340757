#include "passes/schedule/nest.h"

#include <algorithm>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

bool isThreadLoop(Stmt s) { return s->as<For>() && s->cast<For>().isThread(); }

bool writesGlobalMemory(Stmt s) {
  if (const auto* store = s->as<Store>()) return store->buffer->scope().kind == MemoryKind::Global;
  return ownEffect(s) == Effect::ChangesState &&
         findOwnExpr(s, [](Expr e) { return asCall(e, Intrinsic::AtomicAdd) != nullptr; });
}

bool isPure(Expr e) { return !e || e->effect == Effect::Pure; }

/// Empty if there is none.
std::string obstacleTo(const For& loop, bool isOutermost, const Aliases& aliases, const Accesses& accesses,
                       Dependences& dependences) {
  if (leavesLoop(loop.body)) return concat("the loop over ", loop.var->name, " has a break or continue");
  for (const Expr bound : {loop.begin, loop.end, loop.step}) {
    if (!bound || literalValue(bound)) continue;
    if (!isPure(bound) || (!isOutermost && (accesses.definesPartOf(bound) || !isSafeAnywhere(bound)))) {
      return concat("the bounds of ", loop.var->name, " are not known ahead of the nest");
    }
  }
  const Access* write =
      dependences.findConflict([&](auto& a, auto& b) { return dependences.mayConflict(a, b, Vars(&loop.var, 1)); });
  return write ? concat("two values of ", loop.var->name, " may touch one element of ", aliases.nameOf(write->root()))
               : "";
}

}  // namespace

bool needsThreads(const Function& function) {
  return function.returnType.isVoid() &&
         findStmt(function.body, &writesGlobalMemory, [](Stmt s) { return !isThreadLoop(s); });
}

bool hasThreads(Body body) { return findStmt(body, &isThreadLoop) != nullptr; }

bool mayReturnOnDevice(Stmt s) {
  const auto hostDecides = [](Stmt one) {
    return one->as<Attr>() || (one->as<If>() && ownEffect(one) == Effect::Pure);
  };
  const auto returnsWithin = [&](Stmt one) {
    return !hostDecides(one) && !one->as<Jump>() && findStmt(only(one), &isReturn) && !hasThreads(only(one));
  };
  return findStmt(only(s), returnsWithin, hostDecides);
}

void UnboundRewriter::rewriteStmt(Stmt s, StmtList& out) {
  if (isThreadLoop(s)) return out.push_back(s);
  if (s->as<For>() && !hasThreads(only(s))) return rewriteNest(s->cast<For>(), out);
  out.push_back(descend(s));
}

Nest Nest::of(const For& outermost) {
  Nest nest{{&outermost}, outermost.body};
  const auto isPreamble = [](Stmt s) { return s->as<Declare>() || (s->as<Let>() && isPure(s->cast<Let>().value)); };
  size_t throughLastLoop = 1;
  for (Body body = outermost.body; !body.empty() && std::all_of(body.begin(), body.end() - 1, isPreamble);) {
    const auto* loop = body.back()->as<For>();
    const auto* guard = body.back()->as<If>();
    if (!loop && !(guard && guard->elseBody.empty() && isPure(guard->condition))) break;
    nest.headers.append(body);
    body = loop ? loop->body : guard->thenBody;
    if (loop) {
      nest.body = body;
      throughLastLoop = nest.headers.size();
    }
  }
  nest.headers.truncate(throughLastLoop);
  return nest;
}

LoopList Nest::loops() const {
  LoopList result;
  for (const Stmt header : headers) {
    if (const auto* loop = header->as<For>()) result.push_back(loop);
  }
  return result;
}

Body Nest::without(Builder& build, const LoopList& removed) const {
  std::vector<Stmt> reversed(body.rbegin(), body.rend());
  const auto take = [&] {
    const std::vector<Stmt> inner(reversed.rbegin(), reversed.rend());
    reversed.clear();
    return build.list(inner);
  };
  for (size_t i = headers.size(); i-- > 0;) {
    Stmt header = headers[i];
    if (std::find(removed.begin(), removed.end(), header) != removed.end()) continue;
    if (const auto* loop = header->as<For>()) header = wrapInLoops(build, {loop}, take())[0];
    if (const auto* guard = header->as<If>()) header = build.ifThen(guard->condition, take());
    reversed.push_back(header);
  }
  return take();
}

Body wrapInLoops(Builder& build, const LoopList& loops, Body body) {
  body = build.arena().copy(body);
  for (size_t i = loops.size(); i-- > 0;) {
    For loop = *loops[i];
    loop.body = body;
    body = build.list<Stmt>({build.stmt(loop)});
  }
  return body;
}

ParallelLoops findParallelLoops(Builder& build, Analyzer& analyzer, Aliases& aliases, const For& outermost,
                                size_t wanted) {
  const Stmt whole = &outermost;
  const Accesses accesses(build, aliases, only(whole));
  if (accesses.unknownEffect) return {{}, "it makes a call whose effects are unknown"};
  ParallelLoops result;
  Dependences dependences(build, analyzer, aliases, accesses);
  VarList parallel;
  for (const For* loop : Nest::of(outermost).loops()) {
    std::string obstacle = obstacleTo(*loop, loop == &outermost, aliases, accesses, dependences);
    if (obstacle.empty()) result.loops.push_back(loop), parallel.push_back(loop->var);
    if (result.obstacle.empty()) result.obstacle = std::move(obstacle);
  }
  if (parallel.size() >= wanted) {
    dependences.assumeArgumentsApart([&](auto& a, auto& b) { return dependences.mayConflict(a, b, parallel); });
  }
  return result;
}

Expr FusedLoops::extent(Builder& build, Analyzer& analyzer) const {
  if (loops.size() == 1 && isLiteral(loops[0]->begin, 0) && !loops[0]->step && !literalValue(loops[0]->end)) {
    const Expr count = analyzer.simplify(build.fold(BinaryOp::Max, loops[0]->end, int64_t{0}));
    if (count->type.isIndex() && !literalValue(count)) return count;
  }
  Expr product = build.integer(1, kInt64);
  for (const For* loop : loops) {
    product = build.mul(product, build.fold(BinaryOp::Max, tripCount(build, *loop, /*inInt64=*/true), int64_t{0}));
  }
  product = analyzer.simplify(product);
  // Half of int32 is left as room for the threads past the end.
  return literalValue(product).value_or(INT32_MAX) <= INT32_MAX / 2 ? build.convert(product, kInt32) : product;
}

void FusedLoops::unfuse(Builder& build, Expr position, SmallVector<Replacement>& values) const {
  for (size_t i = loops.size(); i-- > 0;) {
    const For& loop = *loops[i];
    Expr count = tripCount(build, loop);
    if (const auto literal = literalValue(count)) count = build.index(std::max<int64_t>(*literal, 1));
    const Expr digit = i == 0 ? position : build.floorMod(position, count);
    values.push_back({loop.var, build.add(loop.step ? build.mul(digit, loop.step) : digit, loop.begin)});
    position = build.floorDiv(position, count);
  }
}

Linear strideOf(Analyzer& analyzer, const Linear& index, const Var* var) {
  return analyzer.refine(index, var, analyzer.linear(var) + 1) - analyzer.refine(index);
}

}  // namespace tirflat::schedule
