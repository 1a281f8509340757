#include "passes/schedule/matmul.h"

#include <algorithm>

#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

/// Lets are written out in the operands, as long as they stay this small.
constexpr int kMaxInlinedNodes = 200;

Expr beforeWidening(Expr e) {
  const auto* cast = e->as<Cast>();
  const bool widens = cast && cast->operand->type.bits < e->type.bits && !cast->operand->type.isBool();
  return widens ? cast->operand : e;
}

class Matcher {
 public:
  Matcher(Builder& build, Analyzer& analyzer, Aliases& aliases)
      : build_(build), analyzer_(analyzer), aliases_(aliases), lets_(build) {}

  std::optional<Matmul> match(const For& outermost) {
    const Nest nest = Nest::of(outermost);
    const auto reduction = std::find_if(nest.body.begin(), nest.body.end(), isLoop);
    if (reduction == nest.body.end() || !(*reduction)->as<For>() || !takeHeaders(nest, spatial_)) return std::nullopt;
    const Body before(nest.body.begin(), reduction);
    const Body after(reduction + 1, nest.body.end());
    if (findStmt(after, &isLoop)) return std::nullopt;

    const Nest inner = Nest::of((*reduction)->cast<For>());
    const Store* store = inner.body.empty() ? nullptr : inner.body.back()->as<Store>();
    if (!store || !isScalar(*store->buffer) || !takeStart(before, store->buffer, after)) return std::nullopt;
    if (!takeHeaders(inner, matmul_.k.loops) || !takeUpdate(inner.body)) return std::nullopt;

    const Stmt whole = &outermost;
    const Accesses accesses(build_, aliases_, only(whole));
    if (!readsOnlyInputs(matmul_.a, accesses) || !readsOnlyInputs(matmul_.b, accesses)) return std::nullopt;
    for (const For* loop : matmul_.k.loops) {
      if (loop->begin->effect != Effect::Pure || loop->end->effect != Effect::Pure || loop->step) return std::nullopt;
      if (accesses.definesPartOf(loop->begin) || accesses.definesPartOf(loop->end)) return std::nullopt;
    }
    if (findParallelLoops(build_, analyzer_, aliases_, outermost).loops.size() < spatial_.size()) return std::nullopt;
    classifyLoops();
    return matmul_;
  }

 private:
  bool inlineLet(Stmt s) {
    const auto* let = s->as<Let>();
    if (!let || let->value->effect == Effect::ChangesState || let->var->type.isHandle()) return false;
    const Expr value = lets_.apply(let->value);
    lets_.replace(let->var, value);
    int nodes = 0;
    return !findExpr(value, [&](Expr) { return ++nodes > kMaxInlinedNodes; });
  }

  bool takeHeaders(const Nest& nest, LoopList& loops) {
    loops = nest.loops();
    return std::all_of(nest.headers.begin(), nest.headers.end(), [&](Stmt s) { return s->as<For>() || inlineLet(s); });
  }

  /// Ahead of the sum's loops there may only be lets, allocations and the stores that start it.
  bool takeStart(Body before, const Buffer* accumulator, Body after) {
    StmtList starting;
    StmtList epilogue;
    for (const Stmt s : before) {
      const auto* allocate = s->as<Allocate>();
      (allocate && allocate->buffer != accumulator ? epilogue : starting).push_back(s);
    }
    starting.push_back(build_.evaluate(build_.load(accumulator, {build_.index(0)})));
    const Body lets = forwardScalars(build_, aliases_, build_.list(starting));
    StmtList prologue;
    for (const Stmt s : lets.first(lets.size() - 1)) {
      const auto* let = s->as<Let>();
      if (!let || let->value->effect == Effect::ChangesState) return false;
      if (let->value->effect == Effect::Pure) {
        if (!inlineLet(s)) return false;
        continue;
      }
      lets_.apply(s, prologue);
      prologueVars_.push_back(let->var);
    }
    epilogue.append(after);
    matmul_.accumulator = accumulator;
    matmul_.prologue = build_.list(prologue);
    matmul_.start = lets_.apply(lets.back()->cast<Evaluate>().value);
    matmul_.epilogue = lets_.apply(build_.list(epilogue));
    return matmul_.start->effect == Effect::Pure;
  }

  bool takeUpdate(Body body) {
    if (!std::all_of(body.begin(), body.end() - 1, [&](Stmt s) { return inlineLet(s); })) return false;
    const std::optional<MultiplyAdd> update = MultiplyAdd::of(lets_.apply(body.last(1))[0]);
    if (!update) return false;
    matmul_.a = update->a;
    matmul_.b = update->b;
    matmul_.roundsProduct = update->roundsProduct;
    matmul_.loc = update->store->loc;
    return true;
  }

