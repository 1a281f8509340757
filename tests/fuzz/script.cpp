// The TVMScript reader and printer: whatever is accepted prints as text that reads back the same.

#include "fuzzing.h"
#include "script_mutator.h"

void tirflat::fuzz(std::string_view input) {
  for (const char* dialect : {"", "classic", "tirx"}) {
    const ToolResult printed = compile({.dialect = dialect}, input);
    if (printed.status != kExitDone) return;
    const ToolResult again = compile({}, printed.out);
    require(again.out == printed.out, concat(printed.out, "reads back as\n", again.out, again.err));
  }
}
