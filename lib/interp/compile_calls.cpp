// Calls to the C math library, and to the other functions of the module.

#include "interp/intrinsics.h"

namespace tirflat::interp {
namespace {

/// The intrinsic that a function of the C math library computes, such as `Exp` for "expf".
std::optional<Intrinsic> mathFunctionNamed(std::string_view name) {
  // CUDA has the same functions for halves, as in "hexp", and fast ones, as in "__expf".
  if (name.starts_with("__")) name.remove_prefix(2);
  const std::string_view ofHalf = name == "habs" ? "fabs" : name.starts_with('h') ? name.substr(1) : name;
  for (std::string_view stem : {name, ofHalf, name.ends_with('f') ? name.substr(0, name.size() - 1) : name}) {
    const Intrinsic op = stem == "rint" ? Intrinsic::NearbyInt : intrinsicNamed(stem);
    if (isMath(op) && op != Intrinsic::Sigmoid) return op;
  }
  return std::nullopt;
}

}  // namespace

Value Compiler::zeros(DType type) {
  Value result;
  for (int i = 0; i < type.lanes; ++i) result.push_back(constant(0));
  return result;
}

Value Compiler::callByName(const Call& node) {
  if (functions_.empty()) {
    for (const Function& function : program_.module) functions_.emplace(function.name, &function);
  }
  if (const auto callee = functions_.find(node.name); callee != functions_.end()) return expand(*callee->second, node);
  if (node.op == Intrinsic::CallFunction)
    refuse(node.loc, "'", node.name, "' cannot be run: the module has no such function");
  if (const std::optional<Intrinsic> op = mathFunctionNamed(node.name)) {
    const IntrinsicInfo& info = infoOf(*op);
    Call intrinsic = node;
    intrinsic.op = *op;
    if (node.args.size() >= info.minArguments && node.args.size() <= info.maxArguments) return math(*this, intrinsic);
  }
  refuse(node.loc, "the external function '", node.name, "' cannot be run: only those of the C math library can");
}

Value Compiler::expand(const Function& callee, const Call& node) {
  constexpr int kMaxCallDepth = 32;
  int depth = 0;
  for (const Frame* frame = frame_; frame; frame = frame->caller) {
    if (frame->function.name == callee.name) refuse(node.loc, "'", callee.name, "' calls itself, which cannot be run");
    if (++depth > kMaxCallDepth) refuse(node.loc, "calls that nest more than ", kMaxCallDepth, " deep cannot be run");
  }
  if (node.args.size() != callee.params.size()) {
    refuse(node.loc, "'", callee.name, "' takes ", callee.params.size(), " arguments, not ", node.args.size());
  }
  Frame inner{callee, frame_};
  for (size_t i = 0; i < node.args.size(); ++i) passArgument(node.args[i], callee.params[i], inner);
  for (int lane = 0; !callee.returnType.isVoid() && lane < callee.returnType.lanes; ++lane) {
    inner.result.push_back(fresh(perLane()));
  }
  const Override inCallee(frame_, &inner);
  for (const Param& param : callee.params) {
    if (param.buffer) declare(*param.buffer, number(variable(*param.buffer->data)[0], node.loc));
  }
  const Code code = capture([&] { body(callee.body); });
  emit([code](Machine& m) { m.runCatching(code, Machine::jumpBit(JumpKind::Return)); });
  if (inner.result.size() != static_cast<size_t>(node.type.lanes) || node.type.isVoid()) return zeros(node.type);
  for (Reg& lane : inner.result) lane = cast(lane, callee.returnType, node.type, node.loc);
  return inner.result;
}

/// A whole buffer also gives its sizes to the variables in the parameter's shape.
void Compiler::passArgument(Expr argument, const Param& param, Frame& callee) {
  const auto* reference = argument->as<DatumRef>();
  const Buffer* whole = reference ? reference->datum->buffer : nullptr;
  if (whole) argument = whole->data;
  const DType type = param.var->type;
  if (argument->type.lanes != type.lanes || argument->type.isHandle() != type.isHandle() || argument->type.isVoid()) {
    refuse(argument->loc, "'", param.var->name, "' has type ", type, ", but is given a value of type ", argument->type);
  }
  Value passed = value(argument);
  for (Reg& lane : passed) lane = cast(lane, argument->type, type, argument->loc);
  callee.vars[param.var] = keep<Reg>(passed);
  const Var* base = type.isHandle() ? baseOf(argument) : nullptr;
  Memory* origin = callee.origins[param.var] = base ? frame_->origins.get(base) : nullptr;
  if (!param.buffer) return;
  callee.origins[param.buffer->data] = origin;
  callee.vars[param.buffer->data] = keep<Reg>(passed);
  if (!whole || whole->rank() != param.buffer->rank()) return;
  const View& view = viewOf(whole, argument->loc);
  for (size_t axis = 0; axis < whole->rank(); ++axis) {
    const auto* size = param.buffer->shape[axis]->as<Var>();
    if (size && callee.vars.get(size).empty()) callee.vars[size] = {&view.dimensions[axis].extent, 1};
  }
}

Reg Compiler::advance(Reg pointer, Reg count, int bits, SourceLoc loc) {
  const auto compute = [bits, at = where(loc)](Machine& m, Lane lane, Word base, Word offset) {
    return m.advance(base, offset, bits, at, lane);
  };
  return map(compute, pointer, count);
}

}  // namespace tirflat::interp
