#include <algorithm>

#include "generator.h"
#include "programs.h"
#include "tirflat/passes/pass.h"
#include "writer.h"

namespace tirflat {
namespace {

/// What follows, with a message that says so, when a pass cannot prove what the generator knows.
constexpr const char* kRefusals[] = {
    "is in local memory, so its size needs a bound",
    "bytes of local memory, and a thread has",
    "bytes of shared memory, and sm_",
    "bytes of memory to run",
    "can count; make it smaller",
};

/// A few passes in any order, some with a flag or a choice of theirs.
std::string anyPasses(Dice& dice) {
  Texts calls;
  for (int count = dice.between(1, 3); count > 0; --count) {
    const Pass& pass = dice.pick(allPasses());
    const std::vector<const PassOption*> options = optionsOf(pass);
    const PassOption* option = options.empty() ? nullptr : dice.pick(options);
    calls.emplace_back(pass.name);
    if (!option || option->kind == OptionKind::Integer) continue;
    const std::string_view value = option->kind == OptionKind::Flag ? "true" : dice.pick(splitAt(option->choices, '|'));
    append(calls.back(), '{', option->name, '=', value, '}');
  }
  return joined(calls);
}

/// A source may have some of its barriers, but only a finished kernel needs them all.
bool agrees(const Comparison& comparison, const CompareOptions& options) {
  return comparison.verdict == Verdict::Same || (!options.run.checkRaces && contains(comparison.explain(), "race on"));
}

class Checker {
 public:
  explicit Checker(int seed) : dice_(~seed), program_(generateProgram(seed)), source_(asModule(program_.functions)) {}

  Finding check() {
    try {
      lower("lower-for-cuda");
      if (!program_.hasThreads) lower("lower-for-c{least-work=0}");
      // A pass alone may check that arguments lie apart, or launch threads, in a function that is called otherwise.
      const std::string passes = program_.hasCalls ? "flatten" : anyPasses(dice_);
      lower(dice_.oneIn(2) ? passes : passes + ", lower-for-cuda");
      if (program_.isPortable) {
        const std::string language = program_.hasThreads || dice_.oneIn(2) ? "cuda" : "c";
        command_ = "--emit " + language;
        compile({.emit = language});
      }
    } catch (const InputError& error) {
      const std::string& message = error.diagnostic.message;
      finding_.isRefused = std::ranges::any_of(kRefusals, [&](const char* words) { return contains(message, words); });
      if (!finding_.isRefused) finding_.fault = concat("tirflat ", command_, ": ", message);
    }
    return finding_;
  }

 private:
  std::string compile(const CompileCommand& command) {
    const ToolResult result = compileText(command, source_);
    if (result.status != kExitDone) fail({}, result.err);
    finding_.remarks += result.err;
    return result.out;
  }

  void lower(const std::string& pipeline) {
    const std::string arch = dice_.pick({"sm_75", "sm_80", "sm_80"});
    CompareOptions options{.arguments = program_.arguments, .trials = 1};
    options.run.checkRaces = pipeline.ends_with("lower-for-cuda");
    command_ =
        concat("-p '", pipeline, "' --arch ", arch, " --check-passes", options.run.checkRaces ? " --check-races" : "");
    for (const Argument& argument : program_.arguments)
      append(command_, " --arg ", argument.name, '=', argument.number);

    const std::string lowered = compile({.pipeline = pipeline, .arch = arch});
    const Comparison comparison = compareEntries(source_, lowered, options);
    if (!agrees(comparison, options)) fail({}, comparison.explain());

    const std::string& caller = program_.overlappingCaller;
    if (caller.empty() || !dice_.oneIn(3)) return;
    const Comparison overlapping = compareEntries(source_ + caller, lowered + caller, options, /*entry=*/1);
    if (overlapping.inSecond && contains(overlapping.explain(), "must not overlap")) {
      finding_.remarks += "refused arrays that overlap\n";
    } else if (!agrees(overlapping, options)) {
      fail({}, "with arrays that overlap, ", overlapping.explain(), "\n", caller);
    }
  }

  static Comparison compareEntries(std::string_view before, std::string_view after, const CompareOptions& options,
                                   size_t entry = 0) {
    const std::unique_ptr<LoadedModule> first = loadText(before), second = loadText(after);
    return compareRuns({first->functions[entry], first->functions}, {second->functions[entry], second->functions},
                       options);
  }

  Dice dice_;
  const Generated program_;
  const std::string source_;
  std::string command_;
  Finding finding_;
};

}  // namespace

Finding checkProgram(int seed) { return Checker(seed).check(); }

}  // namespace tirflat
