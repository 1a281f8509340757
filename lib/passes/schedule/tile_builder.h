#pragma once

// Writes kernels in the tile form: a launch of blocks alone, whose loops and local buffers have layouts.

#include "passes/schedule/matmul.h"
#include "passes/schedule/tiling.h"

namespace tirflat::schedule {

/// One axis of a block's tile, and the loops of the source that it stands for.
struct Side {
  FusedLoops loops;
  /// Of those loops together.
  Expr size;
  int64_t tile;
  /// Of the tile in the whole.
  Expr origin = nullptr;
};

/// A matrix that is staged in shared memory.
struct Operand {
  /// Written for the loops of its sides.
  Expr value;
  const Side* outer;
  const Side* depth;
  OperandLayout layout;
  const Buffer* tile = nullptr;

  /// The first load in `value`.
  const Load& source() const;
};

/// The body of a nest over a tile, given the row and the column within it.
using ElementBody = FunctionRef<Body(Expr row, Expr column)>;

class TileBuilder {
 public:
  TileBuilder(Site site, int64_t threads)
      : build(site.build), analyzer(site.analyzer), aliases(site.aliases), threads(threads), scope_(site.analyzer) {}

  Side side(const FusedLoops& loops, int64_t tile) { return {loops, loops.extent(build, analyzer), tile}; }
  Expr ceilDiv(Expr size, Expr divisor) { return build.add(build.floorDiv(build.sub(size, 1), divisor), 1); }
  Expr tilesAlong(const Side& side) { return ceilDiv(side.size, build.index(side.tile)); }
  /// Null if that need not be asked. The sum cannot overflow, since a tile's size divides 2^31.
  Expr inside(const Side& side, Expr offset);
  /// Adds the values that the loops of `side` have at `offset` in its tile.
  void locate(const Side& side, Expr offset, SmallVector<Replacement>& values) {
    side.loops.unfuse(build, build.add(side.origin, offset), values);
  }

  /// Starts a kernel of so many blocks, and gives the number of one.
  const Var* startKernel(Expr blocks, std::string_view name = "block");
  /// Starts a kernel with a block for each multiprocessor, and gives the number of one of the tiles that it takes.
  /// `tiles` is a multiple of `cluster`.
  const Var* startPersistentKernel(Expr tiles, int cluster, StmtList& host);
  Stmt finishKernel(ListArg<Stmt> body);
  /// A let for `value`, unless that is a literal.
  Expr define(std::string_view name, Expr value, StmtList& out);
  /// The same for a place along a side or a batch. With rings it is an int32, whose limits a box can see.
  Expr definePlace(std::string_view name, Expr value, StmtList& out);

  /// A parallel loop, or with `LoopKind::Serial` a reduction or a scan.
  Stmt spread(const Var* var, Expr extent, const ThreadLayout& layout, ListArg<Stmt> body,
              LoopKind kind = LoopKind::Parallel);
  /// Two parallel loops over all of a tile.
  Stmt spread(const MatrixLayout& layout, ElementBody body);
  /// Runs `body`, which is written for the loops of the sides and of `batch`, on each element of the tile that exists.
  Stmt forEachElement(const MatrixLayout& layout, const Side& rows, const Side& columns, ElementBody body);
  /// `body` under `condition`, which may be null.
  Body guarded(Expr condition, ListArg<Stmt> body);
  const Buffer* allocate(std::string_view name, DType type, ListArg<Expr> shape, const ThreadLayout& layout,
                         StmtList& out);
  const Buffer* allocate(std::string_view name, DType type, const MatrixLayout& layout, StmtList& out);

  /// Swizzled, or with rows that are longer by `padding` elements.
  void allocateShared(Operand& operand, StmtList& out, std::optional<int> padding = std::nullopt);
  /// Fills the operand's tile, with zeros past the edges. A thread makes no more than `unrolled` pieces without a loop.
  Stmt copy(const Operand& operand, int64_t unrolled = kMostUnrolledCopies) { return fill(operand, unrolled, nullptr); }
  /// The same in two steps, if the operand is computed from what it loads: one fetches that into registers, and the
  /// other converts it. Appends both, or else the one copy, and gives their number.
  int fetchAndConvert(const Operand& operand, StmtList& out);
  /// A ring of the operands' tiles, around what `uses` gives. With `sharesLast`, a cluster loads the last together.
  Stmt ring(int stages, ListArg<Operand*> operands, FunctionRef<Body()> uses, bool sharesLast = false);
  /// Marks the nests that store a block's results.
  Stmt results(Stmt nest, ListArg<Stmt> others = {});
  const Load* read(const Operand& operand, Expr outer, Expr depth);
  /// Adds the product of two tiles to `sums`, `step` of its depth at a time.
  Stmt multiply(const Buffer* sums, const MatrixLayout& layout, const Operand& a, const Operand& b, MmaKind mma,
                int step);
  /// The end of `matmul` for one element, whose sum is `value`.
  Body finish(const Matmul& matmul, Expr value);

  /// The addresses and guards of more copies than this would not stay in registers.
  static constexpr int64_t kMostUnrolledCopies = 16;

  Builder& build;
  Analyzer& analyzer;
  Aliases& aliases;
  int64_t threads;
  /// The kernel has rings. Its nests then name each edge of an array, even one that no tile passes, for TMA's sake.
  bool hasRings = false;
  /// The values of the source's loops that are fixed for a block.
  SmallVector<Replacement> batch;

 private:
  Stmt fill(const Operand& operand, int64_t unrolled, StmtList* fetch);

  const Analyzer::Scope scope_;
  const Var* block_ = nullptr;
  Expr blocks_ = nullptr;
  /// Of a persistent kernel.
  const Var* tile_ = nullptr;
  Expr tiles_ = nullptr;
  int cluster_ = 1;
};

/// The least power of two from `least` to `most` that covers `size`, or `most` for a symbolic size.
int fittedPower(std::optional<int64_t> size, int least, int most);

}  // namespace tirflat::schedule
