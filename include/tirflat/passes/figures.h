#pragma once

// What passes decide that is better drawn than said. They note it only for a `PassContext` that has `figures`.

#include <string>
#include <vector>

#include "tirflat/analysis/thread_layout.h"

namespace tirflat {

/// Which thread has which element of a local buffer, or of the nest around a store.
struct TileFigure {
  std::string name;
  SourceLoc loc;
  /// Of the elements' row-major places.
  ThreadLayout layout;
  int64_t columns = 1;
  /// Only then does the layout number registers.
  bool isBuffer = false;
};

/// Where and when the shared buffers of a kernel are in use. Time counts its statements.
struct MemoryFigure {
  struct Range {
    std::string name;
    SourceLoc loc;
    int64_t place, bytes;
    int first, last;
  };
  SourceLoc loc;
  int statements = 0;
  /// If not, each buffer is an array of its own, and the compiler chooses its place.
  bool isPool = false;
  std::vector<Range> ranges;
};

/// In iteration t of a pipeline, a step works on iteration t - stage of its loop.
struct PipelineFigure {
  struct Step {
    /// The memories that it writes.
    std::string writes;
    SourceLoc loc;
    int stage = 0;
    bool isAsync = false;
    bool followsBarrier = false;
  };
  std::string name;
  SourceLoc loc;
  std::optional<int64_t> iterations;
  /// In the order that they run.
  std::vector<Step> steps;
  /// Its stages are run by different warps, so each says only how far the first may get ahead.
  bool isRing = false;
};

struct Figures {
  std::vector<TileFigure> tiles;
  std::vector<MemoryFigure> memories;
  std::vector<PipelineFigure> pipelines;
};

}  // namespace tirflat
