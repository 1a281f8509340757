#pragma once

#include <string_view>
#include <vector>

#include "tirflat/passes/pass.h"

namespace tirflat {

/// One `name{key=value}` of a pipeline.
struct PassCall {
  const Pass* pass = nullptr;
  std::vector<OptionValue> options;
};
using Pipeline = std::vector<PassCall>;

/// Reads `name,name{key=value key=value}`. An `InputError` is located as if the text began at `start`.
Pipeline parsePipeline(std::string_view text, SourceLoc start = {0});

// Each refuses what does not exist, and names what was probably meant.
const Pass& passNamed(std::string_view name, SourceLoc loc);
const PassOption& optionNamed(const Pass& pass, std::string_view name, SourceLoc loc);
OptionValue checkedValue(const PassOption& option, std::string_view value, SourceLoc loc);

/// `pipeline`, then `lowering` if there is one and the pipeline has not run it.
/// `defaults` hold wherever a call gives no value. The lowering also takes the values that the pipeline gave.
Pipeline completePipeline(Pipeline pipeline, std::span<const OptionValue> defaults, const Pass* lowering);

/// The text of `--list-passes`.
std::string describePasses();

}  // namespace tirflat
