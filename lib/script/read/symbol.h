#pragma once

#include <string_view>

#include "script/name_table.h"
#include "script/read/builtins.h"
#include "script/read/token_kind.h"
#include "script/read/value.h"

namespace tirflat::script {

/// All that is known about one spelling, so that a name costs one probe of one table.
struct Symbol {
  explicit Symbol(std::string_view text) : text(text), token(keywordNamed(text)) {}

  std::string_view text;
  Tok token;
  /// What it stands for as a variable, here.
  Value binding;
  /// How many scopes were open when it was bound.
  int bindingDepth = 0;
  /// Its latest definition, kept after the scope's end for a message.
  SourceLoc lastDefinition;

  /// What it means after `T.`.
  const Builtin& builtin() {
    if (builtin_.kind == BuiltinKind::Unresolved) builtin_ = builtinNamed(text);
    return builtin_;
  }

 private:
  Builtin builtin_;
};

using SymbolTable = NameTable<Symbol>;

}  // namespace tirflat::script
