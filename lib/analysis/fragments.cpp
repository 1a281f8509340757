#include "tirflat/analysis/fragments.h"

#include "tirflat/ir/walk.h"

namespace tirflat {

VarMap<FragmentType> inferFragments(Body body) {
  VarMap<FragmentType> types;
  walkStmts(body, [&](Stmt s) {
    const Call* call = asCall(s);
    if (!call || !isWmma(call->op)) return;
    const auto note = [&](const Var* data, FragmentType type) {
      FragmentType& known = types[data];
      if (known.shape.m != 0 && known.shape != type.shape) {
        fail(call->loc, "the fragment '", data->name, "' is used as both ", known.shape, " and ", type.shape,
             "; give each shape a buffer of its own");
      }
      if (known.columnMajor && type.columnMajor && known.columnMajor != type.columnMajor) {
        fail(call->loc, "the fragment '", data->name,
             "' is loaded both row_major and col_major; give each layout a buffer of its own");
      }
      known = {type.shape, type.columnMajor ? type.columnMajor : known.columnMajor};
    };
    if (call->op == Intrinsic::FillFragment) {
      const FillFragment fill = FillFragment::of(*call);
      note(fill.fragment.data, {fill.shape});
    } else if (call->op == Intrinsic::LoadMatrixSync || call->op == Intrinsic::StoreMatrixSync) {
      const MatrixTransfer transfer = MatrixTransfer::of(*call);
      const Var* data = transfer.fragment.data;
      const bool isAccumulator = data->scope.kind == MemoryKind::Accumulator;
      note(data, {transfer.shape, isAccumulator ? std::nullopt : std::optional(transfer.columnMajor)});
    } else if (const MmaSync mma = MmaSync::of(*call); types.get(mma.a.data).shape.m != 0) {
      // An accumulator that only matmuls write takes its shape from their operands.
      for (const FragmentRef& other : {mma.b, mma.c, mma.d}) note(other.data, {types.get(mma.a.data).shape});
    }
  });
  return types;
}

}  // namespace tirflat
