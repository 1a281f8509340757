#include "passes/blocks/footprint.h"

#include <algorithm>
#include <numeric>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

std::optional<IndexRange> constantRange(Interval values) {
  if (!values.finite() || !values.within(INT64_MIN / 4, INT64_MAX / 4)) return std::nullopt;
  return IndexRange{values.lo, values.hi, values.hi - values.lo + 1};
}

bool isSame(const std::optional<IndexRange>& a, const std::optional<IndexRange>& b) {
  return a && b && a->lowest == b->lowest && a->highest == b->highest && a->maxExtent == b->maxExtent;
}

bool isSmall(const Linear& bound) {
  constexpr uint32_t kMostAtoms = 64;
  return std::ranges::all_of(bound.terms, [](Term term) { return term.atom->size <= kMostAtoms; });
}

void unite(Analyzer& analyzer, std::optional<IndexRange>& range, const std::optional<IndexRange>& other) {
  if (!range || !other) return range.reset();

  // The width of two ranges together is the largest distance from either start to either end.
  const auto width = [&](const IndexRange& from, const IndexRange& to) {
    const int64_t direct = analyzer.bounds(to.highest - from.lowest + 1).hi;
    if (!to.maxExtent) return direct;
    return std::min(direct, (analyzer.bounds(to.lowest - from.lowest) + Interval::point(*to.maxExtent)).hi);
  };
  const int64_t extent =
      std::max({width(*range, *range), width(*range, *other), width(*other, *range), width(*other, *other)});
  range = {analyzer.min(range->lowest, other->lowest), analyzer.max(range->highest, other->highest),
           extent < Interval::kInfinity ? std::optional(extent) : std::nullopt};
}

}  // namespace

VarList loopsBetween(const ControlSite* inner, const ControlSite* outer) {
  VarList vars;
  for (; inner != outer; inner = inner->parent) {
    if (inner->loop) vars.push_back(inner->loop->var);
  }
  return vars;
}

bool contains(Vars vars, const Var* var) { return std::ranges::find(vars, var) != vars.end(); }

bool anyVar(const Linear& sum, FunctionRef<bool(const Var*)> test) {
  return std::ranges::any_of(sum.terms, [&](const Term& term) {
    const Atom& atom = *term.atom;
    if (atom.kind != AtomKind::Var && atom.kind != AtomKind::Opaque) {
      return anyVar(atom.left, test) || anyVar(atom.right, test);
    }
    return findExpr(atom.expr, [&](Expr e) { return e->as<Var>() && test(e->as<Var>()); }) != nullptr;
  });
}

std::optional<Linear> wholeSteps(Analyzer& analyzer, const IndexRange& range, Vars loops) {
  Linear part;
  int64_t step = 0;
  for (const Term& term : range.lowest.terms) {
    if (!analyzer.dependsOn(Linear(term.atom), loops)) continue;
    part.add(term.atom, term.coefficient);
    step = std::gcd(step, term.coefficient);
  }
  return range.maxExtent && step >= *range.maxExtent ? std::optional(part) : std::nullopt;
}

bool BufferFootprint::isKnownAt(const Linear& sum, const ControlSite* site) const {
  const uint32_t now = site == uses.site ? uses.time : function.vars.get(site->loop->var).time;
  return !sum.overflowed && !sum.readsMemory() && !anyVar(sum, [&](const Var* var) {
    return function.vars.get(var).time > now || (owner == Owner::Block && function.uniformity.isDivergent(var));
  });
}

