#pragma once

// Two programs under comparison, and how both get the same inputs.

#include <memory>

#include "interp/run.h"
#include "interp/seeding.h"
#include "tirflat/interp/compare.h"

namespace tirflat::interp {

enum Side : uint8_t { kFirst, kSecond };
inline constexpr std::array kSides{kFirst, kSecond};
/// A run of each.
using Runs = std::array<std::unique_ptr<Run>, 2>;

/// In the terms of the first program.
struct Inputs {
  Bindings bindings;
  /// The arrays of `bindings` that no argument gave.
  std::vector<std::shared_ptr<const Array>> seeded;
  std::vector<DType> types;
};

struct Pair {
  std::array<Program, 2> programs;
  const CompareOptions& options;
  /// What the arguments give the first. All else is seeded.
  Bindings given = bindArguments(programs[kFirst].function, options.arguments);
  std::array<Clues, 2> clues{Clues(programs[kFirst]), Clues(programs[kSecond])};

  bool haveOtherLiterals() const { return clues[kFirst].reals != clues[kSecond].reals; }
  /// Whether each makes floats whole in a way that the other does not.
  bool tradeRoundings() const;
  std::optional<std::string> signatureDifference() const;
  /// Completes the arguments to `inputs`. Gives a run of the first, since only that knows the sizes of its arrays.
  std::unique_ptr<Run> seed(Seeder seeder, Inputs& inputs, const Mode& mode) const;
  /// A run that has its inputs, and one that has also been executed.
  std::unique_ptr<Run> prepare(Side side, const Inputs& inputs, const Mode& mode) const;
  std::unique_ptr<Run> run(Side side, const Inputs& inputs, const Mode& mode) const;
  /// ", with n = 5", or nothing.
  std::string scalarsText(const Inputs& inputs, std::string_view before = ", with ") const;
};

}  // namespace tirflat::interp
