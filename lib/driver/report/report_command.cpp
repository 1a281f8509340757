// `tirflat report`

#include <algorithm>
#include <utility>

#include "driver/diff_command.h"
#include "driver/files.h"
#include "driver/json.h"
#include "driver/module_compiler.h"
#include "driver/profile.h"
#include "driver/report/recorder.h"
#include "tirflat/support/override.h"

namespace tirflat {
namespace {

ExitStatus addProfile(const Plan& plan, const ExecutionOptions& execution, Report& report, Session& session) {
  const Source& source = *report.source;
  const ModuleProfile profile = profileModule(source, plan, execution);
  report.profile = printProfile(source, profile.kernels);
  LineFinder lines(source);
  for (const Diagnostic& message : profile.outcome.messages) {
    std::string json = printJsonMessage(source, lines, message);
    // The profiler has lowered the functions again.
    if (message.severity != Severity::Remark && std::ranges::count(report.messages, json) == 0)
      report.profileMessages.push_back(std::move(json));
  }
  if (profile.outcome.faulted) {
    session.reporter.report(source, profile.outcome.messages);
    return kExitFault;
  }
  const auto error = std::ranges::find(profile.outcome.messages, Severity::Error, &Diagnostic::severity);
  if (error != profile.outcome.messages.end()) {
    // The page has a place of its own for these.
    const Override quiet(session.reporter.transcript, nullptr);
    session.reporter.report(source, {Severity::Warning, error->loc, "the profile is incomplete: " + error->message});
  }
  return kExitDone;
}

ExitStatus addPasses(const Plan& plan, const ExecutionOptions& execution, Report& report, Session& session) {
  Recorder recorder(*report.source, report.histories);
  Timing timing(false);
  CompiledModule compiled = compileModule(*report.source, plan, timing, &recorder);
  session.reporter.report(*report.source, compiled.outcome.messages);
  if (compiled.outcome.failed) return compiled.outcome.faulted ? kExitFault : kExitFailed;
  if (plan.language) {
    report.language = plan.language == Language::Cuda ? "CUDA" : "C";
    report.code = std::move(compiled.output.back());
    report.codeOrigins = recorder.takeSourceLines(report.code);
  }
  const ExitStatus status = plan.language == Language::Cuda ? addProfile(plan, execution, report, session) : kExitDone;
  return status == kExitDone && session.reporter.errorCount() > 0 ? kExitFailed : status;
}

ExitStatus addDumps(std::vector<Dump> dumps, const ReportCommand& command, Report& report, Session& session) {
  const CompileCommand& compile = command.compile;
  if (compile.pipeline || !compile.specialize.empty())
    throw UsageError{concat(compile.pipeline ? "-p" : "--specialize", " is for one program, and not for dumps")};
  if (dumps.empty()) throw UsageError{concat("'", compile.input, "' holds no dump")};
  std::vector<Source> sources;
  for (Dump& dump : dumps) {
    try {
      if (!dump.source) dump.source = session.readSource(dump.title);
      sources.push_back(*dump.source);
    } catch (const InputError&) {
      sources.emplace_back();  // the comparison will say why
    }
  }
  History& history = report.histories.emplace_back();
  const DiffCommand diff{.inputs = {compile.input}, .byRunning = true, .execution = command.execution};
  const auto add = [&](std::string_view title, const std::string& verdict) {
    Source& source = sources[history.steps.size()];
    history.add({.name = std::string(title.substr(title.rfind('/') + 1)),
                 .verdict = verdict,
                 .messages = std::exchange(report.messages, {}),
                 .firstLine = source.firstLine},
                std::move(source.text));
  };
  return compareDumps(std::move(dumps), diff, session, add);
}

}  // namespace

ExitStatus execute(const ReportCommand& command, Session& session) {
  const std::string& input = command.compile.input;
  const std::string& output = command.compile.output;
  if (isSameFile(input, output)) throw UsageError{concat("-o and the input name the same file, '", output, "'")};
  const Plan plan(command.compile, session);
  checkWritable(output);

  std::optional<Source> source;
  std::optional<std::vector<Dump>> dumps = listDumps(input);
  if (!dumps) source = session.readSource(input);
  if (std::vector<Dump> logged = source ? splitLog(*source) : std::vector<Dump>(); !logged.empty())
    dumps = std::move(logged);

  Report report{.title = source ? source->name : input, .source = dumps ? nullptr : &*source};
  const Override listening(session.reporter.transcript, &report.messages);
  const ExitStatus status = dumps ? addDumps(std::move(*dumps), command, report, session)
                                  : addPasses(plan, command.execution, report, session);
  const OutputFile page{output, {printPage(report)}};
  writeFiles({&page, 1}, session.console);
  return status;
}

}  // namespace tirflat
