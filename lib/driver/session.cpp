#include "driver/session.h"

#include <fnmatch.h>

#include <algorithm>

#include "driver/files.h"
#include "driver/outcome.h"
#include "driver/progress_line.h"
#include "driver/threads.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/raise/raise.h"

namespace tirflat {

Session::Session(std::span<const std::string> args, const CommonOptions& options, Console& console, Reporter& reporter)
    : args(args), options(options), console(console), reporter(reporter), log(options.verbose, console) {
  if (options.config.empty()) return;
  const Source source = readSource(options.config);
  reportingIn(source, kExitFailed, [&] { configuration = parseConfiguration(source); });
}

void Session::reportingIn(const Source& source, ExitStatus status, FunctionRef<void()> work) {
  try {
    work();
  } catch (const InputError& error) {
    reporter.report(source, error.diagnostic);
    throw Stop{status};
  }
}

Source Session::readSource(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : path;
  std::string bytes = readFile(path, console);
  log("read ", bytes.size(), " bytes from ", name);
  try {
    return decodeScript(name, std::move(bytes));
  } catch (const InputError& error) {
    fail({}, "cannot read '", name, "': ", error.diagnostic.message);
  }
}

std::unique_ptr<LoadedModule> Session::load(Source source) {
  auto module = std::make_unique<LoadedModule>();
  module->source = std::move(source);
  const ProgressLine progress("reading ", module->source.name);
  Outcome outcome;
  Activity activity;
  activity.phase = "reading";
  outcome.attempt(activity, {}, [&](Diagnostics& diagnostics) {
    module->outline = outlineModule(module->source, dialectNamed(options.inputDialect), diagnostics);
  });
  for (size_t index = 0; index < module->outline.functions.size(); ++index) {
    activity.function = module->outline.functions[index].name;
    outcome.attempt(activity, module->outline.functions[index].begin, [&](Diagnostics& diagnostics) {
      verify(module->functions.emplace_back(parseFunction(module->outline, index, diagnostics)));
    });
  }
  const int errorsBefore = reporter.errorCount();
  reporter.report(module->source, outcome.messages);
  if (reporter.errorCount() > errorsBefore) throw Stop{outcome.faulted ? kExitFault : kExitFailed};
  return module;
}

void Session::raise(LoadedModule& module, std::string_view dumpName) {
  module.launched = launchedKernels(module.functions);
  reportingIn(module.source, kExitFailed, [&] {
    for (Function& function : module.functions) raiseFunction(function, module.outline, dumpName);
  });
}

RunOptions Session::runOptions(const ExecutionOptions& execution) const {
  RunOptions run = execution.run;
  run.memories = configuration.memories;
  run.cores = countCores();
  run.inParallel = forEachInParallel;
  return run;
}

const Function& entryPoint(const LoadedModule& module, std::string_view name) {
  if (!name.empty()) {
    const std::vector<size_t> found = findFunctions(module.outline, name);
    if (found.size() == 1) return module.functions[found[0]];
    throw UsageError{concat("--function: '", name, "' matches ", found.size(), " functions, and only one can be run")};
  }
  if (module.functions.empty()) fail({}, module.source.name, " has no function to run");
  std::unordered_set<std::string_view> called = module.launched;
  for (const Function& function : module.functions) {
    if (module.functions.size() == 1 || function.name == "main") return function;
    walkExprs(function.body, [&](Expr e) {
      if (const Call* call = asCall(e, Intrinsic::CallFunction)) called.insert(call->name);
    });
  }
  std::vector<const Function*> entries;
  for (const Function& function : module.functions) {
    if (!called.contains(function.name)) entries.push_back(&function);
  }
  if (entries.size() == 1) return *entries[0];
  throw UsageError{concat(module.source.name, " has ", module.functions.size(),
                          " functions; choose one, as in --function ", module.functions[0].name)};
}

std::optional<Dialect> dialectNamed(std::string_view name) {
  if (name.empty()) return std::nullopt;
  return name == "tirx" ? Dialect::Tirx : Dialect::Classic;
}

bool matchesGlob(std::string_view pattern, std::string_view name) {
  return fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

std::vector<size_t> findFunctions(const ModuleOutline& module, std::string_view pattern) {
  std::vector<size_t> found;
  for (size_t index = 0; index < module.functions.size(); ++index) {
    if (pattern.empty() || matchesGlob(pattern, module.functions[index].name)) found.push_back(index);
  }
  if (pattern.empty() || !found.empty()) return found;
  std::vector<std::string_view> names(module.functions.size());
  std::ranges::transform(module.functions, names.begin(), &FunctionOutline::name);
  fail({}, "there is no function '", pattern, "'", didYouMean(pattern, names));
}

}  // namespace tirflat
