// Undoes MakePackedAPI, which replaces a function's parameters by code that fetches them from an array and checks them.
//
//   def f(self_handle, args, num_args, result):                  def f(A: T.Buffer((n, 8))):
//       A = T.tvm_struct_get(args, 0, 15)                =>          ...
//       n = T.tvm_struct_get(A_shape, 0, 17)
//       assert T.tvm_struct_get(A_shape, 1, 17) == 8
//
// Each field that the code fetches is an unknown, and the asserts are solved for them. That gives the arguments which
// the function accepts. With those put in, the code folds away; an assert that does not fold stays, and is checked in a
// run.

#include <algorithm>
#include <map>

#include "raise/ffi.h"
#include "raise/steps.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/raise/raise.h"

namespace tirflat::raising {
namespace {

/// A tensor's DLTensor follows the header of its object.
constexpr int64_t kObjectHeaderBytes = 24;
/// On a function that checked the shapes and strides of its arguments.
constexpr std::string_view kUnpacked = "tirflat.unpacked";
constexpr int64_t kMostArguments = 1024, kMostAxes = 64;

struct Field {
  int64_t argument = 0;
  FieldKind kind = {};
  /// For an element of the shape or the strides.
  int64_t axis = -1;

  auto operator<=>(const Field&) const = default;
};

/// DLPack's type codes. Void where it has no number.
DType typeOfCode(int64_t code, int64_t bits, int64_t lanes) {
  using enum TypeCode;
  constexpr TypeCode kCodes[] = {Int, UInt, Float, Void, BFloat, Void, Bool};
  constexpr int64_t kMinifloats = static_cast<int>(Float4E2M1FN) - static_cast<int>(Float8E3M4) + 1;
  const int64_t minifloat = code - std::ssize(kCodes);
  if (code < 0 || minifloat >= kMinifloats || bits < 1 || bits > 64 || lanes < 1 || lanes > INT16_MAX) return kVoid;
  const DType type{minifloat < 0 ? kCodes[code] : static_cast<TypeCode>(static_cast<int>(Float8E3M4) + minifloat),
                   static_cast<uint8_t>(bits), static_cast<int16_t>(lanes)};
  return parseDType(concat(type)) == type ? type : kVoid;
}

int64_t codeOfType(DType type) {
  int64_t code = 0;
  while (code < UINT8_MAX && typeOfCode(code, type.bits, type.lanes) != type) ++code;
  return code;
}

Expr withoutCasts(Expr e) {
  while (e->as<Cast>() && e->type.isInteger()) e = e->cast<Cast>().operand;
  return e;
}

class Unpacker final : public Rewriter {
 public:
  explicit Unpacker(Builder& build)
      : Rewriter(build),
        function_(build.function()),
        args_(function_.params[1].var),
        count_(function_.params[2].var),
        result_(function_.params[3].var) {}

  void unpack() {
    function_.returnType = kVoid;
    run();
    const std::optional<int64_t> count = solved_.get(count_) ? literalValue(solved_.get(count_)) : std::nullopt;
    if (!count || *count < 0 || *count > kMostArguments) refuse(function_.loc, "no assert gives their number");
    SmallVector<Param> params;
    for (int64_t i = 0; i < *count; ++i) params.push_back(parameter(i));
    hasParameters_ = true;
    run();  // with all that was solved after its first use

    const auto isPacked = [&](Expr e) {
      if (asOpaque(e, "tvm_struct_get")) return true;
      const Var* var = e->as<Var>();
      if (!var || std::ranges::count(params, var, &Param::var) > 0 || std::ranges::count(symbols_, var) > 0)
        return false;
      return fields_.get(var) || std::ranges::count(function_.params, var, &Param::var) > 0;
    };
    if (const Stmt left = findStmt(function_.body, [&](Stmt s) { return findOwnExpr(s, isPacked) != nullptr; }))
      refuse(left->loc, "this uses them in a way that tirflat does not know");
    const auto* last = function_.body.empty() ? nullptr : function_.body.back()->as<Jump>();
    if (last && !last->value) function_.body = function_.body.first(function_.body.size() - 1);
    function_.params = build.list(params);
    symbols_.append(function_.symbols);
    function_.symbols = build.list(symbols_);
    function_.attributes = build.annotate(function_.attributes, kUnpacked, build.datum(build.boolean(true)));
    for (const std::string_view key : {std::string_view("calling_conv"), keys::kGlobalSymbol})
      function_.attributes = build.annotate(function_.attributes, key, nullptr);
  }

