#include "arith/atoms.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tirflat {
namespace {

bool holdsInPlace(const Linear& sum) {
  const void* terms = sum.terms.data();
  return !std::less<const void*>()(terms, &sum) && std::less<const void*>()(terms, &sum + 1);
}

}  // namespace

AtomTable::~AtomTable() {
  for (const Atom* atom : owners_) atom->~Atom();
}

const Atom* AtomTable::make(AtomKind kind, Expr expr, const Linear& left, const Linear& right) {
  const bool readsMemory = expr ? expr->effect != Effect::Pure : left.readsMemory() || right.readsMemory();
  const uint32_t size = expr ? expr->depth : 1 + sizeOf(left) + sizeOf(right);
  const auto* atom = new (arena_.allocate(sizeof(Atom))) Atom{kind, readsMemory, count_++, size, expr, left, right};
  if (!holdsInPlace(atom->left) || !holdsInPlace(atom->right)) owners_.push_back(atom);
  return atom;
}

const Atom* AtomTable::intern(uint64_t hash, AtomKind kind, Expr expr, const Linear& left, const Linear& right) {
  if (2 * interned_.size() >= slots_.size()) growSlots();
  const auto mixed = static_cast<uint32_t>(hash * 0x9E3779B97F4A7C15 >> 32);
  const size_t mask = slots_.size() - 1;
  size_t place = mixed & mask;
  for (; slots_[place].number != 0; place = (place + 1) & mask) {
    if (slots_[place].hash != mixed) continue;
    const Atom* atom = interned_[slots_[place].number - 1];
    if (atom->kind == kind && equal(atom->expr, expr) && atom->left == left && atom->right == right) return atom;
  }
  interned_.push_back(make(kind, expr, left, right));
  slots_[place] = {mixed, static_cast<uint32_t>(interned_.size())};
  return interned_.back();
}

void AtomTable::growSlots() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(std::max<size_t>(2 * slots_.size(), 32)));
  const size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.number == 0) continue;
    size_t place = slot.hash & mask;
    while (slots_[place].number != 0) place = (place + 1) & mask;
    slots_[place] = slot;
  }
}

const Atom* AtomTable::addVariable(const Var* var) { return variables_[var] = make(AtomKind::Var, var, {}, {}); }

const Atom* AtomTable::opaque(Expr e) {
  if (const auto* var = e->as<Var>()) return variable(var);
  if (e->effect == Effect::ChangesState) return make(AtomKind::Opaque, e, {}, {});
  return intern(e->hash, AtomKind::Opaque, e, {}, {});
}

const Atom* AtomTable::operation(AtomKind kind, const Linear& left, const Linear& right) {
  return intern(hashOf(right, hashOf(left, static_cast<uint64_t>(kind))), kind, nullptr, left, right);
}

const Atom* AtomTable::product(Factors factors) {
  std::sort(factors.begin(), factors.end(), [](const Atom* a, const Atom* b) { return a->id < b->id; });
  const Atom* result = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) result = operation(AtomKind::Product, Linear(result), Linear(factors[i]));
  return result;
}

Factors factorsOf(const Atom* atom) {
  Factors factors;
  anyFactor(atom, [&](const Atom* factor) { return factors.push_back(factor), false; });
  std::reverse(factors.begin(), factors.end());
  return factors;
}

uint32_t sizeOf(const Linear& sum) {
  constexpr uint64_t kHuge = 1 << 30;
  uint64_t size = 0;
  for (const Term& term : sum.terms) size += term.atom->size;
  return static_cast<uint32_t>(std::min(size, kHuge));
}

}  // namespace tirflat
