// What assignments, and the calls that are statements, do.

#include "script/read/reader.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

void emitLet(Reader& r, const Var* var, Value value, SourceLoc loc) {
  Expr e = toExpr(r, value, var->type);
  // TVM needs a pointer cast to the variable's type. Here the variable says that by itself.
  const Call* cast = asCall(e, Intrinsic::Reinterpret);
  if (cast && cast->type.isHandle() && cast->args[0]->type.isHandle()) e = cast->args[0];
  r.emit(r.at(loc).let(var, e));
}

/// Without a `type`, the variable takes that of the value.
void defineLet(Reader& r, AssignedName assigned, const TypeSpec* type, Value value) {
  TypeSpec inferred;
  if (!type) {
    const Expr e = toExpr(r, value);
    if (e->type.isVoid())
      fail(value.loc, "the type of this is not known; write '", assigned.symbol->text, ": T.int32 = ...'");
    inferred.dtype = e->type;
    if (e->type.isHandle()) inferred.pointee = pointeeOf(e);
    if (const Var* base = e->type.isHandle() ? baseOf(e) : nullptr) inferred.scope = base->scope;
    value = Value::of(e, value.loc);
  }
  const Var* var = r.makeVar(assigned.symbol->text, type ? *type : inferred, assigned.loc);
  emitLet(r, var, value, assigned.loc);
  r.bind(assigned, var);
}

void defineScalar(Reader& r, AssignedName assigned, DType type, Value value) {
  if (value && isNeverReassigned(r, assigned)) {
    const TypeSpec spec{type};
    return defineLet(r, assigned, &spec, value);
  }
  // The value comes first, since it may use what the name meant before.
  if (value) value = Value::of(toExpr(r, value, type), value.loc);
  const Buffer* buffer = defineLocal(r, assigned, type);
  if (value) emitStore(r, *toLoad(r, Value::of(buffer, assigned.loc, Kind::Scalar)), value, assigned.loc);
}

/// Makes the name stand for the value itself, with no statement.
void defineAlias(Reader& r, AssignedName assigned, Value value) {
  checkShareable(value);
  value.loc = assigned.loc;
  r.bind(assigned.symbol, value);
}

void declareVariable(Reader& r, AssignedName assigned, const TypeSpec& type) {
  // A size that the signature introduced is declared again in the body.
  const Var* earlier = assigned.symbol->binding.as<Var>();
  if (earlier && r.vars.get(earlier).implied && earlier->type == type.dtype) return;
  r.bind(assigned, r.declareFree(assigned.symbol->text, type, assigned.loc));
}

void assignComputed(Reader& r, AssignedName assigned, Value value) {
  Value old = assigned.symbol->binding;
  old.loc = assigned.loc;
  if (old.is(Kind::Scalar) || (old.is(Kind::Buffer) && r.hasMutableScalars() && isOneElement(*old.buffer))) {
    return emitStore(r, *toLoad(r, old), value, assigned.loc);
  }
  const Expr e = toExpr(r, value);
  value = Value::of(e, value.loc);
  const Var* hidden = old.as<Var>();
  if (hidden && assigned.symbol->bindingDepth < r.depth() && mentions(e, hidden)) {
    r.diagnostics.warning(assigned.loc, "this defines a new '", hidden->name, "' and leaves the outer one unchanged; ",
                          "to update a value, keep it in a buffer",
                          r.hasMutableScalars() ? "" : ", or pass --input-dialect tirx for mutable scalars");
  }
  const bool isScalar = r.hasMutableScalars() && !e->type.isHandle() && !e->type.isVoid();
  isScalar ? defineScalar(r, assigned, e->type, value) : defineLet(r, assigned, nullptr, value);
  // People name sizes so, even those of the parameters, which the body cannot define.
  constexpr int kShortDepth = 8;
  const Var* var = assigned.symbol->binding.as<Var>();
  if (!var || !e->type.isIndex() || e->effect != Effect::Pure || e->depth > kShortDepth || r.depth() > 1) return;
  if (const Expr whole = withShortValues(r, e); whole->depth <= kShortDepth) r.vars[var].shortValue = whole;
}

