// The forms that the contracts of passes speak of. Each test is one walk, since the runner asks before many passes.

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "passes/storage/storage_uses.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

bool definesShapedBuffer(Stmt s) { return s->as<Block>() || s->as<Realize>() || s->as<Bind>(); }

bool definesUnsizedTaggedMemory(Stmt s) {
  if (const auto* realize = s->as<Realize>(); realize && realize->allocates) {
    return (realize->scope.empty() ? realize->region.buffer->scope() : Scope::named(realize->scope)).isTagged();
  }
  const auto* block = s->as<Block>();
  return block && std::ranges::any_of(block->buffers, [](const Buffer* buffer) { return buffer->scope().isTagged(); });
}

bool usesShapedBuffer(Stmt s) {
  return definesShapedBuffer(s) || (s->as<Store>() && !hasFlatGeometry(*s->cast<Store>().buffer)) ||
         findOwnNonPlain(s, [](Expr e) { return e->as<Load>() && !hasFlatGeometry(*e->cast<Load>().buffer); });
}

bool isTileKernel(Stmt s) { return s->as<Attr>() && s->cast<Attr>().key == keys::kThreads; }

bool isFlatOutsideTiles(const Function& function) {
  return !findStmt(function.body, &usesShapedBuffer, [](Stmt s) { return !isTileKernel(s); });
}

bool lacksAddress(Stmt s) {
  return (s->as<Allocate>() && s->cast<Allocate>().buffer->scope().isTagged()) || definesUnsizedTaggedMemory(s) ||
         findOwnNonPlain(s, [](Expr e) { return asCall(e, Intrinsic::AccessPointer) != nullptr; });
}

bool launches(Stmt s) { return s->as<For>() && isLaunch(s->cast<For>()); }

bool isNormal(Stmt outermost) {
  Kernel kernel{.body = only(outermost)};
  while (kernel.body.size() == 1 && launches(kernel.body[0])) {
    const For& loop = kernel.body[0]->cast<For>();
    const auto clashes = [&](const Launch& outer) {
      return outer.axis == loop.thread || outer.axis.kind > loop.thread.kind || mentions(loop.end, outer.var);
    };
    if (!isLiteral(loop.begin, 0) || loop.step || std::ranges::any_of(kernel.launches, clashes)) return false;
    kernel.launches.push_back({loop.thread, loop.var, loop.end, loop.loc});
    kernel.body = loop.body;
  }
  // Memory without a scope has yet to take one from the launches around it.
  return !findStmt(kernel.body, [&](Stmt s) {
    const auto* allocate = kernel.launches.empty() ? nullptr : s->as<Allocate>();
    return launches(s) || (allocate && allocate->buffer->scope() == Scope{} && allocate->contents.empty());
  });
}

bool hasNormalKernels(const Function& function) {
  const auto isHost = [](Stmt s) { return !asKernel(s); };
  return !findStmt(
             function.body, [&](Stmt s) { return !isHost(s) && !isNormal(s); }, isHost) &&
         !canSinkAllocations(function);
}

bool isVirtualThread(Stmt s) { return s->as<For>() && s->cast<For>().thread.kind == ThreadKind::Virtual; }

bool isPipelined(Stmt s) { return s->as<For>() && findAnnotation(s->cast<For>().annotations, keys::kPipelineStage); }

bool isAllReduce(Stmt s) { return asCall(s, Intrinsic::ThreadAllReduce); }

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
    {kDistributed, "no kernel is in the tile form", none<isTileKernel>},
    {kNoBlocks, "no block is left", [](const Function& function) { return !findStmt<Block>(function.body); }},
    {kTaggedMemorySized, "each buffer in a tagged memory is an allocation", none<definesUnsizedTaggedMemory>},
    {kAllocated, "no block, realize or bind is left", none<definesShapedBuffer>},
    {kFlatOutsideTiles, "every access outside the tile form is flat", isFlatOutsideTiles},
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

SmallVector<Form> each(Forms forms) {
  SmallVector<Form> list;
  for (; forms != 0; forms &= forms - 1) list.push_back(static_cast<Form>(forms & -forms));
  return list;
}

}  // namespace tirflat
