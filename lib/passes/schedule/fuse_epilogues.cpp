// Joins the nest of a matmul with the nest that starts its accumulators, and with those that use them one by one.
// In TVM, the schedule primitive reverse_compute_at does this.
//
//   for i, j in T.grid(m, n):                for i, j in T.grid(m, n):
//       for k in range(8):                       for k in range(8):
//           C[i * n + j] += ...        =>            C[i * n + j] += ...
//   for p, q in T.grid(m, n):                    D[i * n + j] = T.max(C[i * n + j], 0)
//       D[p * n + q] = T.max(C[p * n + q], 0)
//
// That is right if the joined loops are still parallel: each element then sees its accesses in the old order.

#include <algorithm>

#include "passes/schedule/matmul.h"
#include "passes/schedule/nest.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

/// The first store under `s` that sums products over the loop around it. Null if there is none.
const Store* findMatmul(Stmt s) {
  const auto accumulators = [](Stmt inner) {
    const auto* loop = inner->as<For>();
    const std::optional<MultiplyAdd> update =
        loop && !loop->body.empty() ? MultiplyAdd::of(loop->body.back()) : std::nullopt;
    return update && update->store->indices.size() == 1 && !mentions(update->store->indices[0], loop->var);
  };
  const Stmt loop = s->as<For>() ? findStmt(only(s), accumulators) : nullptr;
  return loop ? loop->cast<For>().body.back()->as<Store>() : nullptr;
}

bool isPureDefinition(Stmt s) { return isDefinition(s) && ownEffect(s) == Effect::Pure; }

