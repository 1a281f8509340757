#pragma once

#include "tirflat/ir/expr.h"
#include "tirflat/support/small_vector.h"

namespace tirflat {

struct Atom;

struct Term {
  const Atom* atom;
  int64_t coefficient;
};

/// The normal form of an integer: a constant plus a sum of coefficient times atom, over the unbounded integers.
/// Terms are ordered by their atoms' ids, so equal sums compare equal. A coefficient is never 0.
struct Linear {
  SmallVector<Term, 8> terms;
  int64_t constant = 0;
  /// A coefficient left the range of int64. The other fields then mean nothing, and nothing is proved from them.
  bool overflowed = false;

  Linear(int64_t value = 0) : constant(value), overflowed(value == INT64_MIN) {}
  explicit Linear(const Atom* atom, int64_t coefficient = 1) : overflowed(coefficient == INT64_MIN) {
    if (coefficient != 0 && !overflowed) terms.push_back({atom, coefficient});
  }

  bool isConstant() const { return terms.empty() && !overflowed; }
  std::optional<int64_t> value() const { return isConstant() ? std::optional(constant) : std::nullopt; }
  /// The atom, if this is exactly one atom.
  const Atom* single() const {
    return terms.size() == 1 && terms[0].coefficient == 1 && constant == 0 && !overflowed ? terms[0].atom : nullptr;
  }
  int64_t coefficientOf(const Atom* atom) const;
  /// Of the term that is the variable alone. It may be inside other atoms too.
  int64_t coefficientOf(const Var* var) const;
  /// Two sums that read memory may look equal and yet differ, if they are evaluated at different times.
  bool readsMemory() const;

  /// Adds `scale` times `other`.
  Linear& add(const Linear& other, int64_t scale = 1);
  Linear& add(const Atom* atom, int64_t coefficient);
  Linear& add(int64_t value) {
    overflowed |= value == INT64_MIN || __builtin_add_overflow(constant, value, &constant) || constant == INT64_MIN;
    return *this;
  }
  bool operator==(const Linear& other) const;
  bool operator==(int64_t value) const { return isConstant() && constant == value; }
};

Linear operator+(const Linear& a, const Linear& b);
Linear operator-(const Linear& a, const Linear& b);
Linear operator+(const Linear& a, int64_t b);
Linear operator-(const Linear& a, int64_t b);
Linear operator*(const Linear& a, int64_t scale);

enum class AtomKind : uint8_t { Var, Product, FloorDiv, FloorMod, Min, Max, Opaque };

/// What a sum cannot take apart. An `Analyzer` owns its atoms and makes each once, so equal atoms are one object.
struct Atom {
  AtomKind kind;
  bool readsMemory;
  uint32_t id;
  /// The number of atoms in this one, itself included.
  uint32_t size;
  /// For `Var` and `Opaque`.
  Expr expr;
  /// The operands of the others. Those of a `Product` are single atoms.
  Linear left, right;

  const Var* var() const { return kind == AtomKind::Var ? expr->as<Var>() : nullptr; }
};

}  // namespace tirflat
