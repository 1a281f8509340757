// Joins a matmul, a softmax and a matmul into one kernel, which never stores the scores: the online softmax of
// FlashAttention. A block takes some rows through the keys tile by tile, and rescales its sums when a maximum grows.
//
//   S = Q @ K.T                     for each tile of keys:
//   M = max(S)                          S = Q_tile @ K_tile.T
//   Z = sum(exp(S - M))       =>        top = max(M, max(S));  P = exp(S - top)
//   O = exp(S - M) / Z @ V              Z = Z * exp(M - top) + sum(P);  O = O * exp(M - top) + P @ V_tile;  M = top
//                                   O / Z
//
// Where the rows are too few to fill the GPU, as in decoding, blocks share the keys, and a second kernel joins them.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "passes/schedule/attention.h"
#include "passes/schedule/device_values.h"
#include "passes/schedule/join_nests.h"
#include "passes/schedule/scalars.h"
#include "passes/schedule/tile_builder.h"
#include "passes/utils/stages.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// Each warp has 16 whole rows, so a row's maximum and sum need no shared memory.
constexpr int kWarpRows = 16;
constexpr int kMostRows = 64;
constexpr int64_t kEnoughBlocks = 512;
/// Positions and the addresses in shared memory are cheaper in int32.
constexpr int64_t kLongestInInt32 = 1 << 30;
/// The exponential of a score this far below any other is exactly 0.
constexpr double kVanishingScore = -1e30;

/// Which of the rows' loops a tile goes along: those that share their keys and values, as the heads of a group do.
struct RowSplit {
  FusedLoops batch, rows;
  /// For a loop that is cut in two.
  SmallVector<Replacement> values;
};

RowSplit splitRows(Site site, const Attention& attention) {
  const auto [build, analyzer, aliases] = site;
  RowSplit split;
  for (size_t i = attention.rows.size(); i-- > 0;) {
    const For* loop = attention.rows[i];
    const bool wantsMore = literalValue(split.rows.extent(build, analyzer)).value_or(kMostRows) < kMostRows;
    if (wantsMore && !mentions(attention.key, loop->var) && !mentions(attention.value, loop->var)) {
      split.rows.loops.push_back(loop);
      continue;
    }
    const auto isGroup = [&](Expr e) { return asBinary(e, BinaryOp::FloorDiv) && mentions(e, loop->var); };
    const Expr quotient = wantsMore && loop->literalExtent() ? findExpr(attention.key, isGroup) : nullptr;
    const int64_t size = quotient ? literalValue(quotient->cast<Binary>().right).value_or(0) : 0;
    if (size > 1 && *loop->literalExtent() % size == 0) {
      const For& groups =
          build.loop(build.renew(loop->var), build.index(*loop->literalExtent() / size), {})->cast<For>();
      const For& members = build.loop(build.renew(loop->var), build.index(size), {})->cast<For>();
      const Replacement value{loop->var, build.add(build.mul(groups.var, size), members.var)};
      const Analyzer::Scope scope(analyzer);
      analyzer.bindLoop(groups), analyzer.bindLoop(members);
      if (!mentions(analyzer.simplify(substitute(build, attention.key, {value})), members.var) &&
          !mentions(analyzer.simplify(substitute(build, attention.value, {value})), members.var)) {
        split.rows.loops.push_back(&members);
        split.values.push_back(value);
        loop = &groups;
      }
    }
    split.batch.loops.push_back(loop);
  }
  std::ranges::reverse(split.rows.loops);
  std::ranges::reverse(split.batch.loops);
  return split;
}

/// `attention` in terms of the loops of `split`.
Attention restated(Site site, Attention attention, const RowSplit& split) {
  const Analyzer::Scope scope(site.analyzer);
  for (const FusedLoops* group : {&split.batch, &split.rows}) {
    for (const For* loop : group->loops) site.analyzer.bindLoop(*loop);
  }
  Rewriter loops(site.build);
  for (const Replacement& each : split.values) loops.replace(each.var, each.value);
  for (Expr* e : {&attention.query, &attention.key, &attention.value}) *e = site.analyzer.simplify(loops.apply(*e));
  for (Expr* e : {&attention.score, &attention.counts}) *e = loops.apply(*e);
  attention.output.epilogue = loops.apply(attention.output.epilogue);
  return attention;
}

