// A value in the role that its place gives it.

#include <unordered_map>

#include "script/read/reader.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

/// Null if the number is not of a kind that the type holds as it stands.
Expr literalOf(Builder& build, Value number, DType type) {
  const bool whole = number.is(Kind::Int) || number.is(Kind::Bool);
  if (type.isFloat()) {
    if (number.is(Kind::Unsigned)) return build.real(static_cast<double>(static_cast<uint64_t>(number.integer)), type);
    return build.real(whole ? static_cast<double>(number.integer) : number.real, type);
  }
  const bool fits = whole && !type.isHandle() && !type.isVoid() && number.integer >= type.minValue() &&
                    number.integer <= type.maxValue();
  return fits || (number.is(Kind::Unsigned) && type == kUInt64) ? build.integer(number.integer, type) : nullptr;
}

const Datum* verbatimLambda(Reader& r, Value lambda) {
  Lexer lex = *lambda.lambda;
  while (!lex.accept(Tok::Colon)) lex.advance();
  for (int brackets = 0; !lex.at(Tok::End) && !lex.at(Tok::Newline); lex.advance()) {
    if (lex.at(Tok::LeftParen) || lex.at(Tok::LeftBracket) || lex.at(Tok::LeftBrace)) ++brackets;
    if (lex.at(Tok::RightParen) || lex.at(Tok::RightBracket) || lex.at(Tok::RightBrace)) --brackets;
    if (brackets < 0 || (brackets == 0 && lex.at(Tok::Comma))) break;
  }
  return r.build.datum(Datum{.kind = DatumKind::Verbatim, .name = lex.textFrom(lambda.loc)});
}

/// Two dictionaries merge.
const Datum* overridden(Reader& r, const Datum* old, const Datum* value) {
  if (old->kind != DatumKind::Dict || value->kind != DatumKind::Dict || !value->items.empty()) return value;
  SmallVector<Annotation> entries(old->entries);
  entries.append(value->entries);
  return r.build.datum(Datum{.kind = DatumKind::Dict, .entries = withoutRepeats(r, entries)});
}

/// Takes the size of `value` from `budget`, stopping once that is spent.
void spend(Value value, int64_t& budget) {
  const auto spendOn = [&](Expr e) { findExpr(e, [&](Expr) { return --budget < 0; }); };
  if (--budget < 0) return;
  if (value.is(Kind::Expr)) spendOn(value.expr);
  if (value.is(Kind::String)) budget -= static_cast<int64_t>(toString(value).size());
  if (value.is(Kind::List) || value.is(Kind::Dict)) {
    for (const Value& item : *value.items) spend(item, budget);
  }
  if (value.is(Kind::Subscript)) {
    for (const Range& range : value.subscript->region.ranges) {
      spendOn(range.begin);
      if (range.end) spendOn(range.end);
    }
  }
  if (value.is(Kind::Datum)) {
    if (value.datum->expr) spendOn(value.datum->expr);
    for (const Datum* item : value.datum->items) spend(Value::of(item, value.loc), budget);
    for (const Annotation& entry : value.datum->entries) spend(Value::of(entry.value, value.loc), budget);
  }
}

}  // namespace

Expr convertToExpr(Reader& r, Value value) {
  Builder& build = r.at(value.loc);
  switch (value.kind) {
    case Kind::Int: return build.index(value.integer);
    case Kind::Bool: return build.boolean(value.integer != 0);
    case Kind::Unsigned: return build.integer(value.integer, kUInt64);
    case Kind::Float: return build.real(value.real);
    case Kind::String:
    case Kind::Expr: return value.expr;
    case Kind::Subscript: return toLoad(r, value);
    case Kind::Scalar:
    case Kind::Buffer:
      if (value.is(Kind::Scalar) || (r.hasMutableScalars() && isOneElement(*value.buffer))) {
        return build.load(value.buffer, {build.integer(0)});
      }
      fail(value.loc, "'", value.buffer->name, "' is a buffer; index it, or write ", value.buffer->name, ".data");
    case Kind::Type:
      if (value.type->declares) return r.declareFree("v", *value.type, value.loc);
      break;
    case Kind::Datum:
      if (isMetadata(value) && r.environment.metadata.empty()) {
        fail(value.loc, "this refers to the metadata section, which the dump left out; ",
             "print it again with mod.script(show_meta=True)");
      }
      if (value.datum->kind == DatumKind::Verbatim) return build.datumRef(value.datum);
      break;
    default: break;
  }
  expected("an expression", value);
}

