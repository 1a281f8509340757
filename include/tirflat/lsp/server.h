#pragma once

// A server of the Language Server Protocol 3.17. docs/editors.md says what it answers.

#include "tirflat/script/script.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::lsp {

/// Serves one client until it says `exit`, or `read` gives nothing. Gives whether it said `shutdown` first.
/// `read` waits for at least one byte. With no `dialect`, that of each text is guessed.
bool serve(FunctionRef<std::string()> read, FunctionRef<void(std::string_view)> write, std::optional<Dialect> dialect);

}  // namespace tirflat::lsp
