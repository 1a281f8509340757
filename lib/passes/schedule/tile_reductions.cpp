// Spreads the terms of a reduction or a scan over threads, in one kernel with the nests that share its rows.
// TVM's matches are the Reduction, GeneralReduction and GEMV rules of DLight.
//
//   for i in range(m):                        block = launch
//       S[i] = sum of X[i, k]                 for i in T.parallel(4, layout "4@t32"):
//   for i, k in T.grid(m, 512):        =>         row[:] = X[block * 4 + i, :]               # layout "4@r4 32@t1 4@v1"
//       Y[i, k] = X[i, k] / S[i]                  s = sum of row[:]
//                                                 Y[block * 4 + i, :] = row[:] / s

#include <bit>

#include "passes/schedule/device_values.h"
#include "passes/schedule/row_kernels.h"
#include "passes/schedule/scalars.h"
#include "passes/schedule/tile_builder.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// A thread does better to keep a reduction of so few terms to itself, unless they lie side by side.
constexpr int64_t kShortRow = 64;
constexpr int64_t kShortestDenseRow = 16;
constexpr int kThreadsPerBlock = 128;
/// For a block that has a part of a row, or some columns.
constexpr int kThreadsPerPart = 256;
/// Several blocks for each multiprocessor of a large card.
constexpr int64_t kEnoughBlocks = 512;
constexpr int64_t kEnoughThreads = 8192;
/// Every block of the next kernel joins them all.
constexpr int64_t kMostParts = 1024;

/// Chooses the layouts for a program, and appends its kernels.
class RowPlanner {
 public:
  RowPlanner(Site site, RowProgram program, Diagnostics& diagnostics)
      : site_(site),
        build_(site.build),
        analyzer_(site.analyzer),
        program_(std::move(program)),
        diagnostics_(diagnostics) {
    SmallVector<const Load*> loads, stores;
    for (const RowStep& step : program_.steps) {
      if (step.kind == RowStep::Scalar) continue;
      for (const Expr term : step.reduction ? step.reduction->terms : ExprList()) collectLoads(term, loads);
      collectElements(build_, step.body, loads, stores);
    }
    loads.append(stores);
    for (const Load* element : loads) {
      if (element->buffer->isFlat() && mentions(element, program_.k)) elements_.push_back(element);
    }
    // The one that the most rows have a stretch of their own of sets the pace.
    std::ranges::stable_sort(elements_, std::greater(), [&](const Load* element) { return rowLoopsIn(element); });
    if (elements_.empty()) return;
    program_.rows.loops = byFallingStride(analyzer_, program_.rows.loops, elements_[0]->indices[0]);
    isByColumns_ = !program_.rows.loops.empty() && strideAlong(program_.rows.loops.back()->var) == 1;
  }

  /// Empty if threads gain from sharing a row.
  std::string obstacle() {
    if (elements_.empty() || length().value_or(2) < 2 || rowCount() == 0) return "it reads no row of memory";
    if (isByColumns_ && program_.count(RowStep::Scan) > 0) return "a scan down columns is coalesced as it is";
    const bool isDense = !isByColumns_ && strideAlong(program_.k) == 1 && length() >= kShortestDenseRow;
    return length().value_or(INT64_MAX) <= kShortRow && program_.sweeps() == 1 && !isDense ? "it has few terms" : "";
  }

  void appendKernels(StmtList& out) {
    assumeSweepsApart(site_, program_);
    const For* along = &build_.loop(program_.k, program_.length, {})->cast<For>();
    const FusedLoops terms{{along}};
    VectorRequest request{terms, program_.rows.loops, {elements_[0]}, elements_};
    if (isByColumns_) request.along = program_.rows, request.across = {along}, request.mayStraddle = false;
    const Vectors vectors = chooseVectors(site_, request);
    const auto plan = [&](bool hasVectors) {
      const int width = hasVectors ? vectors.width : 1;
      isFallback_ = !hasVectors;
      program_.rows.run = isByColumns_ && hasVectors ? vectors.run : 1;
      if (isByColumns_) return kernels(planColumns(width), width);
      return length() ? kernels(planRows(width, length()), width)
                      : ladder(width, width > 1 ? std::span<const int>(kWideLadder) : kNarrowLadder);
    };
    if (isSafeAnywhere(program_.length) || rowCount()) return appendVersions(site_, vectors.condition, plan, out);
    // The launcher works out the length, which may divide by 0 if there is no row.
    StmtList kernels;
    appendVersions(site_, vectors.condition, plan, kernels);
    out.push_back(build_.ifThen(build_.less(build_.index(0), program_.rows.extent(build_, analyzer_)), kernels));
  }

