#pragma once

// Which thread holds which element of a tile, and in which of its registers.

#include "tirflat/ir/builder.h"

namespace tirflat {

/// The most that one lane moves with one instruction.
inline constexpr int kVectorBytes = 16;
constexpr int bytesOf(DType type) { return type.totalBits() / 8; }

/// Splits a number, a loop's variable or an element's row-major place, into mixed-radix digits. Each digit picks a
/// thread or a register. Threads that no digit tells apart hold copies.
///
/// Its text has `EXTENT@KIND STRIDE` for each digit, the highest first: in "4@r8 32@t1 8@v1" each of 32 threads has
/// four vectors of 8.
struct ThreadLayout {
  /// `Vector` is a register whose neighbours are accessed with it.
  enum Kind : char { Thread = 't', Register = 'r', Vector = 'v' };
  struct Digit {
    int64_t extent;
    Kind kind;
    /// How far a step moves the number of the thread, or of the register.
    int64_t stride;

    bool operator==(const Digit&) const = default;
  };

  /// None has the extent 1.
  SmallVector<Digit> digits;

  ThreadLayout(std::initializer_list<Digit> highestFirst = {});
  /// Neighbouring vectors of `width` go to `threads` threads that are `spacing` apart, `rounds` times over.
  static ThreadLayout striped(int64_t rounds, int64_t threads, int64_t spacing, int64_t width);
  /// Nothing without the annotation. Refuses a text that is no layout.
  static std::optional<ThreadLayout> of(Annotations annotations, SourceLoc loc);
  Annotations annotate(Builder& build, Annotations annotations = {}) const;

  int64_t size() const;
  /// How many elements each thread has.
  int64_t registers() const;
  /// The same elements in the same places, accessed one by one.
  ThreadLayout withoutVectors() const;

  bool operator==(const ThreadLayout& other) const;
};
void appendTo(std::string& out, const ThreadLayout& layout);

/// The layouts of the two axes of a matrix.
struct MatrixLayout {
  ThreadLayout rows, columns;

  /// For copying: neighbouring threads have neighbouring vectors of a row. The sizes are powers of two.
  static MatrixLayout coalesced(int64_t rows, int64_t columns, int64_t threads, int64_t width);
  /// That of the accumulators of `mma.sync`. Of every 16x8 piece of its warp's tile, a lane has two neighbours in each
  /// of the rows lane / 4 and lane / 4 + 8. With whole rows in one warp, it is also that of a first operand of 16 bits.
  static MatrixLayout mma(int64_t rows, int64_t columns, int64_t warpRows, int64_t warpColumns);

  /// Of the elements' row-major places.
  ThreadLayout joined() const;
};

}  // namespace tirflat
