// Follows an operand back through the registers that it was copied to:
//
//   for x in range(16):
//       A_local[x] = A_shared[row * 40 + x]
//   ... A_local[k] ...                            ... A_shared[row * 40 + k] ...

#include <algorithm>

#include "passes/wmma/matmul.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/script/script.h"

namespace tirflat::wmma {
namespace {

[[noreturn]] void refuse(SourceLoc loc, std::string_view message, SourceLoc where, std::string_view note) {
  throw InputError(refusalAt(loc, message).note(where, note));
}

/// Nothing if `value`, which `source` computes, is still the same wherever `user` runs.
std::optional<Diagnostic> findChange(const KernelView& kernel, Expr value, std::string_view name, NodeId source,
                                     NodeId user) {
  const Outline& outline = kernel.outline;
  const NodeId end = outline[outline.ancestorBeside(user, source)].end;
  NodeId writer = kernel.findWriter(value, source, end);
  // A barrier here may be all that keeps another warp's later write away from this read.
  if (writer == kNoNode && outline.hasBarrier(source, end)) {
    writer = kernel.findWriter(value, outline.durationOf(source, kNoNode).first, outline.size());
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

/// The value of a let, which must still be the same at `user`.
Expr traceLet(const KernelView& kernel, const Var* var, NodeId user) {
  const Expr value = kernel.outline.findLet(var)->value;
  if (auto change = findChange(kernel, value, var->name, kernel.outline.findDefinition(var), user))
    throw InputError(std::move(*change));
  return value;
}

/// What an element of a local buffer was given, in the variables of `user`. Sets `early` if that may have changed.
Expr traceCopy(const KernelView& kernel, const Load& load, NodeId user, std::optional<EarlyLoad>& early) {
  const Nest copy = findCopy(kernel, load, user);
  kernel.bind(copy.loops);
  const auto iteration = iterationThatWrites(kernel, copy, load.indices[0]);
  if (!iteration) {
    refuse(kernel.outline.loc(copy.store),
           concat("this copy may not write every element of ", load.buffer->name,
                  " that the multiply reads; copy whole tiles, under no guard that the multiply lacks"),
           kernel.outline.loc(user), concat("it reads `", describe(&load), "`"));
  }
  if (auto change = findChange(kernel, copy.value, load.buffer->name, copy.root, user)) {
    const NodeId end = kernel.outline[copy.root].end;
    if (kernel.findWriter(copy.value, copy.root, end) != kNoNode || kernel.outline.hasBarrier(copy.root, end)) {
      throw InputError(std::move(*change));
    }
    early = {copy.root, std::move(*change)};
  }
  return substitute(kernel.build, copy.value, *iteration);
}

bool holdsEvery(DType wide, DType narrow) {
  if (wide.isFloat()) return wide == narrow || wide.bits > narrow.bits;
  return !narrow.isFloat() && wide.minValue() <= narrow.minValue() && wide.maxValue() >= narrow.maxValue();
}

/// The load from global or shared memory that `e` equals.
Expr traceOperand(const KernelView& kernel, Expr e, Matmul& matmul, std::optional<EarlyLoad>& early) {
  const NodeId user = matmul.nest.store;
  SmallVector<DType> conversions;
  while (true) {
    for (; e->as<Cast>(); e = e->cast<Cast>().operand) conversions.push_back(e->type);
    const auto* load = e->as<Load>();
    if (load ? load->predicate || !load->buffer->isFlat() || load->indices[0]->effect != Effect::Pure
             : !kernel.outline.findLet(e)) {
      fail(e->loc, "the operand `", describe(e), "` is not a plain load; store it in shared memory first");
    }
    if (load && load->buffer->scope().kind != MemoryKind::Local) break;
    // Only the copy from memory itself can give way to an early load.
    if (early) throw InputError(early->refusal);
    if (load) matmul.relays.push_back(load->buffer->data);
    e = load ? traceCopy(kernel, *load, user, early) : traceLet(kernel, e->as<Var>(), user);
  }
  for (const DType type : conversions) {
    if (holdsEvery(type, e->type)) continue;
    fail(kernel.outline.loc(user), nameOf(*e->cast<Load>().buffer), " is narrowed from ", e->type, " to ", type,
         " on its way to the multiply; store the narrow values in shared memory first");
  }
  return e;
}

}  // namespace

Expr traceOperands(const KernelView& kernel, Expr term, Matmul& matmul) {
  const SourceLoc loc = kernel.outline.loc(matmul.nest.store);
  const DType sumType = term->type;
  while (term->as<Var>() || term->as<Cast>()) {
    term = term->as<Var>() ? traceLet(kernel, term->as<Var>(), matmul.nest.store) : term->cast<Cast>().operand;
    if (term->type == sumType) continue;
    fail(loc, "each product is ", term->type.isFloat() ? "rounded" : "wrapped", " to ", term->type,
         " before it is added, which tensor cores do not do; cast both operands to ", sumType, " and then multiply");
  }
  const Expr a = traceOperand(kernel, term->cast<Binary>().left, matmul, matmul.early[0]);
  const Expr b = traceOperand(kernel, term->cast<Binary>().right, matmul, matmul.early[1]);
  if (a->type != b->type)
    fail(loc, "the operands are ", a->type, " and ", b->type, "; tensor cores need both of one type");
  return kernel.build.binary(BinaryOp::Mul, a, b);
}

}  // namespace tirflat::wmma
