#include "interp/seeding.h"

#include <algorithm>

#include "interp/array_words.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

struct Ranges {
  /// Of integers, unless they take all values of their type.
  int64_t least;
  int64_t most;
  /// Sizes are this or its double. With 0 they are ragged.
  int64_t roundSize;
};

constexpr Ranges kRanges[Seeder::kAttempts] = {
    {-100, 100, 0}, {0, 7, 0}, {1, 3, 0}, {1, 3, 16}, {0, 1, 128}, {1, 1, 4}, {0, 0, 1},
};

}  // namespace

Seeder::Seeder(uint64_t seed, const Trial& trial, int attempt, const Clues& first, const Clues& second)
    : state_(seed), sizeState_(scramble(seed + attempt)), trial_(trial), attempt_(attempt) {
  for (uint64_t part : {uint64_t(trial.values), uint64_t(trial.sizes), uint64_t(attempt), uint64_t{trial.variant}})
    state_ = next() + part;
  std::ranges::set_union(first.reals, second.reals, std::back_inserter(reals_));
  std::ranges::set_union(first.integers, second.integers, std::back_inserter(integers_));
}

int64_t Seeder::between(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }

double Seeder::fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

void Seeder::chooseStyle() {
  if (trial_.values == Values::Mixed) style_ = static_cast<Values>(between(0, static_cast<int>(Values::Sparse)));
}

/// Large sizes cross the edge of a tile. The more sizes multiply, the smaller each is.
int64_t Seeder::size(size_t sizeCount) {
  const bool large = trial_.sizes == Sizes::Large;
  if (trial_.sizes == Sizes::Long) return 4;
  if (trial_.size != 0) return trial_.size;
  if (trial_.sizes == Sizes::One) return 1;
  if (const int64_t round = kRanges[attempt_].roundSize) return large ? 2 * round : round;
  if (trial_.sizes == Sizes::Round) return sizeCount <= 2 ? 64 : sizeCount == 3 ? 32 : sizeCount == 4 ? 16 : 4;
  if (sizeCount > 4) return large ? between(4, 7) : between(2, 4);
  if (!large) return between(5, 13);
  return sizeCount == 1   ? between(131, 141)
         : sizeCount == 2 ? between(67, 77)
         : sizeCount == 3 ? between(33, 41)
                          : between(17, 23);
}

