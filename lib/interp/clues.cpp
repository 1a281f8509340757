#include "interp/clues.h"

#include <algorithm>
#include <unordered_set>

#include "interp/number.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

Expr withoutCasts(Expr e) {
  while (e->as<Cast>() || e->as<Broadcast>()) e = e->as<Cast>() ? e->cast<Cast>().operand : e->cast<Broadcast>().value;
  return e;
}

bool testsForSpecial(const Binary& node) {
  if (!node.left->type.isFloat() || (node.op != BinaryOp::Equal && node.op != BinaryOp::NotEqual)) return false;
  const auto isInfinite = [](Expr e) { return e->as<FloatImm>() && std::isinf(e->cast<FloatImm>().value); };
  return isInfinite(withoutCasts(node.left)) || isInfinite(withoutCasts(node.right)) || equal(node.left, node.right);
}

}  // namespace

Clues::Clues(const Program& program) {
  std::vector<std::string_view> callees;
  read(program.function, callees);
  for (size_t i = 0; i < callees.size(); ++i) {
    const auto callee = std::ranges::find(program.module, callees[i], &Function::name);
    if (callee == program.module.end()) continue;
    callsFunctions = true;
    read(*callee, callees);
  }
}

void Clues::read(const Function& function, std::vector<std::string_view>& callees) {
  DataValues values(function);
  stores |= findStmt<Store>(function.body) != nullptr;
  const auto computesIn = [&](DType type) {
    if (type.isFloat() && (arithmeticBits == 0 || fractionBits(type) < arithmeticBits))
      arithmeticBits = fractionBits(type);
  };
  // The sizes, and the lets that hold something of one.
  std::unordered_set<Expr> sized(function.symbols.begin(), function.symbols.end());
  const auto holdsSize = [&](Expr e) {
    return findExpr(e, [&](Expr part) { return sized.contains(part); }) != nullptr;
  };
  for (const Param& param : function.params) {
    sized.insert(param.var);
    for (Expr extent : param.buffer ? param.buffer->shape : Exprs()) {
      if (extent->as<IntImm>()) extents.insert(extent->cast<IntImm>().value);
    }
  }
  walkStmts(function.body, [&](Stmt s) {
    if (const auto* let = s->as<Let>(); let && holdsSize(let->value)) sized.insert(let->var);
  });
  const auto meets = [&](Expr bound, Expr other, bool compares) {
    bound = withoutCasts(bound);
    if (const auto* real = bound->as<FloatImm>(); real && compares && std::fabs(real->value) < 6e4)
      thresholds.insert(real->value);
    if (const auto* literal = bound->as<IntImm>()) {
      if (values.isData(other) ? compares : holdsSize(other))
        (values.isData(other) ? integers : sizes).insert(literal->value);
      if (compares && sized.contains(withoutCasts(other)) && !values.isData(other)) sizeBounds.insert(literal->value);
    }
  };
  walkExprs(function.body, [&](Expr e) {
    const DType type = e->type.element();
    if (type.isFloat()) leastBits = std::min(leastBits, fractionBits(type));
    hasTruths |= type.isBool() && (e->as<Load>() || e->as<Cast>() || e->as<Var>());
    if (const auto* literal = e->as<FloatImm>()) {
      const Word word = fromReal(literal->value, type);
      if (literal->value != 0 && !isExtreme(word, type)) reals.insert(toReal(word, type));
    } else if (const auto* cast = e->as<Cast>(); cast && cast->operand->type.isFloat()) {
      isNonlinear |= !type.isFloat();
      // After a function that rounds, the cast has nothing left to cut off.
      const auto* call = cast->operand->as<Call>();
      if (type.isInteger() && !(call && isRounding(call->op))) roundings.insert(Intrinsic::Trunc);
      if (type.isFloat() && fractionBits(type) < fractionBits(cast->operand->type))
        narrowings.insert(fractionBits(type));
    } else if (const auto* binary = e->as<Binary>()) {
      if (binary->op >= BinaryOp::Min && binary->op <= BinaryOp::GreaterEqual) {
        meets(binary->left, binary->right, true);
        meets(binary->right, binary->left, true);
        testsForSpecials |= testsForSpecial(*binary);
      } else {
        const bool divides = binary->op >= BinaryOp::Div && binary->op <= BinaryOp::FloorMod;
        if (divides) meets(binary->right, binary->left, false);
        hasSteps |= (divides || binary->op == BinaryOp::ShiftRight) && type.isInteger() && values.isData(e);
        hasTruths |= (binary->op == BinaryOp::BitAnd || binary->op == BinaryOp::BitOr) && values.isData(binary->left) &&
                     values.isData(binary->right);
        computesIn(type);
        isNonlinear |= type.isFloat() && !isRingOperator(binary->op);
      }
    } else if (const auto* call = e->as<Call>()) {
      testsForSpecials |=
          call->op == Intrinsic::IsFinite || call->op == Intrinsic::IsInf || call->op == Intrinsic::IsNan;
      if (isRounding(call->op)) roundings.insert(call->op);
      const bool isExternal = infoOf(call->op).family == Family::External;
      if (isExternal && std::ranges::count(callees, call->name) == 0) callees.push_back(call->name);
      if (isExternal || isLanewise(call->op)) isNonlinear = true, computesIn(type);
      if (infoOf(call->op).needs == Feature::Wmma || call->op == Intrinsic::PtxMma || call->op == Intrinsic::Wgmma)
        computesIn(kFloat32);
      if (const auto* scope = call->op == Intrinsic::StorageSync ? call->args[0]->as<StringImm>() : nullptr) {
        hasSharedBarrier |= scope->value == "shared";
        hasDynamicSharedBarrier |= scope->value == "shared.dyn";
      }
    }
  });
}

}  // namespace tirflat::interp
