#pragma once

#include <chrono>

#include "driver/report/report.h"
#include "driver/reporter.h"
#include "tirflat/passes/pass.h"
#include "tirflat/script/script.h"

namespace tirflat {

/// Keeps the history of each function that a `PassRunner` takes. It follows one function at a time.
class Recorder {
 public:
  Recorder(const Source& source, std::vector<History>& histories)
      : source_(source), lines_(source), histories_(histories) {}

  /// The arguments must last while the function's passes run. Gives the place for their figures.
  Figures& begin(const Function& function, const ModuleOutline& module, const Diagnostics& diagnostics);
  /// As a `PassWatcher`.
  void watch(const Pass& pass, FunctionRef<void()> work);

  /// Takes the marks out of `text`, and gives for each line that of the source, or 0.
  std::vector<int> takeSourceLines(std::string& text);

 private:
  void record(Step step);

  const Source& source_;
  LineFinder lines_;
  std::vector<History>& histories_;
  const Function* function_ = nullptr;
  const ModuleOutline* module_ = nullptr;
  const Diagnostics* diagnostics_ = nullptr;
  size_t messagesTaken_ = 0;
  std::string_view within_;
  /// When the last step had been recorded, so that neither printing nor a pass's steps count as its time.
  std::chrono::steady_clock::time_point start_;
};

}  // namespace tirflat
