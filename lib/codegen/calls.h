#pragma once

// How each call is printed. `printCall` lists them all, and `calls.cpp` has those that need no file of their own.

#include "codegen/expr_printer.h"

namespace tirflat::codegen {

Code printCall(ExprPrinter& p, const Call& call);
/// A call to the entry point of another function, with `result` as the place for its value, if it has one.
Code callEntryPoint(ExprPrinter& p, const Call& call, std::string_view result);
[[noreturn]] void refuse(ExprPrinter& p, const Call& call);

// tensor_cores.cpp
Code wmma(ExprPrinter& p, const Call& call);
Code printPtx(ExprPrinter& p, const Call& call);

}  // namespace tirflat::codegen
