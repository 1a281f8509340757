#include "driver/pass_runner.h"

#include "driver/unified_diff.h"
#include "tirflat/ir/verifier.h"

namespace tirflat {
namespace {

/// "'lower-blocks' (a step of 'flatten')"
std::string describe(const Step& step) {
  const std::string name = concat("'", step.pass->name, "'");
  return step.within == step.pass ? name : concat(name, " (a step of '", step.within->name, "')");
}

/// Nodes never change, so a pass that keeps these has kept everything that can be run.
bool isUntouched(const Function& before, const Function& after) {
  const auto same = [](auto a, auto b) { return a.data() == b.data() && a.size() == b.size(); };
  return same(before.body, after.body) && same(before.params, after.params) && same(before.symbols, after.symbols);
}

}  // namespace

PassRunner::PassRunner(const Surroundings& around, Function& function, Activity& activity, Diagnostics& diagnostics)
    : around_(around),
      command_(around.plan.command),
      function_(function),
      activity_(activity),
      diagnostics_(diagnostics),
      arch_(around.plan.archFor(function)),
      checking_(command_.checkPasses) {}

void PassRunner::run() {
  const Plan& plan = around_.plan;
  if (command_.printChanged) lastText_ = print();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const Function before = function_;
    activity_.pass = step.pass->name;
    around_.timing.measure(step.pass->name, [&] { runStep(step); });
    show(step, plan.shownAs[i]);
    if (command_.verifyEach || checking_) around_.timing.measure("(verify)", [&] { verifyResult(); });
    if (checking_) around_.timing.measure("(check)", [&] { check(step, before); });
  }
  activity_.pass = {};
}

void PassRunner::runStep(const Step& step) {
  const Session& session = around_.plan.session;
  session.log("running ", step.pass->name, " on ", function_.name);
  Builder build(function_);
  build.loc = function_.loc;
  PassContext context{function_, build, diagnostics_, arch_, session.configuration.memories, *step.pass, step.options};
  step.pass->run(context);
}

void PassRunner::verifyResult() const {
  try {
    verify(function_);
  } catch (const InputError& error) {
    // The input was well formed, so the pass is to blame.
    internalError(concat("its result is not well formed: ", error.diagnostic.message));
  }
}

void PassRunner::show(const Step& step, std::string_view shownAs) {
  if (shownAs.empty() && !command_.printChanged) return;
  std::string text = print();
  if (!shownAs.empty()) append(around_.trace, "# IR after ", shownAs, ": ", function_.name, "\n", text, "\n");
  if (!command_.printChanged || text == lastText_) return;
  append(around_.trace, "--- ", function_.name, ", before ", step.pass->name, "\n");
  append(around_.trace, "+++ ", function_.name, ", after ", step.pass->name, "\n", unifiedDiff(lastText_, text));
  lastText_ = std::move(text);
}

void PassRunner::check(const Step& step, const Function& before) {
  const Plan& plan = around_.plan;
  CompareOptions options{plan.session.runOptions(command_.execution), plan.arguments, command_.execution.seed};
  // Barriers come late, so only the final program has to be free of races.
  options.run.checkRaces = options.run.checkRaces && &step == &plan.steps.back();
  if (isUntouched(before, function_) && !options.run.checkRaces) return;

  const Comparison comparison = compareRuns({before, around_.callees}, {function_, around_.callees}, options);
  if (comparison.verdict == Verdict::Same) return;
  const bool differs = comparison.verdict == Verdict::Different;
  Diagnostic diagnostic{differs ? Severity::Error : Severity::Warning, function_.loc};
  if (differs) {
    append(diagnostic.message, "the pass ", describe(step), " changed a result of '", function_.name, "': ");
  } else {
    append(diagnostic.message, "'", function_.name, "' is not checked from the pass ", describe(step), " on: ");
  }
  diagnostic.message += comparison.summary;
  if (const std::optional<Diagnostic>& trap = comparison.trap) {
    diagnostic.note(trap->loc, trap->message);
    diagnostic.notes.insert(diagnostic.notes.end(), trap->notes.begin(), trap->notes.end());
  }
  if (differs) throw InputError(std::move(diagnostic));
  diagnostics_.add(std::move(diagnostic));
  checking_ = false;
}

/// In the dialect that was read: the one that is asked for may have no words for a stage on the way.
std::string PassRunner::print() const {
  std::string text;
  printFunction(text, function_, around_.module, around_.module.dialect);
  return text;
}

}  // namespace tirflat
