// Gives plain loops the tiles, vectors and threads of a CPU. Every element gets the same operations in the same order,
// so no result changes. TVM leaves this to a schedule, or to tuning.
//
//   for i, j in T.grid(512, 512):               for i in T.parallel(512):
//       S[i, j] = X[i, j] * 2           =>          for j in T.vectorized(512):
//   for i, j in T.grid(512, 512):                       Y[i * 512 + j] = X[i * 512 + j] * 2 + 1
//       Y[i, j] = S[i, j] + 1

#include <algorithm>

#include "passes/schedule/cpu_loops.h"
#include "passes/schedule/scalars.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

// How many iterations of a parallel loop run together.
constexpr int64_t kElementsPerTask = 4096;
/// The rows of a transposed input that stay in the first cache, even if they share its sets.
constexpr int64_t kTransposedRows = 16;
constexpr int64_t kColumnsPerTask = 512;
/// Enough sums to hide the latency of an addition.
constexpr int64_t kRowsPerTask = 8;
/// A reduction of so few terms, as in a pool or a stencil, is written out.
constexpr int64_t kLargestWindow = 32;

/// With fewer, packing an operand costs more than it saves.
constexpr int64_t kFewestRows = 4, kFewestColumns = 8, kFewestTerms = 4;
/// Every two of them are tested.
constexpr size_t kMostOverlappingParameters = 32;

class NestPlanner final : public UnboundRewriter {
 public:
  explicit NestPlanner(PassContext& context)
      : UnboundRewriter(context), leastWork_(static_cast<double>(context.integer("least-work"))) {}

  bool hasPlanned = false;

 private:
  void rewriteNest(const For& outermost, StmtList& out) override {
    const Stmt whole = &outermost;
    const double work = workOf(only(whole));
    if (!hasThreads_ && work < leastWork_) return out.push_back(whole);
    const bool usesThreads = !hasThreads_ && (paysForThreads(work) || leastWork_ == 0);
    const std::optional<Matmul> matmul = matchMatmul(site(), outermost);
    const auto isAtLeast = [&](const FusedLoops& loops, int64_t least) {
      return analyzer.simplify(build.less(build.index(least - 1), loops.extent(build, analyzer)));
    };
    if (!matmul || isLiteral(isAtLeast(matmul->m, kFewestRows), 0) ||
        isLiteral(isAtLeast(matmul->n, kFewestColumns), 0) || isLiteral(isAtLeast(matmul->k, kFewestTerms), 0)) {
      return out.append(planLoops(outermost, usesThreads));
    }
    remark(matmul->loc, "a matmul on packed panels");
    // A symbolic number of rows is often 1, as in decoding.
    const Expr isTall = isAtLeast(matmul->m, kFewestRows);
    const Body panels = multiplyPanels(site(), *matmul, usesThreads);
    if (isLiteral(isTall, 1)) return out.append(panels);
    out.push_back(
        build.ifThen(isTall, panels, planLoops(instantiate(build, only(whole))[0]->cast<For>(), usesThreads)));
  }

  void remark(SourceLoc loc, std::string_view plan) {
    hasPlanned = true;
    context.diagnostics.remark(loc, plan);
  }

  Body planLoops(const For& outermost, bool usesThreads) {
    LoopList loops;
    for (const For* loop : findParallelLoops(site(), outermost).loops) {
      if (countsFromZero(*loop)) loops.push_back(loop);
    }
    if (loops.empty()) return build.list({descend(&outermost)});
    const Body body = Nest::of(outermost).without(build, loops);
    const Analyzer::Scope scope(analyzer);
    for (const For* loop : loops) analyzer.bindLoop(*loop);
    if (!findStmt(body, &isLoop)) return planElements(loops, body, usesThreads);
    if (const std::optional<Body> jammed = planReductions(loops, body, usesThreads)) return *jammed;
    if (usesThreads) remark(outermost.loc, "a parallel loop");
    const Override inside(hasThreads_, hasThreads_ || usesThreads);
    return spread(site(), loops, apply(body), usesThreads);
  }

  /// In elements. Nothing if it is not a constant.
  std::optional<int64_t> strideAlong(const Load& load, const For& loop) {
    const std::optional<int64_t> stride = strideOf(analyzer, analyzer.linear(load.indices[0]), loop.var).value();
    return stride ? std::optional(std::abs(*stride)) : stride;
  }

  /// Splits `loop` into strips of `width`, whose loop goes at `place` among the others. Nothing if `body` gives none.
  using StripBody = FunctionRef<std::optional<Body>(Expr first, Expr count)>;
  std::optional<Body> inStrips(LoopList others, size_t place, const For& loop, int64_t width, bool usesThreads,
                               StripBody body) {
    const Strips strips{loop.end, width};
    std::optional<Body> inner;
    const Stmt outer = loopOver(site(), "strip", strips.count(site()), LoopKind::Serial, [&](Expr strip) {
      inner = body(strips.startOf(site(), strip), strips.lengthOf(site(), strip));
      return Body();
    });
    if (!inner) return std::nullopt;
    others.push_back(outer->as<For>());
    std::rotate(others.begin() + place, others.end() - 1, others.end());
    return spread(site(), others, *inner, usesThreads);
  }

