#pragma once

// Made-up inputs, in several styles. Each style shows a kind of fault that the others can hide.

#include "interp/bindings.h"
#include "interp/clues.h"

namespace tirflat::interp {

/// The finalizer of SplitMix64, which gives the same numbers everywhere.
constexpr uint64_t scramble(uint64_t z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

enum class Values : uint8_t {
  /// Small multiples of a power of two, whose sums are exact in any order. They have many ties.
  Exact,
  /// All bits in use, so that nearly all differ.
  Rich,
  /// Exact ones with low bits set, of which a narrower type loses the same share from each.
  LowBits,
  /// At and around the programs' literals.
  NearLiterals,
  Negative,
  Positive,
  /// The extreme of each row is at one end of it, or at the other.
  Rising,
  Falling,
  /// Of any magnitude; then all large, and all small, as an overflow or an epsilon needs.
  Wide,
  Large,
  Small,
  Tiny,
  /// Their products neither vanish nor overflow. Bools are nearly all true.
  NearOne,
  /// Positive, with a sum of a little over 1 in each long row, as probabilities have.
  Shares,
  /// Nearly all 0 or false.
  Sparse,
  /// Some are infinite or NaN.
  Special,
  /// The last element of each row towers over the rest, or in an odd variant the first. A maximum that misses it
  /// lets an exponential overflow.
  Ends,
  /// All are 0, or all are 1, but for the `spikes`.
  Spiked,
  /// One parameter is all 0, so that nothing hides a small term.
  OneIsZero,
  /// Each parameter has one of the styles up to `Sparse`.
  Mixed,
};

/// With `Long`, one size is over a thousand, which takes several turns of a loop over tiles, and the others are tiny.
enum class Sizes : uint8_t { Small, Large, Round, One, Long };

struct Trial {
  Values values = Values::Exact;
  Sizes sizes = Sizes::Small;
  /// Tells trials of one style apart. For `OneIsZero`, it is the parameter, and for `Long`, the size.
  size_t variant = 0;
  /// Unless it is 0, every size is this, or the long one is.
  int64_t size = 0;
  /// A parameter whose integers are never tamed, since it may be another that needs that.
  std::optional<size_t> wild = {};
  /// Unless it is 0, that parameter's integers are the indices below this.
  int64_t extent = 0;
  /// For each parameter, the elements that get a value far from the others. It is high in an even variant.
  const std::vector<std::vector<bool>>* spikes = nullptr;
  /// It runs however large the program is, and the programs are not called the same without it.
  bool isNeeded = false;

  bool operator==(const Trial&) const = default;
};

/// A function may accept only some inputs: indices in range, divisors that are not 0, sizes that divide evenly.
/// Each attempt, from 0 up to `kAttempts`, is tamer than the last.
class Seeder {
 public:
  static constexpr int kAttempts = 7;
  /// After this one, the sizes are tamed too.
  static constexpr int kLastRaggedAttempt = 2;
  Seeder(uint64_t seed, const Trial& trial, int attempt, const Clues& first, const Clues& second);

  /// Gives a value to every scalar that has none.
  void chooseScalars(const Function& function, Bindings& bindings);
  /// `type` is that of the buffer's elements.
  void fill(Array& array, DType type, size_t param);

 private:
  uint64_t next() { return scramble(state_ += 0x9e3779b97f4a7c15); }
  int64_t between(int64_t low, int64_t high);
  /// From 0 up to 1.
  double fraction();
  double sign() { return between(0, 1) != 0 ? 1 : -1; }
  void chooseStyle();
  int64_t size(size_t sizeCount);
  // For an element that is `progress` of the way through its array.
  int64_t integer(DType type, double progress);
  double real(DType type, double progress);
  double nearLiteral(DType type);

  uint64_t state_;
  uint64_t sizeState_;
  Trial trial_;
  /// Of the parameter at hand.
  Values style_ = trial_.values;
  bool isWild_ = false;
  int attempt_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
  /// One element in this many is the exception in a `Sparse` or `NearOne` array.
  int64_t rarity_ = 2;
  int64_t rowLength_ = 1;
};

}  // namespace tirflat::interp
