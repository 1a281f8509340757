// The calls that stay calls, and the places where TVMScript writes their types.

#include "script/read/reader.h"

namespace tirflat::script {
namespace {

bool namesType(Value value) { return value.is(Kind::String) || value.is(Kind::Type) || value.is(Kind::Builtin); }

/// TVM's names for the arguments that people pass by keyword.
std::span<const std::string_view> parameterNames(Intrinsic op) {
  static constexpr std::string_view kIfThenElse[] = {"cond", "t", "f"};
  static constexpr std::string_view kAccessPointer[] = {"ptype", "data", "offset", "extent", "rw_mask"};
  static constexpr std::string_view kStorageSync[] = {"storage_scope", "is_load", "num_blocks"};
  static constexpr std::string_view kDp4a[] = {"vec1", "vec2", "acc"};
  static constexpr std::string_view kValue[] = {"value"};
  static constexpr std::string_view kMath[] = {"x", "y"};
  switch (op) {
    case Intrinsic::IfThenElse: return kIfThenElse;
    case Intrinsic::AccessPointer: return kAccessPointer;
    case Intrinsic::StorageSync: return kStorageSync;
    case Intrinsic::Dp4a: return kDp4a;
    case Intrinsic::Reinterpret: return kValue;
    default: return isMath(op) ? std::span<const std::string_view>(kMath) : std::span<const std::string_view>();
  }
}

/// Takes a call apart, step by step.
class CallReader {
 public:
  CallReader(Reader& r, Intrinsic op, std::string_view name, const Arguments& arguments, Value type)
      : r_(r), op_(op), name_(name), loc_(arguments.loc), values_(arguments.positional), type_(type) {
    for (const Keyword& keyword : arguments.keywords) {
      keyword.name == "dtype" ? void(type_ = keyword.value) : keywords_.push_back(keyword);
    }
  }

  Expr read() {
    if (isTileLangsForm()) op_ = Intrinsic::Opaque;
    if (op_ == Intrinsic::Opaque) return recognizeInstruction(r_, readOpaque());
    // Of a tensor map, which only a TMA instruction can take.
    if (op_ == Intrinsic::AddressOf && values_.size() == 1 && values_[0].as<Var>() &&
        values_[0].expr->type.isHandle()) {
      return r_.at(loc_).namedCall(Intrinsic::Opaque, infoOf(op_).name, {values_[0].expr}, kHandle);
    }
    const ResultRule rule = infoOf(op_).result;
    if (op_ == Intrinsic::Dp4a && !type_ && !values_.empty() && !namesType(values_[0]))
      type_ = r_.string("int32", loc_);
    if (rule == ResultRule::WrittenFirst) takeTypeFirst();
    if (op_ == Intrinsic::CallExtern || op_ == Intrinsic::CallPureExtern) return readExtern();
    placeKeywords();
    adaptOperands();
    ExprList operands;
    for (const Value& value : values_) operands.push_back(toExpr(r_, value));
    // A dotted name is kept, since the TVM that wrote it knows no other.
    const std::string_view name = name_.find('.') == name_.npos ? infoOf(op_).name : name_;
    const bool tiesToEven = op_ == Intrinsic::Round && r_.module.dialect != Dialect::Classic;
    return r_.at(loc_).namedCall(tiesToEven ? Intrinsic::NearbyInt : op_, name, operands, resultType(rule));
  }

 private:
  /// TileLang has instructions of the same names, which take no type and fewer arguments.
  bool isTileLangsForm() const {
    const bool isShared = op_ == Intrinsic::PtxCpAsync || op_ == Intrinsic::PtxLdmatrix;
    return isShared && name_ == infoOf(op_).name && (values_.size() == 3 || values_.size() == 4) &&
           !namesType(values_[0]);
  }

  void dropFirst() { values_ = ValueList(Values(values_).subspan(1)); }

  void takeTypeFirst() {
    if (type_) return;
    if (values_.empty() || !namesType(values_[0])) fail(loc_, "T.", name_, " needs a dtype as its first argument");
    type_ = values_[0];
    dropFirst();
  }

  DType resultType(ResultRule rule) const {
    if (rule == ResultRule::WrittenFirst) return toDType(type_);
    // Elsewhere TVM ignores `dtype=`, so that real files hold any at all.
    if (op_ == Intrinsic::AccessPointer) return type_ && toDType(type_).isInteger() ? toDType(type_) : kHandle;
    if (rule != ResultRule::Given) return kVoid;
    return type_ ? toDType(type_) : defaultResultType(op_);
  }

