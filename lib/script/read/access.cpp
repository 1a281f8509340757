// Subscripts, members and methods of buffers.

#include "script/read/reader.h"
#include "script/syntax.h"
#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::script {
namespace {

constexpr int kMostLanes = INT16_MAX;

const Buffer* storedBuffer(Reader& r, Value buffer) {
  if (!buffer.isBuffer()) expected("a buffer", buffer);
  return buffer.is(Kind::UnboundBuffer) ? useUnbound(r, buffer.buffer, buffer.loc) : buffer.buffer;
}

/// The n of `n * T.vscale()`.
std::optional<int64_t> vscaleFactor(Expr e) {
  if (const auto* cast = e->as<Cast>()) return vscaleFactor(cast->operand);
  if (const Call* call = asCall(e, Intrinsic::Opaque)) return call->name == "vscale" ? std::optional(1) : std::nullopt;
  const Binary* product = asBinary(e, BinaryOp::Mul);
  if (!product) return std::nullopt;
  const bool literalFirst = product->left->kind == ExprKind::IntImm;
  const std::optional<int64_t> count = literalValue(literalFirst ? product->left : product->right);
  const std::optional<int64_t> rest = vscaleFactor(literalFirst ? product->right : product->left);
  if (!count || !rest || *count < 1 || *count > kMostLanes || *rest > kMostLanes) return std::nullopt;
  return *count * *rest;
}

/// The index that `begin:end:step` is.
Expr sliceIndex(Reader& r, Range range, int64_t step, SourceLoc loc) {
  if (!range.end) return range.begin;
  if (step == 0) fail(loc, "the step of a slice cannot be 0");
  Builder& build = r.at(loc);
  const Expr extent = extentOf(build, range);
  const Expr stride = build.constant(step, range.begin->type);
  if (step == 1 && vscaleFactor(extent)) return build.ramp(range.begin, stride, toLanes(r, Value::of(extent, loc)));
  std::optional<int64_t> length = literalValue(extent);
  if (!length) length = constantDifference(range.end, range.begin);
  if (!length) fail(loc, "a slice is a vector access, so its length must be a constant; this is ", describe(extent));
  const int64_t lanes = *length == INT64_MIN ? 0 : ceilDiv(*length, step);
  if (lanes < 1 || lanes > kMostLanes) fail(loc, "a slice must have from 1 to ", kMostLanes, " elements, not ", lanes);
  return lanes == 1 ? range.begin : build.ramp(range.begin, stride, static_cast<int>(lanes));
}

Range sliceRange(Reader& r, Value slice, Expr size) {
  const Values parts = *slice.items;
  Range range{parts[0] ? toIndex(r, parts[0]) : r.build.integer(0), parts[1] ? toIndex(r, parts[1]) : size};
  if (range.begin->type != range.end->type) r.at(slice.loc).promote(range.begin, range.end);
  return range;
}

void checkRank(const Buffer& buffer, size_t count, SourceLoc loc) {
  if (count == buffer.rank()) return;
  fail(loc, "'", buffer.name, "' has ", buffer.rank(), buffer.rank() == 1 ? " dimension" : " dimensions",
       ", but is given ", count, count == 1 ? " index" : " indices");
}

/// A ramp stands for the indices that it covers.
Range rangeOfIndex(Reader& r, Expr index) {
  if (index->type.isScalar()) return {index, nullptr};
  const auto* ramp = index->as<Ramp>();
  if (!ramp || ramp->type.isScalable()) fail(index->loc, "a region needs scalar indices or slices");
  Builder& build = r.at(index->loc);
  return rangeOf(build, ramp->base, build.add(build.mul(ramp->stride, ramp->type.lanes - 1), 1));
}

Value exprList(Reader& r, Exprs exprs, SourceLoc loc) {
  ValueList items;
  for (const Expr e : exprs) items.push_back(Value::of(e, loc));
  return r.list(items, loc);
}

Expr offsetOf(Reader& r, const Buffer& buffer) {
  return buffer.elemOffset ? buffer.elemOffset
                           : r.build.constant(0, buffer.rank() > 0 ? buffer.shape[0]->type : kInt32);
}

Expr accessMask(Reader& r, Value mask) {
  if (!mask.is(Kind::String)) return toIndex(r, mask);
  int bits = 0;
  for (const char letter : toString(mask)) {
    if (letter != 'r' && letter != 'w') fail(mask.loc, "an access mask is made of the letters r and w");
    bits |= letter == 'r' ? 1 : 2;
  }
  return r.build.integer(bits);
}

/// Turns a count of the buffer's elements into one of vectors of `factor` of them.
Expr inVectors(Reader& r, Expr count, int factor, std::string_view what, SourceLoc loc) {
  if (factor == 1) return count;
  Analyzer analyzer(r.at(loc));
  const std::optional<Linear> quotient = analyzer.divideExactly(analyzer.linear(count), Linear(factor));
  if (!quotient)
    fail(loc, "the ", what, " ", describe(count), " is not known to be a multiple of ", factor, " elements");
  return analyzer.expr(*quotient, count->type);
}

/// `offset` and `extent` count the buffer's own elements.
Expr accessPointer(Reader& r, const Buffer& buffer, const Arguments& arguments) {
  const auto [mask, type, contentLanes, start, length] =
      arguments.match({"access_mask", "ptr_type", "content_lanes", "offset", "extent"}, 1);
  int lanes = buffer.dtype.lanes;
  if (contentLanes && toInteger(contentLanes, 1, kMostLanes) > 1) lanes = static_cast<int>(toInteger(contentLanes));
  if (lanes % buffer.dtype.lanes != 0)
    fail(contentLanes.loc, "content_lanes must be a multiple of ", buffer.dtype.lanes);
  const int factor = lanes / buffer.dtype.lanes;
  const Expr offset = start ? toIndex(r, start) : r.build.integer(0);
  checkShareable(Value::of(offset, start.loc));
  Builder& build = r.at(arguments.loc);
  const Expr extent = length ? toIndex(r, length) : build.sub(spanOf(build, buffer), offset);
  const AccessPointer pointer{buffer.dtype.withLanes(lanes), buffer.data,
                              inVectors(r, build.add(offsetOf(r, buffer), offset), factor, "offset", arguments.loc),
                              inVectors(r, extent, factor, "extent", arguments.loc), accessMask(r, mask)};
  return pointer.make(r.at(arguments.loc), type && toDType(type).isInteger() ? toDType(type) : kHandle);
}

Value callBufferMethod(Reader& r, Value object, const Arguments& arguments) {
  const std::string_view name = arguments.callee;
  const SourceLoc loc = arguments.loc;
  if (name == "scope") return r.string(object.buffer->scope().name, loc);
  if (name == "access_ptr") return Value::of(accessPointer(r, *storedBuffer(r, object), arguments), loc);
  if (name == "vstore") return makeStatementCall(r, BuiltinKind::BufferStore, arguments, object);
  if (name == "view" || name == "permute") {
    return makeStatementCall(r, BuiltinKind::View, arguments, Value::of(storedBuffer(r, object), loc));
  }
  if (name == "vload") {
    const auto [begin, dtype, predicate] = arguments.match({"begin", "dtype", "predicate"}, 1);
    if (dtype && toDType(dtype).element() != object.buffer->dtype.element()) {
      fail(dtype.loc, "'", object.buffer->name, "' holds ", object.buffer->dtype, ", not ", toDType(dtype));
    }
    return Value::of(vectorPlace(r, object, begin, dtype ? toDType(dtype).lanes : 0, predicate), loc);
  }
  if (name == "local" || name == "partition") {
    fail(loc, "the view '", name, "' needs TVM's own dispatch; run its LowerTIRx pass, and print the result");
  }
  constexpr std::string_view kMethods[] = {"access_ptr", "permute", "scope", "view", "vload", "vstore"};
  fail(loc, "a buffer has no method '", name, "'", didYouMean(name, kMethods));
}

Value bufferMember(Reader& r, Value object, std::string_view name, SourceLoc loc) {
  const Buffer& buffer = *object.buffer;
  Builder& build = r.at(loc);
  if (name == "data")
    return Value::of(
        object.is(Kind::UnboundBuffer) && r.vars.get(buffer.data).storage ? r.current(buffer.data) : buffer.data, loc);
  if (name == "shape") return exprList(r, buffer.shape, loc);
  if (name == "strides") return exprList(r, buffer.strides, loc);
  if (name == "elem_offset") return Value::of(offsetOf(r, buffer), loc);
  if (name == "name") return r.string(buffer.name, loc);
  if (name == "dtype") return r.string(build.text(buffer.dtype), loc);
  if (name == "byte_offset") {
    const int bits = buffer.dtype.totalBits();
    const Expr offset = offsetOf(r, buffer);
    return Value::of(bits % 8 == 0 ? build.mul(offset, bits / 8) : build.floorDiv(build.mul(offset, bits), 8), loc);
  }
  if (name == "buffer" || name == "source" || name == "ty") {
    return object.is(Kind::Scalar) ? Value::of(&buffer, loc) : object;
  }
  constexpr std::string_view kMembers[] = {"data", "shape", "strides", "elem_offset", "byte_offset", "dtype"};
  fail(loc, "a buffer has no member '", name, "'", didYouMean(name, kMembers));
}

}  // namespace

