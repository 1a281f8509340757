#include "passes/gpu/lower_gpu.h"

#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Refuses a kernel that is not in the form that the earlier passes leave. Says whether it holds an all-reduce.
bool inspect(const For& loop, const Kernel& kernel) {
  if (kernel.launches.empty()) fail(loop.loc, "run 'lower-threads' before 'lower-gpu'");
  bool reduces = false;
  walkStmts(kernel.body, [&](Stmt s) {
    if (asKernel(s)) fail(s->loc, "run 'lower-threads' before 'lower-gpu'");
    if (s->as<Realize>() || s->as<Bind>() || s->as<Block>()) fail(s->loc, "run 'flatten' before 'lower-gpu'");
    reduces |= asCall(s) && asCall(s)->op == Intrinsic::ThreadAllReduce;
  });
  return reduces;
}

}  // namespace

void lowerThreads(PassContext& context) {
  Builder& build = context.build;
  sinkAllocations(build);
  rewriteKernels(build, [&](const For& loop, StmtList& out) {
    Kernel kernel = gatherLaunches(build, loop);
    kernel.body = interleaveVirtualThreads(build, kernel.body);
    kernel.emit(build, out);
  });
}

void lowerGpu(PassContext& context) {
  Builder& build = context.build;
  SiteFacts facts(build);
  rewriteKernels(build, [&](const For& loop, StmtList& out) {
    Kernel kernel = Kernel::of(loop);
    if (inspect(loop, kernel)) {
      kernel.body = liftCollectives(build, kernel);
      kernel.body = lowerAllReduces(build, kernel);
    }
    kernel.body = lowerWarpMemory(build, kernel);
    const SharedLayout layout(context, facts, kernel);
    kernel.body = placeBarriers(build, facts, kernel, layout);
    kernel.body = liftCollectives(build, kernel);
    kernel.body = layout.apply(kernel.body);
    kernel.emit(build, out);
  });
}

}  // namespace tirflat
