#pragma once

// What the planners of `schedule-c` share: loops over lanes and over threads.

#include "passes/schedule/matmul.h"

namespace tirflat::schedule {

/// What a loop's body is for one value of its variable.
using BodyFor = FunctionRef<Body(Expr)>;

/// A new loop from 0 to `extent`. `body` is made while the analyzer knows the range. The iterations of a vectorized one
/// must be independent.
Stmt loopOver(Site site, std::string_view name, Expr extent, LoopKind kind, BodyFor body);

inline bool countsFromZero(const For& loop) {
  return isLiteral(loop.begin, 0) && !loop.step && loop.var->type.isIndex();
}

/// `extent` iterations, in strips of `width`.
struct Strips {
  Expr extent;
  int64_t width;

  Expr count(Site site) const;
  /// The last may be shorter.
  Expr lengthOf(Site site, Expr strip) const;
  Expr startOf(Site site, Expr strip) const { return site.build.mul(strip, width); }
};

/// `body` inside `loops`, which are independent. With `usesThreads`, enough of the outer ones become one parallel loop.
Body spread(Site site, const LoopList& loops, Body body, bool usesThreads);

/// `body` with `element` wherever it reads or writes the buffer of one value.
Body withScalarAt(Builder& build, Body body, const Buffer* scalar, const Load* element);

/// How many statements run, where a loop of symbolic length counts as long.
double workOf(Body body);
/// Starting threads takes some microseconds.
inline bool paysForThreads(double work) { return work >= 1 << 16; }

/// Packs the operands, and multiplies tiles that fit the vector registers.
Body multiplyPanels(Site site, const Matmul& matmul, bool usesThreads);

/// Some consecutive iterations of a parallel loop.
struct Lanes {
  const Var* var;
  Expr first, count;
  int64_t most;
  /// They read neighbouring elements.
  bool areNeighbours;
};
/// `body` for all the lanes, with its own loops outside those over them. Nothing unless its loops only fold terms into
/// scalars of its own.
std::optional<Body> jamReductions(Site site, const Lanes& lanes, Body body);

/// `inline-producers`, but for the values that would be computed more than once.
void inlineWithoutRecomputing(PassContext& context);

}  // namespace tirflat::schedule