/// A key has no weight where `condition` is false, or with `isReversed` true, if its row sees any other key.
struct Mask {
  Expr condition = nullptr;
  bool isReversed = false;
};

Mask maskOf(const Attention& attention) {
  if (attention.counts) return {attention.counts};
  const auto vanishes = [](Expr e) { return e->as<FloatImm>() && e->cast<FloatImm>().value <= kVanishingScore; };
  const std::optional<Choice> choice = asChoice(attention.score);
  if (!choice || (!vanishes(choice->ifTrue) && !vanishes(choice->ifFalse))) return {};
  const bool isReversed = vanishes(choice->ifTrue);
  const Expr hidden = isReversed ? choice->ifTrue : choice->ifFalse;
  // A second mask or a bias may bring all that a row sees down to a finite `hidden`, and then every key has weight.
  const bool mayLevel = findExpr(isReversed ? choice->ifFalse : choice->ifTrue, [&](Expr e) {
    return vanishes(e) || (e->as<Load>() && mentions(e, attention.keys.loops[0]->var));
  });
  return mayLevel && std::isfinite(hidden->cast<FloatImm>().value) ? Mask() : Mask{choice->condition, isReversed};
}

class AttentionKernels {
 public:
  AttentionKernels(Site site, const Attention& attention, const RowSplit& split, const PassContext& context,
                   bool hasVectors, bool usesWgmma = false)
      : site_(site),
        build_(site.build),
        attention_(attention),
        split_(split),
        context_(context),
        hasVectors_(hasVectors) {
    choose(usesWgmma);
  }

  /// Why `wgmma` is no better than these tiles. Empty if it is.
  std::string_view obstacleToWgmma() {
    const auto isWide = [&](Expr value, const Side& outer, const Side& depth) {
      return layoutOf(site_, value, depth.loops, outer.loops).width * bytesOf(value->type) == kVectorBytes;
    };
    if (mma_ != MmaKind::MmaSync) return "it takes only floats of 16 bits";
    if (literalValue(rows_.size).value_or(INT32_MAX) <= kMostRows)
      return "with so few rows, the memory's speed is the limit";
    if (std::max(depth_.tile, features_.tile) > 128)
      return "the accumulators of so large a head would not fit in registers";
    if (std::min(depth_.tile, features_.tile) < 64) return "so small a head would fill too little of its tiles";
    const bool hasVectors = isWide(attention_.query, rows_, depth_) && isWide(attention_.key, keys_, depth_) &&
                            isWide(attention_.value, features_, keys_);
    return hasVectors ? "" : "the operands cannot be read 16 bytes at a time";
  }

  Body make() {
    const Override at(build_.loc, attention_.output.loc);
    StmtList out;
    const Expr blocks = build_.mul(build_.convert(split_.batch.extent(build_, site_.analyzer), kInt64), rowTiles_);
    if (mma_ != MmaKind::Wgmma && literalValue(rows_.size) && isLiteral(rowTiles_, 1) &&
        literalValue(blocks).value_or(0) < kEnoughBlocks / 2)
      shareKeys(blocks, out);
    out.push_back(mainKernel(blocks));
    if (parts_) out.push_back(joiningKernel());
    context_.diagnostics.remark(attention_.output.loc, "attention with an online softmax: tiles of ", rows_.tile,
                                " rows and ", keys_.tile, " keys, ",
                                mma_ == MmaKind::Wgmma     ? "wgmma"
                                : mma_ == MmaKind::MmaSync ? "mma.sync"
                                                           : "scalar arithmetic",
                                parts_ ? ", with the keys in parts that a second kernel joins" : "",
                                skipsKeys_ ? ", passing over masked keys" : "", hasVectors_ ? "" : "; no vectors");
    return build_.list(out);
  }

