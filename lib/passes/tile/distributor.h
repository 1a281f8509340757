#pragma once

#include <unordered_map>
#include <vector>

#include "passes/tile/box.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/analysis/thread_layout.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/keys.h"
#include "tirflat/passes/figures.h"

namespace tirflat::tile {

/// Gives the elements of one kernel in the tile form to its threads.
///
/// A loop with a layout does not stay where it is. Its thread digits become parts of the thread's number, and the loops
/// over its register digits sink, with the guards within it, to the innermost statements. So all threads reach each
/// reduction together, with all their registers at once.
class Distributor final : private ScopedRewriter {
 public:
  /// `block` is the variable of the launch around the kernel.
  Distributor(Builder& build, Analyzer& outer, Diagnostics& diagnostics, const Var* block)
      : ScopedRewriter(build, outer), diagnostics_(diagnostics), block_(block) {}

  /// The launches of threads that replace the attribute.
  Stmt distribute(const Attr& kernel);
  /// What those need before the launch of blocks.
  StmtList onHost;

 private:
  /// A loop with a layout, or a let or a guard within one, that has yet to be put around statements.
  struct Sinking {
    Stmt stmt;
    ThreadLayout layout = {};
    /// Counts how often a loop that is longer than its layout has been through it. Null if it is not.
    Expr turn = nullptr;
    /// False in the `else` of a guard.
    bool holds = true;
  };
  /// A local buffer, with a copy for each value of the register digits around its allocation.
  struct Tile {
    const Buffer* registers;
    std::optional<ThreadLayout> layout;
    size_t outerDigits;
    int64_t copies;
  };
  /// A register digit of the statements at hand.
  struct Counter {
    const Var* var;
    ThreadLayout::Digit digit;
  };

  /// A ring's tile in shared memory. `versions` has `height` rows for each stage.
  struct Staged {
    const Buffer* versions;
    /// Of a panel.
    int64_t rows, width;
    int64_t height;
    Expr stage = nullptr;
  };
  struct Fill {
    Stmt nest;
    std::optional<Box> box;
    const Var* map = nullptr;
    /// Each of so many blocks loads a share of the box for all of them.
    int64_t blocks = 1;
  };
  struct Ring {
    int64_t stages;
    VarList tiles = {};
    std::vector<Fill> fills = {};
    Body uses;
    int64_t producers = 1, blocks = 1;
    /// The mbarriers. A ring that is filled only once has no `empty`.
    const Buffer *full = nullptr, *empty = nullptr;
    /// Of the role at hand: the stages that it has been through, modulo two rounds.
    const Load* count = nullptr;
  };
  /// Of a kernel with rings.
  struct Roles {
    Aliases& aliases;
    const Var *lane, *warp;
    /// Warps, and blocks.
    int64_t consumers, cluster;
    std::vector<std::pair<const Attr*, Ring>> rings = {};
    std::unordered_map<const Var*, Staged> staged = {};
    VarList written = {};
    StmtList memories = {}, initializations = {};
    bool loadsInBulk = false, storesInBulk = false;
  };

  // distribute.cpp
  void chooseAxes(const Attr& kernel);
  void spread(Body body, StmtList& out);
  void spread(Stmt s, Body before, StmtList& out);
  Body spreadBody(Body body);
  void hoist(Stmt definition, StmtList& out);
  const Tile& makeTile(const Allocate& allocate, StmtList& out);
  void enter(const For& loop, const ThreadLayout& layout, FunctionRef<void(StmtList&)> fill, StmtList& out);
  /// Runs `body` for each register. `inOrder` follows it vector by vector, and takes the lanes one at a time.
  void forEachRegister(Body body, StmtList& out, Body inOrder = {});
  Expr bind(const Sinking& outer);
  Expr leader() const;
  bool isInVector() const;
  Expr uniform(Expr e);
  Expr threadDigit(const ThreadLayout::Digit& digit);
  Expr registerOf(const Tile& tile, const Buffer& view, Exprs indices);
  void checkOwner(const Store& store) const;
  Expr rewriteExpr(Expr e) override;
  void rewriteStmt(Stmt s, StmtList& out) override;
  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override;

