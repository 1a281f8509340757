#pragma once

#include "passes/schedule/timetable.h"
#include "tirflat/arith/analyzer.h"

namespace tirflat::schedule {

/// A loop written out round by round.
struct Rounds {
  /// Until the last stage has work.
  Body prologue;
  Body steady;
  /// Once the first stage has none.
  Body epilogue;
};

/// The steps are written for the variable of `loop`, which has no step. Rounds are unrolled `period` at a time, so that
/// copies of registers are chosen by constants.
Rounds writeRounds(Builder& build, Analyzer& facts, const For& loop, const Timetable& timetable, int period);

}  // namespace tirflat::schedule
