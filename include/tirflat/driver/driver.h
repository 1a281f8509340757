#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tirflat {

enum ExitStatus : int {
  kExitDone = 0,
  /// The input was refused, a check failed, or `diff` found a difference.
  kExitFailed = 1,
  kExitUsage = 2,
  kExitUndecided = 3,
  /// A fault in tirflat itself.
  kExitFault = 70,
};

/// The three standard streams, so that tests can run the whole tool in their own process.
class Console {
 public:
  virtual ~Console() = default;
  /// All of standard input.
  virtual std::string read() = 0;
  /// As much of it as has come, once that is at least a byte. Empty at its end.
  virtual std::string readSome() = 0;
  virtual void write(std::string_view text) = 0;
  virtual void writeError(std::string_view text) = 0;
  virtual bool inputIsTerminal() const { return false; }
  virtual bool errorIsTerminal() const { return false; }
};

/// Does all that the program does, and gives its exit status. `args` leaves out the program's name.
int runCommandLine(std::span<const std::string> args, Console& console);

/// `runCommandLine` on the streams of this process, with crashes reported as faults.
int runProcess(std::span<const std::string> args);

}  // namespace tirflat
