// Pads the rows of a flat shared buffer, so that WMMA can load them:
//
//   S = T.alloc_buffer((1152,), "float16", scope="shared")     S = T.alloc_buffer((1280,), ...)
//   S[i * 36 + k] = ...                                        S[i * 40 + k] = ...

#include "passes/utils/remap_buffers.h"
#include "passes/wmma/plan.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

Expr paddedIndex(Builder& build, Analyzer& facts, const Padding& padding, Expr index) {
  const int64_t pitch = padding.pitch;
  const auto* ramp = index->as<Ramp>();
  if (ramp && isLiteral(ramp->stride, 1) &&
      facts.provesLessEqual(facts.floorMod(facts.linear(ramp->base), pitch) + ramp->type.lanes, pitch)) {
    return build.ramp(paddedIndex(build, facts, padding, ramp->base), ramp->stride, ramp->type.lanes);
  }
  return facts.simplify(build.add(index, build.mul(build.floorDiv(index, pitch), padding.paddedPitch - pitch)));
}

const Allocate* allocationOf(const Outline& outline, const Buffer& buffer) {
  const NodeId allocation = outline.usesOf(buffer.data).allocation;
  return allocation == kNoNode ? nullptr : outline[allocation].stmt->as<Allocate>();
}

}  // namespace

bool canPad(const KernelView& kernel, const Buffer& buffer) {
  const Outline::Uses& uses = kernel.outline.usesOf(buffer.data);
  const Allocate* allocate = allocationOf(kernel.outline, buffer);
  const auto isAlike = [&](const Buffer& view) { return view.isFlat() && view.dtype == buffer.dtype; };
  if (!allocate || !allocate->contents.empty() || !isAlike(*allocate->buffer) || !uses.escapes.empty()) return false;
  for (const NodeId view : uses.views) {
    if (!isAlike(*kernel.outline[view].stmt->cast<Declare>().buffer)) return false;
  }
  return kernel.facts.constantValue(allocate->buffer->shape[0]).value_or(INT64_MAX) <=
         kernel.target.maxSharedBytes() * int64_t{8};
}

Stmt pad(const KernelView& kernel, std::span<const Padding> paddings) {
  Builder& build = kernel.build;
  BufferRemapper remapper(build, kernel.facts);
  for (const Padding& padding : paddings) {
    const Allocate& allocation = *allocationOf(kernel.outline, *padding.buffer);
    Buffer padded = *allocation.buffer;
    const int64_t size = *kernel.facts.constantValue(padded.shape[0]);
    padded.shape = build.list({build.index(ceilDiv(size, padding.pitch) * padding.paddedPitch)});
    remapper.remap(allocation, build.buffer(padded),
                   [&](Expr index, int) { return paddedIndex(build, kernel.facts, padding, index); });
  }
  return remapper.apply(only(kernel.outline[0].stmt))[0];
}

}  // namespace tirflat::wmma
