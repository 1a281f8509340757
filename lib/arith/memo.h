#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "arith/facts.h"

namespace tirflat {

/// The latest answers to one kind of question. Each lasts until a fact that it rests on changes, so a kernel works out
/// `threadIdx.x // 8` once, and not under every loop and guard. An `Entry` holds a question with its answer.
template <class Entry>
class Memo {
 public:
  template <class Test>
  const Entry* find(const Facts& facts, uint64_t hash, const Test& isSameQuestion) {
    if (!table_) return nullptr;
    size_t* link = &table_->newest[slotOf(hash)];
    for (int tries = 0; tries < kMostTries && *link != 0 && count_ - *link < kMostKept; ++tries) {
      Kept& kept = table_->kept[(*link - 1) % kMostKept];
      if (kept.hash == hash && facts.isUndone(kept.basis)) {
        *link = kept.older;
      } else if (kept.hash == hash && facts.recheck(kept.basis) && isSameQuestion(kept.entry)) {
        return &kept.entry;
      } else {
        link = &kept.older;
      }
    }
    return nullptr;
  }

  /// The entry to fill in, which may be the oldest one. The reference is good until the next call.
  Entry& add(const Facts::Basis& basis, uint64_t hash) {
    if (!table_) table_ = std::make_unique<Table>(), table_->kept.reserve(kMostKept);
    Kept& kept = count_ < kMostKept ? table_->kept.emplace_back() : table_->kept[count_ % kMostKept];
    kept.hash = hash;
    kept.basis = basis;
    kept.older = std::exchange(table_->newest[slotOf(hash)], ++count_);
    return kept.entry;
  }

 private:
  static constexpr size_t kMostKept = 128;
  static constexpr int kMostTries = 8;

  static size_t slotOf(uint64_t hash) { return hash * 0x9E3779B97F4A7C15 >> 58; }

  /// Entries are numbered from 1 as they come.
  struct Kept {
    Kept() {}  // NOLINT(modernize-use-equals-default): the default would zero the entry
    uint64_t hash = 0;
    /// The one before it in its slot.
    size_t older = 0;
    Facts::Basis basis;
    Entry entry;
  };
  struct Table {
    std::vector<Kept> kept;
    std::array<size_t, 64> newest{};
  };
  /// Many analyzers are never asked.
  std::unique_ptr<Table> table_;
  size_t count_ = 0;
};

}  // namespace tirflat
