#pragma once

#include <unordered_set>

#include "tirflat/analysis/kernel.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/support/function_ref.h"
#include "tirflat/support/pointer_map.h"

namespace tirflat {

/// Finds the divergent values of a body, which may differ between threads: those that the thread variables reach
/// through lets, branches, loops and the private memory that the body allocates.
class Uniformity {
 public:
  /// What the variables count. Shared memory differs between blocks, and a let of `T.tvm_thread_invariant` is the same
  /// for the threads of one block.
  enum Across : uint8_t { VirtualThreads, Threads, Blocks };
  Uniformity(Body body, Vars threads, Across across = VirtualThreads);
  explicit Uniformity(const Kernel& kernel) : Uniformity(kernel.body, kernel.threadVars(), Threads) {}
  /// Across the threads, real and virtual, that the body launches.
  explicit Uniformity(Body body);

  /// For a pointer, whether it or the private memory behind it may differ.
  bool isDivergent(Expr e) const;
  /// Whether anything that `s` does, at any depth, may differ.
  bool isDivergent(Stmt s) const;
  /// Whether threads may take different ways through this `If`, `For` or `While`.
  bool diverges(Stmt s) const;
  /// Whether a thread may leave an iteration of this loop before the others.
  bool isLeftUnevenly(Stmt loop) const { return leftUnevenly_.contains(loop); }

 private:
  bool isSource(Expr node) const;
  void sweep(Body body, bool diverged, Stmt loop);
  void sweep(Stmt s, bool diverged, Stmt loop);
  void sweepCall(const Call& call, bool diverged);
  void markMemory(Expr pointer);

  const Across across_;
  PointerSet<Var> divergent_, private_;
  PointerSet<StmtNode> leftUnevenly_;
};

/// The same condition without the `divergent` variables, if it provably does not depend on them: `i * 16 + j < 48`
/// becomes `i * 16 < 48`. Otherwise null. `change` first takes each of its sums to other variables.
Expr uniformCondition(Builder& build, Analyzer& analyzer, Expr condition, Vars divergent,
                      FunctionRef<Linear(Linear)> change);

/// Whether `e` can be evaluated by a thread for which the guards around it do not hold.
bool isSafeAnywhere(Expr e);

/// Whether `s` is a `T.tvm_storage_sync` that holds back all threads of the block.
bool isBlockBarrier(Stmt s);
bool isWarpBarrier(Stmt s);

}  // namespace tirflat
