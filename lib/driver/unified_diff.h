#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tirflat {

/// One of ' ', '-' and '+' for each line of the diff that turns `a` into `b`.
std::string editScript(std::span<const std::string_view> a, std::span<const std::string_view> b);

/// The hunks that turn `before` into `after`, as `diff -u` prints them. Empty if they have the same lines.
std::string unifiedDiff(std::string_view before, std::string_view after);

}  // namespace tirflat
