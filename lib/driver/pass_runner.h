#pragma once

#include "driver/fault.h"
#include "driver/plan.h"
#include "driver/timing.h"

namespace tirflat {

class Recorder;

/// Takes one function through the steps of a plan, and does what the flags that watch passes ask for.
class PassRunner {
 public:
  struct Surroundings {
    const Plan& plan;
    const ModuleOutline& module;
    /// What `--check-passes` runs for a call.
    std::span<const Function> callees;
    /// Gets the text of `--print-after` and `--print-changed`.
    std::string& trace;
    Timing& timing;
    /// Left out wherever it would run.
    const Pass* skipped = nullptr;
    /// Null unless a report is being made.
    Recorder* recorder = nullptr;
  };

  PassRunner(const Surroundings& around, Function& function, Activity& activity, Diagnostics& diagnostics);
  void run();

 private:
  void watch(const Pass& pass, FunctionRef<void()> work);
  void verifyResult(const Pass& pass) const;
  void show(const Pass& pass);
  void check(bool checksRaces);
  std::string print() const;

  const Surroundings& around_;
  const CompileCommand& command_;
  Function& function_;
  Activity& activity_;
  Diagnostics& diagnostics_;
  Target target_;
  /// For `--print-changed`.
  std::string lastText_;
  /// For `--check-passes`: the function as it was last found right, and the passes that have had it since.
  Function checked_;
  const PassCall* call_ = nullptr;
  const Pass* lastRun_ = nullptr;
  /// Whether a warning has said that the inputs showed too little.
  bool saidPartly_ = false;
  bool checking_;
};

}  // namespace tirflat
