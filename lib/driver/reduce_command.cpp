// `tirflat reduce`

#include "driver/files.h"
#include "driver/progress_line.h"
#include "driver/session.h"
#include "driver/shell_test.h"
#include "driver/threads.h"
#include "tirflat/reduce/reducer.h"

namespace tirflat {
namespace {

namespace fs = std::filesystem;
using Result = ShellTest::Result;
using Seconds = ShellTest::Seconds;

/// A candidate has the input's name, since that shows in messages and in the symbols of generated code.
fs::path candidateName(const std::string& input) { return input == "-" ? "input.tir" : fs::path(input).filename(); }

class Reduction {
 public:
  Reduction(const ReduceCommand& command, Session& session)
      : command_(command), session_(session), test_(command.test, command.match, candidateName(command.input)) {
    if (command.timeout > 0) limit_ = Seconds(command.timeout);
  }

  /// After an interruption, gives the smallest program so far.
  std::string run(const Source& source) {
    best_ = source.text;
    checkInput();
    if (!limit_) limit_ = 10 * test_.duration() + Seconds(2);
    try {
      reduce(source, dialectNamed(session_.options.inputDialect),
             [&](const std::string& text, std::string_view edit) { return holds(text, edit); });
    } catch (const Stop&) {
      session_.log("interrupted");
    }
    session_.log("reduced ", countLines(source.text), " lines to ", countLines(best_), " in ", tests_, " tests");
    if (timeouts_ > 0) {
      const std::string count = concat("the test ran out of time on ", timeouts_, " of ", tests_, " candidates");
      session_.reporter.report({Severity::Note, {}, count + "; --timeout gives it longer"});
    }
    return best_;
  }

 private:
  void checkInput() {
    progress_.update("testing the input");
    const Result result = test_.run(best_, limit_);
    if (result == Result::Holds) return;
    if (result == Result::Interrupted) throw Stop{};
    Diagnostic error{Severity::Error, {}, "the test does not hold on the input: "};
    error.message += result == Result::TimedOut ? "it ran out of time"
                     : command_.match.empty()   ? concat("its status is ", test_.status(), ", and not 0")
                                                : concat("it does not print '", command_.match, "'");
    for (const std::string_view line : splitAt(test_.output(), '\n')) {
      if (!line.empty()) error.note({}, "it printed: ", line);
    }
    throw InputError(std::move(error));
  }

  bool holds(const std::string& text, std::string_view edit) {
    progress_.update(countLines(best_), " lines left after ", tests_, " tests, trying ", edit);
    const Result result = test_.run(text, limit_);
    if (result == Result::Interrupted) throw Stop{};
    ++tests_;
    timeouts_ += result == Result::TimedOut;
    if (result != Result::Holds) return false;
    best_ = text;
    session_.log("reduced ", edit, ": ", countLines(best_), " lines, ", best_.size(), " bytes");
    return true;
  }

  const ReduceCommand& command_;
  Session& session_;
  ShellTest test_;
  ProgressLine progress_{"reducing"};
  std::optional<Seconds> limit_;
  std::string best_;
  int tests_ = 0;
  int timeouts_ = 0;
};

}  // namespace

ExitStatus execute(const ReduceCommand& command, Session& session) {
  checkWritable(command.output);
  const std::unique_ptr<LoadedModule> module = session.load(command.input);
  // Ctrl-C takes effect once the test has ended, its folder is gone and the result is written.
  const SignalsDeferred deferred;
  const OutputFile file{command.output, {Reduction(command, session).run(module->source)}};
  writeFiles({&file, 1}, session.console);
  return kExitDone;
}

}  // namespace tirflat
