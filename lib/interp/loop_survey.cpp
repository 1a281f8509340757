#include "interp/loop_survey.h"

#include <algorithm>
#include <unordered_set>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

bool onlyComputes(Stmt s) {
  if (s->as<Jump>() || (s->as<For>() && s->as<For>()->isThread())) return false;
  return !findOwnExpr(s, [](Expr e) {
    return e->effect == Effect::ChangesState || (e->as<Call>() && infoOf(e->as<Call>()->op).needs != Feature::None);
  });
}

/// An iteration that runs too early reads stale values. Those must not bound a loop, which might then never end.
bool mayLoopOnOwnResults(const For& loop) {
  const auto mayBeData = [](Expr e) {
    return findExpr(e, [](Expr part) { return part->as<Load>() != nullptr; }) != nullptr;
  };
  std::unordered_set<const Var*> stored;
  std::unordered_set<Expr> loaded;
  bool loopsOnData = false;
  walkStmts(loop.body, [&](Stmt s) {
    const auto dependsOnData = [&](Expr e) {
      return mayBeData(e) || findExpr(e, [&](Expr part) { return loaded.contains(part); });
    };
    if (const auto* let = s->as<Let>(); let && dependsOnData(let->value)) loaded.insert(let->var);
    if (const auto* inner = s->as<For>()) loopsOnData |= dependsOnData(inner->begin) || dependsOnData(inner->end);
    if (const auto* store = s->as<Store>()) stored.insert(store->buffer->data);
    loopsOnData |= s->as<While>() != nullptr;
  });
  return loopsOnData &&
         findExpr(loop.body, [&](Expr e) { return e->as<Load>() && stored.contains(e->cast<Load>().buffer->data); });
}

bool looksIndependent(const For& loop) {
  if (mayLoopOnOwnResults(loop)) return false;
  // The variables whose values, and the pointers whose memory, differ from one iteration to the next.
  std::unordered_set<const Var*> varying{loop.var};
  const auto varies = [&](Expr e) {
    return findExpr(e, [&](Expr part) { return varying.contains(part->as<Var>()); }) != nullptr;
  };
  const auto mark = [&](const Var* var, bool differs) { return differs && varying.insert(var).second; };
  return !findStmt(loop.body, [&](Stmt s) {
    if (const auto* let = s->as<Let>()) mark(let->var, varies(let->value));
    if (const auto* allocate = s->as<Allocate>()) {
      // Lanes would all get the largest size, and so miss an access beyond their own.
      if (std::ranges::any_of(allocate->buffer->shape, varies)) return true;
      mark(allocate->buffer->data, true);
    }
    if (const auto* realize = s->as<Realize>()) mark(realize->region.buffer->data, realize->allocates);
    if (const auto* bind = s->as<Bind>()) {
      const auto moves = [&](const Range& range) { return varies(range.begin); };
      mark(bind->view->data, varies(bind->source.buffer->data) || std::ranges::any_of(bind->source.ranges, moves));
    }
    if (const auto* block = s->as<Block>()) {
      for (const BlockAxis& axis : block->axes) {
        if (axis.value && axis.kind != AxisKind::Reduce) mark(axis.var, varies(axis.value));
      }
      for (const Buffer* buffer : block->buffers) mark(buffer->data, true);
    }
    const auto* store = s->as<Store>();
    return !onlyComputes(s) || (store && !varies(store->buffer->data) && std::ranges::none_of(store->indices, varies));
  });
}

}  // namespace

bool runsAsTasks(const For& loop) {
  return loop.loopKind == LoopKind::Parallel && !findAnnotation(loop.annotations, keys::kLayout);
}

const LoopSurvey::Findings& LoopSurvey::survey(const For& loop) {
  if (const auto known = findings_.find(&loop); known != findings_.end()) return known->second;
  constexpr double kUnknownExtent = 32;
  const std::optional<int64_t> begin = literalValue(loop.begin);
  const std::optional<int64_t> end = literalValue(loop.end);
  const double extent = begin && end ? std::max(double(*end) - double(*begin), 1.0) : kUnknownExtent;
  const Estimate inner = estimate(loop.body);
  Findings result;
  result.work = extent * inner.work;
  result.time = extent * inner.time;
  result.looksIndependent = !loop.isThread() && looksIndependent(loop);
  const auto isParallel = [](Stmt s) { return s->as<For>() && runsAsTasks(s->cast<For>()); };
  const bool staysInOrder = keepsParallelLoops_ && (isParallel(&loop) || findStmt(loop.body, isParallel));
  if (result.looksIndependent && !loop.step && !staysInOrder) {
    result.depth = 1;
    result.iterations = extent;
    // The bounds of inner loops are evaluated first, so they may do nothing but name a value from outside.
    const auto isFixed = [&](Expr e) { return e->as<IntImm>() || (e->as<Var>() && e != loop.var); };
    const For* next = loop.body.size() == 1 ? loop.body[0]->as<For>() : nullptr;
    for (int left = next ? survey(*next).depth : 0; left > 0 && isFixed(next->begin) && isFixed(next->end); --left) {
      result.iterations *= survey(*next).iterations / (left > 1 ? survey(next->body[0]->cast<For>()).iterations : 1);
      ++result.depth;
      if (left > 1) next = &next->body[0]->cast<For>();
    }
    // Entering costs about four statements, and sixteen lanes about one. Inner loops tend to have the better strides.
    const double time = 4 + result.work * (1.5 / std::min(result.iterations, 256.0) + 1.0 / 16);
    if (time < 0.7 * result.time) {
      result.time = time;
      result.laneLoops = result.depth;
    }
  }
  return findings_[&loop] = result;
}

LoopSurvey::Estimate LoopSurvey::estimate(Body body) {
  Estimate total;
  const auto add = [&](const Estimate& part) {
    total.work += part.work;
    total.time += part.time;
  };
  for (Stmt s : body) {
    if (const auto* loop = s->as<For>()) {
      add(survey(*loop));
    } else {
      add({1, 1});
      forEachBody(s, [&](Body inner) { add(estimate(inner)); });
    }
  }
  return total;
}

bool isPlainlyIndependent(const For& loop, FunctionRef<bool(const Buffer*)> isDistinct) {
  std::unordered_set<Expr> names{loop.var};
  struct Uses {
    bool written = false;
    /// A bit for each dimension that has had the variable every time.
    uint64_t dimensions = ~uint64_t{0};
  };
  std::unordered_map<const Buffer*, Uses> buffers;
  const auto note = [&](const Buffer* buffer, Exprs indices, bool writes) {
    uint64_t dimensions = 0;
    for (size_t axis = 0; axis < std::min<size_t>(indices.size(), 64); ++axis) {
      dimensions |= uint64_t{names.contains(indices[axis])} << axis;
    }
    buffers[buffer].written |= writes;
    buffers[buffer].dimensions &= dimensions;
  };
  walkStmts(loop.body, [&](Stmt s) {
    for (const BlockAxis& axis : s->as<Block>() ? s->cast<Block>().axes : std::span<const BlockAxis>()) {
      if (names.contains(axis.value)) names.insert(axis.var);
    }
    if (const auto* store = s->as<Store>()) note(store->buffer, store->indices, true);
  });
  walkExprs(loop.body, [&](Expr e) {
    if (const auto* load = e->as<Load>()) note(load->buffer, load->indices, false);
  });
  return std::ranges::all_of(buffers, [&](const auto& entry) {
    return isDistinct(entry.first) && (!entry.second.written || entry.second.dimensions != 0);
  });
}

}  // namespace tirflat::interp
