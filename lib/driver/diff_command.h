#pragma once

#include "driver/run_command.h"

namespace tirflat {

struct DiffCommand : InterpretOptions {
  /// Two or more, in the order of a pipeline.
  std::vector<std::string> inputs;
  /// `--run`
  bool byRunning = false;
  /// `--seed`
  uint64_t seed = 0;
};

}  // namespace tirflat