 private:
  void choose(bool usesWgmma) {
    const auto multiplies = [&](DType a, DType b) {
      return a == b && a.bits == 16 && findMma(Family::Ptx, a, kFloat32);
    };
    const std::string_view wanted = context_.choice("mma");
    const bool hasMma = context_.target.has(Feature::AsyncCopy) && wanted != "none" && wanted != "wmma";
    if (hasMma && multiplies(attention_.query->type, attention_.key->type) &&
        multiplies(attention_.weight, attention_.value->type)) {
      mma_ = MmaKind::MmaSync;
    }
    TileBuilder tiles(site_, 0);
    const auto fitted = [&](const FusedLoops& loops, int most) {
      return tiles.side(
          loops, fittedPower(literalValue(loops.extent(build_, site_.analyzer)), kWarpRows, std::max(most, kWarpRows)));
    };
    depth_ = fitted(attention_.depth, 256);
    features_ = fitted(attention_.features, 256);
    depth_.origin = features_.origin = build_.index(0);
    // With two versions of the keys and values, all tiles fit the 99 KB of sm_86.
    const auto rowBytes = static_cast<int>(
        std::max(depth_.tile * bytesOf(attention_.key->type), features_.tile * bytesOf(attention_.value->type)));
    const int queryBytes = context_.target.maxSharedBytes() < 64 << 10 ? 16 << 10 : 32 << 10;
    rows_ = fitted(split_.rows,
                   std::min(kMostRows, queryBytes / static_cast<int>(depth_.tile * bytesOf(attention_.query->type))));
    const bool isSmall = mma_ == MmaKind::Scalar || rows_.tile == kWarpRows;
    keys_ = fitted(attention_.keys, std::min(kMostRows, (isSmall ? 8 << 10 : 16 << 10) / rowBytes));
    if (usesWgmma) {
      // One warpgroup can multiply while the other takes exponentials.
      mma_ = MmaKind::Wgmma;
      rows_.tile = 2 * kMostRows;
      keys_.tile = kMostRows;
    }
    for (Side* side : {&rows_, &keys_}) {
      if (site_.analyzer.bounds(side->size).hi <= kLongestInInt32) side->size = build_.convert(side->size, kInt32);
    }
    rowTiles_ = build_.convert(tiles.tilesAlong(rows_), kInt64);
    keyTiles_ = tiles.tilesAlong(keys_);
  }

  void shareKeys(Expr blocks, StmtList& out) {
    TileBuilder tiles(site_, 0);
    const auto atLeast = [&](Expr e, int64_t least) { return build_.fold(BinaryOp::Max, e, least); };
    const Expr all = build_.convert(keyTiles_, kInt64);
    const Expr wanted = tiles.ceilDiv(build_.integer(kEnoughBlocks, kInt64), atLeast(blocks, 1));
    const Expr each = site_.analyzer.simplify(atLeast(tiles.ceilDiv(all, wanted), 2));
    if (isLiteral(site_.analyzer.simplify(atLeast(tiles.ceilDiv(all, each), 1)), 1)) return;
    tilesPerPart_ = tiles.define("tiles_per_part", each, out);
    parts_ = tiles.define("parts", atLeast(tiles.ceilDiv(all, tilesPerPart_), 1), out);
    const Expr count = site_.analyzer.simplify(build_.mul(build_.mul(blocks, parts_), rows_.size));
    const auto allocate = [&](std::string_view name, Expr size) {
      out.push_back(build_.allocate(build_.buffer(name, kFloat32, {size})));
      return definedBuffer(out.back());
    };
    partSums_ = allocate("sums_parts", build_.mul(count, features_.size));
    partMaxima_ = allocate("maximum_parts", count);
    partWeights_ = allocate("weight_parts", count);
  }

  Expr real(double value) { return build_.real(value, kFloat32); }
  Expr exp(Expr a, Expr b) { return build_.call(Intrinsic::Exp, {build_.sub(a, b)}); }
  /// Of a row of the whole, and a part of its keys.
  Expr partIndex(Expr batch, Expr row, Expr part) {
    return build_.add(build_.mul(build_.add(build_.mul(batch, rows_.size), row), parts_), part);
  }

  /// With no keys the source's sum is empty, and divides by nothing.
  Expr normalized(Expr sum, Expr weight) {
    const Expr hasKeys = build_.less(build_.index(0), keys_.size);
    const Expr quotient = build_.binary(BinaryOp::Div, sum, weight);
    return site_.analyzer.proves(hasKeys) ? quotient : build_.select(hasKeys, quotient, real(0));
  }

