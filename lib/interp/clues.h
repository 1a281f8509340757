#pragma once

// What a program's text says about the inputs that could tell it from another.

#include <set>

#include "tirflat/interp/interpreter.h"

namespace tirflat::interp {

struct Clues {
  /// Of the function, and of those that it calls.
  explicit Clues(const Program& program);

  /// Its float literals, apart from 0 and those at a type's limit.
  std::set<double> reals;
  /// The literals that it compares data with.
  std::set<double> thresholds;
  std::set<int64_t> integers;
  /// The literals that it compares a size with, or divides one by.
  std::set<int64_t> sizes;
  /// Of those, the ones that it compares a size with as it stands.
  std::set<int64_t> sizeBounds;
  /// The literal extents of its parameters, which bound what indexes them.
  std::set<int64_t> extents;
  /// The types that it casts a float to at a loss, by their fraction bits.
  std::set<int> narrowings;
  /// The ways in which it makes a float whole. A cast to an integer counts as `Trunc`.
  std::set<Intrinsic> roundings;
  /// The fraction bits of the least precise type that it does arithmetic in. 0 if it does none.
  int arithmeticBits = 0;
  /// The same for the least precise float that it has at all.
  int leastBits = 64;
  /// It divides floats, makes integers of them, or calls the math library.
  bool isNonlinear = false;
  /// It asks whether a float is infinite or NaN.
  bool testsForSpecials = false;
  /// It loads truths, makes them of numbers by a cast, or does logic on the bits of data.
  bool hasTruths = false;
  /// It divides or shifts integer data, so that many inputs give one result.
  bool hasSteps = false;
  bool stores = false;
  bool callsFunctions = false;
  bool hasSharedBarrier = false;
  bool hasDynamicSharedBarrier = false;

  bool hasBarrier() const { return hasSharedBarrier || hasDynamicSharedBarrier; }

 private:
  void read(const Function& function, std::vector<std::string_view>& callees);
};

}  // namespace tirflat::interp
