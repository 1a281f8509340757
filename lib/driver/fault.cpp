#include "driver/fault.h"

#include <unistd.h>

#include <initializer_list>

#include "tirflat/driver/driver.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {
namespace {

// A signal handler takes no argument of ours, so these two have to be global.
constinit thread_local const Activity* currentActivity = nullptr;
constinit std::span<const std::string> processArgs;

// A handler may not allocate either, so text goes to a sink piece by piece.
using Sink = FunctionRef<void(std::string_view)>;

void putActivity(const Activity& activity, Sink put) {
  const auto putPart = [&](std::string_view before, std::string_view name, std::string_view after) {
    if (name.empty()) return;
    for (const std::string_view piece : {before, name, after}) put(piece);
  };
  putPart(" while ", activity.phase, "");
  putPart(" in the pass '", activity.pass, "'");
  putPart(", in the function '", activity.function, "'");
}

void putCommand(std::span<const std::string> args, Sink put) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  put("tirflat");
  for (const std::string& arg : args) {
    const bool plain = !arg.empty() && arg.find_first_not_of(kPlain) == std::string::npos;
    put(plain ? " " : " '");
    for (const char& c : arg) put(c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1));
    put(plain ? "" : "'");
  }
}

void onCrash(int signal) {
  const auto put = [](std::string_view text) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
  };
  put("tirflat: error: internal fault");
  if (currentActivity) putActivity(*currentActivity, put);
  put(signal == SIGFPE                        ? ": bad arithmetic"
      : signal == SIGSEGV || signal == SIGBUS ? ": bad memory access"
                                              : ": aborted");
  put("\ntirflat: note: this is a bug in tirflat; to reproduce it: ");
  putCommand(processArgs, put);
  put("\n");
  _exit(kExitFault);
}

}  // namespace

Activity::Activity(std::string_view function) : function(function), outer_(currentActivity) { currentActivity = this; }
Activity::~Activity() { currentActivity = outer_; }

std::string Activity::describe() const {
  std::string text;
  putActivity(*this, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string shellCommand(std::span<const std::string> args) {
  std::string text;
  putCommand(args, [&](std::string_view piece) { text += piece; });
  return text;
}

void reportCrashes(std::span<const std::string> args) {
  processArgs = args;
  struct sigaction action {};
  action.sa_handler = onCrash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    // A sanitizer's own handler says more.
    struct sigaction before {};
    sigaction(signal, &action, &before);
    if (before.sa_handler != SIG_DFL) sigaction(signal, &before, nullptr);
  }
}

CrashStack::CrashStack() {
  stack_t stack{};
  stack.ss_sp = bytes_;
  stack.ss_size = sizeof bytes_;
  sigaltstack(&stack, &before_);
}

CrashStack::~CrashStack() { sigaltstack(&before_, nullptr); }

}  // namespace tirflat
