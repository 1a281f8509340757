// The expressions, names and buffers of the `primfn` text.

#include <cfloat>
#include <cmath>

#include "script/read/buffer_arguments.h"
#include "script/read/primfn.h"
#include "tirflat/support/limits.h"
#include "tirflat/support/override.h"
#include "tirflat/support/rows.h"

namespace tirflat::script {
namespace {

// clang-format off
constexpr Row<BinaryOp> kInfixes[] = {
    {"+", BinaryOp::Add}, {"-", BinaryOp::Sub}, {"*", BinaryOp::Mul}, {"/", BinaryOp::Div}, {"%", BinaryOp::Mod},
    {"==", BinaryOp::Equal}, {"!=", BinaryOp::NotEqual}, {"<=", BinaryOp::LessEqual}, {"<", BinaryOp::Less},
    {">=", BinaryOp::GreaterEqual}, {">", BinaryOp::Greater}, {"&&", BinaryOp::And}, {"||", BinaryOp::Or},
};

/// What each is called after `T.`
constexpr Row<std::string_view> kFunctions[] = {
    {"floordiv", "floordiv"}, {"floormod", "floormod"}, {"min", "min"}, {"max", "max"}, {"cast", "Cast"},
    {"select", "Select"}, {"ramp", "Ramp"}, {"broadcast", "Broadcast"}, {"shuffle", "Shuffle"}, {"IterVar", "iter_var"},
};
// clang-format on

/// Such as `3`, `-1e-05f32` and `inff16`, but not `input`.
bool isLiteral(std::string_view word) {
  if (word.starts_with("inf") || word.starts_with("nan")) {
    word.remove_prefix(3);
    return word == "f16" || word == "f32" || word == "f64" || word == "16";
  }
  return !word.empty() && (word[0] == '-' || (word[0] >= '0' && word[0] <= '9'));
}

/// The largest float is printed with 6 digits, as all are.
double restoredMaximum(double value, DType type) {
  if (type == kFloat32 && std::abs(value) == 3.40282e+38) return std::copysign(FLT_MAX, value);
  return type == kFloat64 && std::abs(value) == 1.79769e+308 ? std::copysign(DBL_MAX, value) : value;
}

}  // namespace

void PrimfnValues::each(std::string_view close, FunctionRef<void()> item) {
  for (scan.skipLines(); !scan.accept(close); scan.skipLines()) {
    item();
    scan.skipLines();
    if (!scan.at(close) && !scan.accept(",")) scan.unexpected(concat("',' or '", close, "'"));
  }
}

Value PrimfnValues::value() {
  const Override depth(r.expressionDepth, r.expressionDepth + 1);
  if (r.expressionDepth > kMaxExpressionDepth)
    fail(scan.loc(), "the expression is nested more than ", kMaxExpressionDepth, " deep");
  return term();
}

/// Every operation has its own parentheses, so there is no precedence.
Value PrimfnValues::term() {
  const SourceLoc loc = scan.loc();
  if (scan.at("\"")) return r.string(scan.string(), loc);
  if (scan.at("[")) return list();
  if (scan.at("{")) return dictionary();
  if (scan.accept("(")) return parenthesized(loc);
  if (scan.accept("@")) return intrinsic(loc);
  if (scan.accept("!")) return call("Not", {value()}, loc);
  if (scan.accept("meta[")) return meta(loc);
  if (scan.accept("Target(")) return target(loc);
  if (scan.accept("let ")) {
    const Value var = variable();
    scan.expect("=");
    const Value where = r.list(ValueList{var, typed(value(), var.expr->type)}, loc, Kind::Dict);
    scan.expect("in ");
    return call("Let", {value(), where}, loc);
  }
  const std::string_view word = scan.peekWord();
  if (word.empty()) scan.unexpected("an expression");
  if (word == "True" || word == "False") return Value::of(r.at(loc).boolean(scan.word() == "True"), loc);
  if (isLiteral(word)) return literal(scan.word(), loc);
  if (scan.here()[word.size()] == '(') return function(scan.word(), loc);
  return named();
}

/// A bare integer is an int32, and all others end in their type. That of a bfloat16 is `16`, with no letter.
Value PrimfnValues::literal(std::string_view text, SourceLoc loc) {
  const size_t letter = text.find_last_not_of("0123456789");
  const std::string_view code = letter == text.npos ? "" : text.substr(letter, 1);
  const bool isTyped = (code == "i" || code == "u" || code == "f") && !text.ends_with("inf16");
  const std::string_view magnitude = text.substr(text.starts_with('-'));
  const bool isInt32 = !isTyped && parseNumber<int32_t>(text) && (magnitude == "0" || !magnitude.starts_with('0'));
  std::optional<DType> type = isInt32 ? kInt32 : kBFloat16;
  if (isTyped) type = parseDType(concat(code == "i" ? "int" : code == "u" ? "uint" : "float", text.substr(letter + 1)));
  const std::string_view number = text.substr(0, isTyped ? letter : isInt32 ? text.size() : text.size() - 2);
  if (type && (isTyped || isInt32 || text.ends_with("16"))) {
    if (const auto real = type->isFloat() ? parseNumber<double>(number) : std::nullopt)
      return Value::of(r.at(loc).real(restoredMaximum(*real, *type), *type), loc);
    if (const auto integer = parseNumber<int64_t>(number))
      return call("IntImm", {r.type({*type}, loc), Value::ofInteger(*integer, loc)}, loc);
  }
  fail(loc, "malformed number");
}

/// TVM never mixes types, so an int32 where a bfloat16 belongs is one of those: `116` is 1.
Value PrimfnValues::typed(Value value, DType type) {
  if (type.element() != kBFloat16 || !value.is(Kind::Expr) || value.expr->type.element() != kInt32) return value;
  const Expr number = value.as<Broadcast>() ? value.as<Broadcast>()->value : value.expr;
  const int64_t digits = literalValue(number).value_or(0);
  if (std::abs(digits) % 100 != 16) return value;
  const int64_t whole = digits / 100;
  return Value::of(r.at(value.loc).constant(whole, kBFloat16.withLanes(value.expr->type.lanes)), value.loc);
}

void PrimfnValues::agreeOnBFloat16(std::span<Value> operands, DType result) {
  for (const Value& operand : operands) {
    if (operand.is(Kind::Expr) && operand.expr->type.element() == kBFloat16) result = kBFloat16;
  }
  for (Value& operand : operands) operand = typed(operand, result);
}

TypeSpec PrimfnValues::type() {
  const SourceLoc loc = scan.loc();
  if (scan.accept("()")) return {kVoid};
  if (!scan.accept("Pointer(")) return {toDType(r.string(scan.word(), loc))};
  TypeSpec pointer{kHandle};
  const std::string_view first = scan.peekWord();
  if (!first.empty() && scan.here()[first.size()] == ' ') pointer.scope = Scope::named(scan.word());
  if (!scan.at(")")) pointer.pointee = toDType(r.string(scan.word(), loc));
  scan.expect(")");
  return pointer;
}

/// A colon may also go on to the end of a range.
bool PrimfnValues::atDeclaration(const Symbol* symbol) const {
  PrimfnScanner ahead = scan;
  if (!ahead.accept(":")) return false;
  const std::string_view next = ahead.peekWord();
  return !symbol->binding || next == "Buffer" || next == "Pointer" || (!next.empty() && parseDType(next));
}

Value PrimfnValues::variable() {
  const Value var = value();
  toVar(var);
  return var;
}

Value PrimfnValues::named() {
  const auto [symbol, loc] = name();
  const auto owner = bufferOfPointer_.find(symbol);
  if (atDeclaration(symbol) && scan.accept(":")) {
    if (scan.at("Buffer(")) {
      const Arguments arguments = bufferArguments(loc);
      if (!symbol->binding) defineView({symbol, loc}, arguments);
    } else if (const TypeSpec spec = type(); !symbol->binding) {
      // No scope undoes this.
      symbol->binding = Value::of(declared[symbol] = r.declareFree(symbol->text, spec, loc), loc);
    }
  }
  if (!symbol->binding) fail(loc, "'", symbol->text, "' is not defined; its first use must give its type");
  Value value = owner == bufferOfPointer_.end() ? symbol->binding : Value::of(owner->second->binding.buffer->data, loc);
  value.loc = loc;
  if (!value.isBuffer() || !scan.at("[")) return value;
  return Value::of(toLoad(r, subscriptBuffer(r, value, itemsOf(list()), loc)), loc);
}

Arguments PrimfnValues::bufferArguments(SourceLoc loc) {
  scan.expect("Buffer(");
  const bool isNewPointer = !r.symbols.intern(scan.peekWord())->binding;
  SmallVector<Keyword> keywords{{"data", variable()}};
  if (isNewPointer) r.vars[toVar(keywords[0].value)].implied = true;
  scan.expect(",");
  keywords.push_back({"dtype", r.type(type(), loc)});
  for (const std::string_view key : {"shape", "strides"}) {
    scan.expect(",");
    keywords.push_back({key, list()});
  }
  const bool hasStrides = !keywords.back().value.items->empty();
  for (bool hasOffset = false; scan.accept(",");) {
    const std::string_view key = scan.word();
    scan.expect("=");
    const Value given = value();
    hasOffset = hasOffset || key == "elem_offset";
    // In TVMScript these two would bring strides or an offset that the buffer does not have.
    if ((key == "type" && !hasStrides) || (key == "offset_factor" && !hasOffset)) continue;
    keywords.push_back({key == "type" ? "buffer_type" : key, given});
  }
  scan.expect(")");
  return {"Buffer", loc, {}, r.scratch.copy(std::span<const Keyword>(keywords))};
}

Value PrimfnValues::defineView(AssignedName name, const Arguments& arguments) {
  BufferArguments given(r, {BuiltinKind::Buffer, arguments});
  Buffer buffer = given.describe(r, name, BufferArguments::Role::View);
  const Var* pointer = toVar(given.data);
  Symbol* pointerName = r.symbols.intern(pointer->name);
  if (r.vars.get(pointer).implied && r.vars.get(pointer).state == VarInfo::State::Free) {
    if (!given.scope) given.scope = r.string(pointer->scope.name, name.loc);
    buffer.data = given.newData(r, buffer);
    r.vars[buffer.data].state = VarInfo::State::Unbound;
    bufferOfPointer_[pointerName] = name.symbol;
  } else {
    buffer.data = declared.contains(pointerName) ? declared[pointerName] : pointer;
    // The flat view of a parameter keeps its offset, although the indices now include that.
    const Buffer* owner = r.vars.get(r.current(buffer.data)).owner;
    if (owner && buffer.elemOffset && equal(owner->elemOffset, buffer.elemOffset) && buffer.rank() == 1 &&
        buffer.strides.empty()) {
      buffer.shape = r.build.list({r.build.add(buffer.shape[0], std::exchange(buffer.elemOffset, nullptr))});
      buffer.offsetFactor = 1;
    }
  }
  return name.symbol->binding = Value::of(r.at(name.loc).buffer(buffer), name.loc, Kind::UnboundBuffer);
}

const Load* PrimfnValues::placeBehind(Value pointer, DType element, Value index, Value predicate) {
  const Var* data = toVar(pointer);
  if (!data->type.isHandle()) expected("a buffer or a pointer", pointer);
  // One flat view serves all the accesses in a scope.
  Symbol* view = r.symbols.intern(r.build.text(data->id, '*', element));
  if (!view->binding && r.vars.get(data).owner) {
    r.bind(view, Value::of(pointerPlace(r, pointer, element, index, {})->buffer, pointer.loc));
  } else if (!view->binding) {
    const Exprs anySize = r.at(pointer.loc).list({r.build.integer(INT32_MAX)});
    const Buffer* buffer = r.build.buffer({.name = data->name, .dtype = element, .data = data, .shape = anySize});
    r.emit(r.build.declare(buffer));
    r.bind(view, Value::of(buffer, pointer.loc));
  }
  return vectorPlace(r, Value::of(view->binding.buffer, pointer.loc), index, 0, predicate);
}

Value PrimfnValues::list() {
  const SourceLoc loc = scan.loc();
  scan.expect("[");
  ValueList items;
  each("]", [&] {
    items.push_back(value());
    if (scan.accept(":")) items.back() = r.list(ValueList{items.back(), value(), {}}, items.back().loc, Kind::Slice);
  });
  return r.list(items, loc);
}

Value PrimfnValues::dictionary() {
  const SourceLoc loc = scan.loc();
  scan.expect("{");
  ValueList items;
  each("}", [&] {
    const SourceLoc place = scan.loc();
    const Value key = r.string(scan.string(), place);
    scan.expect(":");
    const Value entry = value();
    if (!isMetadata(entry)) return items.append(ValueList{key, entry});
    r.diagnostics.warning(entry.loc, "dropping the attribute \"", toString(key),
                          "\", whose value the text does not hold");
  });
  return r.list(items, loc, Kind::Dict);
}

/// `(a + b)`, `(nullptr)` or `(float32*)p[i]`, from after the parenthesis.
Value PrimfnValues::parenthesized(SourceLoc loc) {
  if (scan.accept("nullptr)")) return {Kind::None, loc};
  if (PrimfnScanner ahead = scan; !ahead.take(ahead.peekWord().size()).empty() && ahead.at("*)")) {
    const DType loaded = type().dtype;
    scan.expect("*)");
    const Value pointer = variable();
    const Value index = list();
    const Load* load = placeBehind(pointer, loaded.element(), index, guard());
    if (load->type != loaded) fail(loc, "this index reaches ", load->type, ", not ", loaded);
    return Value::of(load, loc);
  }
  Value operands[2] = {value()};
  if (scan.accept(")")) return operands[0];
  const SourceLoc place = scan.loc();
  const auto* infix = std::ranges::find_if(kInfixes, [&](const Row<BinaryOp>& row) { return scan.accept(row.name); });
  if (infix == std::end(kInfixes)) scan.unexpected("an operator or ')'");
  operands[1] = value();
  scan.expect(")");
  agreeOnBFloat16(operands);
  return Value::of(makeBinary(r, infix->meaning, operands[0], operands[1], place), loc);
}

Value PrimfnValues::function(std::string_view callee, SourceLoc loc) {
  const std::optional<std::string_view> spelling = lookUp(kFunctions, callee);
  if (!spelling) fail(loc, "'", callee, "' cannot be read from the primfn text; print the function with .script()");
  scan.expect("(");
  ValueList operands;
  if (callee == "cast") {
    operands.push_back(r.type(type(), loc));
    scan.expect(",");
  }
  if (callee != "select") {
    each(")", [&] { operands.push_back(value()); });
  } else {
    for (operands.push_back(value()); operands.size() < 3; operands.push_back(value())) scan.expect(",");
    if (!leavesSelectOpen) scan.expect(")");
  }
  if (callee == "IterVar" && operands.size() == 4 && operands[1].is(Kind::List) && itemsOf(operands[1]).size() == 1) {
    const Value range = itemsOf(operands[1])[0];
    if (range.is(Kind::Slice)) operands[1] = call("Range", range.items->first(2), loc);
  }
  if (callee == "min" || callee == "max" || callee == "select") agreeOnBFloat16(operands);
  return call(*spelling, operands, loc);
}

/// `tir.name(a, b, dtype=t)`, from after the `@`. With no arguments the comma stays.
Value PrimfnValues::intrinsic(SourceLoc loc) {
  const std::string_view callee = scan.word();
  scan.expect("(");
  ValueList operands{{}, r.string(callee, loc)};
  scan.accept(",");
  each(")", [&] { scan.accept("dtype=") ? void(operands[0] = r.type(type(), loc)) : operands.push_back(value()); });
  if (!operands[0]) fail(loc, "this call lacks its dtype");
  const std::span<Value> arguments = std::span(operands).subspan(2);
  if (!callee.starts_with("tir.")) return callFunction(r, callee, {callee, loc, arguments});
  const Intrinsic op = intrinsicNamed(callee.substr(4));
  if (isMath(op) || op == Intrinsic::IfThenElse) agreeOnBFloat16(arguments, toDType(operands[0]));
  return call("call_intrin", operands, loc);
}

/// Of `Target(id=1f0, kind='cuda', attrs={'arch': "sm_75"}, host=Target(...))`, all but these two is of no use.
Value PrimfnValues::target(SourceLoc loc) {
  ValueList entries;
  for (int depth = 1; depth > 0;) {
    if (scan.atEnd() || scan.at("\n")) scan.unexpected("')'");
    const std::string_view key = scan.at("kind=") ? "kind" : scan.at("'arch':") ? "arch" : "";
    if (depth == 1 && !key.empty() && (scan.accept("kind=") || scan.accept("'arch':"))) {
      entries.append(ValueList{r.string(key, loc), r.string(scan.string(), loc)});
    } else {
      depth += scan.at("(") - scan.at(")");
      scan.take(1);
    }
  }
  return call("target", {r.list(entries, loc, Kind::Dict)}, loc);
}

/// `key][index]`. Of all that the printer left to the metadata, only a reduction's combiner bears on the result.
Value PrimfnValues::meta(SourceLoc loc) {
  const std::string_view key = scan.word();
  scan.expect("][");
  const int64_t index = toInteger(literal(scan.word(), loc), 0);
  scan.expect("]");
  if (key == "tir.CommReducer") {
    const SourceLoc json = r.environment.primfnMetadata;
    if (json.known() && !metadata_) metadata_ = PrimfnValues(r, json).dictionary();
    if (metadata_) return reducerInMetadata(r, metadata_, index);
    r.diagnostics.warning(loc, "the text lacks this combiner, so the reduction cannot be run or compiled; ",
                          "astext() prints it");
  }
  const Datum missing{.kind = DatumKind::Verbatim, .name = r.build.text("metadata[\"", key, "\"][", index, "]")};
  return Value::of(r.build.datum(missing), loc);
}

}  // namespace tirflat::script
