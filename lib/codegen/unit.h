#pragma once

#include <deque>
#include <map>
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
  /// The symbols of its copies.
  std::map<CallNeeds, std::string> copies;
  bool calledOnHost = false;
  bool isInlined = false;
  /// Known once it has been asked.
  std::optional<bool> needsDevice;
};

/// A `static` copy of a function, for calls that cannot use its entry point.
struct Copy {
  size_t number;
  CallNeeds needs;
  std::string symbol;
};

/// What the functions of one generated file share.
struct Unit {
  Unit(const CodegenOptions& options, CodeGenerator::Reload reload)
      : options(options), reload(std::move(reload)), prelude(options.language) {}

  bool isCuda() const { return options.language == Language::Cuda; }
  std::string_view languageName() const { return isCuda() ? "CUDA" : "C"; }
  /// For a `Writer`.
  SourceLoc originOf(SourceLoc loc) const { return options.marksOrigins ? loc : SourceLoc(); }
  /// The function that `call` names, loaded.
  Routine& calleeOf(const Call& call) {
    const auto found = routines.find(call.name);
    if (found == routines.end()) fail(call.loc, "'", call.name, "' is not among the functions that are being compiled");
    Routine& routine = found->second;
    if (!routine.function) routine.function = std::make_unique<const Function>(reload(routine.number, {}));
    return routine;
  }

  CodegenOptions options;
  CodeGenerator::Reload reload;
  Prelude prelude;
  Names names;
  std::unordered_map<std::string_view, Routine> routines;
  /// Called, and not printed yet.
  std::deque<Copy> pendingCopies;
};

}  // namespace tirflat::codegen
