#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"wmma", "Rewrites the matrix products under pragma_tensor_core into tensor-core calls"},
};

}  // namespace

std::span<const Pass> wmmaPasses() { return kPasses; }

}  // namespace tirflat
