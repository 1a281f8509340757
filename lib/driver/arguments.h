#pragma once

// The NAME=VALUE of `--arg` and `--save`. A mistake in one is a `UsageError`.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tirflat {

struct Assignment {
  std::string_view name;
  std::string_view value;
};

/// The result points into `texts`.
std::vector<Assignment> splitAssignments(std::string_view flag, std::span<const std::string> texts);
void requireKnownNames(std::string_view flag, std::span<const Assignment> assignments,
                       std::span<const std::string_view> known);

}  // namespace tirflat