 private:
  struct Argument {
    std::string_view name = "argument";
    /// What the code takes a tensor's data for.
    DType pointee;
    /// The tensor's offset, in units of so many bytes.
    const Var* elemOffset = nullptr;
    int64_t offsetBytes = 0;
    const Var* scalar = nullptr;
  };

  [[noreturn]] void refuse(SourceLoc loc, std::string_view why) const {
    fail(loc, "cannot unpack the arguments of '", function_.name, "': ", why);
  }

  // The unknowns.

  const Var* unknown(Field field, DType type) {
    if (field.kind == kDeviceType) field.argument = 0;  // all tensors lie on one device
    const Var*& var = unknowns_[field];
    if (!var) {
      std::string_view name = arguments_[field.argument].name;
      if (field.axis >= 0) name = build.text(name, field.kind == kShape ? "_size" : "_stride", field.axis);
      var = type.isHandle() ? build.pointer(name, kVoid) : build.var(name, type);
      fields_[var] = field;
    }
    if (var->type != type) refuse(build.loc, concat("this field is fetched both as ", var->type, " and as ", type));
    return var;
  }

  std::optional<Field> fieldOf(Expr e) const { return e->as<Var>() ? fields_.get(e->as<Var>()) : std::nullopt; }

  /// The field's value. If nothing has said what it is, `fallback` does, unless that is null.
  Expr valueOf(Field field, Expr fallback = nullptr) {
    const auto found = unknowns_.find(field);
    if (found == unknowns_.end()) return fallback;
    const Var* var = found->second;
    if (!solved_.get(var) && fallback) solved_[var] = build.convert(fallback, var->type);
    return solved_.get(var) ? apply(solved_.get(var)) : nullptr;
  }

  std::optional<int64_t> numberOf(Field field) { return valueOf(field) ? literalValue(valueOf(field)) : std::nullopt; }

  /// Gives unknowns the values that make `condition` hold. Where it offers a choice, no size is tied down.
  void solve(Expr condition, bool isChoice) {
    const auto* binary = condition->as<Binary>();
    if (binary && (binary->op == BinaryOp::And || binary->op == BinaryOp::Or)) {
      for (const Expr side : {binary->left, binary->right}) solve(apply(side), isChoice || binary->op == BinaryOp::Or);
    }
    if (!binary || binary->op != BinaryOp::Equal) return;
    for (auto [side, value] : {std::pair(binary->right, binary->left), std::pair(binary->left, binary->right)}) {
      const Var* var = withoutCasts(side)->as<Var>();
      const FieldKind kind = var && fieldOf(var) ? fieldOf(var)->kind : kValue;
      if ((kind == kValue && var != count_) || mentions(value, var)) continue;
      if (isChoice && kind != kTypeIndex && kind != kStrides) continue;
      if (kind == kTypeIndex && isLiteral(value, kNoneIndex)) value = build.integer(kTensorIndex);
      solved_[var] = build.convert(value, var->type);
      return;
    }
  }

  // Fetching and folding.

  Expr fetch(const Call& call) {
    const Expr base = apply(call.args[0]);
    const int64_t index = literalValue(call.args[1]).value_or(-1);
    const int64_t kind = literalValue(call.args[2]).value_or(0);
    const Field outer = fieldOf(base).value_or(Field{});
    if (base == args_ && index >= 0 && (kind == kTypeIndex || kind == kValue))
      return apply(unknown({index, static_cast<FieldKind>(kind)}, call.type));
    if (outer.kind == kTensor && index == 0 && kind == kDeviceId) return build.constant(0, call.type);
    if (outer.kind == kTensor && index == 0 && kind >= kData && kind <= kDeviceType)
      return apply(unknown({outer.argument, static_cast<FieldKind>(kind)}, call.type));
    return kind == kElement && call.type == kInt64 ? element(base, call.args[1]) : nullptr;
  }

  /// Null unless `array` is the shape or the strides of a tensor.
  Expr element(Expr array, Expr index) {
    const Field field = fieldOf(array).value_or(Field{});
    const int64_t axis = literalValue(index).value_or(-1);
    if ((field.kind != kShape && field.kind != kStrides) || axis < 0) return nullptr;
    return apply(unknown({field.argument, field.kind, axis}, kInt64));
  }

  /// Only the arm that is taken is looked at, since the other may fetch the same field as another type.
  Expr choose(Expr condition, Expr ifTrue, Expr ifFalse) {
    const std::optional<int64_t> holds = literalValue(apply(condition));
    return holds ? apply(*holds != 0 ? ifTrue : ifFalse) : nullptr;
  }

