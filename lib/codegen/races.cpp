// Looks for a witness to a race: a store that threads 0 and 1 of one axis both reach, with one index and two values.
//
//   for tx in T.thread_binding(32, "threadIdx.x"):
//       total[0] = total[0] + A[tx]
//
// Where it cannot tell, it says nothing.

#include "codegen/stmt_printer.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::codegen {
namespace {

class RaceFinder {
 public:
  RaceFinder(Frame& frame, const For& launch) : frame_(frame), facts_(frame.facts), launch_(launch) {}

  /// Both threads reach `body`.
  void search(Body body) {
    const Analyzer::Scope scope(facts_);
    for (const Stmt s : body) {
      if (const auto* let = s->as<Let>()) {
        if (let->var->type.isHandle() ? dependsOnThread(let->value) : isPrivate(let->value)) private_.insert(let->var);
        facts_.bindValue(let->var, let->value);
      } else if (const auto* store = s->as<Store>()) {
        check(*store);
      } else if (const auto* branch = s->as<If>()) {
        if (bothDecide(branch->condition, true)) search(branch->thenBody);
        if (bothDecide(branch->condition, false)) search(branch->elseBody);
      } else if (const auto* loop = s->as<For>()) {
        if (dependsOnThread(loop->begin) || dependsOnThread(loop->end) || (loop->step && dependsOnThread(loop->step))) {
          continue;
        }
        const Analyzer::Scope inner(facts_);
        facts_.bindLoop(*loop);
        search(loop->body);
      } else if (const auto* attr = s->as<Attr>()) {
        search(attr->body);
      }
    }
  }

 private:
  /// Whether the value may differ between threads in a way that the analyzer cannot see.
  bool isPrivate(Expr e) const {
    return e->effect == Effect::ChangesState || findExpr(e, [&](Expr part) {
             const auto* load = part->as<Load>();
             if (!load) return private_.contains(part->as<Var>());
             return load->buffer->scope().kind != MemoryKind::Global || private_.contains(load->buffer->data);
           });
  }
  bool dependsOnThread(Expr e) { return isPrivate(e) || facts_.dependsOn(e, {&launch_.var, 1}); }
  Expr inThread(Expr e, int thread) {
    return facts_.simplify(substitute(frame_.build, e, {{launch_.var, frame_.build.integer(thread)}}));
  }

  bool bothDecide(Expr condition, bool outcome) {
    if (!dependsOnThread(condition)) return true;
    return facts_.decide(inThread(condition, 0)) == outcome && facts_.decide(inThread(condition, 1)) == outcome;
  }

  void check(const Store& store) {
    const MemoryKind memory = frame_.pointers.rootOf(store.buffer->data)->scope.kind;
    const bool acrossBlocks = launch_.thread.kind == ThreadKind::Block;
    if (memory != MemoryKind::Global && (memory != MemoryKind::Shared || acrossBlocks)) return;
    if (!store.buffer->isFlat() || private_.contains(store.buffer->data) ||
        store.value->effect == Effect::ChangesState) {
      return;
    }
    const auto* ramp = store.indices[0]->as<Ramp>();
    const Expr index = ramp ? ramp->base : store.indices[0];
    if (isPrivate(index) || facts_.linear(index).coefficientOf(launch_.var) != 0) return;
    const bool isFixed = !dependsOnThread(index);
    if (!isFixed) {
      const Expr first = inThread(index, 0);
      if (dependsOnThread(first) || !equal(first, inThread(index, 1))) return;
    }
    const auto readsTarget = [&](Expr e) {
      return e->as<Load>() && e->cast<Load>().buffer->data == store.buffer->data &&
             equal(e->cast<Load>().indices, store.indices);
    };
    const auto* update = store.value->as<Binary>();
    const bool accumulates = acrossBlocks && update && update->op <= BinaryOp::Mul && findExpr(update, readsTarget);
    const Expr value = inThread(store.value, 0);
    if (accumulates || !equal(value, inThread(store.value, 1)) ||
        (isFixed && !isPrivate(value) && facts_.dependsOn(value, {&launch_.var, 1}))) {
      fail(store.loc, launch_.thread.tag, " = 0 and 1 race: they store different values to one element of '",
           store.buffer->name, "'; give each its own element, guard the store, or use a reduction or T.atomic_add");
    }
  }

  Frame& frame_;
  Analyzer& facts_;
  const For& launch_;
  VarSet private_;
};

}  // namespace

void refuseRaces(Frame& frame, std::span<const For* const> launches) {
  const Body body = launches.back()->body;
  if (findStmt(body, [](Stmt s) { return s->kind == StmtKind::Jump; })) return;
  for (const For* launch : launches) {
    if (frame.facts.bounds(launch->end).hi > 1) RaceFinder(frame, *launch).search(body);
  }
}

}  // namespace tirflat::codegen
