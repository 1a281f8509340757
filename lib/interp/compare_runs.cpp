// Comparison by running. The second program must refine the first: it may do anything where the first traps.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "interp/array_words.h"
#include "interp/run.h"
#include "interp/seeding.h"
#include "tirflat/interp/compare.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

using namespace interp;

/// How far apart two floats may be, for their size, once a sum in this type may have been reordered.
double toleranceOf(DType rounded) {
  if (rounded.isVoid()) return 0;
  return rounded.bits == 64 ? 1e-10 : rounded.bits == 32 ? 1e-4 : rounded.code == TypeCode::BFloat ? 5e-2 : 1e-2;
}

/// The median magnitude. A result that cancelled to nearly 0 still has the error of terms of about this size.
double typicalMagnitude(const Array& array) {
  std::vector<double> magnitudes;
  for (size_t i = 0; i < array.size(); ++i) {
    if (const double value = array.real(i); value != 0 && std::isfinite(value)) magnitudes.push_back(std::fabs(value));
  }
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + static_cast<ptrdiff_t>((magnitudes.size() - 1) / 2);
  std::nth_element(magnitudes.begin(), middle, magnitudes.end());
  return *middle;
}

bool hasNan(const std::vector<Output>& outputs) {
  return std::any_of(outputs.begin(), outputs.end(), [](const Output& output) {
    const Array& array = output.array;
    for (size_t i = 0; output.written && array.dtype.isFloat() && i < array.size(); ++i) {
      if (std::isnan(array.real(i))) return true;
    }
    return false;
  });
}

DType narrowestFloat(const Function& function) {
  DType narrowest = kFloat64;
  walkExprs(function.body, [&](Expr e) {
    if (e->type.isFloat() && fractionBits(e->type) < fractionBits(narrowest)) narrowest = e->type;
  });
  return narrowest;
}

/// The fewest bits that the function cuts a wider float down to. 64 if it does that nowhere.
int narrowestCast(const Function& function) {
  int bits = 64;
  walkExprs(function.body, [&](Expr e) {
    const DType from = e->as<Cast>() ? e->cast<Cast>().operand->type : e->type;
    if (from.isFloat() && e->type.isFloat() && e->type.bits < from.bits) bits = std::min<int>(bits, e->type.bits);
  });
  return bits;
}

std::optional<std::string> signatureDifference(const Function& first, const Function& second) {
  if (first.params.size() != second.params.size()) {
    return concat("the first has ", first.params.size(), " parameters and the second has ", second.params.size());
  }
  for (size_t i = 0; i < first.params.size(); ++i) {
    const DType a = first.params[i].var->type;
    const DType b = second.params[i].var->type;
    if (a == b || (a.isIndex() && b.isIndex())) continue;
    return concat("the parameter '", nameOf(first.params[i]), "' has type ", a, " in the first and ", b,
                  " in the second");
  }
  return std::nullopt;
}

/// One set of inputs, and what the first program made of it.
struct Reference {
  Bindings bindings;
  std::deque<Array> seeded;
  std::vector<Output> outputs;
  DType rounding;
};

class Comparer {
 public:
  Comparer(const Program& first, const Program& second, const CompareOptions& options)
      : first_(first), second_(second), options_(options) {}

  Comparison compare() {
    if (auto difference = signatureDifference(first_.function, second_.function))
      return {Verdict::Different, *difference};
    Comparison result{Verdict::Undecided, "no inputs were tried"};
    for (int trial = 0; trial < options_.trials; ++trial) {
      Comparison outcome = runTrial(trial);
      if (outcome.verdict == Verdict::Different) return outcome;
      if (trial == 0 || outcome.verdict == Verdict::Same) {
        outcome.rounding = std::max(outcome.rounding, result.rounding);
        result = std::move(outcome);
      }
      if (result.verdict == Verdict::Undecided || !worthAnotherTrial()) break;
    }
    if (result.verdict != Verdict::Same || !seededAnything()) return result;
    // The usual inputs are exact in every float type, so they pass through a new cast unharmed.
    probesPrecision_ = narrowestCast(second_.function) < narrowestCast(first_.function);
    if (!probesPrecision_) return result;
    Comparison probe = runTrial(0);
    return probe.verdict == Verdict::Different ? probe : result;
  }

