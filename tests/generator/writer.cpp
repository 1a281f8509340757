#include "writer.h"

#include <algorithm>

namespace tirflat {
namespace {

/// A definition is no step, and a loop that is pipelined itself is three.
int stepsOf(std::string_view statement) {
  if (statement.starts_with("for ")) return statement.find("software_pipeline") == std::string_view::npos ? 1 : 3;
  if (statement.starts_with("if ") || statement.starts_with("with ") || statement.starts_with("while ")) return 1;
  const char afterName = statement[statement.find_first_of(" :.[(")];
  return afterName == ' ' || afterName == ':' ? 0 : 1;
}

}  // namespace

std::string joined(const Texts& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) append(text, text.empty() ? "" : separator, item);
  return text;
}

void Writer::nested(const Text& header, FunctionRef<void()> inside) {
  line({header, ':'});
  ++depth_;
  inside();
  --depth_;
}

void Writer::pipelinedLoop(const std::string& var, const std::string& extent, FunctionRef<void()> inside) {
  const std::string before = std::exchange(body_, {});
  ++depth_;
  inside();
  int steps = 0;
  for (const std::string_view text : splitAt(body_, '\n')) {
    if (!text.empty()) steps += stepsOf(text.substr(4 * depth_));
    steps += text.find("local_stage") != std::string_view::npos;  // its loads and its stores
  }
  --depth_;

  Texts stages, order;
  for (int step = 0, stage = 0; step < steps; ++step) {
    stages.push_back(concat(stage));
    order.push_back(concat(step));
    stage = std::clamp(stage + pick({-1, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2}), 0, 3);
    if (oneIn(6)) std::swap(order[step], order[below(step + 1)]);
  }
  const std::string steady = std::exchange(body_, before);
  line({"for ", var, " in T.serial(", extent, ", annotations={'software_pipeline_stage': [", joined(stages),
        "], 'software_pipeline_order': [", joined(order), "]",
        pick({"", ", 'software_pipeline_async_stages': [0]", ", 'software_pipeline_async_stages': [0, 1]"}), "}):"});
  body_ += steady;
}

std::string Writer::function(const Text& parameters, std::string_view keywords) const {
  return concat("    @T.prim_func", keywords, "\n    def ", name_, '(', parameters, "):\n", declarations_, body_, '\n');
}

Generated generateProgram(int seed) {
  return seed % 16 == 15 ? generateLayouts(seed) : seed % 2 == 1 ? generateSchedule(seed) : generateStatements(seed);
}

std::string asModule(std::string_view functions) { return concat("@I.ir_module\nclass Module:\n", functions); }

}  // namespace tirflat
