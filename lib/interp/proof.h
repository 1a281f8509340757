#pragma once

#include "interp/pair.h"

namespace tirflat::interp {

struct Proof {
  enum class Outcome : uint8_t { Equal, Unequal, Open } outcome = Outcome::Open;
  /// If they are equal, a bound on the chance that they are not.
  double chance = 1;
  /// If they are unequal, the first element whose formulas differ.
  std::string place;
  /// They hold only + - * / on floats, so a difference is one for certain.
  bool areRational = true;
  /// They call the same functions, so neither has traded one for another by an identity.
  bool haveSameFunctions = false;
  /// If it is open, why, and the trap behind that.
  std::string obstacle;
  std::optional<Diagnostic> trap;
  Side side = kFirst;
};

/// Runs both programs on formulas, at the sizes of `inputs`. All data that no argument gives is a variable.
Proof prove(const Pair& pair, const Inputs& inputs);

}  // namespace tirflat::interp
