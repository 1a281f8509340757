// Joins the nest of a reduction with the nest that starts its accumulators, and with those that use them one by one.
// In TVM, the schedule primitive reverse_compute_at does this.
//
//   for i, j in T.grid(m, n):                for i, j in T.grid(m, n):
//       for k in range(8):                       for k in range(8):
//           C[i * n + j] += ...        =>            C[i * n + j] += ...
//   for p, q in T.grid(m, n):                    D[i * n + j] = T.max(C[i * n + j], 0)
//       D[p * n + q] = T.max(C[p * n + q], 0)

#include <algorithm>

#include "passes/schedule/join_nests.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

/// The first store under `s` that folds terms into one element over the loop around it. Null if there is none.
const Store* findReduction(Stmt s) {
  const auto accumulates = [](Stmt inner) {
    const auto* loop = inner->as<For>();
    const auto* store = loop && !loop->body.empty() ? loop->body.back()->as<Store>() : nullptr;
    const auto update = store ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
    return update && update->isInPlace(*store) && store->indices.size() == 1 && !mentions(store->indices[0], loop->var);
  };
  const Stmt loop = s->as<For>() ? findStmt(only(s), accumulates) : nullptr;
  return loop ? loop->cast<For>().body.back()->as<Store>() : nullptr;
}

class FuseEpilogues final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  /// Each join analyses the whole nest again.
  static constexpr int kMaxJoins = 32;

  /// How many unrelated nests a consumer may look past.
  static constexpr int kMaxPassed = 4;

  void rewriteBody(Body body, StmtList& out) override {
    // Where the last reduction is in `out`, counted from 1.
    size_t reduction = 0;
    int joins = 0;
    int passed = 0;
    for (const Stmt original : body) {
      apply(original, out);
      if (isPureDefinition(out.back())) continue;
      if (findReduction(out.back()) && !hasThreads(only(out.back()))) {
        for (joins = passed = 0; joins < kMaxJoins && joinStart(out);) ++joins;
        reduction = out.size();
      } else if (reduction && joins < kMaxJoins && joinConsumer(reduction - 1, out)) {
        ++joins;
        reduction = out.size();
      } else if (reduction && (++passed > kMaxPassed || !commute(site(), only(out[reduction - 1]), only(out.back())))) {
        reduction = 0;
      }
    }
  }

  /// Joins the reduction at the end of `out` with the nest before it, if that only stores into its accumulators.
  bool joinStart(StmtList& out) {
    size_t previous = out.size() - 1;
    while (previous > 0 && isPureDefinition(out[previous - 1])) --previous;
    if (previous-- == 0 || !out[previous]->as<For>() || findReduction(out[previous])) return false;
    const Var* accumulators = findReduction(out.back())->buffer->data;
    const Nest start = Nest::of(out[previous]->cast<For>());
    const auto* store = start.body.size() == 1 ? start.body[0]->as<Store>() : nullptr;
    return store && store->buffer->data == accumulators &&
           splice(previous, join(out.back(), out[previous], Order::OtherFirst), out);
  }

  bool joinConsumer(size_t reduction, StmtList& out) {
    return out.back()->as<For>() && !commute(site(), only(out[reduction]), only(out.back())) &&
           splice(reduction, join(out[reduction], out.back(), Order::OtherLast), out);
  }

  /// `joined` takes the place of the last statement, and that at `other` goes.
  bool splice(size_t other, Stmt joined, StmtList& out) {
    if (!joined) return false;
    assumeCommute(site(), only(out[other]), Body(out).subspan(other + 1, out.size() - other - 2));
    std::copy(out.begin() + other + 1, out.end(), out.begin() + other);
    out.pop_back();
    out.back() = joined;
    return true;
  }

  /// Null if they cannot be joined.
  Stmt join(Stmt reduction, Stmt other, Order order) {
    const LoopList loops = findParallelLoops(site(), reduction->cast<For>()).loops;
    const ParallelBody own{loops, Nest::of(reduction->cast<For>()).without(build, loops)};
    const std::optional<Body> joined = joinNests(site(), own, other->cast<For>(), order, false);
    return joined ? wrapInLoops(build, loops, *joined)[0] : nullptr;
  }
};

}  // namespace

void fuseEpilogues(PassContext& context) { FuseEpilogues(context).run(); }

}  // namespace tirflat::schedule
