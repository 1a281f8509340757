// Going on after an error. A broken line is passed over, and only its names are noted. Those that it defines are bound
// as broken, and a line that uses one is passed over in silence, so that one mistake gives one message.

#include "script/read/listener.h"
#include "tirflat/support/override.h"

namespace tirflat::script {
namespace {

/// In one function. An exception for each of thousands of lines would take too long.
constexpr int kMostErrors = 100;

bool atLineEnd(const Lexer& lex) { return lex.at(Tok::Newline) || lex.at(Tok::End); }

void report(Reader& r, Diagnostic error) {
  if (++r.listener->errorCount == kMostErrors) error.message += "; the rest of this function is not checked";
  if (!r.listener->isQuiet || r.listener->errorCount == kMostErrors) r.diagnostics.add(std::move(error));
}

/// Gives the place of the error if `read` fails. The scopes that it opened are then closed.
std::optional<SourceLoc> attempt(Reader& r, FunctionRef<void()> read) {
  const Reader::Mark mark = r.mark();
  const int depth = r.depth();
  const SourceLoc start = r.lex.loc();
  try {
    read();
    return std::nullopt;
  } catch (InputError& error) {
    while (r.depth() > depth) r.closeScope(mark);
    r.inRegions = false;
    r.newSizes = Reader::NewSizes::None;
    if (!error.diagnostic.loc.known()) error.diagnostic.loc = start;
    report(r, error.diagnostic);
    return error.diagnostic.loc;
  }
}

std::optional<SourceLoc> attemptLine(Reader& r, FunctionRef<void()> read) {
  return attempt(r, [&] {
    refuseDamage(r);
    read();
  });
}

bool atAssignment(Lexer lex) {
  if (lex.at(Tok::Name) && *lex.peek() == ':') return true;
  while (lex.accept(Tok::Name) && lex.accept(Tok::Comma)) continue;
  return lex.at(Tok::Assign);
}

/// Takes `lex` to the end of its line. Members and the names of keyword arguments are left out.
void forEachName(Lexer& lex, FunctionRef<void(AssignedName, bool isDefined)> visit) {
  bool defines = lex.at(Tok::For) || atAssignment(lex);
  for (Tok previous = Tok::End; !atLineEnd(lex); previous = lex.token().kind, lex.advance()) {
    if (lex.at(Tok::In) || lex.at(Tok::Assign) || lex.at(Tok::Colon) || lex.at(Tok::As)) defines = lex.at(Tok::As);
    if (lex.at(Tok::Name) && previous != Tok::Dot && (defines || !lex.atKeywordArgument()))
      visit({lex.token().symbol, lex.loc()}, defines && !lex.token().symbol->binding.is(Kind::Scalar));
  }
}

bool usesBrokenName(const Reader& r) {
  bool found = false;
  Lexer lex = r.lex;
  forEachName(lex, [&](AssignedName name, bool isDefined) { found |= !isDefined && isBroken(name.symbol->binding); });
  return found;
}

void bindAsBroken(Reader& r, AssignedName name) {
  r.bind(name.symbol, brokenValue(name.loc));
  r.listener->hasBrokenNames = true;
}

/// Notes the uses in the rest of the line, and goes to the next. Gives the names that the line defines.
SmallVector<AssignedName> passLine(Reader& r, SourceLoc error) {
  SmallVector<AssignedName> defined;
  forEachName(r.lex, [&](AssignedName name, bool isDefined) {
    if (isDefined) return defined.push_back(name);
    Symbol& symbol = *name.symbol;
    if (symbol.binding.is(Kind::Absent)) symbol.binding = globalNamed(r, &symbol, name.loc);
    if (!symbol.binding.is(Kind::Absent)) return r.listener->noteUse(r, &symbol, name.loc);
    if (symbol.lastDefinition.known())
      return r.listener->note(symbol.text, name.loc, brokenValue(symbol.lastDefinition));
    // A name that is not defined is reported once in its function.
    if (name.loc == error) symbol.binding = brokenValue({});
    r.listener->hasBrokenNames |= name.loc == error;
  });
  r.lex.accept(Tok::Newline);
  return defined;
}

/// The lines that are indented more than `outer`, whether they line up or not.
void parseLines(Reader& r, int outer) {
  const int first = r.lex.indent();
  for (int last = first; r.lex.indent() > outer;) {
    const int indent = r.lex.indent();
    if (indent != first && indent != last && r.listener->errorCount < kMostErrors) {
      report(r, {Severity::Error, r.lex.loc(),
                 indent > first ? "unexpected indentation"
                                : "this line is indented like none of the lines that enclose it"});
    }
    last = indent;
    readOrSkip(r, [&] { parseStatement(r); });
  }
}

/// A line, with the body under it.
void skipStatement(Reader& r, SourceLoc error) {
  const Lexer start = r.lex;
  const SourceLoc loc = r.listener->statement = start.loc();
  const SmallVector<AssignedName> defined = passLine(r, error);
  const bool opensBlock = start.at(Tok::With) && r.lex.textFrom(loc).find("block") != std::string_view::npos;
  const bool isScope = start.at(Tok::For) || start.at(Tok::With);
  const auto bindNames = [&] {
    for (const AssignedName& name : defined) bindAsBroken(r, name);
  };
  if (!isScope) bindNames();
  // A statement would end the head of the block.
  if (!isScope && r.lex.indent() <= start.indent() && r.blocks.back().node && r.atBlockHead()) return;

  If standIn;
  standIn.condition = r.at(loc).boolean(true);
  const Reader::Mark scope = r.openScope(loc);
  r.openBody(nullptr, standIn.thenBody, loc);
  if (isScope) bindNames();
  if (opensBlock) execute(r, {BuiltinKind::Block, {"block", loc}}, {});
  const Override quiet(r.listener->isQuiet, true);
  parseLines(r, start.indent());
  r.closeScope(scope);
  r.emit(r.at(loc).stmt(standIn));
}

/// Takes each `name: type` of a broken signature on its own.
void salvageSignature(Reader& r, SourceLoc error) {
  Lexer& lex = r.lex;
  lex.advance();
  lex.accept(Tok::Tilde);
  r.function.loc = lex.loc();
  r.function.name = lex.at(Tok::Name) ? lex.expectName()->text : "";
  r.signature = lex;
  const Override quiet(r.listener->isQuiet, true);
  const auto atParameter = [&](const Lexer& at) {
    return at.at(Tok::Name) && (*at.peek() == ':' || at.loc() == error);
  };
  for (Tok previous = Tok::End; !lex.at(Tok::End); previous = lex.token().kind, lex.advance()) {
    if (Lexer next = lex; next.accept(Tok::Newline) && (previous == Tok::Colon || !atParameter(next))) break;
    const bool startsItem =
        previous == Tok::LeftParen || previous == Tok::Tilde || previous == Tok::Comma || previous == Tok::Newline;
    if (!startsItem || !atParameter(lex) || lex.token().symbol->binding.loc == lex.loc()) continue;
    const Lexer start = lex;
    r.newSizes = Reader::NewSizes::DeclaredLater;
    if (attempt(r, [&] { parseParameter(r); }) || lex.textFrom(start.loc()).find(kMask) != std::string_view::npos)
      bindAsBroken(r, {start.token().symbol, start.loc()});
    lex = start;
  }
  r.newSizes = Reader::NewSizes::None;
  lex.accept(Tok::Newline);
}

}  // namespace

void readOrSkip(Reader& r, FunctionRef<void()> read) {
  const Lexer start = r.lex;
  r.listener->statement = start.loc();
  std::optional<SourceLoc> error = SourceLoc{};
  if (r.listener->errorCount < kMostErrors) {
    const bool isReadable = !r.listener->hasBrokenNames || !usesBrokenName(r);
    error = attemptLine(r, [&] { isReadable ? read() : void(); });
    if (isReadable && !error) return;
  }
  Lexer end = start;
  while (!atLineEnd(end)) end.advance();
  if (r.lex.loc().offset > end.loc().offset) return;  // the error came once the body had been read
  r.lex = start;
  do {
    skipStatement(r, error.value_or(SourceLoc{}));
  } while (r.lex.indent() == start.indent() && (r.lex.at(Tok::Elif) || r.lex.at(Tok::Else)));
}

void parseSuiteLeniently(Reader& r) {
  const int outer = r.lex.indent();
  if (attempt(r, [&] { r.lex.expect(Tok::Colon, "':'"); })) {
    passLine(r, {});
  } else if (!r.lex.accept(Tok::Newline) && !r.lex.at(Tok::End)) {
    r.lex.indentRestOfLine();
  } else if (r.lex.indent() <= outer) {
    attempt(r, [&] { r.lex.unexpected("an indented body"); });
  }
  parseLines(r, outer);
}

void parseFunctionLeniently(Reader& r) {
  if (const Lexer start = r.lex; r.lex.at(Tok::At) && attemptLine(r, [&] { parseDecorators(r); })) {
    for (r.lex = start; r.lex.at(Tok::At);) passLine(r, {});
  }
  const Lexer start = r.lex;
  const std::optional<SourceLoc> error = attemptLine(r, [&] { parseSignature(r); });
  if (error) {
    r.lex = start;
    salvageSignature(r, *error);
  }
  r.blocks.back().firstVar = r.function.varCount;
  if (!error) parseSuiteLeniently(r);
  parseLines(r, -1);
}

}  // namespace tirflat::script
