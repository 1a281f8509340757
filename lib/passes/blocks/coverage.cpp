// A read takes nothing from an earlier iteration if a write before it fills the box that it reads. A guard, a
// division or an uneven loop may leave holes in that box, which is harmless only if nothing ever fills them:
//
//   B[r, c] = ... if c <= r         the holes stay where they are
//   B[i + r, c] = ... if c <= r     one iteration's holes lie on what the one before it wrote
//
// A write that only some turns of a loop make, as an init does, has to come in the first turn that names its element.

#include <algorithm>

#include "passes/blocks/footprint.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// What a write sets of the box that a read wants.
enum class Cover : uint8_t {
  Unknown,
  /// All the elements that it sets in any iteration.
  AllItEverSets,
  All,
};

/// Tiles that do not line up with a divisor need each value of their loop to be tried.
bool isNeverNegative(Analyzer& analyzer, const Linear& sum, int64_t mostCases = 256) {
  if (analyzer.provesNonNegative(sum)) return true;
  const Var* fewest = nullptr;
  Interval values{0, mostCases};
  anyVar(sum, [&](const Var* var) {
    const Interval own = analyzer.bounds(var);
    if (!own.fits(kInt32) || own.isPoint() || own.hi - own.lo >= values.hi - values.lo) return false;
    fewest = var;
    values = own;
    return false;
  });
  for (int64_t value = values.lo; fewest && value <= values.hi; ++value) {
    if (!isNeverNegative(analyzer, analyzer.refine(sum, fewest, value), mostCases / (values.hi - values.lo + 1)))
      return false;
  }
  return fewest != nullptr;
}

bool isGuardedBy(const ControlSite* site, Expr conjunct) {
  bool found = false;
  for (; site && !found; site = site->parent) {
    if (site->condition) forEachConjunct(site->condition, [&](Expr own) { found |= equal(own, conjunct); });
  }
  return found;
}

struct Stride {
  int64_t stride;
  Interval values;
};

/// Whether runs of `width` places, repeated by these steps, leave no gap.
bool areDense(SmallVector<Stride> steps, Interval width) {
  std::ranges::sort(steps, {}, &Stride::stride);
  for (const auto& [stride, values] : steps) {
    if (stride > width.hi) return false;
    width = width + (values + values * Interval::point(-1)) * Interval::point(stride);
  }
  return true;
}

/// Compares one write with one read that comes after it.
class CoverProof : BufferContext {
 public:
  CoverProof(BufferFootprint& footprint, Vars crossed, const TouchedBox& write, const TouchedBox& read)
      : BufferContext(footprint),
        footprint_(footprint),
        crossed_(crossed),
        write_(write),
        read_(read),
        common_(commonSite(write.site, read.site)),
        sweeps_(loopsBetween(write.site, common_)) {
    for (const ControlSite* site = common_; site && footprint_.owner != Owner::Thread; site = site->parent) {
      if (site->loop && isPerThread(*site->loop)) sweeps_.push_back(site->loop->var);
    }
  }

  Cover prove() {
    for (const ControlSite* site = write_.site; site != common_; site = site->parent) {
      if (!(site->loop ? admitLoop(*site) : admitGuard(site->condition))) return Cover::Unknown;
    }
    if (!admitAbsentThreads() || !admitIndices() || !runsInFirstTurn()) return Cover::Unknown;
    filled_ = written_ = footprint_.boxOf(write_, common_);
    if (!holdsRead(written_)) return Cover::Unknown;
    if (tangled_.empty() || (fillsTangledDimensions() && holdsRead(filled_))) {
      return skipsElements_ ? Cover::AllItEverSets : Cover::All;
    }
    return holesStayPut() ? Cover::AllItEverSets : Cover::Unknown;
  }

