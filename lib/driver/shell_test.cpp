#include "driver/shell_test.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "driver/files.h"
#include "driver/threads.h"
#include "tirflat/support/diagnostic.h"

extern char** environ;

namespace tirflat {
namespace {

constexpr size_t kKeptBytes = 1000;

/// A shell in a process group of its own, so that all that it starts can be ended with it.
class Shell {
 public:
  Shell(const std::string& script, const std::string& argument) {
    int ends[2];
    if (pipe(ends) != 0) fail({}, "cannot run the test: ", std::strerror(errno));
    output = ends[0];
    fcntl(output, F_SETFL, O_NONBLOCK);
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&files, ends[1], stream);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    // The signals that this process defers or ignores must reach the test.
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGXFSZ);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const char* args[] = {"sh", "-c", script.c_str(), "sh", argument.c_str(), nullptr};
    const int error = posix_spawn(&id_, "/bin/sh", &files, &attributes, const_cast<char**>(args), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (error == 0) return;
    close(output);
    fail({}, "cannot run the test: ", std::strerror(error));
  }
  Shell(const Shell&) = delete;
  ~Shell() {
    kill(-id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    close(output);
  }

  /// Nothing while it runs. It is not reaped yet, so that its number cannot pass to another group.
  std::optional<int> status() const {
    siginfo_t end{};
    if (waitid(P_PID, id_, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid == 0) return std::nullopt;
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
  }

  int output = -1;

 private:
  pid_t id_ = 0;
};

}  // namespace

ShellTest::ShellTest(std::string command, std::string match, const std::filesystem::path& fileName)
    : command_(std::move(command)), match_(std::move(match)) {
  // The shell never reads the path as text, so nothing in it needs quotes.
  command_.erase(command_.find_last_not_of(" \t\r\n") + 1);
  command_ += " \"$1\"";
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, no status is kept

  const char* given = std::getenv("TMPDIR");
  const std::filesystem::path parent = std::filesystem::absolute(given && *given ? given : "/tmp");
  std::string folder = parent / "tirflat-XXXXXX";
  if (!mkdtemp(folder.data())) fail({}, "cannot make a folder in '", parent.string(), "': ", std::strerror(errno));
  file_ = folder / fileName;
}

ShellTest::~ShellTest() {
  std::error_code ignored;
  std::filesystem::remove_all(file_.parent_path(), ignored);
}

ShellTest::Result ShellTest::run(const std::string& text, std::optional<Seconds> limit) {
  SystemConsole unused;
  const OutputFile candidate{file_, {text}};
  writeFiles({&candidate, 1}, unused);
  output_.clear();
  matched_ = false;

  const auto start = std::chrono::steady_clock::now();
  const Shell shell(command_, file_);
  for (bool isOpen = true;;) {
    // The pipe closes as the shell ends, so this rarely sleeps past the end.
    pollfd request{shell.output, POLLIN, 0};
    poll(&request, isOpen ? 1 : 0, isOpen ? 20 : 1);
    const std::optional<int> status = shell.status();
    isOpen = readOutput(shell.output);
    duration_ = std::chrono::steady_clock::now() - start;
    if (SignalsDeferred::anyWaits()) return Result::Interrupted;
    status_ = status.value_or(0);
    if (matched_ || (match_.empty() && status == 0)) return Result::Holds;
    if (status) return Result::Fails;
    if (limit && duration_ > *limit) return Result::TimedOut;
  }
}

/// Takes as much as a pipe holds. Gives false at its end.
bool ShellTest::readOutput(int descriptor) {
  char bytes[size_t{64} << 10];
  const ssize_t count = read(descriptor, bytes, sizeof bytes);
  if (count <= 0) return count < 0;
  output_.append(bytes, count);
  matched_ = !match_.empty() && output_.find(match_) != std::string::npos;
  output_.erase(0, output_.size() - std::min(output_.size(), std::max(kKeptBytes, match_.size())));
  return true;
}

}  // namespace tirflat
