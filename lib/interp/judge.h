#pragma once

#include "interp/pair.h"

namespace tirflat::interp {

/// What the results of one set of inputs show.
struct Judgement {
  /// A difference that rounding does not explain: "C[3] is 17 in the first and 18 in the second".
  std::string difference;
  /// One that a comparison or a cast may have made of rounding.
  std::string doubt;
  struct Quality {
    /// Most of it is numbers that were compared closely.
    bool isFirm = false;
    /// Some of it is a finite number other than 0.
    bool isTelling = false;
  };
  /// For each result that is written.
  std::vector<std::optional<Quality>> qualities;
  /// The largest relative difference that was put down to rounding.
  double rounding = 0;
  /// What the judgement itself took, in statements.
  int64_t work = 0;
};

/// Where floats differ, it runs both programs again to see how far rounding can take them.
Judgement judge(const Pair& pair, const Inputs& inputs, const Runs& runs);

}  // namespace tirflat::interp
