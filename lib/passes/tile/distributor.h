#pragma once

#include <unordered_map>
#include <vector>

#include "tirflat/analysis/reduction.h"
#include "tirflat/analysis/thread_layout.h"
#include "tirflat/arith/scoped_rewriter.h"

namespace tirflat::tile {

/// Gives the elements of one kernel in the tile form to its threads.
///
/// A loop with a layout does not stay where it is. Its thread digits become parts of the thread's number, and the loops
/// over its register digits sink, with the guards within it, to the innermost statements. So all threads reach each
/// reduction together, with all their registers at once.
class Distributor final : private ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  /// The launches of threads that replace the attribute.
  Stmt distribute(const Attr& kernel);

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
  void scan(const For& loop, const ThreadLayout& layout, Body guards, const Reduction& reduction, Body uses,
            StmtList& out);
  /// Gives what the threads before this one hold together, and adds what all of them hold to `carry`.
  Expr scanThreads(const Reducer& reducer, Expr own, int64_t threads, const Load* carry, StmtList& out);
  /// A scalar for each register. With a `value`, all start from it, whatever the guards say.
  const Load* makeCell(std::string_view name, DType type, Expr value, StmtList& out);

  // tile_mma.cpp
  struct MmaOperand;
  Stmt multiplyTiles(const Attr& product, bool isPipelined);
  Stmt loadFragments(const MmaOperand& operand, const Buffer* target, int64_t pieces);
  Stmt spreadPipelinedProduct(For loop);

  Expr place(Expr high, int64_t scale, Expr low) { return build.add(build.mul(high, scale), low); }
  Stmt unrolled(const Var* var, int64_t extent, ListArg<Stmt> body) {
    return build.loop(var, build.index(extent), body, LoopKind::Unrolled);
  }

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

}  // namespace tirflat::tile