 private:
  /// For a symbolic length, the threads of a row in each of the kernels that the launcher picks from.
  static constexpr int kWideLadder[] = {32, 128, 512}, kNarrowLadder[] = {32, 256};

  std::optional<int64_t> length() const { return literalValue(program_.length); }
  std::optional<int64_t> rowCount() { return literalValue(program_.rows.extent(build_, analyzer_)); }
  Linear strideAlong(const Var* var) { return strideOf(analyzer_, analyzer_.linear(elements_[0]->indices[0]), var); }
  int64_t rowLoopsIn(const Load* element) const {
    return std::ranges::count_if(program_.rows.loops, [&](const For* loop) { return mentions(element, loop->var); });
  }

  /// How many loads a thread has under way.
  static int roundsFor(int width) { return width == 1 ? 8 : std::clamp(64 / width, 2, 4); }

  Body kernels(const RowPlan& plan, int width) {
    diagnostics_.remark(program_.loc, program_.count(RowStep::Scan) > 0 ? "a scan" : "a reduction", " in ",
                        program_.sweeps(), program_.sweeps() == 1 ? " sweep" : " sweeps", ", in vectors of ", width,
                        isFallback_ ? " where the arguments rule out wider ones: " : ": ", plan);
    return makeRowKernels(site_, program_, plan);
  }

  Body ladder(int width, std::span<const int> threads) {
    if (threads.empty()) return kernels(planRows(width, std::nullopt), width);
    const int64_t capacity = int64_t{threads[0]} * roundsFor(width) * width;
    const Body shorter = kernels(planRows(width, capacity), width);
    const Expr fits = analyzer_.simplify(build_.fold(BinaryOp::LessEqual, program_.length, capacity));
    return build_.list({build_.ifThen(fits, shorter, ladder(width, threads.subspan(1)))});
  }

  /// For rows of up to `longest` elements, or of any length.
  RowPlan planRows(int width, std::optional<int64_t> longest) {
    const bool scans = program_.count(RowStep::Scan) > 0;
    const int most = scans ? kThreadsPerPart : Target::kMaxThreadsPerBlock;
    const int rounds = roundsFor(width);
    const int64_t vectors = ceilDiv(longest.value_or(INT64_MAX), width);
    if (vectors > int64_t{most} * rounds) {
      RowPlan plan{{}, ThreadLayout::striped(scans ? 1 : rounds, kThreadsPerPart, 1, width)};
      // A single sweep reads a row once either way, so parts only serve to make enough blocks.
      if (!canSplit(program_) || (program_.sweeps() == 1 && rowCount() >= kEnoughBlocks)) return plan;
      plan.mostParts = build_.index(kMostParts);
      plan.partUnit = int64_t{kThreadsPerPart} * rounds * width;
      return plan;
    }
    int threads = std::max(fittedPower(ceilDiv(vectors, rounds), 1, most), fittedPower(vectors, 1, 8));
    while (length() && rowCount() && *rowCount() < kEnoughThreads / threads &&
           threads < std::min<int64_t>(vectors, most))
      threads *= 2;
    const int groups = std::max(kThreadsPerBlock / threads, 1);
    return {ThreadLayout{{rowsPerThread(width), ThreadLayout::Register, 1},
                         {scans ? groups : fittedPower(rowCount(), 1, groups), ThreadLayout::Thread, threads}},
            ThreadLayout::striped(scans ? 1 : ceilDiv(vectors, threads), threads, 1, width),
            !scans && program_.sweeps() > 1};
  }

  /// Where packed weights are smaller than the vector that they multiply, several rows share the loads of that.
  int rowsPerThread(int width) {
    const auto isLarger = [&](const Load* element) {
      return rowLoopsIn(element) == 0 && width * bytesOf(element->type) > kVectorBytes;
    };
    return program_.sweeps() == 1 && program_.count(RowStep::Reduce) == 1 && rowCount() >= kThreadsPerPart &&
                   std::ranges::any_of(elements_, isLarger)
               ? 4
               : 1;
  }

