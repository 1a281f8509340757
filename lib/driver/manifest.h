#pragma once

#include "tirflat/codegen/codegen.h"

namespace tirflat {

/// The text of `--manifest`.
std::string printManifest(const GeneratedCode& code, Language language);

}  // namespace tirflat
