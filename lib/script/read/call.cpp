// The calls after `T.` that give a value other than a call: operators, casts, vectors, types and objects.

#include <algorithm>
#include <cmath>
#include <limits>

#include "script/read/reader.h"
#include "tirflat/ir/float_format.h"
#include "tirflat/ir/rewriter.h"

namespace tirflat::script {
namespace {

Expr floatNamed(Reader& r, Value text, DType type) {
  const std::string_view name = toString(text);
  const bool negative = name.starts_with('-');
  const std::string_view magnitude = name.substr(negative || name.starts_with('+') ? 1 : 0);
  if (!type.isFloat() || (magnitude != "inf" && magnitude != "nan")) {
    fail(text.loc, type, " cannot be made from this string; only floats take \"inf\", \"-inf\" and \"nan\"");
  }
  const double value = magnitude == "nan" ? NAN : negative ? -HUGE_VAL : HUGE_VAL;
  return r.at(text.loc).convert(r.build.real(value, type.element()), type);
}

/// `T.int64(5)`, `T.float32(x)`
Expr construct(Reader& r, DType type, Value value) {
  if (value.is(Kind::String)) return floatNamed(r, value, type);
  // TVM prints the set bit of an int1, whose value is -1, as 1.
  if (type == DType::Int(1) && value.is(Kind::Int) && value.integer == 1) value.integer = -1;
  if (value.isNumber() && type.isInteger() && !value.is(Kind::Float)) {
    const bool fits = value.is(Kind::Unsigned) ? type.element() == kUInt64
                                               : !value.is(Kind::Huge) && value.integer >= type.minValue() &&
                                                     value.integer <= type.maxValue();
    if (!fits) fail(value.loc, "this number does not fit ", type.element());
  }
  return toExpr(r, value, type);
}

Value callType(Reader& r, DType type, const Arguments& arguments) {
  if (arguments.positional.size() == 1 && arguments.keywords.empty() && arguments.positional[0]) {
    return Value::of(construct(r, type, arguments.positional[0]), arguments.loc);
  }
  const auto [value, isSize] = arguments.match({"expr", "is_size_var"}, 0);
  if (value) return Value::of(construct(r, type, value), arguments.loc);
  return r.type({.dtype = type, .isSize = toBool(isSize), .declares = true}, arguments.loc);
}

Value pointerType(Reader& r, Value pointee, Value scope, SourceLoc loc) {
  TypeSpec spec{.dtype = kHandle, .declares = true};
  if (pointee && !(pointee.is(Kind::String) && toString(pointee) == "tensormap")) spec.pointee = toDType(pointee);
  if (scope) spec.scope = Scope::named(toString(scope));
  return r.type(spec, loc);
}

/// The least or the greatest finite value.
Expr extreme(Reader& r, Value dtype, bool greatest) {
  const DType type = toDType(dtype);
  Builder& build = r.at(dtype.loc);
  if (type == kUInt64 && greatest) return build.integer(-1, type);
  if (type.isInteger() || type.isBool()) return build.constant(greatest ? type.maxValue() : type.minValue(), type);
  if (!type.isFloat()) fail(dtype.loc, type, " has no range");
  const double largest = type.bits == 64   ? std::numeric_limits<double>::max()
                         : type.bits == 32 ? std::numeric_limits<float>::max()
                                           : formatOf(type).decode(formatOf(type).largest);
  const double least = isNarrowFloat(type) && formatOf(type).sign == 0 ? formatOf(type).decode(0) : -largest;
  return build.convert(build.real(greatest ? largest : least, type.element()), type);
}

Expr ceilDiv(Reader& r, const Arguments& arguments) {
  const auto [left, right] = arguments.match({"lhs", "rhs"}, 2);
  checkShareable(right);
  const auto [a, b] = promoted(r, left, right);
  Builder& build = r.at(arguments.loc);
  return build.floorDiv(literalValue(b) ? build.add(a, build.sub(b, 1)) : build.sub(build.add(a, b), 1), b);
}

Expr cast(Reader& r, Value dtype, Value value, SourceLoc loc) {
  const DType type = toDType(dtype);
  const Expr operand = assumeType(r, value.is(Kind::Huge) ? toExpr(r, value, kFloat64) : toExpr(r, value), type);
  return operand->type.lanes == type.lanes ? r.at(loc).cast(type, operand) : r.at(loc).convert(operand, type);
}

Expr select(Reader& r, const Arguments& arguments) {
  const auto [condition, ifTrue, ifFalse] = arguments.match({"condition", "true_value", "false_value"}, 3);
  const Expr test = toCondition(r, condition);
  auto [a, b] = promoted(r, ifTrue, ifFalse);
  Builder& build = r.at(arguments.loc);
  if (a->type.isScalar() && !test->type.isScalar()) {
    a = build.broadcast(a, test->type.lanes);
    b = build.broadcast(b, test->type.lanes);
  }
  return build.select(test, a, b);
}

Expr ramp(Reader& r, const Arguments& arguments) {
  const auto [first, step, lanes] = arguments.match({"base", "stride", "lanes"}, 3);
  const Expr base = toExpr(r, first);
  const Expr stride = toExpr(r, step, base->type);
  const int count = toLanes(r, lanes);
  return r.at(arguments.loc).ramp(base, stride, count);
}

Expr letIn(Reader& r, const Arguments& arguments) {
  const auto [result, where] = arguments.match({"expr", "where"}, 2);
  if (!where.is(Kind::Dict)) expected("a dictionary of variables and their values", where);
  Expr body = toExpr(r, result);
  for (size_t i = where.items->size(); i > 0; i -= 2) {
    const Var* var = toVar((*where.items)[i - 2]);
    const Expr value = toExpr(r, (*where.items)[i - 1], var->type);
    Builder& build = r.at(arguments.loc);
    VarInfo::State& state = r.vars[var].state;
    if (state == VarInfo::State::Free) state = VarInfo::State::LetBound;
    if (state != VarInfo::State::LetBound) {
      const Var* shadow = build.renew(var);
      body = substitute(build, body, {{var, shadow}});
      var = shadow;
    }
    body = build.letIn(var, value, body);
  }
  return body;
}

Expr pointerOffset(Reader& r, const Arguments& arguments) {
  const auto [data, offset, dtype] = arguments.match({"data", "byte_offset", "dtype"}, 3);
  const Value operands[] = {data, offset};
  return makeCall(r, Intrinsic::AddByteOffset, "", {arguments.callee, arguments.loc, operands});
}

Value reducer(Reader& r, const Arguments& arguments) {
  const auto [combiner, identity] = arguments.match({"combiner", "identity"}, 2);
  Reducer result{.identities = toExprs(r, identity)};
  const size_t count = result.identities.size();
  SmallVector<DType> types;
  for (size_t i = 0; i < 2 * count; ++i) types.push_back(result.identities[i % count]->type);
  VarList parameters;
  const Value body = applyLambda(r, combiner, types, parameters);
  if (itemsOf(body).size() != count) fail(body.loc, "the combiner must give ", count, " values, one for each identity");
  ExprList results;
  for (size_t i = 0; i < count; ++i) results.push_back(toExpr(r, itemsOf(body)[i], types[i]));
  result.results = r.build.list(results);
  result.left = r.build.list(parameters).first(count);
  result.right = r.build.list(parameters).last(count);
  const Datum datum{.kind = DatumKind::Reducer, .reducer = r.build.arena().make(result)};
  return Value::of(r.build.datum(datum), arguments.loc);
}

/// `T.call_intrin` and `T.Call`, which name the operator with a string.
Value callByName(Reader& r, Value name, Values operands, Value type, SourceLoc loc) {
  std::string_view text = toString(name);
  if (text.starts_with("tir.") || text.starts_with("tirx.")) text.remove_prefix(text.find('.') + 1);
  // It is printed after `T.`, so each part must be a name in Python.
  const auto isName = [](std::string_view part) {
    return !part.empty() && part[0] > '9' && std::ranges::all_of(part, isNameCharacter) &&
           keywordNamed(part) == Tok::Name;
  };
  if (text.empty() || text.ends_with('.') || !std::ranges::all_of(splitAt(text, '.'), isName))
    fail(name.loc, "this names no operator");
  Symbol* symbol = r.symbols.intern(text);
  const Builtin& builtin = symbol->builtin();
  const Arguments arguments{text, loc, operands};
  if (builtin.kind == BuiltinKind::Prefetch) return Value::of(makeCall(r, Intrinsic::Prefetch, text, arguments), loc);
  if (builtin.kind == BuiltinKind::Call) return Value::of(makeCall(r, builtin.intrinsic, text, arguments, type), loc);
  if (builtin.kind == BuiltinKind::CallIntrin || builtin.kind == BuiltinKind::CallNode)
    fail(name.loc, "this names no operator");
  return callBuiltin(r, symbol, arguments);
}

Value callNode(Reader& r, const Arguments& arguments) {
  // The type came first until TVM 0.25.
  if (arguments.positional.size() == 3) {
    const auto [type, name, operands] = arguments.match({"dtype", "op", "args"}, 3);
    return callByName(r, name, itemsOf(operands), type, arguments.loc);
  }
  const auto [name, operands, type] = arguments.match({"op", "args", "ret_ty"}, 2);
  return callByName(r, name, itemsOf(operands), type, arguments.loc);
}

/// The builtins whose result is an expression.
Expr callForExpr(Reader& r, const Builtin& builtin, const Arguments& arguments) {
  const SourceLoc loc = arguments.loc;
  switch (builtin.kind) {
    case BuiltinKind::Call: return makeCall(r, builtin.intrinsic, arguments.callee, arguments);
    case BuiltinKind::Operator: {
      const auto [a, b, dtype] = arguments.match({"a", "b", "dtype"}, 2);
      return makeBinary(r, builtin.op, a, b, loc);
    }
    case BuiltinKind::Not:
    case BuiltinKind::BitNot: {
      const auto [a, dtype] = arguments.match({"a", "dtype"}, 1);
      return applyUnary(r, builtin.kind == BuiltinKind::Not ? Tok::Not : Tok::Tilde, Value::of(toExpr(r, a), a.loc),
                        loc)
          .expr;
    }
    case BuiltinKind::Cast: {
      const auto [dtype, value] = arguments.match({"dtype", "value"}, 2);
      return cast(r, dtype, value, loc);
    }
    case BuiltinKind::ReversedCast: {
      const auto [value, dtype] = arguments.match({"value", "dtype"}, 2);
      return toExpr(r, value, toDType(dtype));
    }
    case BuiltinKind::Immediate: {
      const auto [dtype, value] = arguments.match({"dtype", "value"}, 2);
      return construct(r, toDType(dtype), value);
    }
    case BuiltinKind::Broadcast: {
      const auto [value, lanes] = arguments.match({"value", "lanes"}, 2);
      const Expr scalar = toExpr(r, value);
      const int count = toLanes(r, lanes);
      return count == 1 ? scalar : r.at(loc).broadcast(scalar, count);
    }
    case BuiltinKind::Shuffle: {
      const auto [vectors, indices] = arguments.match({"vectors", "indices"}, 2);
      const Exprs sources = toExprs(r, vectors);
      const Exprs picks = toExprs(r, indices);
      return r.at(loc).shuffle(sources, picks);
    }
    case BuiltinKind::Load: {
      const auto [dtype, pointer, index, predicate] = arguments.match({"dtype", "var", "index", "predicate"}, 3);
      return pointerPlace(r, pointer, toDType(dtype).element(), index, predicate);
    }
    case BuiltinKind::MaskedLoad: {
      if (arguments.positional.size() < 4) fail(loc, "T.masked_load needs a dtype, a buffer, indices and a mask");
      const Values rest = arguments.positional.subspan(2);
      return vectorPlace(r, arguments.positional[1], r.list(rest.first(rest.size() - 1), loc), 0, rest.back());
    }
    case BuiltinKind::MinValue:
    case BuiltinKind::MaxValue:
      return extreme(r, arguments.match({"dtype"}, 1)[0], builtin.kind == BuiltinKind::MaxValue);
    case BuiltinKind::Infinity: return floatNamed(r, r.string("inf", loc), toDType(arguments.match({"dtype"}, 1)[0]));
    case BuiltinKind::CeilDiv: return ceilDiv(r, arguments);
    case BuiltinKind::Select: return select(r, arguments);
    case BuiltinKind::Ramp: return ramp(r, arguments);
    case BuiltinKind::LetIn: return letIn(r, arguments);
    case BuiltinKind::PointerOffset: return pointerOffset(r, arguments);
    default: fail(loc, "T.", arguments.callee, " cannot be called");
  }
}

bool isAnyType(Value value) { return value.is(Kind::Type) || value.is(Kind::Builtin); }

}  // namespace

Value makeStatementCall(Reader& r, BuiltinKind kind, const Arguments& arguments, Value self) {
  const Arguments kept{arguments.callee, arguments.loc, r.scratch.copy(arguments.positional),
                       r.scratch.copy(arguments.keywords)};
  return {.kind = Kind::StatementCall, .loc = arguments.loc, .call = r.scratch.make(StatementCall{kind, kept, self})};
}

Value makeObject(Reader& r, std::string_view name, const Arguments& arguments) {
  Datum object = *toDatum(r, r.list(arguments.positional, arguments.loc));
  object.kind = DatumKind::Object;
  object.name = name;
  object.entries = toAnnotations(r, arguments.keywords);
  return Value::of(r.build.datum(object), arguments.loc);
}

Value callBuiltin(Reader& r, Symbol* name, const Arguments& arguments) {
  const Builtin& builtin = name->builtin();
  const SourceLoc loc = arguments.loc;
  switch (builtin.kind) {
    case BuiltinKind::Type: return callType(r, builtin.type, arguments);
    case BuiltinKind::Handle: {
      const auto [pointee, scope, isSize] = arguments.match({"dtype", "storage_scope", "is_size_var"}, 0);
      return pointerType(r, pointee, scope, loc);
    }
    case BuiltinKind::Var:
      return r.type({.dtype = toDType(arguments.match({"dtype", "name"}, 1)[0]), .declares = true}, loc);
    case BuiltinKind::NamedVar: {
      const auto [text, dtype, type] = arguments.match({"name", "dtype", "ty"}, 1);
      return r.type({.dtype = dtype || type ? toDType(dtype ? dtype : type) : kInt32, .declares = true}, loc);
    }
    case BuiltinKind::CallIntrin:
      if (arguments.positional.size() < 2) fail(loc, "T.call_intrin needs a dtype and the operator's name");
      return callByName(r, arguments.positional[1], arguments.positional.subspan(2), arguments.positional[0], loc);
    case BuiltinKind::CallNode: return callNode(r, arguments);
    case BuiltinKind::Object: return makeObject(r, r.build.text("T.", name->text), arguments);
    case BuiltinKind::Reducer: return reducer(r, arguments);
    case BuiltinKind::TileLayout:
    case BuiltinKind::LayoutFromIters:
    case BuiltinKind::ComposeLayout:
    case BuiltinKind::SwizzleLayout: return callLayout(r, builtin.kind, arguments);
    case BuiltinKind::Prefetch:
      if (arguments.positional.empty() || arguments.positional[0].isBuffer()) break;
      return Value::of(makeCall(r, Intrinsic::Prefetch, name->text, arguments), loc);
    case BuiltinKind::ReduceAxis:  // or TileLang's reduction of a tile
      if (arguments.positional.size() <= 3) break;
      return Value::of(makeCall(r, Intrinsic::Opaque, name->text, arguments), loc);
    default: break;
  }
  if (builtin.kind >= BuiltinKind::FirstStatement) return makeStatementCall(r, builtin.kind, arguments);
  return Value::of(callForExpr(r, builtin, arguments), loc);
}

Value subscriptBuiltin(Reader& r, Symbol* name, Values items, SourceLoc loc) {
  const Builtin& builtin = name->builtin();
  const Arguments arguments{name->text, loc, items};
  switch (builtin.kind) {
    case BuiltinKind::Buffer:
    case BuiltinKind::Handle: return callBuiltin(r, name, arguments);
    case BuiltinKind::Shard:
    case BuiltinKind::Replica: return makeIters(r, builtin.kind, items, loc);
    case BuiltinKind::Type: return r.type({.dtype = builtin.type, .shape = toExprs(r, r.list(items, loc))}, loc);
    case BuiltinKind::Let: {
      const Value type = arguments.match({"type"}, 1)[0];
      if (!isAnyType(type)) expected("a type", type);
      TypeSpec spec = type.is(Kind::Type) ? *type.type : TypeSpec{toDType(type)};
      spec.isLet = true;
      return r.type(spec, loc);
    }
    default: fail(loc, "T.", name->text, " takes no subscript");
  }
}

Value callFunction(Reader& r, std::string_view name, const Arguments& arguments) {
  const auto callee = r.environment.returnTypes.find(name);
  if (callee == r.environment.returnTypes.end()) {
    std::vector<std::string_view> names;
    constexpr size_t kMostSuggested = 1000;
    for (size_t i = 0; i < std::min(r.module.functions.size(), kMostSuggested); ++i)
      names.push_back(r.module.functions[i].name);
    fail(arguments.loc, "the module has no T.prim_func named '", name, "'", didYouMean(name, names));
  }
  if (!arguments.keywords.empty()) fail(arguments.keywords[0].value.loc, "a function takes its arguments by position");
  ExprList operands;
  for (const Value& value : arguments.positional) {
    operands.push_back(value.is(Kind::Buffer) ? value.buffer->data : toExpr(r, value));
  }
  return Value::of(r.at(arguments.loc).namedCall(Intrinsic::CallFunction, name, operands, callee->second),
                   arguments.loc);
}

}  // namespace tirflat::script