  RowPlan planColumns(int width) {
    constexpr int kFewestRounds = 8;
    const int across =
        fittedPower(rowCount() ? std::optional(ceilDiv(*rowCount(), width)) : std::nullopt, 1, kWarpSize);
    const int down = fittedPower(length(), 1, kThreadsPerPart / across);
    const int64_t needed = length() ? ceilDiv(*length(), down) : INT64_MAX;
    const bool keepsRow = program_.sweeps() > 1 && needed <= kFewestRounds;
    RowPlan plan{ThreadLayout::striped(1, across, 1, width),
                 ThreadLayout::striped(keepsRow ? needed : std::min<int64_t>(needed, 4), down, across, 1),
                 keepsRow,
                 nullptr,
                 int64_t{down} * kFewestRounds,
                 true};
    if (needed < 2 * kFewestRounds || !canSplit(program_)) return plan;
    const Expr rows = build_.convert(program_.rows.extent(build_, analyzer_), kInt64);
    const Expr blocks =
        build_.add(build_.floorDiv(build_.fold(BinaryOp::Max, build_.sub(rows, 1), int64_t{0}), plan.rows.size()), 1);
    const Expr parts =
        analyzer_.simplify(build_.add(build_.floorDiv(build_.integer(kEnoughBlocks - 1, kInt64), blocks), 1));
    if (!isLiteral(parts, 1)) plan.mostParts = parts;
    return plan;
  }

  const Site site_;
  Builder& build_;
  Analyzer& analyzer_;
  RowProgram program_;
  Diagnostics& diagnostics_;
  /// What the sweeps load and store along the row.
  SmallVector<const Load*> elements_;
  bool isByColumns_ = false;
  bool isFallback_ = false;
};

/// Whether an iteration of a loop in `s` may read what the one before it stored.
bool mayReduce(Stmt s) {
  const auto carries = [](Stmt one) {
    const auto* loop = one->as<For>();
    const auto isReadBack = [&](Stmt inner) {
      const auto* store = inner->as<Store>();
      return store && findExpr(loop->body, [&](Expr e) {
               const auto* load = e->as<Load>();
               return load && load->buffer == store->buffer &&
                      (!mentions(e, loop->var) || !equal(load->indices, store->indices));
             });
    };
    return loop && findStmt(loop->body, isReadBack, [](Stmt inner) { return !isLoop(inner); });
  };
  return s->as<For>() && !hasThreads(only(s)) && findStmt(only(s), carries);
}

/// Whether `size` is 0 if `factor` is.
bool isFactorOf(Expr factor, Expr size) {
  if (const auto* cast = size->as<Cast>()) return isFactorOf(factor, cast->operand);
  const Binary* product = asBinary(size, BinaryOp::Mul);
  return product ? isFactorOf(factor, product->left) || isFactorOf(factor, product->right) : size == factor;
}

/// `for i: if c: ...` as `if c: for i: ...`, where `c` is known on entry. Null for any other nest.
Stmt unswitched(Builder& build, const For& outermost) {
  Nest nest = Nest::of(outermost);
  const auto* guard = nest.body.back()->as<If>();
  const Body before = nest.body.first(nest.body.size() - 1);
  if (!guard || !guard->elseBody.empty() || !isKnownOnEntry(build.function(), guard->condition) ||
      !isSafeAnywhere(guard->condition) || !std::ranges::all_of(before, isPureDefinition)) {
    return nullptr;
  }
  StmtList body(before);
  body.append(guard->thenBody);
  nest.body = body;
  return build.ifThen(guard->condition, nest.without(build, {}));
}

