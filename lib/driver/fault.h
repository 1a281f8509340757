#pragma once

// A fault is tirflat's own: a broken invariant or a crash. Its report says what was going on and how to repeat it.

#include <csignal>
#include <span>
#include <string>

namespace tirflat {

/// What one thread is doing, for as long as this object lives.
class Activity {
 public:
  explicit Activity(std::string_view function = {});
  Activity(const Activity&) = delete;
  ~Activity();

  /// Each must outlive this object. An empty one is left out of the report.
  std::string_view function;
  /// A pass, or else a phase such as "reading".
  std::string_view pass;
  std::string_view phase;

  /// " in the pass 'flatten', in the function 'main'"
  std::string describe() const;

 private:
  const Activity* outer_;
};

/// The command that `args` came from, quoted for a shell.
std::string shellCommand(std::span<const std::string> args);

/// From now on a crash of this process is reported, and exits with 70. `args` must stay alive.
void reportCrashes(std::span<const std::string> args);

/// Gives this thread a second stack, on which an overflow of the first can be reported.
class CrashStack {
 public:
  CrashStack();
  CrashStack(const CrashStack&) = delete;
  ~CrashStack();

 private:
  stack_t before_{};
  char bytes_[size_t{64} << 10];
};

}  // namespace tirflat
