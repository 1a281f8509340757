#include "tirflat/arith/linear.h"

#include <algorithm>

#include "tirflat/arith/analyzer.h"

namespace tirflat {
namespace {

/// `total += value * scale`. The least int64 counts as an overflow, so that every value can be negated.
bool addScaled(int64_t& total, int64_t value, int64_t scale) {
  int64_t product = 0;
  return !__builtin_mul_overflow(value, scale, &product) && !__builtin_add_overflow(total, product, &total) &&
         total != INT64_MIN;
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

Linear::Linear(const Atom* atom, int64_t coefficient) { add(atom, coefficient); }

const Atom* Linear::single() const {
  return terms.size() == 1 && terms[0].coefficient == 1 && constant == 0 && !overflowed ? terms[0].atom : nullptr;
}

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
  size_t place = terms.size();
  while (place > 0 && terms[place - 1].atom->id > atom->id) --place;
  if (place > 0 && terms[place - 1].atom == atom) {
    Term* term = &terms[place - 1];
    overflowed |= !addScaled(term->coefficient, coefficient, 1);
    if (term->coefficient == 0 || term->coefficient == INT64_MIN) {
      std::copy(term + 1, terms.end(), term);
      terms.pop_back();
    }
  } else if (coefficient == INT64_MIN) {
    overflowed = true;
  } else {
    terms.push_back({});
    for (size_t i = terms.size() - 1; i > place; --i) terms[i] = terms[i - 1];
    terms[place] = {atom, coefficient};
  }
  return *this;
}

Linear& Linear::add(const Linear& other, int64_t scale) {
  if (this == &other) return add(Linear(other), scale);
  overflowed |= other.overflowed || !addScaled(constant, other.constant, scale);
  for (const Term& term : other.terms) {
    int64_t scaled = 0;
    const bool fits = addScaled(scaled, term.coefficient, scale);
    overflowed |= !fits;
    // Most sums are built in the order of their atoms.
    const bool comesLast = fits && scaled != 0 && (terms.empty() || terms.back().atom->id < term.atom->id);
    comesLast ? terms.push_back({term.atom, scaled}) : void(add(term.atom, scaled));
  }
  return *this;
}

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
