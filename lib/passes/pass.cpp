#include "tirflat/passes/pass.h"

#include <algorithm>

namespace tirflat {
namespace {

/// The last value given wins.
const OptionValue* findValue(std::span<const OptionValue> options, std::string_view name) {
  const auto found =
      std::find_if(options.rbegin(), options.rend(), [&](const OptionValue& given) { return given.name == name; });
  return found == options.rend() ? nullptr : &*found;
}

/// Without those that `options` leave out.
SmallVector<const Pass*, 16> stepsOf(const Pass& pass, std::span<const OptionValue> options = {}) {
  // A module of many functions would spend more on looking up names than on some passes.
  static const auto resolved = [] {
    std::vector<std::vector<const Pass*>> all;
    for (const Pass& whole : allPasses()) {
      for (all.emplace_back(); const std::string_view name : splitAt(whole.steps, ',')) {
        all.back().push_back(findPass(name));
        if (!all.back().back()) internalError(concat("the step '", name, "' is not in the pass table"));
      }
    }
    return all;
  }();
  SmallVector<const Pass*, 16> steps;
  for (const Pass* step : pass.steps.empty() ? std::span<const Pass* const>() : resolved[&pass - allPasses().data()]) {
    const OptionValue* skip = options.empty() ? nullptr : findValue(options, step->skippedBy);
    if (!skip || skip->value != "true") steps.push_back(step);
  }
  return steps;
}

const Pass& establisherOf(Form form) {
  for (const Pass& pass : allPasses()) {
    if (pass.establishes & form) return pass;
  }
  internalError(concat("no pass establishes that ", describe(form)));
}

/// The forms that a body was last found in. Most steps leave a body as it is, and the next asks the same again.
struct KnownForms {
  Body body;
  Forms forms = 0;

  Forms of(Body now) {
    if (now.data() != body.data() || now.size() != body.size()) *this = {now};
    return forms;
  }
};

/// `skipping` holds the options that may leave steps out: none, where a form depends on them.
void run(const Pass& pass, std::span<const OptionValue> skipping, const PassContext& outer, PassWatcher watcher,
         KnownForms& known) {
  Function& function = outer.function;
  watcher(pass, [&] {
    if (pass.applies && !pass.applies(function)) return;
    for (const Form form : each(pass.needs)) {
      if ((known.of(function.body) & form) || isIn(form, function)) {
        known.forms |= form;
      } else {
        run(establisherOf(form), {}, outer, watcher, known);
      }
    }
    Builder build(function);
    build.loc = function.loc;
    const std::optional<Function> before = pass.opens ? std::optional(function) : std::nullopt;
    PassContext context{function, build,         outer.diagnostics, outer.target,  outer.memories,
                        pass,     outer.options, outer.module,      outer.figures, before ? &*before : nullptr};
    if (pass.opens && !pass.opens(context)) return;
    for (const Pass* step : stepsOf(pass, skipping)) run(*step, skipping, outer, watcher, known);
    if (!pass.run) return;
    pass.run(context);
    build.assertPreconditions();
  });
}

void collectOptions(const Pass& pass, std::vector<const PassOption*>& out) {
  for (const PassOption& option : pass.options) {
    if (std::ranges::count(out, option.name, &PassOption::name) == 0) out.push_back(&option);
  }
  for (const Pass* step : stepsOf(pass)) collectOptions(*step, out);
}

}  // namespace

std::string_view PassContext::choice(std::string_view name) const {
  for (const PassOption& option : pass.options) {
    if (option.name != name) continue;
    const OptionValue* given = findValue(options, name);
    return given ? std::string_view(given->value) : option.defaultValue;
  }
  internalError(concat("the pass '", pass.name, "' does not declare the option '", name, "'"));
}

bool PassContext::flag(std::string_view name) const { return choice(name) == "true"; }

int64_t PassContext::integer(std::string_view name) const { return parseNumber<int64_t>(choice(name)).value_or(0); }

const Pass* findPass(std::string_view name) {
  for (const Pass& pass : allPasses()) {
    if (pass.name == name) return &pass;
  }
  return nullptr;
}

std::vector<const PassOption*> optionsOf(const Pass& pass) {
  std::vector<const PassOption*> options;
  collectOptions(pass, options);
  return options;
}

bool skipsSteps(const Pass& pass, std::span<const OptionValue> options) {
  const auto steps = stepsOf(pass, options);
  return steps.size() != stepsOf(pass).size() ||
         std::ranges::any_of(steps, [&](const Pass* step) { return skipsSteps(*step, options); });
}

bool mayRun(const Pass& pass, std::span<const OptionValue> options, const Pass& other) {
  bool found = &pass == &other;
  for (const Form form : each(pass.needs)) found = found || mayRun(establisherOf(form), {}, other);
  for (const Pass* step : stepsOf(pass, options)) found = found || mayRun(*step, options, other);
  return found;
}

void runPass(const PassContext& context, PassWatcher watcher) {
  KnownForms known;
  run(context.pass, context.options, context, watcher, known);
}

void runNested(const Pass& pass, Function& function, Diagnostics& diagnostics, const PassContext& outer) {
  KnownForms known;
  run(
      pass, {}, {function, outer.build, diagnostics, outer.target, outer.memories, pass, outer.options},
      [](const Pass&, FunctionRef<void()> work) { work(); }, known);
}

}  // namespace tirflat
