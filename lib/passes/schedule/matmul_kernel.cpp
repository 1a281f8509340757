// A lane holds the accumulators that `mma.sync` would give it: of every 16x8 piece of its warp's tile, two neighbours
// in each of the rows lane / 4 and lane / 4 + 8.

#include "passes/schedule/matmul_kernel.h"

#include <algorithm>

#include "passes/schedule/scalars.h"
#include "passes/utils/stages.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::schedule {
namespace {

/// Blocks go down this many rows of tiles before they move on, so that those that run together share their operands.
constexpr int64_t kRowsPerGroup = 8;
/// The addresses and guards of more copies than this would not stay in registers.
constexpr int kMaxUnrolledCopies = 16;

/// Writes each index as one sum. Its parts then differ between unrolled iterations only by a constant, which costs
/// neither an instruction nor a register.
class SumIndices final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteAccess(const Buffer*& /*buffer*/, Exprs& indices) override {
    ExprList result(indices);
    for (Expr& index : result) {
      if (!index->type.isIndex() || index->effect != Effect::Pure) continue;
      const Linear sum = analyzer.linear(index);
      if (!sum.overflowed) index = analyzer.expr(sum, analyzer.computableIn(sum, kInt32) ? kInt32 : kInt64);
    }
    indices = build.list(result);
  }
};

/// One of m, n and k.
struct Side {
  const FusedLoops& loops;
  Expr size;
  int tile;
  /// Of the tile in the whole.
  Expr origin = nullptr;
};

struct Operand {
  Expr value;
  Side& outer;
  OperandLayout layout;
  const Buffer* tile = nullptr;
};

class KernelBuilder {
 public:
  KernelBuilder(Builder& build, Analyzer& analyzer, Aliases& aliases, const Matmul& matmul, const Tiling& tiling,
                OperandLayout a, OperandLayout b)
      : build(build),
        analyzer_(analyzer),
        aliases_(aliases),
        matmul_(matmul),
        tiling_(tiling),
        m_{matmul.m, matmul.m.extent(build, analyzer), tiling.m},
        n_{matmul.n, matmul.n.extent(build, analyzer), tiling.n},
        k_{matmul.k, matmul.k.extent(build, analyzer), tiling.k},
        a_{matmul.a, m_, a},
        b_{matmul.b, n_, b} {}

  Stmt kernel(Target target) {
    const Expr rows = tilesAlong(m_);
    const Expr columns = tilesAlong(n_);
    const Expr groups = build.floorDiv(build.add(rows, kRowsPerGroup - 1), kRowsPerGroup);
    const int64_t groupRows = literalValue(rows) ? ceilDiv(*literalValue(rows), *literalValue(groups)) : kRowsPerGroup;
    const Expr perBatch = build.mul(build.mul(build.convert(groups, kInt64), groupRows), columns);
    Expr blocks = analyzer_.simplify(build.mul(matmul_.batch.extent(build, analyzer_), perBatch));
    if (literalValue(blocks)) blocks = build.index(*literalValue(blocks));

    const Var* block = build.var("block", blocks->type);
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bindRange(block, build.constant(0, block->type), blocks);
    const Expr column = build.floorDiv(block, groupRows);
    const Expr group = build.floorDiv(column, columns);
    const Expr row = build.add(build.mul(build.floorMod(group, groups), groupRows), build.floorMod(block, groupRows));
    StmtList work;
    m_.origin = define("m0", build.mul(build.convert(row, m_.size->type), m_.tile), work);
    n_.origin = define("n0", build.mul(build.convert(build.floorMod(column, columns), n_.size->type), n_.tile), work);
    if (!matmul_.batch.loops.empty()) {
      matmul_.batch.unfuse(build, define("batch", build.floorDiv(group, groups), work), batch_);
    }
    work.append(blockWork(target));
    const bool hasSpareBlocks = literalValue(rows).value_or(1) % groupRows != 0;
    const StmtList body = hasSpareBlocks ? StmtList{build.ifThen(build.less(row, rows), work)} : work;
    const Stmt lanes = build.launch(ThreadAxis::thread(0), lane_, build.index(kWarpSize), body);
    const Stmt warps = build.launch(ThreadAxis::thread(1), warp_, build.index(tiling_.warps()), {lanes});
    return build.launch(ThreadAxis::block(0), block, blocks, {warps});
  }