  bool readsOnlyInputs(Expr operand, const Accesses& accesses) const {
    return operand->effect == Effect::ReadsMemory && findExpr(operand, [](Expr e) { return e->as<Load>(); }) &&
           !mentionsAny(operand, prologueVars_) && !findExpr(operand, [&](Expr e) {
             const auto* load = e->as<Load>();
             if (!load) return e->type.isHandle();
             const RootAccesses* memory = accesses.find(aliases_.rootOf(load->buffer->data));
             return !memory || memory->isWritten || memory->isPrivate;
           });
  }

  void classifyLoops() {
    for (const For* loop : spatial_) {
      const bool inA = mentions(matmul_.a, loop->var);
      const bool inB = mentions(matmul_.b, loop->var);
      (inA == inB ? matmul_.batch : inA ? matmul_.m : matmul_.n).loops.push_back(loop);
    }
    const Stmt output = findStmt(matmul_.epilogue, [](Stmt s) {
      return s->as<Store>() && !isScalar(*s->cast<Store>().buffer) && s->cast<Store>().buffer->isFlat();
    });
    if (!output || matmul_.m.loops.empty() || matmul_.n.loops.empty()) return;
    const Expr index = output->cast<Store>().indices[0];
    if (index->type.isScalar() &&
        strideOf(analyzer_, analyzer_.linear(index), matmul_.m.loops.back()->var) == Linear(1)) {
      std::swap(matmul_.m, matmul_.n);
      std::swap(matmul_.a, matmul_.b);
    }
  }

  Builder& build_;
  Analyzer& analyzer_;
  Aliases& aliases_;
  Rewriter lets_;
  LoopList spatial_;
  VarList prologueVars_;
  Matmul matmul_{};
};

/// Whether each `width` neighbours along `loops` lie side by side, at a multiple of `width`.
bool comesInRuns(Builder& build, Analyzer& analyzer, const Load& load, const FusedLoops& loops, int width) {
  const Expr extent = loops.extent(build, analyzer);
  if (analyzer.knownFactor(analyzer.linear(extent)) % width != 0) return false;
  const Analyzer::Scope scope(analyzer);
  const Var* run = build.var("run", extent->type);
  const Var* lane = build.var("lane", extent->type);
  analyzer.bindRange(run, build.constant(0, extent->type), build.floorDiv(extent, width));
  analyzer.bindRange(lane, build.constant(0, extent->type), build.constant(width, extent->type));
  SmallVector<Replacement> values;
  loops.unfuse(build, build.add(build.mul(run, width), lane), values);
  const Linear first = analyzer.linear(substitute(build, load.indices[0], values)) - analyzer.linear(lane);
  return !analyzer.dependsOn(first, {&lane, 1}) && analyzer.knownFactor(first) % width == 0;
}

}  // namespace

std::optional<MultiplyAdd> MultiplyAdd::of(Stmt s) {
  const auto* store = s->as<Store>();
  const auto sum = store && !store->predicate ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
  const Expr term = sum && sum->isInPlace(*store) ? sum->addend() : nullptr;
  if (!term || !term->type.isScalar()) return std::nullopt;
  const Binary* product = asBinary(term->type.isFloat() ? beforeWidening(term) : term, BinaryOp::Mul);
  if (!product) return std::nullopt;
  const Expr a = beforeWidening(product->left);
  const Expr b = beforeWidening(product->right);
  const bool alike = a->type.bits == b->type.bits && a->type.bits >= 8 && product == term;
  return MultiplyAdd{store, alike ? a : product->left, alike ? b : product->right, product != term};
}

std::optional<Matmul> matchMatmul(Builder& build, Analyzer& analyzer, Aliases& aliases, const For& outermost) {
  return Matcher(build, analyzer, aliases).match(outermost);
}

OperandLayout layoutOf(Builder& build, Analyzer& analyzer, const Aliases& aliases, const Matmul& matmul, Expr operand,
                       const FusedLoops& outer) {
  const auto* load = operand->as<Load>();
  if (!load || !load->buffer->isFlat() || load->predicate) return {true, 1};
  const auto bytes = static_cast<int>(aliases.alignmentOf(load->buffer->data, analyzer, kCopyBytes));
  for (int width = bytes / bytesOf(operand->type); width > 1; width /= 2) {
    if (comesInRuns(build, analyzer, *load, matmul.k, width)) return {true, width};
    if (comesInRuns(build, analyzer, *load, outer, width)) return {false, width};
  }
  const Linear index = analyzer.linear(load->indices[0]);
  return {outer.loops.empty() || !(strideOf(analyzer, index, outer.loops.back()->var) == Linear(1)), 1};
}

}  // namespace tirflat::schedule