  /// Null for a call that stays.
  Expr foldCall(const Call& call) {
    if (asOpaque(&call, "tvm_struct_get") && call.args.size() == 3) return fetch(call);
    if (call.op == Intrinsic::IfThenElse) return choose(call.args[0], call.args[1], call.args[2]);
    if (call.args.empty() || !call.args[0]->type.isHandle()) return nullptr;
    const Expr pointer = apply(call.args[0]);
    const bool isPassed =
        pointer == args_ || fieldOf(pointer) || (pointer->as<Var>() && isData_.get(pointer->as<Var>()));
    if (!isPassed) return nullptr;
    if (call.op == Intrinsic::IsNullPointer) return build.boolean(false);
    if (call.op == Intrinsic::Reinterpret && call.type.isHandle()) return pointer;
    const bool skipsHeader = call.op == Intrinsic::AddByteOffset && isLiteral(call.args[1], kObjectHeaderBytes);
    const Field object = fieldOf(pointer).value_or(Field{});
    return skipsHeader && object.kind == kValue ? unknown({object.argument, kTensor}, kHandle) : nullptr;
  }

  Expr foldCast(DType type, Expr operand) {
    // A number is passed at its widest, so the cast that follows gives the parameter's type.
    if (const std::optional<Field> field = fieldOf(operand); field && field->kind == kValue) {
      const Var* scalar = arguments_[field->argument].scalar = build.var(operand->cast<Var>().name, type);
      solved_[operand->as<Var>()] = build.convert(scalar, operand->type);
      return scalar;
    }
    const auto* widened = operand->as<Cast>();
    const bool returns = widened && widened->operand->type == type && type.isIndex() && operand->type == kInt64;
    return returns ? widened->operand : build.convert(operand, type);
  }

  Expr rewriteExpr(Expr e) override {
    Expr folded = nullptr;
    if (const auto* call = e->as<Call>()) folded = foldCall(*call);
    if (const auto* select = e->as<Select>()) folded = choose(select->condition, select->ifTrue, select->ifFalse);
    if (const auto* load = e->as<Load>(); load && load->buffer->isFlat() && load->type == kInt64)
      folded = element(apply(load->buffer->data), load->indices[0]);
    if (folded) return folded;

    const Expr result = descend(e);
    if (const Var* var = result->as<Var>()) return solved_.get(var) ? apply(solved_.get(var)) : var;
    if (const auto* unary = result->as<Unary>(); unary && unary->op == UnaryOp::Not && literalValue(unary->operand))
      return build.negation(unary->operand);
    if (result == e) return e;
    if (const auto* cast = result->as<Cast>()) return foldCast(cast->type, cast->operand);
    const auto* binary = result->as<Binary>();
    if (!binary || binary->left->type.isFloat()) return result;
    const bool isIdentity = binary->op == BinaryOp::Equal && binary->type == kBool && result->effect == Effect::Pure &&
                            equal(binary->left, binary->right);
    return isIdentity ? build.boolean(true) : build.fold(binary->op, binary->left, binary->right);
  }

