// The dependence test. Two runs that touch the same place give an equation between two addresses:
//
//   i * 128 + t * 4 + j == k * 128 + t * 4 + 1,   t < 32 and j < 4
//
// Dividing by a stride splits it into `i == k` and `t * 4 + j == t * 4 + 1`, and that into `t == t` and `j == 1`.
// Each side is a run of its own, so `t == t` says that the same thread makes both accesses.
//
// That is delinearization, followed by injectivity. The other rules are the GCD test, disjoint ranges, the same in each
// phase of a small remainder as in `S[k % 2 * 64 + t]`, and guards that leave both runs the same value.

#include <algorithm>
#include <numeric>
#include <utility>

#include "tirflat/analysis/control_flow.h"
#include "tirflat/analysis/dependences.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// In place of a unit, for two accesses whose places cannot be compared.
constexpr int kIncomparable = -2;

/// The variable and the period of a small remainder in `sum`.
std::optional<std::pair<const Var*, int64_t>> rotationIn(const Linear& sum) {
  constexpr int64_t kMostStages = 8;
  for (const Term& term : sum.terms) {
    const Atom& atom = *term.atom;
    if (atom.kind != AtomKind::FloorMod || atom.left.terms.size() != 1 || !atom.left.terms[0].atom->var()) continue;
    const int64_t stages = atom.right.value().value_or(0);
    if (stages > 1 && stages <= kMostStages) return std::pair(atom.left.terms[0].atom->var(), stages);
  }
  return std::nullopt;
}

void forEachFactor(const Atom* atom, FunctionRef<void(const Atom*)> visit) {
  if (atom->kind != AtomKind::Product) return visit(atom);
  forEachFactor(atom->left.single(), visit);
  forEachFactor(atom->right.single(), visit);
}

template <class List, class Item>
bool contains(const List& list, const Item& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

}  // namespace

bool Dependences::moves(const Var* var, Runs runs) const {
  if (contains(threads_, var)) return true;
  if (const ControlSite* const* found = accesses_.defined.find(var)) {
    const ControlSite* loop = *found;
    const bool counts = loop && loop->counter == var;
    // The next iteration's counter is this one's plus 1, so it needs no value of its own.
    const bool isAnother = runs.order == Runs::LaterIteration || (runs.order == Runs::NextIteration && !counts);
    if (depthOf(loop) > depthOf(runs.site) || (loop == runs.site && isAnother)) return true;
    if (counts) return false;
  }
  return uniformity_ && uniformity_->isDivergent(var);
}

Dependences::Shape& Dependences::shapeOf(const Access& access, Runs runs, int unitBits) {
  Shape& shape = shapes_[&access];
  if (shape.runs == runs && shape.unitBits == unitBits) return shape;
  shape = {runs, unitBits, threads_};
  const auto note = [&](Expr e) {
    const auto* var = e->as<Var>();
    if (var && !contains(shape.over, var) && moves(var, runs)) shape.over.push_back(var);
  };
  const auto noteAll = [&](std::initializer_list<Expr> parts) {
    for (const Expr part : parts) part ? walk(part, note) : void();
  };
  noteAll({access.address.offset, access.rowStride});
  for (const ControlSite* site = access.site; site; site = site->parent) {
    noteAll({site->counter, site->values.begin, site->values.end, site->condition});
  }
  if (!access.address.offset || unitBits == kIncomparable) return shape;

  Analyzer& analyzer = at(access.site);
  const int64_t scale = unitBits > 0 ? access.address.unitBits / unitBits : 1;
  const auto below = [&](const Var* free, int64_t end) {
    shape.over.push_back(free);
    return analyzer.floorMod(analyzer.linear(free), end);
  };
  shape.place.add(analyzer.linear(access.address.offset), scale);
  if (access.count * scale > 1) shape.place.add(below(unit_, access.count * scale));
  if (access.rows > 1)
    shape.place.add(analyzer.multiply(below(row_, access.rows), analyzer.linear(access.rowStride)), scale);
  Linear rest = shape.place.constant;
  for (const auto& [atom, coefficient] : shape.place.terms) {
    const Var* var = atom->var();
    const bool moves =
        (var && contains(shape.over, var)) || atom->readsMemory || analyzer.dependsOn(Linear(atom), shape.over);
    (contains(threads_, var) ? shape.byThreads : moves ? rest : shape.fixed).add(atom, coefficient);
  }
  shape.rest = analyzer.bounds(rest);
  return shape;
}

