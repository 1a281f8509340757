#include "passes/utils/copies.h"

#include <algorithm>
#include <numeric>

#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

Copies::Copies(Builder& build, Body body) : BufferRemapper(build) {
  const auto note = [&](const auto& use) {
    const MemoryKind kind = use.fragment.data->scope.kind;
    fragmentSizes_[use.fragment.data] = int64_t{use.shape.rows(kind)} * use.shape.columns(kind);
  };
  walkStmts(body, [&](Stmt s) {
    if (const auto* declare = s->as<Declare>()) views_.emplace(declare->buffer->data, declare->buffer);
    const Intrinsic op = asCall(s) ? asCall(s)->op : Intrinsic::Opaque;
    if (op == Intrinsic::FillFragment) note(FillFragment::of(*asCall(s)));
    if (op == Intrinsic::LoadMatrixSync || op == Intrinsic::StoreMatrixSync) note(MatrixTransfer::of(*asCall(s)));
  });
}

bool Copies::canMultiply(const Allocate& allocation) const {
  const Buffer& buffer = *allocation.buffer;
  if (!buffer.isFlat() || !allocation.contents.empty()) return false;
  if (buffer.scope().isFragment() && !fragmentSizes_.contains(buffer.data)) return false;
  const Expr bits = build.mul(build.convert(buffer.shape[0], kInt64), buffer.dtype.totalBits());
  const auto fits = [&](int unitBits) {
    return buffer.dtype.totalBits() % unitBits == 0 || isLiteral(build.floorMod(bits, unitBits), 0);
  };
  const auto [first, last] = views_.equal_range(buffer.data);
  return std::all_of(first, last,
                     [&](const auto& view) { return view.second->isFlat() && fits(view.second->dtype.totalBits()); });
}

const Allocate* Copies::multiply(const Allocate& allocation, Expr count, Expr chosen, Scope scope) {
  const Buffer& old = *allocation.buffer;
  const int bits = old.dtype.totalBits();
  // Shared copies all get the same alignment and banks, and no two global ones share a byte.
  const int boundary = scope.kind == MemoryKind::Shared ? 1024 : scope.kind == MemoryKind::Global ? 8 : 1;
  const int64_t run = boundary / std::gcd(boundary, bits);
  const Expr stride = build.mul(build.floorDiv(build.add(old.shape[0], run - 1), run), run);
  Buffer storage = old;
  storage.data = build.pointer(old.data->name, old.data->pointee, scope);
  storage.shape = build.list<Expr>({build.mul(count, stride)});
  const auto shift = [=, this](Expr index, int unitBits) -> Expr {
    const Expr units = unitBits == bits ? stride
                       : unitBits == 0  ? build.floorDiv(stride, fragmentSizes_.at(old.data))
                                        : build.floorDiv(build.mul(stride, bits), unitBits);
    const Expr start = build.mul(apply(chosen), units);
    const auto* ramp = index->as<Ramp>();
    if (!ramp) return build.add(start, index);
    const Expr base = build.add(start, ramp->base);
    return build.ramp(base, build.convert(ramp->stride, base->type), index->type.lanes);
  };
  return remap(allocation, build.buffer(storage), shift, /*hoists=*/true);
}

}  // namespace tirflat
