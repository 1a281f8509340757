#pragma once

#include "passes/analysis/dependence.h"
#include "passes/analysis/let_inliner.h"

namespace tirflat {

/// A store in `body` to an element that another of the virtual `threads` may touch there too. Null if there is none,
/// and they may run `body` one after another. `lets` knows the lets before `body`.
const Store* findSharedStore(Builder& build, const For& threads, const Dependence& dependence, LetInliner& lets,
                             Body body);

}  // namespace tirflat
