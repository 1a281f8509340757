#include <CLI/CLI.hpp>

#include "driver/completion.h"
#include "driver/options.h"
#include "driver/pipeline.h"
#include "tirflat/support/text.h"

namespace tirflat {
namespace {

constexpr const char* kCompileFooter = R"(
Commands:
  tirflat run INPUT           Interpret a function on .npy files
  tirflat diff FIRST SECOND   Compare programs by their form, or by what they compute
  tirflat profile INPUT       Count sectors and bank conflicts for each line, with no GPU
  tirflat report INPUT        Write a page that shows the passes, the code and the profile
  tirflat reduce INPUT        Shrink a program while a test still holds
  tirflat tune INPUT          Time a matmul's tilings on the GPU, and keep the best
  tirflat lsp                 Give an editor messages, hovers, definitions and an outline

Examples:
  tirflat gemm.tir -o gemm.cu                    Compile to CUDA
  tirflat in.tir -p flatten,lower -o out.tir     Run two passes
  tirflat in.tir -p 'wmma{required=true}'        Give a pass an option
  tirflat in.tir -o out.c --print-changed        Watch each pass work

Exit status: 0 done, 1 input refused or check failed, 2 wrong usage, 3 could not decide, 70 fault in tirflat)";

constexpr const char* kRunFooter = R"(
Examples:
  tirflat run gemm.tir --arg A=a.npy --arg B=b.npy --save C=c.npy
  tirflat run scale.tir --arg X=x.npy --arg alpha=0.5 --check-races)";

constexpr const char* kDiffFooter = R"(
Examples:
  tirflat diff before.tir after.tir              Are they the same but for names?
  tirflat diff --run before.tir after.tir        Do they compute the same?
  tirflat diff --run dumps/                      Which dump is the first to differ?)";

constexpr const char* kProfileFooter = R"(
Examples:
  tirflat profile transpose.tir
  tirflat profile gemm.tir --arch sm_90a --arg m=4096 --json)";

constexpr const char* kReportFooter = R"(
Examples:
  tirflat report gemm.tir -o gemm.html           What did each pass do?
  tirflat report dumps/ -o dumps.html            Another compiler's dumps, with a verdict on each)";

constexpr const char* kReduceFooter = R"(
Examples:
  tirflat reduce big.tir --test ./fails.sh -o small.tir
  tirflat reduce big.tir --test 'tirflat run' --match 'is out of bounds')";

constexpr const char* kTuneFooter = R"(
Examples:
  tirflat tune gemm.tir --arch sm_90a -o tiles.json
  tirflat gemm.tir --arch sm_90a --config tiles.json -o gemm.cu)";

/// The help has a line for each command, which starts with `tirflat`.
std::vector<Completable> listCommands() {
  constexpr std::string_view kStart = "  tirflat ";
  const std::string_view footer = kCompileFooter;
  std::vector<Completable> commands;
  for (std::string_view line : splitAt(footer.substr(0, footer.find("\n\n")), '\n')) {
    if (!line.starts_with(kStart)) continue;
    line.remove_prefix(kStart.size());
    commands.push_back(
        {std::string(line.substr(0, line.find(' '))), "", std::string(line.substr(line.rfind("  ") + 2))});
  }
  return commands;
}

/// Declares options under the heading last given to `group`. Building one is a visible part of a short run,
/// so one that the arguments cannot name is only listed.
class Parser {
 public:
  Parser(const char* name, const char* summary, const char* footer, std::span<const std::string> args)
      : app_(summary, name), args_(args) {
    app_.footer(footer)->allow_extras();
    app_.set_help_flag("-h,--help", "Show this help");
    app_.get_formatter()->column_width(34);
  }

  void group(const char* heading) { app_.option_defaults()->group(heading); }
  void flag(const char* name, bool& target, const char* help) {
    if (isNeeded(name)) app_.add_flag(name, target, help);
  }

  /// These give null for an option that is not built.
  template <class Target>
  CLI::Option* text(const char* name, const char* shape, Target& target, const char* help) {
    const auto store = [&target](const CLI::results_t& values) {
      target = values.back();
      return true;
    };
    return isNeeded(name) ? app_.add_option(name, store, help)->type_name(shape)->take_last() : nullptr;
  }

