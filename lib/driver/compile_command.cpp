#include "driver/files.h"
#include "driver/module_compiler.h"
#include "driver/test_input.h"

namespace tirflat {
namespace {

std::vector<Source> readParts(const CompileCommand& command, Session& session) {
  if (session.args.empty() && session.console.inputIsTerminal()) {
    throw UsageError{"no input: name a file, as in 'tirflat in.tir -o out.cu', or give '-' to type one"};
  }
  Source source = session.readSource(command.input);
  if (command.splitInputFile) return splitInput(source);
  std::vector<Source> parts;
  parts.push_back(std::move(source));
  return parts;
}

void report(const Source& part, const CompiledModule& compiled, const CompileCommand& command, Session& session) {
  if (!compiled.trace.empty()) session.console.writeError(compiled.trace);
  const Outcome& outcome = compiled.outcome;
  if (command.verifyDiagnostics && !outcome.faulted) {
    session.reporter.report(part, unmetExpectations(part, outcome.messages, session.options));
  } else {
    session.reporter.report(part, outcome.messages);
  }
}

void addLineDirectives(std::string& code, const Source& source, std::string_view output) {
  LineFinder lines(source);
  code = withLineDirectives(std::move(code), output == "-" ? "<stdout>" : output, source.name,
                            [&](SourceLoc loc) { return lines.find(loc).line; });
}

}  // namespace

ExitStatus execute(const CompileCommand& command, Session& session) {
  const Plan plan(command, session);
  const std::vector<Source> parts = readParts(command, session);
  Timing timing(command.timing);
  std::vector<OutputFile> files = {{command.output}};
  bool faulted = false;
  bool isPartial = false;
  for (const Source& part : parts) {
    const int errorsBefore = session.reporter.errorCount();
    CompiledModule compiled = compileModule(part, plan, timing);
    report(part, compiled, command, session);
    faulted = faulted || compiled.outcome.faulted;
    if (&part != &parts.front()) files[0].pieces.push_back(concat(kPartSeparator, "\n"));
    isPartial = isPartial || compiled.isPartial;
    if (!compiled.isPartial && (compiled.outcome.failed || session.reporter.errorCount() > errorsBefore)) continue;
    if (command.lineInfo) addLineDirectives(compiled.output.back(), part, command.output);
    for (std::string& piece : compiled.output) files[0].pieces.push_back(std::move(piece));
    if (!command.header.empty()) files.push_back({command.header, {std::move(compiled.header)}});
    if (!command.manifest.empty()) files.push_back({command.manifest, {std::move(compiled.manifest)}});
  }
  if (command.timing) session.console.writeError(timing.print());

  // The good parts of a split input are still shown, but a file is replaced by a part only on request.
  const bool failed = session.reporter.errorCount() > 0;
  if (!failed || isPartial || (command.splitInputFile && command.output == "-")) {
    for (const OutputFile& file : files) session.log("writing ", file.path == "-" ? "<stdout>" : file.path);
    writeFiles(files, session.console);
  }
  return faulted ? kExitFault : failed ? kExitFailed : kExitDone;
}

}  // namespace tirflat
