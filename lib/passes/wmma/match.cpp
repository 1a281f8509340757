#include <algorithm>
#include <unordered_set>

#include "passes/wmma/plan.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

/// More than fit in a warp's registers many times over. It bounds what unrolling has to produce.
constexpr int64_t kMaxFragments = 1024;

bool follows(const Tile& tile, const Var* var) { return mentions(tile.offset, var) || mentions(tile.stride, var); }

/// Plans every use of one accumulator for one layout.
class Planner : KernelView {
 public:
  Planner(const KernelView& kernel, const Accumulator& accumulator, std::span<const Matmul> matmuls,
          const FragmentLayout& layout)
      : KernelView(kernel),
        accumulator_(accumulator),
        matmuls_(matmuls),
        plan_{accumulator.buffer, accumulator.allocation, layout} {}

  Plan run() {
    if (plan_.layout.fragments() > kMaxFragments) {
      fail(outline.loc(matmuls_[0].nest.store), "a warp would hold more than ", kMaxFragments, " tiles of ",
           plan_.accumulator->name, "; give each thread fewer elements");
    }
    for (const Matmul& matmul : matmuls_) {
      plan_.steps.push_back(multiply(matmul));
      plan_.relays.append(matmul.relays);
    }
    for (const Matmul& matmul : matmuls_) {
      if (matmul.init) plan_.steps.push_back(transfer(*matmul.init, true));
    }
    planOtherUses();
    if (!plan_.spans.empty()) plan_.localSize = localSize();
    std::ranges::sort(plan_.steps, {}, &WmmaNest::store);
    return std::move(plan_);
  }

 private:
  WmmaNest multiply(const Matmul& matmul) {
    const Nest& nest = matmul.nest;
    const SourceLoc loc = outline.loc(nest.store);
    const MmaShape shape = plan_.layout.shape;
    if (std::ranges::count(matmul.instruction->shapes, shape) == 0) {
      fail(loc, matmul.instruction->operand, " has no ", shape, " tile, as the first multiply into ", nest.buffer->name,
           " does; use an accumulator for each type");
    }
    const Position position(*this, nest);
    const Tiling tiling(*this, plan_.layout, nest, nest.index, matmulAxes(*this, matmul, plan_.layout.origin, {}),
                        &matmul);
    WmmaNest step{WmmaKind::Multiply, nest.store, nest.root, tiling.loops, tiling.guard, tiling.fragment};
    const int rowSide = tiling.followsColumns(matmul.operand(0).indices[0]) ? 1 : 0;
    step.instruction = matmul.instruction;
    step.a.tile = operandTile(matmul, rowSide, tiling, MemoryKind::MatrixA);
    step.b.tile = operandTile(matmul, 1 - rowSide, tiling, MemoryKind::MatrixB);
    step.fenced = mayBePrivate(matmul.operand(rowSide), plan_.layout.columns) ||
                  mayBePrivate(matmul.operand(1 - rowSide), plan_.layout.rows);
    shareOperands(step);
    loadEarly(matmul.early[rowSide], step, step.a);
    loadEarly(matmul.early[1 - rowSide], step, step.b);
    return step;
  }

  Tile operandTile(const Matmul& matmul, int side, const Tiling& tiling, MemoryKind kind) const {
    const Load& load = matmul.operand(side);
    const Tile tile = tiling.tile(*load.buffer, load.indices[0], kind);
    if (matmul.instruction->needsContiguousK() && tile.columnMajor != (kind == MemoryKind::MatrixB)) {
      fail(outline.loc(matmul.nest.store), nameOf(*load.buffer), " is not contiguous along the sum, as ", load.type,
           " operands must be; transpose it");
    }
    return tile;
  }

  /// Whether a lane may read only what it wrote itself, which needed no barrier. `across` is the other operand's side.
  bool mayBePrivate(const Load& load, const LayoutSplits& across) const {
    return std::ranges::none_of(across, &LayoutSplit::lane) && findWriter(&load, 0, outline.size()) != kNoNode;
  }

