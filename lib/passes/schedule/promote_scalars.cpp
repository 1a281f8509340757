// Keeps an element in a register for as long as a loop's body works on it alone.
// In TVM, the schedule primitive cache_write does this.
//
//   for i in range(64):                    for i in range(64):
//       S[i] = 0                               S_1 = T.alloc_buffer((1,), scope="local")
//       for k in range(8):          =>         S_1[0] = 0
//           S[i] += X[i * 8 + k]               for k in range(8):
//                                                  S_1[0] += X[i * 8 + k]
//                                              S[i] = S_1[0]

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "passes/schedule/nest.h"
#include "passes/schedule/scalars.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/override.h"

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

bool isInvariant(Expr e, const Accesses& all) { return e->effect == Effect::Pure && !all.definesPartOf(e); }

bool isStoredInLoop(const RootAccesses& memory, const Accesses& all) {
  return std::any_of(memory.accesses.begin(), memory.accesses.end(),
                     [&](const Access* access) { return access->writes() && all.outermost(*access)->as<For>(); });
}

Expr loadIf(Builder& build, Expr condition, const Access& access) {
  const Expr value = build.load(access.buffer, {access.element()});
  return condition ? build.call(Intrinsic::IfThenElse, {condition, value, build.constant(0, value->type)}) : value;
}

class PromoteScalars final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

  VarList freed;

 private:
  void rewriteNest(const For& original, StmtList& out) override {
    // Where all iterations of an outermost nest share their elements, the place for a register is around it.
    const Nest nest = Nest::of(original);
    const auto moves = [](Stmt s) {
      return isLoop(s) || (s->as<Store>() && !literalValue(s->cast<Store>().indices[0]));
    };
    if (depth_ == 0 && !findStmt(nest.body, moves)) return out.push_back(&original);
    const Override inside(depth_, depth_ + 1);
    For loop = original;
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    loop.body = forwardScalars(build, aliases, apply(promoter_.promote(loop.body, freed)));
    out.push_back(build.stmt(loop));
  }

  ScalarPromoter promoter_{site()};
  int depth_ = 0;
};

}  // namespace

ScalarPromoter::ScalarPromoter(Site site)
    : build(site.build),
      analyzer(site.analyzer),
      aliases(site.aliases),
      isPointedTo_(findPointedTo(build.function().body)) {
  const Accesses all(build, aliases, build.function().body);
  for (const RootAccesses& memory : all.roots) {
    if (memory.root) accessCounts_[memory.root] = memory.accesses.size();
  }
}

Body ScalarPromoter::promote(Body body, VarList& freed, bool readsBack) {
  const Accesses accesses(build, aliases, body);
  if (accesses.unknownEffect) return body;
  Redirect redirect(build);
  StmtList before;
  StmtList after;
  for (const RootAccesses& memory : accesses.roots) {
    if (!touchesOneElement(memory, accesses)) continue;
    const Access& first = *memory.accesses.front();
    const bool startsWithStore = first.writes() && accesses.outermost(first)->as<Store>();
    const bool isDead = startsWithStore && aliases.allocationOf(memory.root) && !isPointedTo_.get(memory.root) &&
                        accessCounts_.get(memory.root) == memory.accesses.size();
    const bool isRegister = isScalar(*first.buffer) && memory.root->scope.kind == MemoryKind::Local;
    const bool gains =
        isStoredInLoop(memory, accesses) || (readsBack && std::ranges::any_of(memory.accesses, &Access::reads));
    if (!isDead && (isRegister || !gains || (first.writes() && !startsWithStore))) continue;
    const std::optional<Expr> touched = whenTouched(memory, accesses);
    if (!touched) continue;
    assumeUnseen(memory, accesses);

    const Load* scalar =
        build.defineCell(build.text(aliases.nameOf(memory.root), "_value"), first.buffer->dtype, before);
    redirect.scalars[memory.root] = scalar->buffer;
    if (isDead) {
      freed.push_back(memory.root);
      continue;
    }
    if (!startsWithStore) before.push_back(build.store(scalar, loadIf(build, *touched, first)));
    const auto write = std::find_if(memory.accesses.rbegin(), memory.accesses.rend(), std::mem_fn(&Access::writes));
    const Override at(build.loc, write == memory.accesses.rend() ? first.loc : (*write)->loc);
    const Stmt back = build.store(first.buffer, {first.element()}, scalar);
    after.push_back(*touched ? build.ifThen(*touched, {back}) : back);
  }
  if (before.empty()) return body;
  before.append(redirect.apply(body));
  before.append(after);
  return build.list(before);
}

/// No other argument may reach the element while its value is in the register. A read before the first store may.
void ScalarPromoter::assumeUnseen(const RootAccesses& memory, const Accesses& all) {
  if (!aliases.argumentsMayOverlap() || !aliases.isParameter(memory.root)) return;
  const Access& store =
      **std::find_if(memory.accesses.begin(), memory.accesses.end(), [](auto* one) { return one->writes(); });
  const Stmt holder = all.outermost(store);
  Dependences dependences(build, analyzer, aliases, all);
  for (const Access& other : all.all) {
    if (!aliases.mayOverlap(memory.root, other.root())) continue;
    const bool isEarlier = !other.writes() && other.statement <= store.statement &&
                           (holder->as<Store>() || all.outermost(other) != holder);
    dependences.assumeApart(store, other,
                            [&](auto& a, auto& b) { return !isEarlier && !dependences.collide(a, b).isImpossible(); });
  }
}

bool ScalarPromoter::touchesOneElement(const RootAccesses& memory, const Accesses& all) {
  if (!memory.isWritten || memory.isPrivate) return false;
  const Access& first = *memory.accesses.front();
  return std::all_of(memory.accesses.begin(), memory.accesses.end(), [&](const Access* access) {
    return access->buffer == first.buffer && access->element() && isInvariant(access->element(), all) &&
           analyzer.provesEqual(access->element(), first.element());
  });
}

/// The condition under which the element is touched at all, which is null for always. Nothing if it is not known.
std::optional<Expr> ScalarPromoter::whenTouched(const RootAccesses& memory, const Accesses& all) {
  const Access& first = *memory.accesses.front();
  const Stmt holder = all.outermost(first);
  if (findStmt<While, Jump>(only(holder))) return std::nullopt;
  Expr condition = nullptr;
  for (const ControlSite* site = first.site; site; site = site->parent) {
    if (!site->loop || !isInvariant(site->values.begin, all) || !isInvariant(site->values.end, all))
      return std::nullopt;
    const Expr runs = build.less(site->values.begin, site->values.end);
    if (!analyzer.proves(runs)) condition = build.both(runs, condition);
  }
  const auto besideFirst = [&](const Access* access) { return access->site == first.site; };
  if (condition && !std::all_of(memory.accesses.begin(), memory.accesses.end(), besideFirst)) return std::nullopt;
  return condition;
}

void promoteScalars(PassContext& context) {
  PromoteScalars promoter(context);
  promoter.run();
  context.function.body = withoutAllocations(context.build, context.function.body, promoter.freed);
}

}  // namespace tirflat::schedule
