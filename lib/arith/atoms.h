#pragma once

#include <vector>

#include "tirflat/arith/linear.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/support/arena.h"

namespace tirflat {

using Factors = SmallVector<const Atom*>;

/// Owns atoms, and makes each once. It applies no rule.
class AtomTable {
 public:
  AtomTable() = default;
  AtomTable(const AtomTable&) = delete;
  ~AtomTable();

  const Atom* variable(const Var* var) {
    const Atom* known = variables_.get(var);
    return known ? known : addVariable(var);
  }
  /// An expression that changes state is a new atom each time, since two calls need not give one value.
  const Atom* opaque(Expr e);
  const Atom* operation(AtomKind kind, const Linear& left, const Linear& right);
  /// Of one factor or more, in any order. None is itself a product.
  const Atom* product(Factors factors);

 private:
  const Atom* addVariable(const Var* var);
  const Atom* make(AtomKind kind, Expr expr, const Linear& left, const Linear& right);
  const Atom* intern(uint64_t hash, AtomKind kind, Expr expr, const Linear& left, const Linear& right);
  void growSlots();

  /// Open addressing in eight bytes a slot: with a node for each atom, a long function waits on cache misses.
  struct Slot {
    uint32_t hash = 0;
    /// Into `interned_`, counted from 1.
    uint32_t number = 0;
  };

  Arena arena_;
  uint32_t count_ = 0;
  VarMap<const Atom*> variables_;
  std::vector<Slot> slots_;
  std::vector<const Atom*> interned_;
  /// Those with more terms than a sum holds in place, which are the only ones that own memory.
  std::vector<const Atom*> owners_;
};

/// For a kind of atom that has operands.
constexpr BinaryOp operatorOf(AtomKind kind) {
  using enum BinaryOp;
  constexpr BinaryOp kOperators[] = {Mul, FloorDiv, FloorMod, Min, Max};
  return kOperators[static_cast<int>(kind) - static_cast<int>(AtomKind::Product)];
}
/// The factors of a product, or the atom itself.
Factors factorsOf(const Atom* atom);
/// Whether `test` holds for one of those.
bool anyFactor(const Atom* atom, const auto& test) {
  for (; atom->kind == AtomKind::Product; atom = atom->left.terms[0].atom) {
    if (test(atom->right.terms[0].atom)) return true;
  }
  return test(atom);
}
inline bool hasFactor(const Atom* atom, const Atom* factor) {
  return anyFactor(atom, [&](const Atom* own) { return own == factor; });
}
inline uint64_t hashOf(const Linear& sum, uint64_t hash = 0) {
  constexpr uint64_t kPrime = 0x100000001B3;
  for (const Term& term : sum.terms) hash = (hash * kPrime + term.atom->id) * kPrime + term.coefficient;
  return hash * kPrime + sum.constant;
}
/// The number of atoms in a sum, at any depth.
uint32_t sizeOf(const Linear& sum);

}  // namespace tirflat
