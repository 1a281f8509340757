#include "arith/facts.h"

#include "arith/atoms.h"

namespace tirflat {

void Facts::openScope() {
  scopes_.push_back({undo_.size(), links_.size(), conditions_.size(), sums_.used, origins_.used});
}

void Facts::closeScope() {
  const Marks marks = scopes_.back();
  scopes_.pop_back();
  for (; undo_.size() > marks.undo; undo_.pop_back()) {
    const Undo& undo = undo_.back();
    depths_[undo.subject] = undo.earlierDepth;
    if (undo.atom) atoms_[undo.atom->id] = undo.before;
  }
  links_.truncate(marks.links);
  conditions_.truncate(marks.conditions);
  sums_.used = marks.sums;
  origins_.used = marks.origins;
}

void Facts::noteChange(uint32_t subject, const Atom* atom) {
  if (atom && atom->id >= atoms_.size()) atoms_.resize(2 * size_t{atom->id} + 32);
  const uint32_t earlier = std::exchange(depths_[subject], static_cast<uint32_t>(undo_.size() + 1));
  *undo_.extend(1) = {subject, earlier, ++changeCount_, atom, atom ? atoms_[atom->id] : nothing_};
}

void Facts::addLink(const Atom* atom, uint32_t AtomFacts::*list, const Linear* sum) {
  noteChange(constraintsOf(atom), atom);
  uint32_t& newest = atoms_[atom->id].*list;
  links_.push_back({sum, newest});
  newest = static_cast<uint32_t>(links_.size());
}

void Facts::tellFactors(const Atom* product) {
  if (peek(product).range != Interval() || peek(product).newestLink != 0) return;
  const Linear* kept = keep(Linear(product));
  for (const Atom* factor : factorsOf(product)) addLink(factor, &AtomFacts::newestProduct, kept);
}

AtomFacts& Facts::change(const Atom* atom) {
  if (atom->kind == AtomKind::Product) tellFactors(atom);
  lookUp(subjectOf(atom));
  noteChange(subjectOf(atom), atom);
  return atoms_[atom->id];
}

AtomFacts& Facts::bind(const Atom* variable) {
  if (peek(variable).newestLink != 0 || peek(variable).newestProduct != 0)
    noteChange(constraintsOf(variable), variable);
  return change(variable) = {.bindOrder = ++bindCount_};
}

const Linear* Facts::keep(const Linear& sum) {
  static const Linear zero;  // where nearly every loop starts
  return sum == 0 ? &zero : sums_.push(sum);
}

const Origins* Facts::keep(const Origins& origins) { return origins_.push(origins); }

void Facts::addConstraint(const Linear& sum) {
  const Linear* kept = keep(sum);
  for (const Term& term : sum.terms) {
    if (term.atom->kind == AtomKind::Product) tellFactors(term.atom);
    addLink(term.atom, &AtomFacts::newestLink, kept);
  }
}

void Facts::addCondition(Expr condition, bool holds) {
  conditions_.push_back({condition, holds});
  noteChange(kConditions, nullptr);
}

std::optional<bool> Facts::recall(Expr condition) const {
  lookUp(kConditions);
  for (size_t age = 1; age <= std::min(conditions_.size(), kMostConsulted); ++age) {
    const Condition& known = conditions_[conditions_.size() - age];
    if (equal(known.condition, condition)) return known.holds;
  }
  return std::nullopt;
}

}  // namespace tirflat
