#include "arith/atoms.h"

#include <algorithm>

namespace tirflat {
namespace {

uint64_t hashOf(const Linear& sum, uint64_t hash) {
  constexpr uint64_t kPrime = 0x100000001B3;
  for (const Term& term : sum.terms) hash = (hash * kPrime + term.atom->id) * kPrime + term.coefficient;
  return hash * kPrime + sum.constant;
}

}  // namespace

AtomTable::~AtomTable() {
  for (const auto& [hash, atom] : others_) atom->~Atom();  // the others have no terms to release
}

const Atom* AtomTable::make(AtomKind kind, Expr expr, const Linear& left, const Linear& right) {
  const bool readsMemory = expr ? expr->effect != Effect::Pure : left.readsMemory() || right.readsMemory();
  const uint32_t size = expr ? expr->depth : 1 + sizeOf(left) + sizeOf(right);
  return new (arena_.allocate(sizeof(Atom))) Atom{kind, readsMemory, count_++, size, expr, left, right};
}

const Atom* AtomTable::intern(uint64_t hash, AtomKind kind, Expr expr, const Linear& left, const Linear& right) {
  for (auto [next, end] = others_.equal_range(hash); next != end; ++next) {
    const Atom* atom = next->second;
    if (atom->kind == kind && equal(atom->expr, expr) && atom->left == left && atom->right == right) return atom;
  }
  return others_.emplace(hash, make(kind, expr, left, right))->second;
}

const Atom* AtomTable::variable(const Var* var) {
  const Atom*& atom = variables_[var];
  if (!atom) atom = make(AtomKind::Var, var, {}, {});
  return atom;
}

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
  if (atom->kind != AtomKind::Product) return {atom};
  Factors factors = factorsOf(atom->left.single());
  factors.push_back(atom->right.single());
  return factors;
}

uint32_t sizeOf(const Linear& sum) {
  constexpr uint64_t kHuge = 1 << 30;
  uint64_t size = 0;
  for (const Term& term : sum.terms) size += term.atom->size;
  return static_cast<uint32_t>(std::min(size, kHuge));
}

}  // namespace tirflat
