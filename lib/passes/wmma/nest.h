#pragma once

#include <array>

#include "passes/wmma/outline.h"

namespace tirflat::wmma {

/// Counts from 0.
struct NestLoop {
  const Var* var;
  int64_t extent;
  LoopKind kind = LoopKind::Unrolled;
};
using NestLoops = std::vector<NestLoop>;

VarList varsOf(const NestLoops& loops);
/// The number of values that some loops or digits take together, up to a limit that keeps products of it from
/// overflowing.
template <class Digits>
int64_t extentOf(const Digits& digits) {
  constexpr int64_t kLimit = (1 << 20) + 1;  // odd, so that it is no multiple of a tile
  int64_t count = 1;
  for (const auto& digit : digits) count = std::min(count * std::min(digit.extent, kLimit), kLimit);
  return count;
}

/// One store and the loops and guards around it, seen as a perfect nest of scalar code: `buffer[index] = value`.
/// Whatever else those loops hold is left out, and so is the question whether it may be.
struct Nest {
  NodeId store;
  /// The outermost statement that has been taken in.
  NodeId root;
  /// Outermost first.
  NestLoops loops;
  /// Null for always. It reads no memory.
  Expr guard = nullptr;
  const Buffer* buffer;
  Expr index;
  Expr value;

  /// The store alone, with a loop for the lanes of a vector. Nothing if it has no such form.
  static std::optional<Nest> of(Builder& build, const Outline& outline, NodeId store);
  /// Takes in the parent of `root`. Otherwise it changes nothing, and says what is wrong with that statement.
  [[nodiscard]] std::string_view widen(Builder& build, const Outline& outline);
};

/// `var // divisor % extent`: a part of a loop along which each of up to three indices moves by even steps.
struct Axis {
  const Var* var;
  int64_t divisor;
  int64_t extent;
  std::array<int64_t, 3> strides{};
  /// False for a whole loop along which some index moves unevenly. The strides are then 0 and mean nothing.
  bool even = true;

  /// Splits off the `count` steps that vary fastest, and keeps the rest. `count` divides the extent.
  Axis takeLow(int64_t count);
};

/// Splits each loop, however it was fused, into axes. Slower axes come first. The loops must be bound in `analyzer`.
std::vector<Axis> splitIntoAxes(Analyzer& analyzer, const NestLoops& loops, ListArg<Linear> indices);
/// The axes that move the first index, by increasing stride, if no two of their steps give it the same value.
std::optional<std::vector<Axis>> oneToOneAxes(std::span<const Axis> axes);
/// `index` in the first iteration.
Linear atStart(Analyzer& analyzer, Linear index, const NestLoops& loops);

}  // namespace tirflat::wmma