  Stmt mainKernel(Expr blocks) {
    TileBuilder tiles(site_, rows_.tile / kWarpRows * kWarpSize);
    tiles.hasRings = mma_ == MmaKind::Wgmma;
    const Expr parts = parts_ ? parts_ : build_.index(1);
    const Expr batches = split_.batch.extent(build_, site_.analyzer);
    const Var* block = tiles.startKernel(build_.mul(blocks, parts));
    StmtList body;
    const Expr part = tiles.define("part", build_.floorMod(block, parts), body);
    const Expr batch = tiles.definePlace("batch", build_.floorMod(build_.floorDiv(block, parts), batches), body);
    split_.batch.unfuse(build_, batch, tiles.batch);
    // The last rows see the most keys, so they start first.
    const Expr rowTile = build_.sub(build_.sub(rowTiles_, 1), build_.floorDiv(build_.floorDiv(block, parts), batches));
    rows_.origin = tiles.definePlace("m0", build_.mul(build_.convert(rowTile, rows_.size->type), rows_.tile), body);

    const auto operand = [&](Expr value, const Side& outer, const Side& depth) {
      return Operand{value, &outer, &depth, layoutOf(site_, value, depth.loops, outer.loops, hasVectors_)};
    };
    Operand query = operand(attention_.query, rows_, depth_);
    Operand key = operand(attention_.key, keys_, depth_);
    Operand value = operand(attention_.value, features_, keys_);
    const auto rest = [&] { return takeAllKeys(tiles, query, key, value, batch, part); };
    if (tiles.hasRings) {
      body.push_back(tiles.ring(1, {&query}, rest));
    } else {
      tiles.allocateShared(query, body);
      body.push_back(tiles.copy(query));
      body.append(rest());
    }
    return tiles.finishKernel(body);
  }

  /// What a block does once it has its queries.
  Body takeAllKeys(TileBuilder& tiles, const Operand& query, Operand& key, Operand& value, Expr batch, Expr part) {
    StmtList body;
    MatrixLayout layout = MatrixLayout::mma(rows_.tile, features_.tile, kWarpRows, features_.tile);
    const MatrixLayout pairs = layout;
    layout.columns = layout.columns.withoutVectors();
    ThreadLayout byRows = layout.rows;
    for (ThreadLayout::Digit& digit : byRows.digits)
      digit.stride = digit.kind == ThreadLayout::Register ? 1 : digit.stride;
    sums_ = tiles.allocate("sums", kFloat32, layout, body);
    maxima_ = tiles.allocate("maximum", kFloat32, {build_.index(rows_.tile)}, byRows, body);
    weights_ = tiles.allocate("weight", kFloat32, {build_.index(rows_.tile)}, byRows, body);
    body.push_back(tiles.spread(layout, [&](Expr i, Expr j) {
      return build_.list({build_.store(sums_, {i, j}, real(0))});
    }));
    // A finite start keeps a tile whose scores are all minus infinity from giving a NaN.
    const Var* i = build_.var("i");
    body.push_back(tiles.spread(i, build_.index(rows_.tile), byRows,
                                {build_.store(maxima_, {i}, real(std::max<double>(attention_.floor, -FLT_MAX))),
                                 build_.store(weights_, {i}, real(0))}));

    const Expr first = parts_ ? build_.convert(build_.mul(part, tilesPerPart_), keys_.size->type) : build_.index(0);
    const Expr count =
        parts_ ? build_.fold(BinaryOp::Min, tilesPerPart_, build_.sub(keyTiles_, first)) : visibleTiles(tiles);
    const Var* tile = build_.var("key_tile", keys_.size->type);
    const Expr trips = tiles.define("key_tiles", build_.convert(count, tile->type), body);
    keys_.origin = build_.mul(build_.add(first, tile), keys_.tile);
    const auto uses = [&] { return takeKeys(tiles, query, key, value, layout); };
    if (tiles.hasRings) {
      constexpr int kStages = 4;
      body.push_back(build_.loop(tile, trips, {tiles.ring(kStages, {&key, &value}, uses)}));
    } else {
      StmtList steps;
      for (Operand* each : {&key, &value}) tiles.allocateShared(*each, steps);
      for (const Operand* each : {&key, &value}) steps.push_back(tiles.copy(*each));
      steps.push_back(build_.attr(keys::kPipelineStep, uses()));
      const For& loop = build_.loop(tile, trips, steps)->cast<For>();
      const bool isAsync = context_.target.has(Feature::AsyncCopy);
      body.push_back(isAsync ? build_.stmt(Stages{{0, 0, 1}, {0, 1, 2}, {0}}.annotate(build_, loop)) : &loop);
    }

    const auto result = [&](Expr row, Expr column) {
      const Expr sum = build_.load(sums_, {row, column});
      if (!parts_) return tiles.finish(attention_.output, normalized(sum, build_.load(weights_, {row})));
      return build_.list({build_.store(
          partSums_, {build_.add(build_.mul(partIndex(batch, row, part), features_.size), column)}, sum)});
    };
    const bool storesPairs = hasVectors_ && *literalValue(features_.size) % 2 == 0;
    const Stmt sums = tiles.forEachElement(storesPairs ? pairs : layout, rows_, features_, result);
    StmtList results;
    if (parts_) {
      const Var* row = build_.var("i");
      const Expr index = partIndex(batch, row, part);
      results.push_back(tiles.spread(row, rows_.size, byRows,
                                     {build_.store(partMaxima_, {index}, build_.load(maxima_, {row})),
                                      build_.store(partWeights_, {index}, build_.load(weights_, {row}))}));
    }
    body.push_back(tiles.results(sums, results));
    return build_.list(body);
  }

