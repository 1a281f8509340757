// `tirflat diff`. Each file is compared with the one before it, so the first to differ names the guilty step.

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "driver/progress_line.h"
#include "driver/session.h"
#include "tirflat/interp/compare.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

bool hasBarrier(const Function& function) {
  return findExpr(function.body, [](Expr e) { return asCall(e, Intrinsic::StorageSync) != nullptr; }) != nullptr;
}

class Differ {
 public:
  Differ(const DiffCommand& command, Session& session) : command_(command), session_(session) {}

  ExitStatus run() {
    std::unique_ptr<LoadedModule> first = session_.load(command_.inputs[0]);
    if (command_.byRunning) readInputs(*first);
    ExitStatus status = kExitDone;
    for (size_t i = 1; i < command_.inputs.size(); ++i) {
      std::unique_ptr<LoadedModule> second = session_.load(command_.inputs[i]);
      const ExitStatus step = compareModules(*first, *second);
      if (step == kExitFailed) return step;
      if (step != kExitDone) status = step;
      // A file that cannot be run is passed over, so that the next one is still checked.
      if (!std::exchange(secondCannotRun_, false)) first = std::move(second);
    }
    if (status == kExitDone && rounding_ > 0) {
      char digits[16];
      const char* end = std::to_chars(digits, std::end(digits), rounding_, std::chars_format::scientific, 1).ptr;
      const std::string_view size(digits, end);
      session_.reporter.report(
          {Severity::Note, {}, concat("floats differ by up to ", size, " of their size, which is within rounding")});
    }
    return status;
  }

 private:
  void readInputs(const LoadedModule& module) {
    std::vector<std::string_view> names;
    for (const Function& function : module.functions) {
      for (std::string_view name : argumentNames(function)) names.push_back(name);
    }
    requireKnownNames("--arg", splitAssignments("--arg", command_.execution.args), names);
    arguments_ = readArguments(command_.execution.args, session_.console);
  }

  /// Functions are paired by name, unless each file has just one.
  ExitStatus compareModules(const LoadedModule& first, const LoadedModule& second) {
    if (const std::string& name = session_.options.function; !name.empty()) {
      return compare(first, first.functions[findFunction(first.outline, name)], second,
                     second.functions[findFunction(second.outline, name)]);
    }
    if (first.functions.size() == 1 && second.functions.size() == 1)
      return compare(first, first.functions[0], second, second.functions[0]);
    if (first.functions.empty()) fail({}, first.source.name, " has no function to compare");
    std::unordered_map<std::string_view, const Function*> unpaired;
    for (const Function& function : second.functions) unpaired.emplace(function.name, &function);
    ExitStatus status = kExitDone;
    for (const Function& function : first.functions) {
      const auto partner = unpaired.extract(function.name);
      if (!partner && command_.byRunning && function.isPrivate) continue;  // it may have been inlined
      if (!partner) return reportMissing(first, function, second);
      const ExitStatus one = compare(first, function, second, *partner.mapped());
      if (one == kExitFailed) return one;
      if (one != kExitDone) status = one;
    }
    for (const Function& function : second.functions) {
      if (!command_.byRunning && unpaired.contains(function.name)) return reportMissing(second, function, first);
    }
    return status;
  }

  ExitStatus reportMissing(const LoadedModule& owner, const Function& function, const LoadedModule& other) {
    report(owner, {Severity::Error, function.loc, concat(other.source.name, " has no function '", function.name, "'")});
    return kExitFailed;
  }

  ExitStatus compare(const LoadedModule& first, const Function& a, const LoadedModule& second, const Function& b) {
    const std::string heading = concat(second.source.name, " differs from ", first.source.name, ": ");
    if (!command_.byRunning) {
      const std::optional<Mismatch> mismatch = compareStructure(a, b);
      if (!mismatch) return kExitDone;
      report(second, {Severity::Error, mismatch->second, heading + mismatch->message});
      report(first, {Severity::Note, mismatch->first, "the same place in the first"});
      return kExitFailed;
    }
    const Comparison result = runBoth({a, first.functions}, {b, second.functions});
    rounding_ = std::max(rounding_, result.rounding);
    if (result.verdict == Verdict::Same) return kExitDone;
    const bool differs = result.verdict == Verdict::Different;
    const std::string undecided =
        concat("could not decide whether ", second.source.name, " differs from ", first.source.name, ": ");
    report(second, {Severity::Error, b.loc, (differs ? heading : undecided) + result.summary});
    if (std::optional<Diagnostic> trap = result.trap) {
      trap->severity = Severity::Note;
      report(result.inSecond ? second : first, *trap);
    }
    secondCannotRun_ |= result.inSecond;
    return differs ? kExitFailed : kExitUndecided;
  }

  Comparison runBoth(const Program& first, const Program& second) {
    CompareOptions options{session_.runOptions(command_.execution), arguments_, command_.execution.seed};
    ProgressLine progress(session_.console, options.run);
    if (options.run.checkRaces || !hasBarrier(first.function)) return compareRuns(first, second, options);
    // Once a program has the barriers that it needs, losing one is a difference.
    options.run.checkRaces = true;
    options.run.checkRaces = compareRuns(first, first, options).verdict == Verdict::Same;
    return compareRuns(first, second, options);
  }

  void report(const LoadedModule& module, const Diagnostic& diagnostic) {
    session_.reporter.report(module.source, diagnostic);
  }

  const DiffCommand& command_;
  Session& session_;
  std::vector<Argument> arguments_;
  double rounding_ = 0;
  bool secondCannotRun_ = false;
};

}  // namespace

ExitStatus execute(const DiffCommand& command, Session& session) { return Differ(command, session).run(); }

}  // namespace tirflat
