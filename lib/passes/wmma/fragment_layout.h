#pragma once

#include "passes/wmma/matmul.h"

namespace tirflat::wmma {

/// A split of a row or column number, and where the scalar code keeps it: in the lane, or in the register index, which
/// is the index into the thread's local buffer.
struct LayoutSplit {
  /// Null for the register index.
  const Var* lane;
  /// What one step of the split adds to the lane or the register index.
  int64_t step;
  int64_t extent;
};
/// Least significant first.
using LayoutSplits = std::vector<LayoutSplit>;

/// Which lane and register hold each element of an accumulator. It repeats in patches: the smallest parts that are
/// whole tiles and take every lane of a warp. With a 16x16 tile and `C_local[j]` standing for `C[lane // 2, lane % 2 *
/// 8 + j]`:
///
///   rows = {lane // 2}    columns = {j % 8, lane % 2}
///
/// Every element thus has one fragment, and one place in it.
struct FragmentLayout {
  MmaShape shape;
  LayoutSplits rows, columns;
  /// Splits of the lane that choose among tiles which are not adjacent.
  LayoutSplits spare;
  /// The other splits of the register index, which number the patches.
  LayoutSplits outer;
  /// Register indices are counted from here. It is not 0 in a local buffer with room for other threads' elements.
  Linear origin;

  int64_t rowTiles() const { return extentOf(rows) / shape.m; }
  int64_t columnTiles() const { return extentOf(columns) / shape.n; }
  int64_t tiles() const { return extentOf(spare) * rowTiles() * columnTiles(); }
  /// In the whole accumulator.
  int64_t fragments() const { return extentOf(outer) * tiles(); }
  /// All that are in the register index, by increasing step.
  LayoutSplits registerSplits() const;

  /// The number of the patch that starts there. Nothing unless one provably does, and no register has two meanings.
  std::optional<Linear> numberAt(Analyzer& analyzer, Linear registerIndex) const;
};

/// The layouts that the operands' addresses allow, likeliest first. Refuses if a warp covers no whole tile.
/// They are only proposals: a `Tiling` proves what it uses.
std::vector<FragmentLayout> proposeLayouts(const KernelView& kernel, const Accumulator& accumulator,
                                           std::span<const Matmul> matmuls);

/// The axes of a matmul's nest and of `lanes`, with the strides of the register index and of the two operands.
std::vector<Axis> matmulAxes(const KernelView& kernel, const Matmul& matmul, const Linear& origin,
                             const NestLoops& lanes);

/// Axes along which both operands count evenly, fastest first.
using Run = std::vector<Axis>;

/// Moves a run of axes that `belong` out of `pool`: one whose extent is a multiple of `tile`, and no longer than that
/// needs. If there is none it gives the longest, and leaves `pool` alone.
Run takeRun(std::vector<Axis>& pool, int64_t tile, FunctionRef<bool(const Axis&)> belongs);

}  // namespace tirflat::wmma
