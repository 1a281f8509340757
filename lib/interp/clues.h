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
  /// The literals that it compares data with, and those that it compares sizes with.
  std::set<int64_t> integers;
  std::set<int64_t> sizes;
  /// The types that it casts a float to at a loss, by their fraction bits.
  std::set<int> narrowings;
  /// The fraction bits of the least precise type that it does arithmetic in. 0 if it does none.
  int arithmeticBits = 0;
  /// It divides floats, makes integers of them, or calls the math library.
  bool isNonlinear = false;
  /// It loads truths, or makes them of numbers by a cast.
  bool hasTruths = false;
  bool stores = false;
  bool callsFunctions = false;
  bool hasSharedBarrier = false;
  bool hasDynamicSharedBarrier = false;

  bool hasBarrier() const { return hasSharedBarrier || hasDynamicSharedBarrier; }

 private:
  void read(const Function& function, std::vector<std::string_view>& callees);
};

}  // namespace tirflat::interp