int64_t Seeder::integer(DType type, double progress) {
  using enum Values;
  const Values values = style_;
  const bool isRare = (values == Sparse || values == NearOne) && between(1, rarity_) == 1;
  if (type.isBool()) {
    if (values == Negative || values == Positive) return values == Positive;
    return values == Sparse ? isRare : values == NearOne ? !isRare : between(0, 1);
  }
  if (isWild_ && trial_.extent != 0)
    return wrap(between(0, 3) == 0 ? trial_.extent - 1 : between(0, trial_.extent - 1), type);
  // A narrow or unsigned integer is often a field of bits, all of which matter. It is seldom an index.
  const bool isBits = type.bits <= 8 || type.isUnsigned();
  if (const Ranges& tame = kRanges[attempt_]; attempt_ > (isBits ? 1 : 0) && !isWild_) {
    // The offsets of ragged rows must rise.
    const auto rising = static_cast<int64_t>(progress * static_cast<double>(tame.most - tame.least + 1));
    return wrap(values == Rising ? tame.least + rising : between(tame.least, tame.most), type);
  }
  const int64_t most = std::min<int64_t>(type.maxValue(), 30'000);
  const int64_t least = std::max(type.minValue(), -most);
  const auto ofAnySize = [&] { return wrap(next(), type) >> between(0, type.bits - 1); };
  switch (values) {
    case NearLiterals:
      if (integers_.empty() || between(0, 3) == 0) return ofAnySize();
      return wrap(static_cast<uint64_t>(integers_[next() % integers_.size()]) + between(-1, 1), type);
    case Negative: return type.isSigned() ? between(least, -1) : between(0, 1);
    case Positive: return between(1, most);
    case Rising: return least + static_cast<int64_t>(progress * static_cast<double>(most - least));
    case Falling: return most - static_cast<int64_t>(progress * static_cast<double>(most - least));
    case Rich:
    case Wide: return ofAnySize();
    case Large: return wrap(next(), type);
    case Small:
    case Tiny: return wrap(between(-2, 2), type);
    case NearOne: return wrap(isRare ? 2 : between(-2, 1) * 2 + 1, type);
    case Sparse: return isRare ? ofAnySize() : 0;
    default: return isBits ? wrap(next(), type) : between(kRanges[0].least, kRanges[0].most);
  }
}

double Seeder::nearLiteral(DType type) {
  const bool ofInteger = !integers_.empty() && (reals_.empty() || between(0, 3) == 0);
  const double literal = ofInteger        ? static_cast<double>(integers_[next() % integers_.size()])
                         : reals_.empty() ? 0
                                          : reals_[next() % reals_.size()];
  switch (between(0, 7)) {
    case 0: return literal;
    case 1: return literal * (1 + sign() * std::ldexp(1, -fractionBits(type)));
    case 2: return literal + sign() * fraction();
    case 3: return -literal * (0.5 + fraction());
    case 4: return sign() * std::sqrt(std::fabs(literal)) * (0.5 + fraction());
    case 5: return static_cast<double>(between(-2, 2)) / 2;
    default: return literal * (0.25 + 2 * fraction());
  }
}

double Seeder::real(DType type, double progress) {
  using enum Values;
  const auto exact = [&] {
    return type.bits == 16 ? static_cast<double>(between(-3, 3)) / 2 : static_cast<double>(between(-16, 16)) / 4;
  };
  const auto upTo = [&](double size) { return (2 * fraction() - 1) * size; };
  switch (style_) {
    case Exact: return exact();
    case LowBits: return exact() * (1 + (type.bits > 16 ? 0x1p-12 + 0x1p-30 : 0x1p-9));
    case NearLiterals: return nearLiteral(type);
    case Negative: return -0.125 - 2 * fraction();
    case Positive: return 0.125 + 2 * fraction();
    case Rising: return 8 * progress - 4;
    case Falling: return 4 - 8 * progress;
    case Wide: return sign() * std::exp2(upTo(type.bits > 16 ? 16 : 7));
    case Large: return upTo(type.bits > 16 ? 512 : 32);
    case Small: return upTo(0x1p-8);
    case Tiny: return upTo(type == kFloat16 ? 0x1p-12 : 0x1p-20);
    case NearOne: return sign() * (between(1, rarity_) == 1 ? std::exp2(between(-1, 1)) * 1.25 : 1);
    case Special:
      if (between(1, rarity_) <= 2) return between(0, 2) == 0 ? NAN : sign() * INFINITY;
      return trial_.variant == 0 ? upTo(2) : std::round(upTo(2));  // code for rows with a NaN meets ties too
    case Shares: return fraction() * std::min(1.0, 2.6 / static_cast<double>(rowLength_));
    case Sparse: return between(1, rarity_) == 1 ? upTo(8) : 0;
    default: return upTo(2);
  }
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
  const bool isRagged = trial_.sizes <= Sizes::Large && trial_.size == 0 && kRanges[attempt_].roundSize == 0;
  // Spikes mark elements of the first trial's arrays, so they need its sizes.
  const bool keepsSizes = trial_.spikes || trial_ == Trial();
  if (keepsSizes) std::swap(state_, sizeState_);
  int64_t previous = 0;
  for (const Var* var : sizes) {
    const bool isLong = trial_.sizes == Sizes::Long && var == sizes[trial_.variant % sizes.size()];
    int64_t value = !isLong ? size(sizes.size()) : trial_.size != 0 ? trial_.size : between(1100, 1200);
    if (value == previous && isRagged) ++value;  // equal sizes would hide a mix-up
    bindings.scalars[var] = previous = std::min(value, var->type.maxValue());
  }
  completeGeometry(function, bindings, attempt_ < 2 && isRagged ? between(1, 3) : 0);
  if (keepsSizes) std::swap(state_, sizeState_);
  DataValues values(function);
  for (const Var* var : scalarsOf(function)) {
    if (!bindings.unbound(var)) continue;
    chooseStyle();
    const DType type = var->type.element();
    // An integer may well be a size or an index, so few trials try a negative one, or a large one.
    const bool isFree = attempt_ == 0 && !var->isSize && values.isData(var);
    const bool isSmall = attempt_ == 1 || attempt_ == 2 || attempt_ == kAttempts - 1;
    const bool isStyled = type.isBool() || isSmall || (isFree && trial_.values != Values::Exact);
    const bool isNegative = isFree && trial_.sizes == Sizes::Large && type.isSigned();
    // A float that is 0 would switch a term off.
    const double number = real(type.isFloat() ? type : kFloat32, fraction());
    bindings.scalars[var] = type.isFloat()
                                ? fromReal(number == 0 && trial_.values == Values::Exact ? 1.5 : number, type)
                            : isStyled ? integer(type, fraction())
                                       : wrap(isNegative ? between(-13, -5) : size(4), type);
  }
}

void Seeder::fill(Array& array, DType type, size_t param) {
  if (trial_.values == Values::OneIsZero && param == trial_.variant) return;
  isWild_ = trial_.wild == param;
  chooseStyle();
  const size_t count = array.size();
  rowLength_ = array.shape.empty() ? 1 : array.shape.back();
  for (size_t i = 0; i < count; ++i) {
    // Stretches of any length then have just a few exceptions, or none.
    if (i % 64 == 0) rarity_ = int64_t{4} << (i * 8 / count * 3 / 2);
    const double progress = (static_cast<double>(i) + 0.5) / static_cast<double>(count);
    const bool isSpike = trial_.spikes && i < (*trial_.spikes)[param].size() && (*trial_.spikes)[param][i];
    const bool isHigh = trial_.variant % 2 == 0;
    if (!type.isFloat()) {
      // All bits are set around a low spike, as an `and` needs.
      const Word spike = isHigh ? std::min<Word>(type.maxValue(), 30'000) : std::max<Word>(type.minValue(), -30'000);
      const Word level = isHigh ? 0 : wrap(~uint64_t{0}, type);
      setWord(array, i, isSpike ? spike : style_ == Values::Spiked && attempt_ == 0 ? level : integer(type, progress));
    } else {
      const bool towers = style_ == Values::Ends && (i + isHigh) % rowLength_ == 0;
      const double value = towers                     ? 1024
                           : isSpike                  ? (isHigh ? 64 : -64)
                           : style_ == Values::Spiked ? !isHigh
                                                      : real(type, progress);
      const double largest = largestReal(type);
      const Word word = fromReal(std::isfinite(value) ? std::clamp(value, -largest, largest) : value, type);
      setWord(array, i, isMinifloat(type) ? word : convert(word, type, array.dtype));
    }
  }
}

}  // namespace tirflat::interp
