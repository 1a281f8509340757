#pragma once

// What makes a `NameIndex`. A reader that has a listener tells it of each name, and goes on after an error.

#include <map>

#include "script/read/reader.h"
#include "tirflat/script/name_index.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::script {

/// The errors that have been masked, by the start of their line.
using Damage = std::map<uint32_t, Diagnostic>;

struct Listener {
  const Source& source;
  Damage damage;
  std::vector<Mention> mentions;

  // Of the function at hand.
  SourceLoc statement;
  int errorCount = 0;
  /// Under a broken line, most errors would only follow from it.
  bool isQuiet = false;
  bool hasBrokenNames = false;

  void noteUse(const Reader& r, Symbol* symbol, SourceLoc loc);
  /// `symbol` has just been bound, and meant `old` before.
  void noteBinding(Symbol* symbol, Value old);
  void note(std::string_view name, SourceLoc loc, Value meaning);
};

/// What a name is bound to if its definition could not be read.
inline Value brokenValue(SourceLoc definition) { return Value::ofInteger(1, definition, Kind::None); }
inline bool isBroken(Value value) { return value.is(Kind::None) && value.integer == 1; }

// damage.cpp

/// Stands in the place of each character that has been masked.
inline constexpr char kMask = '~';
/// Makes the text one that lexes, and whose brackets match, so that no error reaches beyond its line.
Damage maskDamage(Source& source, Diagnostics& diagnostics);
/// The error that was masked in the logical line at `lex`, or null.
const Diagnostic* findDamage(const Damage& damage, Lexer lex);
inline void refuseDamage(const Reader& r) {
  if (const Diagnostic* error = findDamage(r.listener->damage, r.lex)) throw InputError(*error);
}

// recovery.cpp

/// Reads one statement with `read`, or else passes over it.
void readOrSkip(Reader& r, FunctionRef<void()> read);
void parseSuiteLeniently(Reader& r);
void parseFunctionLeniently(Reader& r);

// What those use of the reader.

void parseStatement(Reader& r);
void parseDecorators(Reader& r);
void parseSignature(Reader& r);
void parseParameter(Reader& r);
void readFunction(Reader& r, const FunctionOutline& outline);
/// Leaves in `module` what it has found, even if it throws.
void readOutline(ModuleOutline& module, Diagnostics& diagnostics, Listener* listener);

}  // namespace tirflat::script
