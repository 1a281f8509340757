#pragma once

#include "passes/wmma/nest.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/target.h"

namespace tirflat::wmma {

/// What `fail` would throw. Inside this pass an `InputError` is a refusal, which becomes a warning.
template <class... Parts>
Diagnostic refusalAt(SourceLoc loc, const Parts&... parts) {
  return {Severity::Error, loc, concat(parts...), {}};
}

/// For a message: a parameter's flat view has a name that the text never gave, but its pointer has not.
inline std::string_view nameOf(const Buffer& buffer) { return buffer.data->name; }

/// Refuses a kernel whose warps are not all boxes of 32 threads that stay together.
Warps requireWarps(Builder& build, const Outline& outline);

/// One flat kernel, and the means to reason about it.
struct KernelView {
  Builder& build;
  /// Knows what holds outside the kernel.
  Analyzer& analyzer;
  Aliases& aliases;
  const Outline& outline;
  const Warps& warps;
  Target target;

  /// As loops, which together have 32 iterations.
  NestLoops lanes() const;
  void bind(const NestLoops& loops) const;
  /// Appends a loop, binds it and gives its variable. One iteration needs no loop, and gives 0.
  Linear addLoop(std::string_view name, int64_t extent, NestLoops& loops, LoopKind kind = LoopKind::Unrolled) const;
  /// In terms of threads.
  Expr expr(const Linear& sum, DType type = kInt32) const { return warps.join(analyzer.expr(sum, type)); }
  Linear digit(const Linear& number, int64_t divisor, int64_t extent) const {
    return analyzer.floorMod(analyzer.floorDiv(number, divisor), extent);
  }

  /// The first statement from `begin` up to `end` that may change what `e` reads, or `kNoNode`.
  NodeId findWriter(Expr e, NodeId begin, NodeId end) const;
  /// The first one, other than `except`, that may read or write the memory, or with `writers`, write it.
  NodeId findUser(const Var* data, NodeId begin, NodeId end, NodeId except, bool writers = false) const;
};

/// While it lasts, the kernel's analyzer is just before a statement, or inside a nest.
class Position {
 public:
  Position(const KernelView& kernel, NodeId id);
  Position(const KernelView& kernel, const Nest& nest);

 private:
  SiteCursor cursor_;
  Analyzer::Scope scope_;
};

/// Ends each loop of the nest where its guard does. A buffer that was shrunk to fit has no room for the rest.
void trimToGuard(const KernelView& kernel, Nest& nest);

/// Refuses unless the threads of a warp reach the statement together.
void requireWholeWarps(const KernelView& kernel, NodeId id);

}  // namespace tirflat::wmma
