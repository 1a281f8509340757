#include "passes/schedule/tile_builder.h"

#include "passes/schedule/scalars.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {

int fittedPower(std::optional<int64_t> size, int least, int most) {
  while (size && most > least && most / 2 >= *size) most /= 2;
  return most;
}

const Load& Operand::source() const {
  return findExpr(value, [](Expr e) { return e->as<Load>(); })->cast<Load>();
}

Expr TileBuilder::inside(const Side& side, Expr offset) {
  const bool isWhole = analyzer.knownFactor(analyzer.linear(side.size)) % side.tile == 0;
  return isWhole && !hasRings ? nullptr : build.less(build.add(side.origin, offset), side.size);
}

const Var* TileBuilder::startKernel(Expr blocks, std::string_view name) {
  blocks_ = analyzer.simplify(blocks);
  if (literalValue(blocks_)) blocks_ = build.index(*literalValue(blocks_));
  block_ = build.var(name, blocks_->type);
  analyzer.bindRange(block_, build.constant(0, block_->type), blocks_);
  return block_;
}

const Var* TileBuilder::startPersistentKernel(Expr tiles, int cluster, StmtList& host) {
  tile_ = startKernel(tiles, "tile");
  tiles_ = blocks_;
  cluster_ = cluster;
  const Expr clusters = build.floorDiv(build.call(Intrinsic::MultiprocessorCount, {}), cluster);
  const Expr most = build.mul(build.fold(BinaryOp::Max, clusters, 1), cluster);
  blocks_ = build.define("blocks", build.convert(build.fold(BinaryOp::Min, tiles_, most), kInt32), host);
  block_ = build.var("block");
  return tile_;
}

Stmt TileBuilder::finishKernel(ListArg<Stmt> body) {
  Body whole = body;
  if (tile_) {
    For loop = build.loop(tile_, tiles_, body)->cast<For>();
    loop.begin = build.convert(block_, tile_->type);
    loop.step = build.convert(blocks_, tile_->type);
    whole = build.list(
        {cluster_ > 1 ? build.attr(keys::kCluster, {build.stmt(loop)}, build.index(cluster_)) : build.stmt(loop)});
  }
  return build.launch(ThreadAxis::block(0), block_, blocks_, {build.attr(keys::kThreads, whole, build.index(threads))});
}

Expr TileBuilder::define(std::string_view name, Expr value, StmtList& out) {
  value = analyzer.simplify(value);
  return literalValue(value) ? value : build.define(name, value, out);
}

Expr TileBuilder::definePlace(std::string_view name, Expr value, StmtList& out) {
  if (!hasRings) return define(name, value, out);
  value = analyzer.simplify(value);
  const Interval range = analyzer.bounds(value);
  // The launcher has tested the sizes, so the remainder changes nothing.
  if (range.lo < 0 || range.hi >= kLongestBoxSide) value = build.floorMod(value, kLongestBoxSide);
  value = build.convert(value, kInt32);
  return literalValue(value) ? value : build.define(name, value, out);
}

Stmt TileBuilder::spread(const Var* var, Expr extent, const ThreadLayout& layout, ListArg<Stmt> body, LoopKind kind) {
  For loop = build.loop(var, extent, body, kind)->cast<For>();
  loop.annotations = layout.annotate(build);
  return build.stmt(loop);
}

Stmt TileBuilder::spread(const MatrixLayout& layout, ElementBody body) {
  const Var* i = build.var("i");
  const Var* j = build.var("j");
  const Stmt row = spread(j, build.index(layout.columns.size()), layout.columns, body(i, j));
  return spread(i, build.index(layout.rows.size()), layout.rows, {row});
}

Stmt TileBuilder::forEachElement(const MatrixLayout& layout, const Side& rows, const Side& columns, ElementBody body) {
  return spread(layout, [&](Expr i, Expr j) {
    SmallVector<Replacement> values = batch;
    locate(rows, i, values);
    locate(columns, j, values);
    return guarded(build.both(inside(rows, i), inside(columns, j)), instantiate(build, body(i, j), values));
  });
}

