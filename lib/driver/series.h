#pragma once

// The dumps that one run of a compiler left, as a folder of files or as one log.

#include <optional>
#include <string>
#include <vector>

#include "driver/session.h"

namespace tirflat {

/// A file, or a part of a log.
struct Dump {
  /// A path, or else "after tirx.VectorizeLoop".
  std::string title;
  /// Nothing for a file that has not been read yet.
  std::optional<Source> source;
  bool isLogged = source.has_value();
};

/// The scripts in `folder`, in natural order: "9_a.py" comes before "10_b.py". Nothing if it is no folder.
std::optional<std::vector<Dump>> listDumps(const std::string& folder);

/// Another of the files whose name starts with "N_" as `path`'s does, as when two builds fill one folder.
const Dump* findSameNumber(std::span<const Dump> files, const std::string& path);

/// The dumps under the headings that TVM's PrintAfterAll and PrintBeforeAll write. None if there is no such heading.
std::vector<Dump> splitLog(const Source& log);

/// After the packed API, a compiler works on the host's functions and on the kernels in turn. If `dump`, which has
/// these `functions`, is such a half of `whole`, this appends the other half to it. Gives whether it did.
bool addOtherHalf(Source& dump, std::span<const FunctionOutline> functions, const LoadedModule& whole);

}  // namespace tirflat
