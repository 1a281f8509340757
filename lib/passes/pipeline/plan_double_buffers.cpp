// Turns `double_buffer_scope` into the annotations of a pipeline of two stages: what fills the buffers runs one
// iteration ahead of the rest, by cp.async where that is possible and else through registers.
// TVM's matching pass is InjectDoubleBuffer.
//
//   for k in range(8):                                   for k in T.serial(8, annotations={stages [0, 1], async [0]}):
//       S = T.alloc_buffer(...)                    =>        ...the same...
//       with T.attr(S, "double_buffer_scope", 1): ...
//       use(S)

#include <algorithm>
#include <unordered_set>

#include "passes/pipeline/async_copies.h"
#include "passes/utils/stages.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::pipeline {
namespace {

class PlanDoubleBuffers final : public ScopedRewriter {
 public:
  explicit PlanDoubleBuffers(PassContext& context)
      : ScopedRewriter(context.build), context_(context), aliases_(context.build) {
    skipsPlain = true;
    walkStmts(context.function.body, [&](Stmt s) {
      if (const Var* memory = doubleBuffered(s)) requests_[memory] = s;
    });
  }

  void plan() {
    run();
    walkStmts(context_.function.body, [&](Stmt s) {
      const Var* memory = doubleBuffered(s);
      if (!memory || !requests_.get(memory)) return;
      requests_[memory] = nullptr;
      context_.diagnostics.remark(s->loc, memory->name,
                                  " is not double-buffered: it is not allocated in a serial loop of a kernel");
    });
  }

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const int launches = s->as<For>() && s->cast<For>().isThread() ? 1 : 0;
    launches_ += launches;
    s = descend(s);
    launches_ -= launches;
    const auto* loop = s->as<For>();
    if (!loop || loop->isThread() || launches_ == 0) return out.push_back(s);

    std::unordered_set<const Var*> doubled;
    for (const Stmt child : loop->body) {
      const auto* allocate = child->as<Allocate>();
      if (!allocate || !requests_.get(allocate->buffer->data)) continue;
      doubled.insert(allocate->buffer->data);
      requests_[allocate->buffer->data] = nullptr;
    }
    out.push_back(doubled.empty() || Stages::areOn(s) ? s : annotate(*loop, doubled));
  }

  Stmt annotate(For loop, const std::unordered_set<const Var*>& doubled) {
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    const auto rest = static_cast<int64_t>(loop.body.size());
    Stages stages;
    const auto addStep = [&](int64_t stage, int64_t part) {
      stages.order.push_back(part * 3 * rest + static_cast<int64_t>(stages.stage.size()));
      stages.stage.push_back(stage);
    };
    StmtList body;
    for (Stmt s : loop.body) {
      if (const auto* let = s->as<Let>()) analyzer.bindValue(let->var, let->value);
      if (isDefinition(s)) {
        body.push_back(s);
        continue;
      }
      if (!findStmt(only(s), [&](Stmt inner) { return doubled.contains(doubleBuffered(inner)); })) {
        for (int i = Stages::areOn(s) ? 3 : 1; i > 0; --i) addStep(1, 1);
      } else if (context_.target.has(Feature::AsyncCopy) &&
                 makeAsynchronous(build, analyzer, aliases_, withoutHints(build, only(s)))) {
        addStep(0, 0);
        stages.async = {0};
      } else {
        s = build.attr(keys::kLocalStage, only(s));
        addStep(0, 0);
        addStep(0, 2);
      }
      body.push_back(s);
    }
    const std::vector<int64_t> keys = stages.order;
    for (int64_t& place : stages.order) {
      place = std::count_if(keys.begin(), keys.end(), [&](int64_t key) { return key < place; });
    }
    loop.body = build.list(body);
    return build.stmt(stages.annotate(build, loop));
  }

  PassContext& context_;
  const Aliases aliases_;
  /// Those that are not met yet.
  VarMap<Stmt> requests_;
  int launches_ = 0;
};

}  // namespace

void planDoubleBuffers(PassContext& context) { PlanDoubleBuffers(context).plan(); }

}  // namespace tirflat::pipeline
