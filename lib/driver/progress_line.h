#pragma once

#include "tirflat/driver/driver.h"
#include "tirflat/interp/interpreter.h"

namespace tirflat {

/// While it lives, a long run with these options counts its steps on one line of the terminal, if there is one.
class ProgressLine {
 public:
  ProgressLine(Console& console, RunOptions& options) : console_(console), limit_(options.stepLimit()) {
    if (console.errorIsTerminal()) options.progress = [this](int64_t steps) { report(steps); };
  }
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (shown_) console_.writeError(kClearLine);
  }

 private:
  void report(int64_t steps) {
    constexpr int64_t kMillion = 1'000'000;
    if (steps < 20 * kMillion) return;
    console_.writeError(
        concat(kClearLine, "running: ", steps / kMillion, " million steps, of at most ", limit_ / kMillion));
    shown_ = true;
  }

  static constexpr std::string_view kClearLine = "\r\x1b[K";

  Console& console_;
  int64_t limit_;
  bool shown_ = false;
};

}  // namespace tirflat
