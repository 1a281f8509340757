#include "tirflat/analysis/kernel.h"

#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {

Kernel Kernel::of(const For& outermost) {
  Kernel kernel;
  for (const For* loop = &outermost; loop && isLaunch(*loop);) {
    kernel.launches.push_back({loop->thread, loop->var, loop->end, loop->loc});
    kernel.body = loop->body;
    loop = loop->body.size() == 1 ? loop->body[0]->as<For>() : nullptr;
  }
  return kernel;
}

void Kernel::emit(Builder& build, StmtList& out) const {
  Body nest = body;
  for (size_t i = launches.size(); i-- > 0;) {
    build.loc = launches[i].loc;
    nest = build.list({build.launch(launches[i].axis, launches[i].var, launches[i].extent, nest)});
  }
  out.append(nest);
}

const Launch* Kernel::find(ThreadAxis axis) const {
  for (const Launch& launch : launches) {
    if (launch.axis == axis) return &launch;
  }
  return nullptr;
}

VarList Kernel::threadVars() const {
  VarList vars;
  for (const Launch& launch : launches) {
    if (launch.axis.kind == ThreadKind::Thread) vars.push_back(launch.var);
  }
  return vars;
}

std::optional<int64_t> Kernel::threadExtent(int dimension) const {
  const Launch* launch = find(ThreadAxis::thread(dimension));
  return launch ? literalValue(launch->extent) : 1;
}

int64_t Kernel::lanesAlong(int dimension) const {
  int64_t lanes = kWarpSize;
  for (int inner = 0; inner < dimension; ++inner) {
    const int64_t extent = threadExtent(inner).value_or(0);
    if (extent <= 0 || (lanes % extent != 0 && extent % lanes != 0)) return 0;
    lanes = std::max<int64_t>(lanes / extent, 1);
  }
  return lanes;
}

std::optional<int64_t> Kernel::threadCount() const {
  int64_t count = 1;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const std::optional<int64_t> extent = threadExtent(dimension);
    if (!extent) return std::nullopt;
    count *= std::clamp<int64_t>(*extent, 0, 1 << 20);
  }
  return count;
}

int64_t leastSharedBytes(Body body, Analyzer* analyzer) {
  int64_t bytes = 0;
  walkStmts(body, [&](Stmt s) {
    const Buffer* buffer = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
    if (!buffer || buffer->scope().kind != MemoryKind::Shared || buffer->rank() != 1) return;
    const int64_t size = analyzer ? analyzer->bounds(buffer->shape[0]).lo : literalValue(buffer->shape[0]).value_or(0);
    bytes += ceilDiv(std::clamp<int64_t>(size, 0, INT32_MAX) * buffer->dtype.totalBits(), 8);
  });
  return bytes;
}

const For* asKernel(Stmt s) {
  const auto* loop = s->as<For>();
  return loop && (isLaunch(*loop) || loop->thread.kind == ThreadKind::Virtual) ? loop : nullptr;
}

}  // namespace tirflat
