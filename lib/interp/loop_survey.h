#pragma once

// Guesses from the text which loops of host code to run as lanes, or on several cores. A wrong guess costs only time.

#include <unordered_map>

#include "tirflat/ir/function.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::interp {

class LoopSurvey {
 public:
  struct Verdict {
    /// It only computes and stores, and each store to outer memory has an index that changes with the loop.
    bool looksIndependent = false;
    /// The loops from this one on that had best run as lanes. 0 for none.
    int laneLoops = 0;
  };

  /// With `keepsParallelLoops`, those stay in order, and so do the loops around them.
  explicit LoopSurvey(bool keepsParallelLoops) : keepsParallelLoops_(keepsParallelLoops) {}
  const Verdict& of(const For& loop) { return survey(loop); }

 private:
  /// In statements: how many run, and how many single ones take as long.
  struct Estimate {
    double work = 0;
    double time = 0;
  };
  struct Findings : Verdict, Estimate {
    /// Of the perfect nest of such loops that begins here.
    int depth = 0;
    double iterations = 1;
  };

  const Findings& survey(const For& loop);
  Estimate estimate(Body body);

  bool keepsParallelLoops_;
  std::unordered_map<const For*, Findings> findings_;
};

/// Whether the loop is parallel, and is watched for races. One with a layout is watched once it has been given to
/// threads.
bool runsAsTasks(const For& loop);

/// Whether each buffer that the loop writes has a dimension that every access indexes with the loop's variable alone.
/// `isDistinct` says that a buffer shares its memory with no other.
bool isPlainlyIndependent(const For& loop, FunctionRef<bool(const Buffer*)> isDistinct);

}  // namespace tirflat::interp
