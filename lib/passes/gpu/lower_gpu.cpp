// The steps of `lower-threads` and `lower-gpu`, each over every kernel of a function.

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/launches.h"

#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

void changeKernels(Builder& build, FunctionRef<void(Kernel&)> change) {
  rewriteKernels(build, [&](const For& loop, StmtList& out) {
    Kernel kernel = Kernel::of(loop);
    change(kernel);
    kernel.emit(build, out);
  });
}

/// A barrier does not wait for threads that have returned, but a shuffle or a partial sum does need them.
bool reducesAfterReturn(Body body) {
  const auto reduces = [](Expr e) { return asCall(e, Intrinsic::ThreadAllReduce); };
  while (!body.empty() && !findReturn(body.first(1))) body = body.subspan(1);
  return findExpr(body, reduces);
}

}  // namespace

void launchOnce(PassContext& context) {
  Builder& build = context.build;
  sinkAllocations(build);
  rewriteKernels(build, [&](const For& loop, StmtList& out) { gatherLaunches(build, loop).emit(build, out); });
}

void interleaveVirtualThreads(PassContext& context) {
  context.function.body = interleaveVirtualThreads(context.build, context.function.body);
}

void lowerAllReduces(PassContext& context) {
  changeKernels(context.build, [&](Kernel& kernel) {
    if (reducesAfterReturn(kernel.body)) kernel.body = guardReturns(context.build, kernel.body);
    kernel.body = liftCollectives(context.build, kernel);
    kernel.body = lowerAllReduces(context.build, kernel);
  });
}

void lowerWarpMemory(PassContext& context) {
  changeKernels(context.build, [&](Kernel& kernel) { kernel.body = lowerWarpMemory(context.build, kernel); });
}

/// One step, since the barriers need to know which buffers share room while they are still separate buffers.
void synchronize(PassContext& context) {
  Builder& build = context.build;
  SiteFacts facts(build);
  Aliases aliases(build);
  changeKernels(build, [&](Kernel& kernel) {
    const SharedLayout layout(context, facts, kernel);
    kernel.body = placeBarriers(build, facts.at(nullptr), aliases, kernel, layout);
    kernel.body = liftCollectives(build, kernel);
    kernel.body = layout.apply(kernel.body);
  });
}

}  // namespace tirflat
