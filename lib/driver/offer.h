#pragma once

#include "driver/plan.h"

namespace tirflat {

/// Adds a note with the `tirflat reduce` command whose test runs this plan, and holds while it prints `symptom`.
void offerReduction(Diagnostic& fault, std::string_view symptom, const Plan& plan);
/// The same for each internal fault among these.
void offerToReduceFaults(std::span<Diagnostic> messages, const Plan& plan);

}  // namespace tirflat