void assignOne(Reader& r, AssignedName assigned, Value value) {
  if (value.is(Kind::StatementCall)) return execute(r, *value.call, {&assigned, 1});
  if (value.is(Kind::Type) && value.type->declares) return declareVariable(r, assigned, *value.type);
  const bool computed = value.isNumber() || value.is(Kind::Expr) || value.is(Kind::Scalar) || value.is(Kind::Subscript);
  computed ? assignComputed(r, assigned, value) : defineAlias(r, assigned, value);
}

TypeSpec toType(Value annotation) {
  if (annotation.is(Kind::Type)) return *annotation.type;
  if (!annotation.is(Kind::Builtin) && !annotation.is(Kind::String)) expected("a type such as T.int32", annotation);
  return {toDType(annotation)};
}

/// Gives a value to a variable that was declared before.
void defineDeclared(Reader& r, Value declared, Value value, SourceLoc loc) {
  const Var* var = toVar(declared);
  if (r.vars.get(var).state == VarInfo::State::Symbolic) {
    fail(declared.loc, "'", var->name, "' is part of a buffer that is defined before this gives it a value");
  }
  value = Value::of(toExpr(r, value, var->type), value.loc);
  const Var* copy = r.defineCopy(var, var->type);
  emitLet(r, copy, value, loc);
  if (r.vars.get(var).state == VarInfo::State::Unbound) placeUnbound(r, var, copy, loc);
}

void executeLet(Reader& r, const StatementCall& call, AssignedNames names) {
  const SourceLoc loc = call.arguments.loc;
  if (call.kind == BuiltinKind::Let) {
    const auto [var, value] = call.arguments.match({"v", "value"}, 2);
    return defineDeclared(r, var, value, loc);
  }
  const auto [value, annotation, var] = call.arguments.match({"value", "type_annotation", "var"}, 1);
  if (var && !var.is(Kind::Type)) return defineDeclared(r, var, value, loc);
  const TypeSpec type = var || annotation ? toType(var ? var : annotation) : TypeSpec{};
  defineLet(r, names.empty() ? AssignedName{r.symbols.intern("v"), loc} : names[0], var || annotation ? &type : nullptr,
            value);
}

void openAttr(Reader& r, const Datum* node, std::string_view key, Expr value, SourceLoc loc) {
  Attr* attr = r.openStatement<Attr>(loc);
  attr->node = node;
  attr->key = key;
  r.sawAsyncScope |= key == keys::kAsyncCommit || key == keys::kAsyncWaitCount;
  attr->value = value;
}

DimAlign toAlignment(const Buffer& buffer, Value value, SourceLoc loc) {
  const Call* tuple = value.is(Kind::Expr) ? asCall(value.expr, Intrinsic::Tuple) : nullptr;
  if (!tuple || tuple->args.size() != 3) fail(value.loc, "buffer_dim_align needs T.tvm_tuple(axis, factor, offset)");
  const auto number = [&](size_t i) { return toInteger(Value::of(tuple->args[i], tuple->args[i]->loc)); };
  if (number(0) < 0 || number(0) >= static_cast<int64_t>(buffer.rank())) {
    fail(tuple->args[0]->loc, "'", buffer.name, "' has no axis ", number(0), "; its rank is ", buffer.rank());
  }
  if (number(1) < 1) fail(tuple->args[1]->loc, "the factor of buffer_dim_align must be positive, not ", number(1));
  return {static_cast<int>(number(0)), number(1), number(2), loc};
}

/// `T.attr(T.iter_var(tx, ..., "threadIdx.x"), "thread_extent", 32)`
void launchByAttribute(Reader& r, Value node, Value extent, SourceLoc loc) {
  if (!node.is(Kind::Datum)) return launchThread(r, node, extent, {}, loc);
  const std::span<const Datum* const> items = node.datum->items;
  if (node.datum->name != "T.iter_var" || items.size() != 4 || !items[0]->expr || !items[3]->string()) {
    expected("T.iter_var(variable, range, kind, tag)", node);
  }
  launchThread(r, Value::of(items[0]->expr, node.loc), extent, {}, loc, items[3]->expr);
}

