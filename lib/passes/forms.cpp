// The forms that the contracts of passes speak of. Each test is one walk, since the runner asks before many passes.

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

bool isBlock(Stmt s) { return s->as<Block>() != nullptr; }

bool definesShapedBuffer(Stmt s) { return s->as<Block>() || s->as<Realize>() || s->as<Bind>(); }

bool definesUnsizedTaggedMemory(Stmt s) {
  if (const auto* realize = s->as<Realize>(); realize && realize->allocates) {
    return (realize->scope.empty() ? realize->region.buffer->scope() : Scope::named(realize->scope)).isTagged();
  }
  const auto* block = s->as<Block>();
  return block && std::ranges::any_of(block->buffers, [](const Buffer* buffer) { return buffer->scope().isTagged(); });
}

/// Axis separators ask for an index for each group of axes.
bool isFlattened(const Buffer& buffer) {
  return buffer.isFlat() || (buffer.rank() > 1 && buffer.rank() == buffer.axisSeparators.size() + 1);
}

bool hasExpr(Stmt s, FunctionRef<bool(Expr)> test) {
  bool found = false;
  forEachExpr(s, [&](Expr e) { found = found || findExpr(e, test); });
  return found;
}

bool usesShapedBuffer(Stmt s) {
  return definesShapedBuffer(s) || (s->as<Store>() && !isFlattened(*s->cast<Store>().buffer)) ||
         hasExpr(s, [](Expr e) { return e->as<Load>() && !isFlattened(*e->cast<Load>().buffer); });
}

bool lacksAddress(Stmt s) {
  return (s->as<Allocate>() && s->cast<Allocate>().buffer->scope().isTagged()) || definesUnsizedTaggedMemory(s) ||
         hasExpr(s, [](Expr e) { return asCall(e, Intrinsic::AccessPointer) != nullptr; });
}

/// Memory without a scope takes one from the launches around it.
bool dependsOnLaunches(Stmt s) {
  const auto* allocate = s->as<Allocate>();
  return (s->as<For>() && isLaunch(s->cast<For>())) ||
         (allocate && allocate->buffer->scope() == Scope{} && allocate->contents.empty());
}

bool launchesOnce(Body body) {
  return std::ranges::all_of(body, [](Stmt s) {
    if (!asKernel(s)) {
      bool all = true;
      forEachBody(s, [&](Body inner) { all = all && launchesOnce(inner); });
      return all;
    }
    Kernel kernel{.body = only(s)};
    while (kernel.body.size() == 1 && asKernel(kernel.body[0]) && isLaunch(*asKernel(kernel.body[0]))) {
      const For& loop = *asKernel(kernel.body[0]);
      if (!isLiteral(loop.begin, 0) || loop.step || kernel.find(loop.thread)) return false;
      if (loop.thread.kind == ThreadKind::Block && !kernel.threadVars().empty()) return false;
      for (const Launch& outer : kernel.launches) {
        if (mentions(loop.end, outer.var)) return false;
      }
      kernel.launches.push_back({loop.thread, loop.var, loop.end, loop.loc});
      kernel.body = loop.body;
    }
    if (kernel.launches.empty())
      return !findStmt(kernel.body, [](Stmt inner) { return asKernel(inner) && isLaunch(*asKernel(inner)); });
    return !findStmt(kernel.body, &dependsOnLaunches);
  });
}

bool hasNormalKernels(const Function& function) { return launchesOnce(function.body) && !canSinkAllocations(function); }

bool isVirtualThread(Stmt s) { return s->as<For>() && s->cast<For>().thread.kind == ThreadKind::Virtual; }

bool isPipelined(Stmt s) { return s->as<For>() && findAnnotation(s->cast<For>().annotations, keys::kPipelineStage); }

bool isAllReduce(Stmt s) { return asCall(s) && asCall(s)->op == Intrinsic::ThreadAllReduce; }

bool kernelReduces(Stmt s) { return asKernel(s) && findStmt(only(s), &isAllReduce); }

bool isVectorized(Stmt s) { return s->as<For>() && s->cast<For>().loopKind == LoopKind::Vectorized; }

template <bool (*Test)(Stmt)>
bool none(const Function& function) {
  return !findStmt(function.body, Test);
}

struct FormInfo {
  Form form;
  std::string_view description;
  bool (*holds)(const Function&);
};

constexpr FormInfo kForms[] = {
    {kNoBlocks, "no block is left", none<isBlock>},
    {kTaggedMemorySized, "each buffer in a tagged memory is an allocation", none<definesUnsizedTaggedMemory>},
    {kAllocated, "no block, realize or bind is left", none<definesShapedBuffer>},
    {kFlat, "every access is flat", none<usesShapedBuffer>},
    {kAddressed, "no access pointer or tagged allocation is left", none<lacksAddress>},
    {kLaunchedOnce, "each kernel launches each axis once, around its memory", hasNormalKernels},
    {kNoVirtualThreads, "no virtual thread is left", none<isVirtualThread>},
    {kNoPipelines, "no loop asks for a pipeline", none<isPipelined>},
    {kNoAllReduces, "no kernel has an all-reduce", none<kernelReduces>},
    {kNoVectorizedLoops, "no vectorized loop is left", none<isVectorized>},
};

const FormInfo& infoOf(Form form) { return *std::ranges::find(kForms, form, &FormInfo::form); }

}  // namespace

bool isIn(Form form, const Function& function) { return infoOf(form).holds(function); }

std::string_view describe(Form form) { return infoOf(form).description; }

std::vector<Form> each(Forms forms) {
  std::vector<Form> list;
  for (const FormInfo& info : kForms) {
    if (forms & info.form) list.push_back(info.form);
  }
  return list;
}

}  // namespace tirflat
