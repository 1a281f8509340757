#include "driver/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// A sanitizer has to know of every stack, and not every C library can switch them.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
    !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
#define TIRFLAT_SWITCHES_STACKS
#include <ucontext.h>
#endif

#include <algorithm>
#include <atomic>
#include <deque>
#include <exception>
#include <mutex>
#include <new>
#include <vector>

#include "driver/fault.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

constexpr int kEndingSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/// Work at the bottom of a stack, where there is no caller to throw to.
struct Task {
  FunctionRef<void()> work;
  std::exception_ptr thrown;

  void run() {
    const CrashStack crashStack;
    try {
      work();
    } catch (...) {
      thrown = std::current_exception();
    }
  }
};

/// `std::thread` cannot choose the size of its stack.
class Thread {
 public:
  explicit Thread(FunctionRef<void()> work) : task_{work} {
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
    if (task_.thrown) std::rethrow_exception(task_.thrown);
  }

 private:
  static void* enter(void* argument) {
    static_cast<Thread*>(argument)->task_.run();
    return nullptr;
  }
  void wait() {
    if (running_) pthread_join(thread_, nullptr);
    running_ = false;
  }

  Task task_;
  pthread_t thread_{};
  bool running_ = false;
};

/// Under a limit on address space, stacks may take a quarter of it.
size_t affordableThreads() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return (limit.rlim_cur / 4 + kStackBytes - 1) / kStackBytes;
}

}  // namespace

#ifdef TIRFLAT_SWITCHES_STACKS
// A second thread, with its own heap, is a visible part of a short run.
void runOnLargeStack(FunctionRef<void()> work) {
  constexpr size_t kGuardBytes = size_t{64} << 10;
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack, kGuardBytes, PROT_NONE);

  static constinit thread_local Task* entered = nullptr;  // `makecontext` passes no pointers
  Task task{work};
  entered = &task;
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  callee.uc_link = &caller;
  makecontext(
      &callee, [] { entered->run(); }, 0);
  swapcontext(&caller, &callee);
  munmap(stack, kStackBytes);
  if (task.thrown) std::rethrow_exception(task.thrown);
}
#else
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
#endif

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

void forEachInParallel(size_t count, int jobs, FunctionRef<void(size_t)> work, FunctionRef<void(size_t)> finish) {
  std::mutex mutex;
  std::vector<bool> isReady(count);
  size_t next = 0;
  forEachInParallel(count, jobs, [&](size_t index) {
    work(index);
    std::unique_lock lock(mutex);
    isReady[index] = true;
    // The thread that brings the next one goes on with all that are ready. While it does, no other can bring the next.
    if (index != next) return;
    for (; next < count && isReady[next]; ++next) {
      index = next;
      lock.unlock();
      finish(index);
      lock.lock();
    }
  });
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
