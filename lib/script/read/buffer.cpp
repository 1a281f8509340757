// The definitions of buffers.
//
// In the text, `Y = T.Buffer(...)` only sketches a buffer, which any number of later statements may realize or bind.
// In the IR a buffer has one definition, so each such statement defines a copy, and the name means that copy under it.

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

/// From here on, the name of `sketch` means `buffer`.
void rename(Reader& r, const Buffer* sketch, const Buffer* buffer) {
  Symbol* symbol = r.symbols.intern(sketch->name);
  if (symbol->binding.isBuffer() && symbol->binding.buffer == sketch) r.bind(symbol, Value::of(buffer, sketch->loc));
}

bool lacksStorage(Reader& r, const Var* data) {
  const VarInfo& info = r.vars.get(data);
  if (info.state != State::Sketched) return info.awaitsValue();
  return !r.symbols.intern(data->name)->binding.is(Kind::Buffer);
}

/// A buffer's `data` is a variable, so any other pointer gets one.
const Var* toData(Reader& r, const BufferArguments& arguments, const Buffer& description) {
  const Expr pointer = assumeType(r, toExpr(r, arguments.data), kHandle);
  if (!pointer->type.isHandle()) fail(arguments.data.loc, "data= needs a pointer, not ", pointer->type);
  if (const Var* var = pointer->as<Var>()) return var;
  const Var* base = baseOf(pointer);
  const Scope scope = arguments.scope ? Scope::named(toString(arguments.scope)) : Scope{};
  Builder& build = r.at(arguments.data.loc);
  const Var* data = build.pointer(build.text(description.name, "_data"), description.dtype, base ? base->scope : scope);
  r.emit(build.let(data, pointer));
  return data;
}

const Buffer* declare(Reader& r, const Buffer& description, bool implicit, SourceLoc loc) {
  Declare statement;
  statement.buffer = settle(r, r.at(description.loc).buffer(description));
  statement.implicit = implicit;
  r.emit(r.at(loc).stmt(statement));
  return statement.buffer;
}

Value sketchOrView(Reader& r, const BufferArguments& arguments, Target target, bool implicit) {
  Buffer description = arguments.describe(r, target, Role::View);
  description.data = arguments.data ? toData(r, arguments, description) : arguments.newData(r, description);
  if (!arguments.data) {
    r.vars[description.data].state = State::Sketched;
  } else if (!implicit || !lacksStorage(r, description.data)) {
    return Value::of(declare(r, description, implicit, target.loc), target.loc);
  }
  return Value::of(r.at(target.loc).buffer(description), target.loc, Kind::BufferSketch);
}

