#include "passes/schedule/matmul.h"

#include <algorithm>

#include "passes/schedule/scalars.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

/// Lets are written out in the operands, as long as they stay this small.
constexpr int kMaxInlinedNodes = 200;

class Matcher {
 public:
  explicit Matcher(Site site) : build_(site.build), analyzer_(site.analyzer), aliases_(site.aliases), lets_(build_) {}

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
    // What outlives the kernel has to be global. Only `tile-loops` moves other memory there.
    const auto isStranded = [&](const RootAccesses& memory) {
      const Allocate* allocation = aliases_.allocationOf(memory.root);
      return (memory.isWritten || (allocation && allocation->contents.empty())) && !memory.isPrivate && memory.root &&
             memory.root->scope.kind != MemoryKind::Global;
    };
    if (std::ranges::any_of(accesses.roots, isStranded)) return std::nullopt;
    for (const For* loop : matmul_.k.loops) {
      if (loop->begin->effect != Effect::Pure || loop->end->effect != Effect::Pure || loop->step) return std::nullopt;
      if (accesses.definesPartOf(loop->begin) || accesses.definesPartOf(loop->end)) return std::nullopt;
    }
    if (findParallelLoops({build_, analyzer_, aliases_}, outermost).loops.size() < spatial_.size()) return std::nullopt;
    classifyLoops();
    return matmul_;
  }

 private:
  bool inlineLet(Stmt s) {
    const auto* let = s->as<Let>();
    if (!let || let->value->effect == Effect::ChangesState || let->var->type.isHandle()) return false;
    const Expr value = lets_.apply(let->value);
    lets_.replace(let->var, value);
    return isWithin(value, kMaxInlinedNodes);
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

/// The longest run among the operand's loads, if `width` of its elements along `loops` can be made at once. Else 0.
int longestRun(Site site, Expr operand, std::span<const Load* const> loads, const FusedLoops& loops, int width) {
  if (loops.loops.empty()) return 0;
  // Padding has to begin and end between two vectors.
  const bool isPadded = findExpr(operand, [](Expr e) { return asCall(e, Intrinsic::IfThenElse); });
  const auto cuts = [&](Expr e) {
    const Call* choice = asCall(e, Intrinsic::IfThenElse);
    return choice && mentions(choice->args[0], loops.loops.back()->var);
  };
  const Expr extent = (isPadded ? FusedLoops{{loops.loops.back()}} : loops).extent(site.build, site.analyzer);
  if (site.analyzer.knownFactor(site.analyzer.linear(extent)) % width != 0 || findExpr(operand, cuts)) return 0;
  int longest = 0;
  for (const Load* load : loads) {
    const int run = runLength(site, *load, loops, width);
    if (run == 0) return 0;
    longest = std::max(longest, run);
  }
  return longest;
}

}  // namespace

std::optional<Matmul> matchMatmul(Site site, const For& outermost) { return Matcher(site).match(outermost); }

OperandLayout layoutOf(Site site, Expr operand, const FusedLoops& k, const FusedLoops& outer, bool hasVectors) {
  SmallVector<const Load*> loads;
  collectLoads(operand, loads);
  for (int width = hasVectors ? kVectorBytes / bytesOf(operand->type) : 1; width > 1; width /= 2) {
    const int alongK = longestRun(site, operand, loads, k, width);
    const int across = alongK == width ? 0 : longestRun(site, operand, loads, outer, width);
    if (alongK > 0 || across > 0) return {alongK >= across, width};
  }
  const auto liesAcross = [&](const Load* load) {
    return load->buffer->isFlat() && load->indices[0]->type.isScalar() && mentions(load, k.loops.back()->var) &&
           strideOf(site.analyzer, site.analyzer.linear(load->indices[0]), outer.loops.back()->var) == Linear(1);
  };
  return {outer.loops.empty() || std::ranges::none_of(loads, liesAcross), 1};
}

Expr assumeWideCopies(Site site, Expr operand, const FusedLoops& k, const FusedLoops& outer, LoopList batch) {
  const OperandLayout layout = layoutOf(site, operand, k, outer);
  const int full = kVectorBytes / bytesOf(operand->type);
  if (layout.width == full) return nullptr;
  SmallVector<const Load*> loads;
  collectLoads(operand, loads);
  batch.append((layout.alongK ? outer : k).loops);
  Expr condition = nullptr;
  {
    const Analyzer::Scope scope(site.analyzer);
    for (const Load* load : loads) {
      condition = site.build.both(condition, assumeMultiples(site, *load, layout.alongK ? k : outer, batch, full));
    }
    if (!condition || layoutOf(site, operand, k, outer).width == layout.width) return nullptr;
  }
  site.analyzer.assume(condition);
  return condition;
}

}  // namespace tirflat::schedule
