#pragma once

// The passes behind `schedule` and `pipeline`, and the marks that they leave for each other.

#include "tirflat/passes/pass.h"

namespace tirflat::schedule {

void sinkReductions(PassContext& context);
void fuseEpilogues(PassContext& context);
void promoteScalars(PassContext& context);
void tileProducts(PassContext& context);
void useMma(PassContext& context);
void swizzleTiles(PassContext& context);
void mapThreads(PassContext& context);

void planDoubleBuffers(PassContext& context);
void stageInRegisters(PassContext& context);
void pipelineLoops(PassContext& context);

void nameAddresses(PassContext& context);

/// On an allocation: a 2-d shared buffer that is read and written in pieces of at most 16 aligned bytes, and each of
/// whose elements is written once.
inline constexpr std::string_view kTileKey = "tirflat.tile";
/// On a tile's allocation: asks for `swizzle-tiles`.
inline constexpr std::string_view kSwizzleKey = "tirflat.swizzle";
/// On the loop over tiles of k: asks for `use-mma`.
inline constexpr std::string_view kMmaKey = "tirflat.mma";

}  // namespace tirflat::schedule
