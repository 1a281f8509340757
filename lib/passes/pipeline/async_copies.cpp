#include "passes/pipeline/async_copies.h"

#include "passes/utils/indices.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/walk.h"

namespace tirflat::pipeline {
namespace {

class Converter final : public ScopedRewriter {
 public:
  Converter(Builder& build, Analyzer& outer, const Aliases& aliases) : ScopedRewriter(build, outer), aliases_(aliases) {
    skipsPlain = true;
  }

  bool failed = false;
  int copies = 0;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* loop = s->as<For>();
    const bool isVector = loop && loop->loopKind == LoopKind::Vectorized && loop->literalExtent();
    if (isVector || s->as<Store>()) {
      const Stmt copy = isVector ? convertLoop(*loop) : convert(s->cast<Store>(), nullptr, 1);
      failed = failed || !copy;
      ++copies;
      return out.push_back(copy ? copy : s);
    }
    // Nothing would wait for a copy into memory that ends with the step.
    failed = failed || ownEffect(s) != Effect::Pure || s->as<Allocate>();
    out.push_back(descend(s));
  }

  Stmt convertLoop(const For& loop) {
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    const auto* guard = loop.body.size() == 1 ? loop.body[0]->as<If>() : nullptr;
    const Body body = guard && guard->elseBody.empty() ? guard->thenBody : loop.body;
    const Expr condition = guard ? forAllLanes(guard->condition, loop.var) : nullptr;
    if (body.size() != 1 || !body[0]->as<Store>() || (guard && !condition)) return nullptr;
    const Stmt copy = convert(body[0]->cast<Store>(), loop.var, *loop.literalExtent());
    return copy && guard ? build.ifThen(condition, {copy}) : copy;
  }

  /// Null if the lanes may disagree.
  Expr forAllLanes(Expr condition, const Var* lane) {
    if (lane && mentions(condition, lane)) condition = analyzer.simplify(condition);
    const bool varies = lane && mentions(condition, lane);
    return !varies && condition->type.isScalar() && condition->effect == Effect::Pure ? condition : nullptr;
  }

  Stmt convert(const Store& store, const Var* lane, int64_t lanes) {
    Expr value = store.value;
    Expr predicate = nullptr;
    if (const Call* choice = asCall(value, Intrinsic::IfThenElse)) {
      predicate = forAllLanes(choice->args[0], lane);
      if (!predicate || !hasOnlyZeroBits(choice->args[2])) return nullptr;
      value = choice->args[1];
    }
    const auto* load = value->as<Load>();
    if (!load || load->predicate || store.predicate || lanes > 16 || (lane && !value->type.isScalar())) return nullptr;
    if (store.buffer->scope().kind != MemoryKind::Shared || load->buffer->scope().kind != MemoryKind::Global) {
      return nullptr;
    }
    const int64_t bits = lanes * value->type.totalBits();
    if ((bits != 32 && bits != 64 && bits != 128) || value->type.bits < 8) return nullptr;
    const Expr target = addressOfRun(store.buffer, store.indices, lane, bits);
    const Expr source = addressOfRun(load->buffer, load->indices, lane, bits);
    if (!target || !source) return nullptr;
    const Expr zero = build.index(0);
    const AsyncCopy copy{value->type.element(), {target, zero}, {source, zero}, static_cast<int>(bits / 8), predicate};
    return build.evaluate(copy.make(build));
  }

  /// Null unless the lanes lie side by side, at a multiple of their size.
  Expr addressOfRun(const Buffer* buffer, Exprs indices, const Var* lane, int64_t bits) {
    if (!buffer->isFlat() || aliases_.alignmentOf(buffer->data, analyzer, bits / 8) < bits / 8 ||
        indices[0]->effect != Effect::Pure)
      return nullptr;
    Expr index = indices[0];
    if (const auto* ramp = index->as<Ramp>(); ramp && isLiteral(ramp->stride, 1)) index = ramp->base;
    if (!index->type.isScalar()) return nullptr;
    Linear first = analyzer.linear(index);
    if (lane) first = first - analyzer.linear(lane);
    if (lane && analyzer.dependsOn(first, {&lane, 1})) return nullptr;
    if (analyzer.knownFactor(first) % (bits / buffer->dtype.totalBits()) != 0) return nullptr;
    return build.addressOf(buffer, {lane ? substitute(build, index, {{lane, build.index(0)}}) : index});
  }

  const Aliases& aliases_;
};

}  // namespace

std::optional<Body> makeAsynchronous(Builder& build, Analyzer& analyzer, const Aliases& aliases, Body step) {
  Converter converter(build, analyzer, aliases);
  const Body result = converter.apply(step);
  return converter.failed || converter.copies == 0 ? std::nullopt : std::optional(result);
}

}  // namespace tirflat::pipeline
