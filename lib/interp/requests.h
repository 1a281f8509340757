#pragma once

// What one request of a warp costs a GPU's memory, and why.

#include <span>
#include <string>

namespace tirflat::interp {

/// Each lane moves the same number of bytes. A WMMA or TMA transfer counts as a lane for each 16 bytes.
struct Request {
  static constexpr int64_t kIdle = INT64_MIN;

  /// The byte at which each lane starts, or `kIdle`.
  std::span<const int64_t> offsets;
  int bytes;
};

struct Cost {
  int64_t actual = 0;
  int64_t least = 0;
};

inline constexpr int kSectorBytes = 32;

/// Of global memory.
Cost countSectors(Request request);
/// Of shared memory.
Cost countWavefronts(Request request);

struct Advice {
  std::string cause;
  std::string fix;
};

/// `step` is how far a lane moves from one request to its next. Where `othersCoalesce`, another access of the kernel
/// would suffer if the threads were simply turned round.
Advice adviseOnSectors(Request request, int64_t step, bool othersCoalesce);
Advice adviseOnBanks(Request request);

}  // namespace tirflat::interp
