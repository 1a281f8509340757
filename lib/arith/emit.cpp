// From a sum back to an expression.

#include <algorithm>
#include <utility>

#include "arith/algebra.h"

namespace tirflat {
namespace {

class Emitter {
 public:
  Emitter(Algebra& algebra, DType type) : algebra_(algebra), build_(algebra.build), type_(type) {}

  Expr emit(const Linear& sum) {
    if (sum.terms.empty()) return literal(sum.constant);
    if (sum.single()) return emit(sum.single());
    if (const Atom* shared = sharedFactor(sum)) {
      // i * m * n + j * n + k is (i * m + j) * n + k, with a multiplication less.
      const auto [quotient, rest] = algebra_.divideTerms(sum, Linear(shared));
      return addTerms(build_.mul(emit(quotient), emit(shared)), rest);
    }
    return addTerms(nullptr, sum);
  }

 private:
  /// The factor of a product that the most terms have, if two do.
  static const Atom* sharedFactor(const Linear& sum) {
    const auto isProduct = [](Term term) { return term.atom->kind == AtomKind::Product; };
    if (std::none_of(sum.terms.begin(), sum.terms.end(), isProduct)) return nullptr;
    const Atom* best = nullptr;
    ptrdiff_t most = 1;
    for (const Term& product : sum.terms) {
      if (!isProduct(product)) continue;
      for (const Atom* factor : factorsOf(product.atom)) {
        const auto count = std::ranges::count_if(sum.terms, [&](Term term) { return hasFactor(term.atom, factor); });
        if (count > most) {
          most = count;
          best = factor;
        }
      }
    }
    return best;
  }

  /// Added terms before subtracted ones, and then the larger stride first.
  static bool comesFirst(Term a, Term b) {
    const auto rank = [](Term t) { return 2 * (t.coefficient < 0) + (t.atom->kind != AtomKind::Product); };
    if (rank(a) != rank(b)) return rank(a) < rank(b);
    return a.coefficient != b.coefficient ? std::abs(a.coefficient) > std::abs(b.coefficient) : a.atom->id < b.atom->id;
  }

  Expr addTerms(Expr total, Linear sum) {
    if (total && sharedFactor(sum)) return build_.add(total, emit(sum));
    std::sort(sum.terms.begin(), sum.terms.end(), comesFirst);
    if (!total && (sum.terms.empty() || (sum.terms[0].coefficient < 0 && sum.constant != 0))) {
      total = literal(std::exchange(sum.constant, 0));
    }
    for (const Term& term : sum.terms) {
      const int64_t scale = total ? std::abs(term.coefficient) : term.coefficient;
      const Expr value = scale == 1 ? emit(term.atom) : build_.mul(emit(term.atom), literal(scale));
      total = total ? build_.fold(term.coefficient > 0 ? BinaryOp::Add : BinaryOp::Sub, total, value) : value;
    }
    if (sum.constant == 0) return total;
    return build_.fold(sum.constant > 0 ? BinaryOp::Add : BinaryOp::Sub, total, literal(std::abs(sum.constant)));
  }

  /// One that the type cannot hold widens the computation.
  Expr literal(int64_t value) { return build_.integer(value, Interval::point(value).fits(type_) ? type_ : kInt64); }

  Expr emit(const Atom* atom) {
    if (atom->expr) return build_.convert(atom->expr, type_);
    const auto isSame = [&](const Algebra::Emission& known) {
      return known.atom == atom && known.expr->type == type_ && known.expr->loc == build_.loc;
    };
    if (const auto* known = algebra_.emissions.find(algebra_.facts, atom->id, isSame)) return known->expr;
    const Facts::Watch watch(algebra_.facts);
    const Expr e = emitOperation(atom);
    algebra_.emissions.add(watch.basis(), atom->id) = {atom, e};
    return e;
  }

  Expr emitOperation(const Atom* atom) {
    // A quotient may be small although its dividend is not.
    const bool widens =
        atom->kind != AtomKind::Product && type_ != kInt64 && (needsWidth(atom->left) || needsWidth(atom->right));
    Emitter inner(algebra_, widens ? kInt64 : type_);
    const Expr left = inner.emit(atom->left);
    return build_.convert(build_.fold(operatorOf(atom->kind), left, inner.emit(atom->right)), type_);
  }

  bool needsWidth(const Linear& sum) { return algebra_.fit(sum, type_) == Algebra::Fit::Unproved; }

  Algebra& algebra_;
  Builder& build_;
  DType type_;
};

/// Covers every partial product of a term, also where one factor is 0. A bound that a size leaves open counts as 1.
Interval stepBounds(Algebra& algebra, Term term) {
  Interval product = Interval::point(term.coefficient);
  const Interval whole = algebra.bounds(term.atom);
  for (const Atom* factor : factorsOf(term.atom)) {
    const Interval range = algebra.bounds(factor);
    const Interval closed{range.hasLower() ? range.lo : -1, range.hasUpper() ? range.hi : 1};
    product = product * (factor == term.atom && range.finite() ? range : closed.unite({1, 1}));
  }
  // A guard may bound a product whose factors have no bounds.
  return whole.finite() ? product.unite(whole * Interval::point(term.coefficient)) : product;
}

}  // namespace

Expr Algebra::emit(const Linear& sum, DType type) {
  if (sum.overflowed) fail(build.loc, "this index does not fit in 64 bits");
  return build.convert(Emitter(*this, type).emit(sum), type);
}

Algebra::Fit Algebra::fit(const Linear& sum, DType type) {
  if (sum.overflowed) return Fit::Unproved;
  const int64_t limit = type.maxValue();
  if (sum.terms.empty()) return std::abs(sum.constant) <= std::min(limit, INT64_MAX - 1) ? Fit::Proved : Fit::Unproved;
  Fit result = Fit::Proved;
  // Holds every partial sum, whatever the order of the terms.
  IntervalSum partial(0);
  if (sum.constant != 0) partial.add({0, 1}, sum.constant);
  for (const Term& term : sum.terms) {
    const Atom* atom = term.atom;
    if (!atom->expr) {
      result = std::max({result, fit(atom->left, type), fit(atom->right, type)});
      if (result == Fit::Unproved) return result;
    } else if (atom->expr->type != type && atom->expr->type.maxValue() > limit && !bounds(atom).fits(type)) {
      return Fit::Unproved;
    }
    if (sum.single() && atom->kind != AtomKind::Product) return result;
    if (std::abs(term.coefficient) > limit) return Fit::Unproved;
    const Interval whole = bounds(atom);
    if (!whole.finite()) result = std::max(result, Fit::IfSizesDo);
    const bool isOneStep = atom->kind != AtomKind::Product && whole.finite();
    partial.add((isOneStep ? whole : stepBounds(*this, term)).unite({0, 0}), isOneStep ? term.coefficient : 1);
  }
  return partial.total().finite() && partial.total().within(-limit, limit) ? result : Fit::Unproved;
}

}  // namespace tirflat