  /// Gives whether the let has done its work.
  bool absorb(const Var* var, Expr value) {
    // `n = shape[0]` makes `n` a symbol, and so does `offset = byte_offset / 4`.
    const Binary* quotient = asBinary(withoutCasts(value), BinaryOp::Div);
    const Expr fetched = quotient && literalValue(quotient->right) ? quotient->left : withoutCasts(value);
    const Field field = fieldOf(fetched).value_or(Field{});
    if (field.kind == kByteOffset || (field.axis >= 0 && !quotient)) {
      const Expr whole = build.convert(var, fetched->type);
      solved_[fetched->as<Var>()] = quotient ? build.mul(whole, quotient->right) : whole;
      if (field.kind == kByteOffset) {
        arguments_[field.argument].elemOffset = var;
        arguments_[field.argument].offsetBytes = quotient ? *literalValue(quotient->right) : 1;
      }
      symbols_.push_back(var);
      return true;
    }
    if (field.kind == kTypeIndex) {
      std::string_view& name = arguments_[field.argument].name = var->name;
      for (const std::string_view suffix : {"_type_index", "_handle"})
        name.remove_suffix(name.ends_with(suffix) && name != suffix ? suffix.size() : 0);
    }
    if (field.kind == kData) {
      if (DType& pointee = arguments_[field.argument].pointee; pointee.isVoid()) pointee = var->pointee;
      return false;
    }
    const Var* other = value->as<Var>();
    if (!literalValue(value) && !(other && (fieldOf(other) || other->pointee == var->pointee))) return false;
    replace(var, value);
    return true;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* let = s->as<Let>()) {
      const Expr value = apply(let->value);
      if (value == let->value || !absorb(let->var, value)) out.push_back(build.let(let->var, value));
      return;
    }
    if (const auto* check = s->as<Assert>()) {
      if (!isConditional_ && !hasParameters_) solve(apply(check->condition), false);
      if (isLiteral(apply(check->condition), 1)) return;
    }
    if (const auto* declare = s->as<Declare>()) {
      const FieldKind kind = fieldOf(apply(declare->buffer->data)).value_or(Field{}).kind;
      if (kind == kShape || kind == kStrides) return;
    }
    if (const auto* attr = s->as<Attr>()) {
      constexpr std::string_view kKeys[] = {"storage_alignment", "device_id", "device_type", "compute_scope"};
      if (std::ranges::count(kKeys, attr->key) > 0) return rewriteBody(attr->body, out);
    }
    if (const auto* branch = s->as<If>()) {
      if (const std::optional<int64_t> holds = literalValue(apply(branch->condition)))
        return rewriteBody(*holds != 0 ? branch->thenBody : branch->elseBody, out);
    }
    const bool outer = std::exchange(isConditional_, isConditional_ || !s->as<Attr>());
    out.push_back(descend(s));
    isConditional_ = outer;
  }

  /// A packed function returns its status, and leaves its value in `result`.
  void rewriteBody(Body body, StmtList& out) override {
    for (; !body.empty(); body = body.subspan(1)) {
      const bool mayReturn = body.size() > kSlotStatements && body[kSlotStatements]->as<Jump>();
      const Expr value = mayReturn ? storedNumber(body, result_, 0) : nullptr;
      if (value) body = body.subspan(kSlotStatements);
      const auto* jump = body[0]->as<Jump>();
      if (!jump || !jump->value || hasParameters_) {
        apply(body[0], out);
        continue;
      }
      build.loc = jump->loc;
      if (!isLiteral(jump->value, 0))
        out.push_back(build.assertion(build.equals(apply(jump->value), 0), "the function returns an error"));
      if (value && function_.returnType.isVoid()) function_.returnType = value->type;
      out.push_back(
          build.stmt(Jump{{}, JumpKind::Return, value ? build.convert(apply(value), function_.returnType) : nullptr}));
    }
  }

  // The parameters.

  Param parameter(int64_t i) {
    build.loc = function_.loc;
    const Argument& argument = arguments_[i];
    const auto value = unknowns_.find({i, unknowns_.contains({i, kTensor}) ? kTensor : kValue});
    if (value == unknowns_.end()) refuse(function_.loc, concat("nothing fetches '", argument.name, "'"));
    const DType type = value->second->type;
    const Var* var = argument.scalar ? argument.scalar : value->second;
    const int64_t index = value->first.kind == kTensor ? kTensorIndex
                          : type == kFloat64           ? kFloatIndex
                          : type != kInt64             ? -1
                          : var->type.isBool()         ? kBoolIndex
                                                       : kIntIndex;
    if (numberOf({i, kTypeIndex}) != index)
      refuse(var->loc, concat("'", argument.name, "' is not fetched as the type that it is checked for"));
    return unknowns_.contains({i, kRank}) ? Param{build.pointer(argument.name, kVoid), tensor(i)} : Param{var};
  }