  Body planElements(LoopList loops, Body body, bool usesThreads) {
    if (const Stmt store = findStmt<Store>(body))
      loops = byFallingStride(analyzer, loops, store->cast<Store>().indices[0]);
    const For& lane = *loops.back();
    loops.pop_back();
    const auto vectors = [&](Expr first, Expr count) {
      return build.list({loopOver(site(), lane.var->name, count, LoopKind::Vectorized, [&](Expr offset) {
        return instantiate(build, body, {{lane.var, build.add(first, offset)}});
      })});
    };
    const auto across = std::ranges::find_if(loops, [&](const For* loop) {
      return findExpr(body, [&](Expr e) {
        const auto* load = e->as<Load>();
        return load && strideAlong(*load, *loop) == 1 &&
               strideAlong(*load, lane).value_or(INT64_MAX) >= kTransposedRows;
      });
    });
    remark(lane.loc, across == loops.end() ? "an elementwise nest" : "a transposition in strips");
    if (across != loops.end()) {
      std::rotate(across, across + 1, loops.end());
      return *inStrips(loops, loops.size() - 1, lane, kTransposedRows, usesThreads, vectors);
    }
    if (usesThreads && lane.literalExtent().value_or(loops.empty() ? INT64_MAX : 0) > kElementsPerTask) {
      return *inStrips(loops, loops.size(), lane, kElementsPerTask, usesThreads, vectors);
    }
    StmtList pieces;
    Expr first = lane.begin;
    for (const Expr end : cutsOf(lane, body)) pieces.append(vectors(first, build.sub(end, first))), first = end;
    return spread(site(), loops, build.list(pieces), usesThreads);
  }

  /// The ends of the pieces of a loop within which its comparisons with literals do not change, as around padding.
  ExprList cutsOf(const For& loop, Body body) {
    constexpr size_t kMostCuts = 4;
    std::vector<int64_t> cuts;
    walkExprs(body, [&](Expr e) {
      const auto* test = e->as<Binary>();
      if (!test || test->op < BinaryOp::Less || test->op > BinaryOp::GreaterEqual || !test->left->type.isIndex())
        return;
      const bool isLess = test->op <= BinaryOp::LessEqual;
      const bool isStrict = test->op == BinaryOp::Less || test->op == BinaryOp::Greater;
      const Linear slack = (analyzer.linear(test->right) - analyzer.linear(test->left)) * (isLess ? 1 : -1) - isStrict;
      const int64_t slope = slack.coefficientOf(loop.var);
      if (slack.overflowed || slack.terms.size() != 1 || std::abs(slope) != 1 || slack.constant == INT64_MAX) return;
      const int64_t cut = slope > 0 ? -slack.constant : slack.constant + 1;
      if (cut > 0 && cut < loop.literalExtent() && std::ranges::count(cuts, cut) == 0) cuts.push_back(cut);
    });
    std::ranges::sort(cuts);
    if (cuts.size() > kMostCuts) cuts.clear();
    ExprList ends;
    for (const int64_t cut : cuts) ends.push_back(build.integer(cut, loop.var->type));
    ends.push_back(loop.end);
    return ends;
  }

  /// With the loops of literal length written out.
  Body unrolled(Body body) {
    return mapStmts(build, body, [&](Stmt s, StmtList& out) {
      const auto* loop = s->as<For>();
      if (!loop || loop->literalExtent().value_or(INT64_MAX) > kLargestWindow) return out.push_back(s);
      for (int64_t i = 0; i < *loop->literalExtent(); ++i) {
        out.append(instantiate(build, loop->body, {{loop->var, build.index(i)}}));
      }
    });
  }

  std::optional<Body> planReductions(const LoopList& loops, Body body, bool usesThreads) {
    // How many more of the terms' loads find neighbours along a loop than do not.
    const auto density = [&](const For* loop) {
      int score = 0;
      for (const Stmt s : body) {
        walkExprs(isLoop(s) ? only(s) : Body(), [&](Expr e) {
          const std::optional<int64_t> stride = e->as<Load>() ? strideAlong(e->cast<Load>(), *loop) : 0;
          score += stride == 0 ? 0 : stride.value_or(INT64_MAX) <= 2 ? 1 : -1;
        });
      }
      return score;
    };
    const For* lane = *std::ranges::max_element(loops, {}, density);
    const bool areNeighbours = density(lane) > 0;
    if (!areNeighbours) lane = loops.back();
    if (areNeighbours && workOf(body) <= kLargestWindow) {
      const Body straight = unrolled(body);
      if (!findStmt(straight, &isLoop))
        return planElements(loops, forwardScalars(build, aliases, straight), usesThreads);
    }
    LoopList others;
    for (const For* loop : loops) {
      if (loop != lane) others.push_back(loop);
    }
    const int64_t width = std::clamp<int64_t>(lane->literalExtent().value_or(INT64_MAX), 1,
                                              areNeighbours ? kColumnsPerTask : kRowsPerTask);
    const std::optional<Body> jammed =
        inStrips(others, others.size(), *lane, width, usesThreads, [&](Expr first, Expr count) {
          return jamReductions(site(), {lane->var, first, count, width, areNeighbours}, body);
        });
    if (jammed) remark(lane->loc, areNeighbours ? "reductions down columns" : "reductions along rows, side by side");
    return jammed;
  }

