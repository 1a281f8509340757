#pragma once

#include "tirflat/arith/analyzer.h"

namespace tirflat::schedule {

inline constexpr int kFirstAsyncArch = 80;

/// `step` with `T.ptx_cp_async` for each of its stores. Nothing unless all of them copy 4, 8 or 16 aligned bytes from
/// global to shared memory, or else write zeros.
std::optional<Body> makeAsynchronous(Builder& build, Analyzer& facts, Body step);

}  // namespace tirflat::schedule
