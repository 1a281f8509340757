#pragma once

// The dumps that one run of a compiler left, as a folder of files or as one log.

#include <optional>
#include <string>
#include <vector>

#include "tirflat/support/diagnostic.h"

namespace tirflat {

/// The paths of the scripts in `folder`, in natural order: "9_a.py" comes before "10_b.py". Nothing if it is no folder.
std::optional<std::vector<std::string>> listDumps(const std::string& folder);

struct LoggedDump {
  /// "after tirx.VectorizeLoop"
  std::string title;
  Source source;
};

/// The dumps under the headings that TVM's PrintAfterAll and PrintBeforeAll write. None if there is no such heading.
std::vector<LoggedDump> splitLog(const Source& log);

}  // namespace tirflat
