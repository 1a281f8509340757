// The exact constructors of expressions and buffers. `folding.cpp` has those that promote and fold.

#include "tirflat/ir/builder.h"

#include <algorithm>
#include <bit>

#include "tirflat/ir/walk.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

uint32_t mix(uint32_t hash, uint32_t value) { return (std::rotl(hash, 13) ^ value) * 0x9E3779B1; }

uint64_t hashOf(std::string_view text) { return std::hash<std::string_view>()(text); }

bool isIntegral(DType type) { return type.isInteger() || type.isBool(); }

/// What a node records of its operands.
struct Summary {
  uint32_t hash;
  bool isPlain;
  Effect effect = Effect::Pure;
  int depth = 0;

  void include(Expr operand) {
    hash = mix(hash, operand->hash);
    isPlain &= operand->isPlain;
    effect = std::max(effect, operand->effect);
    depth = std::max<int>(depth, operand->depth);
  }
  void include(Exprs operands) {
    for (const Expr operand : operands) include(operand);
  }
};

/// In place: a node that is put together on the stack and then copied stalls the processor.
template <class T>
const T* make(Arena& arena, const ExprNode& header, auto... fields) {
  return new (arena.allocate(sizeof(T))) T{header, fields...};
}

/// What the operator needs of its operands, or null if `type` will do.
const char* unmetNeed(BinaryOp op, DType type) {
  if (op == BinaryOp::And || op == BinaryOp::Or) return type.isBool() ? nullptr : "bools";
  if (isIntegral(type)) return nullptr;
  if (op >= BinaryOp::ShiftLeft) return "integers";
  if (op == BinaryOp::Equal || op == BinaryOp::NotEqual) return type.isVoid() ? "values" : nullptr;
  return type.isFloat() ? nullptr : "numbers";
}

// The checks are kept out of line, since nearly every node is arithmetic on indices, which needs none.

[[gnu::noinline]] void checkLiteral(int64_t value, DType type, SourceLoc loc) {
  if (!isIntegral(type) || !type.isScalar()) fail(loc, "an integer literal cannot have the type ", type);
  if (type.bits < 64 && (value < type.minValue() || value > type.maxValue())) fail(loc, value, " does not fit ", type);
}

[[gnu::noinline]] void checkOperands(BinaryOp op, DType left, DType right, SourceLoc loc) {
  if (left != right) fail(loc, "the operands must have one type, but are ", left, " and ", right);
  if (const char* need = unmetNeed(op, left)) fail(loc, "this operator needs ", need, ", but has ", left);
}

DType vectorOf(DType element, int64_t lanes, SourceLoc loc) {
  if (lanes == 0 || lanes > INT16_MAX || lanes < -INT16_MAX) {
    fail(loc, "a vector has from 1 to ", INT16_MAX, " lanes, not ", lanes);
  }
  return element.withLanes(static_cast<int>(lanes));
}

void checkChoice(Expr condition, Expr ifTrue, Expr ifFalse, SourceLoc loc) {
  if (!condition->type.isBool()) fail(loc, "the condition must be a bool, but is ", condition->type);
  if (ifTrue->type != ifFalse->type) {
    fail(loc, "the two values must have one type, but are ", ifTrue->type, " and ", ifFalse->type);
  }
  if (!condition->type.isScalar() && condition->type.lanes != ifTrue->type.lanes) {
    fail(loc, "a condition of type ", condition->type, " cannot choose between values of type ", ifTrue->type);
  }
}

void checkArgumentCount(const IntrinsicInfo& info, size_t count, SourceLoc loc) {
  const bool unlimited = info.maxArguments == UINT8_MAX;
  if (count >= info.minArguments && (unlimited || count <= info.maxArguments)) return;
  std::string wanted = concat(unlimited ? "at least " : "", int{info.minArguments});
  if (!unlimited && info.maxArguments != info.minArguments) append(wanted, " to ", int{info.maxArguments});
  fail(loc, "T.", info.name, " takes ", wanted, wanted == "1" ? " argument" : " arguments",
       info.result == ResultRule::WrittenFirst ? " after its dtype" : "", ", but has ", count);
}

