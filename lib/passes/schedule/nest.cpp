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

/// Whether it is a store that the host could not make, though its result may go unused.
bool storesFromDevice(Stmt s) {
  const auto isGlobal = [](Expr e) {
    return e->as<Load>() && e->cast<Load>().buffer->scope().kind == MemoryKind::Global;
  };
  return s->as<Store>() && (s->cast<Store>().buffer->scope().kind == MemoryKind::Shared || findOwnExpr(s, isGlobal));
}

bool isPure(Expr e) { return !e || e->effect == Effect::Pure; }

class SimplifyIndices final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteAccess(const Buffer*& /*buffer*/, Exprs& indices) override {
    ExprList simple(indices);
    for (Expr& index : simple) index = analyzer.simplify(index);
    indices = build.list(simple);
  }
};

class PartReplacer final : public Rewriter {
 public:
  PartReplacer(Builder& build, Expr part, Expr value) : Rewriter(build), part_(part), value_(value) {}

 private:
  Expr rewriteExpr(Expr e) override { return equal(e, part_) ? value_ : descend(e); }

  const Expr part_, value_;
};

/// Empty if there is none.
std::string obstacleTo(const For& loop, bool isOutermost, Vars lets, const Aliases& aliases, const Accesses& accesses,
                       Dependences& dependences) {
  if (leavesLoop(loop.body)) return concat("the loop over ", loop.var->name, " has a break or continue");
  for (const Expr bound : {loop.begin, loop.end, loop.step}) {
    if (!bound || literalValue(bound)) continue;
    if (!isPure(bound) ||
        (!isOutermost && (accesses.definesPartOf(bound) || mentionsAny(bound, lets) || !isSafeAnywhere(bound)))) {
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
  if (!function.returnType.isVoid()) return false;
  return findStmt(function.body, &writesGlobalMemory, [](Stmt s) { return !isThreadLoop(s); }) ||
         (!hasThreads(function.body) && findStmt(function.body, &storesFromDevice));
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

bool runsOnHost(Stmt s) {
  return ownEffect(s) == Effect::Pure && (s->as<If>() || s->as<Attr>() || s->as<Assert>() || isDefinition(s));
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

ParallelLoops findParallelLoops(Site site, const For& outermost, size_t wanted) {
  const auto [build, analyzer, aliases] = site;
  const Stmt whole = &outermost;
  const Accesses accesses(build, aliases, only(whole));
  if (accesses.unknownEffect) return {{}, "it makes a call whose effects are unknown"};
  ParallelLoops result;
  Dependences dependences(build, analyzer, aliases, accesses);
  VarList parallel;
  const Nest nest = Nest::of(outermost);
  VarList lets;
  for (const Stmt header : nest.headers) {
    if (const auto* let = header->as<Let>()) lets.push_back(let->var);
  }
  for (const For* loop : nest.loops()) {
    std::string obstacle = obstacleTo(*loop, loop == &outermost, lets, aliases, accesses, dependences);
    if (obstacle.empty()) result.loops.push_back(loop), parallel.push_back(loop->var);
    if (result.obstacle.empty()) result.obstacle = std::move(obstacle);
  }
  if (parallel.size() >= wanted) {
    dependences.assumeArgumentsApart([&](auto& a, auto& b) { return dependences.mayConflict(a, b, parallel); });
  }
  return result;
}

bool hasFixedBounds(const LoopList& loops, Stmt nest) {
  VarList defined;
  walkStmts(only(nest), [&](Stmt s) {
    if (s->as<Let>() || s->as<For>()) defined.push_back(s->as<Let>() ? s->cast<Let>().var : s->cast<For>().var);
  });
  return std::ranges::all_of(loops, [&](const For* loop) {
    const auto isFixed = [&](Expr bound) { return isPure(bound) && !mentionsAny(bound, defined); };
    return !loop->step && isFixed(loop->begin) && isFixed(loop->end);
  });
}

bool isWithin(Expr e, int nodes) {
  return !findExpr(e, [&](Expr) { return --nodes < 0; });
}

Body restate(Site site, Body body, ListArg<Replacement> values) {
  return SimplifyIndices(site.build, site.analyzer).apply(instantiate(site.build, body, values));
}

bool isLazy(Expr e) {
  return asCall(e, Intrinsic::IfThenElse) || asBinary(e, BinaryOp::And) || asBinary(e, BinaryOp::Or);
}

Expr findEager(Expr e, FunctionRef<bool(Expr)> test) {
  Expr found = test(e) ? e : nullptr;
  bool isEvaluated = true;
  forEachOperand(e, [&](Expr operand) {
    if (!found && isEvaluated) found = findEager(operand, test);
    isEvaluated = !isLazy(e) && !e->as<LetIn>();
  });
  return found;
}

Expr replaced(Builder& build, Expr e, Expr part, Expr value) { return PartReplacer(build, part, value).apply(e); }
Body replaced(Builder& build, Body body, Expr part, Expr value) { return PartReplacer(build, part, value).apply(body); }

FusedLoops FusedLoops::around(Analyzer& analyzer, const LoopList& loops, Body body) {
  const auto isPlain = [](const For* loop) {
    return loop->var->type == kInt32 && isLiteral(loop->begin, 0) && !loop->step;
  };
  const auto hasLiteralEnd = [](const For* loop) { return loop->literalExtent().has_value(); };
  if (loops.size() < 2 || !std::ranges::all_of(loops, isPlain) || std::ranges::all_of(loops, hasLiteralEnd))
    return {loops};
  const Analyzer::Scope scope(analyzer);
  VarList vars;
  for (const For* loop : loops) analyzer.bindLoop(*loop), vars.push_back(loop->var);
  const auto countsThem = [&](Exprs indices) {
    if (indices.size() != 1 || indices[0]->type != kInt32 || !isPure(indices[0])) return false;
    const Linear index = analyzer.linear(indices[0]);
    return analyzer.isInjective({&index, 1}, vars, vars);
  };
  const auto loadsAll = [&](Expr e) { return e->as<Load>() && countsThem(e->cast<Load>().indices); };
  return {loops, !findStmt<Jump>(body) && std::ranges::any_of(body, [&](Stmt s) {
            const auto* store = s->as<Store>();
            return store && !store->predicate && (countsThem(store->indices) || findEager(store->value, loadsAll));
          })};
}

Expr FusedLoops::extent(Builder& build, Analyzer& analyzer) const {
  if (loops.size() == 1 && isLiteral(loops[0]->begin, 0) && !loops[0]->step && !literalValue(loops[0]->end)) {
    const Expr count = analyzer.simplify(build.fold(BinaryOp::Max, loops[0]->end, int64_t{0}));
    if (count->type.isIndex() && !literalValue(count)) return count;
  }
  Expr product = build.integer(1, isNarrow ? kInt32 : kInt64);
  for (const For* loop : loops) {
    product = build.mul(product, build.fold(BinaryOp::Max, tripCount(build, *loop, /*inInt64=*/!isNarrow), int64_t{0}));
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
    const int64_t together = i > 0 && i + 1 == loops.size() ? run : 1;
    const Expr within = together > 1 ? build.floorMod(position, together) : build.index(0);
    position = build.floorDiv(position, together);
    count = build.floorDiv(count, together);
    const Expr digit = i == 0 ? position : build.add(build.mul(build.floorMod(position, count), together), within);
    values.push_back({loop.var, build.add(loop.step ? build.mul(digit, loop.step) : digit, loop.begin)});
    position = build.floorDiv(position, count);
  }
}

LoopList byFallingStride(Analyzer& analyzer, LoopList loops, Expr index) {
  const Linear sum = analyzer.linear(index);
  const auto distance = [&](const For* loop) {
    const std::optional<int64_t> stride = strideOf(analyzer, sum, loop->var).value();
    return stride && *stride != 0 ? std::abs(*stride) : INT64_MAX;
  };
  std::stable_sort(loops.begin(), loops.end(), [&](auto a, auto b) { return distance(a) > distance(b); });
  return loops;
}

}  // namespace tirflat::schedule
