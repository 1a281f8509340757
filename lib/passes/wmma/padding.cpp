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

}  // namespace

Stmt pad(const KernelView& kernel, const Padding& padding) {
  const Outline& outline = kernel.outline;
  const Buffer& buffer = *padding.buffer;
  const Allocate* allocation = nullptr;
  for (NodeId id = 0; id < outline.size(); ++id) {
    const auto* allocate = outline[id].stmt->as<Allocate>();
    const auto* declare = outline[id].stmt->as<Declare>();
    const Buffer* view = allocate ? allocate->buffer : declare ? declare->buffer : nullptr;
    if (!view || view->data != buffer.data) continue;
    if (!view->isFlat() || view->dtype != buffer.dtype || (allocate && !allocate->contents.empty())) return nullptr;
    if (allocate) allocation = allocate;
  }
  for (const Outline::Access& access : outline.accesses()) {
    if (access.data == buffer.data && access.escapes) return nullptr;
  }
  const auto size = allocation ? kernel.facts.constantValue(allocation->buffer->shape[0]) : std::nullopt;
  if (!size || *size > kernel.target.maxSharedBytes() * int64_t{8}) return nullptr;

  Builder& build = kernel.build;
  Buffer padded = *allocation->buffer;
  padded.shape = build.list({build.index(ceilDiv(*size, padding.pitch) * padding.paddedPitch)});
  BufferRemapper remapper(build, kernel.facts);
  remapper.remap(*allocation, build.buffer(padded),
                 [&](Expr index, int) { return paddedIndex(build, kernel.facts, padding, index); });
  return remapper.apply(only(outline[0].stmt))[0];
}

}  // namespace tirflat::wmma