 private:
  bool seededAnything() const { return seededScalars_ || seededElements_ > 0; }
  /// Other values for thousands of elements would show little that these have not.
  bool worthAnotherTrial() const {
    constexpr size_t kPlentyOfElements = 10'000;
    return seededScalars_ || (seededElements_ > 0 && seededElements_ < kPlentyOfElements);
  }

  /// Tries ever tamer inputs until the first program takes some and gives numbers.
  Comparison runTrial(int trial) {
    std::optional<Comparison> fallback;
    for (int attempt = 0; attempt < Seeder::kAttempts; ++attempt) {
      Reference reference;
      try {
        runFirst(Seeder(options_.seed, trial, attempt), reference);
      } catch (const InputError& error) {
        if (!fallback) fallback = stopped(error, false, reference.bindings);
        const auto* trap = dynamic_cast<const Trap*>(&error);
        if (trap && trap->isFault() && seededAnything()) continue;
        break;
      }
      Comparison outcome = runSecond(reference);
      const bool mayAvoidNan = attempt < Seeder::kFirstPositiveAttempt && seededAnything();
      if (outcome.verdict != Verdict::Same || !mayAvoidNan || !hasNan(reference.outputs)) return outcome;
      fallback = std::move(outcome);
      attempt = Seeder::kFirstPositiveAttempt - 1;
    }
    return *fallback;
  }

  void runFirst(Seeder seeder, Reference& reference) {
    const Function& function = first_.function;
    Bindings& bindings = reference.bindings = bindArguments(function, options_.arguments);
    for (const Var* var : scalarsOf(function)) seededScalars_ |= bindings.unbound(var) != nullptr;
    if (probesPrecision_) seeder.useLowBits();
    seeder.chooseScalars(function, bindings);
    RunOptions options = options_.run;
    options.checkRaces = false;
    seededElements_ = 0;
    Run run(first_, bindings, options, {});
    for (size_t i = 0; i < function.params.size(); ++i) {
      if (bindings.arrays[i] || run.typeOf(i).isVoid()) continue;
      Array& array = reference.seeded.emplace_back(run.blank(i));
      seeder.fill(array, run.typeOf(i));
      run.give(i, array);
      bindings.arrays[i] = &array;
      seededElements_ += array.size();
    }
    reference.outputs = run.finish();
    reference.rounding = run.findings().rounded ? narrowestFloat(function) : kVoid;
  }

  Comparison runSecond(const Reference& reference) {
    try {
      Run run(second_, translate(reference.bindings), options_.run, {RaceChecks::all(options_.run.checkRaces)});
      const std::vector<Output> outputs = run.finish();
      // A pass that brings in a narrow float gets no more slack than float32 has.
      const double ownSlack = std::min(toleranceOf(run.findings().rounded ? narrowestFloat(second_.function) : kVoid),
                                       toleranceOf(kFloat32));
      const double tolerance = std::max(toleranceOf(reference.rounding), probesPrecision_ ? 0 : ownSlack);
      Comparison result = compareOutputs(reference.outputs, outputs, tolerance);
      if (result.verdict != Verdict::Same) result.summary += scalarsText(reference.bindings);
      return result;
    } catch (const InputError& error) {
      return stopped(error, true, reference.bindings);
    }
  }

