// The definitions of buffers.
//
// In the text, `Y = T.Buffer(...)` only describes an unbound buffer, which any number of later statements may realize
// or bind. In the IR a buffer has one definition, so each such statement defines a copy, and the name means that copy
// under it.

#include <algorithm>
#include <utility>

#include "script/read/buffer_arguments.h"
#include "script/syntax.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

using Role = BufferArguments::Role;
using State = VarInfo::State;

void forEachVar(const Buffer& buffer, FunctionRef<void(const Var*)> visit) {
  forEachExpr(buffer, [&](Expr part) {
    walk(part, [&](Expr e) {
      if (const Var* var = e->as<Var>()) visit(var);
    });
  });
}

/// The buffer exists from here on, so no later statement can give a value to the sizes that are still free.
const Buffer* settle(Reader& r, const Buffer* buffer) {
  if (r.freeVars.empty()) return buffer;
  forEachVar(*buffer, [&](const Var* var) {
    if (r.vars.get(var).state == State::Free) r.vars[var].state = State::Symbolic;
  });
  return buffer;
}

/// Makes a buffer that brings its own `data`.
const Buffer* makeOwner(Reader& r, const Buffer& description) {
  const Buffer* buffer = r.at(description.loc).buffer(description);
  r.vars[buffer->data].owner = buffer;
  return buffer;
}

/// `buffer` in the variables that its own stand for here.
Buffer withCurrentVars(Reader& r, const Buffer& buffer, SmallVector<Replacement> replacements = {}) {
  forEachVar(buffer, [&](const Var* var) {
    if (const Var* now = r.current(var); now != var) replacements.push_back({var, now});
  });
  Buffer copy = buffer;
  if (replacements.empty()) return copy;
  const auto renamed = [&](Exprs list) {
    ExprList result;
    for (const Expr e : list) result.push_back(substitute(r.build, e, replacements));
    return r.build.list(result);
  };
  copy.shape = renamed(buffer.shape);
  copy.strides = renamed(buffer.strides);
  if (buffer.elemOffset) copy.elemOffset = substitute(r.build, buffer.elemOffset, replacements);
  return copy;
}

/// From here on, the name of `unbound` means `buffer`.
void rename(Reader& r, const Buffer* unbound, const Buffer* buffer) {
  Symbol* symbol = r.symbols.intern(unbound->name);
  if (symbol->binding.isBuffer() && symbol->binding.buffer == unbound) r.bind(symbol, Value::of(buffer, unbound->loc));
}

bool lacksStorage(Reader& r, const Var* data) {
  const VarInfo& info = r.vars.get(data);
  if (info.state != State::Unbound) return info.awaitsValue();
  return !info.storage && !r.symbols.intern(data->name)->binding.is(Kind::Buffer);
}

/// A buffer's `data` is a variable, so any other pointer gets one.
const Var* toData(Reader& r, const BufferArguments& arguments, const Buffer& description) {
  const Expr pointer = assumeType(r, toExpr(r, arguments.data), kHandle);
  if (!pointer->type.isHandle()) fail(arguments.data.loc, "data= needs a pointer, not ", pointer->type);
  if (const Var* var = pointer->as<Var>()) return var;
  const Var* base = baseOf(pointer);
  const Scope scope = toScope(arguments.scope);
  Builder& build = r.at(arguments.data.loc);
  const Var* data = build.pointer(build.text(description.name, "_data"), description.dtype, base ? base->scope : scope);
  r.emit(build.let(data, pointer));
  return data;
}

const Buffer* declare(Reader& r, const Buffer& description, bool implicit, SourceLoc loc) {
  const Buffer* buffer = settle(r, r.at(description.loc).buffer(description));
  r.emit(r.at(loc).stmt(Declare{{}, buffer, implicit}));
  return buffer;
}

