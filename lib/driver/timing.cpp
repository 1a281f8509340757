#include "driver/timing.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "tirflat/support/text.h"

namespace tirflat {

void Timing::measure(std::string_view name, FunctionRef<void()> work) {
  if (!enabled_) return work();
  const auto start = std::chrono::steady_clock::now();
  const int64_t measuredBefore = measured_;
  work();
  const int64_t all = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  add({name, all - (measured_ - measuredBefore)});
  measured_ = measuredBefore + all;
}

void Timing::add(const Timing& other) {
  for (const Row& row : other.rows_) add(row);
}

void Timing::add(Row row) {
  const auto same = std::find_if(rows_.begin(), rows_.end(), [&](const Row& other) { return other.name == row.name; });
  if (same == rows_.end()) {
    rows_.push_back(row);
  } else {
    same->nanoseconds += row.nanoseconds;
  }
}

std::string Timing::print() const {
  int64_t total = 0;
  for (const Row& row : rows_) total += row.nanoseconds;
  std::string out = "        ms   share\n";
  const auto printRow = [&](const Row& row) {
    char figures[64];
    std::snprintf(figures, sizeof figures, "%10.3f  %5.1f%%  ", row.nanoseconds / 1e6,
                  100.0 * row.nanoseconds / std::max<int64_t>(total, 1));
    append(out, figures, row.name, "\n");
  };
  for (const Row& row : rows_) printRow(row);
  printRow({"total", total});
  return out;
}

}  // namespace tirflat
