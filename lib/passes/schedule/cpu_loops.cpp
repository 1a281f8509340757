#include "passes/schedule/cpu_loops.h"

#include <algorithm>

#include "tirflat/ir/keys.h"

namespace tirflat::schedule {
namespace {

/// So that the cores of a large processor get about the same work.
constexpr int64_t kEnoughTasks = 128;
/// Finding its place in fused loops takes divisions.
constexpr double kSmallestTask = 64;
constexpr int64_t kSymbolicExtent = 4096;

class ScalarPlacer final : public Rewriter {
 public:
  ScalarPlacer(Builder& build, const Buffer* scalar, const Load* element)
      : Rewriter(build), scalar_(scalar), element_(element) {}

 private:
  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    if (buffer->data != scalar_->data) return;
    buffer = element_->buffer;
    indices = element_->indices;
  }

  const Buffer* const scalar_;
  const Load* const element_;
};

}  // namespace

Stmt loopOver(Site site, std::string_view name, Expr extent, LoopKind kind, BodyFor body) {
  Builder& build = site.build;
  const Var* var = build.var(name, extent->type);
  const Analyzer::Scope scope(site.analyzer);
  site.analyzer.bindRange(var, build.constant(0, var->type), extent);
  For loop = build.loop(var, extent, body(var), kind)->cast<For>();
  if (kind == LoopKind::Vectorized)
    loop.annotations = build.annotate({}, keys::kIndependent, build.datum(build.index(1)));
  return build.stmt(loop);
}

Expr Strips::count(Site site) const {
  // Adding to the extent could overflow.
  return site.build.add(site.build.floorDiv(site.build.sub(extent, 1), width), 1);
}

Expr Strips::lengthOf(Site site, Expr strip) const {
  return site.analyzer.simplify(site.build.fold(BinaryOp::Min, site.build.sub(extent, startOf(site, strip)), width));
}

Body spread(Site site, const LoopList& loops, Body body, bool usesThreads) {
  Builder& build = site.build;
  FusedLoops tasks;
  const auto rest = [&](size_t first) { return wrapInLoops(build, LoopList(std::span(loops).subspan(first)), body); };
  for (int64_t known = 1; usesThreads && known < kEnoughTasks && tasks.loops.size() < loops.size();) {
    const For* loop = loops[tasks.loops.size()];
    if (!tasks.loops.empty() && workOf(rest(tasks.loops.size() + 1)) < kSmallestTask) break;
    tasks.loops.push_back(loop);
    known *= std::clamp<int64_t>(loop->literalExtent().value_or(1), 1, kEnoughTasks);
  }
  body = rest(tasks.loops.size());
  if (tasks.loops.empty()) return body;
  const std::string_view name = tasks.loops.size() == 1 ? tasks.loops[0]->var->name : "task";
  return build.list({loopOver(site, name, tasks.extent(build, site.analyzer), LoopKind::Parallel, [&](Expr task) {
    SmallVector<Replacement> values;
    tasks.unfuse(build, task, values);
    StmtList named;
    for (Replacement& one : values) {
      if (!one.value->as<Var>())
        one.value = build.define(one.var->name, build.convert(one.value, one.var->type), named);
    }
    named.append(instantiate(build, body, values));
    return build.list(named);
  })});
}

Body withScalarAt(Builder& build, Body body, const Buffer* scalar, const Load* element) {
  return ScalarPlacer(build, scalar, element).apply(body);
}

double workOf(Body body) {
  double work = 0;
  for (const Stmt s : body) {
    const auto* loop = s->as<For>();
    const auto extent = loop ? constantDifference(loop->end, loop->begin) : 1;
    const int64_t runs = std::max<int64_t>(extent.value_or(kSymbolicExtent), 0);
    work += s->as<Store>() ? 1 : 0;
    forEachBody(s, [&](Body inner) { work += static_cast<double>(runs) * workOf(inner); });
  }
  return work;
}

}  // namespace tirflat::schedule