Expr toExpr(Reader& r, Value value, DType type) {
  Expr e = value.isNumber() ? literalOf(r.at(value.loc), value, type.element()) : nullptr;
  if (!e) e = toExpr(r, value);
  if (e->type == type) return e;
  Builder& build = r.at(value.loc);
  // As in TVM, a float literal keeps its digits and changes only its type.
  if (const auto* literal = e->as<FloatImm>(); literal && type.isFloat())
    e = build.real(literal->value, type.element());
  return build.convert(assumeType(r, e, type), type);
}

Expr toCondition(Reader& r, Value value) {
  const Expr e = assumeType(r, toExpr(r, value), kBool);
  if (e->type.isBool()) return e;
  if (!e->type.isInteger()) fail(value.loc, "a condition must be a bool, not ", e->type);
  if (const auto* literal = e->as<IntImm>()) return r.at(value.loc).boolean(literal->value != 0);
  return r.at(value.loc).binary(BinaryOp::NotEqual, e, r.build.constant(0, e->type));
}

Expr toOptionalCondition(Reader& r, Value value) {
  const Expr condition = value ? toCondition(r, value) : nullptr;
  return condition && !isLiteral(condition, 1) ? condition : nullptr;
}

Expr toIndex(Reader& r, Value value) {
  const Expr e = assumeType(r, toExpr(r, value), kInt32);
  if (!e->type.isInteger() || !e->type.isScalar())
    fail(value.loc, "expected an integer, found a value of type ", e->type);
  return e;
}

Expr withShortValues(Reader& r, Expr e) {
  if (e->kind == ExprKind::IntImm) return e;
  SmallVector<Replacement> values;
  walk(e, [&](Expr part) {
    const Var* var = part->as<Var>();
    if (var && r.vars.get(var).shortValue) values.push_back({var, r.vars.get(var).shortValue});
  });
  if (values.empty()) return e;
  e = substitute(r.build, e, values);
  const std::optional<int64_t> constant = constantDifference(e, r.build.integer(0, e->type));
  return constant && *constant >= e->type.minValue() && *constant <= e->type.maxValue()
             ? r.build.integer(*constant, e->type)
             : e;
}

DType unifyIndices(Reader& r, std::initializer_list<Expr*> indices) {
  // A bare literal has no say, so that `range(0, n)` counts in the type of `n` however narrow that is.
  const auto rank = [](Expr e) { return e->type == kInt32 && e->kind == ExprKind::IntImm ? 0 : e->type.bits; };
  Expr widest = nullptr;
  for (const Expr* index : indices) {
    if (*index && (!widest || rank(*index) > rank(widest))) widest = *index;
  }
  DType type = widest->type;
  for (const Expr* index : indices) {
    const auto literal = *index && (*index)->type != type ? literalValue(*index) : std::nullopt;
    if (literal && (*literal < type.minValue() || *literal > type.maxValue())) type = type.bits < 32 ? kInt32 : kInt64;
  }
  for (Expr* index : indices) {
    if (*index && (*index)->type != type) *index = r.build.convert(*index, type);
  }
  return type;
}

Range toDomain(Reader& r, Value value) {
  ValueList bounds(itemsOf(value));
  if (value.is(Kind::Datum) && value.datum->name == "T.Range") {
    bounds.clear();
    for (const Datum* item : value.datum->items)
      bounds.push_back(item->expr ? Value::of(item->expr, value.loc) : Value{});
  }
  if (bounds.empty() || bounds.size() > 2 || !bounds[0] || !bounds.back())
    expected("an extent, or (start, end)", value);
  Range range{bounds.size() == 2 ? toIndex(r, bounds[0]) : r.build.integer(0), toIndex(r, bounds.back())};
  unifyIndices(r, {&range.begin, &range.end});
  return range;
}

Values itemsOf(const Value& value) { return value.is(Kind::List) ? *value.items : Values(&value, 1); }

Exprs toExprs(Reader& r, Value list) {
  ExprList items;
  for (const Value& item : itemsOf(list)) items.push_back(toExpr(r, item));
  return r.build.list(items);
}

int64_t toInteger(Value value, int64_t lowest, int64_t highest) {
  std::optional<int64_t> number = value.is(Kind::Expr) ? literalValue(value.expr) : std::nullopt;
  if (value.is(Kind::Int) || value.is(Kind::Bool)) number = value.integer;
  if (!number) expected("a literal integer", value);
  if (*number < lowest) fail(value.loc, "expected at least ", lowest, ", found ", *number);
  if (*number > highest) fail(value.loc, "expected at most ", highest, ", found ", *number);
  return *number;
}

bool toBool(Value value) { return value && toInteger(value) != 0; }