Body TileBuilder::guarded(Expr condition, ListArg<Stmt> body) {
  return condition ? build.list({build.ifThen(condition, body)}) : build.list(body);
}

const Buffer* TileBuilder::allocate(std::string_view name, DType type, ListArg<Expr> shape, const ThreadLayout& layout,
                                    StmtList& out) {
  Allocate allocation = build.allocate(build.buffer(name, type, shape, Scope::named("local")))->cast<Allocate>();
  allocation.annotations = layout.withoutVectors().annotate(build);
  out.push_back(build.stmt(allocation));
  return allocation.buffer;
}

const Buffer* TileBuilder::allocate(std::string_view name, DType type, const MatrixLayout& layout, StmtList& out) {
  return allocate(name, type, {build.index(layout.rows.size()), build.index(layout.columns.size())}, layout.joined(),
                  out);
}

void TileBuilder::allocateShared(Operand& operand, StmtList& out, std::optional<int> padding) {
  const Load& source = operand.source();
  const Override at(build.loc, source.loc);
  const int64_t rows = (operand.layout.alongK ? operand.outer : operand.depth)->tile;
  const int64_t columns = (operand.layout.alongK ? operand.depth : operand.outer)->tile + padding.value_or(0);
  operand.tile = build.buffer(build.text(aliases.nameOf(source.buffer->data), "_tile"), operand.value->type,
                              {build.index(rows), build.index(columns)}, Scope::named("shared.dyn"));
  Allocate allocation = build.allocate(operand.tile)->cast<Allocate>();
  const Datum* yes = build.datum(build.index(1));
  allocation.annotations =
      build.annotate(build.annotate({}, keys::kSwizzle, padding ? nullptr : yes), keys::kTile, yes);
  out.push_back(build.stmt(allocation));
}

Stmt TileBuilder::fill(const Operand& operand, int64_t unrolled, StmtList* fetch) {
  const Override at(build.loc, operand.source().loc);
  const int width = operand.layout.width;
  const Side& down = operand.layout.alongK ? *operand.outer : *operand.depth;
  const Side& across = operand.layout.alongK ? *operand.depth : *operand.outer;
  MatrixLayout layout = MatrixLayout::coalesced(down.tile, across.tile, threads, width);
  if (layout.joined().registers() / width > unrolled) {
    const int64_t rowsAtOnce = layout.rows.size() / layout.rows.registers();
    const int64_t rounds = std::max<int64_t>(unrolled / 2 / (layout.columns.registers() / width), 1);
    layout.rows = MatrixLayout::coalesced(rowsAtOnce * rounds, across.tile, threads, width).rows;
    fetch = nullptr;
  }
  // An asynchronous copy has one predicate, for the edges and the padding together.
  Expr value = operand.value;
  Expr unpadded = nullptr;
  for (; asCall(value, Intrinsic::IfThenElse) && equal(value->cast<Call>().args[2], build.constant(0, value->type));
       value = value->cast<Call>().args[1]) {
    unpadded = build.both(unpadded, value->cast<Call>().args[0]);
  }
  const auto element = [&](Expr e, Expr row, Expr column) -> Expr {
    SmallVector<Replacement> values = batch;
    locate(down, row, values);
    locate(across, column, values);
    Expr exists = build.both(inside(down, row), inside(across, build.mul(build.floorDiv(column, width), width)));
    if (unpadded) exists = build.both(exists, substitute(build, unpadded, values));
    e = substitute(build, e, values);
    return exists ? build.call(Intrinsic::IfThenElse, {exists, e, build.constant(0, e->type)}) : e;
  };

  const Var* row = build.var("r");
  const Var* column = build.var("c");
  StmtList loads;
  const auto isGlobal = [](Expr e) {
    return e->as<Load>() && e->cast<Load>().buffer->scope().kind == MemoryKind::Global;
  };
  for (Expr load = nullptr; fetch && !value->as<Load>() && (load = findEager(value, isGlobal));) {
    const int run = width == 1 ? 1 : runLength({build, analyzer, aliases}, load->cast<Load>(), across.loops, width);
    const MatrixLayout own = MatrixLayout::coalesced(down.tile, across.tile / width * run, threads, run);
    const Buffer* registers =
        allocate(build.text(aliases.nameOf(load->cast<Load>().buffer->data), "_next"), load->type, own, *fetch);
    loads.push_back(spread(own, [&](Expr i, Expr j) {
      return build.list({build.store(registers, {i, j}, element(load, i, build.mul(j, width / run)))});
    }));
    value = replaced(build, value, load, build.load(registers, {row, build.floorDiv(column, width / run)}));
  }
  if (!loads.empty()) fetch->push_back(build.attr(keys::kPipelineStep, loads));
  const Stmt store = build.store(operand.tile, {row, column}, element(value, row, column));
  return spread(row, build.index(down.tile), layout.rows,
                {spread(column, build.index(across.tile), layout.columns, {store})});
}