 private:
  /// One of a lane's accumulators.
  struct Element {
    const Var *i, *j, *half, *e;
    /// Within the block's tile.
    Expr row, column;
    Expr index;
  };

  Expr tilesAlong(const Side& side) { return build.add(build.floorDiv(build.sub(side.size, 1), side.tile), 1); }

  Expr define(std::string_view name, Expr value, StmtList& out) {
    value = analyzer_.simplify(value);
    if (literalValue(value)) return value;
    const Var* var = build.var(name, value->type);
    out.push_back(build.let(var, value));
    return var;
  }

  Stmt unrolled(const Var* var, int extent, ListArg<Stmt> body) {
    return build.loop(var, build.index(extent), body, LoopKind::Unrolled);
  }

  Expr local(Expr high, int64_t scale, Expr low) { return build.add(build.mul(high, scale), low); }

  bool divides(int64_t factor, const Side& side) {
    return analyzer_.knownFactor(analyzer_.linear(side.size)) % factor == 0;
  }

  /// Null if the tiles end at the edge. The sum cannot overflow, since a tile's size divides 2^31.
  Expr inside(const Side& side, Expr offset) {
    return divides(side.tile, side) ? nullptr : build.less(build.add(side.origin, offset), side.size);
  }

  Body blockWork(Target target) {
    const int count = tiling_.warpM * tiling_.warpN / kWarpSize;
    accumulators_ = build.buffer("sums", tiling_.accumulator, {build.index(count)}, Scope::named("local"));
    StmtList work = {build.allocate(accumulators_)};
    work.append(start());
    Stmt loop = mainLoop(target);
    if (tiling_.mma == MmaKind::Wmma) {
      loop = build.attr(keys::kTensorCore, only(loop));
    }
    work.push_back(loop);
    work.push_back(finish());
    return build.list(work);
  }

  Element element() {
    Element one{build.var("i"), build.var("j"), build.var("h"), build.var("e")};
    const int warpsPerRow = tiling_.n / tiling_.warpN;
    const Expr rowInWarp = local(one.i, 16, local(one.half, 8, build.floorDiv(lane_, 4)));
    const Expr columnInWarp = local(one.j, 8, local(build.floorMod(lane_, 4), 2, one.e));
    one.row = local(build.floorDiv(warp_, warpsPerRow), tiling_.warpM, rowInWarp);
    one.column = local(build.floorMod(warp_, warpsPerRow), tiling_.warpN, columnInWarp);
    one.index = local(local(local(one.i, tiling_.warpN / 8, one.j), 2, one.half), 2, one.e);
    return one;
  }

  Stmt forEachPair(const Element& one, Stmt pair) {
    return unrolled(one.i, tiling_.warpM / 16, {unrolled(one.j, tiling_.warpN / 8, {unrolled(one.half, 2, {pair})})});
  }

  /// Runs `body`, which is written for the matmul's own loops, on each element of the lane that exists.
  Stmt forEachElement(const Element& one, Body body) {
    SmallVector<Replacement> values = batch_;
    m_.loops.unfuse(build, build.add(m_.origin, one.row), values);
    n_.loops.unfuse(build, build.add(n_.origin, one.column), values);
    body = instantiate(build, body, values);
    const auto guarded = [&](Expr condition, Body inner) {
      return condition ? build.list<Stmt>({build.ifThen(condition, inner)}) : build.arena().copy(inner);
    };
    const Expr exists = build.both(inside(m_, one.row), inside(n_, one.column));
    if (!divides(2, n_)) return forEachPair(one, unrolled(one.e, 2, guarded(exists, body)));
    const Stmt pair = build.loop(one.e, build.index(2), body, LoopKind::Vectorized);
    return forEachPair(one,
                       guarded(exists ? substitute(build, exists, {{one.e, build.index(0)}}) : nullptr, only(pair))[0]);
  }

