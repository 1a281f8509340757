#include "driver/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <new>

#include "driver/fault.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

constexpr int kEndingSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/// `std::thread` cannot choose the size of its stack.
class Thread {
 public:
  explicit Thread(FunctionRef<void()> work) : work_(work) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    running_ = pthread_create(&thread_, &attributes, enter, this) == 0;
    pthread_attr_destroy(&attributes);
  }
  Thread(const Thread&) = delete;
  ~Thread() { wait(); }

  bool running() const { return running_; }
  void join() {
    wait();
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  static void* enter(void* argument) {
    auto& self = *static_cast<Thread*>(argument);
    const CrashStack crashStack;
    try {
      self.work_();
    } catch (...) {
      self.thrown_ = std::current_exception();
    }
    return nullptr;
  }
  void wait() {
    if (running_) pthread_join(thread_, nullptr);
    running_ = false;
  }

  FunctionRef<void()> work_;
  pthread_t thread_{};
  bool running_ = false;
  std::exception_ptr thrown_;
};

/// Under a limit on address space, stacks may take a quarter of it.
size_t affordableThreads() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return (limit.rlim_cur / 4 + kStackBytes - 1) / kStackBytes;
}

}  // namespace

void runOnLargeStack(FunctionRef<void()> work) {
  // This thread only waits, so it takes no signals: that lets the other one defer them.
  const SignalsDeferred deferred;
  const auto start = [&] {
    deferred.restore();
    work();
  };
  Thread thread(start);
  if (!thread.running()) throw std::bad_alloc();
  thread.join();
}

void forEachInParallel(size_t count, int jobs, FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++) work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  if (count <= 1 || jobs <= 1) return drain();
  std::deque<Thread> others;
  for (size_t i = std::min({count, static_cast<size_t>(jobs), affordableThreads()}); i > 1; --i) {
    if (!others.emplace_back(drain).running()) break;
  }
  drain();
  for (Thread& thread : others) thread.join();
}

int countCores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)));
}

SignalsDeferred::SignalsDeferred() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kEndingSignals) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

void SignalsDeferred::restore() const { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

bool SignalsDeferred::anyWaits() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(kEndingSignals, [&](int signal) {
    // One that is ignored, as under nohup, waits too.
    struct sigaction action {};
    return sigismember(&pending, signal) && sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN;
  });
}

}  // namespace tirflat
