// Decides which inputs to try two programs on, when to try a proof, and what all that amounts to.

#include <algorithm>

#include "interp/plan.h"
#include "interp/proof.h"
#include "interp/trials.h"
#include "tirflat/ir/data_values.h"

namespace tirflat {
namespace {

using namespace interp;

/// In statements, how much work may go into further trials, and into a proof that nobody asked for. Each is ten times
/// as much while the verdict hangs on it.
constexpr int64_t kTrialWork = 200'000'000;
constexpr int64_t kProofWork = 4'000'000;

class Comparer {
 public:
  explicit Comparer(const Pair& pair) : pair_(pair), options_(pair.options), trials_(pair) {}

  Comparison compare() {
    if (auto difference = pair_.signatureDifference()) return {Verdict::Different, *difference};
    if (auto verdict = trials_.run({})) return *verdict;
    const bool areTwins = !pair_.clues[kFirst].callsFunctions &&
                          !compareStructure(pair_.programs[kFirst].function, pair_.programs[kSecond].function);
    if (areTwins && !options_.proves && !options_.run.checkRaces) return {};
    if (auto verdict = tryEach(plan(/*isThorough=*/false), kTrialWork)) return *verdict;
    Comparison result = options_.trials == 0 ? weigh(areTwins) : Comparison();
    if (result.verdict == Verdict::Same && options_.trials == 0 && !areTwins)
      result = trials_.givenUp().value_or(result);
    result.rounding = trials_.rounding();
    return result;
  }

 private:
  std::vector<Trial> plan(bool isThorough) const {
    std::vector<Trial> trials = planTrials(pair_, trials_, isThorough);
    if (options_.trials != 0) trials.resize(std::min<size_t>(trials.size(), options_.trials - 1));
    return trials;
  }

  std::optional<Comparison> tryEach(const std::vector<Trial>& trials, int64_t budget) {
    for (const Trial& trial : trials) {
      const bool isAffordable = trials_.work() + trials_.workOfOne() <= budget;
      if (!trials_.seedsAnything() || trials_.hasRun(trial) || !(trial.isNeeded || isAffordable)) continue;
      if (auto verdict = trials_.run(trial)) return verdict;
    }
    return std::nullopt;
  }

  /// A term that one program leaves out of a maximum or an `or` shows only where it stands out from the rest.
  std::optional<Comparison> trySpikes() {
    if (!decides(pair_, trials_) || !trials_.seedsAnything() || trials_.workOfOne() > kTrialWork) return std::nullopt;
    const std::vector<std::vector<bool>> spikes = trials_.elementsReadByOne();
    for (size_t variant = 0; !spikes.empty() && variant < 4; ++variant) {
      const Trial trial{.values = variant < 2 ? Values::Spiked : Values::Rich, .variant = variant, .spikes = &spikes};
      if (auto verdict = trials_.run(trial)) return verdict;
    }
    return std::nullopt;
  }

  /// No trial has shown a difference. That is enough only if the trials showed enough, or with a proof.
  Comparison weigh(bool areTwins) {
    if (auto verdict = trySpikes()) return *verdict;
    if (trials_.shortfall() || trials_.sawOnlyZeros()) {
      if (auto verdict = tryEach(plan(/*isThorough=*/true), 10 * kTrialWork)) return *verdict;
    }
    const std::optional<Comparison> shortfall = areTwins ? std::nullopt : trials_.shortfall();
    const bool couldHide = !areTwins && (hidesTerms() || trials_.rounding() != 0);
    const int64_t budget = shortfall ? 10 * kProofWork : couldHide ? kProofWork : -1;
    if (!options_.proves && trials_.workOfOne() > budget) return shortfall.value_or(Comparison());

    const Proof proof = prove(pair_, trials_.inputs());
    if (proof.outcome == Proof::Outcome::Equal) return options_.proves ? proved(proof) : Comparison();
    if (proof.outcome == Proof::Outcome::Unequal) return weighFormulas(proof, shortfall);
    if (!options_.proves) return shortfall.value_or(Comparison());
    return {Verdict::Undecided, proof.obstacle, proof.trap, proof.side == kSecond, true};
  }