  const double leastWork_;
  bool hasThreads_ = false;
};

/// Whether the function is serial loops of scalar arithmetic on whole bytes, which nobody has scheduled.
bool isPlain(const Function& function) {
  const auto isSpecial = [&](Stmt s) {
    if (const auto* loop = s->as<For>()) return loop->loopKind != LoopKind::Serial || !loop->annotations.empty();
    if (const auto* store = s->as<Store>()) return store->predicate || store->value->type.bits < 8;
    if (const Buffer* buffer = allocatedBuffer(s)) return buffer->scope().isTagged() || !buffer->axisSeparators.empty();
    if (s->as<Assert>()) return std::ranges::count(function.body, s) == 0;
    return !s->as<Let>() && !s->as<If>() && !s->as<Declare>() && !s->as<Bind>();
  };
  const auto isSpecialValue = [](Expr e) {
    return e->effect == Effect::ChangesState || !e->type.isScalar() || e->type.isHandle() || e->as<LetIn>();
  };
  const auto hasAxes = [](const Param& param) { return param.buffer && !param.buffer->axisSeparators.empty(); };
  return needsThreads(function) && !findStmt(function.body, isSpecial) && !findExpr(function.body, isSpecialValue) &&
         std::ranges::none_of(function.params, hasAxes);
}

/// Shifts the loops that skip a border, as those of a stencil do, so that they count from 0.
Body countingFromZero(Builder& build, Body body) {
  return mapStmts(build, body, [&](Stmt s, StmtList& out) {
    const auto* loop = s->as<For>();
    if (!loop || literalValue(loop->begin) <= 0 || loop->step || !loop->var->type.isIndex()) return out.push_back(s);
    const Expr var = build.renew(loop->var);
    const Expr extent = build.sub(loop->end, loop->begin);
    out.push_back(
        build.loop(var->as<Var>(), extent, instantiate(build, loop->body, {{loop->var, build.add(var, loop->begin)}})));
  });
}

/// The condition that no argument overlaps one that is written, which is null for always. Nothing if it is not known.
std::optional<Expr> whenArgumentsLieApart(Function& function) {
  Builder build(function);
  build.loc = function.loc;
  Aliases aliases(build);
  if (!aliases.argumentsMayOverlap()) return nullptr;
  const Accesses accesses(build, aliases, function.body);
  if (function.params.size() > kMostOverlappingParameters) return std::nullopt;
  for (const RootAccesses& one : accesses.roots) {
    for (const RootAccesses& other : accesses.roots) {
      if (!one.isWritten || !aliases.mayOverlap(one.root, other.root)) continue;
      if (!aliases.hasSpan(one.root) || !aliases.hasSpan(other.root)) return std::nullopt;
      aliases.assumeApart(one.root, other.root, false);
    }
  }
  const Override asserts(function.body, Body());
  build.assertPreconditions();
  Expr condition = nullptr;
  for (const Stmt s : function.body) condition = build.both(condition, s->cast<Assert>().condition);
  return condition;
}

}  // namespace

/// The steps plan the function as if it were noalias.
bool openCpuTrial(PassContext& context) {
  Function& function = context.function;
  Builder& build = context.build;
  if (context.flag("keep-loops")) return false;
  if (workOf(function.body) < static_cast<double>(context.integer("least-work")) || !isPlain(function)) return false;
  const std::optional<Expr> areApart = whenArgumentsLieApart(function);
  if (!areApart) return false;
  function.attributes = build.annotate(function.attributes, keys::kNoAlias, build.datum(build.boolean(true)));
  if (*areApart) function.body = instantiate(build, function.body);
  inlineWithoutRecomputing(context);
  function.body = countingFromZero(build, function.body);
  return true;
}

/// Arguments that do overlap get the source's loops.
void scheduleC(PassContext& context) {
  Function& function = context.function;
  Builder& build = context.build;
  NestPlanner planner(context);
  planner.run();
  if (!planner.hasPlanned) return void(function = *context.before);

  const Body planned = std::exchange(function.body, context.before->body);
  function.attributes = context.before->attributes;
  const Expr areApart = *whenArgumentsLieApart(function);
  const auto rest = std::ranges::find_if_not(function.body, [](Stmt s) { return s->as<Assert>(); });
  StmtList both(Body(function.body.begin(), rest));
  if (areApart) both.push_back(build.ifThen(areApart, planned, Body(rest, function.body.end())));
  function.body = areApart ? build.list(both) : planned;
}

}  // namespace tirflat::schedule
