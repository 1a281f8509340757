// Tile layouts. Each part, such as `T.S[...]` or `4 @ Axis.laneid`, is itself a layout, and `+` joins them.

#include "script/read/reader.h"

namespace tirflat::script {
namespace {

Value layoutValue(Reader& r, const TileLayout& layout, SourceLoc loc) {
  return {.kind = Kind::Layout, .loc = loc, .layout = r.build.arena().make(layout)};
}

std::string_view axisName(Value axis) {
  if (!axis.is(Kind::LayoutAxis) && !axis.is(Kind::String)) expected("an axis such as Axis.laneid", axis);
  const std::string_view name = axis.expr->cast<StringImm>().value;
  bool isName = !name.empty() && name[0] > '9' && keywordNamed(name) == Tok::Name;
  for (const char c : name) isName &= isNameCharacter(c);
  if (!isName) fail(axis.loc, "this names no axis");
  return name;
}

/// A number is an offset in memory.
TileLayout partOf(Reader& r, Value value) {
  if (value.is(Kind::Layout)) return *value.layout;
  return {.offsets = r.build.list({TileOffset{toIndex(r, value), kMemoryAxis}})};
}

template <class T>
std::span<const T> joined(Reader& r, std::span<const T> first, std::span<const T> second, SourceLoc loc) {
  constexpr size_t kMostParts = 256;
  SmallVector<T> all(first);
  all.append(second);
  if (all.size() > kMostParts) fail(loc, "a layout may have at most ", kMostParts, " parts");
  return r.build.list(all);
}

Swizzle swizzleOf(Value perElement, Value length, Value atomLength, Value inner) {
  const auto bits = [](Value value) { return static_cast<int>(toInteger(value, 0, 20)); };
  const Swizzle swizzle{bits(perElement), bits(length), bits(atomLength), !inner || toBool(inner)};
  if (swizzle.atomLength < swizzle.length)
    fail(atomLength.loc, "a swizzle's atom_len must be at least its swizzle_len");
  return swizzle;
}

TileLayout compose(const Arguments& arguments) {
  if (!arguments.positional.empty() && arguments.positional[0].is(Kind::Layout)) {
    const auto [swizzle, tile] = arguments.match({"layout_A", "layout_B"}, 2);
    if (!tile.is(Kind::Layout) || tile.layout->swizzle) expected("a tile layout", tile);
    if (!swizzle.layout->swizzle || !swizzle.layout->shard.empty()) expected("T.SwizzleLayout(...)", swizzle);
    TileLayout layout = *tile.layout;
    layout.swizzle = swizzle.layout->swizzle;
    return layout;
  }
  const auto [perElement, length, atomLength, tile, inner] =
      arguments.match({"per_element", "swizzle_len", "atom_len", "tile_layout", "swizzle_inner"}, 4);
  if (!tile.is(Kind::Layout) || tile.layout->swizzle) expected("a tile layout", tile);
  TileLayout layout = *tile.layout;
  layout.swizzle = swizzleOf(perElement, length, atomLength, inner);
  return layout;
}

TileLayout offsetsOnly(Reader& r, Value dict) {
  if (!dict) return {};
  if (!dict.is(Kind::Dict)) expected("a dictionary of axes and offsets", dict);
  SmallVector<TileOffset> offsets;
  for (size_t i = 0; i < dict.items->size(); i += 2) {
    offsets.push_back({toIndex(r, (*dict.items)[i + 1]), axisName((*dict.items)[i])});
  }
  return {.offsets = r.build.list(offsets)};
}

}  // namespace

Value makeIters(Reader& r, BuiltinKind kind, Values items, SourceLoc loc) {
  const bool hasStrides = items.size() == 1 && items[0].is(Kind::Slice);
  const Values extents = items.size() != 1 ? items : itemsOf(hasStrides ? (*items[0].items)[0] : items[0]);
  const Values strides = hasStrides ? itemsOf((*items[0].items)[1]) : Values();
  if (hasStrides && strides.size() != extents.size()) {
    fail(loc, "the layout has ", extents.size(), " extents but ", strides.size(), " strides");
  }
  SmallVector<TileIter> iters;
  for (const Value& extent : extents) iters.push_back({toIndex(r, extent), r.build.integer(1), kMemoryAxis});
  for (size_t i = iters.size(); i-- > 0;) {
    if (hasStrides) {
      const TileLayout stride = partOf(r, strides[i]);
      if (stride.offsets.size() != 1 || !stride.shard.empty()) expected("a stride", strides[i]);
      iters[i].stride = stride.offsets[0].value;
      iters[i].axis = stride.offsets[0].axis;
    } else if (i + 1 < iters.size()) {
      iters[i].stride = r.build.mul(iters[i + 1].stride, iters[i + 1].extent);
    }
  }
  TileLayout layout;
  (kind == BuiltinKind::Shard ? layout.shard : layout.replica) = r.build.list(iters);
  return layoutValue(r, layout, loc);
}

Value combineLayouts(Reader& r, Tok op, Value left, Value right, SourceLoc loc) {
  if (op == Tok::At)
    return layoutValue(r, {.offsets = r.build.list({TileOffset{toIndex(r, left), axisName(right)}})}, left.loc);
  const TileLayout a = partOf(r, left);
  const TileLayout b = partOf(r, right);
  if (op != Tok::Plus || a.swizzle || b.swizzle) fail(loc, "the parts of a tile layout are joined with '+'");
  const TileLayout sum{joined(r, a.shard, b.shard, loc), joined(r, a.replica, b.replica, loc),
                       joined(r, a.offsets, b.offsets, loc)};
  return layoutValue(r, sum, left.loc);
}

Value callLayout(Reader& r, BuiltinKind kind, const Arguments& arguments) {
  TileLayout layout;
  if (kind == BuiltinKind::ComposeLayout) {
    layout = compose(arguments);
  } else if (kind == BuiltinKind::SwizzleLayout) {
    const auto [perElement, length, atomLength, inner] =
        arguments.match({"per_element", "swizzle_len", "atom_len", "swizzle_inner"}, 3);
    layout.swizzle = swizzleOf(perElement, length, atomLength, inner);
  } else if (kind == BuiltinKind::LayoutFromIters) {
    layout = offsetsOnly(r, arguments.match({"offset"}, 0)[0]);
  } else {
    layout = partOf(r, arguments.match({"spec"}, 1)[0]);
  }
  return layoutValue(r, layout, arguments.loc);
}

const TileLayout* toLayout(Value value) {
  if (!value || (value.is(Kind::String) && toString(value) == "default")) return nullptr;
  if (!value.is(Kind::Layout)) expected("a layout such as T.TileLayout(T.S[(8, 4):(1, 8)])", value);
  const TileLayout& layout = *value.layout;
  return layout.shard.empty() && layout.replica.empty() && layout.offsets.empty() && !layout.swizzle ? nullptr
                                                                                                     : &layout;
}

}  // namespace tirflat::script
