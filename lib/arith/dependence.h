#pragma once

#include "arith/algebra.h"

namespace tirflat {

/// The variables that `e` comes from, other than those of lets.
Origins originsOf(Algebra& algebra, Expr e);

/// Whether `test` holds for the expression of a variable or opaque atom at any depth of `sum`.
bool anyLeaf(const Linear& sum, FunctionRef<bool(Expr)> test);

}  // namespace tirflat