Value unboundOrView(Reader& r, const BufferArguments& arguments, AssignedName assigned, bool implicit) {
  Buffer description = arguments.describe(r, assigned, Role::View);
  description.data = arguments.data ? toData(r, arguments, description) : arguments.newData(r, description);
  if (!arguments.data) {
    r.vars[description.data].state = State::Unbound;
  } else if (!implicit || !lacksStorage(r, description.data)) {
    return Value::of(declare(r, description, implicit, assigned.loc), assigned.loc);
  }
  return Value::of(r.at(assigned.loc).buffer(description), assigned.loc, Kind::UnboundBuffer);
}

const Buffer* storageOf(Reader& r, const BufferArguments& arguments, AssignedName assigned) {
  Buffer description = arguments.describe(r, assigned, Role::Storage);
  description.data = arguments.data ? r.defineCopy(toVar(arguments.data), kHandle) : arguments.newData(r, description);
  if (!description.data->type.isHandle()) expected("a pointer", arguments.data);
  if (arguments.data) r.vars[toVar(arguments.data)].storage = description.data;
  return settle(r, makeOwner(r, description));
}

const Buffer* allocate(Reader& r, const Buffer* buffer, Value annotations) {
  Allocate statement;
  statement.buffer = buffer;
  statement.annotations = toAnnotations(r, annotations);
  r.emit(r.at(buffer->loc).stmt(statement));
  return buffer;
}

/// The block owns the buffer, unless its size is computed in the block's body.
const Buffer* allocateInBlock(Reader& r, const Buffer* buffer, Value annotations) {
  bool movable = !annotations;
  forEachExpr(*buffer, [&](Expr e) { movable = movable && precedesBody(r, e); });
  if (!movable) return allocate(r, buffer, annotations);
  r.blocks.back().buffers.push_back(buffer);
  return buffer;
}

/// `T.allocate` and `T.allocate_const` name only the pointer.
const Var* allocatePointer(Reader& r, const StatementCall& call, AssignedName assigned) {
  Allocate statement;
  statement.asPointer = true;
  const auto make = [&](Value extents, Value dtype, Value scope) {
    ExprList shape;
    for (const Value& extent : itemsOf(extents)) shape.push_back(toIndex(r, extent));
    statement.buffer =
        settle(r, r.at(assigned.loc).buffer(assigned.symbol->text, toDType(dtype), shape, toScope(scope)));
    r.vars[statement.buffer->data].owner = statement.buffer;
  };
  if (call.kind == BuiltinKind::Allocate) {
    const auto [extents, dtype, scope, condition, annotations] =
        call.arguments.match({"extents", "dtype", "scope", "condition", "annotations"}, 2);
    make(extents, dtype, scope);
    statement.condition = toOptionalCondition(r, condition);
    statement.annotations = toAnnotations(r, annotations);
  } else {
    const auto [data, dtype, extents, annotations] =
        call.arguments.match({"data", "dtype", "extents", "annotations"}, 3);
    make(extents, dtype, {});
    ExprList contents;
    for (const Value& item : itemsOf(data)) contents.push_back(toExpr(r, item, statement.buffer->dtype));
    const Expr size = spanOf(r.build, *statement.buffer);
    if (!isLiteral(size, static_cast<int64_t>(contents.size()))) {
      fail(data.loc, "'", assigned.symbol->text, "' has ", describe(size), " elements, but ", contents.size(),
           " values are given",
           contents.size() > 200 ? "; TVM cuts off long constant data, so pass it as a parameter" : "");
    }
    statement.contents = r.build.list(contents);
    statement.annotations = toAnnotations(r, annotations);
  }
  r.emit(r.at(assigned.loc).stmt(statement));
  return statement.buffer->data;
}

