#include "tirflat/analysis/kernel.h"

#include <algorithm>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/target.h"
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

ThreadGroups Kernel::groupsAlong(Builder& build, Vars axes) const {
  const Expr zero = build.integer(0);
  const Expr one = build.integer(1);
  ThreadGroups groups{zero, zero, zero, one, one, one};
  bool isEven = true;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = find(ThreadAxis::thread(dimension));
    if (!launch || isLiteral(launch->extent, 1)) continue;
    const auto count = [&](Expr& number, Expr& size) {
      number = build.add(build.mul(build.convert(launch->var, kInt32), size), number);
      size = build.mul(size, build.convert(launch->extent, kInt32));
    };
    if (std::find(axes.begin(), axes.end(), launch->var) != axes.end()) {
      const int64_t spacing = literalValue(groups.groupCount).value_or(0);
      isEven &= isLiteral(groups.groupSize, 1) || spacing == groups.spacing;
      groups.spacing = spacing;
      count(groups.member, groups.groupSize);
    } else {
      count(groups.group, groups.groupCount);
    }
    count(groups.thread, groups.blockSize);
  }
  if (!isEven || !groups.blockSize->as<IntImm>()) groups.spacing = 0;
  return groups;
}

std::optional<Warps> Warps::of(Builder& build, const Kernel& kernel) {
  Warps warps(build);
  int64_t size = 1;
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = kernel.find(ThreadAxis::thread(dimension));
    if (!launch) continue;
    const int64_t extent = kernel.threadExtent(dimension).value_or(0);
    const int64_t lanes = std::min(extent, kernel.lanesAlong(dimension));
    if (lanes < 1 || extent > Target::kMaxThreadsPerBlock || extent % lanes != 0) return std::nullopt;
    size *= lanes;
    warps.count_ *= extent / lanes;
    const Var* thread = launch->var;
    warps.dimensions_.push_back({thread, {build.renew(thread), extent / lanes}, {build.renew(thread), lanes}});
    if (lanes == 1) continue;
    warps.lanes_.insert(warps.lanes_.begin(), warps.dimensions_.back().lane);
    warps.divergent_.append(VarList{thread, warps.lanes_[0].var});
  }
  return size == kWarpSize ? std::optional(warps) : std::nullopt;
}

void Warps::bind(Analyzer& analyzer) const {
  for (const Dimension& d : dimensions_) {
    for (const auto [var, extent] : {d.warp, d.lane}) {
      analyzer.bindRange(var, build_.integer(0, var->type), build_.integer(extent, var->type));
    }
  }
}

Linear Warps::split(Analyzer& analyzer, Linear sum, bool namesWarps) const {
  for (const Dimension& d : dimensions_) {
    if (d.lane.extent == 1) continue;
    const Linear warp =
        namesWarps ? analyzer.linear(d.warp.var) : analyzer.floorDiv(analyzer.linear(d.thread), d.lane.extent);
    sum = analyzer.refine(sum, d.thread, warp * d.lane.extent + analyzer.linear(d.lane.var));
  }
  return sum;
}

Expr Warps::join(Expr e) const {
  SmallVector<Replacement> replacements;
  for (const Dimension& d : dimensions_) {
    replacements.push_back({d.warp.var, build_.floorDiv(d.thread, d.lane.extent)});
    replacements.push_back({d.lane.var, d.warp.extent == 1 ? d.thread : build_.floorMod(d.thread, d.lane.extent)});
  }
  return substitute(build_, e, replacements);
}

Expr Warps::number() const {
  Expr number = build_.integer(0);
  for (size_t i = dimensions_.size(); i-- > 0;) {
    const Part& warp = dimensions_[i].warp;
    if (warp.extent > 1) number = build_.add(build_.mul(number, warp.extent), build_.convert(warp.var, kInt32));
  }
  return join(number);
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
