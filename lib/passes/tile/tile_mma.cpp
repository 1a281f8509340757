// Multiplies two tiles with `ldmatrix` and `mma.sync`, or with `wgmma`.
// In TVM, the schedule primitive tensorize does this.
//
//   with T.attr(0, "tirflat.tile_mma", 1):                 for k_step in T.unroll(4):
//       for k, i, j in ...:                          =>        for i in T.unroll(4): T.ptx_ldmatrix(... A_tile ...)
//           sums[i, j] += A_tile[i, k] * B_tile[j, k]          for j in T.unroll(4): T.ptx_ldmatrix(... B_tile ...)
//                                                              for i, j in ...: T.ptx_mma(...)

#include <algorithm>

#include "passes/tile/distributor.h"
#include "passes/utils/stages.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat::tile {
namespace {

/// Of an axis, how much one warp has.
int64_t perWarp(const ThreadLayout& axis) {
  const bool startsWithWarps =
      !axis.digits.empty() && axis.digits[0].kind == ThreadLayout::Thread && axis.digits[0].stride >= kWarpSize;
  return axis.size() / (startsWithWarps ? axis.digits[0].extent : 1);
}

/// Whether `e` is the element [row, column] of a whole tile.
bool isElement(Expr e, const For& row, const For& column) {
  const auto* load = e->as<Load>();
  return load && load->indices.size() == 2 && load->indices[0] == row.var && load->indices[1] == column.var &&
         load->buffer->strides.empty() && !load->buffer->elemOffset && !load->buffer->layout && !load->predicate &&
         literalValue(load->buffer->shape[0]) == row.literalExtent() &&
         literalValue(load->buffer->shape[1]) == column.literalExtent();
}

void require(const Attr& product, bool holds, std::string_view what) {
  if (!holds) fail(product.loc, "under ", keys::kTileMma, ", ", what);
}

}  // namespace

/// An operand of the warp's tile, in shared memory.
struct Distributor::MmaOperand {
  const Buffer* tile;
  bool alongK;
  /// Where the warp's part starts, along m or n and along k.
  Expr outer, depth;
  /// A or B. They differ in the order of the four 8x8 matrices of a piece.
  bool isA;
};

/// In a loop that fills two tiles and multiplies them, each step's fragments are loaded during the step before it.
Stmt Distributor::spreadPipelinedProduct(For loop) {
  std::optional<Stages> stages = Stages::of(loop);
  const auto steps = std::ranges::count_if(loop.body, [](Stmt s) { return !isDefinition(s); });
  const bool overlaps = stages && std::ssize(stages->stage) == steps && std::ssize(stages->order) == steps &&
                        stages->order.back() == steps - 1 && stages->stage.back() > 0;
  StmtList body;
  spread(loop.body.first(loop.body.size() - 1), body);
  body.push_back(multiplyTiles(loop.body.back()->cast<Attr>(), overlaps));
  if (!overlaps) return build.withBody(loop, body);
  // An iteration: all steps of a tile but the last, the barrier, the next tile's first fragments, the copies into the
  // tile that is now free, and the last step, whose multiplications hide the two before it.
  const int64_t last = stages->stage.back() + 1;
  stages->stage.insert(stages->stage.end(), {last, last});
  for (int64_t& place : stages->order) place += 2;
  stages->order.back() = 1;
  stages->order.insert(stages->order.end(), {0, steps + 1});
  return build.withBody(stages->annotate(build, loop), body);
}

/// The loops and the update under a `tirflat.tile_mma`.
struct Distributor::TileProduct {
  const For &k, &i, &j;
  Expr a, b;
  /// Of one instruction, and of a warp's part of the tile.
  MmaShape shape;
  int64_t warpM, warpN;
  const Buffer* sums;
};

const Buffer* Distributor::registersOf(const Load& element, int64_t warpRows, int64_t warpColumns) const {
  const auto tile = tiles_.find(element.buffer->data);
  const int64_t rows = *literalValue(element.buffer->shape[0]), columns = *literalValue(element.buffer->shape[1]);
  const bool fits =
      tile != tiles_.end() && tile->second.layout == MatrixLayout::mma(rows, columns, warpRows, warpColumns).joined();
  return fits ? tile->second.registers : nullptr;
}

