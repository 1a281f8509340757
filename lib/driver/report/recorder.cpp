#include "driver/report/recorder.h"

#include "driver/json.h"
#include "tirflat/support/origins.h"
#include "tirflat/support/override.h"

namespace tirflat {

using Clock = std::chrono::steady_clock;

Figures& Recorder::begin(const Function& function, const ModuleOutline& module, const Diagnostics& diagnostics) {
  function_ = &function;
  module_ = &module;
  diagnostics_ = &diagnostics;
  messagesTaken_ = 0;
  History& history = histories_.emplace_back();
  history.name = function.name;
  history.loc = function.loc;
  record({.name = "input", .summary = "The function as it was read"});
  return history.figures;
}

void Recorder::watch(const Pass& pass, FunctionRef<void()> work) {
  const auto step = [&](const char* verdict) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
    return Step{std::string(pass.name), pass.summary, within_, verdict, time.count()};
  };
  try {
    const Override inside(within_, pass.name);
    work();
  } catch (const std::exception&) {
    if (histories_.back().steps.back().verdict.empty()) record(step("refused"));
    throw;
  }
  if (pass.run) record(step(""));
}

std::vector<int> Recorder::takeSourceLines(std::string& text) {
  std::vector<int> lines;
  for (const SourceLoc loc : takeOrigins(text)) lines.push_back(loc.known() ? lines_.find(loc).line : 0);
  return lines;
}

void Recorder::record(Step step) {
  for (; messagesTaken_ < diagnostics_->all().size(); ++messagesTaken_)
    step.messages.push_back(printJsonMessage(source_, lines_, diagnostics_->all()[messagesTaken_]));
  std::string text;
  printFunction(text, *function_, *module_, module_->dialect, /*marksOrigins=*/true);
  std::vector<int> origins = takeSourceLines(text);
  histories_.back().add(std::move(step), std::move(text), std::move(origins));
  start_ = Clock::now();
}

}  // namespace tirflat
