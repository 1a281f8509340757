// `tirflat tune`: builds a function with each plausible tiling, checks and times it on the GPU, and writes the best.

#include <algorithm>

#include "driver/files.h"
#include "driver/json.h"
#include "driver/module_compiler.h"
#include "driver/progress_line.h"
#include "driver/shell_test.h"
#include "driver/threads.h"
#include "driver/tune_harness.h"

namespace tirflat {
namespace {

/// Each is some options of `tile-products`, as JSON.
constexpr std::string_view kScalar = R"("mma": "none")";
constexpr std::string_view kWgmmaTilings[] = {R"("tile-m": 128, "tile-n": 256, "cluster": 1, "split-k": 1)",
                                              R"("tile-m": 128, "tile-n": 256, "cluster": 2, "split-k": 1)",
                                              R"("tile-m": 128, "tile-n": 128, "cluster": 1, "split-k": 1)",
                                              R"("tile-m": 128, "tile-n": 128, "cluster": 2, "split-k": 1)",
                                              R"("tile-m": 64, "tile-n": 256, "split-k": 1)",
                                              R"("tile-m": 64, "tile-n": 128, "split-k": 1)",
                                              R"("tile-m": 64, "tile-n": 128, "split-k": 4)",
                                              R"("tile-m": 64, "tile-n": 64, "split-k": 1)",
                                              R"("tile-m": 64, "tile-n": 64, "split-k": 2)",
                                              R"("tile-m": 64, "tile-n": 64, "split-k": 4)",
                                              R"("mma": "sync")"};
constexpr std::string_view kOtherTilings[] = {R"("tile-m": 128, "tile-n": 256)",
                                              R"("tile-m": 256, "tile-n": 128)",
                                              R"("tile-m": 128, "tile-n": 128)",
                                              R"("tile-m": 128, "tile-n": 128, "tile-k": 32)",
                                              R"("tile-m": 128, "tile-n": 128, "warp-n": 32)",
                                              R"("tile-m": 128, "tile-n": 64)",
                                              R"("tile-m": 64, "tile-n": 128)",
                                              R"("tile-m": 64, "tile-n": 64)"};
/// The rule's own choice stays unless another is faster by more than the noise.
constexpr double kLeastGain = 1.01;

std::string configurationOf(std::string_view options) {
  return concat(R"({"options": {"tile-products": {)", options, "}}}\n");
}

struct Candidate {
  std::string_view options;
  std::string code;
  double microseconds = 0;
};

class Tuner {
 public:
  Tuner(const TuneCommand& command, Session& session, const LoadedModule& module)
      : session_(session),
        module_(module),
        function_(entryPoint(module, session.options.function)),
        compile_{
            .input = command.input, .emit = "cuda", .arch = command.arch, .manifest = "-", .symbolPrefix = "tuned"},
        target_(Plan(compile_, session).targetFor(function_)),
        nvcc_(command.nvcc),
        test_(concat(R"(run() { cd "${1%/*}" && "$TIRFLAT_NVCC" -arch=)", target_,
                     " candidate.cu -o candidate && ./candidate; }; run"),
              "", "candidate.cu") {
    // As a variable, the path stays text. It is used from another folder.
    const bool isPath = nvcc_.find('/') != std::string::npos;
    setenv("TIRFLAT_NVCC", isPath ? std::filesystem::absolute(nvcc_).c_str() : nvcc_.c_str(), 1);
    session.reportingIn(module.source, kExitFailed, [&] {
      harness_.emplace(function_, readArguments(command.args, session.console), test_.folder(), session.console);
    });
  }

  std::string_view run() {
    std::vector<Candidate> candidates = makeCandidates();
    if (candidates.size() == 1) fail({}, "'", function_.name, "' has no matmul, so there is no tiling to choose");
    Candidate reference{kScalar, compile(kScalar, true)};
    say("tuning ", function_.name, " for ", target_, ", against its results without tensor cores");
    if (const std::string failure = measure(reference); !failure.empty()) fail({}, "the reference ", failure);
    harness_->keepResults();

    const Candidate* best = nullptr;
    for (Candidate& candidate : candidates) {
      std::string failure = measure(candidate);
      if (const std::string difference = failure.empty() ? harness_->findDifference() : ""; !difference.empty()) {
        failure = "is wrong: " + difference;
        session_.reporter.report(
            {Severity::Warning,
             {},
             concat("a tiling gives a wrong result, which is a bug in tirflat: ", nameOf(candidate))});
      }
      say('[', &candidate - candidates.data() + 1, '/', candidates.size(), "] ", nameOf(candidate), ": ",
          failure.empty() ? concat(candidate.microseconds, " us") : failure);
      if (failure.empty() &&
          (!best || candidate.microseconds * (best->options.empty() ? kLeastGain : 1) < best->microseconds))
        best = &candidate;
    }
    if (!best) fail({}, "no tiling ran and gave the right results");
    say("the best is ", nameOf(*best));
    return best->options;
  }

 private:
  template <class... Parts>
  void say(const Parts&... parts) {
    const std::string text = concat(parts...);
    session_.options.diagnostics == "json" ? session_.reporter.report({Severity::Note, {}, text})
                                           : session_.console.writeError(text + '\n');
  }

  /// As `-p` takes them.
  static std::string nameOf(const Candidate& candidate) {
    std::string name;
    for (const char c : candidate.options)
      name += c == ':' ? "=" : c == ',' ? " " : c == '"' || c == ' ' ? "" : std::string(1, c);
    return name.empty() ? "the default" : name;
  }

  /// Options that are refused, or that give the same code as others, are left out.
  std::vector<Candidate> makeCandidates() {
    std::vector<Candidate> candidates{{"", compile("", true)}};
    const bool usesWgmma = candidates[0].code.find("wgmma.mma_async") != std::string::npos;
    for (const std::string_view options :
         usesWgmma ? std::span<const std::string_view>(kWgmmaTilings) : kOtherTilings) {
      std::string code = compile(options, false);
      if (!code.empty() && std::ranges::count(candidates, code, &Candidate::code) == 0)
        candidates.push_back({options, std::move(code)});
    }
    return candidates;
  }

  /// Empty if the options are refused, unless they are `required`.
  std::string compile(std::string_view options, bool required) {
    session_.configuration = parseConfiguration({"<tiling>", configurationOf(options)});
    Timing timing(false);
    const CompiledModule compiled = compileModule(module_.source, Plan(compile_, session_), timing);
    if (compiled.outcome.failed && (required || compiled.outcome.faulted)) {
      session_.reporter.report(module_.source, compiled.outcome.messages);
      throw Stop{compiled.outcome.faulted ? kExitFault : kExitFailed};
    }
    if (compiled.outcome.failed) return {};
    std::string code;
    for (const std::string& piece : compiled.output) code += piece;
    const auto member = [](const Json& object, std::string_view key) {
      return *std::ranges::find(object.items, key, &Json::key);
    };
    const Json functions = member(parseJson(compiled.manifest), "functions");
    for (const Json& entry : functions.items) {
      if (member(entry, "name").text == function_.name) code += harness_->mainFor(member(entry, "symbol").text);
    }
    return code;
  }

  /// Gives what went wrong, if anything did.
  std::string measure(Candidate& candidate) {
    constexpr int kNotFound = 127;
    constexpr ShellTest::Seconds kLimit{600};
    progress_.update("building and timing ", nameOf(candidate));
    const ShellTest::Result result = test_.run(candidate.code, kLimit);
    if (result == ShellTest::Result::Interrupted) throw Stop{};
    if (result == ShellTest::Result::TimedOut) return "ran out of time";
    std::string_view last;
    for (const std::string_view line : splitAt(test_.output(), '\n')) last = line.empty() ? last : line;
    if (test_.status() == kNotFound)
      fail({}, "tuning needs nvcc, and '", nvcc_, "' cannot be run; put it on PATH, or give --nvcc");
    if (test_.status() == TuneHarness::kNoGpu)
      fail({}, "tuning needs a GPU, and CUDA finds none", last.empty() ? "" : ": ", last);
    candidate.microseconds = parseNumber<double>(last).value_or(-1);
    return result == ShellTest::Result::Holds && candidate.microseconds >= 0 ? "" : concat("failed: ", last);
  }

  Session& session_;
  const LoadedModule& module_;
  const Function& function_;
  const CompileCommand compile_;
  const Target target_;
  const std::string nvcc_;
  ShellTest test_;
  ProgressLine progress_{"tuning"};
  std::optional<TuneHarness> harness_;
};

}  // namespace

ExitStatus execute(const TuneCommand& command, Session& session) {
  checkWritable(command.output);
  if (command.output != "-" && isSameFile(command.input, command.output))
    throw UsageError{concat("-o and the input name the same file, '", command.output, "'")};
  const std::unique_ptr<LoadedModule> module = session.load(command.input);
  // Ctrl-C takes effect once the running candidate has ended and its folder is gone.
  const SignalsDeferred deferred;
  const OutputFile file{command.output, {configurationOf(Tuner(command, session, *module).run())}};
  writeFiles({&file, 1}, session.console);
  return kExitDone;
}

}  // namespace tirflat