const Box& BufferFootprint::boxOf(const TouchedBox& access, const ControlSite* site) {
  auto& [knownFor, box] = boxes_[&access - uses.accesses.data()];
  if (knownFor == site) return box;
  knownFor = site;
  box.clear();
  box.reserve(access.box.size());

  VarList over = loopsBetween(access.site, site);
  Analyzer& analyzer = sites.at(access.site);
  const Analyzer::Scope lanes(analyzer);
  const For* kernel = nullptr;
  for (const ControlSite* outer = site; outer && owner == Owner::Warp; outer = outer->parent) {
    if (outer->loop && isLaunch(*outer->loop)) kernel = outer->loop;
  }
  // Where warps are no boxes of threads, a warp's buffer has room for the whole block.
  const std::optional<Warps> warps = kernel ? Warps::of(build, Kernel::of(*kernel)) : std::nullopt;
  for (const ControlSite* outer = site; outer && owner != Owner::Thread && !warps; outer = outer->parent) {
    const For* loop = outer->loop;
    if (loop && isPerThread(*loop) && (owner == Owner::Block || isLaunch(*loop))) over.push_back(loop->var);
  }
  const auto rangeOf = [&](Linear index) {
    if (warps && analyzer.dependsOn(index, warps->divergent())) {
      if (!contains(over, warps->lanes()[0].var)) {
        warps->bind(analyzer);
        for (const Warps::Part& lane : warps->lanes()) over.push_back(lane.var);
      }
      index = warps->split(analyzer, index, /*namesWarps=*/false);
    }
    if (index.isConstant()) return constantRange(Interval::point(index.constant));
    std::optional<IndexRange> range = analyzer.range(index, over);
    return range ? range : constantRange(analyzer.bounds(index));
  };

  for (const Range& indices : access.box) {
    std::optional<IndexRange>& range = box.emplace_back();
    if (!indices.begin) continue;
    const Linear first = analyzer.linear(indices.begin);
    range = rangeOf(first);
    if (!range || !indices.end) continue;
    const Linear last = analyzer.linear(indices.end) - 1;
    if (const std::optional<int64_t> beyond = (last - first).value(); beyond >= 0 && beyond < INT32_MAX) {
      range->highest = range->highest + *beyond;
      if (range->maxExtent) *range->maxExtent += *beyond;
    } else {
      unite(analyzer, range, rangeOf(last));
    }
  }
  return box;
}

Box BufferFootprint::hull(const ControlSite* site) {
  Box whole;
  for (const TouchedBox& access : uses.accesses) {
    const bool isFirst = &access == uses.accesses.data();
    const Box& box = boxOf(access, site);
    whole.resize(box.size());
    for (size_t d = 0; d < box.size(); ++d) {
      if (!isFirst && (!whole[d] || isSame(whole[d], box[d]))) continue;
      std::optional<IndexRange> range = box[d];
      if (range && !(isKnownAt(range->lowest, site) && isKnownAt(range->highest, site))) {
        Analyzer& analyzer = sites.at(access.site);
        range = constantRange({analyzer.bounds(range->lowest).lo, analyzer.bounds(range->highest).hi});
      }
      if (!isFirst) unite(sites.at(site), range, whole[d]);
      // Accesses that have nothing in common would otherwise pile up minima.
      whole[d] = range && isSmall(range->lowest) && isSmall(range->highest) ? range : std::nullopt;
    }
  }
  return whole;
}

std::span<const Range> BufferFootprint::region(const ControlSite* site) {
  const Box box = hull(site);
  Analyzer& analyzer = sites.at(site);
  SmallVector<Range> ranges;
  for (size_t d = 0; d < box.size(); ++d) {
    const Expr full = uses.buffer->shape[d];
    ranges.push_back({build.constant(0, full->type), full});
    if (!box[d] || (uses.fixedStrides && d > 0) || !full->type.isIndex()) continue;
    const int64_t extent = std::min(box[d]->maxExtent.value_or(Interval::kInfinity),
                                    analyzer.bounds(box[d]->highest - box[d]->lowest + 1).hi);
    if (extent >= analyzer.bounds(full).hi || extent > INT32_MAX) continue;
    ranges.back() = {analyzer.expr(box[d]->lowest, full->type),
                     analyzer.expr(box[d]->lowest + std::max<int64_t>(extent, 1), full->type)};
  }
  return build.list(ranges);
}

bool BufferFootprint::iterationsAreDisjoint(const ControlSite* site) {
  const Box box = hull(site);
  Analyzer& analyzer = sites.at(site);
  const Var* const iteration[] = {site->loop->var};
  // Two boxes are apart if the parts of their starts that move differ, and move by whole extents.
  std::vector<Linear> moving;
  for (const std::optional<IndexRange>& range : box) {
    if (!range) continue;
    if (const std::optional<Linear> part = wholeSteps(analyzer, *range, iteration)) moving.push_back(*part);
  }
  return site->loop->literalExtent() == 1 || (!moving.empty() && analyzer.isInjective(moving, iteration, iteration));
}

}  // namespace tirflat
