#include "script/read/buffer_arguments.h"

namespace tirflat::script {
namespace {

using Role = BufferArguments::Role;

struct Parameter {
  std::string_view name;
  Value BufferArguments::*field;
};

// In the order of their positions.
constexpr Parameter kParameters[] = {
    {"param", &BufferArguments::source},
    {"shape", &BufferArguments::shape},
    {"dtype", &BufferArguments::dtype},
    {"data", &BufferArguments::data},
    {"strides", &BufferArguments::strides},
    {"elem_offset", &BufferArguments::elemOffset},
    {"scope", &BufferArguments::scope},
    {"align", &BufferArguments::alignment},
    {"offset_factor", &BufferArguments::offsetFactor},
    {"buffer_type", &BufferArguments::bufferType},
    {"axis_separators", &BufferArguments::axisSeparators},
    {"layout", &BufferArguments::layout},
    {"byte_offset", &BufferArguments::byteOffset},
    {"allocated_addr", &BufferArguments::allocatedAddress},
    {"annotations", &BufferArguments::annotations},
};

const Parameter& parameterNamed(const Keyword& keyword, std::string_view callee) {
  for (const Parameter& parameter : kParameters) {
    if (parameter.name == keyword.name) return parameter;
  }
  std::vector<std::string_view> names;
  for (const Parameter& parameter : kParameters) names.push_back(parameter.name);
  fail(keyword.value.loc, "'", callee, "' has no argument '", keyword.name, "'", didYouMean(keyword.name, names));
}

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

BufferArguments::BufferArguments(Reader& r, const StatementCall& call) : loc(call.arguments.loc) {
  const Arguments& arguments = call.arguments;
  const std::span<const Parameter> parameters =
      std::span(kParameters).subspan(call.kind == BuiltinKind::MatchBuffer ? 0 : 1);
  if (arguments.positional.size() > parameters.size()) fail(loc, "too many arguments for '", arguments.callee, "'");
  for (size_t i = 0; i < arguments.positional.size(); ++i) this->*parameters[i].field = arguments.positional[i];
  for (const Keyword& keyword : arguments.keywords) {
    Value& field = this->*parameterNamed(keyword, arguments.callee).field;
    if (!field.is(Kind::Absent)) fail(keyword.value.loc, "the argument '", keyword.name, "' is given twice");
    field = keyword.value;
  }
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
  return r.at(description.loc)
      .pointer(description.name, description.dtype, scope ? Scope::named(toString(scope)) : Scope{});
}

}  // namespace tirflat::script
