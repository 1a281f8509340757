#pragma once

#include "passes/storage/site.h"
#include "passes/storage/survey.h"

namespace tirflat {

/// What a buffer of the input has become: flat storage, and the way from its indices to those of the storage.
struct View {
  const Buffer* flat;
  Layout layout;
  /// Proved or asserted: every address in the storage fits in int32.
  bool fitsInt32;

  /// The indices into `flat` of the element at `indices`, which are rewritten already. The last may be a vector.
  ExprList flatIndices(Site& site, Exprs indices) const;
  /// A region of `flat` that holds the elements of `ranges`, which are rewritten already.
  Region flatRegion(Site& site, std::span<const Range> ranges) const;
  /// An address or a stride that lies within the storage, in the type that an index would have.
  Expr indexFor(Site& site, const Linear& sum) const;
};

/// Checks the geometry that `bind` declares against its region of `source`, and has `rewriter` replace the variables
/// that it defines.
View bindView(Site& site, Rewriter& rewriter, const Survey& survey, const Bind& bind, const View& source);

/// Loops that touch each cache line of `region` once. Null if the region is empty.
Stmt prefetchLines(Site& site, const View& view, std::span<const Window> region, int64_t lineBytes);

}  // namespace tirflat
