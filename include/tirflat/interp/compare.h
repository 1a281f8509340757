#pragma once

#include "tirflat/interp/interpreter.h"

namespace tirflat {

struct CompareOptions {
  /// For both programs, except that races are looked for in the second alone: the first may lack its barriers.
  RunOptions run;
  /// Used as they are. Every other buffer and scalar gets seeded values.
  std::span<const Argument> arguments = {};
  uint64_t seed = 0;
  /// The most sets of inputs to try.
  int trials = 2;
};

enum class Verdict : uint8_t {
  Same,
  /// A result differs, or the second program alone traps.
  Different,
  /// The first program traps, or either cannot be run. This never counts as passed.
  Undecided,
};

struct Comparison {
  Verdict verdict = Verdict::Same;
  /// Empty if they are the same. Otherwise, for example, "C[3, 4] is 17 in the first and 18 in the second, with n = 5".
  std::string summary;
  /// The trap behind the verdict, if there is one. Its locations are in the second program if `inSecond`.
  std::optional<Diagnostic> trap;
  bool inSecond = false;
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
