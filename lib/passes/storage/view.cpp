#include "passes/storage/view.h"

#include <algorithm>

#include "passes/storage/index_width.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

constexpr size_t kCommonRank = 6;

/// Whether any value of the sum's variables but 0 takes it past int32.
bool isVast(const Linear& size) {
  const auto isLarge = [](const Term& term) { return term.coefficient > INT32_MAX; };
  return size.constant > INT32_MAX || std::ranges::any_of(size.terms, isLarge);
}

/// Proves that every address fits in int32, or asserts it if that is allowed.
bool fitInt32(InsertionPoint& point, const Layout& layout, const StorageRequest& request, bool mayAssert) {
  for (size_t group = 0; group < layout.groupCount(); ++group) {
    const Linear magnitude = layout.magnitude(group);
    if (magnitude.overflowed) {
      fail(point.build.loc, "the size of '", request.buffer.name,
           "' does not fit in 64 bits, or is a product of too many symbolic extents to multiply out");
    }
    if (magnitude.isConstant() && !isVast(magnitude)) continue;
    const Linear atLeast = magnitude - std::min<int64_t>(magnitude.constant, 0);
    if (atLeast.single() && point.analyzer.computableIn(atLeast, kInt32)) continue;
    if (point.analyzer.provesLessEqual(magnitude, INT32_MAX)) continue;
    if (isVast(magnitude) || point.analyzer.provesLess(INT32_MAX, magnitude)) return false;
    if (request.withinInt32) continue;
    if (!mayAssert) return false;
    point.requireLessEqual(magnitude, INT32_MAX, [&] {
      return concat("'", request.buffer.name,
                    "' is too large for int32 indices; compile with flatten{symbolic-index=int64}");
    });
  }
  return true;
}

/// A sum whose value fits in int32, though its steps need not: `n - m + k` may fit where `n + k - m` does not.
/// Such a sum stays as it was `written`, or if that is null, takes its steps in int64.
Expr inInt32(InsertionPoint& point, const Linear& sum, Expr written = nullptr) {
  Analyzer& analyzer = point.analyzer;
  const Expr e = analyzer.expr(sum, kInt32);
  const bool isOneStep = e->depth <= 2 || sum.single();
  // Data wraps to one value in any order, but the sizes beside it must still cancel before they add up.
  const bool wraps =
      analyzer.isData(e) && std::ranges::all_of(sum.terms, [](Term term) { return term.coefficient > 0; });
  if (isOneStep || wraps || onlyGrows(analyzer, sum) || analyzer.computableIn(sum, kInt32)) return e;
  return point.build.convert(written ? analyzer.simplify(written) : analyzer.expr(sum, kInt64), kInt32);
}

/// The sum as it is defined, with no product multiplied out: each index lies within its axis, so nothing overflows.
Expr axisByAxis(InsertionPoint& point, const Layout& layout, Exprs written, std::span<const Linear> indices,
                size_t group) {
  Builder& build = point.build;
  Expr sum = build.integer(0);
  Linear growing;
  const auto add = [&](const Linear& count, const Linear& stride, Expr writtenCount) {
    if (const Linear term = point.analyzer.multiply(count, stride); onlyGrows(point.analyzer, term) && !term.single()) {
      growing.add(term);
    } else {
      sum = build.add(sum, build.mul(inInt32(point, count, writtenCount), inInt32(point, stride)));
    }
  };
  for (size_t d = 0; d < indices.size(); ++d) {
    const Layout::Axis& axis = layout.axes()[d];
    if (axis.group == group) add(indices[d] - axis.origin, axis.stride, axis.origin == 0 ? written[d] : nullptr);
  }
  add(layout.offset(group), 1, nullptr);
  return build.add(sum, point.analyzer.expr(growing, kInt32));
}

