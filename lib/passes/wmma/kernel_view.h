#pragma once

#include "passes/wmma/nest.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/target.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::wmma {

/// What `fail` would throw. Inside this pass an `InputError` is a refusal, which becomes a warning.
template <class... Parts>
Diagnostic refusalAt(SourceLoc loc, const Parts&... parts) {
  return {Severity::Error, loc, concat(parts...), {}};
}

/// For a message: a parameter's flat view has a name that the text never gave, but its pointer has not.
inline std::string_view nameOf(const Buffer& buffer) { return buffer.data->name; }

/// Where each pointer of a function comes from.
class Pointers {
 public:
  explicit Pointers(const Function& function);

  bool mayOverlap(const Var* a, const Var* b) const;
  bool isComputed(const Var* pointer) const { return origins_.get(pointer).source == Source::Computed; }
  /// Of the buffer's first element, in bytes. 0 for a pointer that the function computes.
  int alignmentOf(const Buffer& buffer) const;

 private:
  enum class Source : uint8_t { Allocation, Caller, Computed };
  struct Origin {
    Source source = Source::Allocation;
    /// 0 if only the buffers over the pointer state one.
    int alignment = 0;
    /// For a computed pointer: the one that it offsets, if that is known.
    const Var* base = nullptr;
  };

  VarMap<Origin> origins_;
  bool parametersMayOverlap_;
};

/// How a block's threads form warps: each thread variable is `warp * lanes + lane`, in two variables of its own.
class Warps {
 public:
  /// Refuses a block whose warps are not all boxes of 32 threads.
  Warps(Builder& build, const Outline& outline);

  /// As loops, which together have 32 iterations.
  const NestLoops& lanes() const { return lanes_; }
  int64_t count() const { return count_; }
  /// The thread and lane variables that differ within a warp.
  Vars varying() const { return varying_; }

  void bind(Analyzer& facts) const;
  /// In terms of warps and lanes.
  Linear split(Analyzer& facts, Linear sum) const;
  /// In terms of threads again.
  Expr join(Expr e) const;
  /// The number of a thread's warp within its block.
  Expr number() const;

 private:
  struct Dimension {
    const Var* thread;
    NestLoop warp, lane;
  };

  Builder& build_;
  std::vector<Dimension> dimensions_;
  NestLoops lanes_;
  VarList varying_;
  int64_t count_ = 1;
};

/// One flat kernel, and the means to reason about it.
struct KernelView {
  Builder& build;
  /// Knows what holds outside the kernel.
  Analyzer& facts;
  const Pointers& pointers;
  const Outline& outline;
  const Warps& warps;
  Target target;

  /// The first statement from `begin` up to `end` that may change what `e` reads, or `kNoNode`.
  NodeId findWriter(Expr e, NodeId begin, NodeId end) const;
  /// The first one, other than `except`, that may read or write the memory, or with `writers`, write it.
  NodeId findUser(const Var* data, NodeId begin, NodeId end, NodeId except, bool writers = false) const;
};

/// While it lasts, the kernel's `facts` are those just before a statement, or inside a nest.
class Position {
 public:
  Position(const KernelView& kernel, NodeId id);
  Position(const KernelView& kernel, const Nest& nest);

 private:
  Analyzer::Scope scope_;
};

/// Ends each loop of the nest where its guard does. A buffer that was shrunk to fit has no room for the rest.
void trimToGuard(const KernelView& kernel, Nest& nest);

/// The same condition without the `varying` variables, if it provably does not depend on them: `i * 16 + j < 48`
/// becomes `i * 16 < 48`. Otherwise null. `change` first takes each of its sums to other variables.
Expr uniformCondition(const KernelView& kernel, Expr condition, Vars varying, FunctionRef<Linear(Linear)> change);

/// Refuses unless the threads of a warp reach the statement together.
void requireWholeWarps(const KernelView& kernel, NodeId id);

}  // namespace tirflat::wmma
