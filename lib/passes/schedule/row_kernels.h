#pragma once

#include "passes/schedule/rows.h"
#include "tirflat/analysis/thread_layout.h"

namespace tirflat::schedule {

/// How the rows of a program, and the elements of each, go to threads.
struct RowPlan {
  /// Of the rows of one block, and of the elements that they take in one turn.
  ThreadLayout rows, elements;
  /// The row fits the layout, and what several sweeps compute stays in registers.
  bool keepsRow = false;
  /// Null unless blocks share a row, each taking a multiple of `partUnit` elements. Each reduction then ends a kernel.
  Expr mostParts = nullptr;
  int64_t partUnit = 0;
  /// Neighbouring threads have neighbouring rows.
  bool isByColumns = false;

  int64_t threads() const { return rows.size() / rows.registers() * (elements.size() / elements.registers()); }
};
/// "4 rows to a block, of 32 threads each, with the row in registers"
void appendTo(std::string& out, const RowPlan& plan);

/// Whether the rows may be cut into parts.
bool canSplit(const RowProgram& program);

/// The kernels in the tile form, and the temporaries between them.
Body makeRowKernels(Site site, const RowProgram& program, const RowPlan& plan);

}  // namespace tirflat::schedule
