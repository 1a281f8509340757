// The steps of `lower-threads` and `lower-gpu`, each over every kernel of a function.

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/launches.h"

#include "tirflat/ir/hopper.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

void changeKernels(Builder& build, FunctionRef<void(Kernel&)> change) {
  rewriteKernels(build, [&](const For& loop, StmtList& out) {
    Kernel kernel = Kernel::of(loop);
    const Body before = kernel.body;
    change(kernel);
    std::ranges::equal(before, kernel.body) ? out.push_back(&loop) : kernel.emit(build, out);
  });
}

bool reduces(Body body) {
  return findNonPlain(body, [](Expr e) { return asCall(e, Intrinsic::ThreadAllReduce); });
}

void lowerAllReducesIn(Builder& build, Kernel& kernel) {
  if (runsFreely(kernel.body) && reduces(kernel.body))
    fail(kernel.launches[0].loc, "a kernel that orders itself cannot have an all-reduce; use shuffles");
  // A barrier does not wait for threads that have returned, but a shuffle or a partial sum does need them.
  Body rest = kernel.body;
  while (!rest.empty() && !findReturn(rest.first(1))) rest = rest.subspan(1);
  if (reduces(rest)) kernel.body = guardReturns(build, kernel.body);
  kernel.body = liftCollectives(build, kernel);
  kernel.body = lowerAllReduces(build, kernel);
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
  changeKernels(context.build, [&](Kernel& kernel) { lowerAllReducesIn(context.build, kernel); });
}

void lowerWarpMemory(PassContext& context) {
  changeKernels(context.build, [&](Kernel& kernel) { kernel.body = lowerWarpMemory(context.build, kernel); });
}

/// One step, since the barriers need to know which buffers share room while they are still separate buffers.
void synchronize(PassContext& context) {
  Builder& build = context.build;
  SiteCursor cursor(build);
  Aliases aliases(build);
  changeKernels(build, [&](Kernel& kernel) {
    if (runsFreely(kernel.body))
      return void(kernel.body = SharedLayout(context, cursor, aliases, kernel).apply(kernel.body));
    // Lifting a barrier out of an uneven loop may add an all-reduce, which needs room and barriers in its turn.
    while (true) {
      const SharedLayout layout(context, cursor, aliases, kernel);
      kernel.body = placeBarriers(build, cursor.at(nullptr), aliases, kernel, layout);
      kernel.body = liftCollectives(build, kernel);
      if (!reduces(kernel.body)) return void(kernel.body = layout.apply(kernel.body));
      lowerAllReducesIn(build, kernel);
    }
  });
  context.function.isSynchronized = true;
}

}  // namespace tirflat
