#pragma once

#include "interp/trials.h"

namespace tirflat::interp {

/// Whether data chooses anything in either program: a value, a branch or an index.
bool decides(const Pair& pair, const Trials& trials);

/// The trials to run after the first, the most telling ones first. A thorough plan also has those that nothing calls
/// for.
std::vector<Trial> planTrials(const Pair& pair, const Trials& trials, bool isThorough);

}  // namespace tirflat::interp
