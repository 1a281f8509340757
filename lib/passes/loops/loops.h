#pragma once

#include "tirflat/passes/pass.h"

namespace tirflat {

void vectorize(PassContext& context);
void unroll(PassContext& context);
void splitVectors(PassContext& context);

}  // namespace tirflat
