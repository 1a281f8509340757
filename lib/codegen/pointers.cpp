#include "codegen/pointers.h"

#include <algorithm>

#include "codegen/prelude.h"
#include "tirflat/ir/walk.h"

namespace tirflat::codegen {
namespace {

/// What CUDA's guide asks of the pointer that a fragment is loaded from.
constexpr int kFragmentAlignment = 32;

/// Whether the call only reads through, or only passes on, this pointer argument.
bool leavesUnchanged(const Call& call, Expr argument) {
  switch (call.op) {
    case Intrinsic::LoadMatrixSync: return argument == MatrixTransfer::of(call).pointer;
    case Intrinsic::PtxCpAsync: return argument != AsyncCopy::of(call).target.base;
    case Intrinsic::PtxLdmatrix: return argument != LoadMatrices::of(call).target.base;
    case Intrinsic::AddressOf:
    case Intrinsic::AddByteOffset:
    case Intrinsic::IsNullPointer:
    case Intrinsic::Disjoint:
    case Intrinsic::Prefetch: return true;
    default: return false;
  }
}

}  // namespace

Pointers::Pointers(const Function& function, bool copiesPunned) : copiesPunned_(copiesPunned) {
  for (const Param& param : function.params) {
    facts_[param.var].element = storageOf(param.var->pointee);
    facts_[param.buffer ? param.buffer->data : param.var].isParameter = true;
    if (!param.buffer) continue;
    facts_[param.buffer->data].element = storageOf(param.buffer->dtype);
    if (param.var != param.buffer->data) facts_[param.var] = {param.buffer->data, storageOf(param.buffer->dtype)};
  }
  walkStmts(function.body, [&](Stmt s) { noteDefinition(s); });
  walkStmts(function.body, [&](Stmt s) {
    if (const auto* store = s->as<Store>()) noteAccess(*store->buffer, store->value->type);
  });
  walkExprs(function.body, [&](Expr e) {
    if (const auto* load = e->as<Load>()) noteAccess(*load->buffer, e->type);
    if (const auto* call = e->as<Call>()) noteCall(*call);
  });
}

const Var* Pointers::rootOf(const Var* pointer) const {
  const Var* root = facts_.get(pointer).root;
  return root ? root : pointer;
}

bool Pointers::isPunned(const Var* pointer, DType accessed) const {
  return accessed.bits > 8 && (storageOf(accessed) != elementOf(rootOf(pointer)) || hasUnknownOrigin(pointer));
}

void Pointers::noteDefinition(Stmt s) {
  if (const auto* allocate = s->as<Allocate>()) {
    // CUDA's 16-bit floats have no constant constructors, so constant data holds their bits.
    const DType type = allocate->buffer->dtype;
    facts_[allocate->buffer->data].isConstantData = !allocate->contents.empty();
    facts_[allocate->buffer->data].element =
        isHalf(type) && !allocate->contents.empty() ? DType::UInt(16) : storageOf(type);
  } else if (const auto* declare = s->as<Declare>()) {
    DType& element = facts_[declare->buffer->data].element;
    if (element.isVoid()) element = storageOf(declare->buffer->dtype);
  } else if (const auto* let = s->as<Let>(); let && let->var->type.isHandle()) {
    const Var* base = baseOf(let->value);
    const Facts facts{
        .root = base ? rootOf(base) : nullptr, .element = storageOf(let->var->pointee), .unknownOrigin = !base};
    facts_[let->var] = facts;
  }
}

void Pointers::noteAccess(const Buffer& buffer, DType type) {
  if (!copiesPunned_ || !isPunned(buffer.data, type)) requireAlignment(buffer.data, type.totalBits() / 8);
}

void Pointers::requireAlignment(const Var* pointer, int bytes) {
  if (!pointer) return;
  int& alignment = facts_[rootOf(pointer)].alignment;
  alignment = std::max(alignment, bytes & -bytes);
}

void Pointers::noteCall(const Call& call) {
  switch (call.op) {
    case Intrinsic::FillFragment: {
      const FillFragment fill = FillFragment::of(call);
      return noteFragment(fill.fragment.data, {fill.shape}, call.loc);
    }
    case Intrinsic::LoadMatrixSync:
    case Intrinsic::StoreMatrixSync: {
      const MatrixTransfer transfer = MatrixTransfer::of(call);
      FragmentType type{transfer.shape};
      if (transfer.fragment.data->scope.kind != MemoryKind::Accumulator) type.columnMajor = transfer.columnMajor;
      requireAlignment(baseOf(transfer.pointer), kFragmentAlignment);
      return noteFragment(transfer.fragment.data, type, call.loc);
    }
    case Intrinsic::MmaSync:
    case Intrinsic::BmmaSync:
    case Intrinsic::AndBmmaSync: {
      // An accumulator that only products write takes its shape from their operands.
      const MmaSync mma = MmaSync::of(call);
      const MmaShape shape = fragmentOf(mma.a.data).shape;
      if (shape.m == 0) return;
      for (const FragmentRef& other : {mma.b, mma.c, mma.d}) noteFragment(other.data, {shape}, call.loc);
      return;
    }
    case Intrinsic::AtomicAdd: return requireAlignment(baseOf(call.args[0]), call.args[1]->type.totalBits() / 8);
    case Intrinsic::PtxCpAsync: {
      const AsyncCopy copy = AsyncCopy::of(call);
      requireAlignment(baseOf(copy.source.base), copy.bytes);
      return requireAlignment(baseOf(copy.target.base), copy.bytes);
    }
    case Intrinsic::PtxLdmatrix: {
      const LoadMatrices load = LoadMatrices::of(call);
      requireAlignment(baseOf(load.source.base), 16);
      return requireAlignment(baseOf(load.target.base), 4);
    }
    case Intrinsic::PtxMma: {
      const PtxMma mma = PtxMma::of(call);
      for (const OffsetPointer& operand : {mma.a, mma.b, mma.c}) requireAlignment(baseOf(operand.base), 4);
      return;
    }
    default: return;
  }
}

void Pointers::noteFragment(const Var* data, FragmentType type, SourceLoc loc) {
  FragmentType& known = facts_[data].fragment;
  if (known.shape.m != 0 && known.shape != type.shape) {
    fail(loc, "the fragment '", data->name, "' is used as both ", known.shape, " and ", type.shape,
         "; give each shape a buffer of its own");
  }
  if (known.columnMajor && type.columnMajor && known.columnMajor != type.columnMajor) {
    fail(loc, "the fragment '", data->name,
         "' is loaded both row_major and col_major; give each layout a buffer of its own");
  }
  known = {type.shape, type.columnMajor ? type.columnMajor : known.columnMajor};
}

VarSet Pointers::writtenIn(Body body) const {
  VarSet written;
  const auto escapes = [&](Expr pointer) {
    if (!pointer->type.isHandle()) return;
    if (const Var* base = baseOf(pointer)) return void(written.insert(rootOf(base)));
    walk(pointer, [&](Expr e) {
      if (const Var* base = e->type.isHandle() ? baseOf(e) : nullptr) written.insert(rootOf(base));
    });
  };
  walkStmts(body, [&](Stmt s) {
    if (const auto* store = s->as<Store>()) {
      written.insert(rootOf(store->buffer->data));
      escapes(store->value);
    } else if (const auto* let = s->as<Let>()) {
      if (let->var->type.isHandle() && !baseOf(let->value)) escapes(let->value);
    } else if (const auto* jump = s->as<Jump>(); jump && jump->value) {
      escapes(jump->value);
    }
  });
  walkExprs(body, [&](Expr e) {
    if (const auto* let = e->as<LetIn>()) escapes(let->value);
    const auto* call = e->as<Call>();
    if (!call) return;
    for (const Expr argument : call->args) {
      if (argument->type.isHandle() && !leavesUnchanged(*call, argument)) escapes(argument);
    }
  });
  return written;
}

}  // namespace tirflat::codegen
