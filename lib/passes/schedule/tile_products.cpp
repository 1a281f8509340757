// Gives each block a tile of a matmul, and stages the operands in shared memory. The result is in the tile form.
// TVM's match is the Matmul rule of DLight.
//
//   for i, j in T.grid(m, n):        block = launch
//       sum = 0                      sums[:, :] = 0
//       for k in range(K):     =>    for k_tile in range(K / 64):          # annotated for `pipeline`
//           sum += A * B                 A_tile, B_tile = A[...], B[...]   # zeros past the edges
//       C[i * n + j] = sum               sums[:, :] += A_tile @ B_tile
//                                    C[...] = sums[:, :]
//
// Under `wgmma` the loop over k holds a ring, and each block takes many tiles. Where those are too few for the GPU,
// blocks share the depth of one, and a second kernel adds their sums in a fixed order.

#include <algorithm>

#include "passes/schedule/tile_builder.h"
#include "passes/utils/stages.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// Blocks go down this many rows of tiles before they move on, so that those that run together share their operands.
constexpr int64_t kRowsPerGroup = 8;

class MatmulKernel : private TileBuilder {
 public:
  MatmulKernel(Site site, const Matmul& matmul, const Tiling& tiling, OperandLayout a, OperandLayout b)
      : TileBuilder(site, tiling.threads()),
        matmul_(matmul),
        tiling_(tiling),
        m_(side(matmul.m, tiling.m)),
        n_(side(matmul.n, tiling.n)),
        k_(side(matmul.k, tiling.k)),
        a_{matmul.a, &m_, &k_, a},
        b_{matmul.b, &n_, &k_, b} {
    hasRings = tiling.mma == MmaKind::Wgmma;
  }

  Body make(Target target, bool storesPairs) {
    StmtList host;
    const Expr rows = tilesAlong(m_);
    const Expr columns = tilesAlong(n_);
    const Expr groups = build.floorDiv(build.add(rows, kRowsPerGroup - 1), kRowsPerGroup);
    const int64_t groupRows =
        literalValue(rows) ? roundUp(*literalValue(ceilDiv(rows, groups)), tiling_.cluster) : kRowsPerGroup;
    const Expr perBatch = build.mul(build.mul(build.convert(groups, kInt64), groupRows), columns);
    const Expr matrices = build.mul(matmul_.batch.extent(build, analyzer), tiling_.parts);
    const Var* block = hasRings ? startPersistentKernel(build.mul(matrices, perBatch), tiling_.cluster, host)
                                : startKernel(build.mul(matrices, perBatch));
    const Expr column = build.floorDiv(block, groupRows);
    const Expr group = build.floorDiv(column, columns);
    const Expr row = build.add(build.mul(build.floorMod(group, groups), groupRows), build.floorMod(block, groupRows));
    StmtList work;
    m_.origin = define("m0", build.mul(build.convert(row, m_.size->type), m_.tile), work);
    n_.origin = define("n0", build.mul(build.convert(build.floorMod(column, columns), n_.size->type), n_.tile), work);
    const Expr matrix = build.floorDiv(group, groups);
    if (!matmul_.batch.loops.empty()) {
      matmul_.batch.unfuse(build, definePlace("batch", build.floorDiv(matrix, tiling_.parts), work), batch);
    }
    if (tiling_.parts > 1) {
      part_ = define("part", build.floorMod(matrix, tiling_.parts), work);
      const Expr size = build.mul(build.mul(build.convert(matrices, kInt64), m_.size), n_.size);
      parts_ = build.buffer("sums_parts", tiling_.accumulator, {build.index(*literalValue(size))});
      host.push_back(build.allocate(parts_));
    }
    if (!storesPairs || analyzer.knownFactor(analyzer.linear(n_.size)) % 2 != 0) {
      layout_.columns = layout_.columns.withoutVectors();
    }
    sums_ = allocate("sums", tiling_.accumulator, layout_, work);
    start(work);
    const Stmt loop = hasRings ? ringLoop() : mainLoop(target);
    work.push_back(tiling_.mma == MmaKind::Wmma ? build.attr(keys::kTensorCore, only(loop)) : loop);
    work.push_back(results(forEachElement(layout_, m_, n_, [&](Expr i, Expr j) {
      const Expr sum = build.load(sums_, {i, j});
      return parts_ ? build.list({build.store(partOf(matrix, build.add(m_.origin, i), build.add(n_.origin, j)), sum)})
                    : finish(matmul_, hasRings ? withStart(sum) : sum);
    })));
    const bool hasSpareBlocks = literalValue(rows).value_or(1) % groupRows != 0;
    host.push_back(finishKernel(guarded(hasSpareBlocks ? build.less(row, rows) : nullptr, work)));
    if (parts_) host.push_back(joiningKernel());
    return build.list(host);
  }