DType resultType(const IntrinsicInfo& info, Exprs args, DType given) {
  switch (info.result) {
    case ResultRule::WrittenFirst:
    case ResultRule::Given: break;
    case ResultRule::FirstArgument: return args[0]->type;
    case ResultRule::SecondArgument: return args[1]->type;
    case ResultRule::Bool: return args.empty() ? kBool : kBool.withLanes(args[0]->type.lanes);
    case ResultRule::Int32: return args.empty() ? kInt32 : kInt32.withLanes(args[0]->type.lanes);
    case ResultRule::UInt32: return kUInt32;
    case ResultRule::Handle: return kHandle;
    case ResultRule::Void: return kVoid;
  }
  return given;
}

void checkGeometry(const Buffer& buffer) {
  const SourceLoc loc = buffer.loc;
  if (buffer.dtype.isVoid()) fail(loc, "buffer '", buffer.name, "' needs an element type");
  if (!buffer.data->type.isHandle()) {
    fail(loc, "the data of buffer '", buffer.name, "' must be a pointer, but is ", buffer.data->type);
  }
  if (!buffer.strides.empty() && buffer.strides.size() != buffer.rank()) {
    fail(loc, "buffer '", buffer.name, "' has rank ", buffer.rank(), ", but ", buffer.strides.size(), " strides");
  }
  forEachExpr(buffer, [&](Expr e) {
    if (!e->type.isInteger() || !e->type.isScalar()) {
      fail(loc, "the shape, strides and offset of buffer '", buffer.name, "' must be integers, but one is ", e->type);
    }
  });
  for (const Expr extent : buffer.shape) {
    if (const int64_t value = literalValue(extent).value_or(0); value < 0) {
      fail(loc, "buffer '", buffer.name, "' has the negative extent ", value);
    }
  }
  if (buffer.offsetFactor < 0) fail(loc, "the offset_factor of buffer '", buffer.name, "' is negative");
  int previous = 0;
  for (const int separator : buffer.axisSeparators) {
    if (separator <= previous || static_cast<size_t>(separator) >= buffer.rank()) {
      fail(loc, "the axis_separators of buffer '", buffer.name, "' must increase, and lie between 0 and its rank ",
           buffer.rank(), ", both excluded");
    }
    previous = separator;
  }
}

}  // namespace

template <class T>
ExprNode Builder::header(DType type, uint64_t seed, const auto&... operands) {
  constexpr bool kMayBePlain = T::kKind <= ExprKind::Select && T::kKind != ExprKind::StringImm;
  Summary summary{mix(static_cast<uint32_t>(T::kKind), static_cast<uint32_t>(seed + (seed >> 32) * 31)),
                  kMayBePlain && type.isScalar() && !type.isHandle()};
  (summary.include(operands), ...);
  if (summary.depth >= kMaxExpressionDepth) {
    fail(loc, "this expression is more than ", kMaxExpressionDepth, " levels deep; bind parts of it to variables");
  }
  return {T::kKind, summary.effect, static_cast<uint16_t>(summary.depth + 1), summary.isPlain, type, summary.hash, loc};
}

Expr Builder::integer(int64_t value, DType type) {
  if (type != kInt64 && (type != kInt32 || value != static_cast<int32_t>(value))) [[unlikely]]
    checkLiteral(value, type, loc);
  return make<IntImm>(arena_, header<IntImm>(type, value), value);
}

Expr Builder::real(double value, DType type) {
  if (!type.isFloat() || !type.isScalar()) fail(loc, "a float literal cannot have the type ", type);
  return make<FloatImm>(arena_, header<FloatImm>(type, std::bit_cast<uint64_t>(value)), value);
}

Expr Builder::string(std::string_view value) {
  return make<StringImm>(arena_, header<StringImm>(kHandle, hashOf(value)), value);
}

