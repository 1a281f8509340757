// Runs the steps of an annotated loop on different iterations at once, so that later data is on its way meanwhile.
// TVM's matching passes are InjectSoftwarePipeline and InjectPTXAsyncCopy.
//
//   for k in T.serial(8, annotations=stages [0, 1]):       S = T.alloc_buffer((2 * 64,), scope="shared")
//       S = T.alloc_buffer((64,), scope="shared")          S[t] = X[t]
//       S[t] = X[k * 64 + t]                         =>    for k in range(7):
//       use(S[63 - t])                                         T.tvm_storage_sync("shared")
//                                                              S[(k + 1) % 2 * 64 + t] = X[(k + 1) * 64 + t]
//                                                              use(S[k % 2 * 64 + 63 - t])
//                                                          T.tvm_storage_sync("shared")
//                                                          use(S[64 + 63 - t])
//
// Every two accesses that may conflict keep their order. A loop for which that cannot be proved stays as it is.

#include <algorithm>

#include "passes/pipeline/async_copies.h"
#include "passes/pipeline/loop_pipeliner.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/let_inliner.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::pipeline {
namespace {

/// A pipeline holds its body several times, so nested ones multiply. Those around a body that has grown more stay
/// loops.
constexpr int64_t kMaxGrowth = 8;

int64_t sizeOf(Body body) {
  int64_t statements = 0;
  walkStmts(body, [&](Stmt) { ++statements; });
  return statements;
}

class PipelineLoops final : public ScopedRewriter {
 public:
  explicit PipelineLoops(PassContext& context)
      : ScopedRewriter(context.build), context_(context), aliases_(context.build) {
    skipsPlain = true;
  }

 private:
  /// What surrounds a statement.
  struct Enclosure {
    bool inKernel = false;
    /// In a loop that a kernel's threads run.
    bool repeats = false;
    /// Not every thread of the block may get here, or an enclosing pipeline will move it.
    bool forbidsBarriers = false;
  };

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (isAttr(s, keys::kMayLag)) return letCopiesLag(s->cast<Attr>().body, out);
    if (isHint(s)) return out.append(apply(s->cast<Attr>().body));
    if (Stages::areOn(s)) return writeOut(pipeline(s->cast<For>()), out);

    const Enclosure outer = enclosure_;
    if (const For* outermost = enclosure_.inKernel ? nullptr : asKernel(s)) {
      startKernel(*outermost);
    } else if (enclosure_.inKernel && !asKernel(s) && (s->as<For>() || s->as<If>() || s->as<While>())) {
      enclosure_.repeats = enclosure_.repeats || !s->as<If>();
      enclosure_.forbidsBarriers = enclosure_.forbidsBarriers || !isUniform(s);
    }
    out.push_back(descend(s));
    enclosure_ = outer;
  }

  void letCopiesLag(Body body, StmtList& out) {
    const auto readsShared = [](Expr e) {
      return e->as<Load>() && e->cast<Load>().buffer->scope().kind == MemoryKind::Shared;
    };
    const bool mayLag = context_.target.has(Feature::AsyncCopy) && !findNonPlain(body, readsShared);
    bool lags = false;
    for (const Stmt s : apply(body)) {
      const std::optional<Body> copies = mayLag ? makeAsynchronous(build, analyzer, aliases_, only(s)) : std::nullopt;
      out.append(copies.value_or(only(s)));
      lags |= copies.has_value();
    }
    if (lags) out.push_back(build.evaluate(build.call(Intrinsic::PtxCommitGroup, {})));
    if (lags) out.push_back(build.evaluate(build.call(Intrinsic::PtxWaitGroup, {build.index(0)})));
  }

  void startKernel(const For& outermost) {
    kernel_ = Kernel::of(outermost);
    uniformity_.reset();
    enclosure_.inKernel = true;
    enclosure_.forbidsBarriers = findStmt<Jump>(kernel_.body) != nullptr;
    spareSharedBytes_ = context_.target.maxSharedBytes() - leastSharedBytes(kernel_.body);
  }

  bool isUniform(Stmt s) {
    if (!uniformity_) uniformity_.emplace(kernel_.body, kernel_.threadVars());
    return !uniformity_->diverges(s);
  }

  void writeOut(const PipelinedLoop& result, StmtList& out) {
    out.append(result.definitions);
    for (const Body part : {result.phases.prologue, result.phases.steady, result.phases.epilogue}) out.append(part);
    if (result.hasBarriers && enclosure_.repeats) out.push_back(build.barrier());  // ahead of the next prologue
  }

