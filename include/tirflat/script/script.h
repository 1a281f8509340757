#pragma once

// Reading and printing TVMScript. A module is first outlined; each function is then read, and printed, on its own.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tirflat/ir/function.h"

namespace tirflat {

enum class Dialect : uint8_t {
  /// TVM 0.12 to 0.23.
  Classic,
  /// TVM 0.24: `tirx` names, but `x: T.int32 = e` still binds a constant.
  EarlyTirx,
  /// TVM 0.25 and later.
  Tirx,
};

/// Turns the bytes of a file into a source: decodes UTF-16, and drops a byte-order mark, terminal colour codes and a
/// Markdown fence. Line numbers stay those of the file.
Source decodeScript(std::string name, std::string bytes);

/// What stands outside the functions: import aliases, constants, module attributes, the functions' signatures.
struct ModuleEnvironment;

struct FunctionOutline {
  std::string_view name;
  /// From its first decorator to the end of its body.
  SourceLoc begin, end;
};

/// Borrows its source.
struct ModuleOutline {
  const Source* source = nullptr;
  Dialect dialect = Dialect::Classic;
  std::vector<FunctionOutline> functions;
  std::shared_ptr<const ModuleEnvironment> environment;
};

/// Finds the functions without reading their bodies. With no `dialect` it is guessed from the text.
ModuleOutline outlineModule(const Source& source, std::optional<Dialect> dialect, Diagnostics& diagnostics);
/// Safe to call for several functions at once. The result is not verified.
/// With a `host`, the nodes share its arena and ids, so that they can become part of it.
Function parseFunction(const ModuleOutline& module, size_t index, Diagnostics& diagnostics, Function* host = nullptr);

/// The text of a module is its header, then its functions with one empty line between each two.
void printModuleHeader(std::string& out, const ModuleOutline& module, Dialect dialect);
/// Indented as a member of `module`. Refuses what has no meaning in `dialect`. `marksOrigins` is for `takeOrigins`.
void printFunction(std::string& out, const Function& function, const ModuleOutline& module, Dialect dialect,
                   bool marksOrigins = false);

/// An expression as TVMScript, for a message.
std::string describe(Expr e);

}  // namespace tirflat