 private:
  bool isIndexedBy(const Var* var) const {
    return std::ranges::any_of(write_.box, [&](Range r) { return !r.begin || mentions(r.begin, var); });
  }
  bool isInner(const Var* var) const { return function.vars.get(var).time > uses.time; }
  /// Whether `e` may differ between iterations of the crossed loops. Any let that is left hides a load.
  bool changes(Expr e) const {
    return e->effect != Effect::Pure || mentionsAny(e, crossed_) || namesLetAfter(e, uses.time);
  }
  bool namesLetAfter(Expr e, uint32_t time) const {
    return findExpr(e, [&](Expr part) {
      const auto* var = part->as<Var>();
      return var && function.vars.get(var).isLet && function.vars.get(var).time > time;
    });
  }
  bool isTangled(const Range& indices) const { return mentionsAny(indices.begin, tangled_); }
  void tangle(const Var* var) {
    if (contains(sweeps_, var) && !contains(tangled_, var)) tangled_.push_back(var);
  }

  /// The box shows a loop's bounds only if the loop is an index and no other sweep moves them. The rest are guards.
  bool admitLoop(const ControlSite& site) {
    const For& loop = *site.loop;
    const auto [begin, end] = site.values;
    if (loop.step || function.vars.get(loop.var).isLeftEarly) return false;
    if (begin->effect != Effect::Pure || end->effect != Effect::Pure) return false;
    if (!isIndexedBy(loop.var)) {
      const Expr runs = build.less(begin, end);
      return sites.at(site.parent).proves(runs) || admitGuard(runs);
    }
    return (!mentionsAny(begin, sweeps_) || admitGuard(build.fold(BinaryOp::LessEqual, begin, loop.var))) &&
           (!mentionsAny(end, sweeps_) || admitGuard(build.less(loop.var, end)));
  }

  bool admitGuard(Expr condition) {
    if (!condition || condition->effect != Effect::Pure) return false;
    bool admits = true;
    forEachConjunct(condition, [&](Expr conjunct) {
      if (!admits) return;
      if (isGuardedBy(read_.site, conjunct) && !mentionsAny(conjunct, sweeps_))
        return sharedGuards_.push_back(conjunct);
      if (boundsAnIndex(conjunct)) return void(skipsElements_ = true);
      admits = admitInvariant(conjunct);
    });
    return admits;
  }

  /// A thread that a guard keeps from both accesses still leaves its share unwritten for the others to read.
  bool admitAbsentThreads() {
    if (footprint_.owner == Owner::Thread || write_.hasBoxOf(read_)) return true;
    VarList turns;
    for (const ControlSite* site = common_; site != uses.site; site = site->parent) {
      if (!site->counter || (site->loop && site->loop->isThread())) continue;
      if (!site->loop || function.uniformity.isDivergent(site->counter)) return false;
      turns.push_back(site->counter);
    }
    bool admits = !function.threadsReturn;
    const auto admit = [&](Expr conjunct) {
      const Binary* bound = asBinary(conjunct, BinaryOp::Less);
      const bool showsInBox = bound && contains(sweeps_, bound->left->as<Var>()) && bound->right->as<IntImm>();
      if (showsInBox || !function.uniformity.isDivergent(conjunct)) return;
      if (conjunct->effect == Effect::Pure && boundsAnIndex(conjunct)) return void(skipsElements_ = true);
      admits = admits && !changes(conjunct) && !mentionsAny(conjunct, turns);
      limits_.push_back(conjunct);
      for (const ControlSite* site = common_; site; site = site->parent) {
        if (site->loop && isPerThread(*site->loop)) tangle(site->loop->var);
      }
    };
    for (const ControlSite* site = common_; site; site = site->parent) {
      if (site->condition) forEachConjunct(site->condition, admit);
    }
    return admits;
  }

  /// Whether `condition` compares one of the indices with something that no loop changes.
  bool boundsAnIndex(Expr condition) {
    const auto* comparison = condition->as<Binary>();
    if (!comparison || !isComparison(comparison->op) || !comparison->left->type.isIndex()) return false;
    Analyzer& analyzer = sites.at(write_.site);
    const Linear compared = analyzer.linear(comparison->left) - analyzer.linear(comparison->right);
    for (const Range& indices : write_.box) {
      if (!indices.begin) continue;
      const Linear index = analyzer.linear(indices.begin);
      for (const Term& term : index.terms) {
        const int64_t scale = compared.coefficientOf(term.atom);
        const Linear rest = compared * term.coefficient - index * scale;
        if (scale != 0 && !rest.overflowed && !anyVar(rest, [&](const Var* var) { return isInner(var); })) return true;
      }
    }
    return false;
  }

