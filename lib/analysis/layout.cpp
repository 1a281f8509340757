#include "tirflat/analysis/layout.h"

#include <algorithm>

namespace tirflat {
namespace {

bool isEmpty(const Linear& extent) { return extent.isConstant() && extent.constant <= 0; }

bool sharesTerm(const Linear& a, const Linear& b) {
  return std::any_of(a.terms.begin(), a.terms.end(), [&](const Term& term) { return b.coefficientOf(term.atom) != 0; });
}

}  // namespace

struct Layout::Tiles {
  struct Digit {
    Linear extent;
    Linear stride;
  };
  std::vector<Digit> digits;
  /// Added before the swizzle.
  Linear offset;
  std::optional<Swizzle> swizzle;
  /// Added after it.
  Linear elemOffset;
  AddressRange span;
  /// A thread axis, or an axis of a special memory, that the elements are spread along. They then have no address.
  std::string_view foreignAxis;
  std::string_view bufferName;
};

Layout::Layout(Analyzer& analyzer, Builder& build, const Buffer& buffer)
    : Layout(analyzer, build, buffer, [&](Expr e) { return analyzer.linear(e); }) {}

Layout::Layout(Analyzer& analyzer, Builder& build, const Buffer& buffer, Evaluate evaluate,
               std::span<const Window> region, std::span<const DimAlign> alignments)
    : analyzer_(&analyzer), build_(&build), axes_(buffer.rank()), groups_(buffer.axisSeparators.size() + 1) {
  if (!alignments.empty() && (buffer.layout || !buffer.strides.empty())) {
    fail(alignments[0].loc, "buffer_dim_align cannot pad '", buffer.name, "', which has ",
         buffer.layout ? "a layout" : "strides", " of its own; put the padding there");
  }
  size_t group = 0;
  for (size_t d = 0; d < axes_.size(); ++d) {
    if (group < buffer.axisSeparators.size() && static_cast<size_t>(buffer.axisSeparators[group]) == d) ++group;
    axes_[d].group = group;
    if (region.empty() || buffer.layout) {
      axes_[d].extent = evaluate(buffer.shape[d]);
    } else {
      axes_[d].origin = region[d].begin;
      axes_[d].extent = region[d].extent;
    }
  }
  if (buffer.strides.empty() || buffer.layout) {
    nestStrides(alignments);
  } else {
    for (size_t d = 0; d < axes_.size(); ++d) axes_[d].stride = evaluate(buffer.strides[d]);
  }

  const Linear elemOffset = buffer.elemOffset ? evaluate(buffer.elemOffset) : Linear();
  if (groups_.size() > 1 && (buffer.layout || elemOffset != Linear())) {
    fail(buffer.loc, "'", buffer.name, "' has axis separators, so it cannot have ",
         buffer.layout ? "a layout" : "an elem_offset", ": that does not say which physical axis it applies to");
  }
  groups_[0].offset = elemOffset;
  if (buffer.layout) applyTiles(buffer, evaluate, elemOffset);
  if (buffer.autoBroadcast) broadcastUnitAxes();
}

void Layout::broadcastUnitAxes() {
  for (Axis& axis : axes_) axis.stride = analyzer_->multiply(axis.stride, analyzer_->min(axis.extent - 1, 1));
}

void Layout::nestStrides(std::span<const DimAlign> alignments) {
  for (Group& group : groups_) group.size = 1;
  for (size_t d = axes_.size(); d-- > 0;) {
    Axis& axis = axes_[d];
    Linear& size = *groups_[axis.group].size;
    axis.stride = size;
    for (const DimAlign& align : alignments) {
      if (static_cast<size_t>(align.axis) != d) continue;
      axis.stride = size + analyzer_->floorMod(Linear(align.offset) - size, align.factor);
    }
    size = isEmpty(axis.extent) ? Linear() : analyzer_->multiply(axis.stride, axis.extent);
  }
}

void Layout::applyTiles(const Buffer& buffer, Evaluate evaluate, const Linear& elemOffset) {
  const TileLayout& layout = *buffer.layout;
  Tiles tiles;
  tiles.swizzle = layout.swizzle;
  tiles.elemOffset = elemOffset;
  tiles.bufferName = buffer.name;
  for (const TileIter& iter : layout.shard) {
    const bool inMemory = iter.axis == kMemoryAxis;
    tiles.digits.push_back({evaluate(iter.extent), inMemory ? evaluate(iter.stride) : Linear()});
    if (isEmpty(tiles.digits.back().extent)) fail(iter.extent->loc, "the extents of a layout must be positive");
    if (!inMemory) tiles.foreignAxis = iter.axis;
  }
  const Linear count = *groups_[0].size;
  if (tiles.digits.empty()) tiles.digits.push_back({count, 1});
  for (const TileOffset& offset : layout.offsets) {
    if (offset.axis == kMemoryAxis) tiles.offset.add(evaluate(offset.value));
  }

  // The first digit does not wrap, so it runs as far as the shape takes it.
  Linear inner = 1;
  for (size_t i = 1; i < tiles.digits.size(); ++i) inner = analyzer_->multiply(inner, tiles.digits[i].extent);
  Linear& outermost = tiles.digits[0].extent;
  if (analyzer_->multiply(outermost, inner) != count) {
    outermost = analyzer_->max(outermost, analyzer_->floorDiv(count + inner - 1, inner));
  }

  tiles.span = {tiles.offset, tiles.offset + 1};
  for (const Tiles::Digit& digit : tiles.digits) extend(tiles.span, digit.extent, digit.stride);
  bool replicated = false;
  for (const TileIter& iter : layout.replica) {
    if (iter.axis != kMemoryAxis) continue;
    const Linear extent = evaluate(iter.extent);
    extend(tiles.span, extent, evaluate(iter.stride));
    replicated = true;
  }
  if (const auto& swizzle = tiles.swizzle) {
    if (swizzle->perElement + swizzle->atomLength + swizzle->length > 30) {
      fail(buffer.loc, "the swizzle of '", buffer.name, "' reaches past bit 30 of an address");
    }
    // A swizzle moves an address only within an aligned block of this size.
    const int64_t block =
        int64_t{1} << (swizzle->perElement + swizzle->length + (swizzle->inner ? 0 : swizzle->atomLength));
    tiles.span = {analyzer_->floorDiv(tiles.span.begin, block) * block,
                  analyzer_->floorDiv(tiles.span.end + (block - 1), block) * block};
  }
  tiles.span = {tiles.span.begin + elemOffset, tiles.span.end + elemOffset};

  // Most layouts only give each axis a stride. Saying so lets a view of the buffer have strides and an offset.
  if (!tiles.swizzle && !replicated && tiles.foreignAxis.empty()) {
    groups_[0].offset = tiles.offset + elemOffset;
    if (tiles.digits.size() == 1 && tiles.digits[0].stride == Linear(1) && outermost == count) return;
    const auto sameExtent = [](const Axis& axis, const Tiles::Digit& digit) { return axis.extent == digit.extent; };
    if (std::equal(axes_.begin(), axes_.end(), tiles.digits.begin(), tiles.digits.end(), sameExtent)) {
      for (size_t d = 0; d < axes_.size(); ++d) axes_[d].stride = tiles.digits[d].stride;
      groups_[0].size.reset();
      return;
    }
  }
  groups_[0] = {};
  tiles_ = std::make_shared<const Tiles>(std::move(tiles));
}

Linear Layout::address(std::span<const Linear> indices, size_t group) const {
  Linear position = groups_[group].offset;
  for (size_t d = 0; d < axes_.size(); ++d) {
    const Axis& axis = axes_[d];
    if (axis.group != group) continue;
    Linear steps = indices[d];
    steps.add(axis.origin, -1);
    // More is known here than at the definition, so the origin may have a simpler form by now, which does cancel.
    if (sharesTerm(axis.origin, steps)) steps = analyzer_->refine(steps);
    if (axis.stride.isConstant()) {
      position.add(steps, axis.stride.constant);
    } else {
      position.add(analyzer_->multiply(steps, axis.stride));
    }
  }
  return tiles_ ? tiledAddress(analyzer_->refine(position)) : position;
}

Linear Layout::tiledAddress(Linear position) const {
  if (!tiles_->foreignAxis.empty()) {
    fail(build_->loc, "the layout of '", tiles_->bufferName, "' spreads it along '", tiles_->foreignAxis,
         "', so its elements have no address in memory; run TVM's LowerTIRx pass, and print the result");
  }
  Linear address = tiles_->offset;
  for (size_t i = tiles_->digits.size(); i-- > 1;) {
    const Tiles::Digit& digit = tiles_->digits[i];
    address.add(analyzer_->multiply(analyzer_->floorMod(position, digit.extent), digit.stride));
    position = analyzer_->floorDiv(position, digit.extent);
  }
  address.add(analyzer_->multiply(position, tiles_->digits[0].stride));
  if (tiles_->swizzle) address = swizzled(analyzer_->refine(address), *tiles_->swizzle);
  return address + tiles_->elemOffset;
}

// Only the changed bits go through the XOR, so that the rest of the address stays open to the analyzer.
Linear Layout::swizzled(const Linear& address, const Swizzle& swizzle) const {
  const int64_t lower = int64_t{1} << swizzle.perElement;
  const int64_t upper = lower << swizzle.atomLength;
  const int64_t values = int64_t{1} << swizzle.length;
  if (values == 1 || address.overflowed) return address;
  const int64_t changed = swizzle.inner ? lower : upper;
  const auto bitsAt = [&](int64_t unit) { return analyzer_->floorMod(analyzer_->floorDiv(address, unit), values); };
  const Linear target = bitsAt(changed);
  const Linear key = bitsAt(swizzle.inner ? upper : lower);
  const DType type = analyzer_->computableIn(target, kInt32) && analyzer_->computableIn(key, kInt32) ? kInt32 : kInt64;
  const Linear mixed =
      analyzer_->linear(build_->fold(BinaryOp::BitXor, analyzer_->expr(target, type), analyzer_->expr(key, type)));
  return analyzer_->floorDiv(address, changed * values) * (changed * values) + mixed * changed +
         analyzer_->floorMod(address, changed);
}

void Layout::extend(AddressRange& range, const Linear& extent, const Linear& stride) const {
  const Linear reach = analyzer_->multiply(extent - 1, stride);
  if (analyzer_->provesNonNegative(stride)) {
    range.end.add(reach);
  } else if (analyzer_->provesLessEqual(stride, 0)) {
    range.begin.add(reach);
  } else {
    range.begin.add(analyzer_->min(reach, 0));
    range.end.add(analyzer_->max(reach, 0));
  }
}

AddressRange Layout::cover(std::span<const Window> region, size_t group) const {
  std::vector<Linear> first;
  bool single = true;
  for (size_t d = 0; d < region.size(); ++d) {
    if (axes_[d].group == group && isEmpty(region[d].extent)) return {};
    single = single && region[d].extent == Linear(1);
    first.push_back(region[d].begin);
  }
  if (tiles_ && (!single || !tiles_->foreignAxis.empty())) return tiles_->span;
  const Linear start = address(first, group);
  AddressRange range{start, start + 1};
  for (size_t d = 0; d < region.size(); ++d) {
    if (axes_[d].group == group) extend(range, region[d].extent, axes_[d].stride);
  }
  // A symbolic extent of 0 must not turn the range inside out.
  if (!analyzer_->provesLessEqual(range.begin, range.end)) range.end = analyzer_->max(range.begin, range.end);
  return range;
}

AddressRange Layout::span(size_t group) const {
  if (tiles_) return tiles_->span;
  if (const auto& size = groups_[group].size) return {offset(group), offset(group) + *size};
  std::vector<Window> whole;
  whole.reserve(axes_.size());
  for (const Axis& axis : axes_) whole.push_back({axis.origin, axis.extent});
  return cover(whole, group);
}

Linear Layout::allocationSize(size_t group) const {
  const Linear end = span(group).end;
  if (tiles_ || groups_[group].size || isEmpty(end)) return end;
  for (const Axis& outermost : axes_) {
    if (outermost.group != group) continue;
    const Linear padded = offset(group) + analyzer_->multiply(outermost.stride, outermost.extent);
    return analyzer_->provesLessEqual(end, padded) ? padded : end;
  }
  return end;
}

Linear Layout::absolute(const Linear& value) const {
  return analyzer_->provesNonNegative(value) ? value : analyzer_->max(value, value * -1);
}

Linear Layout::magnitude(size_t group) const {
  if (tiles_) return absolute(tiles_->elemOffset) + absolute(tiles_->offset) + (tiles_->span.end - tiles_->span.begin);
  if (const auto& size = groups_[group].size) return absolute(offset(group)) + *size;
  Linear total = absolute(offset(group)) + 1;
  for (const Axis& axis : axes_) {
    if (axis.group == group) total.add(analyzer_->multiply(axis.extent - 1, absolute(axis.stride)));
  }
  return total;
}

Layout Layout::slice(std::span<const Window> region, size_t rank) const {
  Layout result = *this;
  for (size_t d = 0; d < axes_.size(); ++d) {
    Axis& axis = result.axes_[d];
    result.groups_[axis.group].offset.add(analyzer_->multiply(region[d].begin - axis.origin, axis.stride));
    axis.origin = 0;
    axis.extent = region[d].extent;
  }
  for (Group& group : result.groups_) group = {analyzer_->refine(group.offset), std::nullopt};
  result.axes_.erase(result.axes_.begin(), result.axes_.end() - static_cast<ptrdiff_t>(rank));
  return result;
}

Linear Layout::compactStride(size_t axis) const {
  Linear stride = 1;
  for (size_t d = axis + 1; d < axes_.size() && axes_[d].group == axes_[axis].group; ++d) {
    stride = analyzer_->multiply(stride, axes_[d].extent);
  }
  return stride;
}

}  // namespace tirflat
