#include "passes/blocks/footprint.h"

#include <algorithm>
#include <numeric>

#include "passes/gpu/let_inliner.h"

namespace tirflat {
namespace {

bool isPerThread(const For& loop) {
  return loop.thread.kind == ThreadKind::Thread || loop.thread.kind == ThreadKind::Virtual;
}

/// The variables of the loops from `inner` out to, but not including, `outer`.
VarList loopsBetween(const ControlSite* inner, const ControlSite* outer) {
  VarList vars;
  for (; inner != outer; inner = inner->parent) {
    if (inner->loop) vars.push_back(inner->loop->var);
  }
  return vars;
}

bool contains(Vars vars, const Var* var) { return std::find(vars.begin(), vars.end(), var) != vars.end(); }

bool anyVar(const Linear& sum, FunctionRef<bool(const Var*)> test) {
  return std::any_of(sum.terms.begin(), sum.terms.end(), [&](const Term& term) {
    const Atom& atom = *term.atom;
    if (atom.kind != AtomKind::Var && atom.kind != AtomKind::Opaque) {
      return anyVar(atom.left, test) || anyVar(atom.right, test);
    }
    return findExpr(atom.expr, [&](Expr e) { return e->as<Var>() && test(e->as<Var>()); }) != nullptr;
  });
}

std::optional<IndexRange> constantRange(Interval values) {
  if (!values.finite() || !values.within(INT64_MIN / 4, INT64_MAX / 4)) return std::nullopt;
  return IndexRange{values.lo, values.hi, values.hi - values.lo + 1};
}

bool isSame(const std::optional<IndexRange>& a, const std::optional<IndexRange>& b) {
  return a && b && a->lowest == b->lowest && a->highest == b->highest && a->maxExtent == b->maxExtent;
}

bool isSmall(const Linear& bound) {
  constexpr uint32_t kMostAtoms = 64;
  return std::all_of(bound.terms.begin(), bound.terms.end(), [](Term term) { return term.atom->size <= kMostAtoms; });
}

void unite(Analyzer& facts, std::optional<IndexRange>& range, const std::optional<IndexRange>& other) {
  if (!range || !other) return range.reset();

  // The width of two ranges together is the largest distance from either start to either end.
  const auto width = [&](const IndexRange& from, const IndexRange& to) {
    const int64_t direct = facts.bounds(to.highest - from.lowest + 1).hi;
    if (!to.maxExtent) return direct;
    return std::min(direct, (facts.bounds(to.lowest - from.lowest) + Interval::point(*to.maxExtent)).hi);
  };
  const int64_t extent =
      std::max({width(*range, *range), width(*range, *other), width(*other, *range), width(*other, *other)});
  range = {facts.min(range->lowest, other->lowest), facts.max(range->highest, other->highest),
           extent < Interval::kInfinity ? std::optional(extent) : std::nullopt};
}

/// Tiles that do not line up with a divisor need each value of their loop to be tried.
bool isNeverNegative(Analyzer& facts, const Linear& sum, int64_t mostCases = 256) {
  if (facts.provesNonNegative(sum)) return true;
  const Var* fewest = nullptr;
  Interval values{0, mostCases};
  anyVar(sum, [&](const Var* var) {
    const Interval own = facts.bounds(var);
    if (!own.fits(kInt32) || own.isPoint() || own.hi - own.lo >= values.hi - values.lo) return false;
    fewest = var;
    values = own;
    return false;
  });
  for (int64_t value = values.lo; fewest && value <= values.hi; ++value) {
    if (!isNeverNegative(facts, facts.refine(sum, fewest, value), mostCases / (values.hi - values.lo + 1)))
      return false;
  }
  return fewest != nullptr;
}

bool isInequality(Expr condition) {
  const auto* comparison = condition->as<Binary>();
  return comparison && comparison->op >= BinaryOp::Less && comparison->op <= BinaryOp::GreaterEqual;
}

bool isGuardedBy(const ControlSite* site, Expr conjunct) {
  bool found = false;
  for (; site && !found; site = site->parent) {
    if (site->condition) forEachConjunct(site->condition, [&](Expr own) { found |= equal(own, conjunct); });
  }
  return found;
}

}  // namespace

bool BufferFootprint::isKnownAt(const Linear& sum, const ControlSite* site) const {
  const uint32_t now = site == uses_.site ? uses_.time : function_.vars.get(site->loop->var).time;
  return !sum.overflowed && !sum.readsMemory() && !anyVar(sum, [&](const Var* var) {
    const VarOrigin& origin = function_.vars.get(var);
    return origin.time > now || (origin.varies && owner_ == Owner::Block);
  });
}

/// Splits each thread variable into a part that a warp shares, and a lane, which joins `over`.
Linear BufferFootprint::byLane(Analyzer& facts, Linear index, const ControlSite* site, VarList& over) {
  int64_t lanesLeft = kWarpSize;
  for (int dimension = 0; dimension < 3 && lanesLeft != 1; ++dimension) {
    const ControlSite* launch = site;
    while (launch && !(launch->loop && launch->loop->thread == ThreadAxis::thread(dimension))) launch = launch->parent;
    if (!launch) continue;
    const Var* thread = launch->loop->var;
    const int64_t extent = launch->loop->literalExtent().value_or(0);
    if (lanesLeft == 0 || extent <= lanesLeft || extent % lanesLeft != 0) {
      if (!contains(over, thread)) over.push_back(thread);
      lanesLeft = extent > 0 && lanesLeft % extent == 0 ? lanesLeft / extent : 0;
      continue;
    }
    const Var*& lane = lanes_[dimension];
    if (!lane) lane = build_.var("lane");
    if (!contains(over, lane)) {
      facts.bindRange(lane, build_.integer(0), build_.integer(lanesLeft));
      over.push_back(lane);
    }
    return facts.refine(index, thread,
                        facts.floorDiv(facts.linear(thread), lanesLeft) * lanesLeft + facts.linear(lane));
  }
  return index;
}

const Box& BufferFootprint::boxOf(const BufferAccess& access, const ControlSite* site) {
  auto& [knownFor, box] = boxes_[&access - uses_.accesses.data()];
  if (knownFor == site) return box;
  knownFor = site;
  box.clear();
  box.reserve(access.box.size());

  VarList over = loopsBetween(access.site, site);
  for (const ControlSite* outer = site; outer && owner_ == Owner::Block; outer = outer->parent) {
    if (outer->loop && isPerThread(*outer->loop)) over.push_back(outer->loop->var);
  }
  Analyzer& facts = facts_.at(access.site);
  const Analyzer::Scope lanes(facts);
  const auto rangeOf = [&](Linear index) {
    if (owner_ == Owner::Warp && !index.isConstant()) index = byLane(facts, index, access.site, over);
    if (index.isConstant()) return constantRange(Interval::point(index.constant));
    std::optional<IndexRange> range = facts.range(index, over);
    return range ? range : constantRange(facts.bounds(index));
  };

  for (const Range& indices : access.box) {
    std::optional<IndexRange>& range = box.emplace_back();
    if (!indices.begin) continue;
    const Linear first = facts.linear(indices.begin);
    range = rangeOf(first);
    if (!range || !indices.end) continue;
    const Linear last = facts.linear(indices.end) - 1;
    if (const std::optional<int64_t> beyond = (last - first).value(); beyond >= 0 && beyond < INT32_MAX) {
      range->highest = range->highest + *beyond;
      if (range->maxExtent) *range->maxExtent += *beyond;
    } else {
      unite(facts, range, rangeOf(last));
    }
  }
  return box;
}

Box BufferFootprint::hull(const ControlSite* site) {
  Box whole;
  for (const BufferAccess& access : uses_.accesses) {
    const bool isFirst = &access == uses_.accesses.data();
    const Box& box = boxOf(access, site);
    whole.resize(box.size());
    for (size_t d = 0; d < box.size(); ++d) {
      if (!isFirst && (!whole[d] || isSame(whole[d], box[d]))) continue;
      std::optional<IndexRange> range = box[d];
      if (range && !(isKnownAt(range->lowest, site) && isKnownAt(range->highest, site))) {
        Analyzer& facts = facts_.at(access.site);
        range = constantRange({facts.bounds(range->lowest).lo, facts.bounds(range->highest).hi});
      }
      if (!isFirst) unite(facts_.at(site), range, whole[d]);
      // Accesses that have nothing in common would otherwise pile up minima.
      whole[d] = range && isSmall(range->lowest) && isSmall(range->highest) ? range : std::nullopt;
    }
  }
  return whole;
}

std::span<const Range> BufferFootprint::region(const ControlSite* site) {
  const Box box = hull(site);
  Analyzer& facts = facts_.at(site);
  SmallVector<Range> ranges;
  for (size_t d = 0; d < box.size(); ++d) {
    const Expr full = uses_.buffer->shape[d];
    ranges.push_back({build_.constant(0, full->type), full});
    if (!box[d] || (uses_.fixedStrides && d > 0) || !full->type.isIndex()) continue;
    const int64_t extent = std::min(box[d]->maxExtent.value_or(Interval::kInfinity),
                                    facts.bounds(box[d]->highest - box[d]->lowest + 1).hi);
    if (extent >= facts.bounds(full).hi || extent > INT32_MAX) continue;
    ranges.back() = {facts.expr(box[d]->lowest, full->type),
                     facts.expr(box[d]->lowest + std::max<int64_t>(extent, 1), full->type)};
  }
  return build_.list(ranges);
}

bool BufferFootprint::iterationsAreDisjoint(const ControlSite* site) {
  const Box box = hull(site);
  Analyzer& facts = facts_.at(site);
  const Var* const iteration[] = {site->loop->var};
  // Two boxes are apart if the parts of their starts that move differ, and move by whole extents.
  std::vector<Linear> moving;
  for (const std::optional<IndexRange>& range : box) {
    if (!range) continue;
    Linear part;
    int64_t step = 0;
    for (const Term& term : range->lowest.terms) {
      if (!facts.dependsOn(Linear(term.atom), iteration)) continue;
      part.add(term.atom, term.coefficient);
      step = std::gcd(step, term.coefficient);
    }
    if (range->maxExtent && step >= *range->maxExtent) moving.push_back(part);
  }
  return site->loop->literalExtent() == 1 || (!moving.empty() && facts.determines(moving, iteration, iteration));
}

bool BufferFootprint::writesWhatItReads(Vars crossed) {
  // The first write nearly always serves, and the latest ones serve a buffer that is filled again and again.
  constexpr size_t kMostCandidates = 4;
  SmallVector<const BufferAccess*> writes;
  for (const BufferAccess& access : uses_.accesses) {
    const auto coversIt = [&](const BufferAccess* write) { return covers(*write, access, crossed); };
    if (access.reads && std::none_of(writes.begin(), writes.end(), coversIt)) return false;
    if (!access.writes || access.reads) continue;
    if (writes.size() == kMostCandidates) {
      std::rotate(writes.begin() + 1, writes.begin() + 2, writes.end());
      writes.pop_back();
    }
    writes.push_back(&access);
  }
  return true;
}

bool BufferFootprint::covers(const BufferAccess& write, const BufferAccess& read, Vars crossed) {
  const ControlSite* common = commonSite(write.site, read.site);
  bool writesAlike = true;
  for (const ControlSite* site = write.site; site != common; site = site->parent) {
    if (site->loop) continue;
    if (!site->condition || site->condition->effect != Effect::Pure) return false;
    forEachConjunct(site->condition, [&](Expr conjunct) {
      writesAlike = writesAlike && (isGuardedBy(read.site, conjunct) || boundsAnIndex(conjunct, write) ||
                                    skipsAlike(conjunct, write, common, crossed));
    });
  }
  if (!writesAlike || !leavesNoHoles(write, common)) return false;

  const Box& written = boxOf(write, common);
  const Box& wanted = boxOf(read, common);
  for (size_t d = 0; d < written.size(); ++d) {
    if (!written[d]) return false;
    const IndexRange& has = *written[d];
    const auto reaches = [&](const Linear& a, const Linear& b) {
      return a == b || isNeverNegative(facts_.at(read.site), b - a);
    };
    if (!(wanted[d] && reaches(has.lowest, wanted[d]->lowest)) && !reaches(has.lowest, 0)) return false;
    if (!(wanted[d] && reaches(wanted[d]->highest, has.highest)) &&
        !reaches(facts_.at(read.site).linear(uses_.buffer->shape[d]) - 1, has.highest)) {
      return false;
    }
  }
  return true;
}

/// Whether a guard that is the same in every iteration cannot make one of them leave an element to another.
bool BufferFootprint::skipsAlike(Expr condition, const BufferAccess& write, const ControlSite* common, Vars crossed) {
  const auto changes = [&](Expr e) {
    const auto* var = e->as<Var>();
    return var &&
           (contains(crossed, var) || (function_.vars.get(var).isLet && function_.vars.get(var).time > uses_.time));
  };
  if (findExpr(condition, changes)) return false;
  const auto indexes = [&](const Var* var) {
    return std::any_of(write.box.begin(), write.box.end(), [&](Range r) { return !r.begin || mentions(r.begin, var); });
  };
  const bool moves = std::any_of(crossed.begin(), crossed.end(), indexes);
  SmallVector<Replacement> starts;
  bool isAroundRead = false;
  for (const ControlSite* site = write.site; site != uses_.site; site = site->parent) {
    isAroundRead |= site == common;
    if (!site->loop || !mentions(condition, site->loop->var)) continue;
    const bool takesTurns = isAroundRead && (owner_ == Owner::Thread || !isPerThread(*site->loop));
    if (!indexes(site->loop->var)) {
      if (takesTurns) starts.push_back({site->loop->var, site->values.begin});
    } else if (moves && (takesTurns || !isInequality(condition))) {
      // The box of the write shows only a limit on the loops that it ranges over.
      return false;
    }
  }
  // As with an init, the write has to come in the first turn of a loop that it shares with the read.
  return starts.empty() || facts_.at(common).decide(substitute(build_, condition, starts)) != false;
}

/// Whether `condition` compares one of the indices with something that no loop changes.
bool BufferFootprint::boundsAnIndex(Expr condition, const BufferAccess& write) {
  const auto* comparison = condition->as<Binary>();
  if (!comparison || !isComparison(comparison->op) || !comparison->left->type.isIndex()) return false;
  Analyzer& facts = facts_.at(write.site);
  const Linear compared = facts.linear(comparison->left) - facts.linear(comparison->right);
  const auto moves = [&](const Linear& sum) {
    return sum.overflowed || anyVar(sum, [&](const Var* var) { return function_.vars.get(var).time > uses_.time; });
  };
  for (const Range& indices : write.box) {
    if (!indices.begin) continue;
    const Linear index = facts.linear(indices.begin);
    for (const Term& term : index.terms) {
      const int64_t scale = compared.coefficientOf(term.atom);
      if (scale != 0 && !moves(compared * term.coefficient - index * scale)) return true;
    }
  }
  return false;
}

/// Whether the range of a compound term is no more than its values, or at least the same in every iteration.
bool BufferFootprint::takesAllItsValues(Analyzer& facts, const Atom& atom, Vars over) const {
  const auto isOuterLoop = [&](const Var* var) {
    return !contains(over, var) && function_.vars.get(var).time > uses_.time;
  };
  if (atom.kind == AtomKind::FloorDiv || !anyVar(Linear(&atom), isOuterLoop)) return true;
  const std::optional<IndexRange> sweep = atom.kind == AtomKind::FloorMod ? facts.range(atom.left, over) : std::nullopt;
  return sweep && (facts.provesLessEqual(atom.right, sweep->highest - sweep->lowest + 1) ||
                   facts.floorDiv(sweep->lowest, atom.right) == facts.floorDiv(sweep->highest, atom.right));
}

/// Rules out strided and diagonal writes, whose box says too much.
bool BufferFootprint::leavesNoHoles(const BufferAccess& write, const ControlSite* site) {
  VarList over = loopsBetween(write.site, site);
  for (const ControlSite* outer = write.site; outer; outer = outer->parent) {
    if (outer->loop && outer->loop->step && contains(over, outer->loop->var)) return false;
    if (outer->loop && owner_ != Owner::Thread && isPerThread(*outer->loop)) over.push_back(outer->loop->var);
  }
  Analyzer& facts = facts_.at(write.site);
  VarList seen;
  for (const Range& indices : write.box) {
    if (!indices.begin || indices.begin->effect != Effect::Pure) return false;
    if (indices.begin->as<IntImm>()) continue;
    const Linear first = facts.linear(indices.begin);
    struct Step {
      int64_t stride;
      Interval values;
    };
    SmallVector<Step> steps;
    for (const Term& term : first.terms) {
      const Linear digit(term.atom);
      if (!anyVar(digit, [&](const Var* var) { return contains(over, var); })) continue;
      if (const Var* var = term.atom->var()) {
        if (contains(seen, var)) return false;
        seen.push_back(var);
      } else if (!takesAllItsValues(facts, *term.atom, over)) {
        return false;
      }
      steps.push_back({std::abs(term.coefficient), facts.bounds(digit)});
    }
    std::sort(steps.begin(), steps.end(), [](const Step& a, const Step& b) { return a.stride < b.stride; });
    Interval filled = indices.end ? facts.bounds(facts.linear(indices.end) - first) : Interval::point(1);
    for (const auto& [stride, values] : steps) {
      if (stride > filled.hi) return false;
      filled = filled + (values + values * Interval::point(-1)) * Interval::point(stride);
    }
  }
  return true;
}

}  // namespace tirflat