Expr scalarIndex(InsertionPoint& point, const View& view, Exprs indices, size_t group) {
  Linear few[kCommonRank];
  std::vector<Linear> many(indices.size() > kCommonRank ? indices.size() : 0);
  const std::span<Linear> sums(many.empty() ? few : many.data(), indices.size());
  const bool wide = std::ranges::any_of(indices, [](Expr index) { return index->type.bits > 32; });
  for (size_t d = 0; d < indices.size(); ++d) {
    // Data wraps in its own type, before it joins a wider address.
    const bool widens = (wide || !view.fitsInt32) && indices[d]->type == kInt32 && point.analyzer.isData(indices[d]);
    sums[d] = point.analyzer.linear(widens ? point.build.cast(kInt64, indices[d]) : indices[d]);
  }
  const Linear address = view.layout.address(sums, group);
  if (address.overflowed) fail(point.build.loc, "this address in '", view.flat->name, "' does not fit in 64 bits");
  // Whether a wide index can be narrowed is decided later, together with its loops.
  if (wide) return point.analyzer.expr(address, kInt64);
  if (point.analyzer.computableIn(address, kInt32)) return point.analyzer.expr(address, kInt32);
  if (view.fitsInt32 && onlyGrows(point.analyzer, address)) return point.analyzer.expr(address, kInt32);
  if (view.fitsInt32 && !view.layout.isTiled()) return axisByAxis(point, view.layout, indices, sums, group);
  return point.analyzer.expr(address, kInt64);
}

/// `e` for all lanes at once: `lane` becomes `vector`, and the integer arithmetic around it follows.
Expr acrossLanes(Builder& build, Expr e, const Var* lane, Expr vector) {
  const DType type = e->type.withLanes(vector->type.lanes);
  if (e == lane) return build.convert(vector, type);
  if (!mentions(e, lane)) return build.convert(e, type);
  if (const auto* cast = e->as<Cast>()) return build.convert(acrossLanes(build, cast->operand, lane, vector), type);
  const auto& binary = e->cast<Binary>();
  const Expr left = acrossLanes(build, binary.left, lane, vector);
  return build.binary(binary.op, left, acrossLanes(build, binary.right, lane, vector));
}

/// Works out the address of one lane, and then says it for all: as a ramp if it moves in equal steps.
Expr vectorIndex(InsertionPoint& point, const View& view, Exprs indices, size_t group) {
  Analyzer& analyzer = point.analyzer;
  Builder& build = point.build;
  const Expr vector = indices.back();
  const int lanes = vector->type.lanes;
  ExprList scalars(indices);
  if (const auto* broadcast = vector->as<Broadcast>()) {
    scalars.back() = broadcast->value;
    return build.broadcast(scalarIndex(point, view, scalars, group), lanes);
  }
  const auto* ramp = vector->as<Ramp>();
  const DType type = vector->type.bits > 32 ? kInt64 : kInt32;
  const Var* lane = build.var("lane", type);
  const Analyzer::Scope scope(analyzer);
  if (!ramp) {
    scalars.back() = lane;
    return acrossLanes(build, scalarIndex(point, view, scalars, group), lane, vector);
  }
  if (lanes > 0) analyzer.bindRange(lane, build.integer(0, type), build.integer(lanes, type));
  scalars.back() = build.add(ramp->base, build.mul(ramp->stride, lane));
  const Expr ofLane = scalarIndex(point, view, scalars, group);
  const Linear address = analyzer.linear(ofLane);
  const Linear first = analyzer.refine(address, lane, 0);
  const Linear step = analyzer.refine(address, lane, 1) - first;
  if (address != first + analyzer.multiply(step, analyzer.linear(lane))) {
    return acrossLanes(build, ofLane, lane, build.ramp(build.integer(0, type), build.integer(1, type), lanes));
  }
  scalars.back() = ramp->base;
  const Expr base = build.convert(scalarIndex(point, view, scalars, group), ofLane->type);
  return build.ramp(base, analyzer.expr(step, ofLane->type), lanes);
}

