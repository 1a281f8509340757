#pragma once

#include "tirflat/script/script.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// Whether this text still shows the fault. `edit` says what was changed last, as in "statements".
using InterestingnessTest = FunctionRef<bool(const std::string& text, std::string_view edit)>;

/// Shrinks `source`, which is valid and passes `test`, until no single edit gives a smaller program that passes.
/// The test sees only texts that read and verify, each once and each smaller than the last one that it passed.
std::string reduce(const Source& source, std::optional<Dialect> dialect, InterestingnessTest test);

/// The lines of a script that are neither blank nor comments.
size_t countLines(std::string_view text);

}  // namespace tirflat
