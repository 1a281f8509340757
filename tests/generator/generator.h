#pragma once

// Seeded whole programs, and the check that every pipeline keeps what they compute.

#include <string>
#include <vector>

#include "tirflat/interp/interpreter.h"

namespace tirflat {

/// A program that stays within its buffers, reads nothing unset, and has one result in whatever order blocks run.
struct Generated {
  /// Indented as members of a module. The first is `fSEED`, and any other is `inner_fSEED`.
  std::string functions;
  /// Values for its scalars. `m` and `n` may also be any others from 1 to 9.
  std::vector<Argument> arguments;
  /// One more member, which calls the program with arrays that overlap. Empty if that would leave the result open.
  std::string overlappingCaller;
  bool hasThreads = false;
  bool hasCalls = false;
  /// It is in the dialect `classic`, its parameters are dense, and both back ends can spell it.
  bool isPortable = true;
};

Generated generateProgram(int seed);
std::string asModule(std::string_view functions);

struct Finding {
  /// A command that repeats it, and what went wrong. Empty if nothing did.
  std::string fault;
  /// A buffer could not be shrunk to fit its memory. The pipelines before that one were checked.
  bool isRefused = false;
  /// What the passes said that they did.
  std::string remarks;
};

/// Takes the program through the lowerings and through a seeded list of passes, and interprets each result against it.
Finding checkProgram(int seed);

}  // namespace tirflat