  CLI::Option* texts(const char* name, const char* shape, std::vector<std::string>& target, const char* help) {
    const auto store = [&target](const CLI::results_t& values) {
      target = values;
      return true;
    };
    return isNeeded(name) ? app_.add_option(name, store, help)->type_name(shape)->take_all() : nullptr;
  }

  /// `words` are separated by `|`.
  void choice(const char* name, const char* words, std::string& target, const char* help) {
    CLI::Option* option = text(name, words, target, help);
    if (!option) return;
    option->check([words](const std::string& value) {
      const std::vector<std::string> all = CLI::detail::split(words, '|');
      if (std::find(all.begin(), all.end(), value) != all.end()) return std::string();
      return concat("expected ", listInProse(all, "or"), ", found '", value, "'");
    });
  }

  template <class Target>
  CLI::Option* number(const char* name, int64_t least, int64_t most, Target& target, const char* help) {
    const auto store = [=, &target](const CLI::results_t& values) {
      int64_t value = 0;
      if (!CLI::detail::lexical_cast(values.back(), value) || value < least || value > most) {
        throw UsageError{
            concat(name, ": expected a number from ", least, " to ", most, ", found '", values.back(), "'")};
      }
      target = value;
      return true;
    };
    return isNeeded(name) ? app_.add_option(name, store, help)->type_name("N")->take_last() : nullptr;
  }

  /// Gives false if help was asked for, by a user or by a shell.
  bool parse() {
    if (isCompleting()) return false;
    try {
      app_.parse(std::vector<std::string>(args_.rbegin(), args_.rend()));
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ParseError& error) {
      throw UsageError{error.what()};
    }
    for (const std::string& extra : app_.remaining()) {
      if (extra != "--") refuse(extra);
    }
    return true;
  }

  std::string help() const { return isCompleting() ? completions() : app_.help(); }

 private:
  /// A shell ends the line with `--complete` and the word at its cursor.
  bool isCompleting() const { return args_.size() >= 2 && args_[args_.size() - 2] == "--complete"; }

  std::string completions() const {
    const std::string_view previous = args_.size() > 2 ? std::string_view(args_[args_.size() - 3]) : "";
    std::vector<Completable> known;
    if (args_.size() == 2 && app_.get_name() == "tirflat") known = listCommands();
    for (const CLI::Option* option : app_.get_options()) {
      const std::string shape = option->get_expected() == 0 ? "" : option->get_type_name();
      for (const std::string& name : option->get_snames())
        known.push_back({"-" + name, shape, option->get_description()});
      for (const std::string& name : option->get_lnames())
        known.push_back({"--" + name, shape, option->get_description()});
    }
    return complete(known, previous, args_.back());
  }

  /// `name` is "INPUT", "--long" or "-s,--long". Short flags may be run together, and -h needs every option.
  bool isNeeded(std::string_view name) {
    if (name[0] != '-' || isCompleting()) return true;
    const std::string_view longName = name.substr(name.find("--"));
    longNames_.push_back(longName);
    const char letters[] = {'h', name[1] == '-' ? 'h' : name[1], '\0'};
    return std::ranges::any_of(args_, [&](const std::string& arg) {
      if (arg.starts_with("--")) return arg.starts_with(longName) || arg.starts_with("--help");
      return arg.starts_with('-') && arg.find_first_of(letters) != std::string::npos;
    });
  }

  [[noreturn]] void refuse(const std::string& extra) const {
    if (extra.size() < 2 || extra[0] != '-') {
      const std::string_view count = app_.get_option_no_throw("INPUT") ? "one" : "no";
      throw UsageError{concat("unexpected argument '", extra, "': ", app_.get_name(), " takes ", count, " input")};
    }
    const std::string name = extra.substr(0, extra.find('='));
    throw UsageError{concat("unknown option '", name, "'", didYouMean(name, longNames_))};
  }

  CLI::App app_;
  std::span<const std::string> args_;
  std::vector<std::string_view> longNames_ = {"--help"};
};

void addInputOptions(Parser& parser, CommonOptions& options, const char* functionHelp) {
  parser.text("--config", "FILE.json", options.config, "Tagged memories, a pipeline and pass options");
  parser.text("--function", "NAME", options.function, functionHelp);
  parser.choice("--input-dialect", "classic|tirx", options.inputDialect, "Override the guess at the input's dialect");
}