int TileBuilder::fetchAndConvert(const Operand& operand, StmtList& out) {
  const size_t before = out.size();
  const Stmt convert = fill(operand, kMostUnrolledCopies / 2, &out);
  const bool fetches = out.size() > before;
  out.push_back(fetches ? convert : copy(operand));
  return fetches ? 2 : 1;
}

Stmt TileBuilder::ring(int stages, ListArg<Operand*> operands, FunctionRef<Body()> uses, bool sharesLast) {
  StmtList body;
  for (Operand* operand : operands) allocateShared(*operand, body);
  {
    // One warp fills a stage. What it computes it unrolls, so that the loads go out together.
    const Override producer(threads, kWarpSize);
    for (const Operand* operand : operands) {
      const bool isCopy = operand->value->as<Load>() || asCall(operand->value, Intrinsic::IfThenElse);
      const Stmt nest = copy(*operand, isCopy ? kMostUnrolledCopies : 2 * kMostUnrolledCopies);
      body.push_back(sharesLast && operand == operands.back() ? build.attr(keys::kMulticast, {nest}) : nest);
    }
  }
  body.append(uses());
  return build.attr(keys::kRing, body, build.index(stages));
}

Stmt TileBuilder::results(Stmt nest, ListArg<Stmt> others) {
  StmtList body{hasRings ? build.attr(keys::kBulkStore, {nest}, build.index(kStoreSlots)) : nest};
  body.append(others);
  return build.attr(keys::kIndependent, body);
}

const Load* TileBuilder::read(const Operand& operand, Expr outer, Expr depth) {
  return operand.layout.alongK ? build.load(operand.tile, {outer, depth}) : build.load(operand.tile, {depth, outer});
}

Stmt TileBuilder::multiply(const Buffer* sums, const MatrixLayout& layout, const Operand& a, const Operand& b,
                           MmaKind mma, int step) {
  const Var* k = build.var("k");
  const Var* steps = build.var("k_step");
  const bool isWhole = mma == MmaKind::MmaSync || mma == MmaKind::Wgmma;
  const Expr depth = isWhole ? k : build.add(build.mul(steps, step), k);
  const Stmt update = spread({layout.rows, layout.columns.withoutVectors()}, [&](Expr i, Expr j) {
    const Expr term = build.binary(BinaryOp::Mul, build.convert(read(a, i, depth), sums->dtype),
                                   build.convert(read(b, j, depth), sums->dtype));
    return build.list({build.store(sums, {i, j}, build.binary(BinaryOp::Add, build.load(sums, {i, j}), term))});
  });
  if (isWhole) return build.attr(keys::kTileMma, {build.loop(k, build.index(a.depth->tile), {update})});
  return build.loop(steps, build.index(a.depth->tile / step),
                    {build.loop(k, build.index(step), {update}, LoopKind::Unrolled)},
                    mma == MmaKind::Scalar ? LoopKind::Serial : LoopKind::Unrolled);
}

Body TileBuilder::finish(const Matmul& matmul, Expr value) {
  StmtList body(matmul.prologue);
  body.push_back(build.allocate(matmul.accumulator));
  body.push_back(build.store(matmul.accumulator, {build.index(0)}, value));
  body.append(matmul.epilogue);
  return forwardScalars(build, aliases, build.list(body));
}

}  // namespace tirflat::schedule
