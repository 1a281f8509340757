#pragma once

#include "driver/fault.h"
#include "driver/plan.h"
#include "driver/timing.h"

namespace tirflat {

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
  };

  PassRunner(const Surroundings& around, Function& function, Activity& activity, Diagnostics& diagnostics);
  void run();

 private:
  void runStep(const Step& step);
  void verifyResult() const;
  void show(const Step& step, std::string_view shownAs);
  void check(const Step& step, const Function& before);
  std::string print() const;

  const Surroundings& around_;
  const CompileCommand& command_;
  Function& function_;
  Activity& activity_;
  Diagnostics& diagnostics_;
  Arch arch_;
  /// For `--print-changed`.
  std::string lastText_;
  bool checking_;
};

}  // namespace tirflat
