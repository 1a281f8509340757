#include "interp/pair.h"

#include <algorithm>
#include <unordered_map>

namespace tirflat::interp {
namespace {

/// The same inputs for the second function.
Bindings translate(const Bindings& given, const Function& first, const Function& second) {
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

}  // namespace

bool Pair::tradeRoundings() const {
  const auto& [first, second] = clues;
  return !std::ranges::includes(first.roundings, second.roundings) &&
         !std::ranges::includes(second.roundings, first.roundings);
}

std::optional<std::string> Pair::signatureDifference() const {
  const Function& first = programs[kFirst].function;
  const Function& second = programs[kSecond].function;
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

std::unique_ptr<Run> Pair::prepare(Side side, const Inputs& inputs, const Mode& mode) const {
  if (side == kFirst) return std::make_unique<Run>(programs[kFirst], inputs.bindings, options.run, mode);
  const Bindings bindings = translate(inputs.bindings, programs[kFirst].function, programs[kSecond].function);
  return std::make_unique<Run>(programs[kSecond], bindings, options.run, mode, inputs.types);
}

std::unique_ptr<Run> Pair::run(Side side, const Inputs& inputs, const Mode& mode) const {
  std::unique_ptr<Run> result = prepare(side, inputs, mode);
  result->execute();
  return result;
}

std::unique_ptr<Run> Pair::seed(Seeder seeder, Inputs& inputs, const Mode& mode) const {
  const Function& function = programs[kFirst].function;
  Bindings& bindings = inputs.bindings = given;
  seeder.chooseScalars(function, bindings);
  std::unique_ptr<Run> run = prepare(kFirst, inputs, mode);
  inputs.types.assign(run->types().begin(), run->types().end());
  for (size_t i = 0; i < function.params.size(); ++i) {
    if (bindings.arrays[i] || run->typeOf(i).isVoid()) continue;
    const auto array = std::make_shared<Array>(run->blank(i));
    seeder.fill(*array, run->typeOf(i), i);
    run->give(i, *array);
    bindings.arrays[i] = inputs.seeded.emplace_back(array).get();
  }
  return run;
}

std::string Pair::scalarsText(const Inputs& inputs, std::string_view before) const {
  std::vector<std::string> values;
  for (const Var* var : scalarsOf(programs[kFirst].function)) {
    const std::optional<Word> value = inputs.bindings.scalars.get(var);
    if (value) values.push_back(concat(var->name, " = ", numberText(*value, var->type)));
  }
  return values.empty() ? "" : concat(before, listInProse(values, "and"));
}

}  // namespace tirflat::interp
