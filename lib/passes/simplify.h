#pragma once

#include "tirflat/passes/pass.h"

namespace tirflat {

void simplify(PassContext& context);

}  // namespace tirflat