  /// A tile's limit may have the tile's start on both sides.
  Expr withTermsCancelled(Expr condition) {
    const Binary* less = asBinary(condition, BinaryOp::Less);
    Analyzer& analyzer = sites.at(uses.site);
    if (!less || !less->left->type.isIndex() || analyzer.isData(less->left) || analyzer.isData(less->right))
      return condition;
    const Linear excess = analyzer.linear(less->left) - analyzer.linear(less->right);
    if (excess.overflowed) return condition;
    return build.less(analyzer.expr(excess - excess.constant, less->left->type), build.index(-excess.constant));
  }

  /// Takes in a guard that is the same in every iteration.
  bool admitInvariant(Expr condition) {
    if (changes(condition)) condition = withTermsCancelled(condition);
    if (changes(condition)) return false;
    const bool moves = std::ranges::any_of(write_.box, [&](Range r) { return !r.begin || changes(r.begin); });
    VarList indexed;
    Expr atFirst = condition;
    bool isLimit = false;
    bool isCrossed = false;
    for (const ControlSite* site = write_.site; site != uses.site; site = site->parent) {
      const Var* var = site->loop ? site->loop->var : nullptr;
      isCrossed |= contains(crossed_, var);
      if (!var || !mentions(atFirst, var)) continue;
      if (contains(sweeps_, var)) {
        tangle(var);
        isLimit = true;
        continue;
      }
      if (isIndexedBy(var) && !isCrossed) indexed.push_back(var);
      if (isIndexedBy(var) && isCrossed && moves) return false;
      if (const Expr first = isCrossed ? var : firstTurn(*site); first != var) {
        if (!contains(rewound_, var)) rewound_.push_back(var);
        atFirst = substitute(build, atFirst, {{var, first}});
      }
    }
    if (isLimit) {
      limits_.push_back(condition);
    } else if (atFirst->effect == Effect::Pure && sites.at(read_.site).proves(atFirst)) {
      return true;
    }
    // Otherwise the guard has to choose elements, and to let the first turn write all that any turn does.
    skipsElements_ |= !isLimit;
    if (changes(atFirst) || (!indexed.empty() && (moves || !elementDetermines(indexed)))) return false;
    return atFirst == condition || sites.at(write_.site).proves(atFirst);
  }

  /// The value of a loop that both accesses are in, when the write first names the element that it names now.
  Expr firstTurn(const ControlSite& site) {
    const Var* var = site.loop->var;
    if (!isIndexedBy(var)) return site.values.begin;
    Analyzer& analyzer = sites.at(&site);
    const Linear now = analyzer.linear(var);
    Linear first;
    for (const Range& indices : write_.box) {
      const auto split =
          indices.begin ? analyzer.splitIterators(analyzer.linear(indices.begin), {&var, 1}) : std::nullopt;
      if (!split) return var;
      for (const SplitIterator& iterator : split->iterators) {
        first.add(analyzer.floorMod(analyzer.floorDiv(now, iterator.divisor), iterator.extent), iterator.divisor);
      }
    }
    return !analyzer.provesLessEqual(now, first) && analyzer.provesLessEqual(first, now)
               ? analyzer.expr(first, var->type)
               : var;
  }

  Expr inFirstTurn(Expr e) {
    for (const ControlSite* site = common_; site != uses.site; site = site->parent) {
      const Var* var = site->loop ? site->loop->var : nullptr;
      if (contains(rewound_, var)) e = substitute(build, e, {{var, firstTurn(*site)}});
    }
    return e;
  }

  /// Whether turns that differ in `vars` write different elements, whatever guards the write has of its own.
  bool elementDetermines(Vars vars) {
    Analyzer& analyzer = sites.at(common_);
    const Analyzer::Scope scope(analyzer);
    SmallVector<const ControlSite*> own;
    for (const ControlSite* site = write_.site; site != common_; site = site->parent) own.push_back(site);
    for (size_t i = own.size(); i-- > 0;) {
      if (own[i]->loop) analyzer.bindRange(own[i]->loop->var, own[i]->values.begin, own[i]->values.end);
    }
    VarList over = loopsBetween(write_.site, uses.site);
    std::vector<Linear> indices;
    for (const auto [begin, end] : write_.box) {
      indices.push_back(analyzer.linear(begin));
      if (!end) continue;
      over.push_back(build.var("lane", begin->type));
      analyzer.bindRange(over.back(), build.integer(0, begin->type), analyzer.simplify(build.sub(end, begin)));
      indices.back().add(analyzer.linear(over.back()));
    }
    return analyzer.isInjective(indices, vars, over);
  }

