#include "tirflat/support/arena.h"

#include <algorithm>

namespace tirflat {

Arena::~Arena() {
  while (last_) {
    Chunk* previous = last_->previous;
    ::operator delete(last_);
    last_ = previous;
  }
}

void Arena::grow(size_t bytes) {
  // Small at first, since a module may hold 100,000 functions; then capped below the size at which malloc turns to
  // mmap, so that one function's chunks are reused by the next without page faults.
  constexpr size_t kFirstChunk = 2048;
  constexpr size_t kLargestChunk = size_t{64} * 1024;
  const size_t usual = last_ ? std::min(2 * last_->bytes, kLargestChunk) : kFirstChunk;
  const size_t size = std::max(usual, bytes + sizeof(Chunk));
  last_ = new (::operator new(size)) Chunk{last_, size};
  next_ = reinterpret_cast<char*>(last_ + 1);
  end_ = reinterpret_cast<char*>(last_) + size;
}

}  // namespace tirflat
