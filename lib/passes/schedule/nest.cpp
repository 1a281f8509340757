#include "passes/schedule/nest.h"

#include <algorithm>

#include "passes/analysis/control_flow.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

bool isThreadLoop(Stmt s) { return s->as<For>() && s->cast<For>().isThread(); }

bool writesGlobalMemory(Stmt s) {
  if (const auto* store = s->as<Store>()) return store->buffer->scope().kind == MemoryKind::Global;
  bool found = false;
  forEachExpr(s, [&](Expr e) {
    if (e->effect != Effect::ChangesState) return;
    found = found || findExpr(e, [](Expr part) { return asCall(part, Intrinsic::AtomicAdd) != nullptr; });
  });
  return found;
}

bool needsThreads(Body body) {
  return std::any_of(body.begin(), body.end(), [](Stmt s) {
    if (isThreadLoop(s)) return false;
    bool found = writesGlobalMemory(s);
    forEachBody(s, [&](Body inner) { found = found || needsThreads(inner); });
    return found;
  });
}

bool isPure(Expr e) { return !e || e->effect == Effect::Pure; }

/// Whether a `break` or `continue` in `body` belongs to the loop around it.
bool jumpsOut(Body body) {
  return std::any_of(body.begin(), body.end(), [](Stmt s) {
    if (s->as<For>() || s->as<While>()) return false;
    bool found = s->as<Jump>() != nullptr;
    forEachBody(s, [&](Body inner) { found = found || jumpsOut(inner); });
    return found;
  });
}

bool mayDivideByZero(Expr e) {
  return findExpr(e, [](Expr part) {
    const auto* node = part->as<Binary>();
    return node && node->op >= BinaryOp::Div && node->op <= BinaryOp::FloorMod && !literalValue(node->right);
  });
}

/// Proves that every element of a memory is touched in only one iteration of a loop.
class Ownership {
 public:
  Ownership(Analyzer& facts, const Accesses& accesses) : facts_(facts), all_(accesses), cursor_(facts, accesses) {}

  bool holds(const MemoryAccesses& memory, const Var* var) {
    const auto unknown = [](const Access& access) { return !access.index || access.index->effect != Effect::Pure; };
    if (std::any_of(memory.accesses.begin(), memory.accesses.end(), unknown)) return false;
    if (byOneIndex(memory, var) || byDigit(memory, var)) return true;
    const MemoryAccesses rest = withoutDistantReads(memory);
    return rest.accesses.size() < memory.accesses.size() && (byOneIndex(rest, var) || byDigit(rest, var));
  }

 private:
  Linear indexAt(const Access& access) {
    cursor_.moveTo(access.fact);
    return facts_.linear(access.index);
  }

  bool varies(const Linear& sum) { return sum.overflowed || sum.readsMemory() || facts_.dependsOn(sum, all_.defined); }

  /// Leaves out what reads only a part that the nest never writes.
  MemoryAccesses withoutDistantReads(const MemoryAccesses& memory) {
    if (memory.accesses.size() > kMaxCompared) return memory;
    std::vector<IndexRange> ranges;
    for (const Access& access : memory.accesses) {
      const Linear index = indexAt(access);
      VarList loops;
      for (int i = access.fact; i >= 0; i = all_.facts[i].parent) {
        if (all_.facts[i].loop) loops.push_back(all_.facts[i].var);
      }
      const std::optional<IndexRange> range = facts_.range(index, loops);
      if (!range || varies(range->lowest) || varies(range->highest)) return memory;
      ranges.push_back(*range);
    }
    cursor_.moveTo(-1);
    MemoryAccesses rest{memory.memory};
    for (size_t i = 0; i < ranges.size(); ++i) {
      bool meetsWrite = memory.accesses[i].writes;
      for (size_t j = 0; j < ranges.size() && !meetsWrite; ++j) {
        meetsWrite = memory.accesses[j].writes && !facts_.provesLess(ranges[i].highest, ranges[j].lowest) &&
                     !facts_.provesLess(ranges[j].highest, ranges[i].lowest);
      }
      if (meetsWrite) rest.accesses.push_back(memory.accesses[i]);
    }
    return rest;
  }

  /// All use one index, from which the variable follows.
  bool byOneIndex(const MemoryAccesses& memory, const Var* var) {
    const Access& first = memory.accesses.front();
    const Linear index = indexAt(first);
    int shared = first.fact;
    for (const Access& access : memory.accesses) {
      if (!equal(access.index, first.index) && !(indexAt(access) == index)) return false;
      shared = all_.common(shared, access.fact);
    }
    const bool sameText = std::all_of(memory.accesses.begin(), memory.accesses.end(),
                                      [&](const Access& access) { return equal(access.index, first.index); });
    cursor_.moveTo(shared);
    const Linear common = sameText ? facts_.linear(first.index) : index;
    return facts_.determines({&common, 1}, {&var, 1}, all_.defined);
  }

