#include "passes/storage/storage.h"
#include "passes/subjects.h"

namespace tirflat {
namespace {

constexpr PassOption kFlattenOptions[] = {
    {"keep-blocks", OptionKind::Flag, "false", "Leave blocks in place, with flat buffers and regions"},
    {"symbolic-index", OptionKind::Choice, "declared",
     "The index type where sizes are symbolic; an assert guards int32", "declared|int32|int64"},
    {.name = "cache-line",
     .kind = OptionKind::Integer,
     .defaultValue = "64",
     .summary = "The bytes that one prefetch brings in",
     .least = 1,
     .most = 1 << 20},
    {"bound-attributes", OptionKind::Flag, "false", "Give each buffer's size in a buffer_bound attribute"},
};

constexpr Pass kPasses[] = {
    {"flatten-storage", "Turns realized, bound and shaped buffers into 1-d ones", flattenStorage, kFlattenOptions},
    {"lower", "Turns access pointers into addresses, and places allocations in tagged memories", lowerAccessPointers},
};

}  // namespace

std::span<const Pass> storagePasses() { return kPasses; }

}  // namespace tirflat
