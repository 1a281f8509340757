// A matmul for a CPU, after Goto and van de Geijn. Both operands are computed once, into memory where they lie in the
// order of their use. K is not split, so each sum keeps the source's order.
//
//   for chunk of rows:
//       rows[i, k] = a                               # streams from the last cache
//       for panel in T.parallel(N / 16):
//           panel[k, j] = b                          # stays in the core's own cache
//           for tile of 6 rows:
//               sums[0:6, 0:16] += rows[i, k] * panel[k, j], over k       # stays in registers
//               the epilogue

#include "passes/schedule/cpu_loops.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/support/override.h"

namespace tirflat::schedule {
namespace {

/// With rows of two vectors, the sums take 12 of AVX2's 16 registers.
constexpr int64_t kTileRows = 6;
/// Bounds the memory for `a`. Each chunk packs `b` again.
constexpr int64_t kChunkRows = 200 * kTileRows;
/// Keeps the rows of a tile out of one set of the cache.
constexpr int64_t kRowPadding = 16;
/// With fewer, the threads share each product.
constexpr int64_t kEnoughBatches = 16;

class PanelMultiplier {
 public:
  PanelMultiplier(Site site, const Matmul& matmul) : site_(site), build_(site.build), matmul_(matmul) {}

  Body multiply(bool usesThreads) {
    const bool spreadsBatches = literalValue(extentOf(matmul_.batch)).value_or(0) >= kEnoughBatches;
    shared_ = usesThreads && !spreadsBatches ? LoopKind::Parallel : LoopKind::Serial;
    const Strips chunks{extentOf(matmul_.m), kChunkRows};
    const Stmt all = serial("chunk", chunks.count(site_), [&](Expr chunk) {
      return multiplyChunk(chunks.startOf(site_, chunk), chunks.lengthOf(site_, chunk));
    });
    // The source evaluates no operand of an empty product.
    const Expr hasColumns = build_.less(build_.index(0), panels_.extent);
    return build_.list(
        {build_.ifThen(hasColumns, spread(site_, matmul_.batch.loops, only(all), usesThreads && spreadsBatches))});
  }

 private:
  /// The first row and column of a tile, and how many of each are in the result.
  struct Tile {
    Expr row, rows, column, columns;
  };

  Expr wide(int64_t value) { return build_.integer(value, kInt64); }
  Expr extentOf(const FusedLoops& loops) { return build_.convert(loops.extent(build_, site_.analyzer), kInt64); }
  Expr at(Expr row, Expr pitch, Expr column) { return build_.add(build_.mul(row, pitch), column); }
  Body one(Stmt s) { return build_.list({s}); }
  Stmt serial(std::string_view name, Expr extent, BodyFor body) {
    return loopOver(site_, name, extent, LoopKind::Serial, body);
  }
  Stmt lanes(std::string_view name, Expr extent, BodyFor body) {
    return loopOver(site_, name, extent, LoopKind::Vectorized, body);
  }

  const Buffer* allocate(std::string_view name, DType type, Expr length, StmtList& out) {
    const Buffer* buffer = build_.buffer(name, type, {site_.analyzer.simplify(length)});
    out.push_back(build_.allocate(buffer));
    return buffer;
  }

  Stmt clear(const Buffer* buffer, Expr first, Expr length) {
    return lanes("j", length, [&](Expr j) {
      return one(build_.store(buffer, {build_.add(first, j)}, build_.constant(0, buffer->dtype)));
    });
  }

  /// The loops over k, which stay apart so that no index divides. `body` gets their values, and their position.
  using TermBody = FunctionRef<Body(SmallVector<Replacement>, Expr k)>;
  Body overTerms(LoopKind innermost, TermBody body, const SmallVector<Replacement>& values = {}, Expr k = nullptr) {
    if (values.size() == matmul_.k.loops.size()) return body(values, k);
    const For& loop = *matmul_.k.loops[values.size()];
    const Expr extent = tripCount(build_, loop);
    const LoopKind kind = &loop == matmul_.k.loops.back() && extent->type.isIndex() ? innermost : LoopKind::Serial;
    return one(loopOver(site_, loop.var->name, extent, kind, [&](Expr step) {
      SmallVector<Replacement> more = values;
      more.push_back({loop.var, build_.add(step, loop.begin)});
      return overTerms(innermost, body, more, at(k ? k : wide(0), extent, build_.convert(step, kInt64)));
    }));
  }

  Expr packed(Expr operand, const FusedLoops& loops, Expr position, SmallVector<Replacement> values) {
    loops.unfuse(build_, position, values);
    return build_.convert(substitute(build_, operand, values), operandType_);
  }

