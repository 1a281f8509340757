// `tirflat diff`. Each file is compared with the one before it, so the first to differ names the guilty step.

#include "driver/diff_command.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>
#include <utility>

#include "driver/progress_line.h"
#include "tirflat/interp/compare.h"
#include "tirflat/raise/raise.h"

namespace tirflat {
namespace {

size_t countBarriers(std::string_view text) {
  constexpr std::string_view kBarrier = "tvm_storage_sync";
  size_t count = 0;
  for (size_t at = text.find(kBarrier); at != text.npos; at = text.find(kBarrier, at + 1)) ++count;
  return count;
}

/// A dump that has been read.
struct Version {
  std::string title;
  std::unique_ptr<LoadedModule> module;
};

class Differ {
 public:
  Differ(const DiffCommand& command, Session& session) : command_(command), session_(session) {}

  ExitStatus run(std::vector<Dump> all, VerdictSink tell) {
    ProgressLine progress("comparing");
    for (Dump& dump : all) {
      progress.update(&dump - all.data() + 1, " of ", all.size(), ", ", dump.title);
      later_ = std::span(all).subspan(&dump - all.data() + 1);
      const std::string title = dump.title;
      tell(title, hasDiffered_ ? "not compared" : take(std::move(dump)));
    }
    if (hasDiffered_) return kExitFailed;
    if (!unchecked_.empty()) {
      session_.reporter.report({Severity::Error, {}, concat("could not decide: ", unchecked_)});
      isDecided_ = false;
    }
    const ExitStatus status = isDecided_ ? kExitDone : kExitUndecided;
    if (status == kExitDone && rounding_ > 0 && !command_.byProof) {
      char digits[16];
      const char* end = std::to_chars(digits, std::end(digits), rounding_, std::chars_format::scientific, 1).ptr;
      const std::string_view size(digits, end);
      session_.reporter.report(
          {Severity::Note, {}, concat("floats differ by up to ", size, " of their size, which is within rounding")});
    }
    return status;
  }

 private:
  bool isSeries() const { return command_.inputs.size() == 1; }

  /// Gives whether `read` succeeded. A comparison of results goes on if not, since that says nothing of the results.
  bool attempt(FunctionRef<void()> read) {
    try {
      read();
      return true;
    } catch (const InputError& error) {
      if (!command_.byRunning) throw;
      session_.reporter.report(error.diagnostic);
    } catch (const Stop& stop) {
      if (!command_.byRunning || stop.status != kExitFailed) throw;
    }
    return isDecided_ = false;
  }

  /// Compares the dump with the last one that could be run. Gives its line of the report.
  std::string take(Dump dump) {
    Version next{dump.title == "-" ? "<stdin>" : dump.title};
    std::string_view other;
    bool isHalf = false;
    const bool isRead = attempt([&] {
      Source source = dump.source ? std::move(*dump.source) : session_.readSource(dump.title);
      if (const auto functions = isSeries() && command_.byRunning ? functionsIn(source) : std::nullopt) {
        other = otherProgram(*functions);
        if (!other.empty()) return;
        isHalf = last_.module && addOtherHalf(source, *functions, *last_.module);
      }
      // Most passes change nothing.
      if (isSeries() && last_.module && source.text == last_.module->source.text &&
          precedesGuards(dump.title) == precedesGuards(last_.title)) {
        return;
      }
      next.module = session_.load(std::move(source));
      if (command_.byRunning) session_.raise(*next.module, dump.title);
      if (command_.byRunning && isDeviceHalf(*next.module)) other = "only the device's half";
    });
    if (!isRead) return "cannot be read";
    if (!other.empty()) {
      unchecked_ = concat(next.title, " holds ", other, ", and nothing after it was compared");
      return concat("passed over, since it holds ", other);
    }
    unchecked_.clear();
    if (!next.module) {
      last_.title = next.title;
      return "unchanged";
    }
    if (!last_.module) {
      if (command_.byRunning) readInputs(*next.module);
      if (isDecided_) unchecked_ = concat("no dump after ", next.title, " holds the same program");
      last_ = std::move(next);
      return "the first";
    }
    const std::string_view noun = dump.isLogged ? "the dump " : "";
    heading_ = concat(noun, next.title, " differs from ", noun, last_.title, ": ");
    const ExitStatus status = compareModules(*last_.module, *next.module);
    hasDiffered_ = status == kExitFailed;
    if (status == kExitUndecided) isDecided_ = false;
    // A dump that cannot be run is passed over, so that the next one is still checked.
    if (!std::exchange(secondCannotRun_, false)) last_ = std::move(next);
    const std::string_view verdict = status == kExitDone ? "same" : status == kExitFailed ? "differs" : "undecided";
    return concat(verdict, isHalf ? ", with the other half as it last was" : "");
  }

