#pragma once

// Loop nests without threads, and which of their loops may run in any order.

#include "passes/utils/indices.h"
#include "tirflat/analysis/accesses.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {

using LoopList = SmallVector<const For*>;

/// A place in a function, with what is known there.
struct Site {
  Builder& build;
  Analyzer& analyzer;
  Aliases& aliases;
};

/// Whether code outside every thread loop writes global memory, which on the way to CUDA is the device's, or else
/// whether a function with no threads uses the device's memory in another way.
bool needsThreads(const Function& function);

bool hasThreads(Body body);
/// Whether a `return` in `s` stands in a loop, or under a condition, that may have to run on the device.
bool mayReturnOnDevice(Stmt s);

/// Whether the host evaluates `s` itself, so that a nest within it may become a kernel whatever else does.
bool runsOnHost(Stmt s);

/// The base of the passes that prepare code for threads. It leaves alone what already has them.
class UnboundRewriter : public ScopedRewriter {
 public:
  explicit UnboundRewriter(PassContext& context)
      : ScopedRewriter(context.build), context(context), aliases(context.build) {}

 protected:
  /// Called for each loop that has no thread loop around it or within it.
  virtual void rewriteNest(const For& loop, StmtList& out) { out.push_back(descend(&loop)); }
  void rewriteStmt(Stmt s, StmtList& out) override;

  Site site() { return {build, analyzer, aliases}; }

  PassContext& context;
  Aliases aliases;
};

/// Loops that hold nothing but each other, pure lets and pure guards.
struct Nest {
  /// Outermost first. Their own bodies do not count.
  StmtList headers;
  Body body;

  static Nest of(const For& outermost);
  LoopList loops() const;
  /// The nest as statements, without these of its loops.
  Body without(Builder& build, const LoopList& removed) const;
};

/// `body` inside `loops`, the first of them outermost.
Body wrapInLoops(Builder& build, const LoopList& loops, Body body);

struct ParallelLoops {
  /// The loops of the nest that may be moved outermost, and whose iterations may then run in any order.
  LoopList loops;
  /// Why the first of the other loops is not among them.
  std::string obstacle;
};

/// A caller that reorders them says how many it needs for that. With so many, the function checks its arguments.
ParallelLoops findParallelLoops(Site site, const For& outermost, size_t wanted = SIZE_MAX);

/// Whether the loops count by ones, between bounds that read no memory and name nothing that `nest` defines.
bool hasFixedBounds(const LoopList& loops, Stmt nest);
inline bool isPureDefinition(Stmt s) { return isDefinition(s) && ownEffect(s) == Effect::Pure; }
/// Whether `e` has at most so many nodes.
bool isWithin(Expr e, int nodes);

/// `instantiate`, with each index in its simplest form, so that two accesses to one element spell it alike.
Body restate(Site site, Body body, ListArg<Replacement> values);

/// Whether `e` may leave an operand unevaluated.
bool isLazy(Expr e);
/// The first part of `e`, parents first, for which `test` holds, among those that are evaluated whenever `e` is.
Expr findEager(Expr e, FunctionRef<bool(Expr)> test);
/// With `value` in the place of everything that equals `part`.
Expr replaced(Builder& build, Expr e, Expr part, Expr value);
Body replaced(Builder& build, Body body, Expr part, Expr value);

/// Loops counted as one, the last varying fastest.
struct FusedLoops {
  LoopList loops;
  /// The number of iterations is known to fit an int32.
  bool isNarrow = false;
  /// Divides the count of the last loop. `unfuse` keeps each such run of iterations together, which the analyzer could
  /// not see in a remainder by a symbolic count.
  int run = 1;

  /// `loops` around `body`. They are narrow if an access that `body` always makes has an int32 index for each
  /// iteration.
  static FusedLoops around(Analyzer& analyzer, const LoopList& loops, Body body);
  /// The number of iterations: an int32 for a small literal, a single int32 loop or narrow loops, else an int64.
  Expr extent(Builder& build, Analyzer& analyzer) const;
  /// Adds the value of each loop's variable in iteration number `position`.
  void unfuse(Builder& build, Expr position, SmallVector<Replacement>& values) const;
};

/// The loop that moves `index` least comes last.
LoopList byFallingStride(Analyzer& analyzer, LoopList loops, Expr index);

}  // namespace tirflat::schedule
