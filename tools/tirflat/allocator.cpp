// Keeps freed blocks for the next request of their size. Each pass over each function builds and drops the same few
// tables, and on a module of small functions malloc and free were a fifth of the time.

#include <array>
#include <bit>
#include <cstdlib>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

constexpr size_t kGrain = 16;
constexpr size_t kLargest = 8192;
/// Bounds what a thread holds back, since one may free what others allocate.
constexpr size_t kMostBytes = size_t{1} << 20;

struct Block {
  Block* next;
};
constinit thread_local std::array<Block*, kLargest / kGrain + 1> freeBlocks{};
constinit thread_local size_t freeBytes = 0;

#ifdef __GLIBC__
// The same for large tables, whose pages would otherwise go back to the kernel and fault in again for the next pass.
[[gnu::constructor]] void keepFreedPages() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 1 << 20);
}
#endif

/// Larger sizes are rounded up to a power of two, so that one table's block serves the next, and fewer pages are
/// touched.
size_t grainsOf(size_t bytes) {
  const size_t grains = (bytes + kGrain - 1) / kGrain + (bytes == 0);
  return grains > 16 ? std::bit_ceil(grains) : grains;
}

}  // namespace

void* operator new(size_t bytes) {
  const size_t grains = grainsOf(bytes);
  if (Block* block = bytes <= kLargest ? freeBlocks[grains] : nullptr) {
    freeBlocks[grains] = block->next;
    freeBytes -= grains * kGrain;
    return block;
  }
  if (void* memory = std::malloc(bytes <= kLargest ? grains * kGrain : bytes)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }

void operator delete(void* memory, size_t bytes) noexcept {
  if (!memory || bytes > kLargest || freeBytes > kMostBytes) return std::free(memory);
  const size_t grains = grainsOf(bytes);
  freeBlocks[grains] = new (memory) Block{freeBlocks[grains]};
  freeBytes += grains * kGrain;
}