bool Dependences::areApart(const std::optional<IndexRange>& earlier, const std::optional<IndexRange>& later,
                           Runs runs) {
  if (!earlier || !later) return false;
  Analyzer& analyzer = at(runs.site);
  const auto advanced = [&](const Linear& sum) {
    const Var* counter = runs.order == Runs::NextIteration ? runs.site->counter : nullptr;
    return counter ? analyzer.refine(sum, counter, analyzer.linear(counter) + 1) : sum;
  };
  const Linear after = advanced(later->lowest) - earlier->highest - 1;
  const Linear before = earlier->lowest - advanced(later->highest) - 1;
  if (analyzer.provesNonNegative(after) || analyzer.provesNonNegative(before)) return helped(DependenceRule::Ranges);

  const auto rotation = rotationIn(after);
  if (!rotation) return false;
  const auto [var, stages] = *rotation;
  for (int64_t stage = 0; stage < stages; ++stage) {
    const Linear value = analyzer.linear(unit_) * stages + stage;
    if (!analyzer.provesNonNegative(analyzer.refine(after, var, value)) &&
        !analyzer.provesNonNegative(analyzer.refine(before, var, value))) {
      return false;
    }
  }
  return helped(DependenceRule::Rotation);
}

Collision::Collision(Dependences& owner, const Access& earlier, const Access& later, Runs runs)
    : owner_(owner),
      accesses_{&earlier, &later},
      sites_{earlier.site, later.site},
      asked_(runs),
      runs_{runs.site, runs.order ? Runs::LaterIteration : Runs::SameIteration} {
  constexpr size_t kMostShapes = 1024;  // accesses are compared with recent ones, so older shapes only take room
  if (owner.shapes_.size() > kMostShapes) owner.shapes_.clear();
  const Address& a = earlier.address;
  const Address& b = later.address;
  const bool comparable = a.offset && b.offset && (a.unitBits == 0) == (b.unitBits == 0);
  unitBits_ = comparable ? std::gcd(a.unitBits, b.unitBits) : kIncomparable;
  const Dependences::Shape& first = owner.shapeOf(earlier, runs_, unitBits_);
  const Dependences::Shape& second = owner.shapeOf(later, runs_, unitBits_);
  over_ = first.over;
  over_.append(second.over);
  knowsRanges_ = !comparable || first.place.overflowed || second.place.overflowed;
  if (knowsRanges_) return;

  int64_t step = 0;
  for (const Term& term : first.byThreads.terms) step = std::gcd(step, term.coefficient);
  const Interval gap = first.rest + second.rest * Interval::point(-1);
  const bool staysInStep =
      gap.within(1 - step, step - 1) && first.byThreads == second.byThreads && first.fixed == second.fixed;
  if (staysInStep && owner.helped(DependenceRule::Gcd)) {
    isImpossible_ = gap.lo > 0 || gap.hi < 0;
    shared_.push_back(first.byThreads);
  } else if (first.place == second.place) {
    shared_.push_back(first.place);
    if (sites_[0] == sites_[1]) learnDigits(first.place - first.fixed);
  }
}

/// The usual injective function needs no search: each stride passes all that the smaller ones span.
void Collision::learnDigits(Linear sum) {
  std::ranges::sort(sum.terms, {}, [](Term term) { return std::abs(term.coefficient); });
  Interval spanned = Interval::point(0);
  for (const auto& [atom, coefficient] : sum.terms) {
    if (spanned.hi >= std::abs(coefficient)) return;
    const Interval values = at(0).bounds(Linear(atom));
    spanned = spanned + (values + values * Interval::point(-1)) * Interval::point(coefficient);
  }
  for (const Term& term : sum.terms) shared_.emplace_back(term.atom);
}

