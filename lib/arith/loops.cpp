// How an index moves as loops run: its range, its split iterators, and whether it repeats.

#include <algorithm>

#include "arith/algebra.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

constexpr int64_t kInfinity = Interval::kInfinity;

/// A range, with a constant bound on `highest - lowest` that may be tighter than their difference shows.
struct Span {
  Span(const Linear& from, const Linear& to, const Linear& shift) : lowest(from + shift), highest(to + shift) {}

  Linear lowest;
  Linear highest;
  int64_t width = 0;
};

/// Some loops that run while all others stand still.
class Motion {
 public:
  Motion(Algebra& algebra, Vars over) : algebra_(algebra), over_(over) {
    for (const Var* var : over) {
      if (const uint32_t order = factsOf(var).bindOrder) outermost_ = std::min(outermost_, order);
    }
  }

  bool runs(const Var* var) const { return std::find(over_.begin(), over_.end(), var) != over_.end(); }
  /// From now on `var` stands still.
  void stop(const Var* var) { over_.truncate(std::remove(over_.begin(), over_.end(), var) - over_.begin()); }

  /// Memory may change as the loops run, and a let inside them has no value outside.
  bool moves(const Linear& sum) {
    return std::ranges::any_of(sum.terms, [&](Term term) { return moves(term.atom); });
  }
  bool moves(const Atom* atom) {
    if (const Var* var = atom->var()) {
      const AtomFacts& facts = algebra_.facts.of(atom);
      return runs(var) || (facts.origins && facts.bindOrder > outermost_);
    }
    if (atom->readsMemory || !atom->expr) return atom->readsMemory || moves(atom->left) || moves(atom->right);
    return findExpr(atom->expr, [&](Expr e) { return e->as<Var>() && moves(algebra_.atoms.variable(e->as<Var>())); });
  }

  std::optional<Span> span(const Linear& sum) {
    if (sum.overflowed) return std::nullopt;
    if (sum.terms.empty()) return std::optional<Span>(std::in_place, sum, sum, 0);
    Linear moving;
    Linear fixed = sum.constant;
    Span total(0, 0, 0);
    for (const auto& [atom, coefficient] : sum.terms) {
      const bool isMoving = moves(atom);
      (isMoving ? moving : fixed).terms.push_back({atom, coefficient});
      if (!isMoving || addLiteralLoop(total, atom, coefficient)) continue;
      const auto part = span(atom);
      if (!part) return std::nullopt;
      total.lowest.add(coefficient > 0 ? part->lowest : part->highest, coefficient);
      total.highest.add(coefficient > 0 ? part->highest : part->lowest, coefficient);
      total.width = (Interval{0, total.width} + Interval{0, part->width} * Interval{0, std::abs(coefficient)}).hi;
    }
    const Interval guarded = algebra_.bounds(moving);
    if (total.lowest.isConstant()) total.lowest = std::max(total.lowest.constant, guarded.lo);
    if (total.highest.isConstant()) total.highest = std::min(total.highest.constant, guarded.hi);
    return finish(total.lowest, total.highest, total.width, fixed);
  }

 private:
  /// Most terms are a loop between two small literals, times a small stride. Those need no sums and no saturation.
  bool addLiteralLoop(Span& total, const Atom* atom, int64_t coefficient) const {
    constexpr int64_t kSmall = int64_t{1} << 30;
    const auto isSmall = [](const Linear* end) { return end && end->isConstant() && std::abs(end->constant) < kSmall; };
    const AtomFacts& loop = algebra_.facts.of(atom);
    if (!isSmall(loop.first) || !isSmall(loop.last) || std::abs(coefficient) > kSmall) return false;
    if (total.width > kSmall * kSmall || !runs(atom->var())) return false;
    total.lowest.add(coefficient > 0 ? *loop.first : *loop.last, coefficient);
    total.highest.add(coefficient > 0 ? *loop.last : *loop.first, coefficient);
    total.width += std::max<int64_t>(loop.last->constant - loop.first->constant, 0) * std::abs(coefficient);
    return true;
  }

  const AtomFacts& factsOf(const Var* var) { return algebra_.facts.of(algebra_.atoms.variable(var)); }

