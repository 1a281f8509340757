#pragma once

// The two conventions of a test's input: `# -----` between its parts, and `# expected-error {{text}}`.

#include <vector>

#include "driver/options.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat {

inline constexpr std::string_view kPartSeparator = "# -----";

/// The parts between separator lines. One that holds nothing but comments is left out, unless all do.
std::vector<Source> splitInput(const Source& source);

/// An error for each message that no comment in `source` expects, and for each comment that no message meets.
/// A note need not be expected, nor need a remark without `--remarks`.
std::vector<Diagnostic> unmetExpectations(const Source& source, std::span<const Diagnostic> messages,
                                          const CommonOptions& options);

}  // namespace tirflat
