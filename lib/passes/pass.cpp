#include "tirflat/passes/pass.h"

#include <algorithm>
#include <charconv>

namespace tirflat {
namespace {

const Pass& passOf(const PassStep& step) {
  const Pass* pass = findPass(step.pass);
  if (!pass) internalError(concat("the step '", step.pass, "' is not in the pass table"));
  return *pass;
}

/// The last value given wins.
const OptionValue* findValue(std::span<const OptionValue> options, std::string_view name) {
  const auto found =
      std::find_if(options.rbegin(), options.rend(), [&](const OptionValue& given) { return given.name == name; });
  return found == options.rend() ? nullptr : &*found;
}

void collectSteps(const Pass& pass, std::span<const OptionValue> options, std::vector<const Pass*>& out) {
  if (pass.run) out.push_back(&pass);
  for (const PassStep& step : pass.steps) {
    const OptionValue* skip = step.unless.empty() ? nullptr : findValue(options, step.unless);
    if (!skip || skip->value != "true") collectSteps(passOf(step), options, out);
  }
}

void collectOptions(const Pass& pass, std::vector<const PassOption*>& out) {
  for (const PassOption& option : pass.options) {
    const auto sameName = [&](const PassOption* other) { return other->name == option.name; };
    if (std::none_of(out.begin(), out.end(), sameName)) out.push_back(&option);
  }
  for (const PassStep& step : pass.steps) collectOptions(passOf(step), out);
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

int64_t PassContext::integer(std::string_view name) const {
  const std::string_view text = choice(name);
  int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

const Pass* findPass(std::string_view name) {
  for (const Pass* pass : allPasses()) {
    if (pass->name == name) return pass;
  }
  return nullptr;
}

std::vector<const PassOption*> optionsOf(const Pass& pass) {
  std::vector<const PassOption*> options;
  collectOptions(pass, options);
  return options;
}

std::vector<const Pass*> expand(const Pass& pass, std::span<const OptionValue> options) {
  std::vector<const Pass*> steps;
  collectSteps(pass, options, steps);
  return steps;
}

void runNested(const Pass& pass, Function& function, Diagnostics& diagnostics, const PassContext& outer) {
  for (const Pass* step : expand(pass, outer.options)) {
    Builder build(function);
    build.loc = function.loc;
    PassContext context{function, build, diagnostics, outer.arch, outer.memories, *step, outer.options};
    step->run(context);
  }
}

}  // namespace tirflat
