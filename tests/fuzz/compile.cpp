// Every pass and back end, on input that the reader accepts.

#include "fuzzing.h"
#include "script_mutator.h"

void tirflat::fuzz(std::string_view input) {
  if (compile({}, input).status != kExitDone) return;
  for (const char* language : {"cuda", "c"}) compile({.emit = language, .verifyEach = true}, input);

  // A user may also run any pass alone, on input that it does not expect. One for each input keeps the target quick.
  const std::span<const Pass> passes = allPasses();
  compile({.pipeline = std::string(passes[input.size() % passes.size()].name), .verifyEach = true}, input);

  const ToolResult flat = compile({.pipeline = "flatten,lower,simplify", .verifyEach = true}, input);
  if (flat.status != kExitDone) return;
  const ToolResult again = compile({}, flat.out);
  require(again.status == kExitDone, concat(flat.out, "is not read back:\n", again.err));
}