Distributor::TileProduct Distributor::parseProduct(const Attr& product, Family family) {
  SmallVector<const For*> loops;
  Body body = product.body;
  for (; body.size() == 1 && body[0]->as<For>() && body[0]->cast<For>().literalExtent(); body = loops.back()->body) {
    loops.push_back(body[0]->as<For>());
  }
  const std::optional<MultiplyAdd> update = body.size() == 1 ? MultiplyAdd::of(body[0]) : std::nullopt;
  require(product, update && loops.size() == 3 && sinking_.empty(),
          "the block must run three loops, over k, i and j, around C[i, j] = C[i, j] + A[i, k] * B[k, j]");
  const For &k = *loops[0], &i = *loops[1], &j = *loops[2];
  const MmaInstruction* instruction = findMma(family, update->a->type, update->store->value->type);
  require(product,
          instruction &&
              (update->a->type == update->b->type || (update->a->type.isInteger() && update->b->type.isInteger())),
          family == Family::Ptx ? "the types must be those of an mma.sync instruction"
                                : "the types must be those of a wgmma instruction");
  const MmaShape shape = instruction->shapes[0];

  const auto layoutOf = [](const For& loop) {
    return ThreadLayout::of(loop.annotations, loop.loc).value_or(ThreadLayout());
  };
  const int64_t m = *i.literalExtent(), n = *j.literalExtent(), depth = *k.literalExtent();
  const int64_t warpM = perWarp(layoutOf(i)), warpN = perWarp(layoutOf(j));
  const Load* result = build.load(update->store->buffer, update->store->indices);
  const bool hasWholePieces = warpM % 16 == 0 && warpN % 16 == 0 && depth > 0 && depth % shape.k == 0 &&
                              m * n / (warpM * warpN) * kWarpSize == threads_;
  const Buffer* sums = hasWholePieces && isElement(result, i, j) ? registersOf(*result, warpM, warpN) : nullptr;
  require(product, sums, "the result must have the layout of mma.sync's accumulators, in whole pieces of 16x16");
  return {k, i, j, update->a, update->b, shape, warpM, warpN, sums};
}

Body Distributor::startWgmmas(const Attr& product, StmtList& out) {
  const TileProduct parts = parseProduct(product, Family::Hopper);
  const int64_t n = *parts.j.literalExtent(), depth = *parts.k.literalExtent();
  require(product, parts.warpM == 16 && parts.warpN == n && n <= 256,
          "wgmma gives each warp 16 whole rows of up to 256");
  StmtList pins;
  const auto pin = [&](const Buffer* registers) {
    const Var* i = build.var("i");
    pins.push_back(
        unrolled(i, *literalValue(registers->shape[0]), {call(Intrinsic::WgmmaPin, {build.load(registers, {i})})}));
  };
  pin(parts.sums);

  /// An operand for each step of 32 bytes along k.
  struct Steps {
    ExprList operands;
    bool isTransposed = false;
  };
  const auto describe = [&](Expr value, const For& outer, Expr warpgroup, std::string_view name) {
    Steps steps{{}, !isElement(value, outer, parts.k)};
    const auto staged =
        value->as<Load>() ? roles_->staged.find(value->cast<Load>().buffer->data) : roles_->staged.end();
    require(
        product,
        staged != roles_->staged.end() &&
            (!steps.isTransposed || (isElement(value, parts.k, outer) && value->type.bits == 16)),
        "an operand must be a ring's tile, which only with 16 bits may lie across k; the first may be in registers");
    const Staged& tile = staged->second;
    const Load* cell = build.defineCell(name, kUInt64, out);
    const int panelUnits = static_cast<int>(tile.rows) * kSwizzleBytes / kVectorBytes;
    const Expr first = rowOf(tile, build.mul(warpgroup, steps.isTransposed ? tile.rows : kWarpgroupRows));
    out.push_back(build.evaluate(MatrixDescriptor{build.addressOf(cell->buffer, cell->indices), first,
                                                  steps.isTransposed ? panelUnits : 1, kSwizzlePeriod / kVectorBytes, 3}
                                     .make(build)));
    for (int64_t k = 0; k < depth; k += parts.shape.k) {
      const int64_t bytes = steps.isTransposed
                                ? k * kSwizzleBytes
                                : k / tile.width * tile.rows * kSwizzleBytes + k % tile.width * bytesOf(value->type);
      steps.operands.push_back(build.add(cell, bytes / kVectorBytes));
    }
    return steps;
  };
  Steps a;
  const bool mayBeHeld = isElement(parts.a, parts.i, parts.k) && parts.a->type.bits == 16;
  if (const Buffer* held = mayBeHeld ? registersOf(parts.a->cast<Load>(), parts.warpM, depth) : nullptr) {
    // Each register holds two of them.
    const Buffer* pairs = build.buffer({.name = build.text(held->name, "_pairs"),
                                        .dtype = kUInt32,
                                        .data = held->data,
                                        .shape = build.list({build.index(depth / 4)})});
    pins.push_back(build.declare(pairs));
    pin(pairs);
    for (int64_t k = 0; k < depth; k += parts.shape.k) a.operands.push_back(build.load(pairs, {build.index(k / 4)}));
  } else {
    a = describe(parts.a, parts.i, build.floorDiv(roles_->warp, kWarpgroupSize / kWarpSize), "a");
  }
  const Steps b = describe(parts.b, parts.j, build.index(0), "b");
  out.push_back(call(Intrinsic::WgmmaFence));
  for (size_t step = 0; step < a.operands.size(); ++step) {
    const Wgmma wgmma{{kWarpgroupRows, static_cast<int>(n), parts.shape.k},
                      parts.sums->dtype,
                      parts.a->type,
                      parts.b->type,
                      build.load(parts.sums, {build.index(0)}),
                      a.operands[step],
                      b.operands[step],
                      build.integer(1, kUInt32),
                      a.isTransposed,
                      b.isTransposed};
    out.push_back(build.evaluate(wgmma.make(build)));
  }
  out.push_back(call(Intrinsic::WgmmaCommit));
  return build.list(pins);
}

