#include "interp/clues.h"

#include <algorithm>

#include "interp/number.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

const IntImm* integerIn(Expr e) {
  while (e->as<Cast>() || e->as<Broadcast>()) e = e->as<Cast>() ? e->cast<Cast>().operand : e->cast<Broadcast>().value;
  return e->as<IntImm>();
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
  const auto comparesWith = [&](Expr bound, Expr other) {
    const IntImm* literal = integerIn(bound);
    if (!literal) return;
    if (values.isData(other)) {
      integers.insert(literal->value);
    } else if (std::ranges::find(function.symbols, other) != function.symbols.end() ||
               std::ranges::find(function.params, other, &Param::var) != function.params.end()) {
      sizes.insert(literal->value);
    }
  };
  walkExprs(function.body, [&](Expr e) {
    const DType type = e->type.element();
    hasTruths |= type.isBool() && (e->as<Load>() || e->as<Cast>() || e->as<Var>());
    if (const auto* literal = e->as<FloatImm>()) {
      const Word word = fromReal(literal->value, type);
      if (literal->value != 0 && !isExtreme(word, type)) reals.insert(toReal(word, type));
    } else if (const auto* cast = e->as<Cast>(); cast && cast->operand->type.isFloat()) {
      isNonlinear |= !type.isFloat();
      if (type.isFloat() && fractionBits(type) < fractionBits(cast->operand->type))
        narrowings.insert(fractionBits(type));
    } else if (const auto* binary = e->as<Binary>()) {
      if (binary->op >= BinaryOp::Min && binary->op <= BinaryOp::GreaterEqual) {
        comparesWith(binary->left, binary->right);
        comparesWith(binary->right, binary->left);
      } else {
        computesIn(type);
        isNonlinear |= type.isFloat() && !isRingOperator(binary->op);
      }
    } else if (const auto* call = e->as<Call>()) {
      const bool isExternal = infoOf(call->op).family == Family::External;
      if (isExternal && std::ranges::count(callees, call->name) == 0) callees.push_back(call->name);
      if (isExternal || isLanewise(call->op)) isNonlinear = true, computesIn(type);
      if (infoOf(call->op).needs == Feature::Wmma || call->op == Intrinsic::PtxMma) computesIn(kFloat32);
      if (const auto* scope = call->op == Intrinsic::StorageSync ? call->args[0]->as<StringImm>() : nullptr) {
        hasSharedBarrier |= scope->value == "shared";
        hasDynamicSharedBarrier |= scope->value == "shared.dyn";
      }
    }
  });
}

}  // namespace tirflat::interp