  /// What a block does with one tile of keys and values.
  Body takeKeys(TileBuilder& tiles, const Operand& query, const Operand& key, const Operand& value,
                const MatrixLayout& sumsLayout) {
    MatrixLayout layout = MatrixLayout::mma(rows_.tile, keys_.tile, kWarpRows, keys_.tile);
    layout.columns = layout.columns.withoutVectors();
    const int step = mma_ == MmaKind::Scalar ? 4 : 16;
    const Override at(build_.loc, attention_.logitLoc);
    StmtList body;
    const Buffer* scores = tiles.allocate("scores", kFloat32, layout, body);
    Operand weights{attention_.value, &rows_, &keys_, {true, 1}};
    // Tensor cores take their first operand from the registers that they left a result in.
    weights.tile = mma_ != MmaKind::Scalar ? tiles.allocate("weights", attention_.weight, layout, body)
                                           : build_.buffer("weights", attention_.weight,
                                                           {build_.index(rows_.tile), build_.index(keys_.tile)},
                                                           Scope::named("shared.dyn"));
    if (mma_ == MmaKind::Scalar) body.push_back(build_.allocate(weights.tile));
    body.push_back(tiles.spread(layout, [&](Expr i, Expr j) {
      return build_.list({build_.store(scores, {i, j}, real(0))});
    }));
    body.push_back(tiles.multiply(scores, layout, query, key, mma_, step));

    const Var* i = build_.var("i");
    StmtList row;
    const auto along = [&](const ThreadLayout& columns, LoopKind kind, FunctionRef<StmtList(Expr)> each) {
      const Var* j = build_.var("j");
      row.push_back(tiles.spread(j, build_.index(columns.size()), columns, each(j), kind));
    };
    const auto score = [&](Expr j) { return build_.load(scores, {i, j}); };
    // `e` for a row and a key that exist, and `otherwise` for the rest of the tile.
    const auto inSource = [&](Expr e, Expr j, Expr otherwise) {
      SmallVector<Replacement> values = tiles.batch;
      tiles.locate(rows_, i, values);
      tiles.locate(keys_, j, values);
      values.push_back({attention_.logit, score(j)});
      const Expr exists = build_.both(isSafeAnywhere(e) ? nullptr : tiles.inside(rows_, i), tiles.inside(keys_, j));
      e = build_.convert(substitute(build_, e, values), otherwise->type);
      return exists ? build_.call(Intrinsic::IfThenElse, {exists, e, otherwise}) : e;
    };
    const Load* maximum = build_.load(maxima_, {i});
    const Load* weight = build_.load(weights_, {i});
    if (!attention_.score->as<Var>()) build_.loc = attention_.score->loc;
    along(layout.columns, LoopKind::Parallel,
          [&](Expr j) { return StmtList{build_.store(score(j), inSource(attention_.score, j, real(-INFINITY)))}; });
    build_.loc = attention_.maximumLoc;
    const Load* scale = build_.defineCell("scale", kFloat32, row);
    row.push_back(build_.store(scale, maximum));
    along(layout.columns, LoopKind::Serial,
          [&](Expr j) { return StmtList{build_.store(maximum, build_.binary(BinaryOp::Max, maximum, score(j)))}; });
    build_.loc = attention_.powerLoc;
    row.push_back(build_.store(scale, exp(scale, maximum)));
    row.push_back(build_.store(weight, build_.mul(weight, scale)));
    along(layout.columns, LoopKind::Parallel, [&](Expr j) {
      Expr power = exp(score(j), maximum);
      if (attention_.counts)
        power = build_.select(inSource(attention_.counts, j, build_.boolean(false)), power, real(0));
      return StmtList{build_.store(score(j), power), build_.store(weights.tile, {i, j}, score(j))};
    });
    build_.loc = attention_.sumLoc;
    along(layout.columns, LoopKind::Serial,
          [&](Expr j) { return StmtList{build_.store(weight, build_.add(weight, score(j)))}; });
    build_.loc = attention_.output.loc;
    along(sumsLayout.columns, LoopKind::Parallel, [&](Expr j) {
      return StmtList{build_.store(sums_, {i, j}, build_.mul(build_.load(sums_, {i, j}), scale))};
    });
    body.push_back(tiles.spread(i, build_.index(rows_.tile), layout.rows, row));
    body.push_back(tiles.multiply(sums_, sumsLayout, weights, value, mma_, step));
    return build_.list(body);
  }

