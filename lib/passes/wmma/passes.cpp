#include "passes/subjects.h"
#include "passes/wmma/wmma.h"

namespace tirflat {
namespace {

constexpr PassOption kOptions[] = {
    {"required", OptionKind::Flag, "false", "A product that cannot use tensor cores is an error, and not a warning"},
};

constexpr Pass kPasses[] = {
    {"wmma", "Rewrites the matrix products under pragma_tensor_core into tensor-core calls", rewriteForTensorCores,
     kOptions},
};

}  // namespace

std::span<const Pass> wmmaPasses() { return kPasses; }

}  // namespace tirflat
