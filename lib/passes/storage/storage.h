#pragma once

#include "tirflat/passes/pass.h"

namespace tirflat {

/// Puts the rest of its scope under a "buffer_bound" attribute, after each flat buffer that is accessed.
void addBoundAttributes(Builder& build);

}  // namespace tirflat