const Buffer* storageOf(Reader& r, const BufferArguments& arguments, Target target) {
  Buffer description = arguments.describe(r, target, Role::Storage);
  description.data = arguments.data ? r.defineCopy(toVar(arguments.data), kHandle) : arguments.newData(r, description);
  if (!description.data->type.isHandle()) expected("a pointer", arguments.data);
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
const Var* allocatePointer(Reader& r, const Form& form, Target target) {
  Allocate statement;
  statement.asPointer = true;
  const auto make = [&](Value extents, Value dtype, Value scope) {
    ExprList shape;
    for (const Value& extent : itemsOf(extents)) shape.push_back(toIndex(r, extent));
    const Scope where = scope ? Scope::named(toString(scope)) : Scope{};
    statement.buffer = settle(r, r.at(target.loc).buffer(target.symbol->text, toDType(dtype), shape, where));
    r.vars[statement.buffer->data].owner = statement.buffer;
  };
  if (form.word == Word::Allocate) {
    const auto [extents, dtype, scope, condition, annotations] =
        form.arguments.match({"extents", "dtype", "scope", "condition", "annotations"}, 2);
    make(extents, dtype, scope);
    statement.condition = toOptionalCondition(r, condition);
    statement.annotations = toAnnotations(r, annotations);
  } else {
    const auto [data, dtype, extents, annotations] =
        form.arguments.match({"data", "dtype", "extents", "annotations"}, 3);
    make(extents, dtype, {});
    ExprList contents;
    for (const Value& item : itemsOf(data)) contents.push_back(toExpr(r, item, statement.buffer->dtype));
    const Expr size = spanOf(r.build, *statement.buffer);
    if (!isLiteral(size, static_cast<int64_t>(contents.size()))) {
      fail(data.loc, "'", target.symbol->text, "' has ", describe(size), " elements, but ", contents.size(),
           " values are given",
           contents.size() > 200 ? "; TVM cuts off long constant data, so pass it as a parameter" : "");
    }
    statement.contents = r.build.list(contents);
    statement.annotations = toAnnotations(r, annotations);
  }
  r.emit(r.at(target.loc).stmt(statement));
  return statement.buffer->data;
}

const Buffer* scalar(Reader& r, const Form& form, Target target) {
  const auto [dtype, data, scope, offset, byteOffset] =
      form.arguments.match({"dtype", "data", "scope", "elem_offset", "byte_offset"}, 0);
  const Value shape = Value::ofInteger(1, target.loc);
  BufferArguments arguments(r, {Word::DeclBuffer, {form.arguments.callee, form.arguments.loc, {&shape, 1}}});
  arguments.dtype = dtype;
  arguments.scope = form.word == Word::AllocScalar && !scope ? data : scope;
  if (form.word == Word::LocalScalar) arguments.scope = r.string("local", target.loc);
  if (form.word == Word::SharedScalar) arguments.scope = r.string("shared", target.loc);
  if (form.word != Word::DeclScalar || !data) return allocate(r, storageOf(r, arguments, target), {});
  arguments.data = data;
  arguments.elemOffset = offset;
  arguments.byteOffset = byteOffset;
  return sketchOrView(r, arguments, target, false).buffer;
}

/// Defines a copy of `sketch`, and of each free variable that is a whole size, stride or offset of it.
const Bind* makeBind(Reader& r, const Buffer& sketch, Region source, SourceLoc loc) {
  Builder& build = r.at(loc);
  SmallVector<Replacement> copies;
  VarList defines;
  forEachExpr(sketch, [&](Expr e) {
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
  Buffer view = withCurrentVars(r, sketch, copies);
  view.data = r.defineCopy(sketch.data, kHandle);
  Bind bind;
  bind.view = settle(r, makeOwner(r, view));
  bind.source = source;
  bind.defines = build.list(defines);
  return r.at(loc).stmt(bind);
}

const Buffer* matchRegion(Reader& r, BufferArguments arguments, Target target) {
  const Region source = toRegion(r, arguments.source);
  if (!arguments.shape) {
    ValueList shape;
    for (const Range& range : source.ranges) shape.push_back(Value::of(extentOf(r.build, range), target.loc));
    arguments.shape = r.list(shape, target.loc);
    if (!arguments.dtype) arguments.dtype = r.type({source.buffer->dtype}, target.loc);
  }
  Buffer sketch = arguments.describe(r, target, Role::View);
  sketch.data = arguments.data ? toVar(arguments.data) : arguments.newData(r, sketch);
  const Bind* bind = makeBind(r, sketch, source, target.loc);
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

void defineParameterBuffer(Reader& r, const Form& form, Target target, Param& param) {
  const BufferArguments arguments(r, form);
  Buffer description = arguments.describe(r, target, Role::Parameter);
  if (arguments.data && !r.vars.get(toVar(arguments.data)).awaitsValue()) {
    fail(arguments.data.loc, "a parameter has memory of its own; to alias this, use T.decl_buffer(..., data=...)");
  }
  description.data = arguments.data ? r.defineCopy(toVar(arguments.data), kHandle) : arguments.newData(r, description);
  param.buffer = settle(r, makeOwner(r, description));
  r.bind(target.symbol, Value::of(param.buffer, target.loc));
}

void defineBuffer(Reader& r, const Form& form, Target target) {
  const auto define = [&](const Buffer* buffer, Kind kind = Kind::Buffer) {
    r.bind(target.symbol, Value::of(buffer, target.loc, kind));
  };
  switch (form.word) {
    case Word::Allocate:
    case Word::AllocateConst: return r.bind(target, allocatePointer(r, form, target));
    case Word::View: return define(declare(r, describeView(r, form, target), false, target.loc));
    case Word::AllocScalar:
    case Word::LocalScalar:
    case Word::SharedScalar:
    case Word::DeclScalar: return define(scalar(r, form, target), Kind::Scalar);
    default: break;
  }
  const BufferArguments arguments(r, form);
  if (form.word == Word::MatchBuffer) {
    if (!arguments.source.as<Var>()) return define(matchRegion(r, arguments, target));
    return defineParameterBuffer(r, form, target, handleParameter(r, arguments.source));
  }
  if (form.word == Word::Buffer || (form.word == Word::DeclBuffer && arguments.data)) {
    return r.bind(target.symbol, sketchOrView(r, arguments, target, form.word == Word::Buffer));
  }
  const bool inBlock =
      form.word == Word::BlockAllocBuffer || (form.word == Word::AllocBuffer && r.module.dialect == Dialect::Classic);
  define((inBlock ? allocateInBlock : allocate)(r, storageOf(r, arguments, target), arguments.annotations));
}

const Buffer* defineLocal(Reader& r, Target target, DType dtype, Exprs shape) {
  Builder& build = r.at(target.loc);
  const Exprs sizes = shape.empty() ? build.list({build.integer(1)}) : shape;
  const Buffer* buffer = settle(r, build.buffer(target.symbol->text, dtype, sizes, Scope::named("local")));
  r.vars[buffer->data].owner = buffer;
  r.bind(target.symbol, Value::of(allocate(r, buffer, {}), target.loc, shape.empty() ? Kind::Scalar : Kind::Buffer));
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
    const Buffer* sketch = subscript.region.buffer;
    r.applyHints(sketch, realize);
    const Var* offset = sketch->elemOffset ? sketch->elemOffset->as<Var>() : nullptr;
    const bool impliedOffset = offset && r.vars.get(offset).implied;
    // The first realize takes the sketch itself, since an attribute may have named it already.
    const bool taken = std::exchange(r.vars[sketch->data].realized, true);
    Buffer copy = withCurrentVars(r, *sketch);
    if (taken || impliedOffset || r.vars.get(sketch->data).state != State::Sketched ||
        copy.shape.data() != sketch->shape.data()) {
      if (impliedOffset) copy.elemOffset = nullptr;
      copy.data = r.defineCopy(sketch->data, kHandle);
      realize.region.buffer = r.build.buffer(copy);
    }
    r.vars[realize.region.buffer->data].owner = settle(r, realize.region.buffer);
    rename(r, sketch, realize.region.buffer);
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
  // A view that is bound already is bound again from its sketch, so that it takes new strides and a new offset.
  const Buffer* view = pair[0].buffer;
  const Buffer* sketch = r.vars.get(view->data).sketch ? r.vars.get(view->data).sketch : view;
  const Bind* bind = makeBind(r, *sketch, {source, r.build.list(ranges)}, loc);
  r.vars[bind->view->data].sketch = sketch;
  r.vars[sketch->data].realized = true;
  rename(r, view, bind->view);
  r.emit(bind);
}

void leaveMemoryToCaller(Reader& r, Value element) {
  if (!element.is(Kind::Subscript) || element.subscript->hasStorage) return;
  const Var* data = element.subscript->region.buffer->data;
  VarInfo& info = r.vars[data];
  if (info.state != State::Sketched || info.realized) return;
  info.state = State::Free;
  r.freeVars.push_back(data);
  r.diagnostics.warning(element.loc, "nothing gives '", data->name, "' memory, so the caller must pass its pointer");
}

void placeSketch(Reader& r, const Var* sketched, const Var* data, SourceLoc loc) {
  const Value sketch = r.symbols.intern(sketched->name)->binding;
  if (!sketch.is(Kind::BufferSketch)) return;
  Buffer description = withCurrentVars(r, *sketch.buffer);
  description.data = data;
  rename(r, sketch.buffer, declare(r, description, true, loc));
}

const Buffer* useSketch(Reader& r, const Buffer* sketch, SourceLoc loc) {
  // An earlier use in the same statement may have declared it.
  const Value meaning = r.symbols.intern(sketch->name)->binding;
  if (meaning.is(Kind::Buffer) && meaning.buffer->loc == sketch->loc) return meaning.buffer;
  if (r.vars.get(sketch->data).state == State::Sketched && lacksStorage(r, sketch->data)) {
    if (r.inRegions) return sketch;
    Diagnostic error{Severity::Error, loc, concat("'", sketch->name, "' has no memory here")};
    throw InputError(error.note(sketch->loc,
                                "T.Buffer only describes a buffer; give it data=, use it under its T.realize",
                                " or bind scope, or allocate it with T.decl_buffer"));
  }
  Buffer description = withCurrentVars(r, *sketch);
  description.data = r.current(sketch->data);
  const Buffer* buffer = declare(r, description, true, loc);
  rename(r, sketch, buffer);
  return buffer;
}

}  // namespace tirflat::script
