#pragma once

#include "driver/outcome.h"
#include "driver/plan.h"
#include "tirflat/interp/profile.h"

namespace tirflat {

struct ModuleProfile {
  /// A function that cannot be profiled leaves an error here, and does not stop the others.
  Outcome outcome;
  std::vector<KernelProfile> kernels;
};

/// Lowers the functions as a plan for CUDA does, and runs a sample of each kernel's blocks.
ModuleProfile profileModule(const Source& source, const Plan& plan, const ExecutionOptions& execution);

/// "main_kernel_1", as it ends in the CUDA.
std::string nameOf(const KernelProfile& kernel);
std::string_view nameOf(AccessProfile::Kind kind);

}  // namespace tirflat
