#pragma once

#include <deque>
#include <unordered_map>

#include "codegen/names.h"
#include "codegen/prelude.h"

namespace tirflat::codegen {

/// A function of the module, as its callers see it.
struct Routine {
  const Function* function = nullptr;
  std::string symbol;
  /// Empty until a kernel calls it.
  std::string deviceSymbol;
  bool calledOnHost = false;
};

/// What the functions of one generated file share.
struct Unit {
  explicit Unit(const CodegenOptions& options) : options(options), prelude(options.language) {}

  bool isCuda() const { return options.language == Language::Cuda; }
  std::string_view languageName() const { return isCuda() ? "CUDA" : "C"; }

  const CodegenOptions& options;
  Prelude prelude;
  Names names;
  std::unordered_map<std::string_view, Routine> routines;
  /// Called from kernels, and not printed yet.
  std::deque<Routine*> pendingDeviceFunctions;
};

}  // namespace tirflat::codegen
