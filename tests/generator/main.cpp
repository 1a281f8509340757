// tirflat_generate check FIRST LAST    checks the program of each seed, and prints each fault
// tirflat_generate print FIRST LAST    prints those programs as one module
// tirflat_generate c FIRST LAST        the same, with only the programs that C output takes; likewise `cuda`

#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "generator.h"
#include "tirflat/support/text.h"

namespace tirflat {
namespace {

void print(std::string_view which, int first, int last) {
  std::string functions;
  for (int seed = first; seed <= last; ++seed) {
    const Generated program = generateProgram(seed);
    if (which == "print" || (program.isPortable && (which == "cuda" || !program.hasThreads)))
      functions += program.functions;
  }
  std::fputs(asModule(functions).c_str(), stdout);
}

/// A child does the work, so that a crash or a hang is one more fault, after which the next child goes on.
int check(int first, int last) {
  struct Progress {
    int seed, faults, refusals;
  };
  Progress& progress = *static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto finishSeed = [&](const Finding& finding) {
    if (!finding.fault.empty()) std::printf("seed %d: %s\n", progress.seed, finding.fault.c_str());
    std::fflush(stdout);
    progress = {progress.seed + 1, progress.faults + !finding.fault.empty(), progress.refusals + finding.isRefused};
  };
  for (progress = {first, 0, 0}; progress.seed <= last;) {
    if (fork() == 0) {
      while (progress.seed <= last) {
        const itimerval minute{.it_value = {.tv_sec = 60}};
        setitimer(ITIMER_VIRTUAL, &minute, nullptr);
        finishSeed(checkProgram(progress.seed));
      }
      _exit(0);
    }
    int status = 0;
    wait(&status);
    if (status != 0) finishSeed({WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the check ended its process"});
  }
  std::printf("%d programs, %d with a fault, %d refused\n", last - first + 1, progress.faults, progress.refusals);
  return progress.faults > 0 ? 1 : 0;
}

}  // namespace
}  // namespace tirflat

int main(int argc, char** argv) {
  using namespace tirflat;
  const std::string_view command = argc == 4 ? argv[1] : "";
  const std::optional<int> first = argc == 4 ? parseNumber<int>(argv[2]) : std::nullopt;
  const std::optional<int> last = argc == 4 ? parseNumber<int>(argv[3]) : std::nullopt;
  if (!first || !last || (command != "check" && command != "print" && command != "c" && command != "cuda")) {
    std::fputs("usage: tirflat_generate check|print|c|cuda FIRST_SEED LAST_SEED\n", stderr);
    return 2;
  }
  if (command == "check") return check(*first, *last);
  print(command, *first, *last);
}
