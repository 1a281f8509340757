#include "interp/seeding.h"

#include <algorithm>

#include "interp/array_words.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

struct Ranges {
  /// Of integers, unless they take all values of their type.
  int64_t least;
  int64_t most;
  bool positiveFloats;
  /// Sizes are this or its double. With 0 they are ragged.
  int64_t roundSize;
};

constexpr Ranges kRanges[Seeder::kAttempts] = {
    {-100, 100, false, 0}, {0, 7, false, 0}, {1, 3, true, 0}, {1, 3, false, 16},
    {0, 1, true, 128},     {1, 1, true, 4},  {0, 0, true, 1},
};

}  // namespace

Seeder::Seeder(uint64_t seed, int trial, int attempt) : state_(seed), trial_(trial), attempt_(attempt) {
  state_ = next() + static_cast<uint64_t>(trial) * kAttempts + attempt;
}

/// SplitMix64, which gives the same numbers everywhere.
uint64_t Seeder::next() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

int64_t Seeder::between(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }

/// Every other trial has larger sizes, which cross the edge of a tile. The more sizes multiply, the smaller each is.
int64_t Seeder::size(size_t sizeCount) {
  const bool large = trial_ % 2 == 1;
  if (const int64_t round = kRanges[attempt_].roundSize) return large ? 2 * round : round;
  if (sizeCount > 4) return large ? between(4, 7) : between(2, 4);
  if (!large) return between(5, 13);
  return sizeCount == 1   ? between(131, 141)
         : sizeCount == 2 ? between(67, 77)
         : sizeCount == 3 ? between(33, 41)
                          : between(17, 23);
}

int64_t Seeder::integer(DType type) {
  // A narrow or unsigned integer is often a field of bits, all of which matter.
  if (type.isBool()) return between(0, 1);
  if (attempt_ == 0 && (type.bits <= 8 || type.isUnsigned())) return wrap(next(), type);
  return wrap(between(kRanges[attempt_].least, kRanges[attempt_].most), type);
}

double Seeder::real(DType type) {
  const int64_t most = type.bits == 16 ? 3 : 16;
  const int64_t multiple = between(kRanges[attempt_].positiveFloats ? 1 : -most, most);
  // Rounding takes the same share from every value, so the errors of a sum do not cancel.
  const double lowBits = usesLowBits_ && type.bits > 16 ? 0x1p-12 + 0x1p-30 : 0;
  return static_cast<double>(multiple) / (type.bits == 16 ? 2 : 4) * (1 + lowBits);
}

void Seeder::chooseScalars(const Function& function, Bindings& bindings) {
  std::vector<const Var*> sizes;
  for (const Param& param : function.params) {
    for (Expr extent : param.buffer ? param.buffer->shape : Exprs()) {
      walk(extent, [&](Expr e) {
        const Var* var = bindings.unbound(e);
        if (!var || !var->type.isInteger()) return;
        sizes.push_back(var);
        bindings.scalars[var] = 0;
      });
    }
  }
  int64_t previous = 0;
  for (const Var* var : sizes) {
    int64_t value = size(sizes.size());
    if (value == previous && kRanges[attempt_].roundSize == 0) ++value;  // equal sizes would hide a mix-up
    bindings.scalars[var] = previous = std::min(value, var->type.maxValue());
  }
  completeGeometry(function, bindings, attempt_ < 2 ? between(1, 3) : 0);
  for (const Var* var : scalarsOf(function)) {
    if (!bindings.unbound(var)) continue;
    const DType type = var->type.element();
    // An integer may well be a size or an index, so only one trial tries a negative one.
    const bool isFree = attempt_ == 0 && trial_ % 2 == 1 && type.isSigned() && !var->isSize;
    const bool isSmall = type.isBool() || attempt_ == 1 || attempt_ == 2 || attempt_ == kAttempts - 1;
    bindings.scalars[var] = type.isFloat() ? fromReal(real(type), type)
                            : isSmall      ? integer(type)
                                           : wrap(isFree ? between(-13, -5) : size(4), type);
  }
}

void Seeder::fill(Array& array, DType type) {
  const size_t count = array.size();
  for (size_t i = 0; i < count; ++i) {
    setWord(array, i, type.isFloat() ? fromReal(real(type), isMinifloat(type) ? type : array.dtype) : integer(type));
  }
}

}  // namespace tirflat::interp