  /// A loop that is declined becomes the steady state of a pipeline with no prologue or epilogue.
  PipelinedLoop pipeline(const For& loop) {
    PipelineRequest request{.loop = Stages{}.annotate(build, loop),
                            .maySynchronize = enclosure_.inKernel && !enclosure_.forbidsBarriers && isUniform(&loop),
                            .hasAsyncCopies = context_.target.has(Feature::AsyncCopy),
                            .threads = enclosure_.inKernel ? kernel_.threadVars() : VarList(),
                            .figures = context_.figures};
    if (enclosure_.inKernel && !isUniform(&loop)) request.uneven = &*uniformity_;
    walkStmts(loop.body, [&](Stmt s) {
      if (const Var* memory = doubleBuffered(s)) request.doubled.push_back(memory);
    });
    PipelinedLoop result;
    result.obstacle = takeSteps(loop, request);
    request.spareSharedBytes = spareSharedBytes_;
    if (result.obstacle.empty()) result = pipelineLoop(build, analyzer, aliases_, request);

    if (result.obstacle.empty()) {
      spareSharedBytes_ -= result.addedSharedBytes;
      context_.diagnostics.remark(loop.loc, "pipelined the loop over ", loop.var->name,
                                  result.summary.empty() ? "" : ", with ", result.summary);
      return result;
    }
    context_.diagnostics.remark(loop.loc, "the loop over ", loop.var->name, " is not pipelined: ", result.obstacle);
    return {.phases = {.steady = build.list<Stmt>({build.stmt(request.loop)})}};
  }

  /// Pipelines the loops within, and splits the body into definitions and steps. Says what is in the way, if anything.
  std::string takeSteps(const For& loop, PipelineRequest& request) {
    const Enclosure outer = enclosure_;
    enclosure_.repeats = enclosure_.forbidsBarriers = true;
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    StmtList all;
    StmtList definitions;
    for (const Stmt s : loop.body) {
      const size_t first = all.size();
      if (isDefinition(s)) {
        apply(s, all);
        definitions.push_back(all.back());
      } else if (const For* inner = pipelinedStep(s)) {
        const PipelinedLoop nested = pipeline(*inner);
        definitions.append(nested.definitions);
        all.append(nested.definitions);
        for (const Body part : {nested.phases.prologue, nested.phases.steady, nested.phases.epilogue}) {
          request.steps.push_back(part);
          all.append(part);
        }
      } else {
        apply(s, all);
        request.steps.push_back(build.arena().copy(Body(all).subspan(first)));
      }
    }
    enclosure_ = outer;
    request.loop.body = build.list(all);

    const std::optional<Stages> stages = Stages::of(loop);
    if (!stages) return "its software_pipeline annotations are not lists of integers";
    request.stages = *stages;
    if (loop.isThread() || loop.step || loop.loopKind == LoopKind::Vectorized || loop.loopKind == LoopKind::Parallel) {
      return "only a serial or unrolled loop that counts by ones can be";
    }
    if (loop.begin->effect != Effect::Pure || loop.end->effect != Effect::Pure) return "its bounds read memory";
    if (sizeOf(all) > kMaxGrowth * sizeOf(loop.body)) {
      return concat("the pipelines within it have already made its body more than ", kMaxGrowth, " times as long");
    }
    return takeDefinitions(definitions, request);
  }

  static const For* pipelinedStep(Stmt s) {
    while (isHint(s) && s->cast<Attr>().body.size() == 1) s = s->cast<Attr>().body[0];
    return Stages::areOn(s) ? s->as<For>() : nullptr;
  }

  std::string takeDefinitions(Body definitions, PipelineRequest& request) {
    Rewriter lets(build);
    for (const Stmt s : definitions) {
      if (const auto* let = s->as<Let>()) {
        const Expr value = lets.apply(let->value);
        if (!isCheapToCopy(value) || value->type.isHandle()) {
          return concat("the value of ", let->var->name, " would have to pass from step to step; put it in a buffer");
        }
        lets.replace(let->var, value);
        continue;
      }
      lets.apply(s, request.definitions);
      bool fixed = true;
      forEachExpr(request.definitions.back(),
                  [&](Expr e) { fixed = fixed && e->effect == Effect::Pure && !mentions(e, request.loop.var); });
      if (!fixed) return "the size of a buffer in it changes from one iteration to the next";
    }
    for (Body& step : request.steps) step = lets.apply(step);
    return {};
  }

  PassContext& context_;
  Aliases aliases_;
  Enclosure enclosure_;
  Kernel kernel_;
  std::optional<Uniformity> uniformity_;
  int64_t spareSharedBytes_ = 0;
};

}  // namespace

void pipelineLoops(PassContext& context) { PipelineLoops(context).run(); }

}  // namespace tirflat::pipeline
