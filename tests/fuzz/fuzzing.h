#pragma once

// A target takes any bytes. It may refuse them, but not crash, hang, leak or blame itself.

#include <cstdio>
#include <cstdlib>

#include "programs.h"

namespace tirflat {

/// Each target defines this.
void fuzz(std::string_view input);

inline void require(bool holds, std::string_view evidence) {
  if (holds) return;
  std::fwrite(evidence.data(), 1, evidence.size(), stderr);
  std::abort();
}

inline ToolResult compile(const CompileCommand& command, std::string_view input) {
  Configuration configuration;
  configuration.memories = {{"local.spad", 128, 1 << 16, 128, 4096}};
  ToolResult result = compileText(command, input, configuration);
  require(result.status != kExitFault, result.err);
  return result;
}

/// Shows a refusal as the driver would, since that reads the input too.
inline void report(const Source& source, const InputError& error) {
  MemoryConsole console;
  for (const char* format : {"text", "json"}) {
    const CommonOptions options{.diagnostics = format};
    Reporter(options, console).report(source, error.diagnostic);
  }
  require(error.diagnostic.loc.known(), console.err);
}

}  // namespace tirflat

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is one source file
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  tirflat::fuzz({data, size});
  return 0;
}
