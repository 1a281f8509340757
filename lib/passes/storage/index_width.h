#pragma once

#include "tirflat/arith/analyzer.h"

namespace tirflat {

/// Whether no partial sum is larger than the whole: there is one term, or none is negative.
bool onlyGrows(Analyzer& analyzer, const Linear& sum);
/// Given that its value fits in int32, whether `sum` can be computed in int32.
bool addsUpInInt32(Analyzer& analyzer, const Linear& sum);

/// Brings int64 loop variables, lets, indices and comparisons down to int32 wherever they provably fit.
void narrowIndices(Builder& build);

}  // namespace tirflat
