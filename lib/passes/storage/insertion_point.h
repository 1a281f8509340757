#pragma once

#include "tirflat/analysis/layout.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat {

/// The place in the rewritten program just before a statement. What that statement needs is appended here:
/// lets that fix values once, and asserts for what cannot be proved.
class InsertionPoint {
 public:
  /// `out` is null where no statement can go. What needs one is then refused.
  InsertionPoint(Rewriter& rewriter, Analyzer& analyzer, Builder& build, StmtList* out)
      : analyzer(analyzer), build(build), rewriter_(rewriter), out_(out) {}

  /// `e`, rewritten. If it reads memory it is bound to a variable, so that a later store cannot change it.
  Linear value(Expr e, std::string_view name);
  Linear fix(const Linear& sum, DType type, std::string_view name);
  std::vector<Window> windows(std::span<const Range> ranges, std::string_view name);
  void append(Stmt s, std::string_view purpose);

  // Each proves its condition, or refuses the input if it is never true, or asserts it.
  // `claim` says what must hold, and is called only if there is no proof.
  using Claim = FunctionRef<std::string()>;
  void requireLessEqual(const Linear& a, const Linear& b, Claim claim);
  void requireEqual(const Linear& a, const Linear& b, Claim claim);
  void requireMultiple(const Linear& a, int64_t factor, Claim claim);

  /// In int32 if every step provably fits, and otherwise in int64.
  Expr narrowest(const Linear& sum);
  std::string describe(const Linear& sum);

  Analyzer& analyzer;
  Builder& build;

 private:
  Expr bind(Expr value, std::string_view name);
  void require(BinaryOp op, const Linear& a, const Linear& b, Claim claim);

  Rewriter& rewriter_;
  StmtList* out_;
};

}  // namespace tirflat
