#pragma once

#include "tirflat/arith/analyzer.h"

namespace tirflat {

/// One `blockIdx` or `threadIdx` axis of a kernel. `var` runs from 0 up to `extent`.
struct Launch {
  ThreadAxis axis;
  const Var* var;
  Expr extent;
  SourceLoc loc;
};

/// How the threads of a block fall into groups, whose members differ only along some axes.
struct ThreadGroups {
  /// The thread's number in the block, its group's number, and its number in the group.
  Expr thread, group, member;
  Expr blockSize, groupCount, groupSize;
  /// How far apart in the block the members of a group are. 0 if that is uneven or unknown.
  int64_t spacing = 0;
};

/// A kernel in its normal form: each axis is launched once, blocks outside threads, around a body with no launch.
struct Kernel {
  SmallVector<Launch, 6> launches;
  Body body;

  /// Reads the launches that directly nest from `outermost`, which is what `lower-threads` leaves.
  static Kernel of(const For& outermost);
  /// The launches around the body.
  void emit(Builder& build, StmtList& out) const;

  /// Null if the axis is not launched.
  const Launch* find(ThreadAxis axis) const;
  /// The `threadIdx` variables.
  VarList threadVars() const;
  /// Of `threadIdx` in that dimension: 1 if it is not launched, and nothing if it is no literal.
  std::optional<int64_t> threadExtent(int dimension) const;
  /// Of one block. Nothing if it is no literal.
  std::optional<int64_t> threadCount() const;
  /// How many values of `threadIdx` in that dimension one warp spans. 0 if warps do not line up with it.
  int64_t lanesAlong(int dimension) const;
  ThreadGroups groupsAlong(Builder& build, Vars axes) const;
};

/// How a block's threads form warps: each thread variable is `warp * lanes + lane`, in two variables of its own.
class Warps {
 public:
  /// Counts from 0.
  struct Part {
    const Var* var;
    int64_t extent;
  };

  /// Nothing unless all the warps are boxes of 32 threads.
  static std::optional<Warps> of(Builder& build, const Kernel& kernel);

  /// Slowest first. Together they have 32 values.
  std::span<const Part> lanes() const { return lanes_; }
  int64_t count() const { return count_; }
  /// The thread and lane variables that differ within a warp.
  Vars divergent() const { return divergent_; }

  void bind(Analyzer& analyzer) const;
  /// In terms of lanes, and of warps or else the threads' quotients.
  Linear split(Analyzer& analyzer, Linear sum, bool namesWarps = true) const;
  /// In terms of threads again.
  Expr join(Expr e) const;
  /// The number of a thread's warp within its block.
  Expr number() const;

 private:
  struct Dimension {
    const Var* thread;
    Part warp, lane;
  };
  explicit Warps(Builder& build) : build_(build) {}

  Builder& build_;
  std::vector<Dimension> dimensions_;
  std::vector<Part> lanes_;
  VarList divergent_;
  int64_t count_ = 1;
};

/// What the flat shared allocations of `body` take at least. A symbolic size counts only with an analyzer to bound it.
int64_t leastSharedBytes(Body body, Analyzer* analyzer = nullptr);

/// The loop, if `s` is one over blocks, threads or virtual threads. A kernel is an outermost such loop.
const For* asKernel(Stmt s);

}  // namespace tirflat
