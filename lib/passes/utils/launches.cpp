// Launches each axis once:
//
//   for b in T.thread_binding(4, "blockIdx.x"):          b = T.launch_thread("blockIdx.x", 4)
//       for i in T.thread_binding(64, "threadIdx.x"):    i = T.launch_thread("threadIdx.x", 64)
//           S[i] = A[b, i]                          =>   S[i] = A[b, i]
//       for j in T.thread_binding(32, "threadIdx.x"):    if i < 32:
//           B[b, j] = S[j * 2]                               B[b, i] = S[i * 2]

#include "passes/utils/launches.h"

#include <unordered_set>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat {
namespace {

/// Finds each axis of a kernel, and an extent that is enough for all its launches.
class AxisSurvey {
 public:
  explicit AxisSurvey(Builder& build) : build_(build), lets_(build) {}

  void visit(Stmt s) {
    const auto* loop = s->as<For>();
    const size_t outerLaunches = open_.size();
    if (loop && isLaunch(*loop)) add(*loop);
    noteDefinitions(s);
    forEachBody(s, [&](Body body) {
      for (const Stmt child : body) visit(child);
    });
    open_.truncate(outerLaunches);
  }

  SmallVector<Launch, 6> launches;

 private:
  void noteDefinitions(Stmt s) {
    if (const auto* loop = s->as<For>()) inner_.insert(loop->var);
    if (const auto* bind = s->as<Bind>()) inner_.insert(bind->defines.begin(), bind->defines.end());
    if (const auto* block = s->as<Block>()) {
      for (const BlockAxis& axis : block->axes) inner_.insert(axis.var);
    }
    if (const auto* let = s->as<Let>()) {
      inner_.insert(let->var);
      if (isKnownAtLaunch(lets_(let->value))) lets_.learn(*let);
    }
  }

  bool isKnownAtLaunch(Expr e) const {
    return e->effect == Effect::Pure && !findExpr(e, [&](Expr part) { return inner_.contains(part->as<Var>()); });
  }

  /// Null if the host cannot bound `extent`.
  Expr boundAtLaunch(Expr extent) const {
    if (inner_.empty() || isKnownAtLaunch(extent)) return extent;
    const Binary* least = asBinary(extent, BinaryOp::Min);
    if (!least) return nullptr;
    const Expr left = boundAtLaunch(least->left);
    return left ? left : boundAtLaunch(least->right);
  }

  void add(const For& loop) {
    build_.loc = loop.loc;
    const Expr own = tripCount(build_, loop);
    const Expr extent = boundAtLaunch(lets_(own));
    if (!extent) {
      fail(loop.loc, "the extent of ", loop.thread.tag, ", ", describe(own),
           ", is not known when the kernel is launched; launch enough threads for every case and guard the body");
    }
    for (const Launch& outer : open_) {
      if (outer.axis == loop.thread && constantDifference(outer.extent, extent).value_or(-1) < 0) {
        fail(loop.loc, loop.thread.tag, " is launched with ", describe(extent), " threads inside a launch with ",
             describe(outer.extent), "; both name the same threads, so give them one extent");
      }
    }
    open_.push_back({loop.thread, loop.var, extent, loop.loc});
    merge(loop, extent);
  }

  void merge(const For& loop, Expr extent) {
    for (Launch& launch : launches) {
      if (launch.axis != loop.thread) continue;
      const std::optional<int64_t> excess = constantDifference(extent, launch.extent);
      if (!excess) launch.extent = build_.fold(BinaryOp::Max, launch.extent, extent);
      if (excess > 0) launch.extent = extent;
      launch.extent = build_.convert(launch.extent, launch.var->type);
      return;
    }
    const bool countsThreads = isLiteral(loop.begin, 0) && !loop.step;
    launches.push_back({loop.thread, countsThreads ? loop.var : build_.renew(loop.var), extent, loop.loc});
  }

  Builder& build_;
  LetInliner lets_;
  std::unordered_set<const Var*> inner_;
  SmallVector<Launch> open_;
};

/// Replaces each launch by its body.
class LaunchRemover final : public Rewriter {
 public:
  LaunchRemover(Builder& build, const Kernel& kernel) : Rewriter(build), kernel_(kernel) { skipsPlain = true; }

 private:
  Expr rewriteExpr(Expr e) override { return changesExprs_ ? descend(e) : e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* loop = s->as<For>(); loop && isLaunch(*loop)) return dissolve(*loop, out);
    if (const auto* realize = s->as<Realize>()) return out.push_back(withScope(descend(realize)->cast<Realize>()));
    if (const auto* allocate = s->as<Allocate>();
        allocate && allocate->buffer->scope() == Scope{} && allocate->contents.empty()) {
      const Var* data = allocate->buffer->data;
      replace(data, build.pointer(data->name, data->pointee, Scope::named(impliedScope())));
      changesExprs_ = true;
    }
    out.push_back(descend(s));
  }

  void dissolve(const For& loop, StmtList& out) {
    const Launch& launch = *kernel_.find(loop.thread);
    const Expr thread = build.convert(launch.var, loop.var->type);
    const Expr extent = apply(tripCount(build, loop));
    if (loop.var != launch.var) {
      replace(loop.var, build.add(loop.step ? build.mul(thread, apply(loop.step)) : thread, apply(loop.begin)));
      changesExprs_ = true;
    }
    const bool wasInThread = inThread_;
    inThread_ |= loop.thread.kind == ThreadKind::Thread;
    const Body body = withPragmas(build, loop, apply(loop.body));
    inThread_ = wasInThread;

    if (constantDifference(extent, launch.extent) == 0) return out.append(body);
    out.push_back(build.ifThen(build.less(thread, extent), body));
  }

  std::string_view impliedScope() const { return inThread_ || kernel_.threadVars().empty() ? "local" : "shared"; }

  Stmt withScope(const Realize& realize) {
    if (!realize.allocates || !realize.scope.empty() || realize.region.buffer->scope() != Scope{}) return &realize;
    Realize scoped = realize;
    scoped.scope = impliedScope();
    return build.stmt(scoped);
  }

  const Kernel& kernel_;
  bool inThread_ = false;
  bool changesExprs_ = false;
};

}  // namespace

Body withPragmas(Builder& build, const For& loop, Body body) {
  build.loc = loop.loc;
  for (const auto& [key, value] : loop.annotations) {
    if (!key.starts_with(keys::kPragmaPrefix) || !value->expr) continue;
    body = build.list({build.attr(key, body, value->expr)});
  }
  return body;
}

Stmt prepended(Builder& build, Body first, For loop) {
  StmtList body(first);
  body.append(loop.body);
  loop.body = build.list(body);
  return build.stmt(loop);
}

void rewriteKernels(Builder& build, FunctionRef<void(const For&, StmtList&)> rewrite) {
  const auto map = [&](Stmt s, StmtList& out) { asKernel(s) ? rewrite(*asKernel(s), out) : out.push_back(s); };
  build.function().body = mapStmts(build, build.function().body, map, [](Stmt s) { return !asKernel(s); });
}

Kernel gatherLaunches(Builder& build, const For& outermost) {
  AxisSurvey survey(build);
  survey.visit(&outermost);
  Kernel kernel;
  for (const ThreadKind kind : {ThreadKind::Block, ThreadKind::Thread}) {
    for (const Launch& launch : survey.launches) {
      if (launch.axis.kind == kind) kernel.launches.push_back(launch);
    }
  }
  const Body nest = build.list<Stmt>({&outermost});
  kernel.body = kernel.launches.empty() ? nest : LaunchRemover(build, kernel).apply(nest);
  return kernel;
}

}  // namespace tirflat