  /// Whether the first turn of the rewound loops gets to the write if this one gets to the read, with the same box.
  bool runsInFirstTurn() {
    if (rewound_.empty()) return true;
    uint32_t since = UINT32_MAX;
    for (const Var* var : rewound_) since = std::min(since, function.vars.get(var).time);
    bool runs = true;
    const auto isKnown = [&](Expr e) {
      return runs = runs && e && e->effect == Effect::Pure && !namesLetAfter(e, since);
    };
    const auto requireTrue = [&](Expr e) {
      if (isKnown(e) && mentionsAny(e, rewound_)) runs = sites.at(read_.site).proves(inFirstTurn(e));
    };
    const auto requireSame = [&](Range range) {
      for (const Expr e : {range.begin, range.end}) {
        if (e && isKnown(e) && mentionsAny(e, rewound_)) runs = sites.at(common_).provesEqual(e, inFirstTurn(e));
      }
    };
    for (const Range& indices : write_.box) requireSame(indices);
    for (const Expr guard : sharedGuards_) requireTrue(guard);
    const ControlSite* site = write_.site;
    for (; site != common_; site = site->parent) requireSame(site->values);
    for (; runs; site = site->parent) {
      if (!site->loop) {
        if (isKnown(site->condition)) forEachConjunct(site->condition, requireTrue);
        continue;
      }
      const Var* var = site->loop->var;
      if (function.vars.get(var).isLeftEarly) return false;
      if (function.vars.get(var).time == since) return true;
      if (site->loop->step) requireSame({site->values.begin, site->loop->step});
      requireTrue(build.fold(BinaryOp::LessEqual, site->values.begin, var));
      requireTrue(build.less(var, site->values.end));
    }
    return false;
  }

  /// Rules out strided and diagonal writes, whose box says too much.
  bool admitIndices() {
    Analyzer& analyzer = sites.at(write_.site);
    VarList seen;
    for (const Range& indices : write_.box) {
      if (!indices.begin || indices.begin->effect != Effect::Pure) return false;
      if (indices.begin->as<IntImm>()) continue;
      const Linear first = analyzer.linear(indices.begin);
      SmallVector<Stride> steps;
      for (const Term& term : first.terms) {
        const Linear digit(term.atom);
        if (!anyVar(digit, [&](const Var* var) { return contains(sweeps_, var); })) continue;
        if (const Var* var = term.atom->var()) {
          if (contains(seen, var)) return false;
          seen.push_back(var);
        } else {
          if (!takesAllItsValues(analyzer, *term.atom)) return false;
          for (const Var* sweep : sweeps_) {
            if (analyzer.dependsOn(digit, Vars(&sweep, 1))) tangle(sweep);
          }
        }
        steps.push_back({std::abs(term.coefficient), analyzer.bounds(digit)});
      }
      if (!areDense(steps, indices.end ? analyzer.bounds(analyzer.linear(indices.end) - first) : Interval::point(1))) {
        return false;
      }
    }
    return true;
  }

  /// Whether the range of a compound term is no more than its values, or at least the same in every iteration.
  bool takesAllItsValues(Analyzer& analyzer, const Atom& atom) const {
    const auto isOuterLoop = [&](const Var* var) { return !contains(sweeps_, var) && isInner(var); };
    if (atom.kind == AtomKind::FloorDiv || !anyVar(Linear(&atom), isOuterLoop)) return true;
    if (atom.kind != AtomKind::FloorMod) return false;
    const std::optional<IndexRange> sweep = analyzer.range(atom.left, sweeps_);
    return sweep && (analyzer.provesLessEqual(atom.right, sweep->highest - sweep->lowest + 1) ||
                     analyzer.floorDiv(sweep->lowest, atom.right) == analyzer.floorDiv(sweep->highest, atom.right));
  }

