#pragma once

// Made-up inputs. Floats are small multiples of a power of two, so that their sums are exact in any order.

#include "interp/bindings.h"

namespace tirflat::interp {

/// A function may accept only some inputs: indices in range, divisors that are not 0, sizes that divide evenly.
/// Each attempt, from 0 up to `kAttempts`, is tamer than the last.
class Seeder {
 public:
  static constexpr int kAttempts = 7;
  /// The first in which floats are positive, as a logarithm or a square root needs.
  static constexpr int kFirstPositiveAttempt = 2;
  Seeder(uint64_t seed, int trial, int attempt);

  /// From now on, wide floats get low bits that a narrower type would lose. Their sums are no longer exact.
  void useLowBits() { usesLowBits_ = true; }

  /// Gives a value to every scalar that has none.
  void chooseScalars(const Function& function, Bindings& bindings);
  /// `type` is that of the buffer's elements.
  void fill(Array& array, DType type);

 private:
  uint64_t next();
  int64_t between(int64_t low, int64_t high);
  int64_t size(size_t sizeCount);
  int64_t integer(DType type);
  double real(DType type);

  uint64_t state_;
  int trial_;
  int attempt_;
  bool usesLowBits_ = false;
};

}  // namespace tirflat::interp
