// Calls: to intrinsics, to the C math library, and to the other functions of the module.

#include "interp/compiler.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

/// The intrinsic that a function of the C math library computes, such as `Exp` for "expf".
std::optional<Intrinsic> mathFunctionNamed(std::string_view name) {
  for (std::string_view stem : {name, name.ends_with('f') ? name.substr(0, name.size() - 1) : name}) {
    const Intrinsic op = stem == "rint" ? Intrinsic::NearbyInt : intrinsicNamed(stem);
    if (isMath(op) && op != Intrinsic::Sigmoid) return op;
  }
  return std::nullopt;
}

}  // namespace

Value Compiler::call(const Call& node) {
  using enum Intrinsic;
  const Exprs args = node.args;
  if (isMath(node.op)) return math(node.op, node);
  if (isWarpShuffle(node.op)) return warpShuffle(node);
  switch (node.op) {
    case CallFunction:
    case CallExtern:
    case CallPureExtern: return callByName(node);
    case IfThenElse: {
      if (!args[0]->type.isScalar()) refuse(node.loc, "T.if_then_else needs a scalar condition; use T.Select");
      return choose(
          scalar(args[0]), [&] { return value(args[1]); }, [&] { return value(args[2]); });
    }
    case Likely:
    case ThreadInvariant: return value(args[0]);
    case Assume:
      if (findExpr(args[0], [](Expr e) { return asCall(e, Undef) != nullptr; })) break;
      require(scalar(args[0]), node.loc, [](Machine&, Lane) { return "the assumption does not hold"; });
      break;
    case Undef:
    case Prefetch: break;
    case Reinterpret: return reinterpret(node);
    case AddressOf:
      if (const auto* place = args[0]->as<Load>()) return {addressOf(*place)};
      refuse(node.loc, "T.address_of needs an element of a buffer");
    case AccessPointer: return {accessPointer(node)};
    case AddByteOffset: {
      const Reg pointer = scalar(args[0]);
      return {advance(pointer, scalar(args[1]), 8, node.loc)};
    }
    case IsNullPointer: return {compare(BinaryOp::Equal, scalar(args[0]), constant(0), kHandle)};
    case Disjoint: {
      const auto test = [](Machine&, Lane, Word a, Word aBytes, Word b, Word bBytes, Word mayBeSame) -> Word {
        const int64_t gap = (Pointer::offsetOf(b) - Pointer::offsetOf(a)) / 8;
        return Pointer::memoryOf(a) != Pointer::memoryOf(b) || std::min(aBytes, bBytes) <= 0 || gap >= aBytes ||
               -gap >= bBytes || (mayBeSame && a == b);
      };
      return {map(test, scalar(args[0]), scalar(args[1]), scalar(args[2]), scalar(args[3]), scalar(args[4]))};
    }
    case AtomicAdd: return atomicAdd(node);
    case IsFinite:
    case IsInf:
    case IsNan:
    case Popcount:
    case Clz:
    case QMultiplyShift:
    case QMultiplyShiftPerAxis: return math(node.op, node);
    case Dp4a: return dotProduct(node);
    case VectorLow:
    case VectorHigh:
    case VectorCombine: {
      Value joined;
      for (Expr vector : args) joined.append(value(vector));
      const std::span<const Reg> lanes = joined;
      const auto count = static_cast<size_t>(node.type.lanes);
      if (count > lanes.size())
        refuse(node.loc, "T.", node.name, " cannot make ", node.type, " from ", lanes.size(), " lanes");
      return Value(node.op == VectorHigh ? lanes.last(count) : lanes.first(count));
    }
    case WarpActiveMask: return {activeMask()};
    case StorageSync: barrier(node); break;
    case ThreadAllReduce: allReduce(node); break;
    case FillFragment:
    case LoadMatrixSync:
    case StoreMatrixSync:
    case MmaSync:
    case BmmaSync:
    case AndBmmaSync: wmma(node); break;
    case PtxCpAsync:
    case PtxCommitGroup:
    case PtxWaitGroup: asyncCopy(node); break;
    case PtxLdmatrix: loadMatrices(node); break;
    case PtxMma: ptxMma(node); break;
    case MmaFill:
    case MmaStore: accumulatorTransfer(node); break;
    default: refuse(node.loc, "T.", node.name, " cannot be run: the interpreter has no meaning for it");
  }
  return zeros(node.type);
}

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
    if (node.args.size() >= info.minArguments && node.args.size() <= info.maxArguments) return math(*op, node);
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
    if (param.buffer) declare(*param.buffer, variable(*param.buffer->data)[0]);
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
  if (!param.buffer) return;
  callee.vars[param.buffer->data] = keep<Reg>(passed);
  if (!whole || whole->rank() != param.buffer->rank()) return;
  const View& view = viewOf(whole, argument->loc);
  for (size_t axis = 0; axis < whole->rank(); ++axis) {
    const auto* size = param.buffer->shape[axis]->as<Var>();
    if (size && callee.vars.get(size).empty()) callee.vars[size] = {&view.dimensions[axis].extent, 1};
  }
}

