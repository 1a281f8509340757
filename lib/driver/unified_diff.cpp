#include "driver/unified_diff.h"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "tirflat/support/text.h"

namespace tirflat {
namespace {

constexpr size_t kContextLines = 3;
/// The search takes the square of this in memory. Past it, all that differs is shown as one replacement.
constexpr int kMaxEdits = 2000;

using Lines = std::span<const std::string_view>;
using Script = std::string;

/// Myers's algorithm. `reach_[d][i]` is how far into `a` a script gets with `d` edits of which `i` are removals.
class ShortestScript {
 public:
  ShortestScript(Lines a, Lines b) : a_(a), b_(b) {}

  Script find() {
    for (int d = 0; d <= kMaxEdits; ++d) {
      reach_.emplace_back();
      for (int i = 0; i <= d; ++i) {
        size_t x = start(d, i);
        size_t y = x + d - 2 * static_cast<size_t>(i);
        for (; x < a_.size() && y < b_.size() && a_[x] == b_[y]; ++y) ++x;
        reach_.back().push_back(x);
        if (x == a_.size() && y == b_.size()) return traceBack(d, i);
      }
    }
    return Script(a_.size(), '-') + Script(b_.size(), '+');
  }

 private:
  bool inserts(int d, int i) const { return i == 0 || (i < d && reach_[d - 1][i - 1] < reach_[d - 1][i]); }
  size_t start(int d, int i) const { return d == 0 ? 0 : inserts(d, i) ? reach_[d - 1][i] : reach_[d - 1][i - 1] + 1; }

  Script traceBack(int d, int i) const {
    Script reversed;
    for (; d > 0; --d) {
      reversed.append(reach_[d][i] - start(d, i), ' ');
      reversed += inserts(d, i) ? '+' : '-';
      if (!inserts(d, i)) --i;
    }
    reversed.append(reach_[0][0], ' ');
    return {reversed.rbegin(), reversed.rend()};
  }

  Lines a_, b_;
  std::vector<std::vector<size_t>> reach_;
};

/// A line that only one side has is sure to be an edit, so the search does without those, as that of GNU diff does.
Script searchCommonLines(Lines a, Lines b) {
  const std::unordered_set<std::string_view> inA(a.begin(), a.end()), inB(b.begin(), b.end());
  std::vector<std::string_view> commonA, commonB;
  std::ranges::copy_if(a, std::back_inserter(commonA), [&](std::string_view line) { return inB.contains(line); });
  std::ranges::copy_if(b, std::back_inserter(commonB), [&](std::string_view line) { return inA.contains(line); });
  Script script;
  size_t x = 0, y = 0, added = 0;
  for (const char edit : ShortestScript(commonA, commonB).find() + ' ') {
    for (; x < a.size() && !inB.contains(a[x]); ++x) script += '-';
    for (; y < b.size() && !inA.contains(b[y]); ++y) ++added;
    if (edit == ' ') script.append(std::exchange(added, 0), '+');
    edit == '+' ? void(++added) : script.push_back(edit);
    if (edit != '+') ++x;
    if (edit != '-') ++y;
  }
  script.pop_back();
  return script;
}

/// An empty range goes by the line before it.
std::string lineRange(size_t first, size_t end) { return concat(end > first ? first + 1 : first, ",", end - first); }

}  // namespace

Script editScript(Lines a, Lines b) {
  const size_t head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  a = a.subspan(head);
  b = b.subspan(head);
  const size_t tail = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  return Script(head, ' ') + searchCommonLines(a.first(a.size() - tail), b.first(b.size() - tail)) + Script(tail, ' ');
}

std::string unifiedDiff(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> a = splitAt(before, '\n');
  const std::vector<std::string_view> b = splitAt(after, '\n');
  const Script script = editScript(a, b);
  std::string out;
  size_t at = 0, x = 0, y = 0;
  for (size_t edit; (edit = script.find_first_not_of(' ', at)) != Script::npos;) {
    const size_t skipped = edit - at - std::min(edit - at, kContextLines);
    at += skipped, x += skipped, y += skipped;
    const size_t gap =
        std::min(script.find(Script(2 * kContextLines + 1, ' '), edit), script.find_last_not_of(' ') + 1);
    const size_t firstX = x, firstY = y;
    std::string hunk;
    for (; at < std::min(gap + kContextLines, script.size()); ++at) {
      append(hunk, script[at], script[at] == '+' ? b[y] : a[x], "\n");
      if (script[at] != '+') ++x;
      if (script[at] != '-') ++y;
    }
    append(out, "@@ -", lineRange(firstX, x), " +", lineRange(firstY, y), " @@\n", hunk);
  }
  return out;
}

}  // namespace tirflat