  const Buffer* tensor(int64_t i) {
    const Argument& argument = arguments_[i];
    const auto number = [&](FieldKind kind) { return numberOf({i, kind}).value_or(-1); };
    const int64_t rank = number(kRank);
    // A type that is smaller than a byte is not checked, and some may go by several codes.
    const DType dtype =
        number(kTypeCode) < 0 ? argument.pointee : typeOfCode(number(kTypeCode), number(kTypeBits), number(kTypeLanes));
    if (rank < 0 || rank > kMostAxes || dtype.isVoid())
      refuse(function_.loc, concat("no assert gives '", argument.name, "' a rank and a type"));
    valueOf({i, kTypeCode}, build.index(codeOfType(dtype)));
    valueOf({i, kTypeBits}, build.index(dtype.bits));
    valueOf({i, kTypeLanes}, build.index(dtype.lanes));

    if (argument.elemOffset && argument.offsetBytes != (dtype.totalBits() + 7) / 8)
      refuse(argument.elemOffset->loc, concat("this offset does not count elements of ", dtype));
    for (const auto& [field, var] : unknowns_) {
      if (field.argument == i && field.axis >= rank)
        refuse(var->loc, concat("'", argument.name, "' has no axis ", field.axis));
    }

    ExprList shape;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Field size{i, kShape, axis};
      if (!valueOf(size)) symbols_.push_back(unknown(size, kInt64));
      shape.push_back(narrowed(valueOf(size) ? valueOf(size) : symbols_.back()));
    }
    ExprList strides(shape);
    bool isCompact = true;
    Expr dense = build.integer(1);
    for (int64_t axis = rank; axis-- > 0;) {
      strides[axis] = narrowed(valueOf({i, kStrides, axis}, dense));
      isCompact = isCompact && equal(narrowed(dense), strides[axis]);
      dense = build.mul(dense, shape[axis]);
    }
    const Expr bytes = valueOf({i, kByteOffset}, build.integer(0));
    const Expr offset =
        argument.elemOffset ? argument.elemOffset : narrowed(build.floorDiv(build.mul(bytes, 8), dtype.totalBits()));

    const Var* data = build.pointer(argument.name, dtype);
    isData_[data] = true;
    valueOf({i, kData}, data);
    return build.buffer({.name = argument.name,
                         .dtype = dtype,
                         .data = data,
                         .shape = build.list(shape),
                         .strides = isCompact ? Exprs() : build.list(strides),
                         .elemOffset = isLiteral(offset, 0) ? nullptr : offset});
  }

  /// A size as it was before it was compared with a field of 64 bits.
  Expr narrowed(Expr size) {
    if (const std::optional<int64_t> literal = literalValue(size)) return build.index(*literal);
    return size->as<Cast>() && size->type == kInt64 ? size->cast<Cast>().operand : size;
  }

  Function& function_;
  const Var* const args_;
  const Var* const count_;
  const Var* const result_;
  std::map<int64_t, Argument> arguments_;
  std::map<Field, const Var*> unknowns_;
  VarMap<std::optional<Field>> fields_;
  VarMap<Expr> solved_;
  VarMap<bool> isData_;
  VarList symbols_;
  bool hasParameters_ = false;
  /// An assert that may be passed by says nothing of the arguments.
  bool isConditional_ = false;
};

}  // namespace

void unpackArguments(Builder& build) {
  const Function& function = build.function();
  if (std::ranges::none_of(function.params, [](const Param& param) { return param.var->name == "num_args"; })) return;
  if (function.params.size() != 4 || function.params[2].var->type != kInt32) {
    fail(function.loc, "cannot unpack the arguments of '", function.name,
         "': tirflat knows only the packed API of TVM's FFI, which has four parameters");
  }
  Unpacker(build).unpack();
}

}  // namespace tirflat::raising

namespace tirflat {
namespace {

/// Nothing where that depends on a symbol.
std::optional<int64_t> literalStride(const Buffer& buffer, size_t axis) {
  if (!buffer.strides.empty()) return literalValue(buffer.strides[axis]);
  int64_t stride = 1;
  for (const Expr extent : buffer.shape.subspan(axis + 1)) {
    if (!literalValue(extent) || __builtin_mul_overflow(stride, *literalValue(extent), &stride)) return std::nullopt;
  }
  return stride;
}

}  // namespace

std::optional<std::string> findRejectedArgument(const Function& first, const Function& second) {
  if (!hasFlag(second.attributes, raising::kUnpacked)) return std::nullopt;
  for (size_t i = 0; i < std::min(first.params.size(), second.params.size()); ++i) {
    const Buffer* given = first.params[i].buffer;
    const Buffer* wanted = second.params[i].buffer;
    if (!given || !wanted) continue;
    const auto demands = [&](const auto&... parts) {
      return concat("the second demands that '", wanted->name, "' has ", parts...);
    };
    if (given->rank() != wanted->rank()) return demands(wanted->rank(), " dimensions");
    for (size_t axis = 0; axis < wanted->rank(); ++axis) {
      const std::optional<int64_t> extent = literalValue(wanted->shape[axis]);
      if (extent && extent != literalValue(given->shape[axis]))
        return demands("the extent ", *extent, " on axis ", axis);
      const std::optional<int64_t> stride = extent == 1 ? std::nullopt : literalStride(*wanted, axis);
      if (stride && *stride != literalStride(*given, axis).value_or(*stride))
        return demands("the stride ", *stride, " on axis ", axis);
    }
  }
  return std::nullopt;
}

}  // namespace tirflat