  /// How many tiles of keys can have weight for the block's rows. A causal mask hides the later ones, unless it hides
  /// all from a row, which then has the source's weights for them all.
  Expr visibleTiles(TileBuilder& tiles) {
    Analyzer& analyzer = site_.analyzer;
    const auto [condition, isReversed] = maskOf(attention_);
    const auto* test = condition && condition->effect == Effect::Pure ? condition->as<Binary>() : nullptr;
    if (!test || test->op < BinaryOp::Less || test->op > BinaryOp::GreaterEqual || !test->left->type.isIndex() ||
        rows_.loops.loops.size() != 1) {
      return keyTiles_;
    }
    // A key is visible where this is not negative.
    const bool isStrict = test->op == BinaryOp::Less || test->op == BinaryOp::Greater;
    Linear slack =
        (analyzer.linear(test->right) - analyzer.linear(test->left)) * (test->op <= BinaryOp::LessEqual ? 1 : -1) -
        (isStrict ? 1 : 0);
    if (isReversed) slack = Linear(-1) - slack;
    const For &keys = *keys_.loops.loops[0], &rows = *rows_.loops.loops[0];
    if (strideOf(analyzer, slack, keys.var) != -1 || strideOf(analyzer, slack, rows.var).value().value_or(-1) < 0)
      return keyTiles_;
    const auto lastKeyOf = [&](int64_t row) {
      SmallVector<Replacement> values = tiles.batch;
      tiles.locate(rows_, build_.index(row), values);
      values.push_back({keys.var, keys.begin});
      return substitute(build_, analyzer.expr(slack, kInt64), values);
    };
    skipsKeys_ = true;
    const Expr all = build_.convert(keyTiles_, kInt64);
    const Expr visible =
        build_.fold(BinaryOp::Min, all, build_.add(build_.floorDiv(lastKeyOf(rows_.tile - 1), keys_.tile), 1));
    return build_.select(build_.less(lastKeyOf(0), 0), all, visible);
  }

  /// A block for each row, with a thread for each feature.
  Stmt joiningKernel() {
    TileBuilder tiles(site_, features_.tile);
    const Var* block =
        tiles.startKernel(build_.mul(build_.convert(split_.batch.extent(build_, site_.analyzer), kInt64), rows_.size));
    const Expr batch = build_.floorDiv(block, rows_.size);
    split_.batch.unfuse(build_, batch, tiles.batch);
    Side row = rows_;
    row.tile = 1;
    row.origin = build_.floorMod(block, rows_.size);
    const auto join = [&](Expr /*row*/, Expr column) {
      StmtList body;
      const Load* maximum = build_.defineCell("maximum", kFloat32, body);
      const Load* weight = build_.defineCell("weight", kFloat32, body);
      const Load* sum = build_.defineCell("sum", kFloat32, body);
      body.append({{build_.store(maximum, real(-FLT_MAX)), build_.store(weight, real(0)), build_.store(sum, real(0))}});
      const Var* parts[] = {build_.var("part", parts_->type), build_.var("part", parts_->type)};
      const Expr first = partIndex(batch, row.origin, parts[0]);
      const Expr index = partIndex(batch, row.origin, parts[1]);
      body.push_back(build_.loop(
          parts[0], parts_,
          {build_.store(maximum, build_.binary(BinaryOp::Max, maximum, build_.load(partMaxima_, {first})))}));
      StmtList each;
      const Expr scale = build_.define("scale", exp(build_.load(partMaxima_, {index}), maximum), each);
      each.push_back(build_.store(weight, build_.add(weight, build_.mul(scale, build_.load(partWeights_, {index})))));
      each.push_back(build_.store(
          sum, build_.add(sum, build_.mul(scale, build_.load(partSums_, {build_.add(build_.mul(index, features_.size),
                                                                                    column)})))));
      body.push_back(build_.loop(parts[1], parts_, each));
      body.append(tiles.finish(attention_.output, normalized(sum, weight)));
      return withLocalScalars(build_, build_.list(body));
    };
    const Stmt all = tiles.forEachElement({{}, ThreadLayout::striped(1, features_.tile, 1, 1)}, row, features_, join);
    return tiles.finishKernel({tiles.results(all)});
  }

