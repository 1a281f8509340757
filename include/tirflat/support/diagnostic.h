#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tirflat/support/text.h"

namespace tirflat {

/// A text that messages point into. `text` is UTF-8, and `std::string` keeps a NUL after it for the lexer.
struct Source {
  std::string name;
  std::string text;
  /// The number that messages give the first line. It is above 1 for a part of a split file.
  int firstLine = 1;
};

/// A byte offset into the text of a `Source`. Lines and columns are worked out only for a message.
struct SourceLoc {
  static constexpr uint32_t kUnknown = UINT32_MAX;
  uint32_t offset = kUnknown;

  bool known() const { return offset != kUnknown; }
  bool operator==(const SourceLoc&) const = default;
};

enum class Severity : uint8_t { Error, Warning, Remark, Note };

struct Diagnostic {
  Severity severity = Severity::Error;
  SourceLoc loc;
  std::string message;
  std::vector<Diagnostic> notes;

  template <class... Parts>
  Diagnostic& note(SourceLoc where, const Parts&... parts) {
    // Moving a new string in makes GCC 12 warn of a copy that cannot happen.
    Diagnostic& added = notes.emplace_back();
    added.severity = Severity::Note;
    added.loc = where;
    append(added.message, parts...);
    return *this;
  }
};

/// The input is refused. The driver reports it and exits with 1.
class InputError : public std::exception {
 public:
  explicit InputError(Diagnostic diagnostic) : diagnostic(std::move(diagnostic)) {}
  const char* what() const noexcept override { return diagnostic.message.c_str(); }

  Diagnostic diagnostic;
};

[[noreturn]] void throwInputError(SourceLoc loc, std::string message);
/// An invariant of tirflat itself is broken. The driver reports it and exits with 70.
[[noreturn]] void internalError(std::string_view message);

/// Refuses the input, with a message made of `parts`.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(SourceLoc loc, const Parts&... parts) {
  throwInputError(loc, concat(parts...));
}

/// Collects the messages that do not stop the work, in the order that they arise.
class Diagnostics {
 public:
  template <class... Parts>
  Diagnostic& warning(SourceLoc loc, const Parts&... parts) {
    return add({Severity::Warning, loc, concat(parts...), {}});
  }
  /// Says what was done and why. Shown under `--remarks`.
  template <class... Parts>
  Diagnostic& remark(SourceLoc loc, const Parts&... parts) {
    return add({Severity::Remark, loc, concat(parts...), {}});
  }
  /// A message that repeats an earlier one at the same place replaces it, since a pass may run twice.
  Diagnostic& add(Diagnostic diagnostic);
  const std::vector<Diagnostic>& all() const { return all_; }

 private:
  std::vector<Diagnostic> all_;
  std::unordered_multimap<uint32_t, size_t> byOffset_;
};

}  // namespace tirflat
