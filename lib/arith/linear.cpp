#include "tirflat/arith/linear.h"

#include <algorithm>

#include "arith/algebra.h"
#include "tirflat/arith/analyzer.h"

namespace tirflat {
namespace {

/// `total += value * scale`. The least int64 counts as an overflow, so that every value can be negated.
bool addScaled(int64_t& total, int64_t value, int64_t scale) {
  int64_t product = 0;
  return !__builtin_mul_overflow(value, scale, &product) && !__builtin_add_overflow(total, product, &total) &&
         total != INT64_MIN;
}

/// Writes the terms of `a + scale * b` in order, and gives their end. Null after an overflow.
[[gnu::always_inline]] inline Term* mergeTerms(Term* out, std::span<const Term> a, std::span<const Term> b,
                                               int64_t scale) {
  auto next = a.begin();
  for (const auto& [atom, coefficient] : b) {
    while (next != a.end() && next->atom->id < atom->id) *out++ = *next++;
    int64_t total = next != a.end() && next->atom == atom ? next++->coefficient : 0;
    if (!addScaled(total, coefficient, scale)) return nullptr;
    if (total != 0) *out++ = {atom, total};
  }
  while (next != a.end()) *out++ = *next++;
  return out;
}

/// For terms that `sum` may hold already, or that might not fit in it although most of them merge.
[[gnu::noinline]] void setTerms(Linear& sum, std::span<const Term> a, std::span<const Term> b, int64_t scale) {
  SmallVector<Term, 32> merged;
  const Term* end = mergeTerms(merged.extend(a.size() + b.size()), a, b, scale);
  sum.terms.clear();
  sum.overflowed |= !end;
  if (end) sum.terms.append({merged.begin(), end});
}

/// A sum over expressions that are compared by structure, for when there is no analyzer to make atoms.
class LooseSum {
 public:
  bool add(Expr e, int64_t scale) {
    if (const auto value = literalValue(e)) return addScaled(constant_, *value, scale);
    if (const auto* cast = e->as<Cast>(); cast && e->type == kInt64 && cast->operand->type == kInt32) {
      return add(cast->operand, scale);
    }
    if (const auto* sum = asBinary(e, BinaryOp::Add)) return add(sum->left, scale) && add(sum->right, scale);
    if (const auto* sum = asBinary(e, BinaryOp::Sub)) return add(sum->left, scale) && add(sum->right, -scale);
    if (const auto* product = asBinary(e, BinaryOp::Mul)) {
      const bool literalFirst = product->left->as<IntImm>() != nullptr;
      if (const auto factor = literalValue(literalFirst ? product->left : product->right)) {
        int64_t scaled = 0;
        return addScaled(scaled, *factor, scale) && add(literalFirst ? product->right : product->left, scaled);
      }
    }
    for (Part& part : parts_) {
      if (equal(part.e, e)) return addScaled(part.coefficient, 1, scale);
    }
    parts_.push_back({e, scale});
    return true;
  }

  std::optional<int64_t> value() const {
    const bool constant = std::all_of(parts_.begin(), parts_.end(), [](Part part) { return part.coefficient == 0; });
    return constant ? std::optional(constant_) : std::nullopt;
  }

 private:
  struct Part {
    Expr e;
    int64_t coefficient;
  };
  SmallVector<Part> parts_;
  int64_t constant_ = 0;
};

}  // namespace

int64_t Linear::coefficientOf(const Atom* atom) const {
  for (const Term& term : terms) {
    if (term.atom == atom) return term.coefficient;
  }
  return 0;
}

int64_t Linear::coefficientOf(const Var* var) const {
  for (const Term& term : terms) {
    if (term.atom->var() == var) return term.coefficient;
  }
  return 0;
}

bool Linear::readsMemory() const {
  return std::any_of(terms.begin(), terms.end(), [](Term term) { return term.atom->readsMemory; });
}

Linear& Linear::add(const Atom* atom, int64_t coefficient) {
  if (coefficient == 0) return *this;
  if (coefficient == INT64_MIN) return overflowed = true, *this;
  Term* place = terms.end();
  while (place != terms.begin() && place[-1].atom->id > atom->id) --place;
  if (place == terms.begin() || place[-1].atom != atom) {
    Term moved{atom, coefficient};
    for (; place != terms.end(); ++place) std::swap(moved, *place);
    terms.push_back(moved);
  } else if (const bool fits = addScaled(place[-1].coefficient, coefficient, 1); !fits || place[-1].coefficient == 0) {
    overflowed |= !fits;
    std::copy(place, terms.end(), place - 1);
    terms.pop_back();
  }
  return *this;
}

Linear& Linear::add(const Linear& other, int64_t scale) {
  overflowed |= other.overflowed || !addScaled(constant, other.constant, scale);
  if (other.terms.empty()) return *this;
  if (int64_t scaled = 0; other.terms.size() == 1 && addScaled(scaled, other.terms[0].coefficient, scale)) {
    return add(other.terms[0].atom, scaled);
  }
  // Most sums are built in the order of their atoms.
  if (!terms.empty() && terms.back().atom->id >= other.terms[0].atom->id)
    return setTerms(*this, terms, other.terms, scale), *this;
  Term* first = terms.extend(other.terms.size());
  const Term* end = mergeTerms(first, {}, other.terms, scale);
  overflowed |= !end;
  terms.truncate((end ? end : first) - terms.begin());
  return *this;
}

Linear combine(const Linear& a, const Linear& b, int64_t scale) {
  Linear sum = a.constant;
  sum.overflowed = a.overflowed || b.overflowed || !addScaled(sum.constant, b.constant, scale);
  if (a.terms.size() + b.terms.size() > sum.terms.capacity()) {
    setTerms(sum, a.terms, b.terms, scale);
  } else if (const Term* end = mergeTerms(sum.terms.data(), a.terms, b.terms, scale)) {
    sum.terms.extend(end - sum.terms.data());
  } else {
    sum.overflowed = true;
  }
  return sum;
}

Linear operator+(const Linear& a, const Linear& b) { return combine(a, b, 1); }
Linear operator-(const Linear& a, const Linear& b) { return combine(a, b, -1); }

Linear operator+(const Linear& a, int64_t b) {
  Linear sum = a;
  sum.add(b);
  return sum;
}

Linear operator-(const Linear& a, int64_t b) { return a + (b == INT64_MIN ? b : -b); }

Linear operator*(const Linear& a, int64_t scale) { return combine(0, a, scale); }

bool Linear::operator==(const Linear& other) const {
  const auto sameTerm = [](Term a, Term b) { return a.atom == b.atom && a.coefficient == b.coefficient; };
  return !overflowed && !other.overflowed && constant == other.constant &&
         std::equal(terms.begin(), terms.end(), other.terms.begin(), other.terms.end(), sameTerm);
}

std::optional<int64_t> constantDifference(Expr a, Expr b) {
  LooseSum difference;
  return difference.add(a, 1) && difference.add(b, -1) ? difference.value() : std::nullopt;
}

}  // namespace tirflat