void executeAttr(Reader& r, const Arguments& arguments) {
  const SourceLoc loc = arguments.loc;
  if (arguments.positional.size() == 1 && arguments.positional[0].is(Kind::Dict)) {
    const Values items = *arguments.positional[0].items;
    for (size_t i = 0; i < items.size(); i += 2) {
      openAttr(r, r.build.datum(r.build.integer(0)), toString(items[i]), toOperand(r, items[i + 1]), loc);
    }
    return;
  }
  const auto [node, name, value] = arguments.match({"node", "attr_key", "value"}, 3);
  const std::string_view key = toString(name);
  if (key == keys::kBindScope) return bindBuffer(r, node, value, loc);
  if (key == "thread_extent" || key == "virtual_thread") return launchByAttribute(r, node, value, loc);
  if (key == keys::kDimAlign || key == keys::kRealizeScope) {
    if (!node.isBuffer()) expected(concat("a buffer for ", key), node);
    if (key == keys::kRealizeScope) return r.addHint({node.buffer, toString(value), {.loc = loc}});
    return r.addHint({node.buffer, std::nullopt, toAlignment(*node.buffer, value, loc)});
  }
  const Datum* datum = toDatum(r, node);
  openAttr(r, datum, key, toOperand(r, value), loc);
}

void executeHint(Reader& r, const Arguments& arguments) {
  SmallVector<Keyword> entries;
  if (!arguments.positional.empty()) entries.push_back({"message", arguments.positional[0]});
  entries.append(arguments.keywords);
  const Datum node{.kind = DatumKind::Dict, .entries = toAnnotations(r, entries)};
  openAttr(r, r.build.datum(node), "tirx_hint", r.build.integer(1), arguments.loc);
}

void executePrefetch(Reader& r, const Arguments& arguments) {
  const auto [buffer, bounds] = arguments.match({"buffer", "bounds"}, 2);
  Prefetch prefetch;
  prefetch.region = toRegion(r, buffer);
  SmallVector<Range> ranges;
  for (const Value& bound : itemsOf(bounds)) ranges.push_back(toDomain(r, bound));
  if (!ranges.empty() && ranges.size() != prefetch.region.ranges.size()) {
    fail(bounds.loc, "T.prefetch needs a range for each of the ", prefetch.region.ranges.size(), " dimensions");
  }
  if (!ranges.empty()) prefetch.region.ranges = r.build.list(ranges);
  r.emit(r.at(arguments.loc).stmt(prefetch));
}

void executeStore(Reader& r, const StatementCall& call) {
  const Arguments& arguments = call.arguments;
  const auto store = [&](Value value, const auto& placeFor) {
    if (!value.isNumber()) value = Value::of(toExpr(r, value), value.loc);
    emitStore(r, *placeFor(value.isNumber() ? kVoid : value.expr->type), value, arguments.loc);
  };
  if (call.kind == BuiltinKind::Store) {
    const auto values = arguments.match({"var", "index", "value", "predicate"}, 3);
    store(values[2], [&](DType type) { return pointerPlace(r, values[0], type.element(), values[1], values[3]); });
  } else if (call.kind == BuiltinKind::MaskedStore) {
    const Values values = arguments.positional;
    if (values.size() < 4) fail(arguments.loc, "T.masked_store needs a buffer, a value, indices and a mask");
    const Value indices = r.list(values.subspan(2, values.size() - 3), arguments.loc);
    store(values[1], [&](DType) { return vectorPlace(r, values[0], indices, 0, values.back()); });
  } else if (call.self) {
    const auto values = arguments.match({"begin", "value", "predicate"}, 2);
    store(values[1], [&](DType type) {
      return vectorPlace(r, call.self, values[0], type.isScalar() ? 0 : type.lanes, values[2]);
    });
  } else {
    const auto values = arguments.match({"buffer", "value", "indices", "predicate"}, 3);
    store(values[1], [&](DType) { return vectorPlace(r, values[0], values[2], 0, values[3]); });
  }
}