  /// `(index - base) % period // stride` gives the variable back at every access. The first store suggests the terms.
  bool byDigit(const MemoryAccesses& memory, const Var* var) {
    const Linear index = indexAt(
        *std::find_if(memory.accesses.begin(), memory.accesses.end(), [](const Access& a) { return a.writes; }));
    const Linear stride = strideOf(facts_, index, var);
    if (varies(stride) || stride == Linear()) return false;
    Linear base;
    std::vector<std::optional<Linear>> periods = {std::nullopt};
    for (const Term& term : index.terms) {
      if (!varies(Linear(term.atom))) base.add(term.atom, term.coefficient);
    }
    for (const Fact& fact : all_.facts) {
      if (!fact.loop || fact.var == var || periods.size() > kMaxPeriods) continue;
      const Linear period = strideOf(facts_, index, fact.var);
      if (!varies(period) && !(period == Linear())) periods.emplace_back(period);
    }
    return std::any_of(periods.begin(), periods.end(),
                       [&](const auto& period) { return givesBack(memory, var, base, period, stride); });
  }

  bool givesBack(const MemoryAccesses& memory, const Var* var, const Linear& base, const std::optional<Linear>& period,
                 const Linear& stride) {
    std::optional<int64_t> shift;
    for (const Access& access : memory.accesses) {
      Linear place = indexAt(access) - base;
      if (!facts_.provesLess(0, stride) || (period && !facts_.provesLess(0, *period))) return false;
      if (period) place = facts_.floorMod(place, *period);
      const std::optional<int64_t> here = (facts_.floorDiv(place, stride) - facts_.linear(var)).value();
      if (!here || (shift && shift != here)) return false;
      shift = here;
    }
    return true;
  }

  static constexpr size_t kMaxPeriods = 8;
  static constexpr size_t kMaxCompared = 64;
  Analyzer& facts_;
  const Accesses& all_;
  FactCursor cursor_;
};

/// Empty if there is none.
std::string obstacleTo(const For& loop, bool isOutermost, const Memories& memories, const Accesses& accesses,
                       Ownership& ownership) {
  if (jumpsOut(loop.body)) return concat("the loop over ", loop.var->name, " has a break or continue");
  for (const Expr bound : {loop.begin, loop.end, loop.step}) {
    if (!bound || literalValue(bound)) continue;
    if (!isPure(bound) || (!isOutermost && (mentionsAny(bound, accesses.defined) || mayDivideByZero(bound)))) {
      return concat("the bounds of ", loop.var->name, " are not known ahead of the nest");
    }
  }
  for (const MemoryAccesses& memory : accesses.memories) {
    if (!memory.written || memory.isPrivate || ownership.holds(memory, loop.var)) continue;
    return concat("two values of ", loop.var->name, " may touch one element of ", memories.nameOf(memory.memory));
  }
  return {};
}

}  // namespace

bool needsThreads(const Function& function) { return function.returnType.isVoid() && needsThreads(function.body); }

bool hasThreads(Body body) { return findStmt(body, &isThreadLoop) != nullptr; }

bool mayReturnOnDevice(Stmt s) {
  const auto* guard = s->as<If>();
  if (s->as<Attr>() || (guard && isPure(guard->condition))) {
    bool found = false;
    forEachBody(s, [&](Body inner) { found = found || std::any_of(inner.begin(), inner.end(), mayReturnOnDevice); });
    return found;
  }
  const auto returns = [](Stmt inner) { return inner->as<Jump>() && inner->cast<Jump>().jumpKind == JumpKind::Return; };
  return !s->as<Jump>() && findStmt(only(s), returns) && !hasThreads(only(s));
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

Independence findIndependentLoops(Builder& build, Analyzer& facts, const Memories& memories, const For& outermost) {
  const Stmt whole = &outermost;
  const Accesses accesses = collectAccesses(build, memories, only(whole));
  if (accesses.unknownEffect) return {{}, "it makes a call whose effects are unknown"};
  Independence result;
  Ownership ownership(facts, accesses);
  for (const For* loop : Nest::of(outermost).loops()) {
    std::string obstacle = obstacleTo(*loop, loop == &outermost, memories, accesses, ownership);
    if (obstacle.empty()) result.loops.push_back(loop);
    if (result.obstacle.empty()) result.obstacle = std::move(obstacle);
  }
  return result;
}

Expr FusedLoops::extent(Builder& build, Analyzer& facts) const {
  if (loops.size() == 1 && isLiteral(loops[0]->begin, 0) && !loops[0]->step && !literalValue(loops[0]->end)) {
    const Expr count = facts.simplify(build.fold(BinaryOp::Max, loops[0]->end, int64_t{0}));
    if (count->type.isIndex() && !literalValue(count)) return count;
  }
  Expr product = build.integer(1, kInt64);
  for (const For* loop : loops) {
    product = build.mul(product, build.fold(BinaryOp::Max, build.convert(tripCount(build, *loop), kInt64), int64_t{0}));
  }
  product = facts.simplify(product);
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

Linear strideOf(Analyzer& facts, const Linear& index, const Var* var) {
  return facts.refine(index, var, facts.linear(var) + 1) - facts.refine(index);
}

}  // namespace tirflat::schedule
