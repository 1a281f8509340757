#pragma once

// Reads a nest as a program for one row: scalar statements, and sweeps along the row.

#include <algorithm>
#include <variant>

#include "passes/schedule/join_nests.h"
#include "tirflat/analysis/reduction.h"

namespace tirflat::schedule {

struct RowStep {
  enum Kind : uint8_t {
    /// Runs once for the row.
    Scalar,
    /// Stores something for each element.
    Map,
    Reduce,
    /// A reduction whose running value is used for each element.
    Scan,
  };
  Kind kind;
  /// Of a sweep, what it does for one element besides reducing.
  Body body = {};
  std::optional<Reduction> reduction = std::nullopt;
  /// Of a sweep, that of its first store.
  SourceLoc loc = {};
};

/// Rows are independent. Sweeps meet only in the row's scalars, and in elements that they all reach at the same `k`.
struct RowProgram {
  FusedLoops rows;
  /// Counts along the row in every sweep, from 0 up to `length`.
  const Var* k;
  Expr length;
  std::vector<RowStep> steps;
  /// A scalar step reads an element that another stores, so the threads of a row have to wait for each other.
  bool readsOwnResult = false;
  SourceLoc loc;

  int64_t count(RowStep::Kind kind) const { return std::ranges::count(steps, kind, &RowStep::kind); }
  int64_t sweeps() const { return std::ssize(steps) - count(RowStep::Scalar); }
  /// The expressions that a sweep evaluates for each element.
  static ExprList valuesOf(const RowStep& step);
};

/// Takes a body whose scalars are promoted. Sums of narrow floats become sums in float32. Otherwise gives the obstacle,
/// which is empty if there is no reduction.
std::variant<RowProgram, std::string> matchRows(Site site, const ParallelBody& nest);

/// Has the function check that its arguments do not make the sweeps meet in any other way.
void assumeSweepsApart(Site site, const RowProgram& program);

/// Gives a running result that is read back from the output, `Y[k + 1] = Y[k] + X[k + 1]`, an accumulator of its own.
Body withScanAccumulators(Site site, Body body);

bool selects(const Reduction& reduction);
/// Whether a later part that selected nothing, and so holds the start, could win a tie with an earlier part's term.
bool mayTakeStart(const Reduction& reduction);

/// The statements that fold the terms into the targets.
Body updateOf(Builder& build, const Reduction& reduction, Exprs terms);

}  // namespace tirflat::schedule
