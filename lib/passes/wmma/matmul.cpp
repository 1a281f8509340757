#include "passes/wmma/matmul.h"

#include <algorithm>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat::wmma {
namespace {

/// What `e` converts or names, as far as that goes.
Expr stripped(const Outline& outline, Expr e) {
  while (true) {
    if (const auto* cast = e->as<Cast>()) {
      e = cast->operand;
    } else if (const auto* broadcast = e->as<Broadcast>()) {
      e = broadcast->value;
    } else if (const Let* let = outline.findLet(e)) {
      e = let->value;
    } else {
      return e;
    }
  }
}

const MmaInstruction& requireInstruction(SourceLoc loc, DType a, DType accumulator, Target target) {
  if (const MmaInstruction* instruction = findMma(Family::Wmma, a, accumulator)) {
    if (target.has(*instruction)) return *instruction;
    fail(loc, a, " matmuls need --arch sm_", instruction->leastArch, " or later, not ", target);
  }
  std::vector<std::string> operands, accumulators;
  for (const MmaInstruction& type : wmmaMatmuls()) {
    if (operands.empty() || operands.back() != concat(type.operand)) operands.push_back(concat(type.operand));
    if (type.operand == a) accumulators.push_back(concat(type.accumulator));
  }
  if (accumulators.empty()) fail(loc, "the operands are ", a, "; tensor cores take ", listInProse(operands, "or"));
  fail(loc, a, " products are summed in ", accumulator, "; tensor cores sum them in ", listInProse(accumulators, "or"));
}

/// Adds up the parts of `condition` that hold only where some sum of the nest's loop variables is 0.
Linear zeroSum(Analyzer& analyzer, Expr condition, Vars loops) {
  Linear sum;
  const auto add = [&](Expr conjunct) {
    const Binary* test = asBinary(conjunct, BinaryOp::Equal);
    if (!test || !test->left->type.isIndex()) return;
    const Linear difference = analyzer.linear(test->left) - analyzer.linear(test->right);
    if (analyzer.dependsOn(difference, loops)) sum.add(difference, analyzer.provesNonNegative(difference) ? 1 : -1);
  };
  if (condition) forEachConjunct(condition, add);
  return sum;
}

/// Whether the nest stores to an element only in the first of the iterations that name that element.
bool storesOnlyAtFirst(const KernelView& kernel, const Nest& init) {
  Nest trimmed = init;
  trimToGuard(kernel, trimmed);
  const Position position(kernel, init);
  Analyzer& analyzer = kernel.analyzer;
  Linear zero = zeroSum(analyzer, init.guard, varsOf(init.loops));
  for (const NestLoop& loop : trimmed.loops) {
    if (loop.extent == 1) zero.add(analyzer.linear(loop.var));
  }
  const std::vector<Axis> axes = splitIntoAxes(analyzer, init.loops, {analyzer.linear(init.index), zero});
  const auto isPinned = [](const Axis& axis) {
    return axis.strides[1] > 0 || (axis.strides[1] == 0 && axis.strides[0] != 0);
  };
  return oneToOneAxes(axes) && std::ranges::all_of(axes, isPinned) &&
         analyzer.provesNonNegative(atStart(analyzer, zero, init.loops));
}

bool allocatesAnOperand(const Outline& outline, Expr value, NodeId parent) {
  return findExpr(value, [&](Expr e) {
    return e->as<Load>() && outline.contains(parent, outline.definitionsOf(e->cast<Load>().buffer->data).allocation);
  });
}

/// Why the memory that a nest uses, apart from the accumulator, keeps it inside `parent`. Empty if it does not.
std::string memoryObstacle(const KernelView& kernel, const Accumulator& accumulator, const Nest& nest, NodeId parent) {
  const NodeId end = kernel.outline[parent].end;
  if (parent < accumulator.allocation) return concat("allocates ", accumulator.buffer->name);
  if (nest.buffer->data != accumulator.buffer->data) {
    if (kernel.findUser(nest.buffer->data, parent, end, nest.store) != kNoNode) return "uses the result too";
  } else if (kernel.findWriter(nest.value, parent, end) != kNoNode) {
    return "also writes an operand";
  } else if (allocatesAnOperand(kernel.outline, nest.value, parent)) {
    return "allocates an operand";
  }
  return kernel.outline.hasBarrier(parent, end) ? "holds a barrier or an unknown call" : "";
}

/// The store `first`, as far out as `parent`, if it may run for every element before the matmul runs for any.
std::optional<Nest> readInit(const KernelView& kernel, const Accumulator& accumulator, NodeId first, NodeId multiply,
                             NodeId parent) {
  const Outline& outline = kernel.outline;
  std::optional<Nest> init = Nest::of(kernel.build, outline, first);
  if (!init || init->buffer->data != accumulator.buffer->data) return std::nullopt;
  const Expr index = outline[multiply].stmt->cast<Store>().indices[0];
  if (!equal(outline[first].stmt->cast<Store>().indices[0], index)) {
    // Its guard may have been used to simplify its index.
    const Position position(kernel, first);
    if (!init->loops.empty() || !index->type.isIndex() || !kernel.analyzer.provesEqual(init->index, index)) {
      return std::nullopt;
    }
    init->index = index;
  }
  while (init->root != parent) {
    if (!init->widen(kernel.build, outline).empty()) return std::nullopt;
    if (outline[init->root].stmt->as<For>() && !outline.contains(init->root, multiply)) return std::nullopt;
  }
  const bool movable = memoryObstacle(kernel, accumulator, *init, parent).empty() && storesOnlyAtFirst(kernel, *init);
  return movable ? init : std::nullopt;
}

/// Takes in one more statement, or says why not. Other multiply-adds are no obstacle, since sums commute.
std::string widen(const KernelView& kernel, const Accumulator& accumulator, Matmul& matmul) {
  const NodeId parent = kernel.outline[matmul.nest.root].parent;
  std::string obstacle = memoryObstacle(kernel, accumulator, matmul.nest, parent);
  if (!obstacle.empty()) return obstacle;

  const auto uses = kernel.outline.within(parent, accumulator.uses);
  std::optional<Nest> init;
  if (uses.size() != kernel.outline.within(parent, accumulator.multiplies).size()) {
    if (uses.size() == 2 && uses[1] == matmul.nest.store) {
      init = readInit(kernel, accumulator, uses[0], uses[1], parent);
    }
    if (!init) return concat("also uses ", accumulator.buffer->name, " in another way");
  }
  obstacle = matmul.nest.widen(kernel.build, kernel.outline);
  if (obstacle.empty()) matmul.init = std::move(init);
  return obstacle;
}

/// Whether all that is defined and known at `later` is so at `earlier` too.
bool hasSameContext(const Outline& outline, NodeId earlier, NodeId later) {
  if (!outline.areSiblings(earlier, later) || outline[earlier].site != outline[later].site) return false;
  while (earlier < later && !outline[earlier].stmt->as<Let>()) earlier = outline[earlier].end;
  return earlier == later;
}

}  // namespace

