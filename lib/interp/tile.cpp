#include "interp/tile.h"

#include <algorithm>

namespace tirflat::interp {
namespace {

/// Every integer that a tensor core multiplies or sums is exact in a double.
std::vector<double> realsOf(const Tile& tile, bool asBits) {
  std::vector<double> reals;
  reals.reserve(tile.words.size());
  for (Word word : tile.words) {
    reals.push_back(tile.type.isFloat() ? toReal(word, tile.type) : static_cast<double>(asBits ? word & 1 : word));
  }
  return reals;
}

/// The same product, one operation at a time, for words that need not be numbers.
void multiplyWords(Machine& m, const Tile& a, const Tile& b, Tile& c) {
  const DType wide = c.type.isFloat() ? kFloat64 : c.type;
  const auto widened = [&](Tile tile) {
    for (Word& word : tile.words) word = m.cast(word, tile.type, wide);
    return tile;
  };
  Tile left = widened(a);
  Tile right = widened(b);
  for (int i = 0; i < c.rows; ++i) {
    for (int j = 0; j < c.columns; ++j) {
      Word sum = m.cast(c.at(i, j), c.type, wide);
      for (int k = 0; k < a.columns; ++k) {
        const Word term = m.compute(Meaning::binary(BinaryOp::Mul, wide), {left.at(i, k), right.at(k, j)});
        sum = m.compute(Meaning::binary(BinaryOp::Add, wide), {sum, term});
      }
      c.at(i, j) = m.cast(sum, wide, c.type);
    }
  }
}

}  // namespace

Tile Tile::transposed() const {
  Tile result(columns, rows, type);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) result.at(column, row) = words[row * columns + column];
  }
  return result;
}

void multiplyAccumulate(Machine& m, TileProduct product, const Tile& a, const Tile& b, Tile& c, SourceLoc loc) {
  for (const Tile* tile : {&a, &b, static_cast<const Tile*>(&c)}) {
    if (!m.inspects()) break;
    if (product == TileProduct::Multiply && (m.mode.domain || std::ranges::any_of(tile->words, isUnset))) {
      return multiplyWords(m, a, b, c);
    }
    for (Word word : tile->words) m.requireNumber(word, loc);
  }
  const bool onBits = product == TileProduct::XorBits || product == TileProduct::AndBits;
  const std::vector<double> left = realsOf(a, onBits);
  const std::vector<double> right = realsOf(b, onBits);
  std::vector<double> sums = realsOf(c, false);
  // Every tile is a multiple of eight columns wide, and eight sums fit in registers.
  for (size_t start = 0; start < sums.size(); start += 8) {
    std::array<double, 8> part{};
    std::copy_n(&sums[start], 8, part.begin());
    for (int k = 0; k < a.columns; ++k) {
      const double x = left[start / c.columns * a.columns + k];
      const double* y = &right[k * c.columns + start % c.columns];
      if (product == TileProduct::XorBits) {
        for (int j = 0; j < 8; ++j) part[j] += x != y[j];
      } else {
#pragma GCC unroll 8
        for (int j = 0; j < 8; ++j) part[j] += x * y[j];
      }
    }
    std::copy_n(part.begin(), 8, &sums[start]);
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    const DType wide = product == TileProduct::MultiplySaturating ? kInt32 : kInt64;
    c.words[i] = c.type.isFloat() ? m.rounded(sums[i], c.type)
                                  : wrap(convert(fromReal(sums[i], kFloat64), kFloat64, wide), c.type);
  }
}

}  // namespace tirflat::interp
