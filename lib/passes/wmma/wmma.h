#pragma once

#include "tirflat/passes/pass.h"

namespace tirflat {

void rewriteForTensorCores(PassContext& context);

}  // namespace tirflat
