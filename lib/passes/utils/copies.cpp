#include "passes/utils/copies.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

/// Copies of shared memory start this far apart, so that each has the same alignment and banks.
constexpr int kBankRowBits = 1024;

}  // namespace

Copies::Copies(Builder& build, Body body) : Rewriter(build) {
  walkStmts(body, [&](Stmt s) {
    if (const auto* declare = s->as<Declare>()) views_.emplace(declare->buffer->data, declare->buffer);
    const Call* call = asCall(s);
    if (call && call->op == Intrinsic::FillFragment) {
      fragmentShapes_[FillFragment::of(*call).fragment.data] = FillFragment::of(*call).shape;
    } else if (call && (call->op == Intrinsic::LoadMatrixSync || call->op == Intrinsic::StoreMatrixSync)) {
      fragmentShapes_[MatrixTransfer::of(*call).fragment.data] = MatrixTransfer::of(*call).shape;
    }
  });
}

bool Copies::canMultiply(const Allocate& allocation) const {
  const Buffer& buffer = *allocation.buffer;
  if (!buffer.isFlat() || !allocation.contents.empty() || buffer.dtype.bits < 8) return false;
  if (buffer.scope().isFragment() && !fragmentShapes_.contains(buffer.data)) return false;
  const auto [first, last] = views_.equal_range(buffer.data);
  return std::all_of(first, last,
                     [&](const auto& view) { return view.second->isFlat() && view.second->dtype == buffer.dtype; });
}

const Allocate* Copies::multiply(const Allocate& allocation, Expr count, Expr chosen, Scope scope) {
  const Buffer& old = *allocation.buffer;
  Expr stride = old.shape[0];
  if (scope.kind == MemoryKind::Shared) {
    const int64_t row = std::max(1, kBankRowBits / old.dtype.totalBits());
    stride = build.mul(build.floorDiv(build.add(stride, row - 1), row), row);
  }
  Buffer storage = old;
  storage.data = build.pointer(old.data->name, old.data->pointee, scope);
  storage.shape = build.list<Expr>({build.mul(count, stride)});
  if (scope.isFragment()) {
    const MmaShape shape = fragmentShapes_.at(old.data);
    stride = build.floorDiv(stride, int64_t{shape.rows(scope.kind)} * shape.columns(scope.kind));
  }
  Allocate result = allocation;
  result.buffer = build.buffer(storage);
  result.condition = nullptr;
  result.asPointer = false;
  targets_[old.data] = {result.buffer, build.mul(chosen, stride)};
  return build.stmt(result);
}

const Copies::Target* Copies::targetOf(Expr pointer) const {
  const auto found = targets_.find(pointer->as<Var>());
  return found == targets_.end() ? nullptr : &found->second;
}

Expr Copies::shifted(const Target& target, Expr index) {
  index = apply(index);
  const auto* ramp = index->as<Ramp>();
  if (!ramp) return build.add(target.offset, index);
  const Expr base = build.add(target.offset, ramp->base);
  return build.ramp(base, build.convert(ramp->stride, base->type), index->type.lanes);
}

FragmentRef Copies::shifted(const FragmentRef& fragment) {
  const Target* target = targetOf(fragment.data);
  if (!target) return {fragment.data, apply(fragment.index)};
  return {target->storage->data, shifted(*target, fragment.index)};
}

OffsetPointer Copies::shifted(const OffsetPointer& pointer) {
  const Target* target = targetOf(pointer.base);
  if (!target) return {apply(pointer.base), apply(pointer.offset)};
  return {target->storage->data, shifted(*target, pointer.offset)};
}

Expr Copies::rewriteExpr(Expr e) {
  if (const auto* call = e->as<Call>()) return rewriteCall(*call);
  if (const Target* target = targetOf(e)) return build.addressOf(target->storage, {target->offset});
  const auto* load = e->as<Load>();
  const Target* target = load ? targetOf(load->buffer->data) : nullptr;
  return target ? build.load(target->storage, {shifted(*target, load->indices[0])}, apply(load->predicate))
                : descend(e);
}

Expr Copies::rewriteCall(const Call& call) {
  switch (call.op) {
    case Intrinsic::FillFragment: {
      const FillFragment fill = FillFragment::of(call);
      return FillFragment{shifted(fill.fragment), fill.shape, apply(fill.value)}.make(build);
    }
    case Intrinsic::LoadMatrixSync:
    case Intrinsic::StoreMatrixSync: {
      const auto [fragment, shape, pointer, stride, columnMajor] = MatrixTransfer::of(call);
      return MatrixTransfer{shifted(fragment), shape, apply(pointer), apply(stride), columnMajor}.make(build, call.op);
    }
    case Intrinsic::MmaSync:
    case Intrinsic::BmmaSync:
    case Intrinsic::AndBmmaSync: {
      const MmaSync mma = MmaSync::of(call);
      return MmaSync{shifted(mma.d), shifted(mma.a), shifted(mma.b), shifted(mma.c)}.make(build, call.op);
    }
    case Intrinsic::PtxLdmatrix: {
      LoadMatrices load = LoadMatrices::of(call);
      for (OffsetPointer* pointer : {&load.target, &load.source}) *pointer = shifted(*pointer);
      return load.make(build);
    }
    case Intrinsic::PtxMma: {
      PtxMma mma = PtxMma::of(call);
      for (OffsetPointer* pointer : {&mma.a, &mma.b, &mma.c}) *pointer = shifted(*pointer);
      return mma.make(build);
    }
    default: return descend(&call);
  }
}

void Copies::rewriteStmt(Stmt s, StmtList& out) {
  if (const auto* allocate = s->as<Allocate>(); allocate && targetOf(allocate->buffer->data)) return;
  if (const auto* declare = s->as<Declare>(); declare && targetOf(declare->buffer->data)) return;
  const auto* store = s->as<Store>();
  const Target* target = store ? targetOf(store->buffer->data) : nullptr;
  if (!target) return out.push_back(descend(s));
  out.push_back(build.store(target->storage, {shifted(*target, store->indices[0])}, apply(store->value),
                            apply(store->predicate)));
}

}  // namespace tirflat::schedule
