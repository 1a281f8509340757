// Runs the steps of `lower-blocks`. TVM's matching pass for gathering the launches is UnifyThreadBinding.

#include "passes/blocks/lower_blocks.h"
#include "passes/utils/launches.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// Gives each kernel one variable for each thread axis, so that a buffer can belong to a thread across several loops.
void gatherAllLaunches(Builder& build) {
  rewriteKernels(build, [&](const For& kernel, StmtList& out) {
    try {
      gatherLaunches(build, kernel).emit(build, out);
    } catch (const InputError&) {
      // It can still be flattened and interpreted. `lower-threads` says why it cannot be launched.
      out.push_back(&kernel);
    }
  });
}

}  // namespace

void lowerBlocks(PassContext& context) {
  bool hasBlocks = false;
  bool hasThreads = false;
  bool hasBindings = false;
  walkStmts(context.function.body, [&](Stmt s) {
    hasBlocks |= s->kind == StmtKind::Block;
    hasThreads |= asKernel(s) != nullptr;
    hasBindings |= s->as<For>() && s->cast<For>().loopKind == LoopKind::ThreadBinding;
  });
  const OpenedBlocks blocks = hasBlocks ? openBlocks(context.build) : OpenedBlocks();
  if (hasBindings || (hasBlocks && hasThreads)) gatherAllLaunches(context.build);
  if (blocks.hasThreadReductions) lowerThreadReductions(context.build);
  if (blocks.hasBuffers) placeBuffers(context.build, blocks, context.diagnostics);
}

}  // namespace tirflat
