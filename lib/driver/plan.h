#pragma once

#include "driver/session.h"
#include "tirflat/codegen/codegen.h"
#include "tirflat/interp/compare.h"

namespace tirflat {

/// A compile command with every default filled in and every name looked up. It is the same for each function.
struct Plan {
  /// Refuses wrong usage before any input is read.
  Plan(const CompileCommand& command, Session& session);

  /// `--arch`, else the function's own target, else the default.
  Target targetFor(const Function& function) const;
  Dialect dialectFor(const ModuleOutline& module) const;

  const CompileCommand& command;
  const Session& session;
  /// Nothing for TIR output.
  std::optional<Language> language;
  std::string symbolPrefix;
  Pipeline pipeline;
  /// For `--print-after`.
  std::vector<const Pass*> shown;
  std::vector<Assignment> specialized;
  /// For `--check-passes`.
  std::vector<Argument> arguments;
};

}  // namespace tirflat
