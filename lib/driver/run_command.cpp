// `tirflat run`

#include <algorithm>

#include "driver/files.h"
#include "driver/progress_line.h"
#include "driver/session.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// "C: float32 (4, 8) = 1 2 3 4 5 6 7 8 ... 29 30 31 32"
std::string shortView(const Output& output) {
  constexpr size_t kHead = 12;
  constexpr size_t kTail = 4;
  const Array& array = output.array;
  std::string text = concat(output.name, ": ", array.dtype, array.shape.empty() ? "" : " " + array.shapeText(), " =");
  for (size_t i = 0; i < array.size(); ++i) {
    if (i == kHead && array.size() > kHead + kTail) {
      text += " ...";
      i = array.size() - kTail;
    }
    append(text, ' ', array.valueText(i));
  }
  return text + '\n';
}

void save(std::span<const Assignment> saves, const std::vector<Output>& outputs, Session& session) {
  std::vector<OutputFile> files;
  for (const auto& [name, path] : saves) {
    const auto output =
        std::find_if(outputs.begin(), outputs.end(), [&, name = name](const Output& o) { return o.name == name; });
    if (output == outputs.end()) fail({}, "the function ended without returning a value, so there is none to save");
    const Array& array = output->array;
    if (const auto unset = std::count(array.unset.begin(), array.unset.end(), true); unset != 0) {
      const size_t first = std::find(array.unset.begin(), array.unset.end(), true) - array.unset.begin();
      const std::string message =
          concat(unset, " of the ", array.size(), " elements of '", name,
                 "' were never set, and are saved as 0; the first is ", name, array.indexText(first));
      session.reporter.report({Severity::Warning, {}, message});
    }
    files.push_back({std::string(path), {writeNpy(array)}});
  }
  if (session.reporter.errorCount() != 0) throw Stop{};
  writeFiles(files, session.console);
}

}  // namespace

ExitStatus execute(const RunCommand& command, Session& session) {
  const std::vector<Assignment> saves = splitAssignments("--save", command.saves);
  const std::unique_ptr<LoadedModule> module = session.load(command.input);
  session.raise(*module, command.input);
  const Function& function = entryPoint(*module, session.options.function);
  requireKnownNames("--arg", splitAssignments("--arg", command.execution.args), argumentNames(function));
  requireKnownNames("--save", saves, outputNames(function));
  const std::vector<Argument> arguments = readArguments(command.execution.args, session.console);

  std::vector<Output> outputs;
  session.reportingIn(module->source, kExitFailed, [&] {
    RunOptions options = session.runOptions(command.execution);
    ProgressLine progress("running ", function.name);
    progress.follow(options);
    const Program program{function, module->functions};
    const auto run = [&](std::optional<uint64_t> seed) { outputs = interpret(program, arguments, options, seed); };
    try {
      run({});
    } catch (const Trap& trap) {
      if (!options.checkRaces || trap.cause != Trap::Cause::UnsetParameter) throw;
      // Zeros would hide races, since a store of the value that is there already is none.
      session.reporter.report({Severity::Note, {}, "to look for races, the buffers with no --arg get seeded values"});
      run(command.execution.seed);
    }
  });
  save(saves, outputs, session);
  for (const Output& output : outputs) {
    if (saves.empty() && output.written) session.console.write(shortView(output));
  }
  return kExitDone;
}

}  // namespace tirflat