  /// Moves inwards the loops that only one operand follows, so that each tile is loaded once for all its matmuls.
  static void shareOperands(WmmaNest& step) {
    NestLoops outer;
    for (const NestLoop& loop : step.loops) {
      const bool inA = follows(step.a.tile, loop.var);
      const bool inB = follows(step.b.tile, loop.var);
      const bool isInner =
          inA != inB && mentions(step.fragment, loop.var) && !(step.guard && mentions(step.guard, loop.var));
      (!isInner ? outer : inA ? step.a.loops : step.b.loops).push_back(loop);
    }
    step.loops = std::move(outer);
  }

  static void loadEarly(const std::optional<EarlyLoad>& early, WmmaNest& step, WmmaNest::Operand& operand) {
    if (!early) return;
    operand.earlyAt = early->copy;
    for (NestLoop& loop : step.loops) {
      if (!follows(operand.tile, loop.var) && !(step.guard && mentions(step.guard, loop.var))) continue;
      loop.kind = LoopKind::Unrolled;
      operand.earlyLoops.push_back(loop);
    }
    if (extentOf(operand.earlyLoops) * extentOf(operand.loops) > kMaxFragments) throw InputError(early->refusal);
  }

  /// A nest that fills the accumulator, loads it or stores it. Refuses any other.
  WmmaNest transfer(const Nest& nest, bool atFirstOnly) {
    const SourceLoc loc = outline.loc(nest.store);
    const auto* load = nest.value->as<Load>();
    const bool intoAccumulator = nest.buffer->data == accumulator_.buffer->data;
    if (!isTransfer(nest)) {
      fail(loc, "among the multiply's loops, ", accumulator_.buffer->name,
           " can only be set to a constant or to a copy; compute its first value in loops of its own");
    }
    const Position position(*this, nest);
    const Expr registerIndex = intoAccumulator ? nest.index : load->indices[0];
    std::vector<Axis> axes = splitIntoAxes(analyzer, nest.loops, {analyzer.linear(registerIndex)});
    if (atFirstOnly) std::erase_if(axes, [](const Axis& axis) { return axis.even && axis.strides[0] == 0; });
    const Tiling tiling(*this, plan_.layout, nest, registerIndex, std::move(axes));

    const WmmaKind kind = !load ? WmmaKind::Fill : intoAccumulator ? WmmaKind::Load : WmmaKind::Store;
    WmmaNest step{kind, nest.store, nest.root, tiling.loops, tiling.guard, tiling.fragment};
    if (!load) {
      step.value = nest.value;
      return step;
    }
    const Buffer& memory = intoAccumulator ? *load->buffer : *nest.buffer;
    step.memory = tiling.tile(memory, intoAccumulator ? load->indices[0] : nest.index, MemoryKind::Accumulator);
    if (!intoAccumulator && !tiling.isOneToOne(nest.index)) {
      fail(loc, "two elements may go to one place in ", nameOf(memory));
    }
    step.fenced = intoAccumulator ? findWriter(load, 0, outline.size()) != kNoNode
                                  : findUser(memory.data, 0, outline.size(), nest.store) != kNoNode;
    return step;
  }

  bool isTransfer(const Nest& nest) const {
    const Buffer& accumulator = *accumulator_.buffer;
    const bool into = nest.buffer->data == accumulator.data;
    if (nest.value->type != accumulator.dtype) return false;
    if (const auto* load = nest.value->as<Load>()) {
      return !load->predicate && into != (load->buffer->data == accumulator.data);
    }
    VarList divergent(warps.divergent());
    divergent.append(varsOf(nest.loops));
    const Position position(*this, nest);
    return into && nest.value->effect == Effect::Pure && !analyzer.dependsOn(nest.value, divergent);
  }

  /// The outermost statement around `use` that holds no multiply.
  NodeId statementAround(NodeId use) const {
    while (outline.within(outline[use].parent, accumulator_.multiplies).empty()) use = outline[use].parent;
    return use;
  }

