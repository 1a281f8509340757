#pragma once

// The reader as an editor needs it: it goes on after an error, and notes what each name means.

#include "tirflat/script/script.h"

namespace tirflat {

/// One place where a name stands.
struct Mention {
  enum class Kind : uint8_t {
    /// Its definition could not be read.
    Unknown,
    Variable,
    Buffer,
    /// A buffer of one element that is used by its bare name.
    Scalar,
    /// It stands for a piece of Python, such as a number, a list or a whole expression.
    Alias,
    Function,
  };

  Kind kind = Kind::Unknown;
  std::string_view name;
  SourceLoc loc;
  /// The same for all the mentions of one thing.
  SourceLoc definition;
  /// The start of the statement that it is part of, in the body of a function.
  SourceLoc statement;
  /// For a variable, and for an alias of an expression.
  Expr expr = nullptr;
  const Buffer* buffer = nullptr;
  /// For an alias of an integer.
  std::optional<int64_t> integer;

  uint32_t end() const { return loc.offset + static_cast<uint32_t>(name.size()); }
};

/// It stays in place, since the rest points into `source`.
struct NameIndex {
  /// Takes any text. With no `dialect` it is guessed.
  NameIndex(Source text, std::optional<Dialect> dialect);
  NameIndex(const NameIndex&) = delete;

  /// What would stop the lexer is overwritten. No byte moves.
  Source source;
  ModuleOutline outline;
  /// One for each in the outline. A statement that could not be read is an `if` that always holds, around its body.
  /// They are never to be compiled.
  std::vector<Function> functions;
  /// In the order of the text.
  std::vector<Mention> mentions;
  /// Of the reader and the verifier.
  Diagnostics diagnostics;
};

}  // namespace tirflat
