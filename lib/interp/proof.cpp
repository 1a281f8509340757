// Equality over the reals. Each program runs once to bound the degrees of its results, and then at a random point.

#include "interp/proof.h"

#include <algorithm>

#include "interp/formulas.h"
#include "tirflat/ir/data_values.h"

namespace tirflat::interp {
namespace {

constexpr double kMostChance = 1e-9;
constexpr int kMostPoints = 4;

/// For each result that is written, its elements. Nothing for one that is unset.
using Elements = std::vector<std::vector<std::optional<Ring::Element>>>;

class Prover {
 public:
  Prover(const Pair& pair, const Inputs& inputs) : pair_(pair), inputs_(inputs) {}

  Proof prove() {
    try {
      Degrees degrees;
      double degree = 0;
      std::array<std::set<uint64_t>, 2> functions;
      for (Side side : kSides) {
        for (const auto& result : evaluate(side, degrees)) {
          for (const auto& element : result) degree = std::max(degree, Degrees::ofDifference(element.value_or(0)));
        }
        functions[side] = degrees.takeFunctions();
        proof_.areRational &= functions[side].empty();
      }
      proof_.haveSameFunctions = functions[kFirst] == functions[kSecond];
      for (int point = 0; proof_.chance > kMostChance; ++point) {
        if (!agreeAt(pair_.options.seed * kMostPoints + point, degrees.sawExponential())) return proof_;
        proof_.chance *= degrees.chanceOfError(degree);
        if (std::pow(degrees.chanceOfError(degree), kMostPoints) <= kMostChance) continue;
        proof_.obstacle = "their formulas agree at a random point, but are of too high a degree for that to prove it";
        return proof_;
      }
      proof_.outcome = Proof::Outcome::Equal;
    } catch (const InputError& error) {
      proof_.obstacle = concat(proof_.side == kFirst ? "the first" : "the second", " cannot be run on formulas");
      proof_.trap = error.diagnostic;
    }
    return proof_;
  }

 private:
  bool agreeAt(uint64_t key, bool hasExponential) {
    std::array<Elements, 2> elements;
    for (Side side : kSides) {
      std::vector<Ring::Element> exponents;
      if (Field field(Field::kExponentPrime, key, exponents); hasExponential) evaluate(side, field);
      Field field(Field::kPrime, key, exponents);
      elements[side] = evaluate(side, field);
    }
    for (size_t result = 0; result < elements[kFirst].size(); ++result) {
      const auto& [first, second] = std::tie(elements[kFirst][result], elements[kSecond][result]);
      for (size_t i = 0; i < first.size(); ++i) {
        if (!first[i] || (i < second.size() && first[i] == second[i])) continue;
        proof_.outcome = Proof::Outcome::Unequal;
        proof_.place = pair_.prepare(kFirst, inputs_, {})->placeOf(result, i);
        return false;
      }
    }
    return true;
  }

  Elements evaluate(Side side, Ring& ring) {
    proof_.side = side;
    Formulas formulas(ring);
    const Function& function = pair_.programs[kFirst].function;
    const auto variable = [&](uint64_t group, uint64_t index) { return formulas.input(group << 44 | index); };
    Inputs inputs = inputs_;
    DataValues values(function);
    for (const Var* var : scalarsOf(function)) {
      if (pair_.given.unbound(var) && values.isData(var)) inputs.bindings.scalars[var] = variable(0, var->id);
    }
    const std::unique_ptr<Run> run = pair_.prepare(side, inputs, {.domain = &formulas});
    for (size_t param = 0; param < function.params.size(); ++param) {
      if (pair_.given.arrays[param] || run->typeOf(param).isVoid()) continue;
      run->give(param, run->sizeOf(param), [&](size_t i) { return variable(param + 1, i); });
    }
    run->execute();
    proof_.areRational &= !formulas.sawIntegers();
    // The degrees come first, so by the first point it is known what either program writes.
    isWritten_.resize(run->resultCount());
    Elements elements(run->resultCount());
    for (size_t result = 0; result < elements.size(); ++result) {
      if (run->isWritten(result)) isWritten_[result] = true;
      for (size_t i = 0; isWritten_[result] && i < run->sizeOf(result); ++i) {
        const Word word = run->wordOf(result, i);
        elements[result].push_back(isUnset(word) ? std::nullopt
                                                 : std::optional(formulas.elementOf(word, run->typeOf(result))));
      }
    }
    return elements;
  }

  const Pair& pair_;
  const Inputs& inputs_;
  std::vector<bool> isWritten_;
  Proof proof_;
};

}  // namespace

Proof prove(const Pair& pair, const Inputs& inputs) { return Prover(pair, inputs).prove(); }

}  // namespace tirflat::interp
