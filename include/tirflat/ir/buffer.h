#pragma once

#include "tirflat/ir/expr.h"

namespace tirflat {

/// The axis of a layout that is ordinary memory.
inline constexpr std::string_view kMemoryAxis = "m";

/// One digit of a tile layout: it takes `extent` values, each `stride` apart along `axis`.
struct TileIter {
  Expr extent;
  Expr stride;
  std::string_view axis;
};

struct TileOffset {
  Expr value;
  std::string_view axis;
};

/// XORs `length` bits of an address, taken `atomLength` bits higher, into those above its lowest `perElement` bits.
struct Swizzle {
  int perElement;
  int length;
  int atomLength;
  /// False swaps the two groups of bits.
  bool inner;
};

/// `T.TileLayout`, and the swizzle composed with it. With no shard, the elements are in row-major order.
struct TileLayout {
  /// Splits an element's row-major number, the last digit varying fastest.
  std::span<const TileIter> shard;
  /// Further copies of each element: they take room, but do not move its address.
  std::span<const TileIter> replica;
  std::span<const TileOffset> offsets;
  std::optional<Swizzle> swizzle;
};

/// A typed, shaped view of the memory behind `data`. It has one definition, and the node is its identity.
/// Views of one memory share `data`, unless a `Let` made a second pointer into it.
struct Buffer {
  /// Dense within the function. Set by the builder.
  uint32_t id = 0;
  SourceLoc loc;
  std::string_view name;
  DType dtype;
  const Var* data = nullptr;
  Exprs shape;
  /// In elements. Empty for row-major.
  Exprs strides;
  /// In elements. Null for none.
  Expr elemOffset = nullptr;
  /// Of `data`, in bytes.
  int alignment = kDefaultAlignment;
  /// `elemOffset` is a multiple of this.
  int offsetFactor = 1;
  /// `buffer_type="auto"`: a dimension of extent 1 has stride 0.
  bool autoBroadcast = false;
  /// The dimensions at which a new physical axis starts, in increasing order.
  std::span<const int> axisSeparators;
  /// Null for none. A layout is used instead of `strides`.
  const TileLayout* layout = nullptr;
  /// Keyword arguments that are only carried along, such as `allocated_addr`.
  Annotations keywords;

  static constexpr int kDefaultAlignment = 64;

  size_t rank() const { return shape.size(); }
  const Scope& scope() const { return data->scope; }
  /// One dimension, and an index is the element's place after `data`.
  bool isFlat() const { return rank() == 1 && strides.empty() && !elemOffset && !layout && !autoBroadcast; }
};

/// The indices from `begin` up to but not including `end`. A null `end` means the single index `begin`.
struct Range {
  Expr begin;
  Expr end;
};

/// A box within a buffer, with one range per dimension.
struct Region {
  const Buffer* buffer = nullptr;
  std::span<const Range> ranges;
};

}  // namespace tirflat
