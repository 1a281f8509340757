#pragma once

#include <vector>

#include "driver/pipeline.h"

namespace tirflat {

/// What the file that `--config` names holds.
struct Configuration {
  std::vector<TaggedMemory> memories;
  Pipeline pipeline;
  /// These hold wherever their pass runs, unless the pipeline gives another value.
  std::vector<OptionValue> passOptions;
};

/// Throws an `InputError` located in `source`.
Configuration parseConfiguration(const Source& source);

}  // namespace tirflat