const Var* Builder::var(std::string_view name, DType type, bool isSize) {
  const uint32_t id = function_.varCount++;
  return make<Var>(arena_, header<Var>(type, id), id, kVoid, isSize, name, Scope{});
}

const Var* Builder::pointer(std::string_view name, DType pointee, Scope scope) {
  auto* made = const_cast<Var*>(var(name, kHandle));
  made->pointee = pointee;
  made->scope = scope;
  return made;
}

const Var* Builder::renew(const Var* original) {
  if (original->type == kHandle) return pointer(original->name, original->pointee, original->scope);
  return var(original->name, original->type, original->isSize);
}

Expr Builder::unary(UnaryOp op, Expr operand) {
  if (op == UnaryOp::Not && !operand->type.isBool()) fail(loc, "'not' needs a bool, but has ", operand->type);
  if (!isIntegral(operand->type)) fail(loc, "T.bitwise_not needs an integer, but has ", operand->type);
  return make<Unary>(arena_, header<Unary>(operand->type, static_cast<uint64_t>(op), operand), op, operand);
}

Expr Builder::binary(BinaryOp op, Expr left, Expr right) {
  const DType type = left->type;
  if (type != right->type || !type.isSigned() || op == BinaryOp::And || op == BinaryOp::Or) [[unlikely]]
    checkOperands(op, type, right->type, loc);
  const DType result = isComparison(op) ? kBool.withLanes(type.lanes) : type;
  return make<Binary>(arena_, header<Binary>(result, static_cast<uint64_t>(op), left, right), op, left, right);
}

Expr Builder::cast(DType type, Expr operand) {
  if (type.lanes != operand->type.lanes || type.isVoid() || operand->type.isVoid()) {
    fail(loc, "cannot cast ", operand->type, " to ", type);
  }
  return make<Cast>(arena_, header<Cast>(type, type.bits, operand), operand);
}

Expr Builder::select(Expr condition, Expr ifTrue, Expr ifFalse) {
  checkChoice(condition, ifTrue, ifFalse, loc);
  return make<Select>(arena_, header<Select>(ifTrue->type, 0, condition, ifTrue, ifFalse), condition, ifTrue, ifFalse);
}

DType accessType(const Buffer& buffer, Exprs indices, SourceLoc loc) {
  if (indices.size() != buffer.rank()) {
    fail(loc, "buffer '", buffer.name, "' has rank ", buffer.rank(), ", but is given ", indices.size(),
         indices.size() == 1 ? " index" : " indices");
  }
  int lanes = 1;
  for (const Expr index : indices) {
    if (!isIntegral(index->type)) fail(loc, "an index of '", buffer.name, "' must be an integer, but is ", index->type);
    if (lanes != 1) fail(loc, "only the last index of '", buffer.name, "' may be a vector");
    lanes = index->type.lanes;
  }
  if (lanes == 1) return buffer.dtype;
  if (lanes < 0 && buffer.dtype.isScalable()) fail(loc, "'", buffer.name, "' and its index are both scalable vectors");
  return vectorOf(buffer.dtype, int64_t{lanes} * buffer.dtype.lanes, loc);
}

const Load* Builder::load(const Buffer* buffer, ListArg<Expr> indices, Expr predicate) {
  ExprNode node =
      header<Load>(accessType(*buffer, indices, loc), buffer->id, Exprs(&predicate, predicate != nullptr), indices);
  if (predicate && !predicate->type.isBool()) fail(loc, "a predicate must be a bool, but is ", predicate->type);
  node.effect = std::max(node.effect, Effect::ReadsMemory);
  return make<Load>(arena_, node, buffer, list(indices), predicate);
}

Expr Builder::ramp(Expr base, Expr stride, int lanes) {
  if (base->type != stride->type || !base->type.isScalar() || !(base->type.isInteger() || base->type.isFloat())) {
    fail(loc, "a ramp needs a base and a stride of one scalar type, but has ", base->type, " and ", stride->type);
  }
  if (lanes == 1) return base;
  return make<Ramp>(arena_, header<Ramp>(vectorOf(base->type, lanes, loc), 0, base, stride), base, stride);
}

