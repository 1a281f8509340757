#pragma once

#include "tirflat/ir/function.h"
#include "tirflat/ir/id_map.h"

namespace tirflat {

/// Tells data, whose int32 and int64 arithmetic wraps, from positions, whose arithmetic must not overflow.
/// A position is computed from literals, loop variables and sizes alone. A size is a value from the caller that shapes
/// a buffer or bounds a loop. All else is data: what is loaded or reinterpreted, the other parameters, and whatever
/// they go into.
class DataValues {
 public:
  explicit DataValues(const Function& function);

  /// `var` counts a loop.
  void bindPosition(const Var* var) { origins_[var] = Origin::Position; }
  void bindValue(const Var* var, Expr value);
  bool isData(Expr e) {
    return !e->as<IntImm>() && !(e->as<Var>() && origins_.get(e->as<Var>()) == Origin::Position) && comesFromData(e);
  }
  /// Whether `e` is computed from literals alone, through lets too. That wraps, and gives a position.
  bool isConstant(Expr e) const;

 private:
  enum class Origin : uint8_t { Unknown, Caller, Constant, Position, Data };

  bool comesFromData(Expr e);
  /// Settles the variables that nobody has bound.
  void survey();
  void findSizes(std::vector<Expr> extents, VarMap<Expr>& lets);

  const Function& function_;
  VarMap<Origin> origins_;
  bool surveyed_ = false;
};

/// The operators that may overflow, and whose low bits depend only on those of their operands.
constexpr bool isRingOperator(BinaryOp op) { return op == BinaryOp::Add || op == BinaryOp::Sub || op == BinaryOp::Mul; }

}  // namespace tirflat
