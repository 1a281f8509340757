#include "driver/profile.h"

#include <algorithm>

#include "driver/pass_runner.h"
#include "driver/progress_line.h"
#include "driver/selection.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/raise/raise.h"

namespace tirflat {
namespace {

/// Those of `selection.all`. It stops at the first that is refused.
std::vector<Function> lower(const Selection& selection, const Plan& plan, Outcome& outcome) {
  std::vector<Function> functions;
  std::string trace;
  Timing timing(false);
  for (const size_t index : selection.all) {
    const FunctionOutline& outline = selection.module.functions[index];
    Activity activity(outline.name);
    const bool isLowered = outcome.attempt(activity, outline.begin, [&](Diagnostics& diagnostics) {
      Function& function = functions.emplace_back(parseFunction(selection.module, index, diagnostics));
      verify(function);
      selection.prepare(index, function);
      const PassRunner::Surroundings around{plan, selection.module, {}, trace, timing};
      PassRunner(around, function, activity, diagnostics).run();
    });
    if (!isLowered) break;
  }
  return functions;
}

}  // namespace

ModuleProfile profileModule(const Source& source, const Plan& plan, const ExecutionOptions& execution) {
  const Session& session = plan.session;
  ModuleProfile result;
  std::optional<Selection> selection;
  result.outcome.attempt(Activity(), {}, [&](Diagnostics& diagnostics) {
    selection.emplace(outlineModule(source, dialectNamed(session.options.inputDialect), diagnostics), plan);
  });
  const std::vector<Function> functions = selection ? lower(*selection, plan, result.outcome) : std::vector<Function>();
  if (result.outcome.failed) return result;

  std::vector<std::string_view> names;
  for (const Function& function : functions) {
    for (const std::string_view name : argumentNames(function)) {
      if (!execution.args.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  requireKnownNames("--arg", splitAssignments("--arg", execution.args), names);
  const std::vector<Argument> arguments = readArguments(execution.args, session.console);
  RunOptions options = session.runOptions(execution);
  // The kernels of a callee count when it is called, with the sizes that it is given.
  std::vector<bool> isCalled(selection->module.functions.size());
  for (const size_t root : selection->roots) {
    for (const size_t index : selection->withCallees({root})) isCalled[index] = isCalled[index] || index != root;
  }
  for (size_t i = 0; i < functions.size(); ++i) {
    const Function& function = functions[i];
    if (isCalled[selection->all[i]]) continue;
    ProgressLine progress("profiling ", function.name);
    progress.follow(options);
    result.outcome.attempt(Activity(function.name), function.loc, [&](Diagnostics& diagnostics) {
      std::ranges::move(profile({function, functions}, arguments, options, plan.targetFor(function), diagnostics),
                        std::back_inserter(result.kernels));
    });
  }
  return result;
}

std::string nameOf(const KernelProfile& kernel) {
  return concat(kernel.function, "_kernel", kernel.number == 0 ? "" : concat('_', kernel.number));
}

std::string_view nameOf(AccessProfile::Kind kind) {
  return kind == AccessProfile::Kind::Load ? "load" : kind == AccessProfile::Kind::Store ? "store" : "atomic";
}

}  // namespace tirflat
