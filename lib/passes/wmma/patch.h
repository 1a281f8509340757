#pragma once

#include "passes/wmma/product.h"

namespace tirflat::wmma {

/// One digit of a row or column number, and where the scalar code keeps it: in the lane, or in the local index.
struct Place {
  /// Null for the index of the thread's local buffer, its slot.
  const Var* lane;
  /// What one step of the digit adds to the lane or the slot.
  int64_t step;
  int64_t extent;
};
/// Least significant first.
using Places = std::vector<Place>;

/// The smallest part of an accumulator that is whole tiles and takes every lane of a warp. With a 16x16 tile and
/// `C_local[j]` standing for `C[lane // 2, lane % 2 * 8 + j]`:
///
///   rows = {lane // 2}    columns = {slot % 8, lane % 2}
///
/// Every element thus has one fragment, and one place in it.
struct Patch {
  MmaShape shape;
  Places rows, columns;
  /// Digits of the lane that choose among tiles which are not adjacent.
  Places spare;
  /// The other digits of the slot, which number the patches.
  Places outer;
  /// Slots are counted from here. It is not 0 in a local buffer with room for other threads' elements.
  Linear origin;

  int64_t rowTiles() const { return extentOf(rows) / shape.m; }
  int64_t columnTiles() const { return extentOf(columns) / shape.n; }
  int64_t tiles() const { return extentOf(spare) * rowTiles() * columnTiles(); }
  /// In the whole accumulator.
  int64_t fragments() const { return extentOf(outer) * tiles(); }
  /// All that are in the slot, by increasing step.
  Places slotPlaces() const;

  /// The number of the patch that starts at `slot`. Nothing unless one provably does, and no slot has two meanings.
  std::optional<Linear> numberAt(Analyzer& facts, Linear slot) const;
};

/// The patches that the operands' addresses allow, likeliest first. Refuses if a warp covers no whole tile.
/// They are only proposals: a `Tiling` proves what it uses. The kernel's facts are those inside the first product.
std::vector<Patch> proposePatches(const KernelView& kernel, const Accumulator& accumulator,
                                  std::span<const Product> products);

/// The axes of a product's nest and of `lanes`, with the strides of the slot and of the two operands.
std::vector<Axis> productAxes(const KernelView& kernel, const Product& product, const Linear& origin,
                              const NestLoops& lanes);

/// Axes along which both operands count evenly, fastest first.
using Run = std::vector<Axis>;

/// Moves a run of axes that `belong` out of `pool`: one whose extent is a multiple of `tile`, and no longer than that
/// needs. If there is none it gives the longest, and leaves `pool` alone.
Run takeRun(std::vector<Axis>& pool, int64_t tile, FunctionRef<bool(const Axis&)> belongs);

}  // namespace tirflat::wmma