int toLanes(Reader& r, Value value) {
  const std::optional<int64_t> factor = value.is(Kind::Expr) ? vscaleFactor(value.expr) : std::nullopt;
  const Value count = factor ? Value::of(r.build.index(*factor), value.loc) : value;
  return static_cast<int>(toInteger(count, 1, kMostLanes)) * (factor ? -1 : 1);
}

Value subscriptBuffer(Reader& r, Value buffer, Values items, SourceLoc loc) {
  if (const Var* pointer = buffer.as<Var>()) {
    // Before TVM 0.11, T.allocate gave a buffer.
    const Buffer* owner = r.vars.get(pointer).owner;
    if (!owner) fail(loc, "'", pointer->name, "' is no buffer, so it cannot be indexed");
    buffer = Value::of(owner, loc);
  }
  if (items.size() == 1 && items[0].is(Kind::List)) items = *items[0].items;
  checkRank(*buffer.buffer, items.size(), loc);
  bool isRegion = buffer.is(Kind::UnboundBuffer);
  for (const Value& item : items) isRegion |= item.is(Kind::Slice) && !(*item.items)[2];
  ExprList indices;
  SmallVector<Range> ranges;
  for (size_t i = 0; i < items.size(); ++i) {
    const Value& item = items[i];
    Range range{};
    if (!item.is(Kind::Slice)) {
      range.begin = toExpr(r, item);
    } else if (range = sliceRange(r, item, buffer.buffer->shape[i]); (*item.items)[2]) {
      range = {sliceIndex(r, range, toInteger((*item.items)[2], INT32_MIN, INT32_MAX), item.loc), nullptr};
    }
    isRegion ? ranges.push_back(range) : indices.push_back(range.begin);
  }
  if (!isRegion) return Value::of(r.at(loc).load(buffer.buffer, indices), loc);
  const Subscript subscript{{buffer.buffer, r.build.list(ranges)}, !buffer.is(Kind::UnboundBuffer)};
  return {.kind = Kind::Subscript, .loc = loc, .subscript = r.scratch.make(subscript)};
}

