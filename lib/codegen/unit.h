#pragma once

#include <deque>
#include <unordered_map>

#include "codegen/names.h"
#include "codegen/prelude.h"

namespace tirflat::codegen {

/// A function of the module, as its callers see it.
struct Routine {
  size_t number = 0;
  /// Null until it is called.
  std::unique_ptr<const Function> function;
  std::string symbol;
  /// False if an earlier function has it.
  bool ownsSymbol = false;
  /// Empty until a kernel calls it.
  std::string deviceSymbol;
  bool calledOnHost = false;
};

/// What the functions of one generated file share.
struct Unit {
  Unit(const CodegenOptions& options, CodeGenerator::Reload reload)
      : options(options), reload(std::move(reload)), prelude(options.language) {}

  bool isCuda() const { return options.language == Language::Cuda; }
  std::string_view languageName() const { return isCuda() ? "CUDA" : "C"; }

  CodegenOptions options;
  CodeGenerator::Reload reload;
  /// Of the function that is being printed.
  Arch arch;
  Prelude prelude;
  Names names;
  std::unordered_map<std::string_view, Routine> routines;
  /// Called from kernels, and not printed yet.
  std::deque<Routine*> pendingDeviceFunctions;
};

}  // namespace tirflat::codegen
