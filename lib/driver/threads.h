#pragma once

#include <csignal>
#include <cstddef>

#include "tirflat/support/function_ref.h"

namespace tirflat {

/// Runs `work` on a stack of `kStackBytes`, and throws what it threw.
void runOnLargeStack(FunctionRef<void()> work);

/// Calls `work` for each index below `count`, on this thread and up to `jobs - 1` others with large stacks.
/// If a call throws, the remaining ones are skipped and the exception is thrown here.
void forEachInParallel(size_t count, int jobs, FunctionRef<void(size_t)> work);
/// The same, and calls `finish` for each index after its `work`: in order, one at a time, and while the rest goes on.
void forEachInParallel(size_t count, int jobs, FunctionRef<void(size_t)> work, FunctionRef<void(size_t)> finish);

/// The cores that this process may use.
int countCores();

/// While it lives, signals that would end the process wait or go to another thread.
class SignalsDeferred {
 public:
  SignalsDeferred();
  SignalsDeferred(const SignalsDeferred&) = delete;
  ~SignalsDeferred() { restore(); }

  /// Gives the calling thread the signals that were open before.
  void restore() const;
  /// Whether one has come that will end the process.
  static bool anyWaits();

 private:
  sigset_t before_;
};

}  // namespace tirflat
