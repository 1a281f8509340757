#include "driver/offer.h"

#include "driver/fault.h"

namespace tirflat {
namespace {

struct Arguments {
  std::vector<std::string> words;

  void flag(const char* name, bool isSet) {
    if (isSet) words.emplace_back(name);
  }
  template <class T>
  void option(const char* name, const T& value, const T& unset = {}) {
    if (value != unset) words.insert(words.end(), {name, concat(value)});
  }
};

/// All that bears on what the passes do and how they are checked, and nothing that writes a file.
std::string testCommand(const Plan& plan) {
  const CompileCommand& command = plan.command;
  const CommonOptions& common = plan.session.options;
  const RunOptions& run = command.execution.run;
  Arguments args;
  if (command.pipeline) args.words = {"-p", *command.pipeline};
  if (plan.language) args.option<std::string>("--emit", plan.language == Language::Cuda ? "cuda" : "c");
  args.option("--arch", command.arch);
  args.option("--dialect", command.dialect);
  args.option("--config", common.config);
  args.option("--function", common.function);
  args.option("--input-dialect", common.inputDialect);
  for (const std::string& value : command.specialize) args.option("--specialize", value);
  args.flag("--fast-math", command.fastMath);
  args.flag("--verify-each", command.verifyEach);
  args.flag("--check-passes", command.checkPasses);
  for (const std::string& arg : command.execution.args) args.option("--arg", arg);
  args.option("--seed", command.execution.seed);
  args.flag("--check-races", run.checkRaces);
  args.flag("--allow-unset", run.allowUnset);
  args.option("--max-steps", run.maxSteps, RunOptions().maxSteps);
  args.option("--max-memory", run.maxMemoryBytes, RunOptions().maxMemoryBytes);
  return shellCommand(args.words);
}

}  // namespace

void offerReduction(Diagnostic& fault, std::string_view symptom, const Plan& plan) {
  if (plan.command.splitInputFile) return;  // the file is no one program
  const std::string& input = plan.command.input;
  Arguments args{{"reduce", input.size() > 1 && input[0] == '-' ? "./" + input : input}};
  args.option("--input-dialect", plan.session.options.inputDialect);
  args.option("--test", testCommand(plan));
  args.option("--match", clipMessage(symptom));
  fault.note({}, "to shrink the input: ", shellCommand(args.words));
}

void offerToReduceFaults(std::span<Diagnostic> messages, const Plan& plan) {
  for (Diagnostic& fault : messages) {
    const std::string text = fault.message;
    if (!text.starts_with("internal fault")) continue;
    // Its pass, its function, and its words up to the first name or number.
    offerReduction(fault, text.substr(0, text.find_first_of("'0123456789", text.find(": "))), plan);
  }
}

}  // namespace tirflat
