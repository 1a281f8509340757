// `tirflat lsp`

#include "driver/session.h"
#include "tirflat/lsp/server.h"

namespace tirflat {

ExitStatus execute(const LspCommand& /*command*/, Session& session) {
  Console& console = session.console;
  const bool wasShutDown =
      lsp::serve([&] { return console.readSome(); }, [&](std::string_view text) { console.write(text); },
                 dialectNamed(session.options.inputDialect));
  return wasShutDown ? kExitDone : kExitFailed;
}

}  // namespace tirflat
