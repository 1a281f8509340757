#pragma once

#include "tirflat/interp/interpreter.h"

namespace tirflat {

struct CompareOptions {
  /// For both programs, except that races are looked for in the second alone: the first may lack its barriers.
  /// Without `checkRaces`, a race counts only if the first has none of its kind.
  RunOptions run;
  /// Used as they are. Every other buffer and scalar gets seeded values.
  std::span<const Argument> arguments = {};
  uint64_t seed = 0;
  /// With 0, the programs decide how many sets of inputs are tried. Any other number makes a quick test of at most
  /// that many, which calls the programs the same unless it sees a difference.
  int trials = 0;
  /// The programs are the same only if they are proved equal over the reals.
  bool proves = false;
  /// No later pass adds barriers to the second, so if it has any it must have enough.
  bool secondIsFinal = false;
};

enum class Verdict : uint8_t {
  Same,
  /// A result differs, or the second program alone traps.
  Different,
  /// The first program traps, either cannot be run, or the inputs showed too little. This never counts as passed.
  Undecided,
};

struct Comparison {
  Verdict verdict = Verdict::Same;
  /// For example, "C[3, 4] is 17 in the first and 18 in the second, with n = 5".
  /// If they are the same, it says what was proved, and is empty if no proof was asked for.
  std::string summary;
  /// The trap or the line behind the verdict, if there is one. Its locations are in the second program if `inSecond`.
  std::optional<Diagnostic> trap;
  bool inSecond = false;
  /// Both ran, and no result differed, but that was too little to decide on.
  bool ranAlike = false;
  /// The largest relative difference between floats that was put down to rounding. 0 if all were equal.
  double rounding = 0;

  /// The summary and the trap's messages in one string, for a test that fails.
  std::string explain() const;
};

/// Runs both on the same seeded inputs. Parameters are matched by position, and other free variables by name.
/// An element that the first leaves unset may hold anything in the second.
Comparison compareRuns(const Program& first, const Program& second, const CompareOptions& options = {});

/// The first place at which two functions differ in more than the names of their variables and buffers.
struct Mismatch {
  SourceLoc first;
  SourceLoc second;
  /// "the loops' ends differ"
  std::string message;
};
std::optional<Mismatch> compareStructure(const Function& first, const Function& second);

}  // namespace tirflat