const Buffer* scalar(Reader& r, const StatementCall& call, AssignedName assigned) {
  const auto [dtype, data, scope, offset, byteOffset] =
      call.arguments.match({"dtype", "data", "scope", "elem_offset", "byte_offset"}, 0);
  const Value shape = Value::ofInteger(1, assigned.loc);
  BufferArguments arguments(r, {BuiltinKind::DeclBuffer, {call.arguments.callee, call.arguments.loc, {&shape, 1}}});
  arguments.dtype = dtype;
  arguments.scope = call.kind == BuiltinKind::AllocScalar && !scope ? data : scope;
  if (call.kind == BuiltinKind::LocalScalar) arguments.scope = r.string("local", assigned.loc);
  if (call.kind == BuiltinKind::SharedScalar) arguments.scope = r.string("shared", assigned.loc);
  if (call.kind != BuiltinKind::DeclScalar || !data) return allocate(r, storageOf(r, arguments, assigned), {});
  arguments.data = data;
  arguments.elemOffset = offset;
  arguments.byteOffset = byteOffset;
  return unboundOrView(r, arguments, assigned, false).buffer;
}

/// Defines a copy of `unbound`, and of each free variable that is a whole size, stride or offset of it.
const Bind* makeBind(Reader& r, const Buffer& unbound, Region source, SourceLoc loc) {
  Builder& build = r.at(loc);
  SmallVector<Replacement> copies;
  VarList defines;
  forEachExpr(unbound, [&](Expr e) {
    const Var* var = e->as<Var>();
    if (!var || !r.vars.get(var).awaitsValue()) return;
    for (const Range& range : source.ranges) {
      if (mentions(range.begin, var) || (range.end && mentions(range.end, var))) return;
    }
    for (const Replacement& copy : copies) {
      if (copy.var == var) return;
    }
    const Var* now = r.current(var);
    if (now != var && !r.vars.get(now).boundByView) return;
    defines.push_back(r.defineCopy(now, var->type));
    r.vars[defines.back()].boundByView = true;
    copies.push_back({var, defines.back()});
  });
  Buffer view = withCurrentVars(r, unbound, copies);
  view.data = r.defineCopy(unbound.data, kHandle);
  const Buffer* bound = settle(r, makeOwner(r, view));
  return r.at(loc).stmt(Bind{{}, bound, source, build.list(defines)});
}

const Buffer* matchRegion(Reader& r, BufferArguments arguments, AssignedName assigned) {
  const Region source = toRegion(r, arguments.source);
  if (!arguments.shape) {
    ValueList shape;
    for (const Range& range : source.ranges) shape.push_back(Value::of(extentOf(r.build, range), assigned.loc));
    arguments.shape = r.list(shape, assigned.loc);
    if (!arguments.dtype) arguments.dtype = r.type({source.buffer->dtype}, assigned.loc);
  }
  Buffer unbound = arguments.describe(r, assigned, Role::View);
  unbound.data = arguments.data ? toVar(arguments.data) : arguments.newData(r, unbound);
  const Bind* bind = makeBind(r, unbound, source, assigned.loc);
  // After other statements, which it may depend on, it stays where it is.
  r.blocks.back().node&& r.atBlockHead() ? r.blocks.back().matches.push_back(bind) : r.emit(bind);
  return bind->view;
}

Param& handleParameter(Reader& r, Value handle) {
  const size_t place = r.vars.get(handle.as<Var>()).parameter;
  if (place == 0 || !handle.expr->type.isHandle())
    fail(handle.loc, "T.match_buffer needs a T.handle parameter, or a region");
  Param& param = r.params[place - 1];
  if (param.buffer) fail(handle.loc, "'", param.var->name, "' is matched already, by '", param.buffer->name, "'");
  return param;
}

}  // namespace

void defineParameterBuffer(Reader& r, const StatementCall& call, AssignedName assigned, Param& param) {
  const BufferArguments arguments(r, call);
  Buffer description = arguments.describe(r, assigned, Role::Parameter);
  if (arguments.data && !r.vars.get(toVar(arguments.data)).awaitsValue()) {
    fail(arguments.data.loc, "a parameter has memory of its own; to alias this, use T.decl_buffer(..., data=...)");
  }
  description.data = arguments.data ? r.defineCopy(toVar(arguments.data), kHandle) : arguments.newData(r, description);
  param.buffer = settle(r, makeOwner(r, description));
  r.bind(assigned.symbol, Value::of(param.buffer, assigned.loc));
}

