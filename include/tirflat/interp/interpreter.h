#pragma once

// Runs a function at any stage of lowering. docs/checking.md says what a program means, and what stops one.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tirflat/interp/array.h"
#include "tirflat/ir/function.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// A function, and the functions that it may call. Both are borrowed.
struct Program {
  const Function& function;
  /// May hold `function` too.
  std::span<const Function> module = {};
};

/// What `--arg NAME=VALUE` gives: an array for a buffer, or the text of a number.
struct Argument {
  std::string name;
  std::optional<Array> array;
  std::string number;
};

struct RunOptions {
  std::vector<TaggedMemory> memories;
  /// Traps when threads between two barriers, blocks, or the iterations of a parallel loop touch one byte, and one of
  /// them changes it.
  bool checkRaces = false;
  /// Unset memory reads as zero, and does not trap.
  bool allowUnset = false;
  /// A step is one statement on one thread. With 0, the limit is `kDefaultSteps`, and a statement counts once for each
  /// 32 threads or iterations that run it together, as its time does.
  int64_t maxSteps = 0;
  int64_t maxMemoryBytes = int64_t{1} << 30;
  /// Called now and then, with the steps that the run has taken.
  std::function<void(int64_t)> progress;
  /// Long loops and grids are spread over this many cores, by a function that calls `work` with each number below it.
  int cores = 1;
  void (*inParallel)(size_t count, int cores, FunctionRef<void(size_t)> work) = nullptr;

  static constexpr int64_t kDefaultSteps = 1'000'000'000;
  int64_t stepLimit() const { return maxSteps != 0 ? maxSteps : kDefaultSteps; }
};

/// Why a run did not end.
class Trap : public InputError {
 public:
  enum class Cause : uint8_t {
    /// The program did something that has no meaning.
    Fault,
    /// Two kinds of fault: it used what its caller never set, or its result depends on the order of its threads.
    UnsetParameter,
    Race,
    /// It needs something that the interpreter lacks, such as an external function.
    Unsupported,
    /// It passed the limit on steps or memory.
    Limit,
    /// It ran on a sample, and needs a value that the sample left out.
    Skipped,
  };
  Trap(Cause cause, Diagnostic diagnostic) : InputError(std::move(diagnostic)), cause(cause) {}

  bool isFault() const { return cause <= Cause::Race; }

  Cause cause;
};

/// A buffer parameter after the run, or the returned value, whose name is "return".
struct Output {
  std::string name;
  Array array;
  bool written = false;
};

/// The names that an `Argument` can have for this function. One with any other name is ignored.
std::vector<std::string_view> argumentNames(const Function& function);
/// The names that its outputs can have.
std::vector<std::string_view> outputNames(const Function& function);

/// A buffer with no argument starts unset, or with seeded values if there is a `seed`.
/// Throws a `Trap`, or an `InputError` if the arguments do not fit.
std::vector<Output> interpret(const Program& program, std::span<const Argument> arguments, const RunOptions& options,
                              std::optional<uint64_t> seed = {});

}  // namespace tirflat
