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

}  // namespace

void multiplyAccumulate(Machine& m, TileProduct product, const Tile& a, const Tile& b, Tile& c) {
  const bool onBits = product == TileProduct::XorBits || product == TileProduct::AndBits;
  const std::vector<double> left = realsOf(a, onBits);
  const std::vector<double> right = realsOf(b, onBits);
  std::vector<double> sums = realsOf(c, false);
  for (int i = 0; i < c.rows; ++i) {
    double* row = &sums[i * c.columns];
    for (int k = 0; k < a.columns; ++k) {
      const double x = left[i * a.columns + k];
      const double* y = &right[k * c.columns];
      for (int j = 0; j < c.columns; ++j) row[j] += product == TileProduct::XorBits ? x != y[j] : x * y[j];
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) {
    const DType wide = product == TileProduct::MultiplySaturating ? kInt32 : kInt64;
    c.words[i] = c.type.isFloat() ? m.rounded(sums[i], c.type)
                                  : wrap(convert(fromReal(sums[i], kFloat64), kFloat64, wide), c.type);
  }
}

}  // namespace tirflat::interp