Expr flatIndex(InsertionPoint& point, const View& view, Exprs indices, size_t group) {
  // An index that changes state is evaluated once, whether the address uses it twice or not at all.
  for (size_t d = 0; d < indices.size(); ++d) {
    if (indices[d]->effect != Effect::ChangesState || view.layout.axes()[d].group != group) continue;
    const Var* var = point.build.var("index", indices[d]->type);
    ExprList bound(indices);
    bound[d] = var;
    return point.build.letIn(var, indices[d], flatIndex(point, view, bound, group));
  }
  if (indices.empty() || indices.back()->type.isScalar()) return scalarIndex(point, view, indices, group);
  if (group == view.layout.axes().back().group) return vectorIndex(point, view, indices, group);
  ExprList scalars(indices);
  scalars.back() = point.build.integer(0);
  return scalarIndex(point, view, scalars, group);
}

}  // namespace

View makeStorage(InsertionPoint& point, const StorageRequest& request, SymbolicIndex policy) {
  Builder& build = point.build;
  const Buffer& buffer = request.buffer;
  bool declaredWide = false;
  const auto noteType = [&](Expr e) { declaredWide = declaredWide || (e && e->type.bits > 32 && !e->as<IntImm>()); };
  const auto evaluate = [&](Expr e) {
    noteType(e);
    return point.value(e, buffer.name);
  };
  for (const Range& range : request.region) noteType(range.end);
  const std::vector<Window> region = point.windows(request.region, buffer.name);
  View view{nullptr, Layout(point.analyzer, build, buffer, evaluate, region, request.alignments), false};

  const bool narrow = policy == SymbolicIndex::Int32 || (policy == SymbolicIndex::Declared && !declaredWide);
  view.fitsInt32 = fitInt32(point, view.layout, request, narrow);

  ExprList shape;
  SmallVector<int> separators;
  for (size_t group = 0; group < view.layout.groupCount(); ++group) {
    const AddressRange span = view.layout.span(group);
    if (span.begin.value().value_or(0) < 0) {
      fail(build.loc, "'", buffer.name, "' reaches ", -span.begin.constant,
           " elements before its data pointer; raise its elem_offset by that much");
    }
    shape.push_back(view.indexFor(point, request.allocates ? view.layout.allocationSize(group) : span.end));
    if (group > 0) separators.push_back(static_cast<int>(group));
  }
  view.flat = build.buffer({.loc = buffer.loc,
                            .name = request.name,
                            .dtype = request.dtype,
                            .data = request.data,
                            .shape = build.list(shape),
                            .alignment = buffer.alignment,
                            .axisSeparators = build.list(separators),
                            .keywords = buffer.keywords});
  return view;
}

ExprList View::flatIndices(InsertionPoint& point, Exprs indices) const {
  ExprList result;
  for (size_t group = 0; group < layout.groupCount(); ++group)
    result.push_back(flatIndex(point, *this, indices, group));
  return result;
}

Region View::flatRegion(InsertionPoint& point, std::span<const Range> ranges) const {
  std::vector<Window> windows;
  for (const Range& range : ranges) {
    const Linear begin = point.analyzer.linear(range.begin);
    windows.push_back({begin, range.end ? point.analyzer.linear(range.end) - begin : 1});
  }
  SmallVector<Range> result;
  for (size_t group = 0; group < layout.groupCount(); ++group) {
    const auto [begin, end] = layout.cover(windows, group);
    Range range{indexFor(point, begin), end == begin + 1 ? nullptr : indexFor(point, end)};
    if (range.end) point.build.promote(range.begin, range.end);
    result.push_back(range);
  }
  return {flat, point.build.list(result)};
}

Expr View::indexFor(InsertionPoint& point, const Linear& sum) const {
  if (sum.isConstant()) return point.build.index(sum.constant);
  return fitsInt32 && addsUpInInt32(point.analyzer, sum) ? point.analyzer.expr(sum, kInt32) : point.narrowest(sum);
}

}  // namespace tirflat