  /// Whether a term could hide on nearly every input: in a maximum, between two steps, or within rounding.
  bool hidesTerms() const {
    const int bits = pair_.clues[kFirst].arithmeticBits;
    return decides(pair_, trials_) || pair_.clues[kFirst].hasSteps || pair_.tradeRoundings() ||
           (bits != 0 && bits < fractionBits(kFloat32));
  }

  /// Lowering gives a result another formula only by adding choices or calls, or by folding literals.
  bool hasOtherChoice(const Proof& proof) const {
    if (pair_.tradeRoundings()) return true;
    if (!hidesTerms() || !proof.haveSameFunctions) return false;
    return pair_.clues[kFirst].thresholds != pair_.clues[kSecond].thresholds ||
           (!pair_.haveOtherLiterals() && (trials_.haveAsManyDecisions() || !trials_.sawComparisons()));
  }

  /// A result has another formula in the second, which may yet have the same values.
  Comparison weighFormulas(const Proof& proof, const std::optional<Comparison>& shortfall) {
    const std::string finding = concat(proof.place, " is another formula in the second");
    if (proof.areRational && !pair_.haveOtherLiterals()) {
      return {Verdict::Different,
              concat(finding, ", though on the inputs tried it differs by less than rounding", sizesText())};
    }
    if (auto verdict = tryEach(plan(/*isThorough=*/true), kTrialWork)) return *verdict;
    if (!options_.proves && (shortfall || !hasOtherChoice(proof))) return shortfall.value_or(Comparison());
    const std::string_view why = hasOtherChoice(proof) ? "it has other terms, or makes another choice"
                                 : pair_.haveOtherLiterals()
                                     ? "their literals differ, as they do when a pass folds constants"
                                     : "that may rest on an identity which the proof does not know";
    return {.verdict = Verdict::Undecided,
            .summary = concat(finding, sizesText(), ". No input has shown a difference, and ", why),
            .ranAlike = true};
  }

  /// The scalars that a proof takes as numbers: those that are given, and the sizes.
  std::vector<const Var*> fixedScalars(bool onlySeeded) const {
    const Function& function = pair_.programs[kFirst].function;
    DataValues values(function);
    std::vector<const Var*> scalars = scalarsOf(function);
    std::erase_if(scalars, [&](const Var* var) { return pair_.given.unbound(var) ? values.isData(var) : onlySeeded; });
    return scalars;
  }

  std::string sizesText() const {
    Inputs fixed;
    for (const Var* var : fixedScalars(false)) fixed.bindings.scalars[var] = trials_.inputs().bindings.scalars.get(var);
    return pair_.scalarsText(fixed);
  }

  Comparison proved(const Proof& proof) const {
    if (const std::vector<const Var*> seeded = fixedScalars(true); !seeded.empty()) {
      return {.verdict = Verdict::Undecided,
              .summary = concat("they are equal", sizesText(),
                                ", but a proof holds only for the sizes that it is given; pass --arg ", seeded[0]->name,
                                "=NUMBER"),
              .ranAlike = true};
    }
    std::vector<std::string> arrays;
    for (const Argument& argument : options_.arguments) {
      if (argument.array) arrays.push_back(argument.name);
    }
    return {Verdict::Same, concat("equal over the reals for all inputs", arrays.empty() ? "" : " but the given ",
                                  arrays.empty() ? "" : listInProse(arrays, "and"), sizesText(),
                                  ". Rounding is not covered. The chance of error is below 1e",
                                  static_cast<int>(std::ceil(std::log10(proof.chance))))};
  }

  const Pair& pair_;
  const CompareOptions& options_;
  Trials trials_;
};

}  // namespace

std::string Comparison::explain() const {
  if (!trap) return summary;
  std::string text = concat(summary, ": ", trap->message);
  for (const Diagnostic& note : trap->notes) append(text, "; ", note.message);
  return text;
}

Comparison compareRuns(const Program& first, const Program& second, const CompareOptions& options) {
  std::optional<Pair> pair;
  try {
    pair.emplace(Pair{{first, second}, options});
  } catch (const InputError& error) {
    return {Verdict::Undecided, "the first does not take the inputs", error.diagnostic};
  }
  return Comparer(*pair).compare();
}

}  // namespace tirflat