void addMessageOptions(Parser& parser, CommonOptions& options) {
  parser.group("Messages");
  parser.flag("--Werror", options.warningsAreErrors, "Fail on a warning");
  parser.choice("--diagnostics", "text|json", options.diagnostics, "With json, one object a line");
  parser.choice("--color", "auto|always|never", options.color, "auto: on a terminal, unless NO_COLOR is set");
  parser.flag("-v,--verbose", options.verbose, "Log each step");
}

void addLimits(Parser& parser, ExecutionOptions& options) {
  parser.number("--max-steps", 1, INT64_MAX, options.run.maxSteps, "Stop after this many statements");
  if (CLI::Option* bytes = parser.number("--max-memory", 1, INT64_MAX, options.run.maxMemoryBytes,
                                         "Stop past this much memory, such as 4GB")) {
    bytes->transform(CLI::AsSizeValue(false).description(""))->type_name("BYTES");
  }
}

void addExecutionOptions(Parser& parser, ExecutionOptions& options) {
  parser.texts("--arg", "NAME=VALUE", options.args, "A number for a scalar or size, a .npy file for a buffer");
  parser.flag("--check-races", options.run.checkRaces, "Trap when threads, blocks or parallel iterations race");
  parser.flag("--allow-unset", options.run.allowUnset, "Read unset memory as zero");
  addLimits(parser, options);
}

void addSeed(Parser& parser, ExecutionOptions& options) {
  parser.number("--seed", 0, INT64_MAX, options.seed, "Choose other seeded inputs");
}

void addPipeline(Parser& parser, CompileCommand& command) {
  CLI::Option* passes = parser.text("-p,--pipeline", "PASSES", command.pipeline, "name,name{key=value key=value},...");
  if (passes) passes->join(',');
}

void addOutputOptions(Parser& parser, CompileCommand& command) {
  parser.group("Output");
  parser.text("-o,--output", "FILE", command.output, "Default: standard output");
  parser.choice("--emit", "tir|cuda|c", command.emit, "Default: from the output's extension, else tir");
  parser.choice("--dialect", "classic|tirx", command.dialect, "Default: the input's");
  parser.text("--arch", "sm_NN", command.arch, "Default: the function's CUDA target, else sm_80");
  parser.text("--header", "FILE.h", command.header, "Declare the entry points");
  parser.text("--manifest", "FILE.json", command.manifest, "Describe the entry points");
  parser.text("--symbol-prefix", "PREFIX", command.symbolPrefix, "Default: the input's stem");
  parser.choice("--abi", "tvm-ffi", command.abi, "Add entry points that take DLPack tensors");
  parser.flag("--fast-math", command.fastMath, "Use the GPU's approximate exponential");
  parser.flag("--line-info", command.lineInfo, "Point debuggers and profilers at the input's lines, with #line");
}

CommandLine parseCompile(std::span<const std::string> args) {
  CommonOptions common;
  CompileCommand command;
  bool version = false;
  bool listPasses = false;
  Parser parser("tirflat", "Transforms TVM's TensorIR, and compiles it to CUDA or C.", kCompileFooter, args);
  parser.text("INPUT", "", command.input, "TVMScript. Default: standard input");
  parser.flag("--version", version, "Show the version");
  parser.flag("--list-passes", listPasses, "Show the passes and their options");
  addPipeline(parser, command);
  addInputOptions(parser, common, "Keep the functions that match, as in 'fused_*', and their callees");
  parser.texts("--specialize", "NAME=VALUE", command.specialize, "Fix a scalar, size, stride or offset");
  parser.flag("--keep-going", command.keepGoing, "Report each refused function, and write the others");
  parser.number("-j,--jobs", 1, 1024, command.jobs, "Threads over a module's functions. Default: one a core");
  addOutputOptions(parser, command);

  parser.group("Watching passes");
  if (CLI::Option* names = parser.texts("--print-after", "NAME|all", command.printAfter, "Show the IR after a pass")) {
    names->delimiter(',');
  }
  parser.flag("--print-changed", command.printChanged, "Show a diff for each pass that changed the IR");
  parser.flag("--remarks", common.remarks, "Say what was rewritten and why");
  parser.flag("--timing", command.timing, "Show the time for each pass");

  parser.group("Testing");
  parser.flag("--verify-each", command.verifyEach, "Run the verifier after each pass");
  parser.flag("--split-input-file", command.splitInputFile, "Treat parts between '# -----' lines as separate inputs");
  parser.flag("--verify-diagnostics", command.verifyDiagnostics, "Match messages to '# expected-error {{text}}'");
  parser.flag("--check-passes", command.checkPasses, "Name the first pass that changes a result");

  parser.group("With --check-passes");
  addExecutionOptions(parser, command.execution);
  addSeed(parser, command.execution);
  addMessageOptions(parser, common);

  if (!parser.parse()) return {common, ShowText{parser.help()}};
  if (version) return {common, ShowText{"tirflat " TIRFLAT_VERSION "\n"}};
  if (listPasses) return {common, ShowText{describePasses()}};
  return {common, command};
}

