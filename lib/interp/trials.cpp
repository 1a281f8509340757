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

}  // namespace

/// Whether it went one way only, though data might send it the other. Where inputs of several styles all stop at the
/// same distance from that, as a remainder does before -1, none can.
bool Trials::Coverage::isOpen() const { return taken[0] != taken[1] && asNear < 3; }

Trials::Trials(const Pair& pair) : pair_(pair), races_(racesToCheck(pair)) {}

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
    Side side = kFirst;
    Inputs inputs;
    try {
      const int64_t before = work_;
      if (std::optional<Comparison> verdict = attempt(trial, tameness, side, inputs)) return verdict;
      ran = true;
      if (!wereIdle) break;
      tameness_ = tameness;
      workOfOne_ = work_ - before;
      inputs_ = std::move(inputs);
      if (hasResults() || !sawDecisions()) break;
    } catch (const InputError& error) {
      if (side == kSecond) return stopped(error, side, inputs);
      if (!refusal) refusal = stopped(error, side, inputs);
      const Trap* trap = asTrap(error);
      const bool tamerMayDo = trap && (trap->isFault() || (trap->cause == Trap::Cause::Limit && stepsOfOne_ != 0));
      if (!tamerMayDo || !seedsAnything()) break;
    }
  }
  return isFirstTrial && !ran ? refusal : std::nullopt;
}

/// `side` says which program threw.
std::optional<Comparison> Trials::attempt(const Trial& trial, int tameness, Side& side, Inputs& inputs) {
  const Function& function = pair_.programs[kFirst].function;
  const Bindings given = bindArguments(function, pair_.options.arguments);
  seedsScalars_ =
      std::ranges::any_of(scalarsOf(function), [&](const Var* var) { return given.unbound(var) != nullptr; });
  // A sample can show a difference at once. In a small program it leaves nothing out.
  const Mode whole{.covers = pair_.options.trials == 0};
  const Mode sampled{.samples = true, .covers = whole.covers};
  // Wild integers may bound a loop. Inputs that take far longer than those before are given up.
  const auto capped = [&](Mode mode) {
    constexpr int64_t kAlwaysAffordable = 400'000;
    const int64_t factor = trial == Trial{Values::Exact, Sizes::Large} || !hasResults() ? 1000 : 20;
    if (stepsOfOne_ != 0) mode.mostSteps = std::max(kAlwaysAffordable, stepsOfOne_ * factor);
    return mode;
  };
  Runs runs;
  runs[kFirst] = pair_.seed(Seeder(pair_.options.seed, trial, tameness, pair_.clues[kFirst], pair_.clues[kSecond]),
                            inputs, capped(sampled));
  seedsArrays_ = !inputs.seeded.empty();
  const auto inSampleOrWhole = [&](auto run) {
    try {
      return run(sampled);
    } catch (const Trap& trap) {
      if (trap.cause != Trap::Cause::Skipped) throw;
      return run(whole);
    }
  };
  inSampleOrWhole([&](const Mode& mode) {
    if (!mode.samples) runs[kFirst] = pair_.prepare(kFirst, inputs, capped(mode));
    try {
      runs[kFirst]->execute();
    } catch (const Trap&) {
      work_ += runs[kFirst]->findings().work;
      throw;
    }
  });
  const int64_t steps = runs[kFirst]->steps() + runs[kFirst]->findings().skippedSteps;
  if (steps > capped(whole).mostSteps) throw Trap(Trap::Cause::Limit, {});
  side = kSecond;
  runs[kSecond] = inSampleOrWhole([&](const Mode& mode) { return runSecond(inputs, mode); });
  Judgement judgement = judge(pair_, inputs, runs);
  const auto isPartial = [&](Side which) { return runs[which]->findings().skippedSteps != 0; };
  if (judgement.difference.empty() && std::ranges::any_of(kSides, isPartial)) {
    const int64_t limit = pair_.options.run.stepLimit();
    if (std::ranges::any_of(runs,
                            [&](const auto& run) { return run->findings().skippedSteps > limit - run->steps(); })) {
      return Comparison{Verdict::Undecided,
                        concat("they agree on a sample of their outputs, but all of them would take more than ", limit,
                               " steps; raise --max-steps, or use smaller sizes")};
    }
    if (side = kFirst; isPartial(kFirst)) runs[kFirst] = pair_.run(kFirst, inputs, whole);
    if (side = kSecond; isPartial(kSecond)) runs[kSecond] = runSecond(inputs, whole);
    judgement = judge(pair_, inputs, runs);
  }
  if (!judgement.difference.empty())
    return Comparison{Verdict::Different, judgement.difference + pair_.scalarsText(inputs)};
  if (!hasResults()) stepsOfOne_ = std::max<int64_t>(steps, 1);
  record(runs, judgement, inputs);
  return std::nullopt;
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
      Comparison result = undecided("they agree on the inputs tried, but those did not take every way through them");
      result.trap = Diagnostic{Severity::Note, decision.loc,
                               decision.isExtreme
                                   ? concat("this never chose its ", decision.taken[0] ? "first" : "second", " operand")
                                   : concat("this was never ", decision.taken[0] ? "true" : "false")};
      result.trap->note({}, "--arg can give inputs that take the other way");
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