const Load* toLoad(Reader& r, Value place) {
  if (place.is(Kind::Scalar) || place.is(Kind::Buffer)) place = Value::of(toExpr(r, place), place.loc);
  if (const Load* load = place.as<Load>()) return load;
  if (!place.is(Kind::Subscript)) expected("an element of a buffer", place);
  const Region& region = place.subscript->region;
  const Buffer* buffer = place.subscript->hasStorage ? region.buffer : useUnbound(r, region.buffer, place.loc);
  ExprList indices;
  for (const Range& range : region.ranges) indices.push_back(sliceIndex(r, range, 1, place.loc));
  return r.at(place.loc).load(buffer, indices);
}

Subscript toSubscript(Reader& r, Value value) {
  SmallVector<Range> ranges;
  Subscript result{{}, true};
  if (value.is(Kind::Subscript)) {
    result = *value.subscript;
    for (const Range& range : result.region.ranges) ranges.push_back(range.end ? range : rangeOfIndex(r, range.begin));
  } else if (value.isBuffer()) {
    result = {{value.buffer}, !value.is(Kind::UnboundBuffer)};
    for (const Expr size : value.buffer->shape) ranges.push_back({r.build.constant(0, size->type), size});
  } else if (const Load* load = value.as<Load>()) {
    result.region.buffer = load->buffer;
    for (const Expr index : load->indices) ranges.push_back(rangeOfIndex(r, index));
  } else {
    expected("a region of a buffer", value);
  }
  result.region.ranges = r.build.list(ranges);
  return result;
}

