#include "passes/utils/memory_planning.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

/// The last statement of the body in which statement `number` stands.
int endOfScope(const Accesses& accesses, int number) {
  const int parent = number < 0 ? -1 : accesses.statements[number].parent;
  if (parent < 0) return static_cast<int>(accesses.statements.size()) - 1;
  const auto* branch = accesses.statements[parent].stmt->as<If>();
  int endOfThen = parent + 1;
  for (size_t i = 0; branch && i < branch->thenBody.size(); ++i) endOfThen = accesses.statements[endOfThen].end;
  return (number < endOfThen ? endOfThen : accesses.statements[parent].end) - 1;
}

/// Sets `first` and `last`.
void findLiveRanges(const Accesses& accesses, std::span<LiveRange> ranges, Escaped escaped) {
  std::unordered_map<const Var*, int> definitions;
  std::vector<int> waits;
  for (int number = 0; const Accesses::Statement& statement : accesses.statements) {
    if (const auto* allocate = statement.stmt->as<Allocate>()) definitions[allocate->buffer->data] = number;
    const Call* call = asCall(statement.stmt);
    if (call && infoOf(call->op).awaits != Completion::Immediate && isLiteral(call->args[0], 0))
      waits.push_back(number);
    ++number;
  }
  // Nothing waits for the last copies but the end.
  waits.push_back(endOfScope(accesses, -1));

  for (LiveRange& range : ranges) {
    const int defined = definitions.try_emplace(range.data, -1).first->second;
    range.first = range.last = -1;
    const auto include = [&](int statement) {
      const auto [begin, end] = accesses.durationOf(statement, defined);
      range.first = range.first < 0 ? begin : std::min(range.first, begin);
      range.last = std::max(range.last, end - 1);
    };
    bool escapes = false;
    for (const RootAccesses* root : {accesses.find(range.data), accesses.find(nullptr)}) {
      if (!root) continue;
      for (const Access* access : root->accesses) {
        include(access->statement);
        escapes |= access->escapes;
        if (access->call && infoOf(access->call->op).completion != Completion::Immediate) {
          include(*std::ranges::lower_bound(waits, access->statement));
        }
      }
    }
    if (escapes && escaped == Escaped::UntilLastUse) range.first = std::max(defined, 0);
    if (escapes && escaped == Escaped::UntilScopeEnds) range.last = std::max(range.last, endOfScope(accesses, defined));
  }
}

/// A memory that is taken up to `top_`, but for some holes. It fills the smallest hole that will do.
class Heap {
 public:
  int64_t take(int64_t size, int64_t alignment) {
    auto hole = holesBySize_.lower_bound({size, 0});
    if (hole != holesBySize_.end() && roundUp(hole->second, alignment) + size > hole->second + hole->first) {
      hole = holesBySize_.lower_bound({size + alignment - 1, 0});
    }
    const bool grows = hole == holesBySize_.end();
    const int64_t begin = grows ? top_ : hole->second;
    const int64_t place = roundUp(begin, alignment);
    if (grows) {
      top_ = place + size;
    } else {
      const int64_t end = removeHole(begin);
      addHole(place + size, end);
    }
    addHole(begin, place);
    return place;
  }

  void release(int64_t begin, int64_t end) {
    if (holes_.contains(end)) end = removeHole(end);
    if (const auto next = holes_.lower_bound(begin); next != holes_.begin() && std::prev(next)->second == begin) {
      begin = std::prev(next)->first;
      removeHole(begin);
    }
    if (end == top_) {
      top_ = begin;
    } else {
      addHole(begin, end);
    }
  }

 private:
  void addHole(int64_t begin, int64_t end) {
    if (begin == end) return;
    holes_[begin] = end;
    holesBySize_.insert({end - begin, begin});
  }
  /// Returns its end.
  int64_t removeHole(int64_t begin) {
    const int64_t end = holes_.extract(begin).mapped();
    holesBySize_.erase({end - begin, begin});
    return end;
  }

  std::map<int64_t, int64_t> holes_;
  std::set<std::pair<int64_t, int64_t>> holesBySize_;
  int64_t top_ = 0;
};

}  // namespace

int64_t planMemory(const Accesses& accesses, std::span<LiveRange> ranges, Escaped escaped) {
  findLiveRanges(accesses, ranges, escaped);
  std::multimap<int, LiveRange*> arrivals;
  for (LiveRange& range : ranges) {
    range.place = 0;
    if (range.size > 0) arrivals.emplace(range.first, &range);
  }
  Heap heap;
  std::multimap<int, LiveRange*> departures;
  int64_t total = 0;
  for (const auto& [first, range] : arrivals) {
    while (!departures.empty() && departures.begin()->first < first) {
      const LiveRange& gone = *departures.extract(departures.begin()).mapped();
      heap.release(gone.place, gone.place + gone.size);
    }
    range->place = heap.take(range->size, range->alignment);
    departures.emplace(range->last, range);
    total = std::max(total, range->place + range->size);
  }
  return total;
}

}  // namespace tirflat
