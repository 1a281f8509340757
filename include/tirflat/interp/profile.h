#pragma once

// Counts what the kernels of a lowered function do to memory. docs/profile.md describes the model.

#include "tirflat/interp/interpreter.h"
#include "tirflat/ir/target.h"

namespace tirflat {

/// All loads, or all stores, of one width and one buffer that come from one place in the source.
/// Counts are for the whole grid, and so are estimates if its blocks were sampled.
struct AccessProfile {
  enum class Kind : uint8_t { Load, Store, Atomic };

  SourceLoc loc;
  std::string buffer;
  Kind kind = Kind::Load;
  /// Otherwise it is in global memory.
  bool isShared = false;
  int bytesPerLane = 0;
  /// One for each warp that executes it.
  double requests = 0;
  /// In sectors for global memory and in wavefronts for shared memory, with the least that would move the same bytes.
  double cost = 0;
  double least = 0;
  /// Summed over the requests.
  double lanes = 0;
  /// The byte offset of each lane in the request that wasted the most. Nothing for a lane that took no part.
  std::vector<std::optional<int64_t>> worst;
  /// Both are empty unless it costs clearly more than the least.
  std::string cause;
  std::string fix;
};

struct KernelProfile {
  std::string function;
  /// Counts the function's kernels in the order of its text, from 0.
  int number = 0;
  SourceLoc loc;
  int64_t launches = 0;
  /// Over all launches.
  int64_t blocks = 0;
  int64_t sampledBlocks = 0;
  /// Of one block.
  int64_t threads = 0;
  int64_t sharedBytes = 0;
  /// Floating-point operations of single threads, and the multiplications and additions of tensor cores.
  double flops = 0;
  double tensorOps = 0;
  /// The share of a multiprocessor's warps that can be resident, if the registers allow it.
  double occupancy = 0;
  std::string_view occupancyLimit;
  /// In the order of the source.
  std::vector<AccessProfile> accesses;

  double total(bool isShared, double AccessProfile::*count) const;
};

/// One for each kernel that was launched. Buffers with no argument hold zeros. Throws as `interpret` does.
std::vector<KernelProfile> profile(const Program& program, std::span<const Argument> arguments, RunOptions options,
                                   Target target, Diagnostics& diagnostics);

}  // namespace tirflat
