#pragma once

#include <string>
#include <string_view>

namespace tirflat {

/// The hunks that turn `before` into `after`, as `diff -u` prints them. Empty if they have the same lines.
std::string unifiedDiff(std::string_view before, std::string_view after);

}  // namespace tirflat
