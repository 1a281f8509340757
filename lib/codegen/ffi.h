#pragma once

// Entry points in the ABI of apache-tvm-ffi.

#include "codegen/unit.h"

namespace tirflat::codegen {

/// The definition of `__tvm_ffi_SYMBOL`, which checks its arguments and calls the plain entry point `symbol`.
std::string printFfiEntryPoint(Unit& unit, const Function& function, std::string_view symbol);

/// Adds the headers and the `tf_ffi_` helpers that `code` needs.
void defineFfiHelpers(Prelude& prelude, std::string code);

}  // namespace tirflat::codegen