  std::optional<Span> finish(const Linear& lowest, const Linear& highest, int64_t width = kInfinity,
                             const Linear& shift = 0) {
    std::optional<Span> span(std::in_place, lowest, highest, shift);
    const Linear distance = highest - lowest;
    const int64_t seen =
        distance.isConstant() ? Interval::point(distance.constant).hi : algebra_.bounds(algebra_.rejoin(distance)).hi;
    span->width = std::max<int64_t>(std::min(width, seen), 0);
    if (span->lowest.overflowed || span->highest.overflowed) span.reset();
    return span;
  }

  std::optional<Span> span(const Atom* atom) {
    if (auto symbolic = symbolicSpan(atom)) return symbolic;
    const Interval bounds = algebra_.bounds(atom);
    return bounds.finite() ? finish(bounds.lo, bounds.hi) : std::nullopt;
  }

  std::optional<Span> loopSpan(const Var* var) {
    const AtomFacts facts = factsOf(var);
    const auto first = runs(var) && facts.first ? span(*facts.first) : std::nullopt;
    const auto last = runs(var) && facts.last ? span(*facts.last) : std::nullopt;
    return first && last ? finish(first->lowest, last->highest) : std::nullopt;
  }

  std::optional<Span> symbolicSpan(const Atom* atom) {
    if (atom->expr) return atom->var() ? loopSpan(atom->var()) : std::nullopt;
    const auto x = span(atom->left);
    const auto y = span(atom->right);
    const auto atEnds = [&](int64_t width) {
      const Linear lowest = algebra_.apply(atom->kind, x->lowest, y->lowest);
      return finish(lowest, algebra_.apply(atom->kind, x->highest, y->highest), width);
    };
    if (atom->kind == AtomKind::Min || atom->kind == AtomKind::Max) {
      return x && y ? atEnds(std::max(x->width, y->width)) : std::nullopt;
    }
    if (atom->kind == AtomKind::Product) {
      const bool rises = x && y && algebra_.bounds(x->lowest).lo >= 0 && algebra_.bounds(y->lowest).lo >= 0;
      return rises ? atEnds(kInfinity) : std::nullopt;
    }
    const Linear& divisor = atom->right;
    if (moves(divisor) || algebra_.bounds(divisor).lo < 0) return std::nullopt;
    if (atom->kind == AtomKind::FloorDiv) {
      const bool narrows = x && x->width != kInfinity && divisor.isConstant();
      return x ? atEnds(narrows ? ceilDiv(x->width, divisor.constant) : x->width) : std::nullopt;
    }
    const bool onePeriod = x && algebra_.floorDiv(x->lowest, divisor) == algebra_.floorDiv(x->highest, divisor);
    return onePeriod ? atEnds(x->width) : finish(0, divisor - 1);
  }

  Algebra& algebra_;
  VarList over_;
  uint32_t outermost_ = UINT32_MAX;
};

/// Works out which atoms must be the same in two runs that give the same indices.
class Inversion {
 public:
  Inversion(Algebra& algebra, Vars over) : algebra_(algebra), motion_(algebra, over) {}

  void solve(std::span<const Linear> indices) {
    std::vector<Linear> sums(indices.begin(), indices.end());
    for (size_t before = SIZE_MAX; before != known_.size() + sums.size();) {
      before = known_.size() + sums.size();
      for (const Linear& sum : sums) peel(sum);
      // y % m and y // m give y.
      for (const Atom* atom : Factors(known_)) {
        if (atom->kind != AtomKind::FloorMod || std::find(sums.begin(), sums.end(), atom->left) != sums.end()) continue;
        if (isKnown(atom->right) && isKnown(algebra_.floorDiv(atom->left, atom->right))) sums.push_back(atom->left);
      }
    }
  }

  bool isKnown(const Atom* atom) {
    if (std::find(known_.begin(), known_.end(), atom) != known_.end() || algebra_.bounds(atom).isPoint()) return true;
    return atom->expr ? !motion_.moves(atom) : isKnown(atom->left) && isKnown(atom->right);
  }

  bool isKnown(const Linear& sum) {
    return !sum.overflowed && std::all_of(sum.terms.begin(), sum.terms.end(), [&](Term t) { return isKnown(t.atom); });
  }