Region toRegion(Reader& r, Value value) {
  Subscript subscript = toSubscript(r, value);
  if (!subscript.hasStorage) subscript.region.buffer = useUnbound(r, subscript.region.buffer, value.loc);
  return subscript.region;
}

void emitStore(Reader& r, const Load& place, Value value, SourceLoc loc) {
  Expr stored = value.isNumber() ? nullptr : toExpr(r, value);
  if (stored && !stored->type.isScalar() && stored->type.lanes != place.type.lanes) {
    fail(value.loc, "the value is ", stored->type, ", but this place in '", place.buffer->name, "' holds ", place.type);
  }
  if (!stored || stored->type != place.type)
    stored = toExpr(r, stored ? Value::of(stored, value.loc) : value, place.type);
  r.emit(r.at(loc).stmt(Store{{}, place.buffer, place.indices, stored, place.predicate}));
}

const Load* vectorPlace(Reader& r, Value buffer, Value indices, int lanes, Value predicate) {
  const Buffer* assigned = storedBuffer(r, buffer);
  const Load* place = toLoad(r, subscriptBuffer(r, Value::of(assigned, buffer.loc), itemsOf(indices), buffer.loc));
  ExprList all(place->indices);
  if (lanes != 0 && lanes != place->type.lanes) {
    if (all.empty() || !all.back()->type.isScalar() || lanes % assigned->dtype.lanes != 0) {
      fail(indices.loc, "these indices reach ", place->type, ", not ", place->type.withLanes(lanes));
    }
    all.back() = r.build.ramp(all.back(), r.build.constant(1, all.back()->type), lanes / assigned->dtype.lanes);
  }
  const DType type = accessType(*assigned, all, indices.loc);
  const Expr mask =
      predicate ? toExpr(r, Value::of(toCondition(r, predicate), predicate.loc), kBool.withLanes(type.lanes)) : nullptr;
  return r.at(buffer.loc).load(assigned, all, mask);
}

const Load* pointerPlace(Reader& r, Value pointer, DType element, Value index, Value predicate) {
  const Var* data = toVar(pointer);
  const Buffer* buffer = r.vars.get(data).owner;
  if (!buffer)
    fail(pointer.loc, "the size of '", data->name, "' is not known; declare a buffer over it, and index that");
  if (element.isVoid()) element = buffer->dtype;
  if (!buffer->isFlat() || buffer->dtype != element) {
    Builder& build = r.at(pointer.loc);
    Expr size = build.add(offsetOf(r, *buffer), spanOf(build, *buffer));
    if (buffer->dtype != element) size = build.floorDiv(build.mul(size, buffer->dtype.totalBits()), element.bits);
    buffer = build.buffer({.name = buffer->name, .dtype = element, .data = data, .shape = build.list({size})});
    r.emit(build.declare(buffer));
  }
  const bool always = predicate.is(Kind::Bool) && predicate.integer != 0;
  return vectorPlace(r, Value::of(buffer, pointer.loc), index, 0, always ? Value{} : predicate);
}

Value readMember(Reader& r, Value object, Symbol* name, SourceLoc loc) {
  const bool isCall = r.lex.at(Tok::LeftParen);
  if (isCall && name->text == "astype") {
    return Value::of(toExpr(r, object, toDType(ArgumentList(r, name->text, loc).match({"dtype"}, 1)[0])), loc);
  }
  if (object.isBuffer()) {
    return isCall ? callBufferMethod(r, object, ArgumentList(r, name->text, loc))
                  : bufferMember(r, object, name->text, loc);
  }
  if (name->text == "ty" && (object.is(Kind::Type) || object.is(Kind::Expr))) return object;
  if (object.is(Kind::Expr) && name->text == "dtype") return r.string(r.build.text(object.expr->type), loc);
  if (object.as<Var>() && object.expr->type.isHandle() && name->text == "data") return object;
  fail(loc, nounFor(object), " has no member '", name->text, "'");
}

}  // namespace tirflat::script