Value Compiler::reinterpret(const Call& node) {
  const DType from = node.args[0]->type;
  if (from.totalBits() != node.type.totalBits()) {
    refuse(node.loc, "T.reinterpret cannot make ", node.type, " from ", from, ", which has another size");
  }
  Value lanes = value(node.args[0]);
  if (from.isHandle()) lanes[0] = map([](Machine&, Lane, Word x) { return Pointer::toInteger(x); }, lanes[0]);
  lanes = regroup(lanes, from, node.type);
  if (node.type.isHandle()) lanes[0] = map([](Machine&, Lane, Word x) { return Pointer::fromInteger(x); }, lanes[0]);
  return lanes;
}

Value Compiler::regroup(const Value& lanes, DType from, DType to) {
  Value result;
  for (int start = 0; start < to.totalBits(); start += to.bits) {
    Reg bits = constant(0);
    for (int i = start / from.bits; i * from.bits < start + to.bits; ++i) {
      const auto merge = [from, to, shift = i * from.bits - start](Machine&, Lane, Word merged, Word part) {
        const uint64_t own = part & lowBits(from.bits);
        return wrap(merged | (shift >= 0 ? own << shift : own >> -shift), to);
      };
      bits = map(merge, bits, lanes[i]);
    }
    result.push_back(bits);
  }
  return result;
}

Reg Compiler::accessPointer(const Call& node) {
  if (!node.type.isHandle())
    refuse(node.loc, "an address in the units of a tagged memory cannot be run before lowering");
  const auto pointer = AccessPointer::of(node);
  const Reg base = scalar(pointer.base);
  return advance(base, scalar(pointer.offset), pointer.element.totalBits(), node.loc);
}

Reg Compiler::advance(Reg pointer, Reg count, int bits, SourceLoc loc) {
  const auto compute = [bits, at = where(loc)](Machine& m, Lane lane, Word base, Word offset) {
    return m.advance(base, offset, bits, at, lane);
  };
  return map(compute, pointer, count);
}

Value Compiler::atomicAdd(const Call& node) {
  const DType type = node.args[1]->type.element();
  requireStorable(type, node.loc);
  Access access = *accessBy(node);
  access.atomic = true;
  const auto add = [type, access](Machine& m, Lane lane, Word pointer, Word term) {
    const Word old = wrap(m.read(pointer, type.bits, access, lane), type);
    const Word sum = type.isFloat() ? m.rounded(toReal(old, type) + toReal(term, type), type)
                                    : applyInteger(BinaryOp::Add, old, term, type).value;
    m.write(pointer, type.bits, sum, access, lane);
    return old;
  };
  const Reg pointer = scalar(node.args[0]);
  Value result;
  for (Reg term : value(node.args[1])) {
    const Reg place = advance(pointer, constant(static_cast<Word>(result.size())), type.bits, node.loc);
    result.push_back(mapAlong(perLane(), add, place, term));
  }
  return result;
}

}  // namespace tirflat::interp