  const Site site_;
  Builder& build_;
  const Attention& attention_;
  const RowSplit& split_;
  const PassContext& context_;
  const bool hasVectors_;
  MmaKind mma_ = MmaKind::Scalar;
  Side rows_{}, keys_{}, depth_{}, features_{};
  Expr rowTiles_ = nullptr, keyTiles_ = nullptr;
  bool skipsKeys_ = false;
  /// Of a block: the weighted sums of the values, and each row's maximum and sum of weights so far.
  const Buffer *sums_ = nullptr, *maxima_ = nullptr, *weights_ = nullptr;
  /// Null unless blocks share the keys.
  Expr parts_ = nullptr, tilesPerPart_ = nullptr;
  const Buffer *partSums_ = nullptr, *partMaxima_ = nullptr, *partWeights_ = nullptr;
};

class TileAttention final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

  VarList freed;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override { out.push_back(runsOnHost(s) ? descend(s) : s); }

  void rewriteBody(Body body, StmtList& out) override {
    for (const Stmt s : body) {
      // A sum that may be empty stands under a guard, if it would leave an argument as it is.
      const If* guard = runsOnHost(s) ? s->as<If>() : nullptr;
      const Stmt nest = guard && guard->elseBody.empty() && guard->thenBody.size() == 1 ? guard->thenBody[0] : s;
      StmtList kernels;
      if (!nest->as<For>() || hasThreads(only(nest)) || !tile(nest->cast<For>(), out, kernels)) {
        apply(s, out);
      } else {
        nest == s ? out.append(kernels) : out.push_back(build.ifThen(guard->condition, kernels));
      }
    }
  }

  /// Takes the stages from `out`.
  bool tile(const For& last, StmtList& out, StmtList& kernels) {
    const Override at(build.loc, last.loc);
    const std::variant<Attention, std::string> match = matchAttention(site(), out, last);
    const Attention* attention = std::get_if<Attention>(&match);
    const std::string obstacle = attention ? obstacleTo(*attention, out, last) : std::get<std::string>(match);
    if (!obstacle.empty()) context.diagnostics.remark(last.loc, "this attention stores its scores: ", obstacle);
    if (!attention || !obstacle.empty()) return false;
    out.truncate(
        std::remove_if(out.begin(), out.end(), [&](Stmt s) { return std::ranges::count(attention->stages, s) > 0; }) -
        out.begin());
    freed.append(attention->temporaries);

    const RowSplit split = splitRows(site(), *attention);
    const Attention own = restated(site(), *attention, split);
    Expr sizesFit = nullptr;
    {
      const Analyzer::Scope scope(analyzer);
      sizesFit = assumeWideCopies(site(), own.query, own.depth, split.rows, split.batch.loops);
      sizesFit = build.both(sizesFit, assumeWideCopies(site(), own.key, own.depth, own.keys, split.batch.loops));
      sizesFit = build.both(sizesFit, assumeWideCopies(site(), own.value, own.keys, own.features, split.batch.loops));
    }
    for (const FusedLoops* loops : {&split.rows, &own.keys}) {
      const Expr isShort = build.fold(BinaryOp::LessEqual, loops->extent(build, analyzer), kLongestInInt32);
      if (!analyzer.decide(isShort) && !(sizesFit && findExpr(sizesFit, [&](Expr e) { return equal(e, isShort); })))
        sizesFit = build.both(sizesFit, isShort);
    }
    StmtList others;
    appendVersions(
        site(), sizesFit,
        [&](bool hasVectors) { return AttentionKernels(site(), own, split, context, hasVectors).make(); }, others);
    const auto plan = [&] { return AttentionKernels(site(), own, split, context, true, true).make(); };
    suitsWgmma(own, split, sizesFit) ? appendWgmmaVersion(site(), sizesFit, {&split.batch, &split.rows, &own.keys},
                                                          {own.query, own.key, own.value}, plan, others, kernels)
                                     : kernels.append(others);
    return true;
  }

  bool suitsWgmma(const Attention& attention, const RowSplit& split, Expr sizesFit) {
    if (!mayUseWgmma(context)) return false;
    const Analyzer::Scope scope(analyzer);
    if (sizesFit) analyzer.assume(sizesFit);
    const std::string_view obstacle = AttentionKernels(site(), attention, split, context, true).obstacleToWgmma();
    if (!obstacle.empty()) context.diagnostics.remark(attention.output.loc, "wgmma is not used: ", obstacle);
    return obstacle.empty();
  }

  /// The stages move down to `last`, and their temporaries go. Empty if nothing can tell.
  std::string obstacleTo(const Attention& attention, Body before, const For& last) {
    StmtList own = attention.stages;
    own.push_back(&last);
    const Accesses inside(build, aliases, own);
    const Accesses all(build, aliases, context.function.body);
    for (const Var* temporary : attention.temporaries) {
      const RootAccesses* uses = inside.find(temporary);
      if (!aliases.allocationOf(temporary) || findPointedTo(context.function.body).get(temporary) ||
          all.find(temporary)->accesses.size() != uses->accesses.size() ||
          std::ranges::count_if(uses->accesses, &Access::writes) != 1) {
        return concat("other code uses ", aliases.nameOf(temporary));
      }
    }
    StmtList passed;
    for (auto s = std::ranges::find_first_of(before, attention.stages); s != before.end(); ++s) {
      if (std::ranges::count(attention.stages, *s) == 0) passed.push_back(*s);
    }
    const Accesses stages(build, aliases, attention.stages);
    const Accesses output(build, aliases, Body(own).last(1));
    for (const RootAccesses& memory : output.roots) {
      if (memory.isWritten && stages.find(memory.root)) return concat("it overwrites ", aliases.nameOf(memory.root));
    }
    if (!commute(site(), attention.stages, passed)) return "a nest between its stages changes what they read";
    passed.push_back(&last);
    const Store* result = resultOverQuery(attention);
    assumeCommute(site(), attention.stages, passed,
                  result ? aliases.rootOf(attention.query->cast<Load>().buffer->data) : nullptr,
                  result ? aliases.rootOf(result->buffer->data) : nullptr);
    findParallelLoops(site(), last, 1);
    return {};
  }

  /// The store of the results, if each lies where its row's query does. A block has read its queries by then.
  const Store* resultOverQuery(const Attention& attention) {
    const auto* query = attention.query->as<Load>();
    const Store* store = attention.output.epilogue.empty() ? nullptr : attention.output.epilogue.back()->as<Store>();
    if (!query || !store || attention.depth.loops.size() != 1 || attention.features.loops.size() != 1) return nullptr;
    const For &depth = *attention.depth.loops[0], &features = *attention.features.loops[0];
    const auto isWhole = [&](const Buffer* buffer) { return buffer->isFlat() && aliases.isParameter(buffer->data); };
    const bool fits =
        isWhole(query->buffer) && isWhole(store->buffer) && query->type.bits == store->value->type.bits &&
        analyzer.provesEqual(depth.begin, features.begin) && analyzer.provesEqual(depth.end, features.end) &&
        analyzer.provesEqual(substitute(build, query->indices[0], {{depth.var, features.var}}), store->indices[0]);
    return fits ? store : nullptr;
  }
};

}  // namespace

void tileAttention(PassContext& context) {
  Function& function = context.function;
  const auto isExp = [](Expr e) { return asCall(e, Intrinsic::Exp) != nullptr; };
  if (context.flag("keep-order") || !findExpr(function.body, isExp) || mayEndOnOneThread(function)) return;
  TileAttention tiler(context);
  tiler.run();
  function.body = withoutAllocations(context.build, function.body, tiler.freed);
}

}  // namespace tirflat::schedule