std::string_view toString(Value value) {
  if (!value.is(Kind::String)) expected("a string", value);
  return value.expr->cast<StringImm>().value;
}

DType toDType(Value value) {
  if (value.is(Kind::Type)) return value.type->dtype;
  if (value.is(Kind::Builtin) && value.symbol->builtin().kind == BuiltinKind::Handle) return kHandle;
  if (value.is(Kind::Builtin) && value.symbol->builtin().kind == BuiltinKind::Type) return value.symbol->builtin().type;
  if (!value.is(Kind::String) && !value.is(Kind::Builtin)) expected("a dtype such as \"float32\"", value);
  const std::string_view name = value.is(Kind::String) ? toString(value) : value.symbol->text;
  if (const std::optional<DType> type = parseDType(name)) return *type;
  constexpr std::string_view kCommon[] = {"float32", "float16", "float64", "bfloat16", "int32", "int64",  "int16",
                                          "int8",    "uint32",  "uint64",  "uint16",   "uint8", "handle", "bool"};
  fail(value.loc, "unknown dtype '", name, "'", didYouMean(name, kCommon));
}

const Var* toVar(Value value) {
  if (!value.as<Var>()) expected("a variable", value);
  return value.as<Var>();
}

const Datum* toDatum(Reader& r, Value value) {
  switch (value.kind) {
    case Kind::Absent:
    case Kind::None: return r.build.datum(Datum{});
    case Kind::Datum: return value.datum;
    case Kind::Lambda: return verbatimLambda(r, value);
    case Kind::Buffer:
    case Kind::UnboundBuffer: return r.build.datum(Datum{.kind = DatumKind::Buffer, .buffer = value.buffer});
    case Kind::Dict:
      if (value.items->empty() || (*value.items)[0].is(Kind::String))
        return r.build.datum(Datum{.kind = DatumKind::Dict, .entries = toAnnotations(r, value)});
      [[fallthrough]];
    case Kind::List: {
      SmallVector<const Datum*> items;
      for (const Value& item : *value.items) items.push_back(toDatum(r, item));
      const DatumKind kind = value.is(Kind::Dict) ? DatumKind::Dict : DatumKind::List;
      return r.build.datum(Datum{.kind = kind, .items = r.build.list(items)});
    }
    default: return r.build.datum(toExpr(r, value));
  }
}

Expr toOperand(Reader& r, Value value) {
  if (isMetadata(value)) return toExpr(r, value);
  switch (value.kind) {
    case Kind::Type:
    case Kind::Builtin: return r.at(value.loc).string(r.build.text(toDType(value)));
    case Kind::None:
    case Kind::Datum:
    case Kind::Buffer:
    case Kind::Dict:
    case Kind::List: return r.at(value.loc).datumRef(toDatum(r, value));
    default: return toExpr(r, value);
  }
}

Annotations toAnnotations(Reader& r, Value dict) {
  if (!dict) return {};
  if (!dict.is(Kind::Dict)) expected("a dictionary", dict);
  SmallVector<Annotation> entries;
  for (size_t i = 0; i < dict.items->size(); i += 2) {
    entries.push_back({toString((*dict.items)[i]), toDatum(r, (*dict.items)[i + 1])});
  }
  return withoutRepeats(r, entries);
}

Annotations toAnnotations(Reader& r, std::span<const Keyword> keywords) {
  SmallVector<Annotation> entries;
  for (const Keyword& keyword : keywords) entries.push_back({keyword.name, toDatum(r, keyword.value)});
  return withoutRepeats(r, entries);
}

Annotations withoutRepeats(Reader& r, Annotations annotations) {
  constexpr size_t kMostSearched = 8;
  SmallVector<Annotation> kept;
  std::unordered_map<std::string_view, size_t> places;
  for (const Annotation& entry : annotations) {
    size_t place = 0;
    if (annotations.size() > kMostSearched) {
      place = places.try_emplace(entry.key, kept.size()).first->second;
    } else {
      while (place < kept.size() && kept[place].key != entry.key) ++place;
    }
    if (place == kept.size()) {
      kept.push_back(entry);
    } else {
      kept[place].value = overridden(r, kept[place].value, entry.value);
    }
  }
  return r.build.list(kept);
}

void checkShareable(Value value) {
  constexpr int64_t kMostNodes = 10'000;
  int64_t budget = kMostNodes;
  spend(value, budget);
  if (budget < 0)
    fail(value.loc, "this value is copied wherever it is used, so it may have at most ", kMostNodes, " parts");
}

}  // namespace tirflat::script
