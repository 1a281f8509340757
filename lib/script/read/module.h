#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "script/read/value.h"
#include "tirflat/script/script.h"

namespace tirflat {

struct ModuleEnvironment {
  /// What each name outside the functions stands for, in the order of its definitions: an import, a constant, a size.
  std::unordered_map<std::string_view, std::vector<script::Value>> globals;
  /// The functions, by name.
  std::unordered_map<std::string_view, DType> returnTypes;
  /// Empty if the functions stand in no class.
  std::string_view className;
  /// `I.module_attrs(...)` and the like.
  std::vector<const Datum*> moduleCalls;
  /// The statement that defines `metadata`, as written.
  std::string_view metadata;
  bool hasMutableScalars = false;
  /// The text is no TVMScript, but what TVM 0.7 to 0.11 printed.
  bool isPrimfn = false;
  /// Where the JSON after `#[metadata]` starts in such a text.
  SourceLoc primfnMetadata;
  /// Owns the nodes of all of the above.
  Function owner;
};

namespace script {

/// From the best evidence in the text. `Classic` if there is none.
Dialect guessDialect(std::string_view text);

/// Whether `x = e` assigns to `x`, and does not define a new constant.
bool hasMutableScalars(std::string_view text, Dialect dialect);

/// Adds the likely cause to an error that arose where the text ends, or in text that is not TVMScript at all.
void explainUnreadable(const Source& source, Diagnostic& error);

}  // namespace script
}  // namespace tirflat
