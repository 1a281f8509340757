#include "script/read/buffer_arguments.h"

#include <tuple>

namespace tirflat::script {
namespace {

using Role = BufferArguments::Role;

/// A string introduces a variable.
Expr dimension(Reader& r, Value value, Role role) {
  // `A.shape` and `A.elem_offset` copy it.
  if (value.is(Kind::Expr)) checkShareable(value);
  if (!value.is(Kind::String)) return withShortValues(r, toIndex(r, value));
  if (role == Role::Parameter && r.module.dialect == Dialect::Tirx) return toIndex(r, parseQuoted(r, value));
  return r.declareFree(toString(value), {kInt32}, value.loc, true);
}

Exprs dimensions(Reader& r, const Value& list, Role role) {
  ExprList sizes;
  constexpr size_t kMostDimensions = 256;
  if (itemsOf(list).size() > kMostDimensions)
    fail(list.loc, "a buffer may have at most ", kMostDimensions, " dimensions");
  if (list) {
    for (const Value& item : itemsOf(list)) sizes.push_back(dimension(r, item, role));
  }
  return r.build.list(sizes);
}

Expr elementOffset(Reader& r, const BufferArguments& arguments, const Buffer& buffer, Role role) {
  Expr offset = arguments.elemOffset ? dimension(r, arguments.elemOffset, role) : nullptr;
  if (arguments.byteOffset) {
    if (offset) fail(arguments.byteOffset.loc, "give elem_offset or byte_offset, not both");
    const int bits = buffer.dtype.totalBits();
    const Expr bytes = toIndex(r, arguments.byteOffset);
    if (bits <= 0 || (literalValue(bytes) && *literalValue(bytes) % bits * 8 % bits != 0)) {
      fail(arguments.byteOffset.loc, "this is no whole number of ", buffer.dtype, " elements");
    }
    offset = bits % 8 == 0 ? r.build.floorDiv(bytes, bits / 8) : r.build.floorDiv(r.build.mul(bytes, 8), bits);
  }
  if (offset) return isLiteral(offset, 0) ? nullptr : offset;
  if (role == Role::Storage || !toBool(arguments.offsetFactor)) return nullptr;
  const DType type = buffer.rank() > 0 ? buffer.shape[0]->type : kInt32;
  return r.declareFree(r.build.text(buffer.name, "_elem_offset"), {type}, arguments.offsetFactor.loc, true);
}

bool broadcasts(Value bufferType) {
  const std::string_view type = bufferType ? toString(bufferType) : "";
  if (type == "auto" || type == "auto_broadcast") return true;
  if (!type.empty() && type != "default")
    fail(bufferType.loc, "buffer_type is \"default\" or \"auto\", not '", type, "'");
  return false;
}

}  // namespace

BufferArguments::BufferArguments(Reader& r, const StatementCall& call) {
  static constexpr std::string_view kNames[] = {"param",         "shape",          "dtype",           "data",
                                                "strides",       "elem_offset",    "scope",           "align",
                                                "offset_factor", "buffer_type",    "axis_separators", "layout",
                                                "byte_offset",   "allocated_addr", "annotations"};
  const Arguments& arguments = call.arguments;
  const SourceLoc loc = arguments.loc;
  const size_t first = call.kind == BuiltinKind::MatchBuffer ? 0 : 1;
  std::array<Value, std::size(kNames)> values;
  arguments.match(std::span(kNames).subspan(first), 0, std::span(values).subspan(first));
  std::tie(source, shape, dtype, data, strides, elemOffset, scope, alignment, offsetFactor, bufferType, axisSeparators,
           layout, byteOffset, allocatedAddress, annotations) = std::tuple_cat(values);
  if (call.kind == BuiltinKind::AllocShared) scope = r.string("shared", loc);
  if (call.kind == BuiltinKind::AllocLocal) scope = r.string("local", loc);
  if (call.kind == BuiltinKind::MatchBuffer && !source) fail(loc, "T.match_buffer needs a handle or a region to match");
  if (!shape && (call.kind != BuiltinKind::MatchBuffer || source.as<Var>()))
    fail(loc, "'", arguments.callee, "' needs a shape");
}

Buffer BufferArguments::describe(Reader& r, AssignedName assigned, Role role) const {
  Buffer buffer{.loc = assigned.loc, .name = assigned.symbol->text, .dtype = dtype ? toDType(dtype) : kFloat32};
  buffer.shape = dimensions(r, shape, role);
  buffer.strides = dimensions(r, strides, role);
  buffer.elemOffset = elementOffset(r, *this, buffer, role);
  if (alignment && toInteger(alignment) > 0) buffer.alignment = static_cast<int>(toInteger(alignment, 1, INT32_MAX));
  if (toBool(offsetFactor)) buffer.offsetFactor = static_cast<int>(toInteger(offsetFactor, 1, INT32_MAX));
  buffer.autoBroadcast = broadcasts(bufferType);
  buffer.layout = toLayout(layout);
  if (axisSeparators) {
    SmallVector<int> separators;
    for (const Value& item : itemsOf(axisSeparators))
      separators.push_back(static_cast<int>(toInteger(item, 0, INT16_MAX)));
    buffer.axisSeparators = r.build.list(separators);
  }
  if (allocatedAddress) buffer.keywords = r.build.list({Annotation{"allocated_addr", toDatum(r, allocatedAddress)}});
  return buffer;
}

const Var* BufferArguments::newData(Reader& r, const Buffer& description) const {
  return r.at(description.loc).pointer(description.name, description.dtype, toScope(scope));
}

}  // namespace tirflat::script
