#pragma once

#include "driver/outcome.h"
#include "driver/plan.h"
#include "driver/timing.h"

namespace tirflat {

class Recorder;

/// The texts are of no use if the outcome has failed, unless they are partial.
struct CompiledModule {
  Outcome outcome;
  /// In pieces.
  std::vector<std::string> output;
  std::string header;
  std::string manifest;
  /// What `--print-after` and `--print-changed` show.
  std::string trace;
  /// Under `--keep-going`, the texts hold the functions that were not refused.
  bool isPartial = false;
};

/// A broken function does not stop the others. The result is the same on any number of threads.
/// A `recorder` needs a plan with one job.
CompiledModule compileModule(const Source& source, const Plan& plan, Timing& timing, Recorder* recorder = nullptr);

}  // namespace tirflat
