#include "passes/simplify.h"
#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr PassStep kFlatten[] = {{"lower-blocks", "keep-blocks"}, {"flatten-storage"}};

constexpr PassStep kLowerForCuda[] = {
    {"schedule"}, {"flatten"},  {"wmma"},      {"lower"},       {"lower-threads"},
    {"pipeline"}, {"simplify"}, {"lower-gpu"}, {"lower-loops"}, {"name-addresses"},
};

constexpr PassStep kLowerForC[] = {{"flatten"}, {"lower"}, {"simplify"}, {"split-vectors"}};

constexpr Pass kPasses[] = {
    {.name = "flatten", .summary = "Makes every access go through a 1-d buffer", .steps = kFlatten},
    {.name = "simplify", .summary = "Folds indices, conditions, lets and trivial loops", .run = simplify},
    {.name = "lower-for-cuda", .summary = "All that CUDA output needs", .steps = kLowerForCuda},
    {.name = "lower-for-c", .summary = "All that C output needs", .steps = kLowerForC},
};

}  // namespace

std::vector<const Pass*> allPasses() {
  std::vector<const Pass*> all;
  for (const std::span<const Pass> subject : {std::span<const Pass>(kPasses), blockPasses(), storagePasses(),
                                              wmmaPasses(), schedulePasses(), gpuPasses(), loopPasses()}) {
    for (const Pass& pass : subject) all.push_back(&pass);
  }
  return all;
}

}  // namespace tirflat
