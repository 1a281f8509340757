#pragma once

// Raising says in plain TIR what the dumps of other compilers say in their own words, so that the interpreter, the
// passes and the back ends have one language to know. docs/dumps.md lists those words.

#include <unordered_set>

#include "tirflat/ir/function.h"
#include "tirflat/script/script.h"

namespace tirflat {

/// Raises a verified function of `module`. A call that it does not know stays as it is, for whoever runs it to refuse.
/// Anything else that it cannot give a meaning is an `InputError`. `dumpName` is that of the file, or of the pass.
void raiseFunction(Function& function, const ModuleOutline& module, std::string_view dumpName);

/// The interpreter sees only the memory behind an argument, but a function in the packed API also checks its shape and
/// strides. If `second` was one before it was raised, says why it would reject the arguments of `first`.
std::optional<std::string> findRejectedArgument(const Function& first, const Function& second);

/// Whether the function is the device's half of another, so that only its launches give it a meaning.
bool isKernelFunction(const Function& function);

/// The kernels among `functions` that are called or launched there. Ask before they are raised.
std::unordered_set<std::string_view> launchedKernels(std::span<const Function> functions);

/// Whether `dumpName` names a pass of TileLang that has lowered the tiles, but not yet guarded their accesses.
/// The text of such a dump looks just like one that has lost its guards.
bool precedesGuards(std::string_view dumpName);

}  // namespace tirflat