CommandLine parseRun(std::span<const std::string> args) {
  CommonOptions common;
  RunCommand command;
  Parser parser("tirflat run", "Interprets a function, at any stage of lowering.", kRunFooter, args);
  parser.text("INPUT", "", command.input, "TVMScript. Default: standard input");
  addInputOptions(parser, common, "Run this function");
  addExecutionOptions(parser, command.execution);
  parser.texts("--save", "NAME=FILE.npy", command.saves, "Write a buffer after the run");
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  return {common, command};
}

CommandLine parseDiff(std::span<const std::string> args) {
  CommonOptions common;
  DiffCommand command;
  Parser parser("tirflat diff", "Compares two or more programs, and names the first that differs.", kDiffFooter, args);
  parser.texts("INPUTS", "", command.inputs, "TVMScript, in the order of a pipeline")->expected(-1)->allow_extra_args();
  parser.flag("--run", command.byRunning, "Compare results on seeded inputs, not forms");
  parser.flag("--prove", command.byProof, "Prove the results equal over the real numbers");
  addInputOptions(parser, common, "Compare only the functions that match");
  addExecutionOptions(parser, command.execution);
  addSeed(parser, command.execution);
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  if (command.inputs.empty()) throw UsageError{"tirflat diff needs at least two inputs, or a folder or a log of dumps"};
  if (command.byRunning && command.byProof) throw UsageError{"--run and --prove exclude each other"};
  command.byRunning |= command.byProof;
  return {common, command};
}

CommandLine parseProfile(std::span<const std::string> args) {
  CommonOptions common;
  ProfileCommand command;
  Parser parser("tirflat profile", "Counts what each load and store of the kernels costs, with no GPU.", kProfileFooter,
                args);
  parser.text("INPUT", "", command.compile.input, "TVMScript. Default: standard input");
  parser.text("-p,--pipeline", "PASSES", command.compile.pipeline, "Passes to run before the rest of the lowering");
  addInputOptions(parser, common, "Profile the functions that match");
  parser.text("--arch", "sm_NN", command.compile.arch, "Default: the function's CUDA target, else sm_80");
  parser.texts("--specialize", "NAME=VALUE", command.compile.specialize, "Fix a scalar, size, stride or offset");
  parser.texts("--arg", "NAME=VALUE", command.execution.args,
               "A number for a scalar or size, a .npy file for a buffer");
  addLimits(parser, command.execution);
  parser.flag("--json", command.json, "Print JSON in place of a table");
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  return {common, command};
}

CommandLine parseReport(std::span<const std::string> args) {
  CommonOptions common;
  ReportCommand command;
  CompileCommand& compile = command.compile;
  Parser parser("tirflat report", "Writes one page that shows what the compiler did.", kReportFooter, args);
  parser.text("INPUT", "", compile.input, "TVMScript, or a folder or log of dumps. Default: standard input");
  parser.text("-o,--output", "FILE.html", compile.output, "Default: standard output");
  addPipeline(parser, compile);
  parser.choice("--emit", "tir|cuda|c", compile.emit, "Default: cuda");
  parser.text("--arch", "sm_NN", compile.arch, "Default: the function's CUDA target, else sm_80");
  addInputOptions(parser, common, "Show the functions that match, and their callees");
  parser.texts("--specialize", "NAME=VALUE", compile.specialize, "Fix a scalar, size, stride or offset");
  parser.group("For the profile, or the verdicts on dumps");
  addExecutionOptions(parser, command.execution);
  addSeed(parser, command.execution);
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  // A recorder follows one function at a time, and links the code to the source by the marks of `--line-info`.
  compile.jobs = 1;
  compile.lineInfo = compile.emit != "tir";
  return {common, command};
}

