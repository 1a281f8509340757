#pragma once

#include <string>

#include "tirflat/interp/interpreter.h"

namespace tirflat {

/// Names a piece of work while it lives. Two seconds after the first one began, a line of the terminal shows the oldest
/// and the newest, and the time. A timer draws it, so the work need not call back. Any thread may make or change one.
class ProgressLine {
 public:
  template <class... Parts>
  explicit ProgressLine(const Parts&... parts) {
    if (isOn_) open(concat(parts...));
  }
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine();

  /// Says how far the work has come.
  template <class... Parts>
  void update(const Parts&... parts) {
    if (isOn_) setDetail(concat(parts...));
  }
  /// Shows the steps of the runs that have these options.
  void follow(RunOptions& options);

  /// Until this is called, and unless standard error is a terminal, every line is idle.
  static void showOnTerminal();

  /// Keeps the line off the terminal while something else uses it.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    ~Pause();
  };

 private:
  void open(std::string_view task);
  void setDetail(std::string_view detail);
  static void draw(int signal);

  static inline bool isOn_ = false;
  std::string task_;
  std::string detail_;
};

}  // namespace tirflat
