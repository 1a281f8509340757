#include "tirflat/ir/data_values.h"

#include <utility>

#include "tirflat/ir/walk.h"

namespace tirflat {

DataValues::DataValues(const Function& function) : function_(function) {
  const auto fromCaller = [&](const Var* var) { origins_[var] = Origin::Caller; };
  for (const Var* symbol : function.symbols) fromCaller(symbol);
  for (const Param& param : function.params) {
    if (param.var->type.isInteger()) fromCaller(param.var);
  }
  for (const Param& param : function.params) {
    if (!param.buffer) continue;
    forEachExpr(*param.buffer, [&](Expr e) { e->as<Var>() ? bindPosition(e->as<Var>()) : void(); });
  }
}

void DataValues::bindValue(const Var* var, Expr value) {
  const Origin origin = isData(value) ? Origin::Data : isConstant(value) ? Origin::Constant : Origin::Position;
  origins_[var] = origin;
}

bool DataValues::comesFromData(Expr e) {
  if (const auto* cast = e->as<Cast>(); cast && e->isPlain) return isData(cast->operand);
  if (const auto* binary = e->as<Binary>(); binary && e->isPlain) return isData(binary->left) || isData(binary->right);
  const auto isSource = [&](Expr part) {
    const auto* var = part->as<Var>();
    if (!var) return asCall(part, Intrinsic::Reinterpret) != nullptr;
    if (var->isSize && origins_.get(var) != Origin::Data) return false;
    if (origins_.get(var) <= Origin::Caller && !std::exchange(surveyed_, true)) survey();
    return origins_.get(var) != Origin::Position && origins_.get(var) != Origin::Constant;
  };
  return e->effect != Effect::Pure || (e->depth == 1 ? isSource(e) : findExpr(e, isSource) != nullptr);
}

bool DataValues::isConstant(Expr e) const {
  if (const auto* var = e->as<Var>()) return origins_.get(var) == Origin::Constant;
  // Sums lean to the left, so their last term settles most.
  if (const auto* binary = e->as<Binary>()) return isConstant(binary->right) && isConstant(binary->left);
  bool constant = e->effect == Effect::Pure;
  forEachOperand(e, [&](Expr operand) { constant = constant && isConstant(operand); });
  return constant;
}

void DataValues::survey() {
  std::vector<const Let*> lets;
  VarMap<Expr> values;
  std::vector<Expr> extents;
  const auto note = [&](Expr e) { extents.push_back(e); };
  for (const Param& param : function_.params) {
    if (param.buffer) forEachExpr(*param.buffer, note);
  }
  walkStmts(function_.body, [&](Stmt s) {
    if (const auto* loop = s->as<For>()) bindPosition(loop->var);
    if (s->as<For>() || s->as<Allocate>() || s->as<Declare>()) forEachExpr(s, note);
    if (const auto* let = s->as<Let>()) values[lets.emplace_back(let)->var] = let->value;
  });
  findSizes(std::move(extents), values);
  for (const Let* let : lets) {
    if (origins_.get(let->var) == Origin::Unknown) bindValue(let->var, let->value);
  }
}

void DataValues::findSizes(std::vector<Expr> extents, VarMap<Expr>& lets) {
  const auto note = [&](Expr e) { extents.push_back(e); };
  while (!extents.empty()) {
    const Expr e = extents.back();
    extents.pop_back();
    if (const auto* var = e->as<Var>()) {
      if (origins_.get(var) == Origin::Caller) bindPosition(var);
      if (lets.get(var)) note(std::exchange(lets[var], nullptr));
    } else if (const auto* binary = e->as<Binary>()) {
      // A remainder, a mask or a comparison is small however large its operands are.
      const bool keepsSize = binary->op <= BinaryOp::Max && binary->op != BinaryOp::Mod;
      if (keepsSize && binary->op != BinaryOp::FloorMod) forEachOperand(e, note);
    } else if (!e->as<Load>()) {
      forEachOperand(e, note);
    }
  }
}

}  // namespace tirflat
