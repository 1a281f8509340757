#include "passes/pipeline/phases.h"

#include "tirflat/ir/rewriter.h"

namespace tirflat::pipeline {
namespace {

class PhaseWriter {
 public:
  PhaseWriter(Builder& build, Analyzer& analyzer, const For& loop, const PipelineSchedule& schedule)
      : build(build),
        analyzer_(analyzer),
        loop_(loop),
        schedule_(schedule),
        last_(schedule.lastStage),
        count_(analyzer.simplify(build.sub(loop.end, loop.begin))),
        steadyCount_(analyzer.simplify(build.fold(BinaryOp::Max, build.sub(count_, last_), constant(0)))) {}

  Body prologue() {
    StmtList out;
    for (int t = 0; t < last_; ++t) iterate(constant(t), t, 0, t, true, out);
    return build.list(out);
  }

  Body steady(Periods periods) {
    if (isLiteral(steadyCount_, 0)) return {};
    const bool isLong = literalValue(steadyCount_).value_or(INT32_MAX) >= 2 * periods.preferred;
    const int period = isLong ? periods.preferred : periods.required;
    For loop = loop_;
    loop.var = build.renew(loop_.var);
    loop.begin = constant(0);
    loop.end = steadyCount_;
    StmtList body;
    if (period == 1 || loop.loopKind == LoopKind::Unrolled) {
      iterate(build.add(loop.var, last_), last_, 0, last_, false, body);
    } else {
      loop.end = analyzer_.simplify(build.floorDiv(build.add(steadyCount_, period - 1), period));
      for (int i = 0; i < period; ++i) {
        const Expr number = build.add(build.mul(loop.var, period), i);
        StmtList one;
        iterate(build.add(number, last_), last_, 0, last_, false, one);
        const bool always = i == 0 || literalValue(steadyCount_).value_or(1) % period == 0;
        always ? body.append(one) : body.push_back(build.ifThen(build.less(number, steadyCount_), one));
      }
    }
    loop.body = build.list(body);
    return build.list<Stmt>({build.stmt(loop)});
  }

  /// A loop, which keeps the code small, unless there is just one iteration or its number has to be a constant.
  Body epilogue(int period) {
    if (last_ == 0) return {};
    const Expr first = build.add(steadyCount_, last_);
    const Expr count = analyzer_.simplify(build.fold(BinaryOp::Min, count_, last_));
    StmtList out;
    if (last_ == 1 || period > 1) {
      for (int t = 0; t < literalValue(count).value_or(last_); ++t)
        iterate(build.add(first, t), last_, 1, last_, true, out);
      return build.list(out);
    }
    const Var* var = build.renew(loop_.var);
    const Analyzer::Scope scope(analyzer_);
    analyzer_.bindRange(var, constant(0), count);
    iterate(build.add(first, var), last_, 1, last_, true, out);
    return build.list<Stmt>({build.loop(var, count, out)});
  }

 private:
  Expr constant(int64_t value) { return build.constant(value, loop_.var->type); }

  /// Iteration `number`, which is at least `earliest`, with the stages from `lowest` to `highest`.
  void iterate(Expr number, int earliest, int lowest, int highest, bool mayPassEnd, StmtList& out) {
    for (const PipelineSchedule::Slot& slot : schedule_.slots) {
      if (slot.barrierFrom && *slot.barrierFrom <= earliest) {
        if (slot.waitFor)
          out.push_back(build.evaluate(build.call(Intrinsic::PtxWaitGroup, {build.index(*slot.waitFor)})));
        out.push_back(build.barrier());
      }
      const PipelineSchedule::Step& step = schedule_.steps[slot.step];
      if (step.stage >= lowest && step.stage <= highest) write(step, build.sub(number, step.stage), mayPassEnd, out);
      // An empty group counts too, so the waits are the same in every iteration.
      if (slot.commits) out.push_back(build.evaluate(build.call(Intrinsic::PtxCommitGroup, {})));
    }
  }

  void write(const PipelineSchedule::Step& step, Expr iteration, bool mayPassEnd, StmtList& out) {
    const Expr exists = mayPassEnd ? analyzer_.simplify(build.less(iteration, count_)) : build.boolean(true);
    if (step.body.empty() || isLiteral(exists, 0)) return;
    const Body body =
        instantiate(build, step.body, {{loop_.var, analyzer_.simplify(build.add(loop_.begin, iteration))}});
    isLiteral(exists, 1) ? out.append(body) : out.push_back(build.ifThen(exists, body));
  }

  Builder& build;
  Analyzer& analyzer_;
  const For& loop_;
  const PipelineSchedule& schedule_;
  const int last_;
  const Expr count_;
  const Expr steadyCount_;
};

}  // namespace

Phases writePhases(Builder& build, Analyzer& analyzer, const For& loop, const PipelineSchedule& schedule,
                   Periods periods) {
  PhaseWriter writer(build, analyzer, loop, schedule);
  return {writer.prologue(), writer.steady(periods), writer.epilogue(periods.required)};
}

}  // namespace tirflat::pipeline
