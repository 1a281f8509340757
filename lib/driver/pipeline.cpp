#include "driver/pipeline.h"

#include <algorithm>
#include <utility>

namespace tirflat {
namespace {

std::vector<std::string> wordsOf(const PassOption& option) {
  const std::vector<std::string_view> words =
      splitAt(option.kind == OptionKind::Flag ? "true|false" : option.choices, '|');
  return {words.begin(), words.end()};
}

bool gives(std::span<const OptionValue> options, std::string_view name) {
  return std::any_of(options.begin(), options.end(), [&](const OptionValue& given) { return given.name == name; });
}

class PipelineParser {
 public:
  PipelineParser(std::string_view text, SourceLoc start) : text_(text), start_(start) {}

  Pipeline parse() {
    Pipeline pipeline;
    if (atEnd()) return pipeline;
    do {
      pipeline.push_back(parseCall());
    } while (accept(','));
    if (!atEnd()) fail(here(), "expected ',' between passes; options go in braces: name{key=value}");
    return pipeline;
  }

 private:
  PassCall parseCall() {
    const SourceLoc loc = here();
    PassCall call{&passNamed(word("the name of a pass"), loc)};
    if (!accept('{')) return call;
    while (!accept('}')) {
      if (atEnd()) fail(here(), "expected '}' after the options of '", call.pass->name, "'");
      parseOption(call);
      accept(',');
    }
    return call;
  }

  void parseOption(PassCall& call) {
    const SourceLoc loc = here();
    const PassOption& option = optionNamed(*call.pass, word("the name of an option"), loc);
    if (gives(call.options, option.name)) fail(loc, "the option '", option.name, "' is given twice");
    if (accept('=')) {
      const SourceLoc valueLoc = here();
      call.options.push_back(checkedValue(option, word("a value"), valueLoc));
    } else if (option.kind == OptionKind::Flag) {
      call.options.push_back(checkedValue(option, "true", loc));
    } else {
      fail(loc, "the option '", option.name, "' needs a value, such as ", option.name, "=", option.defaultValue);
    }
  }

  /// Skips blanks.
  SourceLoc here() {
    next_ = std::min(text_.find_first_not_of(" \t\r\n", next_), text_.size());
    return {start_.offset + static_cast<uint32_t>(next_)};
  }
  bool atEnd() { return here().offset - start_.offset == text_.size(); }
  bool accept(char c) {
    if (atEnd() || text_[next_] != c) return false;
    ++next_;
    return true;
  }
  std::string_view word(std::string_view what) {
    const SourceLoc loc = here();
    const size_t first = std::exchange(next_, std::min(text_.find_first_of(" \t\r\n,{}=", next_), text_.size()));
    if (next_ == first) fail(loc, "expected ", what);
    return text_.substr(first, next_ - first);
  }

  std::string_view text_;
  SourceLoc start_;
  size_t next_ = 0;
};

void addMissing(std::vector<OptionValue>& options, std::span<const OptionValue> defaults) {
  for (const OptionValue& value : defaults) {
    if (!gives(options, value.name)) options.push_back(value);
  }
}

/// The last value given for each option. One that leaves a step out is dropped, since a back end needs them all.
std::vector<OptionValue> loweringOptions(const Pass& lowering, const Pipeline& pipeline,
                                         std::span<const OptionValue> defaults) {
  std::vector<OptionValue> options;
  for (auto call = pipeline.rbegin(); call != pipeline.rend(); ++call) addMissing(options, call->options);
  addMissing(options, defaults);
  std::erase_if(options, [&](const OptionValue& value) { return skipsSteps(lowering, {&value, 1}); });
  return options;
}

void describeOption(std::string& out, const PassOption& option) {
  const std::string_view values = option.kind == OptionKind::Flag      ? "true|false"
                                  : option.kind == OptionKind::Integer ? "N"
                                                                       : option.choices;
  append(out, "    ", option.name, "=", values, "\n        ", option.summary, " (default: ", option.defaultValue,
         ")\n");
}

}  // namespace

Pipeline parsePipeline(std::string_view text, SourceLoc start) { return PipelineParser(text, start).parse(); }

const Pass& passNamed(std::string_view name, SourceLoc loc) {
  if (const Pass* pass = findPass(name)) return *pass;
  std::vector<std::string_view> names;
  for (const Pass& pass : allPasses()) names.push_back(pass.name);
  const std::string nearest = didYouMean(name, names);
  fail(loc, "unknown pass '", name, "'", nearest.empty() ? "; --list-passes shows them all" : nearest);
}

const PassOption& optionNamed(const Pass& pass, std::string_view name, SourceLoc loc) {
  const std::vector<const PassOption*> options = optionsOf(pass);
  std::vector<std::string> names;
  for (const PassOption* option : options) {
    if (option->name == name) return *option;
    names.emplace_back(option->name);
  }
  if (options.empty()) fail(loc, "the pass '", pass.name, "' has no options");
  const std::string nearest = didYouMean(name, std::vector<std::string_view>(names.begin(), names.end()));
  fail(loc, "the pass '", pass.name, "' has no option '", name, "'",
       nearest.empty() ? "; it takes " + listInProse(names, "and") : nearest);
}

OptionValue checkedValue(const PassOption& option, std::string_view value, SourceLoc loc) {
  if (option.kind == OptionKind::Integer) {
    const std::optional<int64_t> number = parseNumber<int64_t>(value);
    if (!number || *number < option.least || *number > option.most) {
      fail(loc, "'", option.name, "' takes an integer from ", option.least, " to ", option.most, ", not '", value, "'");
    }
  } else if (const std::vector<std::string> words = wordsOf(option);
             std::find(words.begin(), words.end(), value) == words.end()) {
    fail(loc, "'", option.name, "' takes ", listInProse(words, "or"), ", not '", value, "'");
  }
  return {std::string(option.name), std::string(value)};
}

Pipeline completePipeline(Pipeline pipeline, std::span<const OptionValue> defaults, const Pass* lowering) {
  PassCall last{lowering, lowering ? loweringOptions(*lowering, pipeline, defaults) : std::vector<OptionValue>()};
  for (PassCall& call : pipeline) {
    addMissing(call.options, defaults);
    if (call.pass == lowering && !skipsSteps(*lowering, call.options)) last.pass = nullptr;
  }
  if (last.pass) pipeline.push_back(std::move(last));
  return pipeline;
}

std::string describePasses() {
  std::string out;
  for (const Pass& pass : allPasses()) {
    append(out, pass.name, "\n    ", pass.summary, "\n");
    if (!pass.steps.empty())
      append(out, "    Runs ", pass.steps, pass.run ? " first\n" : ", and takes their options\n");
    for (const Form form : each(pass.needs)) append(out, "    Needs: ", describe(form), "\n");
    for (const Form form : each(pass.establishes)) append(out, "    Establishes: ", describe(form), "\n");
    for (const PassOption& option : pass.options) describeOption(out, option);
  }
  return out;
}

}  // namespace tirflat