/// The statement calls that define no name.
void executePlain(Reader& r, const StatementCall& call) {
  const Arguments& arguments = call.arguments;
  const SourceLoc loc = arguments.loc;
  switch (call.kind) {
    case BuiltinKind::Attr: return executeAttr(r, arguments);
    case BuiltinKind::Realize: return realizeBuffer(r, arguments);
    case BuiltinKind::Hint: return executeHint(r, arguments);
    case BuiltinKind::DeviceEntry:
      return openAttr(r, r.build.datum(r.build.integer(0)), "tirx.device_entry", r.build.boolean(true), loc);
    case BuiltinKind::Prefetch: return executePrefetch(r, arguments);
    case BuiltinKind::Store:
    case BuiltinKind::MaskedStore:
    case BuiltinKind::BufferStore: return executeStore(r, call);
    case BuiltinKind::Return: return emitJump(r, JumpKind::Return, arguments.match({"val", "dtype"}, 0)[0], loc);
    case BuiltinKind::Break: return emitJump(r, JumpKind::Break, {}, loc);
    case BuiltinKind::Continue: return emitJump(r, JumpKind::Continue, {}, loc);
    case BuiltinKind::Ignored: return;
    case BuiltinKind::Assert: {
      const auto [condition, message] = arguments.match({"condition", "message"}, 1);
      return emitAssert(r, condition, message, loc);
    }
    case BuiltinKind::Evaluate: {
      const Value value = arguments.match({"value"}, 1)[0];
      if (value.is(Kind::StatementCall)) return execute(r, *value.call, {});
      const Expr e = toExpr(r, value);
      return r.emit(r.at(loc).evaluate(e));
    }
    case BuiltinKind::FuncAttr:
      for (const Annotation& entry : toAnnotations(r, arguments.match({"attrs"}, 1)[0])) r.attributes.push_back(entry);
      return;
    default: fail(loc, "'", arguments.callee, "' belongs in a 'for' statement");
  }
}

}  // namespace

void expectNames(const StatementCall& call, AssignedNames names, size_t count) {
  if (names.size() == count) return;
  if (count == 0) fail(names[0].loc, "'", call.arguments.callee, "' gives nothing to name");
  fail(call.arguments.loc, "'", call.arguments.callee, "' defines ", count, count == 1 ? " name" : " names",
       " here, but ", names.size(), names.size() == 1 ? " is" : " are", " given");
}

bool wrapsDefinition(const Reader& r, const StatementCall& call) {
  const Values values = call.arguments.positional;
  return r.module.dialect != Dialect::Classic && call.kind == BuiltinKind::Attr && values.size() == 3 &&
         values[1].is(Kind::String) && toString(values[1]).starts_with("fragment_");
}

void execute(Reader& r, const StatementCall& call, AssignedNames names) {
  const Arguments& arguments = call.arguments;
  if (call.kind >= BuiltinKind::Block) return executeInBlock(r, call, names);
  if (call.kind <= BuiltinKind::View && call.kind != BuiltinKind::Realize) {
    if (names.empty()) return defineBuffer(r, call, {r.symbols.intern("buffer"), arguments.loc});
    expectNames(call, names, 1);
    return defineBuffer(r, call, names[0]);
  }
  switch (call.kind) {
    case BuiltinKind::Let:
    case BuiltinKind::LetStmt: return executeLet(r, call, names);
    case BuiltinKind::BlockIds:
    case BuiltinKind::ThreadIds:
    case BuiltinKind::ClusterIds: return defineScopeIds(r, call, names);
    case BuiltinKind::LaunchThread: {
      const auto [thread, extent] = arguments.match({"thread", "extent"}, 2);
      if (!names.empty()) expectNames(call, names, 1);
      return launchThread(r, thread, extent, names, arguments.loc);
    }
    case BuiltinKind::EnvThread: {
      const auto [tag, dtype] = arguments.match({"thread_tag", "dtype"}, 1);
      expectNames(call, names, 1);
      const Var* var = r.declareFree(names[0].symbol->text, {dtype ? toDType(dtype) : kInt32}, names[0].loc);
      r.vars[var].threadTag = r.build.string(toString(tag));
      return r.bind(names[0], var);
    }
    case BuiltinKind::MetaVar: {
      const Value value = arguments.match({"value"}, 1)[0];
      const Values values = names.size() == 1 ? Values(&value, 1) : itemsOf(value);
      expectNames(call, names, values.size());
      for (size_t i = 0; i < names.size(); ++i) defineAlias(r, names[i], values[i]);
      return;
    }
    default: expectNames(call, names, 0); return executePlain(r, call);
  }
}

