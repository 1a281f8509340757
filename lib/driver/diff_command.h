#pragma once

#include "driver/series.h"

namespace tirflat {

using VerdictSink = FunctionRef<void(std::string_view title, const std::string& verdict)>;

/// Compares each dump with the one before it, as `tirflat diff` does, and tells the verdict on each in its turn.
ExitStatus compareDumps(std::vector<Dump> dumps, const DiffCommand& command, Session& session, VerdictSink tell);

}  // namespace tirflat