  Body start() {
    const Element one = element();
    const bool isConstant = matmul_.start->as<IntImm>() || matmul_.start->as<FloatImm>();
    const Expr value = isConstant && matmul_.accumulator->dtype == accumulators_->dtype
                           ? matmul_.start
                           : build.constant(0, accumulators_->dtype);
    const Stmt fill = forEachPair(one, unrolled(one.e, 2, {build.store(accumulators_, {one.index}, value)}));
    if (value == matmul_.start || (isConstant && isZero(matmul_.start))) return build.list<Stmt>({fill});

    const Element other = element();
    StmtList body(matmul_.prologue);
    body.push_back(build.store(accumulators_, {other.index}, widened(matmul_.start)));
    return build.list<Stmt>({fill, forEachElement(other, body)});
  }

  static bool isZero(Expr e) { return isLiteral(e, 0) || (e->as<FloatImm>() && e->cast<FloatImm>().value == 0); }
  Expr widened(Expr e) { return e->type == accumulators_->dtype ? e : build.cast(accumulators_->dtype, e); }

  Stmt finish() {
    const Element one = element();
    StmtList body(matmul_.prologue);
    body.push_back(build.allocate(matmul_.accumulator));
    const Expr sum = build.convert(build.load(accumulators_, {one.index}), matmul_.accumulator->dtype);
    body.push_back(build.store(matmul_.accumulator, {build.index(0)}, sum));
    body.append(matmul_.epilogue);
    return build.attr(keys::kIndependent, {forEachElement(one, forwardScalars(build, aliases_, build.list(body)))});
  }

  Stmt mainLoop(Target target) {
    const Var* tile = build.var("k_tile", k_.size->type);
    k_.origin = build.mul(tile, k_.tile);
    StmtList body = {allocateTile(a_), allocateTile(b_)};
    const bool isAsync = target.has(Feature::AsyncCopy);
    for (const Operand* operand : {&a_, &b_}) {
      const Stmt step = copy(*operand, isAsync);
      body.push_back(isAsync ? step : throughRegisters(*operand, step));
    }
    body.push_back(multiply());

    // Without cp.async, the next tiles wait in registers while these are multiplied.
    const int64_t last = tiling_.stages - 1;
    const Stages stages = isAsync ? Stages{{0, 0, last}, {0, 1, 2}, {0}} : Stages{{0, 0, 0, 0, last}, {0, 3, 1, 4, 2}};
    For loop = stages.annotate(build, build.loop(tile, tilesAlong(k_), body)->cast<For>());
    if (tiling_.mma == MmaKind::MmaSync) loop.annotations = flagged(loop.annotations, keys::kMma);
    return build.stmt(loop);
  }

  Stmt throughRegisters(const Operand& operand, Stmt copy) {
    const Stmt staged = build.attr(keys::kLocalStage, only(copy));
    return build.attr(build.datum(operand.tile->data), keys::kDoubleBuffer, build.index(1), {staged});
  }

  Annotations flagged(Annotations annotations, std::string_view key) {
    return build.annotate(annotations, key, build.datum(build.index(1)));
  }

  std::string_view nameOf(Expr value) const {
    return aliases_.nameOf(findExpr(value, [](Expr e) { return e->as<Load>(); })->cast<Load>().buffer->data);
  }

  Stmt allocateTile(Operand& operand) {
    const DType type = operand.value->type;
    // WMMA cannot follow a swizzle, so its rows are padded instead.
    const bool padded = tiling_.mma == MmaKind::Wmma;
    const int rows = operand.layout.alongK ? operand.outer.tile : k_.tile;
    const int columns =
        (operand.layout.alongK ? k_.tile : operand.outer.tile) + (padded ? kCopyBytes / bytesOf(type) : 0);
    operand.tile = build.buffer(build.text(nameOf(operand.value), "_tile"), type,
                                {build.index(rows), build.index(columns)}, Scope::named("shared.dyn"));
    Allocate allocate = build.allocate(operand.tile)->cast<Allocate>();
    allocate.annotations = flagged(padded ? Annotations{} : flagged({}, keys::kSwizzle), keys::kTile);
    return build.stmt(allocate);
  }

