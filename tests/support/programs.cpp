#include "programs.h"

#include "tool.h"

namespace tirflat {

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
  for (const Function& function : second->functions) findFunction(first->outline, function.name);
  for (const Function& original : first->functions) {
    const Function& function = second->functions[findFunction(second->outline, original.name)];
    Comparison comparison = compareRuns({original, first->functions}, {function, second->functions}, options);
    if (comparison.verdict != Verdict::Same) return comparison;
  }
  return {};
}

}  // namespace tirflat