  Body multiplyChunk(Expr firstRow, Expr rows) {
    const Strips tiles{rows, kTileRows};
    const Expr paddedRows = site_.analyzer.simplify(build_.mul(tiles.count(site_), kTileRows));
    StmtList out;
    rows_ = allocate("rows", operandType_, build_.mul(paddedRows, pitch_), out);
    out.push_back(loopOver(site_, "row", paddedRows, shared_, [&](Expr i) {
      const Body fill = overTerms(LoopKind::Vectorized, [&](const SmallVector<Replacement>& values, Expr k) {
        const Expr value = packed(matmul_.a, matmul_.m, build_.add(firstRow, i), values);
        return one(build_.store(rows_, {at(i, pitch_, k)}, value));
      });
      return one(build_.ifThen(build_.less(i, rows), fill, {clear(rows_, build_.mul(i, pitch_), depth_)}));
    }));
    out.push_back(loopOver(site_, "panel_number", panels_.count(site_), shared_, [&](Expr panel) {
      const Expr column = panels_.startOf(site_, panel), columns = panels_.lengthOf(site_, panel);
      StmtList body;
      packPanel(column, columns, body);
      body.push_back(serial("tile", tiles.count(site_), [&](Expr tile) {
        const Expr row = tiles.startOf(site_, tile);
        return multiplyTile(row, {build_.add(firstRow, row), tiles.lengthOf(site_, tile), column, columns});
      }));
      return build_.list(body);
    }));
    return build_.list(out);
  }

  void packPanel(Expr column, Expr columns, StmtList& out) {
    const Expr length = build_.mul(depth_, width_);
    panel_ = allocate("panel", operandType_, length, out);
    out.push_back(build_.ifThen(build_.less(columns, width_), {clear(panel_, wide(0), length)}));
    out.append(overTerms(LoopKind::Serial, [&](const SmallVector<Replacement>& values, Expr k) {
      return one(lanes("j", columns, [&](Expr j) {
        const Expr value = packed(matmul_.b, matmul_.n, build_.add(column, j), values);
        return one(build_.store(panel_, {at(k, width_, j)}, value));
      }));
    }));
  }

  /// `packedRow` counts within the chunk.
  Body multiplyTile(Expr packedRow, const Tile& tile) {
    StmtList out;
    sums_ = allocate("sums", matmul_.accumulator->dtype, build_.mul(width_, kTileRows), out);
    const bool isConstant = matmul_.start->as<FloatImm>() || matmul_.start->as<IntImm>();
    out.push_back(
        updateSums([&](Expr, Expr) { return isConstant ? matmul_.start : build_.constant(0, sums_->dtype); }));
    if (!isConstant) out.push_back(forResults(tile, one(build_.store(matmul_.accumulator, {wide(0)}, matmul_.start))));
    out.push_back(serial("k", depth_, [&](Expr k) {
      return one(updateSums([&](Expr i, Expr j) {
        const Expr a = build_.load(rows_, {at(build_.add(packedRow, i), pitch_, k)});
        const Expr product = build_.binary(BinaryOp::Mul, a, build_.load(panel_, {at(k, width_, j)}));
        return build_.binary(BinaryOp::Add, sum(i, j), build_.convert(product, sums_->dtype));
      }));
    }));
    out.push_back(forResults(tile, matmul_.epilogue));
    return build_.list(out);
  }

  const Load* sum(Expr i, Expr j) { return build_.load(sums_, {at(i, width_, j)}); }

  /// All of them, past the result's edges too.
  Stmt updateSums(FunctionRef<Expr(Expr i, Expr j)> value) {
    return loopOver(site_, "i", wide(kTileRows), LoopKind::Unrolled, [&](Expr i) {
      return one(lanes("j", width_, [&](Expr j) { return one(build_.store(sum(i, j), value(i, j))); }));
    });
  }

  /// Runs statements of the source for each element of the result that the tile has.
  Stmt forResults(const Tile& tile, Body statements) {
    StmtList body(matmul_.prologue);
    body.append(statements);
    return serial("i", tile.rows, [&](Expr i) {
      return one(lanes("j", tile.columns, [&](Expr j) {
        SmallVector<Replacement> values;
        matmul_.m.unfuse(build_, build_.add(tile.row, i), values);
        matmul_.n.unfuse(build_, build_.add(tile.column, j), values);
        return instantiate(build_, withScalarAt(build_, build_.list(body), matmul_.accumulator, sum(i, j)), values);
      }));
    });
  }

  const Site site_;
  Builder& build_;
  const Matmul& matmul_;
  /// The type in which the source multiplies.
  const DType operandType_ = matmul_.roundsProduct ? matmul_.a->type : matmul_.accumulator->dtype;
  const Strips panels_{extentOf(matmul_.n), matmul_.accumulator->dtype.bits == 64 ? 8 : 16};
  const Expr width_ = wide(panels_.width);
  const Expr depth_ = extentOf(matmul_.k);
  const Expr pitch_ = build_.add(depth_, kRowPadding);
  /// The kind of the loops that threads may share within one product.
  LoopKind shared_ = LoopKind::Serial;
  const Buffer *rows_ = nullptr, *panel_ = nullptr, *sums_ = nullptr;
};

}  // namespace

Body multiplyPanels(Site site, const Matmul& matmul, bool usesThreads) {
  const Override at(site.build.loc, matmul.loc);
  return PanelMultiplier(site, matmul).multiply(usesThreads);
}

}  // namespace tirflat::schedule