void assign(Reader& r, AssignedNames names, Value value) {
  if (value.is(Kind::StatementCall)) return execute(r, *value.call, names);
  const bool declares = value.is(Kind::List) && value.items->size() == 1 && (*value.items)[0].is(Kind::Type);
  if (names.size() == 1 && !declares) return assignOne(r, names[0], value);
  if (!value.is(Kind::List)) expected(concat(names.size(), " values"), value);
  if (value.items->size() != names.size()) {
    fail(value.loc, "there are ", names.size(), " names but ", value.items->size(), " values");
  }
  // As in Python, every value is read before any scalar changes.
  ValueList values(*value.items);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].is(Kind::Scalar)) values[i] = Value::of(toExpr(r, values[i]), values[i].loc);
    if (!r.hasMutableScalars() || !values[i].is(Kind::Expr) || values[i].expr->effect == Effect::Pure) continue;
    const Var* held = r.makeVar(r.build.text(names[i].symbol->text, "_value"), {values[i].expr->type}, names[i].loc);
    emitLet(r, held, values[i], names[i].loc);
    values[i].expr = held;
  }
  for (size_t i = 0; i < names.size(); ++i) assignOne(r, names[i], values[i]);
}

void assignAnnotated(Reader& r, AssignedName assigned, Value annotation, Value value) {
  if (value.is(Kind::StatementCall) || value.is(Kind::Type)) return assignOne(r, assigned, value);
  const bool isBareLet = annotation.is(Kind::Builtin) && annotation.symbol->builtin().kind == BuiltinKind::Let;
  const TypeSpec type = isBareLet ? TypeSpec{.isLet = true} : toType(annotation);
  if (!type.shape.empty()) {
    if (value) fail(value.loc, "a local array cannot be given a value where it is defined");
    defineLocal(r, assigned, type.dtype, type.shape);
  } else if (!type.isLet && !type.dtype.isHandle() && (r.hasMutableScalars() || !value)) {
    defineScalar(r, assigned, type.dtype, value);
  } else if (!value) {
    fail(assigned.loc, "'", assigned.symbol->text, "' needs a value");
  } else {
    defineLet(r, assigned, isBareLet ? nullptr : &type, value);
  }
}

void evaluate(Reader& r, Value value) {
  if (value.is(Kind::StatementCall)) return execute(r, *value.call, {});
  if (value.is(Kind::String) || value.is(Kind::None)) return;
  const Expr e = toExpr(r, value);
  r.emit(r.at(value.loc).evaluate(e));
}

void emitAssert(Reader& r, Value condition, Value message, SourceLoc loc) {
  Assert assertion;
  assertion.condition = toCondition(r, condition);
  if (message.is(Kind::List) && message.items->size() == 2) {
    assertion.errorKind = toString((*message.items)[0]);
    message = (*message.items)[1];
  }
  SmallVector<std::string_view> parts;
  if (message) {
    for (const Value& part : itemsOf(message)) parts.push_back(isMetadata(part) ? " ... " : toString(part));
  }
  assertion.message = r.build.list(parts);
  r.emit(r.at(loc).stmt(assertion));
}

void emitJump(Reader& r, JumpKind kind, Value value, SourceLoc loc) {
  const DType type = r.function.returnType;
  const Expr returned = !value ? nullptr : type.isVoid() ? toExpr(r, value) : toExpr(r, value, type);
  r.emit(r.at(loc).stmt(Jump{{}, kind, returned}));
}

}  // namespace tirflat::script