 private:
  Stmt fillWith(const Buffer* sums, Expr value) {
    return spread({layout_.rows, layout_.columns.withoutVectors()}, [&](Expr i, Expr j) {
      return build.list({build.store(sums, {i, j}, value)});
    });
  }

  /// With rings the start is added last, since ptxas may serialise `wgmma`s whose sums were loaded.
  Expr withStart(Expr sum) {
    return isZero(matmul_.start) ? sum : build.add(build.convert(matmul_.start, sum->type), sum);
  }

  void start(StmtList& out) {
    const Override at(build.loc, matmul_.start->as<Var>() ? matmul_.loc : matmul_.start->loc);
    const bool isConstant = matmul_.start->as<IntImm>() || matmul_.start->as<FloatImm>();
    const bool isExact = isConstant && !hasRings && matmul_.accumulator->dtype == sums_->dtype;
    const Expr value = isExact ? matmul_.start : build.constant(0, sums_->dtype);
    out.push_back(fillWith(sums_, value));
    if (isExact || hasRings || isZero(matmul_.start)) return;
    out.push_back(forEachElement(layout_, m_, n_, [&](Expr i, Expr j) {
      StmtList body(matmul_.prologue);
      body.push_back(build.store(sums_, {i, j}, matmul_.start));
      return build.list(body);
    }));
  }

  Stmt mainLoop(Target target) {
    const Override at(build.loc, matmul_.loc);
    const Var* tile = build.var("k_tile", k_.size->type);
    k_.origin = build.mul(tile, k_.tile);
    StmtList body;
    // WMMA cannot follow a swizzle, so its rows are padded instead.
    const auto padding =
        tiling_.mma == MmaKind::Wmma ? std::optional(kVectorBytes / bytesOf(a_.value->type)) : std::nullopt;
    for (Operand* operand : {&a_, &b_}) allocateShared(*operand, body, padding);
    const int64_t last = tiling_.stages - 1;
    Stages stages;
    if (target.has(Feature::AsyncCopy)) {
      stages.async = {0};
      for (const Operand* operand : {&a_, &b_}) {
        // What is fetched is converted an iteration later, just before the next fetch takes its registers.
        const int64_t steps = last > 1 ? fetchAndConvert(*operand, body) : (body.push_back(copy(*operand)), 1);
        const int64_t first = std::ssize(stages.order);
        for (int64_t step = 0; step < steps; ++step) {
          stages.stage.push_back(step);
          stages.order.push_back(first + steps - 1 - step);
        }
      }
      stages.stage.push_back(last);
      stages.order.push_back(std::ssize(stages.order));
    } else {
      // Without cp.async, the next tiles wait in registers while these are multiplied.
      for (const Operand* operand : {&a_, &b_}) body.push_back(throughRegisters(*operand));
      stages = {{0, 0, 0, 0, last}, {0, 3, 1, 4, 2}};
    }
    body.push_back(multiply(sums_, layout_, a_, b_, tiling_.mma, tiling_.step));
    return build.stmt(stages.annotate(build, build.loop(tile, tilesAlong(k_), body)->cast<For>()));
  }