  void placeKeywords() {
    const std::span<const std::string_view> names = parameterNames(op_);
    for (size_t placed = 0; placed < keywords_.size(); ++placed) {
      const Keyword* next = keywords_.begin();
      while (next != keywords_.end() && (values_.size() >= names.size() || next->name != names[values_.size()])) ++next;
      if (next == keywords_.end()) fail(keywords_[0].value.loc, "T.", name_, " takes these arguments by position");
      values_.push_back(next->value);
    }
  }

  void promote(size_t first) {
    for (size_t pass = 0; pass < 2; ++pass) {
      for (size_t i = first + 1; i < values_.size(); ++i) {
        const auto [a, b] = promoted(r_, values_[first], values_[i]);
        values_[first] = Value::of(a, values_[first].loc);
        values_[i] = Value::of(b, values_[i].loc);
      }
    }
  }

  /// Does what TVM's Python wrapper of each intrinsic does to its arguments.
  void adaptOperands() {
    if (values_.empty()) return;
    Value& first = values_[0];
    switch (op_) {
      case Intrinsic::IfThenElse: promote(1); [[fallthrough]];
      case Intrinsic::Assume: first = Value::of(toCondition(r_, first), first.loc); break;
      case Intrinsic::AddressOf:
        first = Value::of(first.isBuffer() ? firstElement(first) : toLoad(r_, first), first.loc);
        break;
      case Intrinsic::AccessPointer:
        if (namesType(first))
          first = Value::of(r_.build.call(Intrinsic::TypeAnnotation, {}, toDType(first)), first.loc);
        // TVM 0.27 prints some bases without their `.data`.
        if (values_.size() > 1 && values_[1].isBuffer())
          values_[1] = Value::of(r_.current(values_[1].buffer->data), values_[1].loc);
        break;
      case Intrinsic::StorageSync:
        // From TVM 0.25 the arguments of a grid barrier are filled in for every scope.
        if (first.is(Kind::String) && toString(first) != "global") values_.truncate(1);
        break;
      case Intrinsic::Ldexp: break;
      default:
        if (isMath(op_)) promote(0);
    }
  }

  Expr firstElement(Value buffer) {
    ValueList zeros;
    while (zeros.size() < buffer.buffer->rank()) zeros.push_back(Value::ofInteger(0, buffer.loc));
    return toLoad(r_, subscriptBuffer(r_, buffer, zeros, buffer.loc));
  }

  Expr readExtern() {
    if (values_.empty()) fail(loc_, "T.", name_, " needs the name of the function to call");
    if (!keywords_.empty()) fail(keywords_[0].value.loc, "T.", name_, " takes its arguments by position");
    const std::string_view callee = toString(values_[0]);
    ExprList operands;
    for (const Value& value : Values(values_).subspan(1)) {
      // Back ends for accelerators name constants that lie outside the program in this way.
      leaveMemoryToCaller(r_, value);
      operands.push_back(toExpr(r_, value));
    }
    // TVM's tensor intrinsics leave this call, also for the mixed signs that CUDA's function lacks.
    if (callee == "__dp4a" && operands.size() == 3) return r_.at(loc_).call(Intrinsic::Dp4a, operands, toDType(type_));
    return r_.at(loc_).namedCall(op_, callee, operands, toDType(type_));
  }

  const Call* readOpaque() {
    const OpaqueResult result = opaqueResult(name_);
    if (result.spelling == DTypeSpelling::First) takeTypeFirst();
    if (result.spelling == DTypeSpelling::Last && !type_ && !values_.empty() && namesType(values_.back())) {
      type_ = values_.back();
      values_.pop_back();
    }
    DType type = result.spelling == DTypeSpelling::Fixed || !type_ ? result.type : toDType(type_);
    ExprList operands;
    for (const Value& value : values_) operands.push_back(toOperand(r_, value));
    if (!type_ && static_cast<size_t>(result.argument) < operands.size()) type = operands[result.argument]->type;
    const Annotations keywords = toAnnotations(r_, keywords_);
    return r_.at(loc_).namedCall(op_, name_, operands, type, keywords);
  }

  Reader& r_;
  Intrinsic op_;
  std::string_view name_;
  SourceLoc loc_;
  ValueList values_;
  SmallVector<Keyword, 4> keywords_;
  Value type_;
};

}  // namespace

Expr makeCall(Reader& r, Intrinsic op, std::string_view name, const Arguments& arguments, Value type) {
  return CallReader(r, op, name.empty() ? arguments.callee : name, arguments, type).read();
}

Expr assumeType(Reader& r, Expr e, DType type) {
  const Call* call = e->type.isVoid() ? asCall(e, Intrinsic::Opaque) : nullptr;
  return call ? r.at(e->loc).namedCall(call->op, call->name, call->args, type, call->keywords) : e;
}

}  // namespace tirflat::script
