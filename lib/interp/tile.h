#pragma once

#include "interp/machine.h"

namespace tirflat::interp {

/// A small row-major matrix: an operand of a tensor-core instruction.
struct Tile {
  Tile(int rows, int columns, DType type) : rows(rows), columns(columns), type(type), words(rows * columns) {}
  Word& at(int row, int column) { return words[row * columns + column]; }
  Tile transposed() const;

  int rows;
  int columns;
  DType type;
  std::vector<Word> words;
};

/// An operand of `mma` or `wgmma`, as the lanes of a warp hold it.
struct HeldTile {
  Reg registers;
  /// Where in the tile each item lies, lane by lane.
  std::span<const int> places = {};

  static constexpr size_t kMostItems = 128;
  size_t items() const { return places.size() / kWarpSize; }

  void read(Machine& m, Tile& tile, Lane first, const AccessSite& access) const {
    std::array<Word, kMostItems> own;
    for (Lane lane = 0; lane < kWarpSize; ++lane) {
      m.read(m.column(registers)[first + lane], tile.type, std::span(own).first(items()), access, first + lane);
      for (size_t i = 0; i < items(); ++i) tile.words[places[lane * items() + i]] = own[i];
    }
  }
  void write(Machine& m, const Tile& tile, Lane first, const AccessSite& access) const {
    std::array<Word, kMostItems> own;
    for (Lane lane = 0; lane < kWarpSize; ++lane) {
      for (size_t i = 0; i < items(); ++i) own[i] = tile.words[places[lane * items() + i]];
      m.write(m.column(registers)[first + lane], tile.type, std::span(own).first(items()), access, first + lane);
    }
  }
};

class Compiler;
/// A tile whose rows, or if `transposed` whose columns, are dealt out to a group of four lanes in runs of `run` items.
HeldTile held(Compiler& c, Reg registers, int rows, int columns, int run, bool transposed);

enum class TileProduct : uint8_t { Multiply, MultiplySaturating, XorBits, AndBits };

/// c += a * b. A sum of floats is rounded once, at its end.
void multiplyAccumulate(Machine& m, TileProduct product, const Tile& a, const Tile& b, Tile& c, SourceLoc loc);

}  // namespace tirflat::interp
