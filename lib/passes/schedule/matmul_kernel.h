#pragma once

#include "passes/schedule/matmul.h"
#include "passes/schedule/tiling.h"
#include "tirflat/ir/target.h"

namespace tirflat::schedule {

/// The matmul's loops split as `tiling` says, with the operands staged in shared memory. It is all scalar code.
Stmt makeKernel(Builder& build, Analyzer& analyzer, Aliases& aliases, const Matmul& matmul, const Tiling& tiling,
                OperandLayout a, OperandLayout b, Target target);

}  // namespace tirflat::schedule
