#include "interp/requests.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <vector>

#include "tirflat/support/integer_math.h"
#include "tirflat/support/small_vector.h"
#include "tirflat/support/text.h"

namespace tirflat::interp {
namespace {

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;
constexpr int kWavefrontBytes = kBanks * kBankBytes;

using Offsets = SmallVector<int64_t, kBanks>;

Offsets activeOf(std::span<const int64_t> offsets) {
  Offsets active;
  for (const int64_t offset : offsets) {
    if (offset != Request::kIdle) active.push_back(offset);
  }
  return active;
}

std::span<int64_t> sortedOnce(Offsets& values) {
  std::ranges::sort(values);
  return {values.begin(), std::unique(values.begin(), values.end())};
}

/// The distinct addresses of a request, seen as rows of adjacent ones.
struct Rows {
  explicit Rows(Request request) {
    Offsets active = activeOf(request.offsets);
    const std::span<const int64_t> offsets = sortedOnce(active);
    std::map<int64_t, int> pitches;
    int64_t row = first = offsets[0];
    for (size_t i = 1; i < offsets.size(); ++i) {
      if (offsets[i] <= offsets[i - 1] + request.bytes) continue;
      if (count++ == 1) bytes = offsets[i - 1] + request.bytes - row;
      ++pitches[offsets[i] - std::exchange(row, offsets[i])];
    }
    if (count == 1) bytes = offsets.back() + request.bytes - first;
    for (const auto& [distance, times] : pitches) {
      if (2 * times >= count) pitch = distance;
    }
  }

  /// "lanes are 128 bytes apart"
  std::string describe(int laneBytes) const {
    if (pitch == 0) return concat("lanes are scattered over ", count, " places");
    return bytes == laneBytes ? concat("lanes are ", pitch, " bytes apart")
                              : concat("lanes cover runs of ", bytes, " bytes that are ", pitch, " bytes apart");
  }

  int64_t first;
  int count = 1;
  /// Of the first row.
  int64_t bytes = 0;
  /// The distance between most rows, or 0 if they have none in common.
  int64_t pitch = 0;
};

}  // namespace

Cost countSectors(Request request) {
  Offsets active = activeOf(request.offsets);
  Cost cost;
  int64_t bytes = 0;
  int64_t covered = INT64_MIN;
  int64_t nextSector = INT64_MIN;
  for (const int64_t offset : sortedOnce(active)) {
    const int64_t end = offset + request.bytes;
    bytes += end - std::max(offset, std::exchange(covered, end));
    cost.actual += ceilDiv(end, kSectorBytes) - std::max(floorDiv(offset, kSectorBytes), nextSector);
    nextSector = ceilDiv(end, kSectorBytes);
  }
  cost.least = ceilDiv(bytes, kSectorBytes);
  return cost;
}

/// The lanes are served in groups that ask for 128 bytes, and a group takes as many wavefronts as its busiest bank has
/// different words.
Cost countWavefronts(Request request) {
  const auto group = static_cast<size_t>(kWavefrontBytes / std::clamp(request.bytes, kBankBytes, kWavefrontBytes));
  Cost cost;
  for (size_t first = 0; first < request.offsets.size(); first += group) {
    Offsets words = activeOf(request.offsets.subspan(first, std::min(group, request.offsets.size() - first)));
    if (words.empty()) continue;
    // A wide access is aligned, so it collides in its first bank if it does in any.
    for (int64_t& word : words) word = floorDiv(word, kBankBytes);
    std::array<int64_t, kBanks> depths{};
    for (const int64_t word : sortedOnce(words)) ++depths[word & (kBanks - 1)];
    cost.actual += std::ranges::max(depths);
    ++cost.least;
  }
  return cost;
}

Advice adviseOnSectors(Request request, int64_t step, bool othersCoalesce) {
  constexpr int kWidestVector = 16;
  const Rows rows(request);
  if (rows.count == 1 || rows.bytes % kSectorBytes == 0) {
    return {concat("runs of ", rows.bytes, " bytes do not start at a sector"),
            concat("pad the rows, or shift the index, to a multiple of ", kSectorBytes, " bytes")};
  }
  const std::string cause = rows.describe(request.bytes);
  if (rows.pitch == 0) return {cause, "let neighbouring threads take neighbouring elements"};
  if (rows.bytes > request.bytes)
    return {cause, concat("give each row enough threads, or wide enough vectors, for ", kSectorBytes, " bytes")};
  if (step == request.bytes && rows.pitch <= kWidestVector && isPowerOfTwo(rows.pitch))
    return {cause, concat("vectorize the thread's loop, so that it moves its ", rows.pitch, " bytes at once")};
  if (step == request.bytes)
    return {cause, "each thread walks along a row of its own, so let the threads of a warp share a row"};
  return {cause, othersCoalesce ? "turn the tile round in shared memory, so that both sides are coalesced"
                                : "bind threadIdx.x to the buffer's last axis"};
}

Advice adviseOnBanks(Request request) {
  const Rows rows(request);
  if (rows.count == 1)
    return {"neighbouring lanes are not at neighbouring addresses", "give out the elements in order"};
  Advice advice{rows.describe(request.bytes), "swizzle the columns"};
  // The padding is tried, not guessed. It keeps each lane's alignment.
  std::vector<int64_t> padded(request.offsets.size());
  const int unit = std::max(request.bytes, kBankBytes);
  Cost best = countWavefronts(request);
  for (int padding = unit; rows.pitch != 0 && padding < kWavefrontBytes && best.actual > best.least; padding += unit) {
    std::ranges::transform(request.offsets, padded.begin(), [&](int64_t offset) {
      return offset == Request::kIdle ? offset : offset + (offset - rows.first) / rows.pitch * padding;
    });
    const Cost cost = countWavefronts({padded, request.bytes});
    if (cost.actual >= best.actual) continue;
    best = cost;
    advice.fix = concat("pad the row by ", padding, " bytes");
  }
  return advice;
}

}  // namespace tirflat::interp
