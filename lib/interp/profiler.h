#pragma once

// Watches a run for `profile`. The compiler emits calls to it only if the run has one.

#include <deque>
#include <map>
#include <unordered_map>

#include "interp/compiler.h"
#include "interp/requests.h"
#include "tirflat/interp/profile.h"

namespace tirflat::interp {

class Profiler {
 public:
  using Kind = AccessProfile::Kind;

  /// A load or store of the lowered text. Unrolling makes many of one in the source.
  struct Site {
    SourceLoc loc;
    std::string_view buffer;
    Kind kind;
    int bytes;
    bool isShared = false;
    /// A plain access at an address that no data chooses, which the CUDA compiler may leave out or merge with others.
    bool isPlain = false;
    /// Stands for it where it leads a merged access of twice the bytes.
    Site* doubled = nullptr;
    /// Of the launch at hand, and of those before, scaled to their grids.
    struct Counts {
      double requests = 0, cost = 0, least = 0, lanes = 0;
    } sample, total;
    std::vector<int64_t> worst;
    int64_t mostWaste = -1;
    /// The warp that made the worst request, and the least distance from that to a later one of the same warp.
    int64_t warp = 0;
    int64_t step = 0;
  };

  explicit Profiler(Target target) : target_(target) {}

  // While the function is compiled.

  struct Kernel;
  Kernel& enter(const Function& function, const For& launch);
  Site& site(SourceLoc loc, std::string_view buffer, Kind kind, int bytes);
  /// Of the A100 or the H100, since a persistent kernel has a block for each.
  int multiprocessors() const { return target_.arch >= 90 ? 132 : 108; }

  // While it runs.

  /// Runs a sample of the `count` clusters of a launch. The kernel allocates the memories in `own`.
  void launch(Machine& m, Kernel& kernel, int64_t count, int clusterSize, std::pair<uint32_t, uint32_t> own,
              Machine::Iteration runCluster);
  /// A request for each warp with active lanes. `pointerOf` gives 0 for a lane that takes no part.
  void noteLanes(Machine& m, Site& site, FunctionRef<Word(Lane)> pointerOf);
  /// One request by the warp of `lane`.
  void notePieces(Machine& m, Site& site, std::span<const Word> pointers, Lane lane);
  /// A loop that is not unrolled starts an iteration.
  void passBackEdge();
  void passBarrier();
  double flops = 0;
  double tensorOps = 0;
  /// Whether data chose an address.
  bool sawGather = false;

  std::vector<KernelProfile> finish();

  struct Kernel {
    KernelProfile profile;
    std::deque<Site> sites;
    int64_t work = 0;
  };

 private:
  /// The shared accesses of a warp, within one aligned vector of each lane, that wait to be merged.
  struct Pieces {
    std::array<int64_t, kWarpSize> starts;
    int64_t warp;
    /// The site of the access that starts at each byte.
    std::array<Site*, 16> sites = {};
  };

  bool awaitsMerging(Site& site, uint32_t memory, std::span<const int64_t> offsets, int64_t warp);
  void mergePieces();
  bool isInRegisters(const Site& site, uint32_t memory, std::span<const Word> pointers, int64_t warp);
  void count(Site& site, std::span<const int64_t> offsets, int64_t warp);

  Target target_;
  std::deque<Kernel> kernels_;
  std::map<const For*, Kernel*> byLaunch_;
  /// The one that is being compiled, or run.
  Kernel* kernel_ = nullptr;
  /// Numbers the warps of all blocks that have run.
  int64_t firstWarp_ = 0;
  /// The loads of this iteration and of the one before, by a hash of the warp, its addresses and their memory's
  /// version.
  std::unordered_map<uint64_t, const Site*> loaded_, loadedBefore_;
  /// In the program's order, so that the first of equally bad requests is the one shown.
  std::vector<Pieces> pieces_;
  std::unordered_map<uint64_t, size_t> piecesByHash_;
  /// For each memory that has been stored to, a number that changes whenever its contents may have.
  std::unordered_map<uint32_t, int64_t> versions_;
};

/// In a kernel of a run that is profiled, each active lane for which `enabled` holds moves `bytes` at `pointer`, which
/// `place` names.
void observe(Compiler& c, const Call& call, Expr place, Profiler::Kind kind, Reg pointer, int bytes, Reg enabled);
/// The same for a load or store that starts at `element`. Lowering has made each vector one contiguous access.
void observe(Compiler& c, const Buffer& buffer, Exprs indices, const Element& element, Profiler::Kind kind);
/// For an instruction that reports its own requests. Null unless the run is profiled.
Profiler::Site* siteOf(Compiler& c, const Call& call, Expr place, Profiler::Kind kind, int bytes);
/// Emits `Profiler::passBackEdge`, unless the loop is one that the CUDA compiler unrolls. Null is a `while`.
void observeIteration(Compiler& c, const For* loop);
/// Each active lane does this many.
void countFlops(Compiler& c, int flops);
/// Whether the run is profiled. If so, this counts the warp's matmul in place of computing it, which steers nothing.
bool countsMma(Compiler& c, MmaShape shape);

}  // namespace tirflat::interp
