#pragma once

#include "tirflat/analysis/kernel.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// `body` inside an attribute for each pragma of a loop that goes away.
Body withPragmas(Builder& build, const For& loop, Body body);

/// `loop` with `first` at the start of its body.
Stmt prepended(Builder& build, Body first, For loop);

/// Replaces each kernel of the builder's function by the statements that `rewrite` appends.
void rewriteKernels(Builder& build, FunctionRef<void(const For&, StmtList&)> rewrite);

/// Brings a kernel, at any stage of lowering, to its normal form. Repeated launches of a tag become one variable, and
/// one with fewer threads than the kernel becomes a guard. Virtual threads stay where they are. Memory that took its
/// scope from the launches around it gets that scope written out. Throws an `InputError` if there is no such form.
Kernel gatherLaunches(Builder& build, const For& outermost);

}  // namespace tirflat