Expr Builder::broadcast(Expr value, int lanes) {
  if (!value->type.isScalar() || value->type.isVoid()) fail(loc, "cannot broadcast a value of type ", value->type);
  if (lanes == 1) return value;
  return make<Broadcast>(arena_, header<Broadcast>(vectorOf(value->type, lanes, loc), 0, value), value);
}

Expr Builder::shuffle(ListArg<Expr> vectors, ListArg<Expr> indices) {
  if (vectors.empty()) fail(loc, "a shuffle needs at least one vector");
  const DType element = vectors[0]->type.element();
  int64_t lanes = 0;
  for (const Expr vector : vectors) {
    if (vector->type.element() != element || vector->type.isScalable() || element.isVoid()) {
      fail(loc, "cannot shuffle ", vectors[0]->type, " together with ", vector->type);
    }
    lanes += vector->type.lanes;
  }
  for (const Expr index : indices) {
    const int64_t lane = literalValue(index).value_or(0);
    if (!index->type.isInteger() || !index->type.isScalar() || lane < 0 || lane >= lanes) {
      fail(loc, "each index of this shuffle must be an integer from 0 to ", lanes - 1);
    }
  }
  const DType type = vectorOf(element, std::ssize(indices), loc);
  return make<Shuffle>(arena_, header<Shuffle>(type, 0, vectors, indices), list(vectors), list(indices));
}

Expr Builder::letIn(const Var* var, Expr value, Expr body) {
  if (var->type != value->type) fail(loc, "'", var->name, "' is ", var->type, ", but its value is ", value->type);
  return make<LetIn>(arena_, header<LetIn>(body->type, var->id, value, body), var, value, body);
}

const Call* Builder::namedCall(Intrinsic op, std::string_view name, ListArg<Expr> args, DType type,
                               Annotations keywords) {
  const IntrinsicInfo& info = infoOf(op);
  checkArgumentCount(info, args.size(), loc);
  if (op == Intrinsic::IfThenElse) checkChoice(args[0], args[1], args[2], loc);
  for (const Expr bytes : op == Intrinsic::Dp4a ? args.first(2) : Exprs()) {
    const DType word = bytes->type;
    if (!word.isInteger() || word.totalBits() != 32) fail(loc, "T.dp4a takes four 8-bit integers, not ", word);
  }
  ExprNode node = header<Call>(resultType(info, args, type), static_cast<uint64_t>(op), args);
  if (const auto* place = op == Intrinsic::AddressOf ? args[0]->as<Load>() : nullptr) {
    node.effect = Effect::Pure;
    for (const Expr index : place->indices) node.effect = std::max(node.effect, index->effect);
  }
  node.effect = std::max(node.effect, info.effect);
  return make<Call>(arena_, node, op, name, list(args), list(keywords));
}

const Call* Builder::call(Intrinsic op, ListArg<Expr> args, DType type) {
  return namedCall(op, infoOf(op).name, args, type);
}

const Call* Builder::withArgs(const Call& original, ListArg<Expr> args) {
  return namedCall(original.op, original.name, args, original.type, original.keywords);
}

Expr Builder::datumRef(const Datum* datum) { return make<DatumRef>(arena_, header<DatumRef>(kHandle, 0), datum); }

const Buffer* Builder::buffer(Buffer description) {
  if (!description.loc.known()) description.loc = loc;
  if (!description.data) description.data = pointer(description.name, description.dtype);
  checkGeometry(description);
  if (description.alignment <= 0) description.alignment = Buffer::kDefaultAlignment;
  if (description.offsetFactor == 0) description.offsetFactor = 1;
  description.id = function_.bufferCount++;
  return arena_.make(description);
}

const Buffer* Builder::buffer(std::string_view name, DType dtype, ListArg<Expr> shape, Scope scope) {
  return buffer({.name = name, .dtype = dtype, .data = pointer(name, dtype, scope), .shape = list(shape)});
}

}  // namespace tirflat
