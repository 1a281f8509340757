// The second program must refine the first: it may do anything where the first traps.

#include "interp/trials.h"

#include <algorithm>

namespace tirflat::interp {
namespace {

const Trap* asTrap(const InputError& error) { return dynamic_cast<const Trap*>(&error); }

RaceChecks racesToCheck(const Pair& pair) {
  // Once a program has the barriers that it needs, losing one is a difference.
  if (pair.options.run.checkRaces || pair.clues[kFirst].hasBarrier()) return RaceChecks::all(true);
  const Clues& second = pair.clues[kSecond];
  const bool isFinal = pair.options.secondIsFinal;
  return {true, isFinal && second.hasBarrier(), isFinal && second.hasSharedBarrier,
          isFinal && second.hasDynamicSharedBarrier};
}

/// A sample can show a difference at once. In a small program it leaves nothing out.
void inSampleOrWhole(FunctionRef<void(bool samples)> run) {
  try {
    run(true);
  } catch (const Trap& trap) {
    if (trap.cause != Trap::Cause::Skipped) throw;
    run(false);
  }
}

bool isPartial(const std::unique_ptr<Run>& run) { return run->findings().skippedSteps != 0; }

}  // namespace

/// Whether it went one way only, though data might send it the other. Where inputs of several styles all stop at the
/// same distance from that, as a remainder does before -1, none can.
bool Trials::Coverage::isOpen() const { return taken[0] != taken[1] && asNear < 3; }

Trials::Trials(const Pair& pair)
    : pair_(pair),
      races_(racesToCheck(pair)),
      seedsScalars_(std::ranges::any_of(scalarsOf(pair.programs[kFirst].function),
                                        [&](const Var* var) { return pair.given.unbound(var) != nullptr; })) {}

bool Trials::hasRun(const Trial& trial) const { return std::ranges::count(done_, trial) != 0; }

bool Trials::hasResults() const {
  return std::ranges::any_of(results_, [](const Result& result) { return !result.name.empty(); });
}

std::optional<Comparison> Trials::run(const Trial& trial) {
  const bool isFirstTrial = done_.empty();
  done_.push_back(trial);
  std::optional<Comparison> refusal;
  // Ever tamer inputs are tried until the first takes some. Until it has written a result, it must do that too.
  const bool wereIdle = !hasResults();
  bool ran = false;
  for (int tameness = 0; tameness < Seeder::kAttempts; ++tameness) {
    Attempt attempt{trial, tameness};
    try {
      const int64_t before = work_;
      if (std::optional<Comparison> verdict = make(attempt)) return verdict;
      ran = true;
      if (!wereIdle) break;
      tameness_ = tameness;
      workOfOne_ = work_ - before;
      inputs_ = std::move(attempt.inputs);
      if (hasResults() || !sawDecisions()) break;
    } catch (const InputError& error) {
      if (attempt.side == kSecond) return stopped(error, kSecond, attempt.inputs);
      if (!refusal) refusal = stopped(error, kFirst, attempt.inputs);
      if (!asTrap(error) || !triesTamer(attempt, *asTrap(error))) break;
    }
  }
  return isFirstTrial && !ran ? refusal : std::nullopt;
}

/// Wild integers may bound a loop, so inputs that take far longer than those before are given up.
int64_t Trials::mostSteps(const Attempt& attempt) const {
  if (stepsOfOne_ == 0) return Mode().mostSteps;
  const bool isNeeded = attempt.trial.isNeeded;
  const int64_t affordable = isNeeded && attempt.tameness >= tameness_ ? 64'000'000 : 400'000;
  return std::max(affordable, stepsOfOne_ * (isNeeded || !hasResults() ? 1000 : 20));
}

/// After the first program has trapped.
bool Trials::triesTamer(const Attempt& attempt, const Trap& trap) {
  if (trap.cause != Trap::Cause::Limit || stepsOfOne_ == 0) return trap.isFault() && seedsAnything();
  // Anything tamer would have smaller sizes than the trial is there for.
  const bool isLast = attempt.trial.size != 0 || attempt.tameness >= Seeder::kLastRaggedAttempt;
  if (!attempt.trial.isNeeded || attempt.tameness < tameness_ || !isLast) return seedsAnything();
  givenUp_ = {.verdict = Verdict::Undecided,
              .summary = concat("they agree at small sizes, but the first is too large to try",
                                pair_.scalarsText(attempt.inputs, " with "), "; give the sizes that matter with --arg"),
              .ranAlike = true};
  return false;
}

std::optional<Comparison> Trials::make(Attempt& attempt) {
  const int64_t steps = runFirst(attempt);
  attempt.side = kSecond;
  inSampleOrWhole([&](bool samples) { attempt.runs[kSecond] = runSecond(attempt.inputs, modeOf(samples)); });
  Judgement judgement = judge(pair_, attempt.inputs, attempt.runs);
  if (judgement.difference.empty() && std::ranges::any_of(attempt.runs, isPartial)) {
    if (!runInFull(attempt)) {
      return Comparison{Verdict::Undecided,
                        concat("they agree on a sample of their outputs, but all of them would take more than ",
                               pair_.options.run.stepLimit(), " steps; raise --max-steps, or use smaller sizes")};
    }
    judgement = judge(pair_, attempt.inputs, attempt.runs);
  }
  if (!judgement.difference.empty())
    return Comparison{Verdict::Different, judgement.difference + pair_.scalarsText(attempt.inputs)};
  if (!hasResults()) stepsOfOne_ = std::max<int64_t>(steps, 1);
  record(attempt.runs, judgement, attempt.inputs);
  return std::nullopt;
}

/// Seeds the inputs too. Gives the steps that a whole run takes.
int64_t Trials::runFirst(Attempt& attempt) {
  std::unique_ptr<Run>& run = attempt.runs[kFirst];
  inSampleOrWhole([&](bool samples) {
    Mode mode = modeOf(samples);
    mode.mostSteps = mostSteps(attempt);
    const Seeder seeder(pair_.options.seed, attempt.trial, attempt.tameness, pair_.clues[kFirst], pair_.clues[kSecond]);
    run = samples ? pair_.seed(seeder, attempt.inputs, mode) : pair_.prepare(kFirst, attempt.inputs, mode);
    seedsArrays_ = !attempt.inputs.seeded.empty();
    try {
      run->execute();
    } catch (const Trap&) {
      work_ += run->findings().work;
      throw;
    }
  });
  const int64_t steps = run->steps() + run->findings().skippedSteps;
  if (steps > mostSteps(attempt)) throw Trap(Trap::Cause::Limit, {});
  return steps;
}

/// Replaces each sample by a whole run. False if one would pass the limit on steps.
bool Trials::runInFull(Attempt& attempt) {
  auto& [first, second] = attempt.runs;
  for (const std::unique_ptr<Run>& run : attempt.runs) {
    if (run->findings().skippedSteps > pair_.options.run.stepLimit() - run->steps()) return false;
  }
  attempt.side = kFirst;
  if (isPartial(first)) first = pair_.run(kFirst, attempt.inputs, modeOf(/*samples=*/false));
  attempt.side = kSecond;
  if (isPartial(second)) second = runSecond(attempt.inputs, modeOf(/*samples=*/false));
  return true;
}

/// Unless the user asked for them, races of a kind that the first has too are no difference.
std::unique_ptr<Run> Trials::runSecond(const Inputs& inputs, Mode mode) {
  while (true) {
    try {
      mode.races = races_;
      return pair_.run(kSecond, inputs, mode);
    } catch (const Trap& trap) {
      if (trap.cause != Trap::Cause::Race || pair_.options.run.checkRaces) throw;
      const bool checksShared = races_.shared || races_.dynamicShared;
      if (races_.tasks && firstRaces(inputs, mode, {.tasks = true})) {
        races_.tasks = races_.global = false;
      } else if (races_.global && firstRaces(inputs, mode, {.tasks = true, .global = true})) {
        races_.global = false;
      } else if (checksShared && pair_.clues[kFirst].hasBarrier() &&
                 firstRaces(inputs, mode, {.shared = true, .dynamicShared = true})) {
        races_.shared = races_.dynamicShared = races_.global = false;
      } else {
        throw;
      }
    }
  }
}

bool Trials::firstRaces(const Inputs& inputs, Mode mode, RaceChecks checks) const {
  mode.races = checks;
  try {
    pair_.run(kFirst, inputs, mode);
    return false;
  } catch (const Trap& trap) {
    return trap.cause == Trap::Cause::Race;
  }
}

void Trials::record(const Runs& runs, const Judgement& judgement, const Inputs& inputs) {
  work_ += judgement.work;
  rounding_ = std::max(rounding_, judgement.rounding);
  if (doubt_.empty() && !judgement.doubt.empty()) doubt_ = judgement.doubt + pair_.scalarsText(inputs);
  for (Side side : kSides) {
    const Machine::Findings& findings = runs[side]->findings();
    work_ += findings.work;
    for (size_t i = 0; i < findings.decisions.size(); ++i) {
      const Decision& decision = findings.decisions[i];
      Coverage& coverage =
          i < decisions_[side].size() ? decisions_[side][i] : decisions_[side].emplace_back(Coverage{decision});
      if (decision.nearest < coverage.nearest) coverage.asNear = 0;
      if (decision.nearest <= coverage.nearest && std::isfinite(decision.nearest)) ++coverage.asNear;
      coverage.merge(decision);
    }
  }
  results_.resize(judgement.qualities.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    if (!judgement.qualities[i]) continue;
    results_[i].name = runs[kFirst]->nameOfResult(i);
    results_[i].isFirm |= judgement.qualities[i]->isFirm;
    results_[i].isTelling |= judgement.qualities[i]->isTelling;
  }
}

std::vector<std::vector<bool>> Trials::elementsReadByOne() const {
  const Runs runs{pair_.run(kFirst, inputs_, {.notesReads = true}), pair_.run(kSecond, inputs_, {.notesReads = true})};
  std::vector<std::vector<bool>> marks(inputs_.bindings.arrays.size());
  bool any = false;
  for (size_t param = 0; param < marks.size(); ++param) {
    if (runs[kFirst]->isWritten(param) || runs[kSecond]->isWritten(param)) continue;
    for (size_t i = 0; i < runs[kFirst]->sizeOf(param); ++i) {
      marks[param].push_back(runs[kFirst]->wasTouched(param, i) != runs[kSecond]->wasTouched(param, i));
      any |= marks[param].back();
    }
  }
  return any ? marks : decltype(marks)();
}

bool Trials::sawComparisons() const {
  return std::ranges::any_of(decisions_,
                             [](const auto& all) { return !std::ranges::all_of(all, &Decision::isExtreme); });
}

bool Trials::sawOnlyZeros() const {
  return std::ranges::any_of(results_, [](const Result& result) { return !result.name.empty() && !result.isTelling; });
}

std::optional<Comparison> Trials::shortfall() const {
  const auto undecided = [&](std::string why) {
    return Comparison{.verdict = Verdict::Undecided, .summary = std::move(why), .ranAlike = true};
  };
  if (!doubt_.empty()) return undecided(doubt_ + ", but a comparison or a cast may have made that of rounding");
  for (const Result& result : results_) {
    if (result.name.empty() || result.isFirm) continue;
    return undecided(
        concat("on every input tried, most of '", result.name, "' is NaN, overflows or is lost in rounding"));
  }
  if (seedsAnything() && sawDecisions() && pair_.clues[kFirst].stores && !hasResults()) {
    return undecided("neither wrote a result on any input tried; --arg can give others");
  }
  // With every input given, no other arm can be reached.
  for (Side side : seedsAnything() ? std::span(kSides) : std::span<const Side>()) {
    for (const Coverage& decision : decisions_[side]) {
      // A minimum has no code of its own on either arm, so it hides nothing if the other program has its like.
      const auto isLike = [&](const Coverage& other) {
        return other.isExtreme && other.taken == decision.taken && other.nearest == decision.nearest;
      };
      if (!decision.isOpen() || (decision.isExtreme && std::ranges::any_of(decisions_[1 - side], isLike))) continue;
      Comparison result = undecided("they agree on the inputs tried, but those did not take every branch");
      result.trap = Diagnostic{Severity::Note, decision.loc,
                               decision.isExtreme
                                   ? concat("this never chose its ", decision.taken[0] ? "first" : "second", " operand")
                                   : concat("this was never ", decision.taken[0] ? "true" : "false")};
      result.trap->note({}, "--arg can give inputs that take the other branch");
      result.inSecond = side == kSecond;
      return result;
    }
  }
  return std::nullopt;
}

Comparison Trials::stopped(const InputError& error, Side side, const Inputs& inputs) const {
  const Trap* trap = asTrap(error);
  const bool faults = trap && trap->isFault();
  const bool differs = side == kSecond && (faults || !trap);
  const std::string_view what = faults ? " traps" : trap ? " cannot be run" : " does not take the inputs";
  const std::string summary = concat(differs ? "only " : "", side == kSecond ? "the second" : "the first", what,
                                     faults ? pair_.scalarsText(inputs) : "");
  return {differs ? Verdict::Different : Verdict::Undecided, summary, error.diagnostic, side == kSecond};
}

}  // namespace tirflat::interp