bool isMultiplyAdd(const Outline& outline, NodeId id) {
  const auto* store = outline[id].stmt->as<Store>();
  const auto accumulation = store ? Accumulation::of(*store->buffer, store->value) : std::nullopt;
  const Expr term = accumulation ? accumulation->addend() : nullptr;
  const Binary* multiply = term ? asBinary(stripped(outline, term), BinaryOp::Mul) : nullptr;
  return multiply && stripped(outline, multiply->left)->effect != Effect::Pure &&
         stripped(outline, multiply->right)->effect != Effect::Pure;
}

const Load& Matmul::operand(int side) const {
  const auto& multiply = nest.value->cast<Binary>();
  return (side == 0 ? multiply.left : multiply.right)->cast<Load>();
}

Accumulator readAccumulator(const KernelView& kernel, std::vector<NodeId> multiplies) {
  const Outline& outline = kernel.outline;
  const auto& multiply = outline[multiplies[0]].stmt->cast<Store>();
  const Buffer& view = *multiply.buffer;
  const Outline::Definitions& names = outline.definitionsOf(view.data);
  const Allocate* allocate = names.allocation == kNoNode ? nullptr : outline[names.allocation].stmt->as<Allocate>();
  if (view.scope().name != "local" || !allocate || !allocate->contents.empty()) {
    fail(multiply.loc, "the accumulator is ", nameOf(view), ", in ", view.scope().name,
         " memory; keep it in a local buffer of the kernel and copy that out, as cache_write does");
  }
  if (!allocate->buffer->isFlat() || allocate->buffer->dtype != view.dtype || !view.dtype.isScalar()) {
    fail(multiply.loc, nameOf(view), " is not allocated as a flat array of ", view.dtype.element(),
         "; give it its own");
  }
  if (names.pointer != kNoNode) {
    fail(outline.loc(names.pointer), "a pointer to ", nameOf(view),
         " is kept, but a fragment has no address; use the buffer itself");
  }
  std::vector<NodeId> uses;
  for (const Access* access : outline.accessesTo(view.data)) uses.push_back(access->statement);
  uses.erase(std::unique(uses.begin(), uses.end()), uses.end());
  return {allocate->buffer, names.allocation, std::move(uses), std::move(multiplies)};
}

