// Splits a marked copy in a pipelined loop into two steps, so that other work can go between its loads and its stores.
// TVM's matching pass is ManifestSharedMemoryLocalStage.
//
//   with T.attr(0, "manifest_shared_memory_local_stage", 1):       S_next = T.alloc_buffer((4,), scope="local")
//       for i in range(4):                                   =>    for i in T.unroll(4): S_next[i] = X[k * 128 + ...]
//           S[i * 32 + t] = X[k * 128 + i * 32 + t]                for i in T.unroll(4): S[i * 32 + t] = S_next[i]

#include "passes/utils/stages.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::pipeline {
namespace {

constexpr int64_t kMaxRegisterBytes = 512;

bool isMark(Stmt s) { return s->as<Attr>() && s->cast<Attr>().key == keys::kLocalStage; }

/// Gives a copy's loops and guards another store.
Body withStore(Builder& build, Stmt copy, Stmt store) {
  return mapStmts(build, only(copy), [&](Stmt s, StmtList& out) {
    if (isMark(s)) return out.append(s->cast<Attr>().body);
    if (!s->as<For>() || s->cast<For>().loopKind != LoopKind::Serial) return out.push_back(s->as<Store>() ? store : s);
    For loop = s->cast<For>();
    loop.loopKind = LoopKind::Unrolled;  // registers need constant indices
    out.push_back(build.stmt(loop));
  });
}

bool canWait(const Store& store) {
  const auto readsOtherThanGlobal = [](Expr e) {
    return e->type.isHandle() || (e->as<Load>() && e->cast<Load>().buffer->scope().kind != MemoryKind::Global);
  };
  return store.buffer->scope().kind == MemoryKind::Shared && !store.predicate && !store.value->type.isScalable() &&
         store.value->effect != Effect::ChangesState && !findExpr(store.value, readsOtherThanGlobal) &&
         store.buffer->isFlat() && store.indices[0]->effect == Effect::Pure;
}

/// Makes two steps in any case, since the annotations count on that. The first is empty if `step` is no plain copy.
void split(Builder& build, Stmt step, StmtList& out) {
  const Store* store = nullptr;
  Expr place = build.index(0);
  int64_t count = 1;
  bool plain = true;
  walkStmts(only(step), [&](Stmt s) {
    plain = plain && !store;  // all else surrounds the one store
    if (s->as<Store>()) return void(store = s->as<Store>());
    plain = plain && ownEffect(s) == Effect::Pure;
    const auto* loop = s->as<For>();
    if (!loop) return void(plain = plain && !s->as<While>() && !s->as<Jump>() && !s->as<Allocate>());
    const int64_t extent = loop->isThread() ? 0 : loop->literalExtent().value_or(0);
    plain = plain && extent > 0 && extent <= kMaxRegisterBytes / count;
    if (!plain) return;
    count *= extent;
    place = build.add(build.mul(place, extent), loop->var);
  });
  if (!plain || !store || !canWait(*store) || count * store->value->type.totalBits() > kMaxRegisterBytes * 8) {
    out.push_back(build.evaluate(build.index(0)));
    return out.push_back(build.attr(keys::kPipelineStep, withoutHints(build, only(step))));
  }
  const Buffer* next = build.buffer(build.text(store->buffer->name, "_next"), store->value->type, {build.index(count)},
                                    Scope::named("local"));
  out.push_back(build.allocate(next));
  const Body loads = withStore(build, step, build.store(next, {place}, store->value));
  const Body stores = withStore(build, step, build.store(store->buffer, store->indices, build.load(next, {place})));
  out.push_back(build.attr(keys::kPipelineStep, instantiate(build, loads)));
  out.push_back(build.attr(keys::kPipelineStep, stores));
}

}  // namespace

void stageInRegisters(PassContext& context) {
  Builder& build = context.build;
  context.function.body = mapStmts(build, context.function.body, [&](Stmt s, StmtList& out) {
    if (!Stages::areOn(s)) return out.push_back(s);
    For loop = s->cast<For>();
    StmtList body;
    for (const Stmt step : loop.body) findStmt(only(step), &isMark) ? split(build, step, body) : body.push_back(step);
    loop.body = build.list(body);
    out.push_back(build.stmt(loop));
  });
}

}  // namespace tirflat::pipeline