void Collision::compareRanges() {
  const auto rangeOf = [&](int side, Runs runs) -> const std::optional<IndexRange>& {
    Dependences::Shape& shape = owner_.shapeOf(*accesses_[side], runs, unitBits_);
    if (!shape.range) shape.range = at(side).range(shape.place, shape.over);
    return *shape.range;
  };
  const auto staysApart = [&](Runs runs) {
    const std::optional<IndexRange>& first = rangeOf(0, runs);
    return owner_.areApart(first, rangeOf(1, runs), runs);
  };
  isImpossible_ = (asked_ != runs_ && staysApart(asked_)) || staysApart(runs_);
  if (isImpossible_) return;
  const auto placeOf = [&](int side) { return owner_.shapeOf(*accesses_[side], runs_, unitBits_).place; };
  pending_.push_back({placeOf(0), placeOf(1)});
  if (placeOf(0) == placeOf(1) && !contains(shared_, placeOf(0))) shared_.push_back(placeOf(0));
}

bool Collision::advance() {
  if (!std::exchange(knowsRanges_, true)) return compareRanges(), true;
  if (delinearize()) return true;
  return !std::exchange(knowsGuards_, true) && (learnGuards(), true);
}

Analyzer& Collision::at(int side) { return owner_.at(sites_[side]); }

bool Collision::moves(const Linear& sum) {
  const Atom* atom = sum.single();
  return (atom && contains(over_, atom->var())) || sum.readsMemory() || at(0).dependsOn(sum, over_);
}

bool Collision::forces(const Var* var, int64_t divisor) {
  if (!contains(over_, var)) over_.push_back(var);
  const auto isIt = [&](const Linear& sum) { return sum.terms.size() == 1 && sum.terms[0].atom->var() == var; };
  const auto isPlain = [&] { return isImpossible_ || std::ranges::any_of(shared_, isIt); };
  if (isPlain() || isForced(var, divisor)) return true;
  const size_t tried = shared_.size();
  while (advance()) {
    if (isPlain()) return true;
  }
  return (shared_.size() > tried && isForced(var, divisor)) || isPinned(var, divisor);
}

bool Collision::isImpossible() {
  while (!isImpossible_ && advance()) continue;
  return isImpossible_;
}

bool Collision::isPinned(const Var* var, int64_t divisor) {
  const auto valuesAt = [&](int side) { return floorDiv(at(side).bounds(var), Interval::point(divisor)); };
  const Interval value = valuesAt(0);
  return value.isPoint() && value == valuesAt(1) && owner_.helped(DependenceRule::Guards);
}

bool Collision::isForced(const Var* var, int64_t divisor) {
  Analyzer& analyzer = owner_.at(commonSite(sites_[0], sites_[1]));
  const auto namesIt = [&](const Linear& sum) { return analyzer.dependsOn(sum, Vars(&var, 1)); };
  if (std::ranges::none_of(shared_, namesIt)) return false;
  std::vector<Linear> quotients;
  for (int64_t finer = 1; finer <= divisor; ++finer) {
    if (divisor % finer == 0) quotients.push_back(analyzer.floorDiv(analyzer.linear(var), finer));
  }
  return analyzer.determinesAny(shared_, quotients, over_) && owner_.helped(DependenceRule::Injectivity);
}

/// Under `t % 32 == 0` on both sides, the runs share `t % 32`.
void Collision::learnGuards() {
  for (const ControlSite* site = sites_[0]; site; site = site->parent) {
    if (!site->condition || site->condition->effect != Effect::Pure) continue;
    forEachConjunct(site->condition, [&](Expr conjunct) {
      const Binary* equality = asBinary(conjunct, BinaryOp::Equal);
      if (!equality || !equality->left->type.isIndex() || !at(1).proves(equality)) return;
      Analyzer& outside = owner_.at(nullptr);
      shared_.push_back(outside.linear(equality->left) - outside.linear(equality->right));
    });
  }
}

void Collision::learn(const Equation& equation) {
  const auto& [a, b] = equation.sides;
  if (a == b) {
    shared_.push_back(a);
  } else {
    const std::optional<IndexRange> first = at(0).range(a, over_);
    isImpossible_ |= owner_.areApart(first, at(1).range(b, over_), runs_);
  }
  pending_.push_back(equation);
}

