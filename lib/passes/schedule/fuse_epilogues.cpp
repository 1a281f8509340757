// Joins the nest of a matrix product with the nest that starts its sums, and with those that use them one by one.
//
//   for i, j in T.grid(m, n):                for i, j in T.grid(m, n):
//       for k in range(8):                       for k in range(8):
//           C[i * n + j] += ...        =>            C[i * n + j] += ...
//   for p, q in T.grid(m, n):                    D[i * n + j] = T.max(C[i * n + j], 0)
//       D[p * n + q] = T.max(C[p * n + q], 0)
//
// That is right if the joined loops are still independent: each element then sees its accesses in the old order.

#include <algorithm>

#include "passes/schedule/nest.h"
#include "passes/schedule/passes.h"
#include "passes/schedule/product.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

bool holdsProduct(Stmt s) {
  return s->as<For>() && findStmt(only(s), [](Stmt inner) { return matchUpdate(inner).has_value(); });
}

/// A definition that may be moved ahead of a nest.
bool isMovable(Stmt s) {
  bool pure = s->as<Allocate>() || s->as<Declare>() || s->as<Let>();
  forEachExpr(s, [&](Expr e) { pure = pure && e->effect == Effect::Pure; });
  return pure;
}

class FuseEpilogues final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  /// Each join analyses the whole nest again.
  static constexpr int kMaxJoins = 32;
  static constexpr size_t kMaxLoops = 6;

  void rewriteBody(Body body, StmtList& out) override {
    int joins = 0;
    for (const Stmt original : body) {
      apply(original, out);
      if (holdsProduct(original)) joins = 0;
      while (out.back()->as<For>() && joins < kMaxJoins && joinLastTwo(out)) ++joins;
    }
  }

  bool joinLastTwo(StmtList& out) {
    size_t previous = out.size() - 1;
    while (previous > 0 && isMovable(out[previous - 1])) --previous;
    if (previous-- == 0 || !out[previous]->as<For>()) return false;
    const Stmt joined = join(out[previous]->cast<For>(), out.back()->cast<For>());
    if (!joined) return false;
    std::copy(out.begin() + previous + 1, out.end(), out.begin() + previous);
    out.pop_back();
    out.back() = joined;
    return true;
  }

  /// Null if they cannot be joined, or need not be.
  Stmt join(const For& first, const For& second) {
    const bool productFirst = holdsProduct(&first);
    if (productFirst == holdsProduct(&second)) return nullptr;
    const For& product = productFirst ? first : second;
    const Nest other = Nest::of(productFirst ? second : first);
    const LoopList otherLoops = other.loops();
    LoopList loops = Nest::of(product).loops();
    if (otherLoops.size() > std::min(loops.size(), kMaxLoops) || !sharesResult(first, second)) return nullptr;
    if (hasThreads(product.body) || product.isThread() || otherLoops[0]->isThread()) return nullptr;
    if (findStmt(other.body, [](Stmt s) { return s->as<For>() || s->as<While>(); })) return nullptr;
    loops.truncate(otherLoops.size());

    const Body own = Nest::of(product).without(build, loops);
    SmallVector<size_t> order;
    for (size_t i = 0; i < loops.size(); ++i) order.push_back(i);
    do {
      SmallVector<Replacement> renames;
      for (size_t i = 0; i < loops.size(); ++i) {
        if (sameRange(*loops[i], *otherLoops[order[i]])) renames.push_back({otherLoops[order[i]]->var, loops[i]->var});
      }
      if (renames.size() < loops.size()) continue;
      const Body moved = instantiate(build, other.without(build, otherLoops), renames);
      StmtList both(productFirst ? own : moved);
      both.append(productFirst ? moved : own);
      const Stmt joined = wrapInLoops(build, loops, both)[0];
      if (findIndependentLoops(build, facts, memories, joined->cast<For>()).loops.size() == loops.size()) return joined;
    } while (std::next_permutation(order.begin(), order.end()));
    return nullptr;
  }

  bool sameRange(const For& a, const For& b) {
    return !a.step && !b.step && facts.provesEqual(a.begin, b.begin) && facts.provesEqual(a.end, b.end) &&
           b.begin->effect == Effect::Pure && b.end->effect == Effect::Pure;
  }

  bool sharesResult(const For& first, const For& second) {
    const Stmt a = &first;
    const Stmt b = &second;
    const Accesses before = collectAccesses(build, memories, only(a));
    const Accesses after = collectAccesses(build, memories, only(b));
    return std::any_of(before.memories.begin(), before.memories.end(),
                       [&](const MemoryAccesses& memory) { return memory.written && after.find(memory.memory); });
  }
};

}  // namespace

void fuseEpilogues(PassContext& context) {
  if (flattenIfItNeedsThreads(context)) FuseEpilogues(context).run();
}

}  // namespace tirflat::schedule
