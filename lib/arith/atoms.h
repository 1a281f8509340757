#pragma once

#include <unordered_map>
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

  const Atom* variable(const Var* var);
  /// An expression that changes state is a new atom each time, since two calls need not give one value.
  const Atom* opaque(Expr e);
  const Atom* operation(AtomKind kind, const Linear& left, const Linear& right);
  /// Of one factor or more, in any order. None is itself a product.
  const Atom* product(Factors factors);

 private:
  const Atom* make(AtomKind kind, Expr expr, const Linear& left, const Linear& right);
  const Atom* intern(uint64_t hash, AtomKind kind, Expr expr, const Linear& left, const Linear& right);

  Arena arena_;
  uint32_t count_ = 0;
  VarMap<const Atom*> variables_;
  std::unordered_multimap<uint64_t, const Atom*> others_;
};

/// The factors of a product, or the atom itself.
Factors factorsOf(const Atom* atom);
/// The number of atoms in a sum, at any depth.
uint32_t sizeOf(const Linear& sum);

}  // namespace tirflat
