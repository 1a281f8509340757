// Follows an operand back through the registers that it was copied to:
//
//   for x in range(16):
//       A_local[x] = A_shared[row * 40 + x]
//   ... A_local[k] ...                            ... A_shared[row * 40 + k] ...

#include <algorithm>

#include "passes/wmma/matmul.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat::wmma {
namespace {

[[noreturn]] void refuse(SourceLoc loc, std::string_view message, SourceLoc where, std::string_view note) {
  throw InputError(refusalAt(loc, message).note(where, note));
}

/// The first statement that can run after `id` has: the start of its outermost loop.
NodeId earliestSuccessor(const Outline& outline, NodeId id) {
  NodeId earliest = id;
  while ((id = outline[id].parent) != kNoNode) {
    const auto* loop = outline[id].stmt->as<For>();
    if (outline[id].stmt->as<While>() || (loop && !loop->isThread())) earliest = id;
  }
  return earliest;
}

/// Nothing if `value`, which `source` computes, is still the same wherever `user` runs.
std::optional<Diagnostic> findChange(const KernelView& kernel, Expr value, std::string_view name, NodeId source,
                                     NodeId user) {
  const Outline& outline = kernel.outline;
  const NodeId end = outline[outline.ancestorBeside(user, source)].end;
  NodeId writer = kernel.findWriter(value, source, end);
  // A barrier here may be all that keeps another warp's later write away from this read.
  if (writer == kNoNode && outline.findBarrier(source, end) != kNoNode) {
    writer = kernel.findWriter(value, earliestSuccessor(outline, source), outline.size());
  }
  if (writer == kNoNode) return std::nullopt;
  return refusalAt(outline.loc(source), "what is copied to ", name,
                   " may change before the multiply uses it; put the copy ",
                   "and the multiply's loops side by side, or copy after the last write and barrier")
      .note(outline.loc(writer), "it is written here");
}

/// The last store to the buffer before `user`, with the loops that it does not share with `user`.
Nest findCopy(const KernelView& kernel, const Load& load, NodeId user) {
  const Outline& outline = kernel.outline;
  const std::string_view name = load.buffer->name;
  const auto earlier = outline.accessesTo(kernel.aliases.rootOf(load.buffer->data), 0, user);
  const auto last =
      std::find_if(earlier.rbegin(), earlier.rend(), [](const Access* access) { return access->writes(); });
  if (last == earlier.rend()) {
    fail(outline.loc(user), name, " is not filled before the multiply; copy each tile, then use it");
  }

  const NodeId writer = (*last)->statement;
  std::optional<Nest> copy = Nest::of(kernel.build, outline, writer);
  if (!copy || copy->buffer->data != load.buffer->data || copy->buffer->dtype != load.buffer->dtype) {
    fail(outline.loc(writer), name, " is not filled by a plain copy; stage it through shared memory");
  }
  while (outline.ancestorBeside(user, copy->root) == kNoNode) {
    const NodeId parent = outline[copy->root].parent;
    const std::string_view obstacle =
        outline.contains(parent, user) ? "runs either the copy or the multiply" : copy->widen(kernel.build, outline);
    if (obstacle.empty()) continue;
    refuse(outline.loc(writer), concat(name, " is not filled by a plain copy; stage it through shared memory"),
           outline.loc(parent), concat("this statement ", obstacle));
  }

  const NodeId end = outline[outline.ancestorBeside(user, copy->root)].end;
  if (const NodeId other = kernel.findUser(load.buffer->data, copy->root, end, writer, /*writers=*/true);
      other != kNoNode) {
    refuse(outline.loc(writer), concat(name, " is filled in more than one place; use one copy for each multiply"),
           outline.loc(other), "it is also written here");
  }
  trimToGuard(kernel, *copy);
  return *copy;
}

/// The last iteration of the copy that writes element `index`, if one provably does.
std::optional<std::vector<Replacement>> iterationThatWrites(const KernelView& kernel, const Nest& copy, Expr index) {
  Analyzer& analyzer = kernel.analyzer;
  const Linear written = analyzer.linear(copy.index);
  const std::vector<Axis> axes = splitIntoAxes(analyzer, copy.loops, {written});
  const auto moving = oneToOneAxes(axes);
  if (!moving) return std::nullopt;

  std::vector<std::pair<Axis, Linear>> steps;
  for (const Axis& axis : axes) {
    if (axis.strides[0] == 0) steps.emplace_back(axis, axis.extent - 1);
  }
  Linear rest = analyzer.linear(index) - atStart(analyzer, written, copy.loops);
  for (auto axis = moving->rbegin(); axis != moving->rend(); ++axis) {
    const Linear step = analyzer.floorDiv(rest, axis->strides[0]);
    if (!analyzer.provesNonNegative(step) || !analyzer.provesLess(step, axis->extent)) return std::nullopt;
    steps.emplace_back(*axis, step);
    rest = analyzer.floorMod(rest, axis->strides[0]);
  }
  if (rest != 0) return std::nullopt;

  std::vector<Replacement> iteration;
  for (const NestLoop& loop : copy.loops) {
    Linear value;
    for (const auto& [axis, step] : steps) {
      if (axis.var == loop.var) value.add(step, axis.divisor);
    }
    iteration.push_back({loop.var, analyzer.expr(value, loop.var->type)});
  }
  if (copy.guard && !analyzer.proves(substitute(kernel.build, copy.guard, iteration))) return std::nullopt;
  return iteration;
}

}  // namespace

Traced traceBack(const KernelView& kernel, Expr e, NodeId user) {
  if (const auto* var = e->as<Var>()) {
    const NodeId definition = kernel.outline.findDefinition(var);
    const Expr value = kernel.outline[definition].stmt->cast<Let>().value;
    if (auto change = findChange(kernel, value, var->name, definition, user)) throw InputError(std::move(*change));
    return {value, std::nullopt};
  }
  const Load& load = e->cast<Load>();
  const Nest copy = findCopy(kernel, load, user);
  bindLoops(kernel.analyzer, kernel.build, copy.loops);
  const auto iteration = iterationThatWrites(kernel, copy, load.indices[0]);
  if (!iteration) {
    refuse(kernel.outline.loc(copy.store),
           concat("this copy may not write every element of ", load.buffer->name,
                  " that the multiply reads; copy whole tiles, under no guard that the multiply lacks"),
           kernel.outline.loc(user), concat("it reads `", describe(e), "`"));
  }
  Traced traced{substitute(kernel.build, copy.value, *iteration), std::nullopt};
  if (auto change = findChange(kernel, copy.value, load.buffer->name, copy.root, user)) {
    const NodeId end = kernel.outline[copy.root].end;
    if (kernel.findWriter(copy.value, copy.root, end) != kNoNode ||
        kernel.outline.findBarrier(copy.root, end) != kNoNode) {
      throw InputError(std::move(*change));
    }
    traced.early = {copy.root, std::move(*change)};
  }
  return traced;
}

}  // namespace tirflat::wmma
