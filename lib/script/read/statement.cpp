// The grammar of statements.

#include "script/read/listener.h"

namespace tirflat::script {
namespace {

void parseBody(Reader& r, Body& body, SourceLoc loc) {
  const Reader::Mark scope = r.openScope(loc);
  r.openBody(nullptr, body, loc);
  parseSuite(r);
  r.closeScope(scope);
}

/// From the condition on. An `else` belongs to the `if` that stands at its own indentation.
void parseIf(Reader& r, SourceLoc loc, int indent) {
  If branch;
  branch.condition = toCondition(r, parseExpression(r));
  parseBody(r, branch.thenBody, loc);
  const SourceLoc next = r.lex.loc();
  if (r.lex.indent() == indent && r.lex.accept(Tok::Else)) {
    parseBody(r, branch.elseBody, next);
  } else if (r.lex.indent() == indent && r.lex.at(Tok::Elif)) {
    const Reader::Mark scope = r.openScope(next);
    r.openBody(nullptr, branch.elseBody, next);
    const auto parseClause = [&] {
      r.lex.advance();
      parseIf(r, next, indent);
    };
    r.listener ? readOrSkip(r, parseClause) : parseClause();
    r.closeScope(scope);
  }
  r.emit(r.at(loc).stmt(branch));
}

void parseWhile(Reader& r, SourceLoc loc) {
  While loop;
  loop.condition = toCondition(r, parseExpression(r));
  parseBody(r, loop.body, loc);
  r.emit(r.at(loc).stmt(loop));
}

void parseFor(Reader& r, SourceLoc loc) {
  SmallVector<AssignedName> names;
  if (!parseAssignedNames(r, names)) r.lex.unexpected("the name of a loop variable");
  r.lex.expect(Tok::In, "'in'");
  Value range = parseExpression(r);
  const Reader::Mark scope = r.openScope(loc);
  openLoops(r, range, names, loc);
  parseSuite(r);
  r.closeScope(scope);
}

void parseWith(Reader& r, SourceLoc loc) {
  const Reader::Mark scope = r.openScope(loc);
  // Formatters put brackets around several items.
  const bool bracketed = r.lex.accept(Tok::LeftParen);
  bool leaks = false;
  do {
    if (bracketed && r.lex.at(Tok::RightParen)) break;
    const Value item = parseExpression(r);
    SmallVector<AssignedName> names;
    if (r.lex.accept(Tok::As)) {
      const SourceLoc place = r.lex.loc();
      r.lex.at(Tok::Name) ? names.push_back({r.lex.expectName(), place}) : void(parseAssignedNames(r, names));
      if (names.empty()) r.lex.unexpected("a name");
    }
    if (const Call* call = item.is(Kind::Expr) ? asCall(item.expr, Intrinsic::Opaque) : nullptr) {
      fail(item.loc, "T.", call->name, " is no statement", didYouMean(call->name, statementNames()));
    }
    if (!item.is(Kind::StatementCall)) expected("a statement such as T.block(...) after 'with'", item);
    leaks = wrapsDefinition(r, *item.call);
    execute(r, *item.call, names);
  } while (r.lex.accept(Tok::Comma));
  if (bracketed) r.lex.expect(Tok::RightParen, "',' or ')'");
  if (leaks) r.closeScope(scope);
  parseSuite(r);
  if (!leaks) r.closeScope(scope);
}

/// Whether the statement starts with names and then `=` or `:`. If so they are read.
bool acceptAssignedNames(Reader& r, SmallVector<AssignedName>& names) {
  if (r.lex.at(Tok::Name)) {
    const char* next = r.lex.peek();
    if (*next != ',') return (*next == ':' || r.lex.atKeywordArgument()) && parseAssignedNames(r, names);
  } else if (!r.lex.at(Tok::LeftParen) && !r.lex.at(Tok::LeftBracket)) {
    return false;
  }
  const Lexer start = r.lex;
  if (parseAssignedNames(r, names) && r.lex.at(Tok::Assign)) return true;
  r.lex = start;
  return false;
}

void parseAssignment(Reader& r, AssignedNames names) {
  for (const AssignedName& name : r.listener ? names : AssignedNames()) r.listener->noteUse(r, name.symbol, name.loc);
  if (r.lex.accept(Tok::Colon)) {
    const Value annotation = parseExpression(r);
    return assignAnnotated(r, names[0], annotation, r.lex.accept(Tok::Assign) ? parseExpression(r) : Value{});
  }
  r.lex.advance();
  assign(r, names, parseExpressionList(r));
}

/// A store, an update such as `x += 1`, or an expression.
void parseOtherStatement(Reader& r, SourceLoc loc) {
  const AssignedName name{r.lex.at(Tok::Name) ? r.lex.token().symbol : nullptr, loc};
  const bool isElement = !name.symbol || *r.lex.peek() == '[';
  const Value first = parseExpression(r);
  if (r.lex.accept(Tok::Assign)) {
    const Load* place = toLoad(r, first);
    return emitStore(r, *place, parseExpression(r), loc);
  }
  if (!r.lex.at(Tok::AugmentedAssign)) return evaluate(r, first);
  const Token op = r.lex.token();
  r.lex.advance();
  const Load* place = isElement ? toLoad(r, first) : nullptr;
  const Value old = place ? Value::of(place, loc) : first;
  const Value result = applyBinary(r, op.augmented, old, parseExpression(r), op.loc);
  place ? emitStore(r, *place, result, loc) : assign(r, {&name, 1}, result);
}

bool atStatementEnd(const Reader& r) {
  return r.lex.at(Tok::Newline) || r.lex.at(Tok::Semicolon) || r.lex.at(Tok::End);
}

}  // namespace

void parseStatement(Reader& r) {
  const SourceLoc loc = r.lex.loc();
  const int indent = r.lex.indent();
  if (SmallVector<AssignedName> names; acceptAssignedNames(r, names)) {
    parseAssignment(r, names);
  } else if (r.lex.accept(Tok::For)) {
    return parseFor(r, loc);
  } else if (r.lex.accept(Tok::With)) {
    return parseWith(r, loc);
  } else if (r.lex.accept(Tok::If)) {
    return parseIf(r, loc, indent);
  } else if (r.lex.accept(Tok::While)) {
    return parseWhile(r, loc);
  } else if (r.lex.accept(Tok::Assert)) {
    const Value condition = parseExpression(r);
    emitAssert(r, condition, r.lex.accept(Tok::Comma) ? parseExpression(r) : Value{}, loc);
  } else if (r.lex.accept(Tok::Return)) {
    emitJump(r, JumpKind::Return, atStatementEnd(r) ? Value{} : parseExpression(r), loc);
  } else if (r.lex.accept(Tok::Break)) {
    emitJump(r, JumpKind::Break, {}, loc);
  } else if (r.lex.accept(Tok::Continue)) {
    emitJump(r, JumpKind::Continue, {}, loc);
  } else if (r.lex.at(Tok::Else) || r.lex.at(Tok::Elif)) {
    fail(loc, "no 'if' stands before this at the same indentation");
  } else if (!r.lex.accept(Tok::Pass)) {
    parseOtherStatement(r, loc);
  }
  endStatement(r);
}

void endStatement(Reader& r) {
  if (!atStatementEnd(r)) r.lex.unexpected("the end of the line");
  r.lex.accept(Tok::Semicolon);
  r.lex.accept(Tok::Newline);
}

bool parseAssignedNames(Reader& r, SmallVector<AssignedName>& names) {
  const Tok close = r.lex.accept(Tok::LeftParen)     ? Tok::RightParen
                    : r.lex.accept(Tok::LeftBracket) ? Tok::RightBracket
                                                     : Tok::End;
  while (r.lex.at(Tok::Name)) {
    names.push_back({r.lex.token().symbol, r.lex.loc()});
    r.lex.advance();
    if (!r.lex.accept(Tok::Comma)) break;
  }
  return !names.empty() && (close == Tok::End || r.lex.accept(close));
}

void parseSuite(Reader& r) {
  if (r.listener) return parseSuiteLeniently(r);
  const int outer = r.lex.indent();
  r.lex.expect(Tok::Colon, "':'");
  if (!r.lex.accept(Tok::Newline) && !r.lex.at(Tok::End)) r.lex.indentRestOfLine();
  const int indent = r.lex.indent();
  if (indent <= outer) r.lex.unexpected("an indented body");
  while (r.lex.indent() == indent) parseStatement(r);
  if (r.lex.indent() > indent) fail(r.lex.loc(), "unexpected indentation");
  if (r.lex.indent() > outer) fail(r.lex.loc(), "this line is indented like none of the lines that enclose it");
}

}  // namespace tirflat::script
