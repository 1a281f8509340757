#include "passes/wmma/kernel_view.h"

#include "tirflat/analysis/uniformity.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat::wmma {

Warps requireWarps(Builder& build, const Outline& outline) {
  if (const Stmt jump = findStmt<Jump>(only(outline[0].stmt))) {
    fail(jump->loc, "a thread may leave its warp here; use a guard around the statements instead");
  }
  const Kernel kernel = Kernel::of(outline[0].stmt->cast<For>());
  if (const std::optional<Warps> warps = Warps::of(build, kernel)) return *warps;
  for (const Launch& launch : kernel.launches) {
    const int64_t extent = literalValue(launch.extent).value_or(0);
    if (launch.axis.kind != ThreadKind::Thread || (extent >= 1 && extent <= Target::kMaxThreadsPerBlock)) continue;
    fail(launch.loc, launch.axis.tag, " has ", describe(launch.extent), " threads; it needs a constant from 1 to ",
         Target::kMaxThreadsPerBlock);
  }
  fail(kernel.launches.back().loc, "a block of ", *kernel.threadExtent(0), "x", *kernel.threadExtent(1), "x",
       *kernel.threadExtent(2),
       " threads does not divide into equal boxes of 32; use extents such as 32x4x1 or 2x16x4");
}

NestLoops KernelView::lanes() const {
  NestLoops loops;
  for (const auto [var, extent] : warps.lanes()) loops.push_back({var, extent});
  return loops;
}

void KernelView::bind(const NestLoops& loops) const {
  for (const NestLoop& loop : loops) {
    analyzer.bindRange(loop.var, build.integer(0, loop.var->type), build.integer(loop.extent, loop.var->type));
  }
}

Linear KernelView::addLoop(std::string_view name, int64_t extent, NestLoops& loops, LoopKind kind) const {
  if (extent == 1) return 0;
  loops.push_back({build.var(name), extent, kind});
  bind({loops.back()});
  return analyzer.linear(loops.back().var);
}

NodeId KernelView::findWriter(Expr e, NodeId begin, NodeId end) const {
  NodeId first = kNoNode;
  walk(e, [&](Expr inner) {
    const auto* load = inner->as<Load>();
    const NodeId writer = load ? findUser(load->buffer->data, begin, end, kNoNode, /*writers=*/true) : kNoNode;
    if (writer != kNoNode) first = end = writer;
  });
  return first;
}

NodeId KernelView::findUser(const Var* data, NodeId begin, NodeId end, NodeId except, bool writers) const {
  NodeId first = kNoNode;
  const auto search = [&](const Var* root) {
    if (!outline.find(root) || (writers && !outline.find(root)->isWritten)) return;
    for (const Access* access : outline.accessesTo(root, begin, end)) {
      if (access->statement != except && (!writers || access->writes())) return void(first = end = access->statement);
    }
  };
  const Var* own = aliases.rootOf(data);
  search(own);
  search(nullptr);
  if (!own) {
    for (const RootAccesses& other : outline.roots) search(other.root);
  } else if (aliases.isParameter(own) && aliases.argumentsMayOverlap()) {
    for (const Param& param : build.function().params) search(param.buffer ? param.buffer->data : param.var);
  }
  return first;
}

Position::Position(const KernelView& kernel, NodeId id)
    : cursor_(kernel.analyzer), scope_(cursor_.at(kernel.outline[id].site)) {
  // A guard's own sum may read differently now that all the ranges are narrower, and will be asked about in that form.
  ExprList guards;
  for (const ControlSite* site = kernel.outline[id].site; site; site = site->parent) {
    if (site->condition) guards.push_back(site->condition);
  }
  for (size_t i = guards.size(); i-- > 0;) kernel.analyzer.assume(guards[i]);
  kernel.warps.bind(kernel.analyzer);
  kernel.build.loc = kernel.outline.loc(id);
}

Position::Position(const KernelView& kernel, const Nest& nest) : Position(kernel, nest.root) {
  kernel.bind(nest.loops);
  kernel.build.loc = kernel.outline.loc(nest.store);
}

void trimToGuard(const KernelView& kernel, Nest& nest) {
  if (!nest.guard) return;
  const Position position(kernel, nest);
  kernel.analyzer.assume(nest.guard);
  for (NestLoop& loop : nest.loops) {
    loop.extent = std::clamp<int64_t>(kernel.analyzer.bounds(loop.var).hi, 0, loop.extent - 1) + 1;
  }
}

void requireWholeWarps(const KernelView& kernel, NodeId id) {
  const Vars divergent = kernel.warps.divergent();
  const auto split = [&](const Linear& sum) { return kernel.warps.split(kernel.analyzer, sum); };
  while ((id = kernel.outline[id].parent) != kNoNode) {
    const Stmt s = kernel.outline[id].stmt;
    const auto* loop = s->as<For>();
    const auto* attr = s->as<Attr>();
    if ((attr && attr->value->effect == Effect::Pure) || (loop && (loop->isThread() || loop->literalExtent()))) {
      continue;
    }
    const Position position(kernel, id);
    forEachExpr(s, [&](Expr e) {
      if (loop ? !kernel.analyzer.dependsOn(split(kernel.analyzer.linear(e)), divergent)
               : uniformCondition(kernel.build, kernel.analyzer, e, divergent, split) != nullptr)
        return;
      fail(s->loc, "`", describe(e), "` may differ between the threads of a warp, which must all make a tensor-core ",
           "call together; let it depend on whole warps only");
    });
  }
}

}  // namespace tirflat::wmma
