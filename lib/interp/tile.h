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

enum class TileProduct : uint8_t { Multiply, MultiplySaturating, XorBits, AndBits };

/// c += a * b. A sum of floats is rounded once, at its end.
void multiplyAccumulate(Machine& m, TileProduct product, const Tile& a, const Tile& b, Tile& c, SourceLoc loc);

}  // namespace tirflat::interp
