#include "passes/schedule/placement.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::schedule {

std::optional<Placement> Placement::of(Analyzer& analyzer, const LoopList& loops, Exprs indices, Exprs extents) {
  Placement placement;
  std::vector<const For*> left(loops.begin(), loops.end());
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (!indices[axis]->type.isIndex() || indices[axis]->effect != Effect::Pure) return std::nullopt;
    const Linear index = analyzer.linear(indices[axis]);
    Linear stride = 1;
    Linear rest = index;
    LoopList& fused = placement.axes_.emplace_back().loops;
    const auto comesNext = [&](const For* loop) {
      return mentions(indices[axis], loop->var) && strideOf(analyzer, index, loop->var) == stride;
    };
    for (auto next = left.begin(); (next = std::ranges::find_if(left, comesNext)) != left.end(); left.erase(next)) {
      const For& loop = **next;
      if (!isLiteral(loop.begin, 0) || loop.step || loop.end->effect != Effect::Pure) return std::nullopt;
      fused.push_back(&loop);
      rest = rest - analyzer.multiply(analyzer.linear(loop.var), stride);
      stride = analyzer.multiply(stride, analyzer.linear(loop.end));
    }
    std::ranges::reverse(fused);
    if (rest != 0 || stride.readsMemory() || stride != analyzer.linear(extents[axis])) return std::nullopt;
  }
  // A loop of one iteration needs no axis.
  for (const For* loop : left) {
    if (loop->literalExtent() != 1) return std::nullopt;
    placement.axes_.push_back({{loop}});
  }
  return placement;
}

SmallVector<Replacement> Placement::iterationOf(Builder& build, Analyzer& analyzer, Exprs indices) const {
  SmallVector<Replacement> values;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    axes_[axis].unfuse(build, axis < indices.size() ? indices[axis] : build.index(0), values);
  }
  for (Replacement& each : values) each.value = each.value->depth > 2 ? analyzer.simplify(each.value) : each.value;
  return values;
}

}  // namespace tirflat::schedule
