#include "driver/plan.h"

#include <algorithm>
#include <cctype>

#include "driver/files.h"

namespace tirflat {
namespace {

bool isIdentifierCharacter(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool startsWithDigit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

std::optional<Language> languageOf(const CompileCommand& command) {
  if (command.emit == "cuda" || (command.emit.empty() && command.output.ends_with(".cu"))) return Language::Cuda;
  if (command.emit == "c" || (command.emit.empty() && command.output.ends_with(".c"))) return Language::C;
  return std::nullopt;
}

std::string asIdentifier(std::string_view text) {
  std::string identifier = startsWithDigit(text) ? "_" : "";
  for (const char c : text) identifier += isIdentifierCharacter(c) ? c : '_';
  return identifier;
}

std::string symbolPrefixOf(const CompileCommand& command) {
  if (command.symbolPrefix) {
    const std::string& given = *command.symbolPrefix;
    if (asIdentifier(given) == given) return given;
    throw UsageError{concat("--symbol-prefix: '", given, "' is no C identifier; '", asIdentifier(given), "' is")};
  }
  if (command.input == "-") return "tir";
  const std::string name = command.input.substr(command.input.rfind('/') + 1);
  const size_t dot = name.rfind('.');
  return asIdentifier(dot == 0 ? name : name.substr(0, dot));
}

/// No output may destroy an input, or another output. Only TIR may replace the TIR that it came from.
void checkPaths(const CompileCommand& command, const CommonOptions& common, bool emitsCode) {
  struct Role {
    std::string_view name;
    const std::string& path;
  };
  const Role roles[] = {{"the input", command.input},
                        {"--config", common.config},
                        {"-o", command.output},
                        {"--header", command.header},
                        {"--manifest", command.manifest}};
  for (const Role& output : std::span(roles).subspan(2)) {
    if (output.path.empty() || output.path == "-") continue;
    for (const Role* other = roles; other != &output; ++other) {
      if (other->path.empty() || (other == roles && !emitsCode) || !isSameFile(output.path, other->path)) continue;
      throw UsageError{concat(output.name, " and ", other->name, " name the same file, '", output.path, "'")};
    }
  }
}

void checkUsage(const CompileCommand& command, const CommonOptions& common, bool emitsCode) {
  if (!command.arch.empty() && !Target::named(command.arch)) {
    throw UsageError{concat("--arch: expected a name such as sm_80 or sm_90, found '", command.arch, "'")};
  }
  if (!command.manifest.empty() || !command.header.empty() || command.lineInfo) {
    const std::string_view flag = command.lineInfo           ? "--line-info"
                                  : command.manifest.empty() ? "--header"
                                                             : "--manifest";
    if (!emitsCode) throw UsageError{concat(flag, " needs CUDA or C output: add --emit cuda or --emit c")};
    if (command.splitInputFile) throw UsageError{concat(flag, " cannot go with --split-input-file")};
  }
  if (!command.abi.empty() && !emitsCode) throw UsageError{"--abi needs CUDA or C output: add --emit cuda or --emit c"};
  if (!command.execution.args.empty() && !command.checkPasses) {
    throw UsageError{"--arg is for --check-passes, 'tirflat run' and 'tirflat diff --run'"};
  }
  checkPaths(command, common, emitsCode);
}

Pipeline pipelineOf(const CompileCommand& command, std::optional<Language> language, Session& session) {
  Pipeline pipeline = session.configuration.pipeline;
  if (const std::optional<std::string>& text = command.pipeline) {
    session.reportingIn({"<pipeline>", *text}, kExitUsage, [&] { pipeline = parsePipeline(*text); });
  }
  const Pass* lowering = language ? findPass(language == Language::Cuda ? "lower-for-cuda" : "lower-for-c") : nullptr;
  return completePipeline(pipeline, session.configuration.passOptions, lowering);
}

std::vector<const Pass*> passesToShow(const CompileCommand& command, const Pipeline& pipeline, Session& session) {
  std::vector<const Pass*> shown;
  for (const std::string& name : command.printAfter) {
    if (name == "all") {
      for (const Pass& pass : allPasses()) {
        if (pass.run) shown.push_back(&pass);
      }
      continue;
    }
    session.reportingIn({"<print-after>", name}, kExitUsage, [&] { shown.push_back(&passNamed(name, {0})); });
    const auto runsIt = [&](const PassCall& call) { return mayRun(*call.pass, call.options, *shown.back()); };
    if (std::ranges::none_of(pipeline, runsIt))
      session.reporter.report({Severity::Warning, {}, concat("--print-after: '", name, "' does not run")});
  }
  return shown;
}

}  // namespace

Plan::Plan(const CompileCommand& command, Session& session)
    : command(command), session(session), language(languageOf(command)), symbolPrefix(symbolPrefixOf(command)) {
  checkUsage(command, session.options, language.has_value());
  pipeline = pipelineOf(command, language, session);
  shown = passesToShow(command, pipeline, session);
  specialized = splitAssignments("--specialize", command.specialize);
  if (!command.execution.args.empty()) arguments = readArguments(command.execution.args, session.console);
}

Target Plan::targetFor(const Function& function) const {
  return Target::named(command.arch.empty() ? targetOf(function).arch : command.arch).value_or(Target{});
}

Dialect Plan::dialectFor(const ModuleOutline& module) const {
  return dialectNamed(command.dialect).value_or(module.dialect);
}

}  // namespace tirflat
