// The interpreter and both comparisons: whatever is read is the same as itself, or cannot be run.

#include "fuzzing.h"
#include "script_mutator.h"
#include "tirflat/interp/compare.h"

void tirflat::fuzz(std::string_view input) {
  MemoryConsole console;
  console.in = input;
  const CommonOptions common;
  Reporter reporter(common, console);
  std::unique_ptr<LoadedModule> module;
  try {
    module = Session({}, common, console, reporter).load("-");
  } catch (const Stop&) {
    return;
  } catch (const InputError&) {
    return;
  }
  CompareOptions options{.run = {.maxSteps = 20'000, .maxMemoryBytes = 1 << 24}, .trials = 1};
  options.run.memories = {{"local.spad", 1 << 16, 4096}};
  options.run.allowUnset = input.size() % 2 == 0;
  options.run.checkRaces = input.size() % 3 == 0;
  for (const Function& function : module->functions) {
    require(!compareStructure(function, function), input);
    const Program program{function, module->functions};
    const Comparison result = compareRuns(program, program, options);
    require(result.verdict != Verdict::Different || options.run.checkRaces, result.explain());
  }
}
