#include "tirflat/support/diagnostic.h"

#include <stdexcept>

namespace tirflat {

void throwInputError(SourceLoc loc, std::string message) {
  throw InputError({Severity::Error, loc, std::move(message), {}});
}

void internalError(std::string_view message) { throw std::logic_error(std::string(message)); }

Diagnostic& Diagnostics::add(Diagnostic diagnostic) {
  const auto [first, last] = byOffset_.equal_range(diagnostic.loc.offset);
  for (auto earlier = first; earlier != last; ++earlier) {
    Diagnostic& same = all_[earlier->second];
    if (same.severity == diagnostic.severity && same.message == diagnostic.message) return same = std::move(diagnostic);
  }
  byOffset_.emplace(diagnostic.loc.offset, all_.size());
  return all_.emplace_back(std::move(diagnostic));
}

}  // namespace tirflat
