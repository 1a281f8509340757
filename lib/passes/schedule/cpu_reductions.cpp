// Runs the reductions of several results side by side, so that each keeps its order and yet none waits for its last
// term. This is unroll-and-jam, with the results as the lanes of a vector.
//
//   sum = 0                             sum[0:lanes] = 0
//   for k in range(n):                  for k in range(n):
//       sum += X[k, j]          =>          sum[0:lanes] += X[k, j:j + lanes]
//   Y[j] = sum                          Y[j:j + lanes] = sum[0:lanes]
//
// Where the terms of one result are neighbours in memory, they are first computed in vectors along k, a run at a time.

#include <algorithm>

#include "passes/schedule/cpu_loops.h"
#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// The runs of all lanes fit on the stack.
constexpr int64_t kRunLength = 128;
constexpr int64_t kShortestRun = 16;
constexpr int kMostNodesInLet = 50;

bool hasLoop(Stmt s) { return findStmt(only(s), &isLoop); }

class Jammer {
 public:
  Jammer(Site site, const Lanes& lanes) : site_(site), build_(site.build), lanes_(lanes) {}

  std::optional<Body> jam(Body body) {
    if (findStmt<Declare>(body)) return std::nullopt;
    StmtList out;
    VarList scalars;
    const Expr own = build_.sub(lanes_.var, lanes_.first);
    for (const Stmt s : Body(body)) {
      const Buffer* scalar = allocatedBuffer(s);
      if (!scalar) continue;
      if (!isScalar(*scalar)) return std::nullopt;
      const Buffer* array = build_.buffer(scalar->name, scalar->dtype, {build_.index(lanes_.most)});
      out.push_back(build_.allocate(array));
      body = withScalarAt(build_, body, scalar, build_.load(array, {own}));
      scalars.push_back(scalar->data);
      arrays_.push_back(array->data);
    }
    if (!distribute(withoutAllocations(build_, body, scalars), out)) return std::nullopt;
    return build_.list(out);
  }

 private:
  Stmt overLanes(LoopKind kind, BodyFor body) {
    return loopOver(site_, lanes_.var->name, lanes_.count, kind, [&](Expr lane) {
      return instantiate(build_, body(lane), {{lanes_.var, build_.add(lanes_.first, lane)}});
    });
  }

  bool isShared(Expr e) const { return !e || (e->effect == Effect::Pure && !mentions(e, lanes_.var)); }

  /// Puts a loop over the lanes around each stretch of statements between the loops of `body`.
  bool distribute(Body body, StmtList& out) {
    Rewriter lets(build_);
    StmtList stretch;
    const auto finishStretch = [&] {
      if (!stretch.empty()) out.push_back(overLanes(LoopKind::Vectorized, [&](Expr) { return build_.list(stretch); }));
      stretch.clear();
    };
    for (size_t i = 0; i < body.size(); ++i) {
      const Stmt s = lets.apply(body.subspan(i, 1))[0];
      if (isDefinition(s) && std::ranges::any_of(body.subspan(i), hasLoop)) {
        const auto* let = s->as<Let>();
        if (!let || let->value->effect != Effect::Pure || !isWithin(let->value, kMostNodesInLet)) return false;
        lets.replace(let->var, let->value);
      } else if (hasLoop(s)) {
        finishStretch();
        if (!enter(s, out)) return false;
      } else {
        stretch.push_back(s);
      }
    }
    finishStretch();
    return true;
  }

  bool enter(Stmt s, StmtList& out) {
    const auto* loop = s->as<For>();
    if (!loop || !isShared(loop->begin) || !isShared(loop->end) || !isShared(loop->step)) return false;
    const auto isNoResult = [&](Stmt one) {
      return one->as<Store>() && std::ranges::count(arrays_, one->cast<Store>().buffer->data) == 0;
    };
    if (findStmt(loop->body, isNoResult)) return false;
    if (!lanes_.areNeighbours && std::ranges::none_of(loop->body, hasLoop)) {
      const auto* store = loop->body.size() == 1 ? loop->body[0]->as<Store>() : nullptr;
      const auto update = store ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
      if (!update) return false;
      if (gainsFromRuns(*loop, *update)) return foldRuns(*loop, *store, update->terms[0], out), true;
    }
    const Analyzer::Scope scope(site_.analyzer);
    site_.analyzer.bindLoop(*loop);
    StmtList inner;
    if (!distribute(loop->body, inner)) return false;
    out.push_back(build_.withBody(*loop, inner));
    return true;
  }

  static bool gainsFromRuns(const For& loop, const Accumulation& update) {
    const Expr term = update.terms[0];
    const auto readsResult = [&](Expr e) {
      return e->as<Load>() && e->cast<Load>().buffer == update.accumulator->buffer;
    };
    return countsFromZero(loop) && loop.literalExtent().value_or(kShortestRun) >= kShortestRun &&
           update.terms.size() == 1 && !term->as<Load>() && !findExpr(term, readsResult);
  }

  void foldRuns(const For& loop, const Store& store, Expr term, StmtList& out) {
    const Override at(build_.loc, store.loc);
    const Buffer* terms = build_.buffer("terms", term->type, {build_.index(lanes_.most * kRunLength)});
    const auto slot = [&](Expr lane, Expr k) {
      return build_.load(terms, {build_.add(build_.mul(lane, kRunLength), k)});
    };
    const Strips runs{loop.end, kRunLength};
    out.push_back(build_.allocate(terms));
    out.push_back(loopOver(site_, "run", runs.count(site_), LoopKind::Serial, [&](Expr run) {
      const Expr length = runs.lengthOf(site_, run);
      const Stmt fill = overLanes(LoopKind::Serial, [&](Expr lane) {
        return build_.list({loopOver(site_, loop.var->name, length, LoopKind::Vectorized, [&](Expr k) {
          const Expr value = substitute(build_, term, {{loop.var, build_.add(runs.startOf(site_, run), k)}});
          return build_.list({build_.store(slot(lane, k), value)});
        })});
      });
      const Stmt fold = loopOver(site_, loop.var->name, length, LoopKind::Serial, [&](Expr k) {
        return build_.list({overLanes(LoopKind::Vectorized, [&](Expr lane) {
          const Expr value = replaced(build_, store.value, term, slot(lane, k));
          return build_.list({build_.store(store.buffer, store.indices, value)});
        })});
      });
      return build_.list({fill, fold});
    }));
  }

  const Site site_;
  Builder& build_;
  const Lanes& lanes_;
  /// What the scalars have become.
  VarList arrays_;
};

}  // namespace

std::optional<Body> jamReductions(Site site, const Lanes& lanes, Body body) { return Jammer(site, lanes).jam(body); }

}  // namespace tirflat::schedule
