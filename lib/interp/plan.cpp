// Chooses the inputs to try, from what the programs do.

#include "interp/plan.h"

#include <algorithm>

namespace tirflat::interp {
namespace {

using enum Values;

/// The largest few that either program has, among those that are small enough to run.
std::vector<int64_t> largestOf(const Pair& pair, std::set<int64_t> Clues::*literals) {
  constexpr int64_t kLargest = 1 << 16;
  constexpr size_t kMost = 4;
  std::vector<int64_t> all;
  std::ranges::set_union(pair.clues[kFirst].*literals, pair.clues[kSecond].*literals, std::back_inserter(all));
  std::erase_if(all, [](int64_t value) { return value <= 1 || value > kLargest; });
  all.erase(all.begin(), all.end() - static_cast<ptrdiff_t>(std::min(all.size(), kMost)));
  return all;
}

void addSizes(const Pair& pair, Values style, size_t rounds, std::vector<Trial>& plan) {
  const Function& function = pair.programs[kFirst].function;
  const size_t sizeCount = std::min<size_t>(scalarsOf(function).size(), 4);
  plan.insert(plan.end(), {{Exact, Sizes::Round}, {Exact, Sizes::One}});
  for (size_t which = 0; which < sizeCount * rounds; ++which) plan.push_back({style, Sizes::Long, which});
  // Only a size beyond the last bound shows what the programs do there.
  const std::vector<int64_t> bounds = largestOf(pair, &Clues::sizeBounds);
  std::vector<int64_t> literals = largestOf(pair, &Clues::sizes);
  if (!bounds.empty() && bounds.back() < literals.front()) literals.push_back(bounds.back());
  for (int64_t literal : literals) {
    const bool isNeeded = !bounds.empty() && literal == bounds.back();
    const bool oneAtATime = sizeCount > 1 && literal >= 32;
    for (int64_t size : {literal - 1, literal, literal + 1, 2 * literal, 2 * literal + 1})
      plan.push_back({.size = size, .isNeeded = isNeeded && !oneAtATime && size == literal + 1});
    for (size_t which = 0; oneAtATime && which < sizeCount; ++which)
      plan.push_back({.sizes = Sizes::Long, .variant = which, .size = 2 * literal + 1, .isNeeded = isNeeded});
  }
  // A scalar may count the elements of a buffer.
  const auto isScalar = [](const Param& param) { return param.var->type.isInteger(); };
  if (std::ranges::none_of(function.params, isScalar)) return;
  for (int64_t extent : largestOf(pair, &Clues::extents)) plan.push_back({.size = extent});
}

/// Taming keeps integers below 8. So each buffer of them is also tried alone at full size, and as indices and shifts.
void addUntamed(const Pair& pair, const Inputs& inputs, size_t param, std::vector<Trial>& plan) {
  for (Values style : {Exact, Wide, NearLiterals}) plan.push_back({.values = style, .wild = param});
  std::vector<int64_t> extents = largestOf(pair, &Clues::extents);
  extents.push_back(std::max<int>(inputs.types[param].bits, 32));
  for (int64_t extent : extents) {
    if (extent > 8) plan.push_back({.values = Rich, .wild = param, .extent = extent});
  }
}

}  // namespace

bool decides(const Pair& pair, const Trials& trials) {
  return trials.sawDecisions() || trials.needsTameInputs() || pair.clues[kFirst].hasTruths ||
         pair.clues[kSecond].hasTruths;
}

std::vector<Trial> planTrials(const Pair& pair, const Trials& trials, bool isThorough) {
  const auto& [first, second] = pair.clues;
  std::vector<Trial> plan;
  const auto add = [&](bool isCalledFor, std::initializer_list<Values> styles) {
    for (Values style : styles) {
      if (isCalledFor || isThorough) plan.push_back({style});
    }
  };
  const bool chooses = decides(pair, trials);
  // However large the program, other sizes are tried, and so is a cast that only the second has.
  if (trials.seedsScalars()) plan.push_back({.sizes = Sizes::Large, .isNeeded = true});
  if (!std::ranges::includes(first.narrowings, second.narrowings))
    plan.push_back({.values = LowBits, .isNeeded = true});
  add(true, {Rich});
  // Code behind a test for NaN runs only on these, and it takes several to show that a branch of it cannot be taken.
  for (size_t i = 0; (first.testsForSpecials || second.testsForSpecials) && i < (isThorough ? 8 : 2); ++i)
    plan.push_back({.values = Special, .variant = i});
  if (chooses && first.isNonlinear) plan.insert(plan.end(), {{Ends}, {Ends, Sizes::Small, 1}});
  add(chooses, {NearLiterals, Negative, Positive, Rising, Falling, Sparse, Wide, Large, Shares, NearOne});
  add(first.isNonlinear || second.isNonlinear || pair.haveOtherLiterals(),
      {Positive, NearLiterals, Small, Large, Wide, Tiny});
  if (trials.seedsScalars()) addSizes(pair, chooses ? Shares : Exact, isThorough ? 4 : 1, plan);
  const Inputs& inputs = trials.inputs();
  for (size_t param = 0; param < inputs.bindings.arrays.size(); ++param) {
    const DType type = inputs.types[param];
    if (type.isFloat() && (isThorough || pair.haveOtherLiterals()))
      plan.push_back({.values = OneIsZero, .variant = param});
    if (type.isInteger() && trials.needsTameInputs()) addUntamed(pair, inputs, param, plan);
  }
  // Few tame inputs do anything of note, so there are more of them.
  for (size_t i = 1; (isThorough || trials.needsTameInputs()) && i < 16; ++i) plan.push_back({.variant = i});
  for (size_t i = 1; isThorough && i < 16; ++i) plan.push_back({.values = NearLiterals, .variant = i});
  for (size_t i = 0; i < (isThorough ? 24 : chooses ? 2 : 0); ++i)
    plan.push_back({Mixed, i % 4 == 3 ? Sizes::Large : Sizes::Small, i});
  return plan;
}

}  // namespace tirflat::interp
