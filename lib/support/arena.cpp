#include "tirflat/support/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace tirflat {
namespace {

// Chunks are small at first, since a module may hold 100,000 functions. They then stay below the size at which malloc
// turns to mmap, so that one function's chunks are reused by the next without page faults.
constexpr size_t kFirstChunk = 2048;
constexpr size_t kOrdinaryChunk = size_t{64} << 10;

// A function that outgrows the caches goes on in huge pages, which cost far fewer faults and TLB misses.
constexpr size_t kOrdinaryTotal = size_t{8} << 20;
constexpr size_t kHugePage = size_t{2} << 20;

void* allocateHugePages(size_t bytes) {
  void* pages = std::aligned_alloc(kHugePage, bytes);
#ifdef MADV_HUGEPAGE
  if (pages) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

}  // namespace

Arena::~Arena() {
  while (last_) {
    Chunk* previous = last_->previous;
    const size_t before = previous ? previous->bytesSoFar : 0;
    before >= kOrdinaryTotal
        ? std::free(last_)
        : std::allocator<char>().deallocate(reinterpret_cast<char*>(last_), last_->bytesSoFar - before);
    last_ = previous;
  }
}

void Arena::grow(size_t bytes) {
  const size_t total = last_ ? last_->bytesSoFar : 0;
  const bool huge = total >= kOrdinaryTotal;
  size_t size = std::max(bytes + sizeof(Chunk), huge ? total / 4 : std::min(total + kFirstChunk, kOrdinaryChunk));
  if (huge) size = (size + kHugePage - 1) / kHugePage * kHugePage;
  void* memory = huge ? allocateHugePages(size) : std::allocator<char>().allocate(size);
  if (!memory) throw std::bad_alloc();
  last_ = new (memory) Chunk{last_, total + size};
  next_ = reinterpret_cast<char*>(last_ + 1);
  end_ = reinterpret_cast<char*>(last_) + size;
}

}  // namespace tirflat