class TileReductions final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

  VarList freed;

 private:
  /// Each join analyses the whole nest again.
  static constexpr int kMostJoins = 16;

  /// Nests that share their rows, and what they come to.
  struct Group {  // NOLINT(bugprone-exception-escape): its implicit move is not noexcept
    ParallelBody nest;
    std::variant<RowProgram, std::string> program;
    VarList freed;

    const RowProgram* rows() const { return std::get_if<RowProgram>(&program); }
  };

  void rewriteStmt(Stmt s, StmtList& out) override { out.push_back(runsOnHost(s) ? descend(s) : s); }

  void rewriteBody(Body body, StmtList& out) override {
    for (size_t i = 0; i < body.size(); ++i) {
      const bool reduces = mayReduce(body[i]);
      const Stmt guarded = reduces ? unswitched(build, body[i]->cast<For>()) : nullptr;
      const size_t taken = reduces && !guarded ? tile(body.subspan(i), out) : 0;
      taken == 0 ? apply(guarded ? guarded : body[i], out) : void(i += taken - 1);
    }
  }

  /// Tiles the first of `rest` with the nests before and after it that can join it. Gives how many of `rest` it took.
  size_t tile(Body rest, StmtList& out) {
    const For& outermost = rest[0]->cast<For>();
    const Override at(build.loc, outermost.loc);
    const Analyzer::Scope scope(analyzer);
    const Nest nest = Nest::of(outermost);
    // A scan stores its first element ahead of its loop, so its rows are not empty.
    if (nest.body.size() == 2 && withScanAccumulators(site(), nest.body).data() != nest.body.data()) {
      const For& loop = nest.body[1]->cast<For>();
      const Expr size = nest.body[0]->cast<Store>().buffer->shape[0];
      const auto* length = findExpr(loop.end, [](Expr e) { return e->as<Var>(); });
      if (length && isFactorOf(length, size)) analyzer.assume(build.less(build.constant(0, length->type), length));
    }
    const LoopList loops = findParallelLoops(site(), outermost).loops;
    Group group = read({loops, nest.without(build, loops)});
    // What starts the accumulators, and a result that the reduction reads.
    std::vector<size_t> absorbed;
    for (size_t i = out.size(); i-- > 0 && std::ssize(absorbed) < kMostJoins;) {
      if (isPureDefinition(out[i])) continue;
      const std::optional<Body> both = joined(group.nest, out[i], Order::OtherFirst);
      if (!(both && grow(group, *both)) &&
          !(!group.rows() && loops.empty() && out[i]->as<Store>() && absorb(group, out[i])))
        break;
      absorbed.push_back(i);
    }
    const Body following = group.rows() ? joinFollowing(group, rest.subspan(1)) : Body();
    std::optional<RowPlanner> planner;
    if (group.rows()) planner.emplace(site(), *group.rows(), context.diagnostics);
    const std::string obstacle = planner ? planner->obstacle() : std::get<std::string>(group.program);
    if (!obstacle.empty())
      context.diagnostics.remark(outermost.loc, "threads do not share the terms of this nest: ", obstacle);
    if (!planner || !obstacle.empty()) return 0;
    if (!loops.empty()) findParallelLoops(site(), outermost, loops.size());
    for (const size_t i : absorbed) std::copy(out.begin() + i + 1, out.end(), out.begin() + i), out.pop_back();
    for (const Stmt s : following) isPureDefinition(s) ? apply(s, out) : void();
    planner->appendKernels(out);
    freed.append(group.freed);
    return 1 + following.size();
  }

  Group read(const ParallelBody& nest) {
    const Analyzer::Scope scope(analyzer);
    for (const For* loop : nest.loops) analyzer.bindLoop(*loop);
    Group group{nest};
    if (!promoter_) promoter_.emplace(site());
    const Body promoted = promoter_->promote(withScanAccumulators(site(), nest.body), group.freed, true);
    group.program = matchRows(site(), {nest.loops, forwardScalars(build, aliases, promoted)});
    return group;
  }

  /// A reduction of a whole array is one row, and may make sense only with all the stores that start it.
  bool absorb(Group& group, Stmt start) {
    StmtList both = {start};
    both.append(group.nest.body);
    group = read({{}, build.list(both)});
    return true;
  }

  std::optional<Body> joined(const ParallelBody& nest, Stmt other, Order order) {
    if (hasThreads(only(other)) || isDefinition(other) || commute(site(), nest.body, only(other))) return std::nullopt;
    if (!nest.loops.empty()) {
      return other->as<For>() ? joinNests(site(), nest, other->cast<For>(), order, true) : std::nullopt;
    }
    StmtList both(order == Order::OtherFirst ? only(other) : nest.body);
    both.append(order == Order::OtherFirst ? nest.body : only(other));
    return build.list(both);
  }

  bool grow(Group& group, Body body) {
    const Group larger = read({group.nest.loops, body});
    if (larger.rows()) group = larger;
    return larger.rows() != nullptr;
  }

  /// Gives the part of `rest` that it took. Reading a group is most of the work, so the longer one has grown, the more
  /// nests join it before it is read again.
  Body joinFollowing(Group& group, Body rest) {
    rest = rest.first(std::min<size_t>(rest.size(), 2 * kMostJoins));
    size_t taken = 0;
    for (size_t wanted = 1; wanted > 0;) {
      ParallelBody nest = group.nest;
      size_t end = taken, count = 0;
      for (size_t i = taken; i < rest.size() && count < wanted; ++i) {
        if (isPureDefinition(rest[i])) continue;
        const std::optional<Body> both = joined(nest, rest[i], Order::OtherLast);
        if (!both) rest = rest.first(i);
        if (both) nest.body = *both, end = i + 1, ++count;
      }
      const bool grew = count > 0 && grow(group, nest.body);
      if (grew) taken = end;
      wanted = grew ? (taken + 1) / 2 : count / 2;
    }
    return rest.first(taken);
  }

  std::optional<ScalarPromoter> promoter_;
};

}  // namespace

void tileReductions(PassContext& context) {
  Function& function = context.function;
  if (context.flag("keep-order") || mayEndOnOneThread(function)) return;
  TileReductions tiler(context);
  tiler.run();
  function.body = withoutAllocations(context.build, function.body, tiler.freed);
}

}  // namespace tirflat::schedule