Stmt Distributor::multiplyTiles(const Attr& product, bool isPipelined) {
  const TileProduct parts = parseProduct(product, Family::Ptx);
  const For &k = parts.k, &i = parts.i, &j = parts.j;
  const MmaShape shape = parts.shape;
  const int64_t m = *i.literalExtent(), n = *j.literalExtent(), depth = *k.literalExtent();
  const int64_t warpM = parts.warpM, warpN = parts.warpN;
  const Buffer* accumulators = parts.sums;

  const Var* step = build.var("k_step");
  StmtList steps;
  const auto fragmentsOf = [&](Expr value, const For& outer, Expr origin, int64_t pieces, bool isA) {
    const bool alongK = isElement(value, outer, k);
    require(product,
            (alongK || isElement(value, k, outer)) && value->cast<Load>().buffer->scope().kind == MemoryKind::Shared,
            "an operand must be a whole tile in shared memory; the first may be in registers, laid out as a result");
    // A piece is 16 along m or n by 32 bytes along k, of which each lane holds 16 bytes.
    const Buffer* fragments =
        build.buffer(isA ? "a" : "b", value->type, {build.index(pieces * kVectorBytes / bytesOf(value->type))},
                     Scope::named("local"));
    steps.push_back(build.allocate(fragments));
    steps.push_back(
        loadFragments({value->cast<Load>().buffer, alongK, origin, build.mul(step, shape.k), isA}, fragments, pieces));
    return fragments;
  };
  const Var* row = build.var("i");
  const Var* column = build.var("j");
  const bool mayBeHeld = isElement(parts.a, i, k) && warpN == n && parts.a->type.bits == 16;
  const Buffer* held = mayBeHeld ? registersOf(parts.a->cast<Load>(), warpM, depth) : nullptr;
  const Expr warpRow = build.mul(threadDigit({m / warpM, ThreadLayout::Thread, kWarpSize * n / warpN}), warpM);
  const Expr warpColumn = build.mul(threadDigit({n / warpN, ThreadLayout::Thread, kWarpSize}), warpN);
  const Buffer* a = held ? held : fragmentsOf(parts.a, i, warpRow, warpM / 16, true);
  const Buffer* b = fragmentsOf(parts.b, j, warpColumn, warpN / 16, false);
  const PtxMma mma{shape,
                   a->dtype,
                   b->dtype,
                   accumulators->dtype,
                   {a->data, build.mul(held ? place(row, depth / shape.k, step) : row, shape.k / 2)},
                   {b->data, build.mul(column, shape.k / 4)},
                   {accumulators->data, build.mul(place(row, warpN / 8, column), 4)},
                   false};
  steps.push_back(unrolled(row, warpM / 16, {unrolled(column, warpN / 8, {build.evaluate(mma.make(build))})}));
  std::stable_partition(steps.begin(), steps.end(), isDefinition);
  const Stmt loop = unrolled(step, depth / shape.k, steps);
  const Stages stages = held ? Stages{{0, 1}, {0, 1}} : Stages{{0, 0, 1}, {0, 1, 2}};
  return isPipelined ? build.stmt(stages.annotate(build, loop->cast<For>())) : loop;
}

Stmt Distributor::loadFragments(const MmaOperand& operand, const Buffer* target, int64_t pieces) {
  const int run = kVectorBytes / bytesOf(target->dtype);
  const Expr lane = threadDigit({kWarpSize, ThreadLayout::Thread, 1});
  const Var* piece = build.var(operand.isA ? "i" : "j");
  const auto element = [&](Expr matrix, Expr outer, Expr depth) {
    const Expr low = build.floorMod(matrix, 2);
    const Expr high = build.floorDiv(matrix, 2);
    outer = build.add(operand.outer, place(piece, 16, place(operand.isA ? low : high, 8, outer)));
    depth = build.add(operand.depth, place(operand.isA ? high : low, run, depth));
    return operand.alongK ? ExprList{outer, depth} : ExprList{depth, outer};
  };
  if (!operand.alongK && target->dtype.bits == 8) {  // ldmatrix can transpose only items of 16 bits
    const Var* x = build.var("x");
    const Expr depth = place(build.floorMod(lane, 4), 4, build.floorMod(x, 4));
    const Expr value = build.load(operand.tile, element(build.floorDiv(x, 4), build.floorDiv(lane, 4), depth));
    return unrolled(piece, pieces, {unrolled(x, run, {build.store(target, {place(piece, run, x)}, value)})});
  }
  const Expr row = build.floorMod(lane, 8);
  const Expr zero = build.index(0);
  const ExprList first = element(build.floorDiv(lane, 8), operand.alongK ? row : zero, operand.alongK ? zero : row);
  const LoadMatrices matrices{target->dtype,
                              !operand.alongK,
                              4,
                              {target->data, build.mul(piece, run)},
                              {build.addressOf(operand.tile, first), zero}};
  return unrolled(piece, pieces, {build.evaluate(matrices.make(build))});
}

}  // namespace tirflat::tile
