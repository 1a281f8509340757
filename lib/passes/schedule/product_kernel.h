#pragma once

#include "passes/schedule/product.h"
#include "passes/schedule/tiling.h"
#include "tirflat/ir/target.h"

namespace tirflat::schedule {

/// The product's loops split as `tiling` says, with the factors staged in shared memory. It is all scalar code.
Stmt makeKernel(Builder& build, Analyzer& facts, Aliases& aliases, const Product& product, const Tiling& tiling,
                OperandLayout a, OperandLayout b, Target target);

}  // namespace tirflat::schedule
