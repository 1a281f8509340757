#pragma once

#include <string>
#include <vector>

#include "driver/fault.h"
#include "tirflat/support/diagnostic.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// The messages from some work, kept until they can be shown in order.
struct Outcome {
  std::vector<Diagnostic> messages;
  bool failed = false;
  /// Set, with `failed`, if tirflat itself is at fault.
  bool faulted = false;

  /// Runs `work` and keeps its messages. What it throws becomes an error, which lies at `loc` if it has no
  /// place of its own. Gives false if there was an error.
  bool attempt(const Activity& activity, SourceLoc loc, FunctionRef<void(Diagnostics&)> work);
  void add(Diagnostic diagnostic);
  void add(Outcome later);
};

}  // namespace tirflat
