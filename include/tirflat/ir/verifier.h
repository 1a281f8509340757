#pragma once

#include "tirflat/ir/function.h"

namespace tirflat {

/// Checks what the builder cannot see from one node: that each variable and buffer is defined once and used in scope,
/// and that statements have the right types. Throws a located `InputError`.
void verify(const Function& function);

}  // namespace tirflat
