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
};

/// What the flat shared allocations of `body` take at least. A symbolic size counts only with an analyzer to bound it.
int64_t leastSharedBytes(Body body, Analyzer* analyzer = nullptr);

/// Whether the loop is over `blockIdx` or `threadIdx`.
inline bool isLaunch(const For& loop) {
  return loop.thread.kind == ThreadKind::Block || loop.thread.kind == ThreadKind::Thread;
}

/// The loop, if `s` is one over blocks, threads or virtual threads. A kernel is an outermost such loop.
const For* asKernel(Stmt s);

}  // namespace tirflat