  /// Neighbouring threads copy neighbouring pieces of a row.
  Stmt copy(const Operand& operand, bool isAsync) {
    const int width = operand.layout.width;
    const Side& down = operand.layout.alongK ? operand.outer : k_;
    const Side& across = operand.layout.alongK ? k_ : operand.outer;
    const int pieces = down.tile * across.tile / width;
    const Var* turn = build.var("r");
    const Var* v = build.var("v");
    const Expr piece = local(turn, tiling_.threads(), local(warp_, kWarpSize, lane_));
    const Expr row = build.floorDiv(piece, across.tile / width);
    const Expr first = build.mul(build.floorMod(piece, across.tile / width), width);
    const Expr column = width > 1 ? build.add(first, v) : first;

    SmallVector<Replacement> values = batch_;
    down.loops.unfuse(build, build.add(down.origin, row), values);
    across.loops.unfuse(build, build.add(across.origin, column), values);
    Expr value = substitute(build, operand.value, values);
    if (const Expr exists = build.both(inside(down, row), inside(across, first))) {
      value = build.call(Intrinsic::IfThenElse, {exists, value, build.constant(0, value->type)});
    }
    Stmt step = build.store(operand.tile, {row, column}, value);
    if (width > 1) step = build.loop(v, build.index(width), {step}, LoopKind::Vectorized);
    if (pieces < tiling_.threads()) step = build.ifThen(build.less(piece, pieces), {step});
    const int turns = std::max(1, pieces / tiling_.threads());
    if (!isAsync || turns <= kMaxUnrolledCopies) return unrolled(turn, turns, {step});
    For loop = build.loop(turn, build.index(turns), {step})->cast<For>();
    loop.annotations = build.annotate({}, keys::kUnroll, build.datum(build.index(kMaxUnrolledCopies / 2)));
    return build.stmt(loop);
  }

  Stmt multiply() {
    const Element one = element();
    const Var* step = build.var("k_step");
    const Var* k = build.var("k");
    const Expr depth = local(step, tiling_.step, k);
    const auto read = [&](const Operand& operand, Expr outer) {
      return widened(operand.layout.alongK ? build.load(operand.tile, {outer, depth})
                                           : build.load(operand.tile, {depth, outer}));
    };
    const Expr term = build.binary(BinaryOp::Mul, read(a_, one.row), read(b_, one.column));
    const Expr sum = build.binary(BinaryOp::Add, build.load(accumulators_, {one.index}), term);
    const Stmt update = forEachPair(one, unrolled(one.e, 2, {build.store(accumulators_, {one.index}, sum)}));
    const LoopKind kind = tiling_.mma == MmaKind::Scalar ? LoopKind::Serial : LoopKind::Unrolled;
    return build.loop(step, build.index(k_.tile / tiling_.step), {unrolled(k, tiling_.step, {update})}, kind);
  }

  Builder& build;
  Analyzer& analyzer_;
  Aliases& aliases_;
  const Matmul& matmul_;
  const Tiling& tiling_;
  Side m_, n_, k_;
  Operand a_, b_;
  const Var* warp_ = build.var("warp");
  const Var* lane_ = build.var("lane");
  SmallVector<Replacement> batch_;
  const Buffer* accumulators_ = nullptr;
};

}  // namespace

Stmt makeKernel(Builder& build, Analyzer& analyzer, Aliases& aliases, const Matmul& matmul, const Tiling& tiling,
                OperandLayout a, OperandLayout b, Target target) {
  const Stmt kernel = KernelBuilder(build, analyzer, aliases, matmul, tiling, a, b).kernel(target);
  return SumIndices(build).apply(only(kernel))[0];
}

}  // namespace tirflat::schedule
