#pragma once

#include "passes/wmma/fragment_layout.h"

namespace tirflat::wmma {

/// A tile of memory, as a WMMA call takes it.
struct Tile {
  const Buffer* buffer = nullptr;
  /// In elements: of the first one, from one row or column to the next, and from the first to past the last.
  Expr offset = nullptr;
  Expr stride = nullptr;
  Expr span = nullptr;
  bool columnMajor = false;
};

/// Makes each run of `pitch` elements of a flat buffer start `paddedPitch` after the one before.
struct Padding {
  const Buffer* buffer;
  int64_t pitch;
  int64_t paddedPitch;
};

/// A refusal that padding may cure.
class NeedsPadding : public InputError {
 public:
  NeedsPadding(const InputError& refusal, Padding padding) : InputError(refusal), padding(padding) {}

  Padding padding;
};

/// A change of variables, from a warp's lanes and a nest's loops to a tile's row, column and depth and loops over
/// tiles. It is one-to-one by construction, so a nest that it fits covers each tile exactly once.
/// Every method refuses what it cannot prove. The kernel's analyzer must stay inside the nest.
class Tiling : KernelView {
 public:
  /// `registerIndex` indexes the accumulator, and is the first index of `axes`, which are those of the nest.
  /// The tiles of a `matmul` have a depth too. The analyzer is left under the guard.
  Tiling(const KernelView& kernel, const FragmentLayout& layout, const Nest& nest, Expr registerIndex,
         std::vector<Axis> axes, const Matmul* matmul = nullptr);

  /// Over the tiles, outermost first.
  NestLoops loops;
  /// The nest's guard for a whole tile, or null for always.
  Expr guard = nullptr;
  /// An index into the accumulator's fragments.
  Expr fragment = nullptr;

  /// Whether the address changes from one column of the accumulator to the next.
  bool followsColumns(Expr index) const;
  /// Whether no two elements have the same address.
  bool isOneToOne(Expr index) const;
  /// The tile of `buffer[index]` that fills a fragment of that kind.
  Tile tile(const Buffer& buffer, Expr index, MemoryKind kind) const;

 private:
  struct Value {
    const Var* var;
    Linear sum;
  };

  NestLoops takeDepth(const Matmul& matmul);
  Linear takeLoops(Linear registerIndex);
  Linear alongRun(const Linear& tile, std::string_view name, int side);
  void assign(const Var* var, int64_t divisor, const Linear& value);
  void assign(const LayoutSplits& splits, const Linear& number);
  void assignRegister(const LayoutSplit& split, const Linear& value);
  Linear change(Linear sum) const;
  void requireAligned(const Buffer& buffer, const Linear& offset, const Linear& stride, int contiguous,
                      DType type) const;
  [[noreturn]] void refuseLayout() const;

  const FragmentLayout& layout_;
  const Nest& nest_;
  SourceLoc loc_;
  std::vector<Axis> axes_;

  std::vector<Value> values_;
  /// The row, the column and, for a matmul, the depth.
  NestLoops within_;
  /// Everything that a value must not depend on to be the same for a whole tile.
  VarList divergent_;
};

}  // namespace tirflat::wmma