/// Splits one equation into two, by the largest stride that both its sides allow. False if none is left to split.
bool Collision::delinearize() {
  constexpr int kMostSplits = 12;
  constexpr size_t kMostTerms = 16;
  while (!pending_.empty() && splits_ < kMostSplits) {
    const Equation equation = pending_.back();
    pending_.pop_back();
    if (equation.sides[0].terms.size() > kMostTerms || equation.sides[1].terms.size() > kMostTerms) continue;

    // Each side is a fixed origin, plus moving parts times their fixed strides.
    std::vector<Linear> origins, strides;
    SmallVector<const Atom*, 32> factors;
    for (const Linear& side : equation.sides) {
      Linear origin = side;
      std::vector<std::pair<Linear, Linear>> parts;
      parts.reserve(side.terms.size());
      for (const Term& term : side.terms) {
        Linear part = 1, stride = term.coefficient;
        forEachFactor(term.atom, [&](const Atom* factor) {
          factors.push_back(factor);
          Linear& product = moves(Linear(factor)) ? part : stride;
          product = product.isConstant() ? Linear(factor, product.constant) : at(0).multiply(product, Linear(factor));
        });
        if (part == 1) continue;
        origin.add(term.atom, -term.coefficient);
        const auto same = std::find_if(parts.begin(), parts.end(), [&](auto& known) { return known.first == part; });
        same == parts.end() ? void(parts.emplace_back(part, stride)) : void(same->second.add(stride));
      }
      if (!contains(origins, origin)) origins.push_back(origin);
      for (auto& [part, stride] : parts) {
        if (at(0).bounds(stride).hi <= 0) stride = 0 - stride;
        if (stride != 1 && !contains(strides, stride)) strides.push_back(stride);
      }
    }
    // Guards speak of whole coordinates, fixed parts included, which start at 0 or at the buffer's offset.
    Linear offset;
    for (const Term& term : origins[0].terms) {
      const Var* var = term.atom->var();
      if (var && contains(owner_.build_.function().symbols, var) && term.coefficient == 1) offset.add(term.atom, 1);
    }
    for (const Linear& origin : {offset, Linear()}) {
      if (!contains(origins, origin)) origins.push_back(origin);
    }

    const auto size = [](const Linear& stride) {
      return stride.terms.empty() ? std::pair(0U, stride.constant)
                                  : std::pair(stride.terms.back().atom->size, stride.terms.back().coefficient);
    };
    std::stable_sort(strides.begin(), strides.end(),
                     [&](const Linear& a, const Linear& b) { return size(a) > size(b); });
    for (const Linear& stride : strides) {
      for (const Linear& origin : origins) {
        if (split(equation, origin, stride, factors)) return owner_.helped(DependenceRule::Delinearization);
      }
    }
  }
  return false;
}

/// Any split is sound. One is of use if the analyzer can do the division, or leaves it only on a single atom.
bool Collision::split(const Equation& equation, const Linear& origin, const Linear& stride,
                      std::span<const Atom* const> factors) {
  Equation quotients, remainders;
  for (const int side : {0, 1}) {
    Analyzer& analyzer = at(side);
    if (!analyzer.provesLess(0, stride)) return false;
    const Linear sum = equation.sides[side] - origin;
    const Linear& quotient = quotients.sides[side] = analyzer.floorDiv(sum, stride);
    bool isUndone = quotient.overflowed;
    for (const auto& [atom, coefficient] : quotient.terms) {
      const bool isNew = atom->kind == AtomKind::FloorDiv && !contains(factors, atom);
      isUndone |=
          isNew && !(atom->left.single() && atom->right.isConstant()) && analyzer.dependsOn(Linear(atom), over_);
    }
    remainders.sides[side] = analyzer.floorMod(sum, stride);
    if (isUndone || remainders.sides[side].overflowed) return false;
  }
  ++splits_;
  learn(remainders);
  learn(quotients);
  return true;
}

}  // namespace tirflat
