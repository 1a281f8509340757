#pragma once

#include "passes/pipeline/pipeline_schedule.h"
#include "tirflat/arith/analyzer.h"

namespace tirflat::pipeline {

/// A loop written out as prologue, steady state and epilogue.
struct Phases {
  /// Until the last stage has work.
  Body prologue;
  Body steady;
  /// Once the first stage has none.
  Body epilogue;
};

/// After how many iterations the choice of versions repeats. That many iterations are written out, so that it is a
/// constant.
struct Periods {
  /// Registers cannot be chosen in any other way.
  int required = 1;
  /// A multiple of that, which also saves the divisions that choose memory. Only a long steady state is worth it.
  int preferred = 1;
};

/// The steps are written for the variable of `loop`, which has no step.
Phases writePhases(Builder& build, Analyzer& analyzer, const For& loop, const PipelineSchedule& schedule,
                   Periods periods);

}  // namespace tirflat::pipeline
