// Modules on several threads, and passes that go wrong.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "driver/module_compiler.h"
#include "driver/threads.h"
#include "samples.h"
#include "testing.h"

namespace tirflat {
namespace {

size_t count(std::string_view text, std::string_view part) {
  size_t found = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++found;
  return found;
}

/// Runs `flatten`, then a pass named "planted", then `simplify`.
Outcome compileWith(void (*planted)(PassContext&), CompileCommand command = {}, Forms promised = 0) {
  MemoryConsole console;
  const CommonOptions options;
  Reporter reporter(options, console);
  Session session({}, options, console, reporter);
  command.pipeline = "flatten,simplify";
  Plan plan(command, session);
  const Pass pass{.name = "planted", .run = planted, .establishes = promised};
  plan.pipeline.insert(plan.pipeline.end() - 1, {&pass});
  Timing timing(false);
  return compileModule({"in.tir", std::string(kCopy)}, plan, timing).outcome;
}

void dropTheLoop(PassContext& context) {
  context.function.body = context.function.body.first(context.function.body.size() - 1);
}
void dropAParameter(PassContext& context) { context.function.params = context.function.params.first(1); }

}  // namespace

TEST_CASE("output and messages are the same on any number of threads", "[driver]") {
  const int brokenEvery = GENERATE(0, 100);
  const std::string module = moduleOf(1000, brokenEvery);
  const ToolResult one = runTool({"-p", "flatten", "--print-after=flatten", "-j", "1"}, module);
  const ToolResult many = runTool({"-p", "flatten", "--print-after=flatten", "-j", "3"}, module);
  CHECK(one.status == (brokenEvery ? kExitFailed : kExitDone));
  CHECK(count(one.out, "def f") == (brokenEvery ? 0 : 1000));
  CHECK(count(one.err, "error: ") == (brokenEvery ? 10 : 0));
  CHECK((many.status == one.status && many.out == one.out && many.err == one.err));
  if (brokenEvery) CHECK(contains(many.err, "<stdin>:4002:23: error: "));
}

TEST_CASE("generated code is the same on any number of threads", "[driver]") {
  const std::string module = moduleOf(1000, 0);
  const ToolResult one = runTool({"--emit", "cuda", "-j", "1"}, module);
  const ToolResult many = runTool({"--emit", "cuda", "-j", "3"}, module);
  CHECK(count(one.out, "extern \"C\"") == 1000);
  CHECK((many.status == kExitDone && many.out == one.out));
}

TEST_CASE("work is finished in order, and only once it is done", "[driver]") {
  std::vector<size_t> results(5000), finished;
  forEachInParallel(
      results.size(), 4, [&](size_t index) { results[index] = index + 1; },
      [&](size_t index) { finished.push_back(results[index]); });
  CHECK(finished == results);
}

TEST_CASE("an exception on a worker reaches the caller", "[driver]") {
  const auto work = [](size_t index) {
    if (index == 50) throw std::bad_alloc();
  };
  CHECK_THROWS_AS(runOnLargeStack([&] { forEachInParallel(100, 3, work); }), std::bad_alloc);
}

TEST_CASE("--check-passes names the first pass that changes a result", "[driver]") {
  CHECK(!compileWith(dropTheLoop).failed);
  const Outcome outcome = compileWith(dropTheLoop, {.checkPasses = true});
  CHECK((outcome.failed && !outcome.faulted));
  REQUIRE(outcome.messages.size() == 1);
  INFO(outcome.messages[0].message);
  CHECK(outcome.messages[0].message.starts_with("the pass 'planted' changed a result of 'copy': B["));
}

TEST_CASE("--verify-each blames the pass that broke the program", "[driver]") {
  const Outcome outcome = compileWith(dropAParameter, {.verifyEach = true});
  CHECK(outcome.faulted);
  CHECK(contains(outcome.messages.at(0).message, "'planted', in the function 'copy': its result is not well formed"));
}

TEST_CASE("--verify-each holds a pass to the form that it promises", "[driver]") {
  const auto vectorizeTheLoop = [](PassContext& context) {
    StmtList body(context.function.body);
    For loop = body.back()->cast<For>();
    loop.loopKind = LoopKind::Vectorized;
    body.back() = context.build.stmt(loop);
    context.function.body = context.build.list(body);
  };
  CHECK(!compileWith(vectorizeTheLoop, {.verifyEach = true}, kFlat).failed);
  const Outcome outcome = compileWith(vectorizeTheLoop, {.verifyEach = true}, kFlat | kNoVectorizedLoops);
  CHECK(outcome.faulted);
  CHECK(contains(outcome.messages.at(0).message, "it did not establish that no vectorized loop is left"));
}

TEST_CASE("a broken invariant names the pass and the function", "[driver]") {
  const Outcome outcome = compileWith([](PassContext&) { internalError("no way"); });
  CHECK(outcome.faulted);
  CHECK(contains(outcome.messages.at(0).message, "internal fault in the pass 'planted', in the function 'copy': "));
}

TEST_CASE("a fault comes with a command that reduces the input to that fault", "[driver]") {
  const auto offerFor = [](void (*planted)(PassContext&)) {
    const Outcome outcome = compileWith(planted, {.input = "in.tir", .output = "out.tir", .checkPasses = true});
    return outcome.messages.at(0).notes.back().message;
  };
  const std::string start =
      "to shrink the input: tirflat reduce in.tir --test 'tirflat -p flatten,simplify --check-passes' --match ";
  CHECK(offerFor(dropTheLoop) == start + R"('the pass '\''planted'\'' changed a result of '\''copy'\'': B')");
  CHECK(offerFor([](PassContext&) { internalError("stage 3 is empty"); }) ==
        start + R"('internal fault in the pass '\''planted'\'', in the function '\''copy'\'': stage ')");
}

TEST_CASE("a crash exits with 70, and says where it was and how to repeat it", "[driver]") {
  const TempFolder folder;
  const pid_t child = fork();
  if (child == 0) {
    if (!std::freopen(folder.path("err").c_str(), "w", stderr)) _exit(1);
    std::signal(SIGSEGV, SIG_DFL);
    const std::vector<std::string> args = {"it's.tir", "-p", "wmma{required=true}"};
    reportCrashes(args);
    compileWith([](PassContext&) { std::raise(SIGSEGV); });
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == kExitFault);
  CHECK(readText(folder.path("err")) ==
        "tirflat: error: internal fault in the pass 'planted', in the function 'copy': bad memory access\n"
        "tirflat: note: this is a bug in tirflat; to reproduce it: tirflat 'it'\\''s.tir' -p 'wmma{required=true}'\n");
}

}  // namespace tirflat