  bool holdsRead(const Box& written) {
    const Box& wanted = footprint_.boxOf(read_, common_);
    Analyzer& analyzer = sites.at(read_.site);
    const auto reaches = [&](const Linear& a, const Linear& b) { return a == b || isNeverNegative(analyzer, b - a); };
    for (size_t d = 0; d < written.size(); ++d) {
      if (!written[d]) return false;
      const IndexRange& has = *written[d];
      if (!(wanted[d] && reaches(has.lowest, wanted[d]->lowest)) && !reaches(has.lowest, 0)) return false;
      if (!(wanted[d] && reaches(wanted[d]->highest, has.highest)) &&
          !reaches(analyzer.linear(uses.buffer->shape[d]) - 1, has.highest)) {
        return false;
      }
    }
    return true;
  }

  /// The write with each fused loop, such as `i * 8 + j` below 60, as one counter.
  struct Fusion {
    SmallVector<Replacement> replacements;
    /// The sweeps that the counters stand for.
    VarList parts;
    VarList counters;
  };

  /// The number of values of a sweep, whatever the guards are. 0 unless it runs from 0 to a literal.
  int64_t extentOf(const Var* sweep) const {
    const ControlSite* site = write_.site;
    while (!site->loop || site->loop->var != sweep) site = site->parent;
    return isLiteral(site->values.begin, 0) ? std::max<int64_t>(literalValue(site->values.end).value_or(0), 0) : 0;
  }

  /// Gives `sum` a counter that stays below `limit`, if it is made of sweeps that take each value from 0 on.
  bool fuse(Analyzer& analyzer, const Linear& sum, int64_t limit, Fusion& fusion) {
    SmallVector<Stride> steps;
    Interval count = Interval::point(1);
    const Var* fastest = nullptr;
    for (const auto& [atom, stride] : sum.terms) {
      const Var* var = atom->var();
      if (!contains(sweeps_, var) || contains(fusion.parts, var) || stride < 0 || extentOf(var) == 0) return false;
      // A guard around both accesses may keep some threads from their share.
      if (analyzer.bounds(var).lo > 0 || analyzer.bounds(var).hi < extentOf(var) - 1) return false;
      fusion.parts.push_back(var);
      steps.push_back({stride, {0, extentOf(var) - 1}});
      count = count + Interval::point(extentOf(var) - 1) * Interval::point(stride);
      if (stride == 1) fastest = var;
    }
    if (sum.overflowed || !fastest || !count.fits(kInt32) || limit <= 0 || !areDense(steps, Interval::point(1))) {
      return false;
    }
    const Var* counter = build.var("fused", fastest->type);
    analyzer.bindRange(counter, build.integer(0, counter->type),
                       build.integer(std::min(count.hi, limit), counter->type));
    fusion.counters.push_back(counter);
    const Expr others = analyzer.expr(sum - analyzer.linear(fastest) - sum.constant, counter->type);
    fusion.replacements.push_back({fastest, build.sub(counter, others)});
    return true;
  }

  /// The innermost sum that an index divides, if there is one.
  Expr dividend() const {
    Expr found = nullptr;
    for (size_t d = 0; d < write_.box.size() && !found; ++d) {
      walk(write_.box[d].begin, [&](Expr e) {
        const Binary* division = asBinary(e, BinaryOp::FloorDiv);
        if (division && mentionsAny(division->left, tangled_)) found = division->left;
      });
    }
    return found;
  }

  /// Whether the tangled dimensions have no hole, and if so their ranges in `filled_`.
  bool fillsTangledDimensions() {
    Analyzer& analyzer = sites.at(common_);
    const Analyzer::Scope scope(analyzer);
    Fusion fusion;
    for (const Expr limit : limits_) {
      const Binary* less = asBinary(limit, BinaryOp::Less);
      if (!less || !less->left->type.isIndex()) return false;
      const Linear excess = analyzer.linear(less->left) - analyzer.linear(less->right);
      if (!fuse(analyzer, excess, -excess.constant, fusion)) return false;
    }
    if (fillsByCount(analyzer, fusion)) return true;
    const Expr sum = dividend();
    return sum && fuse(analyzer, analyzer.linear(sum), INT32_MAX, fusion) && fillsByCount(analyzer, fusion);
  }