  void planOtherUses() {
    const std::span<const NodeId> uses = accumulator_.uses;
    std::unordered_set<NodeId> planned;
    for (const WmmaNest& step : plan_.steps) planned.insert(step.store);
    bool afterSpan = false;
    for (size_t i = 0, next = 0; i < uses.size(); i = next) {
      next = i + 1;
      if (planned.contains(uses[i])) {
        afterSpan = false;
        continue;
      }
      const NodeId statement = statementAround(uses[i]);
      while (next < uses.size() && outline.contains(statement, uses[next])) ++next;
      const bool joins = afterSpan && outline.areSiblings(plan_.spans.back().last, statement);
      // Once the local buffer is ahead of the fragments, it is the cheaper one to go on with.
      std::string reason;
      afterSpan = (joins && plan_.spans.back().writes) || !(reason = addTransfers(uses.subspan(i, next - i))).empty();
      if (!afterSpan) continue;

      const bool runsOnce = outline.areSiblings(statement, accumulator_.allocation);
      if (!joins) plan_.spans.push_back({statement, statement, false, runsOnce && i == 0, false, std::move(reason)});
      ScalarSpan& span = plan_.spans.back();
      span.last = statement;
      span.isLastUse = runsOnce && next == uses.size();
      for (const Access* access : outline.accessesTo(accumulator_.buffer->data, statement, outline[statement].end)) {
        span.writes |= access->writes();
      }
    }
  }

  /// Makes a step of every one of `uses`, or of none, and then says why.
  std::string addTransfers(std::span<const NodeId> uses) {
    std::vector<WmmaNest> steps;
    for (const NodeId use : uses) {
      const std::optional<Nest> nest = readUse(*this, accumulator_, use);
      if (!nest || !isTransfer(*nest)) return "it is more than a fill or a copy";
      try {
        requireWholeWarps(*this, nest->root);
        steps.push_back(transfer(*nest, false));
      } catch (const InputError& refusal) {
        return refusal.diagnostic.message;
      }
    }
    plan_.steps.insert(plan_.steps.end(), steps.begin(), steps.end());
    return {};
  }

  /// Whole fragments are copied to the local buffer, also those that a guard keeps the multiply from.
  int64_t localSize() const {
    const Position position(*this, accumulator_.allocation);
    const Interval origin = analyzer.bounds(plan_.layout.origin);
    const auto size = analyzer.constantValue(accumulator_.buffer->shape[0]);
    if (!size || !origin.within(0, INT32_MAX)) {
      fail(outline.loc(accumulator_.allocation), "the size of ", accumulator_.buffer->name,
           ", or the place of a thread's part in it, is not known; give it the constant shape of that part");
    }
    int64_t last = origin.hi;
    for (const LayoutSplit& split : plan_.layout.registerSplits()) last += split.step * (split.extent - 1);
    return std::max(*size, last + 1);
  }

  const Accumulator& accumulator_;
  std::span<const Matmul> matmuls_;
  Plan plan_;
};

/// Staging costs the most. A matmul and its transpose cost the same, and the one with row-major results reads better.
std::pair<size_t, ptrdiff_t> costOf(const Plan& plan) {
  return {plan.spans.size(), std::ranges::count_if(plan.steps, [](const WmmaNest& s) { return s.memory.columnMajor; })};
}

}  // namespace

Plan match(const KernelView& kernel, std::vector<NodeId> multiplies) {
  const Accumulator accumulator = readAccumulator(kernel, std::move(multiplies));
  std::vector<Matmul> matmuls;
  for (const NodeId multiply : accumulator.multiplies) {
    matmuls.push_back(readMatmul(kernel, accumulator, multiply));
    requireWholeWarps(kernel, matmuls.back().nest.root);
  }
  std::optional<Plan> best;
  std::optional<NeedsPadding> curable;
  std::optional<InputError> refusal;
  for (const FragmentLayout& layout : proposeLayouts(kernel, accumulator, matmuls)) {
    try {
      Plan plan = Planner(kernel, accumulator, matmuls, layout).run();
      if (!best || costOf(plan) < costOf(*best)) best = std::move(plan);
      if (costOf(*best) == std::pair<size_t, ptrdiff_t>()) break;
    } catch (const NeedsPadding& error) {
      if (!curable) curable = error;
    } catch (const InputError& error) {
      if (!refusal) refusal = error;
    }
  }
  if (!best && curable) throw NeedsPadding(*curable);
  if (!best) throw InputError(*refusal);
  return std::move(*best);
}

}  // namespace tirflat::wmma
