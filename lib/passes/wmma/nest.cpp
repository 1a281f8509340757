#include "passes/wmma/nest.h"

#include <algorithm>
#include <cstdlib>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

/// Lets that name each other twice would double a nest's size with each one that is put in.
constexpr int kMaxInlinedNodes = 4096;
/// An axis moves an index by no more than this, so that sums of strides cannot overflow.
constexpr int64_t kMaxReach = int64_t{1} << 48;

/// Lane `lane` of a vector, or null if that is more than loads, casts and arithmetic.
Expr laneOf(Builder& build, Expr e, const Var* lane) {
  if (e->type.isScalar()) return e;
  if (const auto* broadcast = e->as<Broadcast>()) return broadcast->value;
  if (const auto* ramp = e->as<Ramp>()) return build.add(ramp->base, build.mul(ramp->stride, Expr{lane}));
  if (const auto* cast = e->as<Cast>()) {
    const Expr operand = laneOf(build, cast->operand, lane);
    return operand ? build.cast(e->type.element(), operand) : nullptr;
  }
  if (const auto* binary = e->as<Binary>()) {
    const Expr left = laneOf(build, binary->left, lane);
    const Expr right = laneOf(build, binary->right, lane);
    return left && right ? build.binary(binary->op, left, right) : nullptr;
  }
  const auto* load = e->as<Load>();
  if (!load || load->predicate || !load->buffer->isFlat() || !load->buffer->dtype.isScalar()) return nullptr;
  const Expr index = laneOf(build, load->indices[0], lane);
  return index ? build.load(load->buffer, {index}) : nullptr;
}

bool readsAnAddress(Expr e) {
  return findExpr(e, [](Expr inner) {
    const auto* load = inner->as<Load>();
    return load && (!load->buffer->isFlat() || load->indices[0]->effect != Effect::Pure);
  });
}

void replace(Builder& build, Nest& nest, const Var* var, Expr value) {
  for (Expr* e : {&nest.index, &nest.value, &nest.guard}) {
    if (*e) *e = substitute(build, *e, {{var, value}});
  }
}

bool isTooLarge(const Nest& nest) {
  int nodes = 0;
  for (const Expr e : {nest.index, nest.value, nest.guard}) {
    if (e && findExpr(e, [&](Expr) { return ++nodes > kMaxInlinedNodes; })) return true;
  }
  return false;
}

std::string_view takeInLets(Builder& build, const Outline& outline, Nest& nest) {
  const Accesses::Statement& root = outline[nest.root];
  if (root.site != outline[root.parent].inner[outline.isInElse(nest.root)]) return "holds an assert";
  while (true) {
    NodeId last = kNoNode;
    const auto note = [&](Expr e) {
      const NodeId id = outline.findLet(e) ? outline.findDefinition(e->as<Var>()) : kNoNode;
      if (id > root.parent) last = std::max(last, id);
    };
    for (const Expr e : {nest.index, nest.value, nest.guard}) {
      if (e) walk(e, note);
    }
    if (last == kNoNode) return {};
    const auto& let = outline[last].stmt->cast<Let>();
    if (let.value->effect != Effect::Pure) return "reads an index or a value from memory into a variable";
    replace(build, nest, let.var, let.value);
    if (isTooLarge(nest)) return "builds an index that is too long to follow";
  }
}

/// A pragma is advice, which a rewritten loop can do without.
bool isPragma(std::string_view key) { return key.starts_with(keys::kPragmaPrefix); }

std::string_view takeInLoop(Builder& build, const For& loop, Nest& nest) {
  if (loop.isThread()) return "launches threads";
  for (const Annotation& annotation : loop.annotations) {
    if (!isPragma(annotation.key)) return "has annotations that would be lost";
  }
  const auto length = constantDifference(loop.end, loop.begin);
  const auto step = loop.step ? literalValue(loop.step) : 1;
  if (!length || !step || *length < 1 || *length > INT32_MAX || loop.begin->effect != Effect::Pure) {
    return "has no constant number of iterations";
  }
  const Var* var = build.renew(loop.var);
  replace(build, nest, loop.var, build.add(loop.begin, build.mul(var, *step)));
  const LoopKind kind = loop.loopKind == LoopKind::Unrolled ? LoopKind::Unrolled : LoopKind::Serial;
  nest.loops.insert(nest.loops.begin(), {var, (*length - 1) / *step + 1, kind});
  return {};
}

std::string_view takeInParent(Builder& build, const Outline& outline, Nest& nest) {
  const Stmt parent = outline[outline[nest.root].parent].stmt;
  if (const auto* loop = parent->as<For>()) return takeInLoop(build, *loop, nest);
  if (const auto* attr = parent->as<Attr>()) return isPragma(attr->key) ? "" : "is an attribute that would be lost";
  const auto* branch = parent->as<If>();
  if (!branch) return "has no constant number of iterations";
  if (branch->condition->effect != Effect::Pure) return "tests a value in memory";
  nest.guard =
      build.both(outline.isInElse(nest.root) ? build.negation(branch->condition) : branch->condition, nest.guard);
  return {};
}

