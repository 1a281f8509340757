#pragma once

// Gives each operation its meaning over the reals, in a ring. What is computed exactly from numbers stays a number, and
// so may steer the program.

#include "interp/domain.h"
#include "interp/ring.h"

namespace tirflat::interp {

class Formulas final : public Domain {
 public:
  using Element = Ring::Element;
  explicit Formulas(Ring& ring) : ring_(ring) {}

  std::optional<Word> apply(const Meaning& meaning, std::span<const Word> operands) override;
  /// Each `name` gives a variable of its own.
  Word input(uint64_t name);
  /// For an integer, this is its value only modulo the range of its type.
  Element elementOf(Word word, DType type);

  /// Whether it has computed on integers or truths. Formulas that differ may then be equal modulo their range.
  bool sawIntegers() const { return sawIntegers_; }

 private:
  Word opaque(const Meaning& meaning, std::span<const Word> operands);
  Element exact(Word word, DType type);
  Element complement(Element truth) { return ring_.add(ring_.number(1, 0), ring_.negate(truth)); }
  Word arithmetic(const Meaning& meaning, Word left, Word right);
  std::optional<Word> realBinary(const Meaning& meaning, Word left, Word right);
  Word integerBinary(Meaning meaning, Word left, Word right);
  Word compare(const Meaning& meaning, Word left, Word right);
  Word extreme(const Meaning& meaning, Word left, Word right);
  std::optional<Word> cast(const Meaning& meaning, Word operand);
  Word select(const Meaning& meaning, Word condition, Word ifTrue, Word ifFalse);
  std::optional<Word> math(const Meaning& meaning, std::span<const Word> operands);

  Ring& ring_;
  bool sawIntegers_ = false;
};

}  // namespace tirflat::interp
