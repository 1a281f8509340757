#include "passes/storage/flat_storage.h"

#include <algorithm>

#include "passes/storage/index_width.h"

namespace tirflat {
namespace {

/// Whether any value of the sum's variables but 0 takes it past int32.
bool isVast(const Linear& size) {
  const auto isLarge = [](const Term& term) { return term.coefficient > INT32_MAX; };
  return size.constant > INT32_MAX || std::any_of(size.terms.begin(), size.terms.end(), isLarge);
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
    if (magnitude.single() && point.analyzer.computableIn(magnitude, kInt32)) continue;
    if (point.analyzer.provesLessEqual(magnitude, INT32_MAX)) continue;
    if (isVast(magnitude) || point.analyzer.provesLess(INT32_MAX, magnitude)) return false;
    if (request.withinInt32) continue;
    if (!mayAssert) return false;
    const auto claim = [&] {
      return concat("'", request.buffer.name,
                    "' is too large for int32 indices; compile with flatten{symbolic-index=int64}");
    };
    point.requireLessEqual(magnitude, INT32_MAX, claim);
  }
  return true;
}

void refuseNegativeAddresses(InsertionPoint& point, const Buffer& buffer, const Layout& layout, size_t group) {
  const Linear lowest = layout.span(group).begin;
  if (!lowest.isConstant() || lowest.constant >= 0) return;
  fail(point.build.loc, "'", buffer.name, "' reaches ", -lowest.constant,
       " elements before its data pointer; raise its elem_offset by that much");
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
    refuseNegativeAddresses(point, buffer, view.layout, group);
    shape.push_back(
        view.indexFor(point, request.allocates ? view.layout.allocationSize(group) : view.layout.span(group).end));
    if (group > 0) separators.push_back(static_cast<int>(group));
  }
  Buffer flat;
  flat.loc = buffer.loc;
  flat.name = request.name;
  flat.dtype = request.dtype;
  flat.data = request.data;
  flat.shape = build.list(shape);
  flat.alignment = buffer.alignment;
  flat.axisSeparators = build.list(separators);
  flat.keywords = buffer.keywords;
  view.flat = build.buffer(flat);
  return view;
}

}  // namespace tirflat
