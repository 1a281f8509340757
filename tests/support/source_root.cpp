// The only file whose object code depends on where the project lies.

#include "tool.h"

namespace tirflat {

std::string sourcePath(std::string_view relative) { return std::string(TIRFLAT_SOURCE_ROOT "/").append(relative); }

}  // namespace tirflat
