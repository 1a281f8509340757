#pragma once

#include "tirflat/codegen/codegen.h"

namespace tirflat {

/// The text of `--manifest`.
std::string printManifest(std::span<const EntryPoint> entryPoints, const CodegenOptions& options);

}  // namespace tirflat
