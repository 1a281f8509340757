#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr Pass kPasses[] = {
    {"flatten-storage", "Turns realized, bound and shaped buffers into 1-d ones"},
    {"lower", "Turns access pointers into addresses, and places allocations in tagged memories"},
};

}  // namespace

std::span<const Pass> storagePasses() { return kPasses; }

}  // namespace tirflat
