// Decides which inputs to try two programs on, when to try a proof, and what all that amounts to.

#include <algorithm>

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
  Comparer(const Program& first, const Program& second, const CompareOptions& options)
      : pair_{{first, second}, options}, options_(options), trials_(pair_) {}

  Comparison compare() {
    if (auto difference = pair_.signatureDifference()) return {Verdict::Different, *difference};
    if (auto verdict = trials_.run({})) return *verdict;
    const bool areTwins = !pair_.clues[kFirst].callsFunctions &&
                          !compareStructure(pair_.programs[kFirst].function, pair_.programs[kSecond].function);
    if (areTwins && !options_.proves && !options_.run.checkRaces) return {};
    if (auto verdict = tryEach(plan(/*isThorough=*/false), kTrialWork)) return *verdict;
    Comparison result = options_.trials == 0 ? weigh(areTwins) : Comparison();
    result.rounding = trials_.rounding();
    return result;
  }

 private:
  /// The trials after the first, the most telling ones first.
  std::vector<Trial> plan(bool isThorough) const {
    using enum Values;
    const auto& [first, second] = pair_.clues;
    std::vector<Trial> trials;
    const auto add = [&](bool isCalledFor, std::initializer_list<Values> styles) {
      for (Values style : styles) {
        if (isCalledFor || isThorough) trials.push_back({style});
      }
    };
    if (trials_.seedsScalars()) trials.push_back({Exact, Sizes::Large});
    if (!std::ranges::includes(first.narrowings, second.narrowings)) trials.push_back({LowBits});
    const bool decides = trials_.sawDecisions() || first.hasTruths || second.hasTruths;
    const bool isNonlinear = first.isNonlinear || second.isNonlinear || haveOtherLiterals();
    add(true, {Rich});
    add(decides, {NearLiterals, Negative, Positive, Rising, Falling, Sparse, Wide, Large, Shares});
    add(isNonlinear, {Positive, NearLiterals, Small, Large, Wide, Tiny});
    add(trials_.sawOnlyZeros() || decides, {NearOne});
    if (trials_.seedsScalars()) {
      constexpr int64_t kLargestSize = 1 << 13;
      trials.insert(trials.end(), {{Exact, Sizes::Round}, {Exact, Sizes::One}});
      for (size_t which = 0; which < std::min<size_t>(fixedScalars(true).size(), 4) * (isThorough ? 4 : 1); ++which) {
        trials.push_back({decides ? Shares : Exact, Sizes::Long, which});
      }
      for (const Clues& clues : pair_.clues) {
        for (int64_t size : clues.sizes) {
          for (int64_t near = size - 1; size > 1 && size < kLargestSize && near <= size + 1; ++near)
            trials.push_back({.size = near});
        }
      }
    }
    const Inputs& inputs = trials_.inputs();
    for (size_t param = 0; param < inputs.bindings.arrays.size(); ++param) {
      const DType type = inputs.types[param];
      if (type.isFloat() && (isThorough || haveOtherLiterals()))
        trials.push_back({.values = OneIsZero, .variant = param});
      if (!type.isInteger() || !trials_.needsTameInputs()) continue;
      for (Values style : {Exact, Wide, NearLiterals}) trials.push_back({.values = style, .wild = param});
    }
    for (size_t i = 1; isThorough && i < 16; ++i) trials.push_back({.values = NearLiterals, .variant = i});
    for (size_t i = 0; i < (isThorough ? 24 : decides ? 2 : 0); ++i)
      trials.push_back({Mixed, i % 4 == 3 ? Sizes::Large : Sizes::Small, i});
    if (options_.trials != 0) trials.resize(std::min<size_t>(trials.size(), options_.trials - 1));
    return trials;
  }

  std::optional<Comparison> tryEach(const std::vector<Trial>& trials, int64_t budget) {
    for (const Trial& trial : trials) {
      // However large the program, other sizes are tried, and so is a cast that only the second has.
      const bool isNeeded = trial == Trial{Values::Exact, Sizes::Large} || trial.values == Values::LowBits;
      const bool isAffordable = trials_.work() + trials_.workOfOne() <= budget;
      if (!trials_.seedsAnything() || trials_.hasRun(trial) || !(isNeeded || isAffordable)) continue;
      if (auto verdict = trials_.run(trial)) return verdict;
    }
    return std::nullopt;
  }

  bool haveOtherLiterals() const { return pair_.clues[kFirst].reals != pair_.clues[kSecond].reals; }

  /// No trial has shown a difference. That is enough only if the trials showed enough, or with a proof.
  Comparison weigh(bool areTwins) {
    if (trials_.shortfall() || trials_.sawOnlyZeros()) {
      if (auto verdict = tryEach(plan(/*isThorough=*/true), 10 * kTrialWork)) return *verdict;
    }
    const std::optional<Comparison> shortfall = areTwins ? std::nullopt : trials_.shortfall();
    // A term can hide in a maximum, or within rounding, on nearly every input.
    const bool couldHide = trials_.sawDecisions() || trials_.rounding() != 0;
    const int64_t budget = shortfall ? 10 * kProofWork : couldHide && !areTwins ? kProofWork : -1;
    if (!options_.proves && trials_.workOfOne() > budget) return shortfall.value_or(Comparison());

    const Proof proof = prove(pair_, trials_.inputs());
    const bool isUnequal = proof.outcome == Proof::Outcome::Unequal;
    const std::string sizes = sizesText();
    if (isUnequal && !proof.gaps.extremes && !proof.gaps.others && !haveOtherLiterals()) {
      return {Verdict::Different, concat(proof.place,
                                         " is another formula in the second, though on the inputs tried it "
                                         "differs by less than rounding",
                                         sizes)};
    }
    if (isUnequal) {
      if (auto verdict = tryEach(plan(/*isThorough=*/true), kTrialWork)) return *verdict;
    }
    if (proof.outcome == Proof::Outcome::Equal) return options_.proves ? proved(proof) : Comparison();
    if (!options_.proves && (!isUnequal || proof.gaps.others || haveOtherLiterals()))
      return shortfall.value_or(Comparison());
    if (!isUnequal) return {Verdict::Undecided, proof.obstacle, proof.trap, proof.side == kSecond, true};
    const std::string_view why = haveOtherLiterals() ? "their literals differ, as they do when a pass folds constants"
                                 : proof.gaps.others ? "that may rest on an identity which the proof does not know"
                                                     : "it is the minimum or maximum of other terms";
    return {.verdict = Verdict::Undecided,
            .summary = concat(proof.place, " is another formula in the second", sizes,
                              ". No input has shown a difference, and ", why),
            .ranAlike = true};
  }

  /// The scalars that a proof takes as numbers: those that are given, and the sizes.
  std::vector<const Var*> fixedScalars(bool onlySeeded) const {
    const Function& function = pair_.programs[kFirst].function;
    const Bindings given = bindArguments(function, options_.arguments);
    DataValues values(function);
    std::vector<const Var*> scalars = scalarsOf(function);
    std::erase_if(scalars, [&](const Var* var) { return given.unbound(var) ? values.isData(var) : onlySeeded; });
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

  const Pair pair_;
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
  return Comparer(first, second, options).compare();
}

}  // namespace tirflat
