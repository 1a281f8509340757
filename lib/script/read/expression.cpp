// The grammar of expressions, by precedence climbing.

#include <cstring>
#include <utility>

#include "script/read/listener.h"
#include "script/syntax.h"
#include "tirflat/support/limits.h"

namespace tirflat::script {
namespace {

/// Bounds the recursion of the parser. An error abandons the reader, so nothing is undone then.
class Nested {
 public:
  explicit Nested(Reader& r) : depth_(r.expressionDepth) {
    if (++depth_ > kMaxExpressionDepth) {
      fail(r.lex.loc(), "the expression is nested more than ", kMaxExpressionDepth, " deep");
    }
  }
  Nested(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

Value parseBinary(Reader& r, Precedence loosest);

void closeBracket(Reader& r, Tok close) {
  if (r.lex.accept(close)) return;
  if (r.lex.at(Tok::For)) fail(r.lex.loc(), "a comprehension would have to be executed; ", kPrintFromTvm);
  r.lex.unexpected(close == Tok::RightParen ? "',' or ')'" : close == Tok::RightBracket ? "',' or ']'" : "',' or '}'");
}

/// Calls `parseItem` for each of the comma-separated items, and reads the closing bracket.
template <class ParseItem>
void parseItems(Reader& r, Tok close, const ParseItem& parseItem) {
  const Nested nested(r);
  while (!r.lex.at(close)) {
    parseItem();
    if (!r.lex.accept(Tok::Comma)) break;
  }
  closeBracket(r, close);
}

/// TileLang prints the annotations of a call as keywords, also one such as `tl.phase`.
bool atDottedKeyword(const Reader& r) {
  if (!r.lex.at(Tok::Name) || r.lex.token().symbol->binding || *r.lex.peek() != '.') return false;
  Lexer ahead = r.lex;
  ahead.advance();
  return ahead.accept(Tok::Dot) && ahead.atKeywordArgument();
}

/// An expression, or `*list`.
void parseItem(Reader& r, ValueList& items) {
  if (!r.lex.accept(Tok::Star)) return items.push_back(parseExpression(r));
  const Value list = parseExpression(r);
  if (!list.is(Kind::List)) expected("a list after '*'", list);
  items.append(*list.items);
}

Value parseList(Reader& r, Tok close, SourceLoc loc) {
  ValueList items;
  parseItems(r, close, [&] { parseItem(r, items); });
  return r.list(items, loc);
}

Value parseParenthesized(Reader& r, SourceLoc loc) {
  if (r.lex.at(Tok::RightParen) || r.lex.at(Tok::Star)) return parseList(r, Tok::RightParen, loc);
  const Value first = (Nested(r), parseExpression(r));
  if (!r.lex.accept(Tok::Comma)) {
    closeBracket(r, Tok::RightParen);
    return first;
  }
  ValueList items{first};
  parseItems(r, Tok::RightParen, [&] { parseItem(r, items); });
  return r.list(items, loc);
}

Value parseDict(Reader& r, SourceLoc loc) {
  ValueList items;
  parseItems(r, Tok::RightBrace, [&] {
    items.push_back(parseExpression(r));
    r.lex.expect(Tok::Colon, "':'");
    items.push_back(parseExpression(r));
  });
  return r.list(items, loc, Kind::Dict);
}

/// Strings that stand side by side are one.
Value parseString(Reader& r, SourceLoc loc) {
  const std::string_view first = r.lex.token().string;
  r.lex.advance();
  if (!r.lex.at(Tok::String)) return r.string(first, loc);
  std::string joined(first);
  for (; r.lex.at(Tok::String); r.lex.advance()) joined += r.lex.token().string;
  return r.string(r.build.arena().copy(joined), loc);
}

/// The types of its parameters are not known yet, so it is passed over, to be read again by `applyLambda`.
Value skipLambda(Reader& r, SourceLoc loc) {
  const Value lambda{.kind = Kind::Lambda, .loc = loc, .lambda = r.scratch.make(r.lex)};
  while (r.lex.accept(Tok::Name) && r.lex.accept(Tok::Comma)) continue;
  r.lex.expect(Tok::Colon, "':'");
  for (int brackets = 0; !r.lex.at(Tok::End) && !r.lex.at(Tok::Newline); r.lex.advance()) {
    if (r.lex.at(Tok::Lambda)) fail(r.lex.loc(), "a lambda in a lambda would have to be executed; ", kPrintFromTvm);
    if (r.lex.at(Tok::LeftParen) || r.lex.at(Tok::LeftBracket) || r.lex.at(Tok::LeftBrace)) ++brackets;
    if (r.lex.at(Tok::RightParen) || r.lex.at(Tok::RightBracket) || r.lex.at(Tok::RightBrace)) --brackets;
    if (brackets < 0 || (brackets == 0 && r.lex.at(Tok::Comma))) break;
  }
  return lambda;
}

/// Any atom but a name or an integer.
Value parseRareAtom(Reader& r) {
  const Token token = r.lex.token();
  const SourceLoc loc = token.loc;
  const auto past = [&]() -> Reader& {
    r.lex.advance();
    return r;
  };
  switch (token.kind) {
    case Tok::String: return parseString(r, loc);
    case Tok::LeftParen: return parseParenthesized(past(), loc);
    case Tok::LeftBracket: return parseList(past(), Tok::RightBracket, loc);
    case Tok::LeftBrace: return parseDict(past(), loc);
    case Tok::Lambda: return skipLambda(past(), loc);
    case Tok::Real: return past(), Value::ofReal(token.real, loc);
    case Tok::HugeInteger: return past(), Value::ofReal(token.real, loc, Kind::Huge);
    case Tok::True:
    case Tok::False: return past(), Value::ofInteger(token.kind == Tok::True ? 1 : 0, loc, Kind::Bool);
    case Tok::None:
    case Tok::Ellipsis: return past(), Value{Kind::None, loc};
    case Tok::Def:
    case Tok::Class:
    case Tok::Import:
    case Tok::From:
    case Tok::At:
    case Tok::OtherKeyword: fail(loc, "this Python would have to be executed; ", kPrintFromTvm);
    default: r.lex.unexpected("an expression");
  }
}

Value parseAtom(Reader& r) {
  const SourceLoc loc = r.lex.loc();
  if (r.lex.at(Tok::Name)) {
    Symbol* symbol = r.lex.token().symbol;
    const bool isTir = symbol->binding.is(Kind::Namespace) && symbol->binding.space == Namespace::Tir && !r.listener;
    if (const std::optional<Value> digits = isTir ? r.lex.acceptInt64() : std::nullopt)
      return Value::of(r.at(digits->loc).integer(digits->integer, kInt64), loc);
    r.lex.advance();
    Value value = symbol->binding.is(Kind::Absent) ? r.lookUpGlobal(symbol, loc) : symbol->binding;
    if (r.listener) r.listener->noteUse(r, symbol, loc);
    value.loc = loc;
    return value;
  }
  if (!r.lex.at(Tok::Integer)) return parseRareAtom(r);
  const auto value = static_cast<int64_t>(r.lex.token().integer);
  r.lex.advance();
  return Value::ofInteger(value, loc, value < 0 ? Kind::Unsigned : Kind::Int);
}

/// The rest of `start:stop:step`, from the first colon.
Value parseSlice(Reader& r, Value start) {
  Value parts[3] = {start, {Kind::None, start.loc}, {Kind::None, start.loc}};
  for (int part = 1; part < 3 && r.lex.accept(Tok::Colon); ++part) {
    const bool omitted = r.lex.at(Tok::Colon) || r.lex.at(Tok::Comma) || r.lex.at(Tok::RightBracket);
    if (!omitted) parts[part] = parseExpression(r);
  }
  return r.list(parts, start.loc, Kind::Slice);
}

Value indexList(Reader& r, Values list, Value index) {
  const auto size = static_cast<int64_t>(list.size());
  const auto place = [&](Value value, int64_t highest) {
    const int64_t i = toInteger(value, -size, highest);
    return static_cast<size_t>(i < 0 ? i + size : i);
  };
  if (!index.is(Kind::Slice) || (*index.items)[2]) {
    if (list.empty()) fail(index.loc, "the list is empty");
    return list[place(index, size - 1)];
  }
  const Values bounds = *index.items;
  const size_t first = bounds[0] ? place(bounds[0], size) : 0;
  const size_t end = bounds[1] ? place(bounds[1], size) : list.size();
  return r.list(list.subspan(first, std::max(first, end) - first), index.loc);
}

/// `metadata["key"][i]`, from the second bracket.
Value parseMetadata(Reader& r, Value key, SourceLoc loc) {
  r.lex.expect(Tok::LeftBracket, "'['");
  const int64_t index = toInteger(parseExpression(r), 0);
  r.lex.expect(Tok::RightBracket, "']'");
  Datum datum{DatumKind::Verbatim};
  datum.name = r.build.text("metadata[", describe(toExpr(r, key)), "][", index, "]");
  return Value::of(r.build.datum(datum), loc);
}

Value parseSubscript(Reader& r, Value base) {
  ValueList items;
  parseItems(r, Tok::RightBracket, [&] {
    r.lex.at(Tok::Colon) ? items.push_back({Kind::None, r.lex.loc()}) : parseItem(r, items);
    if (r.lex.at(Tok::Colon) && !items.empty()) items.back() = parseSlice(r, items.back());
  });
  if (base.isBuffer() || base.as<Var>()) return subscriptBuffer(r, base, items, base.loc);
  if (base.is(Kind::Builtin)) return subscriptBuiltin(r, base.symbol, items, base.loc);
  if (base.is(Kind::Type))
    return r.type({.dtype = base.type->dtype, .shape = toExprs(r, r.list(items, base.loc))}, base.loc);
  if (items.size() == 1 && base.is(Kind::List)) return indexList(r, *base.items, items[0]);
  if (items.size() == 1 && base.is(Kind::Namespace) && base.space == Namespace::Metadata) {
    return (Nested(r), parseMetadata(r, items[0], base.loc));
  }
  expected("a buffer before '['", base);
}

Value parseCall(Reader& r, Value callee) {
  if (callee.is(Kind::Builtin)) return callBuiltin(r, callee.symbol, ArgumentList(r, callee.symbol->text, callee.loc));
  if (callee.is(Kind::Function)) {
    return callFunction(r, callee.symbol->text, ArgumentList(r, callee.symbol->text, callee.loc));
  }
  if (callee.is(Kind::Lambda)) fail(callee.loc, "a lambda would have to be executed; ", kPrintFromTvm);
  expected("a function before '('", callee);
}

[[noreturn]] void refuseTilePrimitive(SourceLoc loc) {
  fail(loc, "tile primitives need TVM's own dispatch; run its LowerTIRx pass, and print the result");
}

/// What follows `T.`, further dots included.
Value parseBuiltin(Reader& r, Symbol* name, SourceLoc loc) {
  if (r.lex.at(Tok::Dot)) {
    const BuiltinKind kind = name->builtin().kind;
    if (kind == BuiltinKind::TilePrimitive) refuseTilePrimitive(loc);
    if (kind == BuiltinKind::Axis) {
      r.lex.advance();
      name = r.lex.expectName();
      if (name->text.size() == 1)
        name = r.symbols.intern(name->text == "S" ? "spatial" : name->text == "R" ? "reduce" : "");
      if (name->builtin().kind < BuiltinKind::SpatialAxis)
        fail(loc, "T.axis has spatial, reduce, scan, opaque and remap");
    } else {
      std::string dotted(name->text);
      while (r.lex.accept(Tok::Dot)) append(dotted, '.', r.lex.expectName()->text);
      name = r.symbols.intern(r.build.arena().copy(dotted));
    }
  }
  return {.kind = Kind::Builtin, .loc = loc, .symbol = name};
}

Value parseMember(Reader& r, Value object) {
  const SourceLoc nameLoc = r.lex.loc();
  Symbol* name = r.lex.expectName();
  const SourceLoc loc = object.loc;
  if (!object.is(Kind::Namespace)) return readMember(r, object, name, loc);
  switch (object.space) {
    case Namespace::Tir: return parseBuiltin(r, name, loc);
    case Namespace::Ir: return makeObject(r, r.build.text("I.", name->text), ArgumentList(r, name->text, loc));
    case Namespace::Module:
      if (r.listener) r.listener->note(name->text, nameLoc, {Kind::Function});
      return {.kind = Kind::Function, .loc = loc, .symbol = name};
    case Namespace::LayoutAxes: return {.kind = Kind::LayoutAxis, .loc = loc, .expr = r.build.string(name->text)};
    case Namespace::TilePrimitives: refuseTilePrimitive(loc);
    case Namespace::Tvm:
      if (name->text == "tir" || name->text == "tirx") return Value::of(Namespace::Tir, loc);
      if (name->text == "script" || name->text == "target") return object;
      if (name->text == "Target") return parseBuiltin(r, r.symbols.intern("target"), loc);
      break;
    case Namespace::Metadata: break;
  }
  fail(loc, "'", name->text, "' is Python that would have to be executed; ", kPrintFromTvm);
}

Value parsePostfix(Reader& r) {
  Value value = parseAtom(r);
  while (true) {
    if (r.lex.at(Tok::LeftParen)) {
      value = parseCall(r, value);
    } else if (r.lex.accept(Tok::LeftBracket)) {
      value = parseSubscript(r, value);
    } else if (r.lex.accept(Tok::Dot)) {
      value = parseMember(r, value);
    } else {
      return value;
    }
  }
}

Value parseUnary(Reader& r) {
  const Tok op = r.lex.token().kind;
  if (op != Tok::Minus && op != Tok::Not && op != Tok::Tilde && op != Tok::Plus) return parsePostfix(r);
  const Nested nested(r);
  const SourceLoc loc = r.lex.loc();
  r.lex.advance();
  return applyUnary(r, op, parseBinary(r, op == Tok::Not ? Precedence::Not : Precedence::Unary), loc);
}

bool isCondition(Value value) { return value.is(Kind::Bool) || (value.is(Kind::Expr) && value.expr->type.isBool()); }

/// The rest of `a < b < c`, where `result` is `a < b` and `middle` is `b`.
Value parseChain(Reader& r, Value result, Value middle) {
  while (precedenceOf(r.lex.token().kind) == Precedence::Comparison) {
    const Token op = r.lex.token();
    r.lex.advance();
    const Value right = parseBinary(r, tighter(Precedence::Comparison));
    // TVM prints `(a < b) == c` without its brackets, and older releases read it back so.
    if (isCondition(right) && (!isCondition(middle) || r.module.dialect == Dialect::Classic)) {
      result = applyBinary(r, op.kind, result, right, op.loc);
    } else {
      checkShareable(middle);
      result = applyBinary(r, Tok::And, result, applyBinary(r, op.kind, middle, right, op.loc), op.loc);
    }
    middle = right;
  }
  return result;
}

Value parseBinary(Reader& r, Precedence loosest) {
  Value left = parseUnary(r);
  while (true) {
    const Tok op = r.lex.token().kind;
    const Precedence precedence = precedenceOf(op);
    if (precedence < loosest) return left;
    const SourceLoc loc = r.lex.loc();
    r.lex.advance();
    const Value right = op == Tok::StarStar ? (Nested(r), parseBinary(r, Precedence::Unary))  //
                                            : parseBinary(r, tighter(precedence));
    left = applyBinary(r, op, left, right, loc);
    if (precedence == Precedence::Comparison) left = parseChain(r, left, right);
  }
}

/// The rest of `ifTrue if condition else ifFalse`.
Value parseConditional(Reader& r, Value ifTrue) {
  const Nested nested(r);
  const Value condition = parseBinary(r, Precedence::Or);
  r.lex.expect(Tok::Else, "'else'");
  const Value ifFalse = parseExpression(r);
  if (condition.is(Kind::Bool)) return condition.integer != 0 ? ifTrue : ifFalse;
  const Value operands[] = {condition, ifTrue, ifFalse};
  return Value::of(makeCall(r, Intrinsic::IfThenElse, "", {"if_then_else", ifTrue.loc, operands}), ifTrue.loc);
}

}  // namespace

Value parseExpression(Reader& r) {
  const Value value = parseBinary(r, Precedence::Or);
  return r.lex.accept(Tok::If) ? parseConditional(r, value) : value;
}

Value parseExpressionList(Reader& r) {
  const Value first = parseExpression(r);
  if (!r.lex.at(Tok::Comma)) return first;
  ValueList items{first};
  while (r.lex.accept(Tok::Comma) && !r.lex.at(Tok::Newline) && !r.lex.at(Tok::End)) parseItem(r, items);
  return r.list(items, first.loc);
}

ArgumentList::ArgumentList(Reader& r, std::string_view callee, SourceLoc loc) : Arguments{callee, loc} {
  r.lex.expect(Tok::LeftParen, "'('");
  const bool inRegions = std::exchange(r.inRegions, r.inRegions || callee == "reads" || callee == "writes");
  parseItems(r, Tok::RightParen, [&] {
    if (!r.lex.atKeywordArgument() && !atDottedKeyword(r)) return parseItem(r, positional_);
    std::string_view name = r.lex.expectName()->text;
    if (r.lex.accept(Tok::Dot)) name = r.build.text(name, '.', r.lex.expectName()->text);
    r.lex.advance();
    keywords_.push_back({name, parseExpression(r)});
  });
  r.inRegions = inRegions;
  positional = positional_;
  keywords = keywords_;
}

Value parseQuoted(Reader& r, Value text) {
  const std::string_view source = r.module.source->text;
  const std::string_view quoted = toString(text);
  if (source.substr(text.loc.offset + 1, quoted.size()) != quoted) expected("a dimension", text);
  const Lexer resume = r.lex;
  const auto allowed = std::exchange(r.newSizes, Reader::NewSizes::Any);
  r.lex.seek({text.loc.offset + 1}, {text.loc.offset + 1 + static_cast<uint32_t>(quoted.size())});
  const Value value = parseExpression(r);
  if (!r.lex.at(Tok::End)) r.lex.unexpected("the end of the dimension");
  r.newSizes = allowed;
  r.lex = resume;
  return value;
}

Value applyLambda(Reader& r, Value lambda, std::span<const DType> types, VarList& parameters) {
  if (!lambda.is(Kind::Lambda)) expected("a lambda", lambda);
  const Nested nested(r);
  const Lexer resume = std::exchange(r.lex, *lambda.lambda);
  SmallVector<AssignedName> names;
  if (!parseAssignedNames(r, names) || names.size() != types.size()) {
    fail(lambda.loc, "this lambda must have ", types.size(), " parameters");
  }
  r.lex.expect(Tok::Colon, "':'");
  const Reader::Mark scope = r.openScope(lambda.loc);
  for (size_t i = 0; i < names.size(); ++i) {
    parameters.push_back(r.makeVar(names[i].symbol->text, {types[i]}, names[i].loc));
    r.bind(names[i], parameters.back());
  }
  const Value body = parseExpression(r);
  r.closeScope(scope);
  r.lex = resume;
  return body;
}

}  // namespace tirflat::script
