#include "driver/pass_runner.h"

#include <algorithm>
#include <utility>

#include "driver/offer.h"
#include "driver/progress_line.h"
#include "driver/report/recorder.h"
#include "driver/unified_diff.h"
#include "tirflat/ir/verifier.h"

namespace tirflat {
namespace {

/// "'lower-blocks' (a step of 'flatten')"
std::string describe(const Pass& pass, const Pass& within) {
  const std::string name = concat("'", pass.name, "'");
  return &within == &pass ? name : concat(name, " (a step of '", within.name, "')");
}

/// What a smaller program keeps of a comparison's summary: the buffer that differs, or that the second one traps.
std::string_view kindOf(std::string_view summary) {
  return summary.substr(0, std::min(summary.find_first_of("[,:("), summary.find(" is ")));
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
      target_(around.plan.targetFor(function)),
      checking_(command_.checkPasses) {}

void PassRunner::run() {
  if (command_.printChanged) lastText_ = print();
  if (checking_) checked_ = function_;
  Builder build(function_);
  const std::span<const TaggedMemory> memories = around_.plan.session.configuration.memories;
  Recorder* const recorder = around_.recorder;
  Figures* const figures = recorder ? &recorder->begin(function_, around_.module, diagnostics_) : nullptr;
  for (const PassCall& call : around_.plan.pipeline) {
    call_ = &call;
    runPass({function_, build, diagnostics_, target_, memories, *call.pass, call.options, &around_.module, figures},
            [&](const Pass& pass, FunctionRef<void()> work) {
              recorder ? recorder->watch(pass, [&] { watch(pass, work); }) : watch(pass, work);
            });
  }
  // Barriers come late, so only the final program has to be free of races.
  if (checking_ && lastRun_) around_.timing.measure("(check)", [&] { check(/*checksRaces=*/true); });
}

void PassRunner::watch(const Pass& pass, FunctionRef<void()> work) {
  if (&pass == around_.skipped) return;
  const std::string_view outer = std::exchange(activity_.pass, pass.name);
  if (pass.run) {
    around_.plan.session.log("running ", pass.name, " on ", function_.name);
    around_.timing.measure(pass.name, work);
    lastRun_ = &pass;
  } else {
    work();
  }
  show(pass);
  if (command_.verifyEach || checking_) around_.timing.measure("(verify)", [&] { verifyResult(pass); });
  if (checking_ && pass.run) around_.timing.measure("(check)", [&] { check(/*checksRaces=*/false); });
  activity_.pass = outer;
}

void PassRunner::verifyResult(const Pass& pass) const {
  try {
    if (pass.run) verify(function_);
  } catch (const InputError& error) {
    // The input was well formed, so the pass is to blame.
    internalError(concat("its result is not well formed: ", error.diagnostic.message));
  }
  for (const Form form : each(skipsSteps(pass, call_->options) ? 0 : pass.establishes)) {
    if (!isIn(form, function_)) internalError(concat("it did not establish that ", describe(form)));
  }
}

void PassRunner::show(const Pass& pass) {
  const bool isShown = std::ranges::count(around_.plan.shown, &pass) > 0;
  if (!isShown && !(command_.printChanged && pass.run)) return;
  std::string text = print();
  if (isShown) append(around_.trace, "# IR after ", pass.name, ": ", function_.name, "\n", text, "\n");
  if (!command_.printChanged || text == lastText_) return;
  append(around_.trace, "--- ", function_.name, ", before ", pass.name, "\n");
  append(around_.trace, "+++ ", function_.name, ", after ", pass.name, "\n", unifiedDiff(lastText_, text));
  lastText_ = std::move(text);
}

void PassRunner::check(bool checksRaces) {
  const Plan& plan = around_.plan;
  CompareOptions options{plan.session.runOptions(command_.execution), plan.arguments, command_.execution.seed};
  options.run.checkRaces = options.run.checkRaces && checksRaces;
  const Function before = std::exchange(checked_, function_);
  if (isUntouched(before, function_) && !options.run.checkRaces) return;

  ProgressLine progress("checking the pass ", lastRun_->name);
  progress.follow(options.run);
  const Comparison comparison = compareRuns({before, around_.callees}, {function_, around_.callees}, options);
  if (comparison.verdict == Verdict::Same) return;
  const std::string pass = describe(*lastRun_, *call_->pass);
  const bool differs = comparison.verdict == Verdict::Different;
  if (comparison.ranAlike && !comparison.trap && std::exchange(saidPartly_, true)) return;
  // A way that no input took is common in lowered code, and often one that none can take.
  const Severity doubt = comparison.ranAlike && comparison.trap ? Severity::Remark : Severity::Warning;
  Diagnostic diagnostic{differs ? Severity::Error : doubt, function_.loc};
  if (differs) {
    append(diagnostic.message, "the pass ", pass, " changed a result of '", function_.name, "': ");
  } else if (comparison.ranAlike) {
    append(diagnostic.message, "the pass ", pass, " is checked only in part on '", function_.name, "': ");
  } else {
    append(diagnostic.message, "'", function_.name, "' is not checked from the pass ", pass, " on: ");
  }
  const std::string symptom = concat(diagnostic.message, kindOf(comparison.summary));
  diagnostic.message += comparison.summary;
  if (const std::optional<Diagnostic>& trap = comparison.trap) {
    diagnostic.note(trap->loc, trap->message);
    diagnostic.notes.insert(diagnostic.notes.end(), trap->notes.begin(), trap->notes.end());
  }
  if (differs) {
    offerReduction(diagnostic, symptom, plan);
    throw InputError(std::move(diagnostic));
  }
  diagnostics_.add(std::move(diagnostic));
  checking_ = comparison.ranAlike;
}

/// In the dialect that was read: the one that is asked for may have no words for a stage on the way.
std::string PassRunner::print() const {
  std::string text;
  printFunction(text, function_, around_.module, around_.module.dialect);
  return text;
}

}  // namespace tirflat
