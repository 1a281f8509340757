#pragma once

#include <map>

#include "passes/gpu/shared_memory.h"
#include "tirflat/analysis/dependences.h"

namespace tirflat {

/// Which threads have to wait for each other. Each includes those before it.
enum class BarrierScope : uint8_t { None, Warp, Block };

/// Accesses that no block barrier has followed yet, by the memory that they touch.
struct Pending {
  struct List {
    /// Without, and with, a warp barrier between.
    std::vector<const Access*> accesses[2];
    size_t mergeAt = 16;
  };
  std::map<uint32_t, List> byMemory;

  void noteWarpBarrier();
};

/// Decides which barrier must stand between the accesses of a kernel's threads.
class Hazards {
 public:
  Hazards(Builder& build, Analyzer& analyzer, Aliases& aliases, const Kernel& kernel, const SharedLayout& layout,
          const Accesses& accesses, const Uniformity& uniformity);

  /// Leaves out private memory, and memory that the kernel never writes.
  void add(Pending& set, std::span<const Access> accesses);
  /// A wait for asynchronous copies writes their targets, as far as later accesses can tell.
  void addCompletions(Pending& set, const Call& wait, const ControlSite* site);
  void add(Pending& set, const Pending& other, bool warpsWaited = false);
  BarrierScope between(const Pending& earlier, const Pending& later, Runs runs);

  bool ignoresGlobal = false;
  /// Of the later access of the last hazard that was found.
  SourceLoc loc;

 private:
  void insert(Pending& set, const Access* access, bool warpsWaited);
  BarrierScope between(const Access& earlier, const Access& later, Runs runs);
  BarrierScope atOnePlace(const Access& earlier, const Access& later, Runs runs);
  const Access* asIfCompact(const Access& access);

  Builder& build_;
  Aliases& aliases_;
  const Kernel& kernel_;
  const SharedLayout& layout_;
  const Accesses& accesses_;
  Dependences dependences_;
  bool writesUnknownMemory_ = false, writesArguments_ = false, shuffles_ = false;
  VarList copyTargets_;
};

}  // namespace tirflat