  Stmt ringLoop() {
    const Override at(build.loc, matmul_.loc);
    const Var* tile = build.var("k_tile", k_.size->type);
    const Expr all = tilesAlong(k_);
    const Expr each = parts_ ? ceilDiv(all, build.index(tiling_.parts)) : nullptr;
    const Expr first = parts_ ? build.mul(build.convert(part_, tile->type), each) : build.index(0);
    k_.origin = build.mul(build.add(first, tile), k_.tile);
    const auto uses = [&] {
      if (a_.value->type.bits > 8 || !sums_->dtype.isFloat())
        return build.list({multiply(sums_, layout_, a_, b_, tiling_.mma, tiling_.step)});
      // With 8-bit floats, wgmma keeps only 13 bits of a sum's fraction, so it gets no more than one tile's terms to
      // add.
      StmtList body;
      const Buffer* terms = allocate("terms", sums_->dtype, layout_, body);
      body.push_back(fillWith(terms, build.constant(0, terms->dtype)));
      body.push_back(multiply(terms, layout_, a_, b_, tiling_.mma, tiling_.step));
      body.push_back(spread({layout_.rows, layout_.columns.withoutVectors()}, [&](Expr i, Expr j) {
        return build.list(
            {build.store(sums_, {i, j}, build.add(build.load(sums_, {i, j}), build.load(terms, {i, j})))});
      }));
      return build.list(body);
    };
    const Expr trips = parts_ ? analyzer.simplify(build.fold(BinaryOp::Min, each, build.sub(all, first))) : all;
    return build.loop(tile, trips, {ring(tiling_.stages, {&a_, &b_}, uses, tiling_.cluster > 1)});
  }

  const Load* partOf(Expr matrix, Expr row, Expr column) {
    const Expr line = build.add(build.mul(build.convert(matrix, parts_->shape[0]->type), m_.size), row);
    return build.load(parts_, {build.add(build.mul(line, n_.size), column)});
  }

  /// A thread for each element.
  Stmt joiningKernel() {
    constexpr int kThreads = 128;
    TileBuilder tiles({build, analyzer, aliases}, kThreads);
    Side row = tiles.side(matmul_.m, 1), columns = tiles.side(matmul_.n, kThreads);
    const Expr across = tiles.tilesAlong(columns);
    const Var* block = tiles.startKernel(build.mul(build.mul(matmul_.batch.extent(build, analyzer), row.size), across));
    const Expr matrix = build.floorDiv(build.floorDiv(block, across), row.size);
    matmul_.batch.unfuse(build, matrix, tiles.batch);
    row.origin = build.floorMod(build.floorDiv(block, across), row.size);
    columns.origin = build.mul(build.floorMod(block, across), kThreads);
    const auto join = [&](Expr /*row*/, Expr column) {
      Expr sum = nullptr;
      for (int part = 0; part < tiling_.parts; ++part) {
        const Expr term =
            partOf(build.add(build.mul(matrix, tiling_.parts), part), row.origin, build.add(columns.origin, column));
        sum = sum ? build.add(sum, term) : term;
      }
      return tiles.finish(matmul_, withStart(sum));
    };
    return tiles.finishKernel(
        {tiles.results(tiles.forEachElement({{}, ThreadLayout::striped(1, kThreads, 1, 1)}, row, columns, join))});
  }

  Stmt throughRegisters(const Operand& operand) {
    const Stmt staged = build.attr(keys::kLocalStage, {copy(operand, INT32_MAX)});
    return build.attr(build.datum(operand.tile->data), keys::kDoubleBuffer, build.index(1), {staged});
  }