  /// A write fills a box if it runs once for each place, and never repeats one.
  bool fillsByCount(Analyzer& analyzer, const Fusion& fusion) {
    const Analyzer::Scope scope(analyzer);
    VarList over = fusion.counters;
    for (const Var* var : sweeps_) {
      const auto ranges = [&](const Range& indices) { return isTangled(indices) && mentions(indices.begin, var); };
      if (contains(fusion.parts, var) || std::ranges::none_of(write_.box, ranges)) continue;
      if (extentOf(var) == 0) return false;
      analyzer.bindRange(var, build.integer(0, var->type), build.integer(extentOf(var), var->type));
      over.push_back(var);
    }
    Interval runs = Interval::point(1);
    for (const Var* var : over) runs = runs * Interval::point(analyzer.bounds(var).hi + 1);

    Interval places = Interval::point(1);
    std::vector<Linear> indices;
    for (size_t d = 0; d < written_.size(); ++d) {
      if (!isTangled(write_.box[d])) continue;
      indices.push_back(analyzer.linear(substitute(build, write_.box[d].begin, fusion.replacements)));
      if (write_.box[d].end || analyzer.dependsOn(indices.back(), fusion.parts)) return false;
      filled_[d] = analyzer.range(indices.back(), over);
      if (!filled_[d] || !filled_[d]->maxExtent) return false;
      places = places * Interval::point(*filled_[d]->maxExtent);
    }
    return places.isPoint() && places == runs && analyzer.isInjective(indices, over, over);
  }

  /// Boxes that move by whole extents are apart or the same, and then have the same holes.
  bool holesStayPut() {
    VarList turns(crossed_);
    for (const ControlSite* site = common_; site != uses.site; site = site->parent) {
      if (site->loop && !site->loop->isThread()) turns.push_back(site->loop->var);
    }
    Analyzer& analyzer = sites.at(write_.site);
    for (size_t d = 0; d < written_.size(); ++d) {
      if (!isTangled(write_.box[d])) continue;
      const Expr index = write_.box[d].begin;
      if (namesLetAfter(index, uses.time)) return false;
      if (analyzer.dependsOn(analyzer.linear(index), turns) && !wholeSteps(analyzer, *written_[d], turns)) return false;
    }
    return true;
  }

  BufferFootprint& footprint_;
  const Vars crossed_;
  const TouchedBox& write_;
  const TouchedBox& read_;
  const ControlSite* common_;
  /// A box around the write, and one that it fills.
  Box written_, filled_;
  /// The loops that the box of the write ranges over.
  VarList sweeps_;
  /// The sweeps that a limit holds back or that reach an index through a division, so that they may leave holes.
  VarList tangled_;
  /// The guards on sweeps, but for those that bound an index.
  ExprList limits_;
  /// The write's guards that the read has too.
  ExprList sharedGuards_;
  /// The loops around both accesses in whose first turn the write is looked for.
  VarList rewound_;
  /// A guard leaves out some elements, the same ones in every iteration.
  bool skipsElements_ = false;
};

}  // namespace

bool BufferFootprint::writesWhatItReads(Vars crossed) {
  const auto sources = std::ranges::count_if(uses.accesses, &TouchedBox::isSource);
  // The first write nearly always serves, and the latest ones serve a buffer that is filled again and again.
  constexpr size_t kMostCandidates = 4;
  SmallVector<const TouchedBox*> writes;
  const auto isCovered = [&](const TouchedBox& read) {
    ptrdiff_t steadySources = 0;
    for (const TouchedBox* write : writes) {
      const Cover cover = CoverProof(*this, crossed, *write, read).prove();
      if (cover == Cover::All || (cover == Cover::AllItEverSets && ++steadySources == sources)) return true;
    }
    return false;
  };
  for (const TouchedBox& access : uses.accesses) {
    if (access.reads && !isCovered(access)) return false;
    if (!access.writes || access.reads) continue;
    if (writes.size() == kMostCandidates) {
      std::rotate(writes.begin() + 1, writes.begin() + 2, writes.end());
      writes.pop_back();
    }
    writes.push_back(&access);
  }
  return true;
}

}  // namespace tirflat
