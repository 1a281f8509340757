#pragma once

// Each folder lists its passes beside their code. `table.cpp` joins the lists into the one table.

#include "tirflat/passes/pass.h"

namespace tirflat {

std::span<const Pass> blockPasses();
std::span<const Pass> storagePasses();
std::span<const Pass> wmmaPasses();
std::span<const Pass> schedulePasses();
std::span<const Pass> gpuPasses();
std::span<const Pass> loopPasses();

}  // namespace tirflat
