#include "passes/gpu/access_set.h"

#include <algorithm>
#include <numeric>

namespace tirflat {
namespace {

using Entries = std::vector<AccessSet::Entry>;

/// Accesses whose places differ by constants, as in unrolled code, seen as one that repeats.
struct Series {
  MemoryAccess access;
  Linear start;
  /// From `start`, the first bits of the accesses, and what divides them all.
  Interval offsets = Interval::point(0);
  int64_t stride = 0;
  bool warpsWaited = true;

  bool absorb(const AccessSet::Entry& entry, const Linear& bit) {
    const MemoryAccess& other = *entry.access;
    if (other.object != access.object || other.kind != access.kind || other.byWarp != access.byWarp) return false;
    if (access.bit) {
      const std::optional<int64_t> offset = other.bit ? (bit - start).value() : std::nullopt;
      if (!offset || !Interval::point(*offset).fits(kInt32) || other.width != access.width) return false;
      offsets = offsets.unite({*offset, *offset + (other.repeat.count - 1) * other.repeat.stride});
      stride = std::gcd(std::gcd(stride, *offset), other.repeat.stride);
    }
    access.site = commonSite(access.site, other.site);
    warpsWaited &= entry.warpsWaited;
    return true;
  }
};

/// Without `keepsPlaces`, only one access of each kind is left for each object.
Entries merge(Hazards& hazards, const Entries& entries, bool keepsPlaces) {
  std::map<uint32_t, std::vector<Series>> byObject;
  for (const AccessSet::Entry& entry : entries) {
    MemoryAccess access = *entry.access;
    if (!keepsPlaces) access.bit = nullptr;
    const Linear bit = access.bit ? hazards.factsAt(nullptr).linear(access.bit) : Linear();
    std::vector<Series>& known = byObject[access.object->data->id];
    if (std::any_of(known.begin(), known.end(), [&](Series& series) { return series.absorb(entry, bit); })) continue;
    known.push_back({access, bit});
    known.back().absorb(entry, bit);
  }
  Builder& build = hazards.builder();
  Entries merged;
  for (auto& [id, known] : byObject) {
    for (auto& [access, start, offsets, stride, warpsWaited] : known) {
      if (access.bit && stride != 0) {
        access.bit = build.add(access.bit, offsets.lo);
        access.repeat = {(offsets.hi - offsets.lo) / stride + 1, stride};
      }
      merged.push_back({build.arena().make(access), warpsWaited});
    }
  }
  return merged;
}

}  // namespace

void AccessSet::add(Hazards& hazards, Entry entry) {
  List& list = byMemory_[entry.access->object->memory];
  list.entries.push_back(entry);
  if (list.entries.size() < list.mergeAt) return;
  constexpr size_t kMostSeries = 64;
  list.entries = merge(hazards, list.entries, /*keepsPlaces=*/true);
  if (list.entries.size() > kMostSeries) list.entries = merge(hazards, list.entries, /*keepsPlaces=*/false);
  list.mergeAt = 2 * list.entries.size() + 2;
}

void AccessSet::add(Hazards& hazards, const AccessSet& other, bool warpsWaited) {
  other.forEach([&](Entry entry) { add(hazards, {entry.access, entry.warpsWaited || warpsWaited}); });
}

void AccessSet::noteWarpBarrier() {
  for (auto& [memory, list] : byMemory_) {
    for (Entry& entry : list.entries) entry.warpsWaited = true;
  }
}

void AccessSet::forEach(FunctionRef<void(Entry)> visit) const {
  for (const auto& [memory, list] : byMemory_) std::for_each(list.entries.begin(), list.entries.end(), visit);
}

std::span<const AccessSet::Entry> AccessSet::near(const MemoryAccess& access) const {
  const auto list = byMemory_.find(access.object->memory);
  return list == byMemory_.end() ? std::span<const Entry>() : list->second.entries;
}

}  // namespace tirflat