Matmul readMatmul(const KernelView& kernel, const Accumulator& accumulator, NodeId multiply) {
  const SourceLoc loc = kernel.outline.loc(multiply);
  std::optional<Nest> nest = Nest::of(kernel.build, kernel.outline, multiply);
  if (!nest) {
    fail(loc, "this multiply-add has a predicate, or an index that is read from memory; use a guard, and read the ",
         "index into a variable outside the loops");
  }
  Matmul matmul{*nest};
  {
    const Position position(kernel, *nest);
    const Accumulation accumulation = *Accumulation::of(*nest->buffer, nest->value);
    if (accumulation.accumulator->predicate ||
        !kernel.analyzer.provesEqual(accumulation.accumulator->indices[0], nest->index)) {
      fail(loc, "the accumulator is read from `", describe(accumulation.accumulator), "` but written to index `",
           describe(nest->index), "`; add to each element in place");
    }
    matmul.nest.value = traceOperands(kernel, accumulation.addend(), matmul);
  }
  matmul.instruction = &requireInstruction(loc, matmul.nest.value->type, nest->buffer->dtype, kernel.target);
  std::string obstacle;
  while (obstacle.empty()) obstacle = widen(kernel, accumulator, matmul);
  for (const std::optional<EarlyLoad>& early : matmul.early) {
    if (early && !hasSameContext(kernel.outline, early->copy, matmul.nest.root)) throw InputError(early->refusal);
  }
  trimToGuard(kernel, matmul.nest);
  if (matmul.init) trimToGuard(kernel, *matmul.init);
  const NodeId parent = kernel.outline[matmul.nest.root].parent;
  if (parent > accumulator.allocation) {
    matmul.limit.push_back({Severity::Note, kernel.outline.loc(parent),
                            concat("only the loops inside this statement count, since it ", obstacle)});
  }
  return matmul;
}

std::optional<Nest> readUse(const KernelView& kernel, const Accumulator& accumulator, NodeId use) {
  std::optional<Nest> nest = Nest::of(kernel.build, kernel.outline, use);
  while (nest) {
    const NodeId parent = kernel.outline[nest->root].parent;
    if (kernel.outline.within(parent, accumulator.uses).size() > 1 ||
        !memoryObstacle(kernel, accumulator, *nest, parent).empty() ||
        !nest->widen(kernel.build, kernel.outline).empty()) {
      trimToGuard(kernel, *nest);
      break;
    }
  }
  return nest;
}

}  // namespace tirflat::wmma