  // collectives.cpp
  void combine(const For& loop, const ThreadLayout& layout, Body before, StmtList& out);
  void reduce(const For& loop, const ThreadLayout& layout, Body guards, Reduction reduction, StmtList& out);
  void allReduce(const Reducer& reducer, std::span<const Load* const> parts, const ThreadLayout& layout, StmtList& out);
  void reduceInWarp(const Reducer& reducer, std::span<const Load* const> parts, const ThreadLayout& layout,
                    StmtList& out);
  void scan(const For& loop, const ThreadLayout& layout, Body guards, const Reduction& reduction, Body uses,
            StmtList& out);
  /// Gives what the threads before this one hold together, and adds what all of them hold to `carry`.
  Expr scanThreads(const Reducer& reducer, Expr own, int64_t threads, const Load* carry, StmtList& out);
  /// A scalar for each register. With a `value`, all start from it, whatever the guards say.
  const Load* makeCell(std::string_view name, DType type, Expr value, StmtList& out);

  // tile_mma.cpp
  struct MmaOperand;
  struct TileProduct;
  TileProduct parseProduct(const Attr& product, Family family);
  /// Null unless `element` is of a tile in registers that is laid out as the sums of `mma.sync` are.
  const Buffer* registersOf(const Load& element, int64_t warpRows, int64_t warpColumns) const;
  /// Appends the `wgmma`s as a group. Gives what keeps the compiler from moving their registers' other uses past it.
  Body startWgmmas(const Attr& product, StmtList& out);
  Stmt multiplyTiles(const Attr& product, bool isPipelined);
  Stmt loadFragments(const MmaOperand& operand, const Buffer* target, int64_t pieces);
  Stmt spreadPipelinedProduct(For loop);

  // roles.cpp
  Stmt specializeWarps(const Attr& kernel);
  void checkOrder(Body body);
  void planRings(Body body, bool repeats);
  void planRing(const Attr& attr, bool repeats);
  const Var* stageTile(const Buffer& tile, int64_t stages);
  const Buffer* allocateSwizzled(std::string_view name, DType type, int64_t rows);
  Fill planFill(Stmt s, const Ring& ring);
  const Var* makeMap(const Box& box, int64_t rows);
  Ring& ringOf(Stmt s);
  Expr stageOf(const Ring& ring, int64_t ahead);
  Expr enterStage(const Ring& ring, const Buffer* barriers, StmtList& out);
  Stmt advance(const Ring& ring);
  void produce(Body body, StmtList& out);
  For rolled(For loop);
  void fillStage(const Ring& ring, StmtList& out);
  Stmt release(const Ring& ring, Expr stage);
  void consume(Stmt s, StmtList& out);
  bool consumeOverlapped(const For& loop, StmtList& out);

  // bulk_store.cpp
  void storeInBulk(const Attr& attr, StmtList& out);

  Stmt call(Intrinsic op, ListArg<Expr> args = {}) { return build.evaluate(build.call(op, args)); }
  Stmt warpBarrier() { return call(Intrinsic::StorageSync, {build.string("warp")}); }
  /// After `lane == 0`, ptxas would put a loop around each TMA instruction.
  Stmt byOneLane(ListArg<Stmt> body) {
    return build.ifThen(build.fold(BinaryOp::NotEqual, build.call(Intrinsic::ElectSync, {}), int64_t{0}), body);
  }
  /// The address of a row of the panels of the stage at hand.
  Expr rowOf(const Staged& tile, Expr row) {
    return build.addressOf(tile.versions, {place(tile.stage, tile.height, row), build.index(0)});
  }
  Expr place(Expr high, int64_t scale, Expr low) { return build.add(build.mul(high, scale), low); }
  Stmt unrolled(const Var* var, int64_t extent, ListArg<Stmt> body) {
    return build.loop(var, build.index(extent), body, LoopKind::Unrolled);
  }

  Diagnostics& diagnostics_;
  const Var* block_;
  std::optional<Roles> roles_;
  bool inLoop_ = false;
  /// The `threadIdx` axes, x first, each with the digit of the thread's number that it counts.
  SmallVector<Counter> axes_;
  Expr thread_ = nullptr;
  int64_t threads_ = 0;
  std::vector<Sinking> sinking_;
  SmallVector<Counter> counters_;
  /// Holds for one of the threads that run the statements at hand alike. Null if no two do.
  Expr leader_ = nullptr;
  std::unordered_map<const Var*, Tile> tiles_;
  /// How much of `sinking_` stands around each allocation.
  std::unordered_map<const Var*, size_t> depths_;
};

bool hasRings(Body body);
/// For a kernel whose layouts have been checked.
void noteFigures(const Attr& kernel, Figures& figures);
/// `body` with the swizzles that its allocations ask for.
Body swizzled(Builder& build, Analyzer& analyzer, Body body);

}  // namespace tirflat::tile
