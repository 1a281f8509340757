#include "passes/utils/multi_buffering.h"

#include <algorithm>
#include <numeric>

#include "tirflat/ir/walk.h"

namespace tirflat {

MultiBuffering::MultiBuffering(Builder& build, Body body) : BufferRemapper(build), fragments_(inferFragments(body)) {
  walkStmts(body, [&](Stmt s) {
    if (const auto* declare = s->as<Declare>()) views_.emplace(declare->buffer->data, declare->buffer);
  });
}

bool MultiBuffering::canHaveVersions(const Allocate& allocation) const {
  const Buffer& buffer = *allocation.buffer;
  if (!buffer.isFlat() || !allocation.contents.empty()) return false;
  const Expr bits = build.mul(build.convert(buffer.shape[0], kInt64), buffer.dtype.totalBits());
  const auto fits = [&](int unitBits) {
    return buffer.dtype.totalBits() % unitBits == 0 || isLiteral(build.floorMod(bits, unitBits), 0);
  };
  const auto [first, last] = views_.equal_range(buffer.data);
  return std::all_of(first, last,
                     [&](const auto& view) { return view.second->isFlat() && fits(view.second->dtype.totalBits()); });
}

const Allocate* MultiBuffering::makeVersions(const Allocate& allocation, Expr count, Expr chosen, Scope scope) {
  const Buffer& old = *allocation.buffer;
  const int bits = old.dtype.totalBits();
  // Shared versions all get the same alignment and banks, and no two global ones share a byte.
  const int boundary = scope.kind == MemoryKind::Shared ? 1024 : scope.kind == MemoryKind::Global ? 8 : 1;
  const int64_t run = boundary / std::gcd(boundary, bits);
  const Expr stride = build.mul(build.floorDiv(build.add(old.shape[0], run - 1), run), run);
  const Interval length =
      Interval::point(literalValue(count).value_or(0)) * Interval::point(literalValue(stride).value_or(0));
  if (!length.fits(stride->type)) {
    fail(old.loc, "the ", *literalValue(count), " versions of '", old.name, "' have more elements than ", stride->type,
         " can count; make it smaller");
  }
  Buffer storage = old;
  if (scope != old.scope()) storage.data = build.pointer(old.data->name, old.data->pointee, scope);
  storage.shape = build.list<Expr>({build.mul(count, stride)});
  const MmaShape shape = fragments_.get(old.data).shape;
  const auto shift = [=, this](Expr index, int unitBits) -> Expr {
    const Expr units = unitBits == bits ? stride
                       : unitBits == 0
                           ? build.floorDiv(stride, int64_t{shape.rows(scope.kind)} * shape.columns(scope.kind))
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
