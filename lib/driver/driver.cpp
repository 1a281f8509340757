#include "tirflat/driver/driver.h"

#include <csignal>
#include <new>

#include "driver/fault.h"
#include "driver/files.h"
#include "driver/progress_line.h"
#include "driver/session.h"
#include "driver/threads.h"

namespace tirflat {
namespace {

ExitStatus execute(const ShowText& shown, Session& session) {
  session.console.write(shown.text);
  return kExitDone;
}

Diagnostic error(std::string message) { return {Severity::Error, {}, std::move(message)}; }

/// Reports the exception that is being handled.
ExitStatus reportException(Reporter& reporter) {
  try {
    throw;
  } catch (const Stop& stop) {
    return stop.status;
  } catch (const UsageError& usage) {
    reporter.report(error(usage.message).note({}, "--help shows the options"));
    return kExitUsage;
  } catch (const InputError& refusal) {
    reporter.report(refusal.diagnostic);
    return kExitFailed;
  } catch (const std::bad_alloc&) {
    reporter.report(error("out of memory").note({}, "raise the limit on memory, or use -j 1 or --function"));
    return kExitFailed;
  } catch (const std::exception& fault) {
    reporter.report(error(concat("internal fault: ", fault.what())));
    return kExitFault;
  }
}

}  // namespace

int runCommandLine(std::span<const std::string> args, Console& console) {
  CommandLine line;
  Reporter reporter(line.common, console);
  ExitStatus status = kExitDone;
  try {
    line = parseCommandLine(args);
    runOnLargeStack([&] {
      Session session(args, line.common, console, reporter);
      status = std::visit([&](const auto& command) { return execute(command, session); }, line.command);
    });
  } catch (...) {
    status = reportException(reporter);
  }
  if (status == kExitFault) {
    reporter.report({Severity::Note, {}, "this is a bug in tirflat; to reproduce it: " + shellCommand(args)});
  }
  return status;
}

int runProcess(std::span<const std::string> args) {
  reportCrashes(args);
  // A limit on the size of files then fails a write, as a full disk does, and the temporary file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  ProgressLine::showOnTerminal();
  SystemConsole console;
  return runCommandLine(args, console);
}

}  // namespace tirflat