void defineBuffer(Reader& r, const StatementCall& call, AssignedName assigned) {
  const auto define = [&](const Buffer* buffer, Kind kind = Kind::Buffer) {
    r.bind(assigned.symbol, Value::of(buffer, assigned.loc, kind));
  };
  switch (call.kind) {
    case BuiltinKind::Allocate:
    case BuiltinKind::AllocateConst: return r.bind(assigned, allocatePointer(r, call, assigned));
    case BuiltinKind::View: return define(declare(r, describeView(r, call, assigned), false, assigned.loc));
    case BuiltinKind::AllocScalar:
    case BuiltinKind::LocalScalar:
    case BuiltinKind::SharedScalar:
    case BuiltinKind::DeclScalar: return define(scalar(r, call, assigned), Kind::Scalar);
    default: break;
  }
  const BufferArguments arguments(r, call);
  if (call.kind == BuiltinKind::MatchBuffer) {
    if (!arguments.source.as<Var>()) return define(matchRegion(r, arguments, assigned));
    return defineParameterBuffer(r, call, assigned, handleParameter(r, arguments.source));
  }
  if (call.kind == BuiltinKind::Buffer || (call.kind == BuiltinKind::DeclBuffer && arguments.data)) {
    return r.bind(assigned.symbol, unboundOrView(r, arguments, assigned, call.kind == BuiltinKind::Buffer));
  }
  const bool inBlock = call.kind == BuiltinKind::BlockAllocBuffer ||
                       (call.kind == BuiltinKind::AllocBuffer && r.module.dialect == Dialect::Classic);
  // TileLang lists an allocation once for each of its views.
  const Buffer* owner = inBlock && arguments.data.as<Var>() ? r.vars.get(arguments.data.as<Var>()).owner : nullptr;
  if (owner && std::ranges::count(r.blocks.back().buffers, owner) > 0)
    return r.bind(assigned.symbol, unboundOrView(r, arguments, assigned, false));
  define((inBlock ? allocateInBlock : allocate)(r, storageOf(r, arguments, assigned), arguments.annotations));
}

const Buffer* defineLocal(Reader& r, AssignedName assigned, DType dtype, Exprs shape) {
  Builder& build = r.at(assigned.loc);
  const Exprs sizes = shape.empty() ? build.list({build.integer(1)}) : shape;
  const Buffer* buffer = settle(r, build.buffer(assigned.symbol->text, dtype, sizes, Scope::named("local")));
  r.vars[buffer->data].owner = buffer;
  r.bind(assigned.symbol,
         Value::of(allocate(r, buffer, {}), assigned.loc, shape.empty() ? Kind::Scalar : Kind::Buffer));
  return buffer;
}

void realizeBuffer(Reader& r, const Arguments& arguments) {
  const auto [place, scope, condition] = arguments.match({"buffer_slice", "storage_scope", "condition"}, 1);
  const Subscript subscript = toSubscript(r, place);
  Realize realize;
  realize.region = subscript.region;
  realize.scope = scope ? toString(scope) : "";
  realize.condition = toOptionalCondition(r, condition);
  realize.allocates = !subscript.hasStorage;
  if (realize.allocates) {
    const Buffer* unbound = subscript.region.buffer;
    r.applyHints(unbound, realize);
    const Var* offset = unbound->elemOffset ? unbound->elemOffset->as<Var>() : nullptr;
    const bool impliedOffset = offset && r.vars.get(offset).implied;
    // The first realize takes the unbound buffer itself, since an attribute may have named it already.
    const bool taken = std::exchange(r.vars[unbound->data].realized, true);
    Buffer copy = withCurrentVars(r, *unbound);
    if (taken || impliedOffset || r.vars.get(unbound->data).state != State::Unbound ||
        copy.shape.data() != unbound->shape.data()) {
      if (impliedOffset) copy.elemOffset = nullptr;
      copy.data = r.defineCopy(unbound->data, kHandle);
      realize.region.buffer = r.build.buffer(copy);
    }
    r.vars[realize.region.buffer->data].owner = settle(r, realize.region.buffer);
    rename(r, unbound, realize.region.buffer);
  }
  r.emit(r.at(arguments.loc).stmt(realize));
}

