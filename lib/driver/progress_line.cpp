#include "driver/progress_line.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

#include "driver/reporter.h"

namespace tirflat {
namespace {

using Clock = std::chrono::steady_clock;

constexpr itimerval kTimer = {.it_interval = {0, 250'000}, .it_value = {2, 0}};
constexpr std::string_view kWipe = "\r\x1b[K";
// A line that wrapped could not be wiped.
constexpr std::string_view kStopWrapping = "\x1b[?7l";
constexpr std::string_view kWrap = "\x1b[?7h";

/// What the timer's handler reads. A handler cannot wait for a mutex, so it skips a turn while this is locked.
struct Board {
  void lock() {
    while (isBusy.test_and_set()) std::this_thread::yield();
  }
  void unlock() { isBusy.clear(); }

  std::atomic_flag isBusy;
  std::vector<const ProgressLine*> lines;
  std::optional<Clock::time_point> start;
  int pauses = 0;
  bool isDrawn = false;
};
constinit Board board;

void put(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void wipe() {
  if (std::exchange(board.isDrawn, false)) put(kWipe);
}

bool isInBackground() {
  const pid_t owner = tcgetpgrp(STDERR_FILENO);
  return owner > 0 && owner != getpgrp();
}

void startTimer(void (*handler)(int)) {
  // An alarm that the process was started with is someone's time limit.
  if (itimerval before{}; getitimer(ITIMER_REAL, &before) != 0 || timerisset(&before.it_value)) return;
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  setitimer(ITIMER_REAL, &kTimer, nullptr);
}

}  // namespace

void ProgressLine::showOnTerminal() {
  const char* terminal = std::getenv("TERM");
  isOn_ = isatty(STDERR_FILENO) != 0 && !(terminal && std::string_view(terminal) == "dumb");
}

void ProgressLine::open(std::string_view task) {
  task_ = printable(task);
  const std::lock_guard lock(board);
  board.lines.push_back(this);
  if (board.start) return;
  board.start = Clock::now();
  startTimer(draw);
}

ProgressLine::~ProgressLine() {
  if (!isOn_) return;
  const std::lock_guard lock(board);
  std::erase(board.lines, this);
  if (board.lines.empty()) wipe();
}

void ProgressLine::setDetail(std::string_view detail) {
  std::string text = ": " + printable(detail);
  const std::lock_guard lock(board);
  detail_.swap(text);
}

void ProgressLine::follow(RunOptions& options) {
  if (!isOn_) return;
  options.progress = [this, limit = options.stepLimit()](int64_t steps) {
    constexpr int64_t kMillion = 1'000'000;
    if (steps >= kMillion) update(steps / kMillion, " million steps, of at most ", limit / kMillion);
  };
}

/// A signal handler, so it allocates nothing.
void ProgressLine::draw(int /*signal*/) {
  if (board.isBusy.test_and_set()) return;
  const int error = errno;
  if (board.pauses == 0 && !board.lines.empty() && !isInBackground()) {
    constexpr size_t kLongestPart = 120;
    char text[8 * kLongestPart];
    char* end = text;
    const auto add = [&](auto... parts) {
      for (const std::string_view part : {std::string_view(parts)...}) end += part.copy(end, kLongestPart);
    };
    add("\r", kStopWrapping, "[");
    end = std::to_chars(end, std::end(text), (Clock::now() - *board.start) / std::chrono::seconds(1)).ptr;
    const auto addLine = [&](std::string_view before, const ProgressLine& line) {
      add(before, std::string_view(line.task_), std::string_view(line.detail_));
    };
    addLine(" s] ", *board.lines.front());
    if (board.lines.size() > 1) addLine("; ", *board.lines.back());
    add(kWipe.substr(1), kWrap);
    put({text, end});
    board.isDrawn = true;
  }
  errno = error;
  board.unlock();
}

ProgressLine::Pause::Pause() {
  const std::lock_guard lock(board);
  ++board.pauses;
  wipe();
}

ProgressLine::Pause::~Pause() {
  const std::lock_guard lock(board);
  --board.pauses;
}

}  // namespace tirflat
