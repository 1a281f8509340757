#include "programs.h"

namespace tirflat {

ToolResult compileText(const CompileCommand& command, std::string_view input, const Configuration& configuration) {
  MemoryConsole console;
  console.in = input;
  const CommonOptions options{.remarks = true};
  Reporter reporter(options, console);
  Session session({}, options, console, reporter);
  session.configuration = configuration;
  try {
    const ExitStatus status = execute(command, session);
    return {status, std::move(console.out), std::move(console.err)};
  } catch (const InputError& error) {
    return {kExitFailed, "", error.diagnostic.message};
  }
}

std::unique_ptr<LoadedModule> loadText(std::string_view text) {
  MemoryConsole console;
  console.in = text;
  const CommonOptions options;
  Reporter reporter(options, console);
  try {
    return Session({}, options, console, reporter).load("-");
  } catch (const Stop&) {
    fail({}, console.err);
  }
}

Comparison compareTexts(std::string_view before, std::string_view after, const CompareOptions& options) {
  const std::unique_ptr<LoadedModule> first = loadText(before);
  const std::unique_ptr<LoadedModule> second = loadText(after);
  for (const Function& function : second->functions) findFunctions(first->outline, function.name);
  for (const Function& original : first->functions) {
    const Function& function = second->functions[findFunctions(second->outline, original.name)[0]];
    Comparison comparison = compareRuns({original, first->functions}, {function, second->functions}, options);
    if (comparison.verdict != Verdict::Same) return comparison;
  }
  return {};
}

}  // namespace tirflat
