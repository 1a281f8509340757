#include "passes/blocks/pointer_use.h"

#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat {
namespace {

/// `ordinal` counts the call's pointer arguments.
PointerUse useOf(const Call& call, Expr pointer, int ordinal) {
  switch (call.op) {
    case Intrinsic::FillFragment:
    case Intrinsic::LoadMatrixSync:
    case Intrinsic::MmaSync:
    case Intrinsic::BmmaSync:
    case Intrinsic::AndBmmaSync:
    case Intrinsic::PtxCpAsync:
    case Intrinsic::PtxLdmatrix:
    case Intrinsic::MmaFill:
    case Intrinsic::MmaStore: return {pointer, ordinal != 0, ordinal == 0};
    case Intrinsic::StoreMatrixSync: return {pointer, ordinal == 0, ordinal != 0};
    case Intrinsic::PtxMma: return {pointer, true, ordinal == 2};
    case Intrinsic::Prefetch:
    case Intrinsic::Disjoint:
    case Intrinsic::IsNullPointer: return {pointer, false, false};
    case Intrinsic::AtomicAdd: return {pointer, true, true};
    default: break;
  }
  const Call* access = asCall(pointer, Intrinsic::AccessPointer);
  const int64_t mask = access ? literalValue(AccessPointer::of(*access).mask).value_or(3) : 3;
  return {pointer, (mask & 1) != 0, (mask & 2) != 0 && call.op != Intrinsic::CallPureExtern};
}

}  // namespace

void forEachPointerUse(const Call& call, FunctionRef<void(const PointerUse&)> visit) {
  for (const bool reads : {true, false}) {
    int ordinal = 0;
    for (const Expr arg : call.args) {
      if (!arg->type.isHandle() || arg->as<StringImm>()) continue;
      const PointerUse use = useOf(call, arg, ordinal++);
      if (use.reads == reads) visit(use);
    }
  }
}

}  // namespace tirflat