void bindBuffer(Reader& r, Value buffers, Value bounds, SourceLoc loc) {
  const Values pair = itemsOf(buffers);
  if (pair.size() != 2 || !pair[0].isBuffer() || !pair[1].isBuffer()) expected("[view, buffer]", buffers);
  const Buffer* source = toRegion(r, pair[1]).buffer;
  const Call* tuple = bounds.is(Kind::Expr) ? asCall(bounds.expr, Intrinsic::Tuple) : nullptr;
  if (!tuple || tuple->args.size() != 2 * source->rank()) {
    fail(bounds.loc, "buffer_bind_scope needs a T.tvm_tuple of ", 2 * source->rank(),
         " values: a start and an extent for each dimension of '", source->name, "'");
  }
  SmallVector<Range> ranges;
  const auto index = [&](size_t i) { return toIndex(r, Value::of(tuple->args[i], tuple->args[i]->loc)); };
  for (size_t d = 0; d < source->rank(); ++d) {
    const Expr begin = index(2 * d);
    ranges.push_back(rangeOf(r.build, begin, index(2 * d + 1)));
  }
  // A view that is bound already is bound again from its unbound buffer, so that it takes new strides and a new offset.
  const Buffer* view = pair[0].buffer;
  const Buffer* unbound = r.vars.get(view->data).unbound ? r.vars.get(view->data).unbound : view;
  const Bind* bind = makeBind(r, *unbound, {source, r.build.list(ranges)}, loc);
  r.vars[bind->view->data].unbound = unbound;
  r.vars[unbound->data].realized = true;
  rename(r, view, bind->view);
  r.emit(bind);
}

void leaveMemoryToCaller(Reader& r, Value element) {
  if (!element.is(Kind::Subscript) || element.subscript->hasStorage) return;
  const Var* data = element.subscript->region.buffer->data;
  VarInfo& info = r.vars[data];
  if (info.state != State::Unbound || info.realized) return;
  info.state = State::Free;
  r.freeVars.push_back(data);
  r.diagnostics.warning(element.loc, "nothing gives '", data->name, "' memory, so the caller must pass its pointer");
}

void placeUnbound(Reader& r, const Var* unboundData, const Var* data, SourceLoc loc) {
  const Value unbound = r.symbols.intern(unboundData->name)->binding;
  if (!unbound.is(Kind::UnboundBuffer)) return;
  Buffer description = withCurrentVars(r, *unbound.buffer);
  description.data = data;
  rename(r, unbound.buffer, declare(r, description, true, loc));
}

const Buffer* useUnbound(Reader& r, const Buffer* unbound, SourceLoc loc) {
  // An earlier use in the same statement may have declared it.
  const Value meaning = r.symbols.intern(unbound->name)->binding;
  if (meaning.is(Kind::Buffer) && meaning.buffer->loc == unbound->loc) return meaning.buffer;
  if (r.vars.get(unbound->data).state == State::Unbound && lacksStorage(r, unbound->data)) {
    if (r.inRegions) return unbound;
    Diagnostic error{Severity::Error, loc, concat("'", unbound->name, "' has no memory here")};
    throw InputError(error.note(unbound->loc,
                                "T.Buffer only describes a buffer; give it data=, use it under its T.realize",
                                " or bind scope, or allocate it with T.decl_buffer"));
  }
  Buffer description = withCurrentVars(r, *unbound);
  description.data = r.current(unbound->data);
  const Buffer* buffer = declare(r, description, true, loc);
  rename(r, unbound, buffer);
  return buffer;
}

}  // namespace tirflat::script
