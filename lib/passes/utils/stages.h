#pragma once

// The annotations that ask for a software pipeline, as TVM spells them.

#include <vector>

#include "tirflat/ir/keys.h"
#include "tirflat/passes/pass.h"

namespace tirflat {

/// Each statement of a loop that is no definition is a step. A loop that is pipelined itself is three: its prologue,
/// steady state and epilogue. In iteration t of the pipeline, a step works on iteration t - stage of the source.
struct Stages {
  std::vector<int64_t> stage;
  /// The place of each step within an iteration.
  std::vector<int64_t> order;
  /// The stages whose copies may be asynchronous.
  std::vector<int64_t> async;

  static bool areOn(Stmt s);
  /// Nothing if one of the annotations is no list of integers.
  static std::optional<Stages> of(const For& loop);
  /// `loop` with these annotations in the place of its own. An empty list leaves none.
  For annotate(Builder& build, For loop) const;
};

/// The memory that a double-buffer attribute names. Null for any other statement.
const Var* doubleBuffered(Stmt s);
/// An attribute that marks a step, a local stage or a double buffer.
bool isHint(Stmt s);
Body withoutHints(Builder& build, Body body);

}  // namespace tirflat