  const Matmul& matmul_;
  const Tiling& tiling_;
  Side m_, n_, k_;
  Operand a_, b_;
  MatrixLayout layout_ = MatrixLayout::mma(tiling_.m, tiling_.n, tiling_.warpM, tiling_.warpN);
  const Buffer* sums_ = nullptr;
  /// Null unless blocks share the depth: the sums of all parts, and the block's part.
  const Buffer* parts_ = nullptr;
  Expr part_ = nullptr;
};

class TileMatmuls final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  void rewriteNest(const For& loop, StmtList& out) override {
    const std::optional<Matmul> matmul = matchMatmul(site(), loop);
    if (matmul && isWorthTiles(*matmul)) return tile(*matmul, out);
    // A matmul further in leaves this loop to the host.
    const bool staysOnHost =
        loop.begin->effect == Effect::Pure && loop.end->effect == Effect::Pure && !matmul && !findStmt<Jump>(loop.body);
    out.push_back(staysOnHost && Nest::of(loop).loops().size() <= kMaxHostLoops ? descend(&loop) : &loop);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* guard = s->as<If>();
    if (s->as<While>() || (guard && guard->condition->effect != Effect::Pure)) return out.push_back(s);
    UnboundRewriter::rewriteStmt(s, out);
  }

  /// A matrix times a vector would waste most of each tile, and is left to `tile-reductions`.
  bool isWorthTiles(const Matmul& matmul) {
    if (matmul.m.loops.empty() || matmul.n.loops.empty()) return false;
    const Problem problem = problemOf(matmul);
    const auto isEmpty = [](std::optional<int64_t> size) { return size && *size <= 0; };
    if (isEmpty(problem.batch) || isEmpty(problem.m) || isEmpty(problem.n) || isEmpty(problem.k)) return false;
    if (problem.a.bits < 8 || problem.a.bits > 64 || !(problem.a.isInteger() || problem.a.isFloat())) return false;
    return !matmul.roundsProduct || chooseTiling(problem, context).mma != MmaKind::Scalar;
  }

  bool hasSymbolicStrides(const Matmul& matmul) {
    const auto isSymbolic = [&](Expr e) {
      const auto* load = e->as<Load>();
      if (!load || !load->buffer->isFlat()) return false;
      const Linear index = analyzer.linear(load->indices[0]);
      for (const FusedLoops* group : {&matmul.m, &matmul.n, &matmul.k}) {
        const Linear stride = strideOf(analyzer, index, group->loops.back()->var);
        if (!stride.isConstant() && isKnownOnEntry(context.function, analyzer.expr(stride, kInt64))) return true;
      }
      return false;
    };
    return findExpr(matmul.a, isSymbolic) || findExpr(matmul.b, isSymbolic);
  }

  Problem problemOf(const Matmul& matmul) {
    const auto size = [&](const FusedLoops& loops) { return literalValue(loops.extent(build, analyzer)); };
    return {.batch = size(matmul.batch),
            .m = size(matmul.m),
            .n = size(matmul.n),
            .k = size(matmul.k),
            .a = matmul.a->type,
            .b = matmul.b->type,
            .accumulator = matmul.accumulator->dtype,
            .accessBytes = kVectorBytes,
            .hasSymbolicStrides = hasSymbolicStrides(matmul),
            .loc = matmul.loc};
  }

  /// Only a matrix that is read as it lies, from a literal offset, may ask the caller for an aligned pointer.
  bool isPlain(Expr operand, const Matmul& matmul) {
    const auto* load = operand->as<Load>();
    if (!load || findExpr(load, [](Expr e) { return asBinary(e, BinaryOp::FloorDiv); })) return false;
    Linear first = analyzer.linear(load->indices[0]);
    for (const FusedLoops* group : {&matmul.batch, &matmul.m, &matmul.n, &matmul.k}) {
      for (const For* loop : group->loops) first = analyzer.refine(first, loop->var, 0);
    }
    return first.isConstant();
  }

  void tile(const Matmul& matmul, StmtList& out) {
    Expr sizesFit = nullptr;
    {
      const Analyzer::Scope scope(analyzer);
      sizesFit = assumeWideCopies(site(), matmul.a, matmul.k, matmul.m, matmul.batch.loops);
      sizesFit = build.both(sizesFit, assumeWideCopies(site(), matmul.b, matmul.k, matmul.n, matmul.batch.loops));
    }
    std::variant<Tiling, std::string> wgmma;
    if (mayUseWgmma(context)) {
      const Analyzer::Scope scope(analyzer);
      if (sizesFit) analyzer.assume(sizesFit);
      wgmma = chooseWgmmaTiling(stagingOf(matmul, true).problem, context);
      if (const auto* why = std::get_if<std::string>(&wgmma))
        context.diagnostics.remark(matmul.loc, "wgmma is not used: ", *why);
    }
    const Tiling* fast = mayUseWgmma(context) ? std::get_if<Tiling>(&wgmma) : nullptr;
    const bool testsPointers = fast || hasFlag(context.function.attributes, keys::kAnyAlignment) ||
                               !isPlain(matmul.a, matmul) || !isPlain(matmul.b, matmul);
    const auto plan = [&](bool isFirst) {
      Staging staging = stagingOf(matmul, isFirst || !testsPointers);
      staging.problem.isFallback = fast != nullptr;
      return kernel(matmul, chooseTiling(staging.problem, context), staging);
    };
    StmtList others;
    appendVersions(site(), sizesFit, plan, fast ? others : out, testsPointers);
    if (!fast) return;
    // Its sides fit an int32. With no cast in between, loops that are counted as one make one axis of a box.
    Matmul narrow = matmul;
    for (FusedLoops* side : {&narrow.m, &narrow.n, &narrow.k})
      side->isNarrow = std::ranges::all_of(side->loops, [](const For* loop) { return loop->var->type == kInt32; });
    appendWgmmaVersion(
        site(), sizesFit, {&matmul.batch, &matmul.m, &matmul.n, &matmul.k}, {matmul.a, matmul.b},
        [&] { return kernel(narrow, *fast, stagingOf(matmul, true)); }, others, out);
  }

  struct Staging {
    OperandLayout a, b;
    Problem problem;
    bool hasVectors;
  };

  Staging stagingOf(const Matmul& matmul, bool hasVectors) {
    const OperandLayout a = layoutOf(site(), matmul.a, matmul.k, matmul.m, hasVectors);
    const OperandLayout b = layoutOf(site(), matmul.b, matmul.k, matmul.n, hasVectors);
    const int bytes = bytesOf(matmul.a->type);
    Problem problem = problemOf(matmul);
    problem.accessBytes = std::min(a.width, b.width) * bytes;
    problem.gathersBytes = bytes == 1 && !(a.alongK && b.alongK);
    problem.isPlain = matmul.a->as<Load>() && matmul.b->as<Load>();
    return {a, b, problem, hasVectors};
  }

  Body kernel(const Matmul& matmul, const Tiling& tiling, const Staging& staging) {
    const int bytes = bytesOf(matmul.a->type);
    context.diagnostics.remark(
        matmul.loc, "a matmul of ", matmul.a->type, " into ", matmul.accumulator->dtype, ": ", tiling,
        tiling.mma == MmaKind::Wgmma
            ? ", if built with nvcc -arch=sm_90a"
            : concat("; copies of ", staging.a.width * bytes, " and ", staging.b.width * bytes, " bytes"));
    return MatmulKernel(site(), matmul, tiling, staging.a, staging.b).make(context.target, staging.hasVectors);
  }

  static constexpr size_t kMaxHostLoops = 2;
};

}  // namespace

void tileProducts(PassContext& context) {
  const Body body = context.function.body;
  if (std::none_of(body.begin(), body.end(), mayReturnOnDevice)) TileMatmuls(context).run();
}

}  // namespace tirflat::schedule
