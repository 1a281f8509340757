#pragma once

// The one model of where a buffer's elements lie. No pass does this arithmetic for itself.

#include <memory>
#include <vector>

#include "tirflat/arith/analyzer.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// `extent` indices, the first of which is `begin`.
struct Window {
  Linear begin;
  Linear extent;
};

/// The addresses from `begin` up to but not including `end`.
struct AddressRange {
  Linear begin;
  Linear end;
};

/// Maps indices to addresses, which count elements from the buffer's `data`. An element has one address in each group
/// of axes: there is one group, or more under axis separators.
///
/// Indices first give a position: an offset plus the sum of (index - origin) * stride. With a tile layout that is the
/// element's row-major number, which the tiles then turn into an address. Otherwise it is the address.
class Layout {
 public:
  struct Axis {
    Linear origin;
    Linear extent;
    Linear stride;
    size_t group = 0;
  };
  /// Gives the value of one expression of a buffer's geometry. It is called once for each.
  using Evaluate = FunctionRef<Linear(Expr)>;

  /// Of the buffer as it is declared.
  Layout(Analyzer& analyzer, Builder& build, const Buffer& buffer);
  /// With a `region`, of a realized buffer, which holds that region alone unless it has a tile layout.
  Layout(Analyzer& analyzer, Builder& build, const Buffer& buffer, Evaluate evaluate,
         std::span<const Window> region = {}, std::span<const DimAlign> alignments = {});

  std::span<const Axis> axes() const { return axes_; }
  size_t groupCount() const { return groups_.size(); }
  bool isTiled() const { return tiles_ != nullptr; }
  /// The position of the first element.
  const Linear& offset(size_t group = 0) const { return groups_[group].offset; }

  /// Of the element at `indices`.
  Linear address(std::span<const Linear> indices, size_t group = 0) const;
  /// A range that holds every element of `region`: the least one, unless the layout is tiled.
  AddressRange cover(std::span<const Window> region, size_t group = 0) const;
  /// The same for all the elements, and for the copies that a tile layout makes.
  AddressRange span(size_t group = 0) const;
  /// The elements to allocate: up to the end of the span, or of the last row's padding.
  Linear allocationSize(size_t group = 0) const;
  /// A bound on the end of the span and on every partial sum of an address, whatever the signs of the strides.
  Linear magnitude(size_t group = 0) const;

  /// The layout of `region`, indexed from 0 along its last `rank` axes.
  Layout slice(std::span<const Window> region, size_t rank) const;
  /// Gives each axis of extent 1 the stride 0, so that any index names its one element.
  void broadcastUnitAxes();
  /// The stride that `axis` would have in row-major order with no gaps.
  Linear compactStride(size_t axis) const;

 private:
  struct Group {
    Linear offset;
    /// The elements from the offset on, if the axes nest in row-major order.
    std::optional<Linear> size;
  };
  struct Tiles;

  void nestStrides(std::span<const DimAlign> alignments);
  void applyTiles(const Buffer& buffer, Evaluate evaluate, const Linear& elemOffset);
  Linear tiledAddress(Linear position) const;
  Linear swizzled(const Linear& address, const Swizzle& swizzle) const;
  /// Widens `range` by `extent` steps of `stride`, in whichever direction they go.
  void extend(AddressRange& range, const Linear& extent, const Linear& stride) const;
  Linear absolute(const Linear& value) const;

  Analyzer* analyzer_;
  Builder* build_;
  std::vector<Axis> axes_;
  std::vector<Group> groups_;
  std::shared_ptr<const Tiles> tiles_;
};

}  // namespace tirflat
