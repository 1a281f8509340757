// Pads the rows of a flat shared buffer, so that WMMA can load them:
//
//   S = T.alloc_buffer((1152,), "float16", scope="shared")     S = T.alloc_buffer((1280,), ...)
//   S[i * 36 + k] = ...                                        S[i * 40 + k] = ...

#include <algorithm>

#include "passes/utils/remap_buffers.h"
#include "passes/wmma/plan.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

Expr paddedIndex(Builder& build, Analyzer& analyzer, const Padding& padding, Expr index) {
  const int64_t pitch = padding.pitch;
  const auto* ramp = index->as<Ramp>();
  if (ramp && isLiteral(ramp->stride, 1) &&
      analyzer.provesLessEqual(analyzer.floorMod(analyzer.linear(ramp->base), pitch) + ramp->type.lanes, pitch)) {
    return build.ramp(paddedIndex(build, analyzer, padding, ramp->base), ramp->stride, ramp->type.lanes);
  }
  return analyzer.simplify(build.add(index, build.mul(build.floorDiv(index, pitch), padding.paddedPitch - pitch)));
}

}  // namespace

bool canPad(const KernelView& kernel, const Buffer& buffer) {
  const Outline::Definitions& names = kernel.outline.definitionsOf(buffer.data);
  const Allocate* allocate = kernel.aliases.allocationOf(buffer.data);
  const auto isAlike = [&](const Buffer& view) { return view.isFlat() && view.dtype == buffer.dtype; };
  const auto declaresAlike = [&](NodeId view) { return isAlike(*definedBuffer(kernel.outline[view].stmt)); };
  return names.allocation != kNoNode && allocate->contents.empty() && isAlike(*allocate->buffer) &&
         names.pointer == kNoNode && std::ranges::all_of(names.views, declaresAlike) &&
         std::ranges::all_of(kernel.outline.accessesTo(buffer.data), &Access::buffer) &&
         kernel.analyzer.constantValue(allocate->buffer->shape[0]).value_or(INT64_MAX) <=
             kernel.target.maxSharedBytes() * int64_t{8};
}

Stmt pad(const KernelView& kernel, std::span<const Padding> paddings) {
  Builder& build = kernel.build;
  BufferRemapper remapper(build, kernel.analyzer);
  for (const Padding& padding : paddings) {
    const Allocate& allocation = *kernel.aliases.allocationOf(padding.buffer->data);
    Buffer padded = *allocation.buffer;
    const int64_t size = *kernel.analyzer.constantValue(padded.shape[0]);
    padded.shape = build.list({build.index(ceilDiv(size, padding.pitch) * padding.paddedPitch)});
    remapper.remap(allocation, build.buffer(padded),
                   [&](Expr index, int) { return paddedIndex(build, kernel.analyzer, padding, index); });
  }
  return remapper.apply(only(kernel.outline[0].stmt))[0];
}

}  // namespace tirflat::wmma
