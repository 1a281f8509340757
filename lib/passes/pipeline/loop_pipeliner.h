#pragma once

// Pipelines one loop whose steps are known.

#include "passes/pipeline/phases.h"
#include "passes/utils/stages.h"
#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/passes/figures.h"

namespace tirflat::pipeline {

struct PipelineRequest {
  /// Without the annotations. Its body does not count.
  For loop;
  Stages stages;
  /// Only allocations and views.
  StmtList definitions;
  std::vector<Body> steps;
  /// The memories that were asked to have two versions.
  VarList doubled;
  /// The whole block runs the loop together, so it may hold barriers.
  bool maySynchronize = false;
  bool hasAsyncCopies = false;
  /// The variables that tell the threads of a block apart.
  VarList threads;
  /// Null unless the length of the loop differs between them.
  const Uniformity* uneven = nullptr;
  /// Shared memory that further versions may take.
  int64_t spareSharedBytes = 0;
  /// May be null.
  Figures* figures = nullptr;
};

struct PipelinedLoop {
  /// Why the loop cannot be pipelined. If this is empty, the rest is set.
  std::string obstacle;
  StmtList definitions;
  Phases phases;
  bool hasBarriers = false;
  int64_t addedSharedBytes = 0;
  /// "3 versions of A_tile, ..."
  std::string summary;
};

PipelinedLoop pipelineLoop(Builder& build, Analyzer& analyzer, Aliases& aliases, const PipelineRequest& request);

}  // namespace tirflat::pipeline