CommandLine parseReduce(std::span<const std::string> args) {
  CommonOptions common;
  ReduceCommand command;
  Parser parser("tirflat reduce", "Shrinks a program while a test still holds.", kReduceFooter, args);
  parser.text("INPUT", "", command.input, "TVMScript. Default: standard input");
  parser.text("--test", "COMMAND", command.test, "Gets a candidate's path last; status 0 keeps the candidate");
  parser.text("--match", "TEXT", command.match, "Keep it if the command prints this, whatever the status");
  parser.number("--timeout", 1, 1'000'000, command.timeout, "Seconds for a test. Default: 2, and 10 times the input's");
  parser.text("-o,--output", "FILE", command.output, "Default: standard output");
  parser.choice("--input-dialect", "classic|tirx", common.inputDialect, "Override the guess at the input's dialect");
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  if (command.test.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw UsageError{"tirflat reduce needs a test, as in --test ./fails.sh"};
  }
  return {common, command};
}

CommandLine parseTune(std::span<const std::string> args) {
  CommonOptions common;
  TuneCommand command;
  Parser parser("tirflat tune", "Checks and times a matmul's tilings on the GPU, and writes the best for --config.",
                kTuneFooter, args);
  parser.text("INPUT", "", command.input, "TVMScript. Default: standard input");
  parser.text("-o,--output", "FILE.json", command.output, "Default: standard output");
  parser.text("--arch", "sm_NN", command.arch, "Default: the function's CUDA target, else sm_80");
  parser.text("--function", "NAME", common.function, "Tune this function");
  parser.texts("--arg", "NAME=NUMBER", command.args, "The value of a scalar or a symbolic size");
  parser.text("--nvcc", "PATH", command.nvcc, "Default: nvcc");
  parser.choice("--input-dialect", "classic|tirx", common.inputDialect, "Override the guess at the input's dialect");
  addMessageOptions(parser, common);
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  return {common, command};
}

CommandLine parseLsp(std::span<const std::string> args) {
  CommonOptions common;
  bool isIgnored = false;
  Parser parser("tirflat lsp", "Speaks the Language Server Protocol on standard input and output.", "", args);
  parser.choice("--input-dialect", "classic|tirx", common.inputDialect, "Override the guess at each text's dialect");
  parser.flag("--stdio", isIgnored, "Does nothing. Some clients always pass it");
  if (!parser.parse()) return {common, ShowText{parser.help()}};
  return {common, LspCommand{}};
}

/// CLI11 would give `--name=` the next argument as its value.
std::vector<std::string> withEmptyValuesSplit(std::span<const std::string> args) {
  std::vector<std::string> split;
  for (const std::string& arg : args) {
    const bool isAtCursor = !split.empty() && split.back() == "--complete";
    const bool emptyValue = arg.starts_with("--") && arg.find('=') == arg.size() - 1 && !isAtCursor;
    split.push_back(emptyValue ? arg.substr(0, arg.size() - 1) : arg);
    if (emptyValue) split.emplace_back();
  }
  return split;
}

}  // namespace

CommandLine parseCommandLine(std::span<const std::string> given) {
  const std::vector<std::string> split = withEmptyValuesSplit(given);
  const std::span<const std::string> args = split;
  if (!args.empty() && args[0] == "run") return parseRun(args.subspan(1));
  if (!args.empty() && args[0] == "diff") return parseDiff(args.subspan(1));
  if (!args.empty() && args[0] == "profile") return parseProfile(args.subspan(1));
  if (!args.empty() && args[0] == "report") return parseReport(args.subspan(1));
  if (!args.empty() && args[0] == "reduce") return parseReduce(args.subspan(1));
  if (!args.empty() && args[0] == "tune") return parseTune(args.subspan(1));
  if (!args.empty() && args[0] == "lsp") return parseLsp(args.subspan(1));
  return parseCompile(args);
}

}  // namespace tirflat
