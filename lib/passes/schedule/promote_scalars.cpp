// Keeps an element in a register for as long as a loop's body works on it alone.
//
//   for i in range(64):                    for i in range(64):
//       S[i] = 0                               S_1 = T.alloc_buffer((1,), scope="local")
//       for k in range(8):          =>         S_1[0] = 0
//           S[i] += X[i * 8 + k]               for k in range(8):
//                                                  S_1[0] += X[i * 8 + k]
//                                              S[i] = S_1[0]
//
// A temporary that no other code uses is not stored back, and its allocation goes.

#include <algorithm>
#include <unordered_map>

#include "passes/schedule/nest.h"
#include "passes/schedule/scalars.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

class Redirect final : public Rewriter {
 public:
  using Rewriter::Rewriter;
  std::unordered_map<const Var*, const Buffer*> scalars;

 private:
  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    const auto found = scalars.find(buffer->data);
    if (found == scalars.end()) return;
    buffer = found->second;
    indices = build.list({build.index(0)});
  }
};

class PromoteScalars final : public UnboundRewriter {
 public:
  explicit PromoteScalars(PassContext& context) : UnboundRewriter(context) {
    for (const MemoryAccesses& memory : collectAccesses(build, memories, context.function.body).memories) {
      accessCounts_[memory.memory] = memory.accesses.size();
    }
  }

 private:
  void rewriteBody(Body body, StmtList& out) override {
    StmtList all;
    Rewriter::rewriteBody(body, all);
    for (const Stmt s : all) {
      const Buffer* defined = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
      if (const auto* declare = s->as<Declare>()) defined = declare->buffer;
      if (!defined || !unused_.get(defined->data)) out.push_back(s);
    }
  }

  void rewriteNest(const For& original, StmtList& out) override {
    For loop = original;
    const Analyzer::Scope scope(facts);
    facts.bindLoop(loop);
    loop.body = forwardScalars(build, memories, apply(promote(loop.body)));
    out.push_back(build.stmt(loop));
  }

  Body promote(Body body) {
    const Accesses accesses = collectAccesses(build, memories, body);
    if (accesses.unknownEffect) return body;
    Redirect redirect(build);
    StmtList before;
    StmtList after;
    for (const MemoryAccesses& memory : accesses.memories) {
      if (!touchesOneElement(memory, accesses)) continue;
      const Access& first = memory.accesses.front();
      const bool startsWithStore = first.writes && body[first.statement]->as<Store>();
      const bool isDead = startsWithStore && memories.allocationOf(memory.memory) &&
                          accessCounts_.get(memory.memory) == memory.accesses.size();
      const bool isRegister = isScalar(*first.buffer) && memory.memory->scope.kind == MemoryKind::Local;
      if (!isDead && (isRegister || !isStoredInLoop(memory, body) || (first.writes && !startsWithStore))) continue;
      const std::optional<Expr> touched = whenTouched(memory, accesses, body);
      if (!touched) continue;

      const Buffer* scalar = build.buffer(build.text(memories.nameOf(memory.memory), "_value"), first.buffer->dtype,
                                          {build.index(1)}, Scope::named("local"));
      redirect.scalars[memory.memory] = scalar;
      before.push_back(build.allocate(scalar));
      unused_[memory.memory] = isDead;
      if (isDead) continue;
      if (!startsWithStore) before.push_back(build.store(scalar, {build.index(0)}, loadIf(*touched, first)));
      const Stmt back = build.store(first.buffer, {first.index}, build.load(scalar, {build.index(0)}));
      after.push_back(*touched ? build.ifThen(*touched, {back}) : back);
    }
    if (before.empty()) return body;
    before.append(redirect.apply(body));
    before.append(after);
    return build.list(before);
  }

  bool touchesOneElement(const MemoryAccesses& memory, const Accesses& all) {
    if (!memory.written || memory.isPrivate) return false;
    const Access& first = memory.accesses.front();
    if (!first.index || !isInvariant(first.index, all)) return false;
    return std::all_of(memory.accesses.begin(), memory.accesses.end(), [&](const Access& access) {
      return access.buffer == first.buffer && access.buffer && access.index && isUnpredicated(access, all) &&
             isInvariant(access.index, all) && facts.provesEqual(access.index, first.index);
    });
  }

  static bool isInvariant(Expr e, const Accesses& all) {
    return e->effect == Effect::Pure && (literalValue(e) || !mentionsAny(e, all.defined));
  }

  static bool isUnpredicated(const Access& access, const Accesses& all) {
    return access.fact < 0 || !all.facts[access.fact].expr || !isLiteral(all.facts[access.fact].expr, 1) ||
           all.facts[access.fact].kind != Fact::Kind::Holds;
  }

  static bool isStoredInLoop(const MemoryAccesses& memory, Body body) {
    return std::any_of(memory.accesses.begin(), memory.accesses.end(),
                       [&](const Access& access) { return access.writes && body[access.statement]->as<For>(); });
  }

  /// The condition under which the element is touched at all, which is null for always. Nothing if it is not known.
  std::optional<Expr> whenTouched(const MemoryAccesses& memory, const Accesses& all, Body body) {
    const Access& first = memory.accesses.front();
    const std::optional<Expr> condition = whenReached(first, all, body);
    const auto besideFirst = [&](const Access& access) { return access.fact == first.fact; };
    const bool covers =
        condition && (!*condition || std::all_of(memory.accesses.begin(), memory.accesses.end(), besideFirst));
    return covers ? condition : std::nullopt;
  }

  std::optional<Expr> whenReached(const Access& access, const Accesses& all, Body body) {
    if (findStmt(body.subspan(access.statement, 1), [](Stmt s) { return s->as<While>() || s->as<Jump>(); })) {
      return std::nullopt;
    }
    Expr condition = nullptr;
    for (int i = access.fact; i >= 0; i = all.facts[i].parent) {
      const Fact& fact = all.facts[i];
      if (fact.kind == Fact::Kind::Value) continue;
      if (!fact.loop || !isInvariant(fact.loop->begin, all) || !isInvariant(fact.loop->end, all)) return std::nullopt;
      const Expr runs = build.less(fact.loop->begin, fact.loop->end);
      if (!facts.proves(runs)) condition = build.both(runs, condition);
    }
    return condition;
  }

  Expr loadIf(Expr condition, const Access& access) {
    const Expr value = build.load(access.buffer, {access.index});
    return condition ? build.call(Intrinsic::IfThenElse, {condition, value, build.constant(0, value->type)}) : value;
  }

  VarMap<size_t> accessCounts_;
  VarMap<bool> unused_;
};

}  // namespace

void promoteScalars(PassContext& context) { PromoteScalars(context).run(); }

}  // namespace tirflat::schedule
