#pragma once

// An array that takes room only where it is written. Before lowering, every thread has a full-size copy of a local
// buffer and touches only a corner of it.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "tirflat/support/diagnostic.h"

namespace tirflat::interp {

/// The memory that a run may still take.
struct Budget {
  int64_t limit;
  int64_t used = 0;

  /// Traps beyond the limit.
  void charge(int64_t bytes, SourceLoc loc);
};

/// A slot that was never written holds `T{kBlank...}`.
template <class T, auto... kBlank>
class Paged {
 public:
  Paged(Budget& budget, SourceLoc loc) : budget_(&budget), loc_(loc) {}

  /// Makes `size` slots, all blank.
  void reset(size_t size) {
    for (size_t page : touched_) {
      own_[page].reset();
      readable_[page] = &kBlankPage;
    }
    budget_->used -= static_cast<int64_t>(touched_.size() * sizeof(Page));
    touched_.clear();
    if (std::exchange(borrows_, false)) std::fill(readable_.begin(), readable_.end(), &kBlankPage);
    reserve(size);
  }
  void reserve(size_t size) {
    const size_t pages = (size + kSlots - 1) / kSlots;
    if (pages <= own_.size()) return;
    budget_->charge(static_cast<int64_t>((pages - own_.size()) * 2 * sizeof(void*)), loc_);
    readable_.resize(pages, &kBlankPage);
    own_.resize(pages);
  }
  /// Reads as `other` does, and copies a page when it first writes to it. `other` must not change meanwhile.
  void borrow(const Paged& other) {
    reset(other.own_.size() * kSlots);
    std::copy(other.readable_.begin(), other.readable_.end(), readable_.begin());
    borrows_ = !other.isBlank();
  }
  /// Repeats each of the first `size` slots `factor` times.
  void stretch(size_t size, size_t factor) {
    if (own_.empty()) return;
    Paged finer(*budget_, loc_);
    finer.reset(size * factor);
    for (size_t page = 0; page < readable_.size(); ++page) {
      const size_t end = readable_[page] == &kBlankPage ? 0 : std::min(size, (page + 1) * kSlots) * factor;
      for (size_t slot = page * kSlots * factor; slot < end; ++slot) finer.at(slot) = (*this)[slot / factor];
    }
    reset(0);
    *this = std::move(finer);
  }

  const T& operator[](size_t slot) const { return (*readable_[slot / kSlots])[slot % kSlots]; }
  T& at(size_t slot) {
    Page* page = own_[slot / kSlots].get();
    return (page ? *page : touch(slot / kSlots))[slot % kSlots];
  }

  /// How many slots from this one on lie side by side.
  static size_t runFrom(size_t slot) { return kSlots - slot % kSlots; }

  bool isBlank() const { return touched_.empty() && !borrows_; }
  /// Visits at least the slots that were written through this array.
  template <class Visit>
  void forEachTouched(Visit visit) {
    for (size_t page : touched_) {
      for (size_t i = 0; i < kSlots; ++i) visit(page * kSlots + i, (*own_[page])[i]);
    }
  }

 private:
  static constexpr size_t kSlots = 256;
  using Page = std::array<T, kSlots>;
  static constexpr Page kBlankPage = [] {
    Page page{};
    page.fill(T{kBlank...});
    return page;
  }();

  [[gnu::noinline]] Page& touch(size_t page) {
    budget_->charge(sizeof(Page), loc_);
    own_[page] = std::make_unique<Page>(*readable_[page]);
    readable_[page] = own_[page].get();
    touched_.push_back(page);
    return *own_[page];
  }

  Budget* budget_;
  SourceLoc loc_;
  std::vector<const Page*> readable_;
  std::vector<std::unique_ptr<Page>> own_;
  std::vector<size_t> touched_;
  bool borrows_ = false;
};

}  // namespace tirflat::interp
