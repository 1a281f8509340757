#pragma once

#include <algorithm>
#include <utility>

#include "tirflat/analysis/aliases.h"
#include "tirflat/arith/scoped_rewriter.h"

namespace tirflat::loops {

class VectorSplitter final : public ScopedRewriter {
 public:
  explicit VectorSplitter(Builder& build) : ScopedRewriter(build), aliases_(build) {}

 private:
  static constexpr int kRegisterBits = 32;
  static constexpr int kWidestBytes = 16;

  /// A vector as consecutive pieces, each a scalar or a vector that the target has.
  struct Pieces {
    std::vector<Expr> values;
    /// The first lane of each.
    std::vector<int> starts;
    int lanes = 0;

    void add(Expr value) {
      values.push_back(value);
      starts.push_back(std::exchange(lanes, lanes + value->type.lanes));
    }
    size_t pieceAt(int lane) const { return std::upper_bound(starts.begin(), starts.end(), lane) - starts.begin() - 1; }
  };

  /// A flat access as the position of each of its lanes, in a buffer of scalars.
  struct LanePlaces {
    const Buffer* buffer;
    std::vector<Expr> positions;
    std::vector<Linear> sums;
  };

  /// The statement at hand: the list that it goes to, and the views of vector buffers that are declared for it there.
  struct Statement {
    StmtList& out;
    std::vector<std::pair<const Buffer*, const Buffer*>> views;
  };

  // split_vectors.cpp: statements, memory and pieces.
  void rewriteStmt(Stmt s, StmtList& out) override;
  Expr rewriteExpr(Expr e) override;
  void splitStore(const Store& store, StmtList& out);
  /// Whether a lane of a vector store may read what another lane writes.
  bool readsAnotherLane(const Store& store);
  Pieces splitLoad(const Load& load);
  const Buffer* scalarViewOf(const Buffer* buffer);
  LanePlaces placesOf(const Buffer* buffer, Expr index);
  /// How many lanes from `first` on one instruction can reach: they are adjacent, and aligned to their joint size.
  int runAt(const LanePlaces& access, int first, int most);
  Expr indexOf(Expr position, int count);
  /// A variable with the value, so that it can be used more than once.
  Expr bind(Expr value, std::string_view name = {});
  Pieces bindAll(Pieces pieces, std::string_view name = {});
  /// The `count` lanes from `first` on, as one value.
  Expr take(Pieces& pieces, int first, int count);

  // split_values.cpp: each kind of expression.
  Pieces split(Expr e);
  Pieces splitNode(Expr e);
  /// A scalar that every lane uses. Integer arithmetic stays in place, where the analyzer can see it.
  Expr shared(Expr scalar, Effect harmless);
  Pieces splitLanewise(Expr e);
  Expr withOperands(Expr e, Exprs operands);
  Pieces splitShuffle(const Shuffle& shuffle);
  /// What a branch binds is guarded by its condition.
  Pieces splitChoice(Expr original, Expr ifTrue, Expr ifFalse);
  Pieces splitCall(const Call& call);
  Expr lanesOf(Exprs vectors, int first, int count);
  Pieces keepWhole(const Call& call);
  Pieces expandDotProduct(const Call& call);
  /// A reinterpretation that changes the number of lanes, by shifts. The low bits come first.
  Pieces regroupBits(const Call& call);

  Aliases aliases_;
  std::unordered_map<const Var*, Pieces> vectorLets_;
  Statement* statement_ = nullptr;
  /// Where new lets go.
  StmtList* bindings_ = nullptr;
  /// What must hold for the expression at hand to be evaluated. Null for nothing.
  Expr guard_ = nullptr;

  bool inKernel_ = false;
};

}  // namespace tirflat::loops