class FuseEpilogues final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  /// Each join analyses the whole nest again.
  static constexpr int kMaxJoins = 32;
  static constexpr size_t kMaxLoops = 6;

  /// How many unrelated nests a consumer may look past.
  static constexpr int kMaxPassed = 4;

  void rewriteBody(Body body, StmtList& out) override {
    // Where the last matmul is in `out`, counted from 1.
    size_t matmul = 0;
    int joins = 0;
    int passed = 0;
    for (const Stmt original : body) {
      apply(original, out);
      if (isPureDefinition(out.back())) continue;
      if (findMatmul(out.back()) && !hasThreads(only(out.back()))) {
        for (joins = passed = 0; joins < kMaxJoins && joinStart(out);) ++joins;
        matmul = out.size();
      } else if (matmul && joins < kMaxJoins && joinConsumer(matmul - 1, out)) {
        ++joins;
        matmul = out.size();
      } else if (matmul && (++passed > kMaxPassed || !commute(out[matmul - 1], out.back()))) {
        matmul = 0;
      }
    }
  }

  /// Joins the matmul at the end of `out` with the nest before it, if that only stores into its accumulators.
  bool joinStart(StmtList& out) {
    size_t previous = out.size() - 1;
    while (previous > 0 && isPureDefinition(out[previous - 1])) --previous;
    if (previous-- == 0 || !out[previous]->as<For>() || findMatmul(out[previous])) return false;
    const Var* accumulators = findMatmul(out.back())->buffer->data;
    const Nest start = Nest::of(out[previous]->cast<For>());
    const auto* store = start.body.size() == 1 ? start.body[0]->as<Store>() : nullptr;
    return store && store->buffer->data == accumulators &&
           splice(previous, join(out.back(), out[previous], false), out);
  }

  bool joinConsumer(size_t matmul, StmtList& out) {
    return out.back()->as<For>() && !commute(out[matmul], out.back()) &&
           splice(matmul, join(out[matmul], out.back(), true), out);
  }

  /// `joined` takes the place of the last statement, and that at `other` goes.
  bool splice(size_t other, Stmt joined, StmtList& out) {
    if (!joined) return false;
    for (size_t passed = other + 1; passed + 1 < out.size(); ++passed) assumeCommute(out[other], out[passed]);
    std::copy(out.begin() + other + 1, out.end(), out.begin() + other);
    out.pop_back();
    out.back() = joined;
    return true;
  }

  /// Null if they cannot be joined.
  Stmt join(Stmt matmulNest, Stmt otherNest, bool matmulFirst) {
    const For& matmul = matmulNest->cast<For>();
    const Nest other = Nest::of(otherNest->cast<For>());
    const LoopList otherLoops = other.loops();
    if (otherLoops.size() > kMaxLoops || hasThreads(only(otherNest))) return nullptr;
    if (findStmt(other.body, &isLoop)) return nullptr;
    const LoopList loops = findParallelLoops(build, analyzer, aliases, matmul).loops;
    if (loops.empty()) return nullptr;

    const Body own = Nest::of(matmul).without(build, loops);
    const auto joinBy = [&](std::span<const Replacement> values) -> Stmt {
      const Body moved = instantiate(build, other.without(build, otherLoops), values);
      StmtList both(matmulFirst ? own : moved);
      both.append(matmulFirst ? moved : own);
      const Stmt joined = wrapInLoops(build, loops, both)[0];
      return findParallelLoops(build, analyzer, aliases, joined->cast<For>(), loops.size()).loops.size() == loops.size()
                 ? joined
                 : nullptr;
    };
    if (!hasFixedBounds(other)) return nullptr;
    if (loops.size() == otherLoops.size()) {
      SmallVector<size_t> order;
      for (size_t i = 0; i < loops.size(); ++i) order.push_back(i);
      do {
        SmallVector<Replacement> values;
        for (size_t i = 0; i < loops.size(); ++i) {
          if (sameRange(*loops[i], *otherLoops[order[i]])) values.push_back({otherLoops[order[i]]->var, loops[i]->var});
        }
        if (const Stmt joined = values.size() == loops.size() ? joinBy(values) : nullptr) return joined;
      } while (std::next_permutation(order.begin(), order.end()));
    }
    const std::optional<SmallVector<Replacement>> values = reshape(loops, otherLoops);
    return values ? joinBy(*values) : nullptr;
  }

  static bool hasFixedBounds(const Nest& nest) {
    VarList defined;
    for (const Stmt header : nest.headers) {
      if (const auto* let = header->as<Let>()) defined.push_back(let->var);
      const auto* loop = header->as<For>();
      if (!loop) continue;
      for (const Expr bound : {loop->begin, loop->end}) {
        if (loop->step || bound->effect != Effect::Pure || mentionsAny(bound, defined)) return false;
      }
      defined.push_back(loop->var);
    }
    return true;
  }

  /// Pairs the iterations of two nests in the order that they run, if they are as many.
  std::optional<SmallVector<Replacement>> reshape(const LoopList& loops, const LoopList& otherLoops) {
    const FusedLoops other{otherLoops};
    const Expr total = FusedLoops{loops}.extent(build, analyzer);
    if (!analyzer.provesEqual(build.convert(total, kInt64), build.convert(other.extent(build, analyzer), kInt64))) {
      return std::nullopt;
    }
    Expr position = build.constant(0, total->type);
    for (const For* loop : loops) {
      if (loop->step || !isLiteral(loop->begin, 0)) return std::nullopt;
      position = build.add(build.mul(position, loop->end), loop->var);
    }
    SmallVector<Replacement> values;
    other.unfuse(build, position, values);
    return values;
  }

  bool sameRange(const For& a, const For& b) {
    return !a.step && analyzer.provesEqual(a.begin, b.begin) && analyzer.provesEqual(a.end, b.end);
  }

  void assumeCommute(Stmt a, Stmt b) {
    if (!aliases.argumentsMayOverlap() || isPureDefinition(b)) return;
    const Accesses first(build, aliases, only(a));
    const Accesses second(build, aliases, only(b));
    for (const RootAccesses& one : first.roots) {
      for (const RootAccesses& other : second.roots) {
        if ((one.isWritten || other.isWritten) && aliases.mayOverlap(one.root, other.root))
          aliases.assumeApart(one.root, other.root, false);
      }
    }
  }

  /// Whether neither writes what the other touches.
  bool commute(Stmt a, Stmt b) {
    const Accesses first(build, aliases, only(a));
    const Accesses second(build, aliases, only(b));
    const auto conflicts = [&](const RootAccesses& memory) {
      const RootAccesses* other = second.find(memory.root);
      return other && (memory.isWritten || other->isWritten);
    };
    return !first.unknownEffect && !second.unknownEffect && !findStmt<Assert>(only(b)) &&
           std::none_of(first.roots.begin(), first.roots.end(), conflicts);
  }
};

}  // namespace

void fuseEpilogues(PassContext& context) { FuseEpilogues(context).run(); }

}  // namespace tirflat::schedule
