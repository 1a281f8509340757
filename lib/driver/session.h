#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "driver/configuration.h"
#include "driver/log.h"
#include "driver/options.h"
#include "driver/reporter.h"
#include "tirflat/driver/driver.h"
#include "tirflat/interp/interpreter.h"
#include "tirflat/script/script.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// Ends a command whose errors have been reported already.
struct Stop {
  ExitStatus status = kExitFailed;
};

/// A file with all its functions read and verified. It stays in place, since the rest points into `source`.
struct LoadedModule {
  Source source;
  ModuleOutline outline;
  std::vector<Function> functions;
  /// Once it is raised, the kernels that its other functions launch.
  std::unordered_set<std::string_view> launched;
};

/// What every command works with. An `InputError` that a command lets through is reported without a location.
struct Session {
  /// Reads the configuration.
  Session(std::span<const std::string> args, const CommonOptions& options, Console& console, Reporter& reporter);

  /// An `InputError` from `work` is shown at its place in `source`, and ends the command with `status`.
  void reportingIn(const Source& source, ExitStatus status, FunctionRef<void()> work);
  /// Reads and decodes a script.
  Source readSource(const std::string& path);
  /// Reports what is wrong with the file, and throws `Stop` if any of it is an error.
  std::unique_ptr<LoadedModule> load(const std::string& path) { return load(readSource(path)); }
  std::unique_ptr<LoadedModule> load(Source source);
  /// Makes its functions ready to be run. It fails as `load` does.
  void raise(LoadedModule& module, std::string_view dumpName);
  RunOptions runOptions(const ExecutionOptions& execution) const;

  std::span<const std::string> args;
  const CommonOptions& options;
  Console& console;
  Reporter& reporter;
  Log log;
  Configuration configuration;
};

/// Nothing for an empty name.
std::optional<Dialect> dialectNamed(std::string_view name);
/// Whether the whole name matches a pattern of the shell, with `*`, `?` and `[...]`.
bool matchesGlob(std::string_view pattern, std::string_view name);
/// The indices of the functions that `--function` matches, or of all if it is empty. Refuses one that matches none.
std::vector<size_t> findFunctions(const ModuleOutline& module, std::string_view pattern);

/// The function that `--function` names, or else the only one that nothing calls, or else "main".
const Function& entryPoint(const LoadedModule& module, std::string_view name);

/// The NAME=VALUE of `--arg`, `--save` or `--specialize`. A mistake in one is a `UsageError`.
struct Assignment {
  std::string_view name;
  std::string_view value;
};
/// The result points into `texts`.
std::vector<Assignment> splitAssignments(std::string_view flag, std::span<const std::string> texts);
void requireKnownNames(std::string_view flag, std::span<const Assignment> assignments,
                       std::span<const std::string_view> known);
/// Reads each `--arg NAME=VALUE`.
std::vector<Argument> readArguments(std::span<const std::string> texts, Console& console);

// The commands. Each runs on a stack of `kStackBytes`.
ExitStatus execute(const CompileCommand& command, Session& session);
ExitStatus execute(const RunCommand& command, Session& session);
ExitStatus execute(const ProfileCommand& command, Session& session);
ExitStatus execute(const DiffCommand& command, Session& session);
ExitStatus execute(const ReportCommand& command, Session& session);
ExitStatus execute(const ReduceCommand& command, Session& session);
ExitStatus execute(const TuneCommand& command, Session& session);
ExitStatus execute(const LspCommand& command, Session& session);

}  // namespace tirflat
