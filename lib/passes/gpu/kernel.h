#pragma once

#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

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
};

/// Whether the loop is over `blockIdx` or `threadIdx`.
inline bool isLaunch(const For& loop) {
  return loop.thread.kind == ThreadKind::Block || loop.thread.kind == ThreadKind::Thread;
}

/// `body` inside an attribute for each pragma of a loop that goes away.
Body withPragmas(Builder& build, const For& loop, Body body);

/// The loop, if `s` is one over blocks, threads or virtual threads. A kernel is an outermost such loop.
const For* asKernel(Stmt s);

/// Replaces each kernel of the builder's function by the statements that `rewrite` appends.
void rewriteKernels(Builder& build, FunctionRef<void(const For&, StmtList&)> rewrite);

/// Brings a kernel, at any stage of lowering, to its normal form. Repeated launches of a tag become one variable, and
/// one with fewer threads than the kernel becomes a guard. Virtual threads stay where they are. Memory that took its
/// scope from the launches around it gets that scope written out. Throws an `InputError` if there is no such form.
Kernel gatherLaunches(Builder& build, const For& outermost);

}  // namespace tirflat