 private:
  /// An atom is known once its stride is more than all the other unknown terms can make up for.
  void peel(const Linear& sum) {
    if (sum.overflowed) return;
    Linear unknown;
    for (const Term& term : sum.terms) unknown.add(term.atom, isKnown(term.atom) ? 0 : term.coefficient);
    for (const Term& term : unknown.terms) {
      for (const Atom* atom : factorsOf(term.atom)) {
        if (isKnown(atom)) continue;
        const auto [stride, others] = algebra_.divideTerms(unknown, Linear(atom));
        if (!isKnown(stride) || !outweighs(stride, others)) continue;
        known_.push_back(atom);
        if (atom->var()) motion_.stop(atom->var());
        return peel(others);
      }
    }
  }

  bool outweighs(const Linear& stride, const Linear& others) {
    const auto span = motion_.span(others);
    if (!span) return false;
    if (stride.isConstant() && span->width < std::abs(stride.constant)) return true;
    const Linear width = span->highest - span->lowest;
    return algebra_.provesNonNegative(stride - width - 1) || algebra_.provesNonNegative(-1 - stride - width);
  }

  Algebra& algebra_;
  Motion motion_;
  Factors known_;
};

/// Reads `v`, `v // d`, `v % e` or `v // d % e`. The extent is 0 where there is no remainder.
std::optional<SplitIterator> splitIteratorOf(const Atom* atom, int64_t stride) {
  SplitIterator iterator{nullptr, 1, 0, stride};
  const auto strip = [&](AtomKind kind, int64_t& operand) {
    if (!atom || atom->kind != kind) return;
    operand = atom->right.value().value_or(0);
    atom = operand > 0 ? atom->left.single() : nullptr;
  };
  strip(AtomKind::FloorMod, iterator.extent);
  strip(AtomKind::FloorDiv, iterator.divisor);
  iterator.var = atom ? atom->var() : nullptr;
  return iterator.var ? std::optional(iterator) : std::nullopt;
}

}  // namespace

std::optional<IndexRange> Analyzer::range(const Linear& index, Vars over) {
  const auto span = Motion(*algebra_, over).span(algebra_->rejoin(index));
  if (!span) return std::nullopt;
  return IndexRange{algebra_->rejoin(span->lowest), algebra_->rejoin(span->highest),
                    span->width == kInfinity ? std::nullopt : std::optional(span->width + 1)};
}

std::optional<SplitSum> Analyzer::splitIterators(const Linear& index, Vars over) {
  if (index.overflowed) return std::nullopt;
  Motion motion(*algebra_, over);
  SplitSum result{algebra_->rejoin(index), {}};
  for (const Term& term : Linear(result.base).terms) {
    if (!motion.moves(term.atom)) continue;
    auto iterator = splitIteratorOf(term.atom, term.coefficient);
    if (!iterator || !motion.runs(iterator->var)) return std::nullopt;
    const AtomFacts loop = algebra_->facts.of(algebra_->atoms.variable(iterator->var));
    const bool counts = loop.first && *loop.first == 0 && loop.last && loop.last->isConstant() && loop.factor == 1;
    if (!counts) return std::nullopt;
    const int64_t values = loop.last->constant / iterator->divisor + 1;
    iterator->extent = iterator->extent == 0 ? values : std::min(iterator->extent, values);
    result.iterators.push_back(*iterator);
    result.base.add(term.atom, -term.coefficient);
  }
  std::stable_sort(
      result.iterators.begin(), result.iterators.end(),
      [](const SplitIterator& a, const SplitIterator& b) { return std::abs(a.stride) < std::abs(b.stride); });
  return result;
}

bool Analyzer::determinesAny(std::span<const Linear> indices, std::span<const Linear> values, Vars over) {
  Inversion inversion(*algebra_, over);
  inversion.solve(indices);
  return std::ranges::any_of(values, [&](const Linear& value) { return inversion.isKnown(value); });
}

bool Analyzer::isInjective(std::span<const Linear> indices, Vars determined, Vars over) {
  Inversion inversion(*algebra_, over);
  inversion.solve(indices);
  return std::all_of(determined.begin(), determined.end(),
                     [&](const Var* var) { return inversion.isKnown(algebra_->atoms.variable(var)); });
}

}  // namespace tirflat
