#pragma once

#include "passes/blocks/footprint.h"

namespace tirflat {

/// Whether each iteration of the `crossed` loops reads only what it has written itself, or what nothing writes.
bool writesWhatItReads(Builder& build, SiteCursor& sites, const FunctionUses& function, const BufferUses& uses,
                       BufferFootprint& footprint, Vars crossed);

}  // namespace tirflat