  /// Nothing if it cannot be read. Loading it says why.
  static std::optional<std::vector<FunctionOutline>> functionsIn(const Source& source) {
    try {
      Diagnostics ignored;
      return outlineModule(source, std::nullopt, ignored).functions;
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  /// A compiler also runs passes on its macros, which need not be readable alone. Empty if this may be the program.
  std::string_view otherProgram(std::span<const FunctionOutline> functions) const {
    const auto isKnown = [&](const FunctionOutline& function) {
      return !last_.module || std::ranges::count(last_.module->functions, function.name, &Function::name) > 0;
    };
    return functions.empty() ? "no function" : std::ranges::none_of(functions, isKnown) ? "another program" : "";
  }

  bool isDeviceHalf(const LoadedModule& module) const {
    const auto hasHost = [](const LoadedModule& m) { return !std::ranges::all_of(m.functions, &isKernelFunction); };
    return session_.options.function.empty() && last_.module && hasHost(*last_.module) && !module.functions.empty() &&
           !hasHost(module);
  }

  void readInputs(const LoadedModule& module) {
    std::vector<std::string_view> names;
    for (const Function& function : module.functions) {
      for (std::string_view name : argumentNames(function)) names.push_back(name);
    }
    requireKnownNames("--arg", splitAssignments("--arg", command_.execution.args), names);
    arguments_ = readArguments(command_.execution.args, session_.console);
  }

  /// Unless `--function` asks for it, a kernel is run by whatever launches it.
  std::vector<const Function*> entriesOf(const LoadedModule& module) const {
    const std::string& pattern = session_.options.function;
    std::vector<const Function*> entries;
    for (const size_t index : findFunctions(module.outline, pattern)) {
      const Function& function = module.functions[index];
      if (!pattern.empty() || !module.launched.contains(function.name)) entries.push_back(&function);
    }
    return entries;
  }

  /// Functions are paired by name, unless each file has just one.
  ExitStatus compareModules(const LoadedModule& first, const LoadedModule& second) {
    const std::string& pattern = session_.options.function;
    const std::vector<const Function*> before = entriesOf(first), after = entriesOf(second);
    if (before.size() == 1 && after.size() == 1) return compare(first, *before[0], second, *after[0]);
    if (before.empty()) fail({}, first.source.name, " has no function to compare");
    std::unordered_map<std::string_view, const Function*> unpaired;
    for (const size_t index : findFunctions(second.outline, pattern))
      unpaired.emplace(second.functions[index].name, &second.functions[index]);
    ExitStatus status = kExitDone;
    for (const Function* entry : before) {
      const Function& function = *entry;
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
    if (!command_.byRunning) {
      const std::optional<Mismatch> mismatch = compareStructure(a, b);
      if (!mismatch) return kExitDone;
      report(second, {Severity::Error, mismatch->second, heading_ + mismatch->message});
      report(first, {Severity::Note, mismatch->first, "the same place in the first"});
      return kExitFailed;
    }
    if (const std::optional<std::string> rejected = findRejectedArgument(a, b)) {
      report(second, {Severity::Error, b.loc, heading_ + *rejected});
      return kExitFailed;
    }
    Comparison result = runBoth({a, first.functions}, {b, second.functions}, /*secondIsFinal=*/true);
    if (result.verdict == Verdict::Different && result.trap && getsBarriersLater({a, first.functions}, second, b.name))
      result = runBoth({a, first.functions}, {b, second.functions}, /*secondIsFinal=*/false);
    rounding_ = std::max(rounding_, result.rounding);
    if (result.verdict == Verdict::Same) {
      if (command_.byProof) report(second, {Severity::Note, {}, concat("'", b.name, "' is proved ", result.summary)});
      return kExitDone;
    }
    const bool differs = result.verdict == Verdict::Different;
    report(second,
           {Severity::Error, b.loc, concat(differs ? "" : "could not decide whether ", heading_, result.summary)});
    if (std::optional<Diagnostic> trap = result.trap) {
      trap->severity = Severity::Note;
      report(result.inSecond ? second : first, *trap);
    }
    secondCannotRun_ |= result.inSecond && !result.ranAlike;
    return differs ? kExitFailed : kExitUndecided;
  }

  /// A pass may add barriers of its own before the one that places them all. Its races are no fault if that ends them.
  bool getsBarriersLater(const Program& first, const LoadedModule& second, std::string_view name) {
    size_t most = countBarriers(second.source.text);
    for (Dump& dump : most > 0 ? later_ : std::span<Dump>()) {
      std::unique_ptr<LoadedModule> module;
      const bool isRead = attempt([&] {
        if (!dump.source) dump.source = session_.readSource(dump.title);
        if (countBarriers(dump.source->text) <= most) return;
        most = countBarriers(dump.source->text);
        module = session_.load(*dump.source);
        session_.raise(*module, dump.title);
      });
      if (!isRead || !module) continue;
      const auto function = std::ranges::find(module->functions, name, &Function::name);
      if (function == module->functions.end()) continue;
      const Comparison result = runBoth(first, {*function, module->functions}, /*secondIsFinal=*/true);
      if (!result.trap || result.ranAlike) return true;
    }
    return false;
  }

  Comparison runBoth(const Program& first, const Program& second, bool secondIsFinal) {
    CompareOptions options{session_.runOptions(command_.execution), arguments_, command_.execution.seed};
    ProgressLine progress(command_.byProof ? "proving " : "running ", second.function.name);
    progress.follow(options.run);
    options.proves = command_.byProof;
    options.secondIsFinal = secondIsFinal;
    return compareRuns(first, second, options);
  }

  void report(const LoadedModule& module, const Diagnostic& diagnostic) {
    session_.reporter.report(module.source, diagnostic);
  }

  const DiffCommand& command_;
  Session& session_;
  std::vector<Argument> arguments_;
  Version last_;
  /// The dumps after the one at hand.
  std::span<Dump> later_;
  /// "b.tir differs from a.tir: "
  std::string heading_;
  bool hasDiffered_ = false;
  /// Why the end of the series has not been compared. Empty if it has.
  std::string unchecked_;
  bool isDecided_ = true;
  double rounding_ = 0;
  bool secondCannotRun_ = false;
};

std::vector<Dump> seriesIn(const std::string& input, Session& session) {
  constexpr std::string_view kRule = "tirflat diff needs at least two inputs, or a folder or a log of dumps; ";
  std::optional<std::vector<Dump>> dumps;
  try {
    dumps = listDumps(input);
    if (!dumps) dumps = splitLog(session.readSource(input));
  } catch (const InputError& error) {
    throw UsageError{concat(kRule, error.diagnostic.message)};
  }
  if (dumps->size() < 2) throw UsageError{concat(kRule, "'", input, "' holds no two dumps")};
  return std::move(*dumps);
}

}  // namespace

ExitStatus compareDumps(std::vector<Dump> dumps, const DiffCommand& command, Session& session, VerdictSink tell) {
  return Differ(command, session).run(std::move(dumps), tell);
}

ExitStatus execute(const DiffCommand& command, Session& session) {
  if (command.inputs.size() > 1) {
    std::vector<Dump> files;
    for (const std::string& path : command.inputs) files.push_back({path});
    return compareDumps(std::move(files), command, session, [](std::string_view, const std::string&) {});
  }
  std::string guilty;
  const auto print = [&](std::string_view title, const std::string& verdict) {
    session.console.write(concat(title, ": ", verdict, '\n'));
    if (verdict.starts_with("differs")) guilty = title;
  };
  const std::vector<Dump> dumps = seriesIn(command.inputs[0], session);
  const ExitStatus status = compareDumps(dumps, command, session, print);
  if (guilty.empty()) return status;
  if (const Dump* other = findSameNumber(dumps, guilty)) {
    session.reporter.report({.severity = Severity::Warning,
                             .message = concat(guilty, " has the same number as ", other->title,
                                               "; if one is left from an earlier build, empty the folder and retry")});
  }
  session.console.write(concat("the first that differs: ", guilty, '\n'));
  return status;
}

}  // namespace tirflat
