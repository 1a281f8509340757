#pragma once

#include "tirflat/analysis/aliases.h"

namespace tirflat::pipeline {

/// `step` with `T.ptx_cp_async` for each of its stores. Nothing unless all of them copy 4, 8 or 16 aligned bytes from
/// global to shared memory, or else write zeros.
std::optional<Body> makeAsynchronous(Builder& build, Analyzer& analyzer, const Aliases& aliases, Body step);

}  // namespace tirflat::pipeline
