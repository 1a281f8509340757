#pragma once

// A running error analysis, after Wilkinson: each float carries a bound on how far rounding has taken it from its value
// over the reals. The bound follows the size of the terms, however much of them cancels.

#include "interp/domain.h"

namespace tirflat::interp {

class ErrorBounds final : public Domain {
 public:
  Word literal(Word number, DType type) override;
  std::optional<Word> apply(const Meaning& meaning, std::span<const Word> operands) override;

  /// Infinite if nothing can be said.
  static double errorOf(Word word);
  /// Rounding may have settled a comparison or an integer, or made a sum overflow. The bounds leave that out.
  bool isDoubtful() const { return isDoubtful_; }

 private:
  std::optional<Word> binary(const Meaning& meaning, Word left, Word right);

  bool isDoubtful_ = false;
};

}  // namespace tirflat::interp
