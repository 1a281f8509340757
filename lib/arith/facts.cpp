#include "arith/facts.h"

namespace tirflat {

void Facts::openScope() {
  scopes_.push_back({undo_.size(), links_.size(), conditions_.size(), sums_.used, origins_.used, epoch_});
}

void Facts::closeScope() {
  const Marks marks = scopes_.back();
  scopes_.pop_back();
  epoch_ = marks.epoch;
  for (; undo_.size() > marks.undo; undo_.pop_back()) atoms_[undo_.back().atom] = undo_.back().before;
  links_.truncate(marks.links);
  conditions_.truncate(marks.conditions);
  sums_.used = marks.sums;
  origins_.used = marks.origins;
}

AtomFacts& Facts::change(const Atom* atom) {
  if (atom->id >= atoms_.size()) atoms_.resize(2 * size_t{atom->id} + 32);
  undo_.push_back({atom->id, atoms_[atom->id]});
  epoch_ = ++epochCount_;
  return atoms_[atom->id];
}

AtomFacts& Facts::bind(const Atom* variable) { return change(variable) = {.bindOrder = ++bindCount_}; }

const Linear* Facts::keep(const Linear& sum) { return sums_.push(sum); }
const Origins* Facts::keep(const Origins& origins) { return origins_.push(origins); }

void Facts::addConstraint(const Linear& sum) {
  const Linear* kept = keep(sum);
  for (const Term& term : sum.terms) {
    uint32_t& newest = change(term.atom).newestLink;
    links_.push_back({kept, newest});
    newest = static_cast<uint32_t>(links_.size());
  }
}

void Facts::addCondition(Expr condition, bool holds) {
  conditions_.push_back({condition, holds});
  epoch_ = ++epochCount_;
}

std::optional<bool> Facts::recall(Expr condition) const {
  for (size_t age = 1; age <= std::min(conditions_.size(), kMostConsulted); ++age) {
    const Condition& known = conditions_[conditions_.size() - age];
    if (equal(known.condition, condition)) return known.holds;
  }
  return std::nullopt;
}

}  // namespace tirflat
