#include "driver/selection.h"

#include <algorithm>
#include <set>

#include "driver/specialize.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"
#include "tirflat/raise/raise.h"

namespace tirflat {

Selection::Selection(ModuleOutline outline, const Plan& plan)
    : module(std::move(outline)),
      roots(findFunctions(module, plan.session.options.function)),
      plan_(plan),
      raises_(plan.language ||
              (plan.command.checkPasses && !plan.pipeline.empty() && plan.pipeline.front().pass->name == "raise")) {
  all = withCallees(roots);
  if (!plan.specialized.empty()) findSpecialized();
}

std::vector<size_t> Selection::withCallees(std::vector<size_t> indices) {
  if (indices.size() == module.functions.size()) return indices;
  std::set<size_t> seen(indices.begin(), indices.end());
  while (!indices.empty()) {
    const std::optional<Function> function = readQuietly(indices.back());
    indices.pop_back();
    if (!function) continue;
    forEachCallee(*function, [&](size_t callee) {
      if (seen.insert(callee).second) indices.push_back(callee);
    });
  }
  return {seen.begin(), seen.end()};
}

void Selection::prepare(size_t index, Function& function) const {
  // Ahead of every pass, which might lose what gives a dump its meaning.
  if (raises_) raiseFunction(function, module, module.source->name);
  if (!isSpecialized_.empty() && isSpecialized_[index]) specialize(function, plan_.specialized);
}

std::optional<Function> Selection::readQuietly(size_t index) const {
  try {
    Diagnostics ignored;
    Function function = parseFunction(module, index, ignored);
    verify(function);
    if (raises_) raiseFunction(function, module, module.source->name);
    return function;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void Selection::forEachCallee(const Function& function, FunctionRef<void(size_t)> visit) {
  walkExprs(function.body, [&](Expr e) {
    const Call* call = asCall(e, Intrinsic::CallFunction);
    if (!call) return;
    for (size_t i = indices_.size(); i < module.functions.size(); ++i) indices_.emplace(module.functions[i].name, i);
    if (const auto callee = indices_.find(call->name); callee != indices_.end()) visit(callee->second);
  });
}

/// A function that another calls or launches keeps its parameters, since the caller gives them their values.
void Selection::findSpecialized() {
  isSpecialized_.assign(module.functions.size(), true);
  std::vector<std::pair<size_t, std::string>> scalars;
  bool allWereRead = true;
  for (const size_t index : all) {
    const std::optional<Function> function = readQuietly(index);
    allWereRead = allWereRead && function;
    if (!function) continue;
    if (isKernelFunction(*function) && all.size() > 1) isSpecialized_[index] = false;
    forEachCallee(*function, [&](size_t callee) { isSpecialized_[callee] = false; });
    for (const Var* var : scalarsOf(*function)) scalars.emplace_back(index, var->name);
  }
  std::vector<std::string_view> names;
  for (const auto& [index, name] : scalars) {
    if (isSpecialized_[index]) names.push_back(name);
  }
  for (const Assignment& given : plan_.specialized) {
    const auto isMatch = [&](std::string_view name) { return matchesGlob(given.name, name); };
    if (!allWereRead || std::ranges::any_of(names, isMatch)) continue;
    throw UsageError{concat("--specialize: no entry point has a scalar or a size '", given.name, "'",
                            didYouMean(given.name, names))};
  }
}

}  // namespace tirflat