/// The axes of one loop, fastest first. Nothing if an index moves unevenly, or the indices disagree on where to split.
std::optional<std::vector<Axis>> splitLoop(Analyzer& analyzer, const NestLoop& loop, std::span<const Linear> indices) {
  std::vector<std::vector<SplitIterator>> iterators;
  std::vector<int64_t> cuts = {1, loop.extent};
  for (const Linear& index : indices) {
    auto found = analyzer.splitIterators(index, {&loop.var, 1});
    if (!found) return std::nullopt;
    for (const SplitIterator& iterator : found->iterators) {
      if (std::abs(iterator.stride) > kMaxReach / iterator.extent) return std::nullopt;
      cuts.insert(cuts.end(), {iterator.divisor, std::min(iterator.divisor * iterator.extent, loop.extent)});
    }
    iterators.push_back(std::move(found->iterators));
  }
  std::sort(cuts.begin(), cuts.end());
  cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());

  std::vector<Axis> axes;
  for (size_t cut = 1; cut < cuts.size(); ++cut) {
    if (cuts[cut] % cuts[cut - 1] != 0) return std::nullopt;
    Axis axis{loop.var, cuts[cut - 1], cuts[cut] / cuts[cut - 1]};
    for (size_t i = 0; i < iterators.size(); ++i) {
      for (const SplitIterator& iterator : iterators[i]) {
        const int64_t weight = axis.divisor / iterator.divisor;
        if (weight > 0 && weight < iterator.extent) axis.strides[i] += iterator.stride * weight;
      }
    }
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace

VarList varsOf(const NestLoops& loops) {
  VarList vars;
  for (const NestLoop& loop : loops) vars.push_back(loop.var);
  return vars;
}

std::optional<Nest> Nest::of(Builder& build, const Outline& outline, NodeId store) {
  const auto* s = outline[store].stmt->as<Store>();
  if (!s || s->predicate || !s->buffer->isFlat() || !s->buffer->dtype.isScalar() || s->value->type.isScalable()) {
    return std::nullopt;
  }
  Nest nest{.store = store, .root = store, .loops = {}, .buffer = s->buffer, .index = s->indices[0], .value = s->value};
  if (!s->value->type.isScalar()) {
    const Var* lane = build.var("element");
    nest.loops.push_back({lane, s->value->type.lanes, LoopKind::Serial});
    nest.index = laneOf(build, nest.index, lane);
    nest.value = laneOf(build, nest.value, lane);
  }
  if (!nest.index || !nest.value || !nest.index->type.isIndex() || nest.index->effect != Effect::Pure ||
      nest.value->effect == Effect::ChangesState || readsAnAddress(nest.value)) {
    return std::nullopt;
  }
  return nest;
}

std::string_view Nest::widen(Builder& build, const Outline& outline) {
  Nest wider = *this;
  std::string_view obstacle = takeInLets(build, outline, wider);
  if (obstacle.empty()) obstacle = takeInParent(build, outline, wider);
  if (obstacle.empty()) {
    wider.root = outline[root].parent;
    *this = std::move(wider);
  }
  return obstacle;
}

Axis Axis::takeLow(int64_t count) {
  Axis low = *this;
  low.extent = count;
  divisor *= count;
  extent /= count;
  for (int64_t& stride : strides) stride *= count;
  return low;
}

std::vector<Axis> splitIntoAxes(Analyzer& analyzer, const NestLoops& loops, ListArg<Linear> indices) {
  std::vector<Axis> axes;
  for (const NestLoop& loop : loops) {
    if (const auto parts = splitLoop(analyzer, loop, indices)) {
      axes.insert(axes.end(), parts->rbegin(), parts->rend());
    } else {
      axes.push_back({.var = loop.var, .divisor = 1, .extent = loop.extent, .even = false});
    }
  }
  return axes;
}

std::optional<std::vector<Axis>> oneToOneAxes(std::span<const Axis> axes) {
  std::vector<Axis> moving;
  for (const Axis& axis : axes) {
    if (!axis.even) return std::nullopt;
    if (axis.strides[0] != 0) moving.push_back(axis);
  }
  std::ranges::stable_sort(moving, {}, [](const Axis& axis) { return axis.strides[0]; });
  int64_t reach = 0;
  for (const Axis& axis : moving) {
    if (axis.strides[0] <= reach) return std::nullopt;
    reach += axis.strides[0] * (axis.extent - 1);
  }
  return moving;
}

Linear atStart(Analyzer& analyzer, Linear index, const NestLoops& loops) {
  for (const NestLoop& loop : loops) index = analyzer.refine(index, loop.var, 0);
  return index;
}

}  // namespace tirflat::wmma