  /// The same inputs for the second function.
  Bindings translate(const Bindings& given) const {
    const Function& first = first_.function;
    const Function& second = second_.function;
    Bindings bindings = bindArguments(second, {});
    bindings.arrays = given.arrays;
    const auto copy = [&](Expr from, Expr to) {
      const Var* var = bindings.unbound(to);
      if (!var || !from) return;
      const auto* source = from->as<Var>();
      bindings.scalars[var] = source && (source->type == to->type) ? given.scalars.get(source) : given.evaluate(from);
    };
    for (size_t i = 0; i < first.params.size(); ++i) {
      copy(first.params[i].var, second.params[i].var);
      const Buffer* a = first.params[i].buffer;
      const Buffer* b = second.params[i].buffer;
      if (!a || !b || a->rank() != b->rank()) continue;
      for (size_t axis = 0; axis < a->rank(); ++axis) copy(a->shape[axis], b->shape[axis]);
      for (size_t axis = 0; axis < std::min(a->strides.size(), b->strides.size()); ++axis)
        copy(a->strides[axis], b->strides[axis]);
      copy(a->elemOffset, b->elemOffset);
    }
    // Symbols that share a name are paired in order.
    std::unordered_map<std::string_view, std::vector<const Var*>> named;
    for (size_t i = first.symbols.size(); i-- > 0;) named[first.symbols[i]->name].push_back(first.symbols[i]);
    for (size_t i = 0; i < second.symbols.size(); ++i) {
      if (std::vector<const Var*>& namesakes = named[second.symbols[i]->name]; !namesakes.empty()) {
        copy(namesakes.back(), second.symbols[i]);
        namesakes.pop_back();
      }
      if (first.symbols.size() == second.symbols.size()) copy(first.symbols[i], second.symbols[i]);
    }
    inferSizes(second, bindings);
    completeGeometry(second, bindings, 0);
    return bindings;
  }

  static Comparison compareOutputs(const std::vector<Output>& first, const std::vector<Output>& second,
                                   double tolerance) {
    Comparison result;
    if (first.size() > second.size()) return {Verdict::Different, "only the first returns a value"};
    for (size_t i = 0; i < first.size(); ++i) {
      const Array& a = first[i].array;
      const Array& b = second[i].array;
      if (a.size() != b.size() || a.dtype.isFloat() != b.dtype.isFloat()) {
        return {Verdict::Different, concat("'", first[i].name, "' has another type or size in the second")};
      }
      if (a.bytes == b.bytes && b.unset.empty()) continue;
      const std::vector<size_t> wrong = differences(a, b, tolerance, result.rounding);
      if (wrong.empty()) continue;
      result = {Verdict::Different, concat(first[i].name, a.indexText(wrong[0]), " is ", a.valueText(wrong[0]),
                                           " in the first and ", b.valueText(wrong[0]), " in the second")};
      if (wrong.size() > 1) append(result.summary, " (", wrong.size(), " of ", a.size(), " elements differ)");
      break;
    }
    return result;
  }

  static std::vector<size_t> differences(const Array& a, const Array& b, double tolerance, double& rounding) {
    const double scale = a.dtype.isFloat() && tolerance > 0 ? typicalMagnitude(a) : 0;
    const auto agree = [&](size_t i) {
      if (!a.isSet(i) || !b.isSet(i)) return !a.isSet(i);
      if (!a.dtype.isFloat()) return a.integer(i) == b.integer(i);
      const double x = a.real(i);
      const double y = b.real(i);
      if (x == y || (std::isnan(x) && std::isnan(y))) return true;
      const double relative = std::fabs(x - y) / (std::fabs(x) + scale);
      if (!(relative <= tolerance)) return false;
      rounding = std::max(rounding, relative);
      return true;
    };
    std::vector<size_t> wrong;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!agree(i)) wrong.push_back(i);
    }
    return wrong;
  }

  Comparison stopped(const InputError& error, bool inSecond, const Bindings& bindings) const {
    const auto* trap = dynamic_cast<const Trap*>(&error);
    const bool faults = trap && trap->isFault();
    const bool differs = inSecond && (faults || !trap);
    const std::string_view what = faults ? " traps" : trap ? " cannot be run" : " does not take the inputs";
    const std::string summary = concat(differs ? "only " : "", inSecond ? "the second" : "the first", what,
                                       faults ? scalarsText(bindings) : "");
    return {differs ? Verdict::Different : Verdict::Undecided, summary, error.diagnostic, inSecond};
  }

  /// ", with n = 5"
  std::string scalarsText(const Bindings& bindings) const {
    std::vector<std::string> values;
    for (const Var* var : scalarsOf(first_.function)) {
      const std::optional<Word> value = bindings.scalars.get(var);
      if (value) values.push_back(concat(var->name, " = ", numberText(*value, var->type)));
    }
    return values.empty() ? "" : concat(", with ", listInProse(values, "and"));
  }

  const Program& first_;
  const Program& second_;
  const CompareOptions& options_;
  bool probesPrecision_ = false;
  /// What the arguments left open.
  bool seededScalars_ = false;
  size_t seededElements_ = 0;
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
