#pragma once

// For tests that work on the IR of a text, or on what it computes.

#include "driver/session.h"
#include "tirflat/interp/compare.h"
#include "tool.h"

namespace tirflat {

/// Compiles with remarks, and without the command line and its thread, which would take most of the time.
ToolResult compileText(const CompileCommand& command, std::string_view input, const Configuration& configuration = {});

/// Reads and verifies every function. Throws an `InputError` that holds all the messages.
std::unique_ptr<LoadedModule> loadText(std::string_view text);

/// Interprets each function of `after` against the one of that name in `before`. Gives the first that is not the same.
/// Throws an `InputError` if either lacks a function of the other.
Comparison compareTexts(std::string_view before, std::string_view after, const CompareOptions& options = {});

}  // namespace tirflat
