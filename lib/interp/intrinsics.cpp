#include "interp/intrinsics.h"

#include "interp/profiler.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

/// So few that the blocks of a persistent kernel take several tiles each.
constexpr Word kMultiprocessors = 4;

Value ifThenElse(Compiler& c, const Call& node) {
  if (!node.args[0]->type.isScalar()) c.refuse(node.loc, "T.if_then_else needs a scalar condition; use T.Select");
  const auto side = [&](Expr e) { return [&c, e] { return c.value(e); }; };
  return c.choose(&node, c.operand(node.args[0]), side(node.args[1]), side(node.args[2]));
}

void assume(Compiler& c, const Call& node) {
  if (findExpr(node.args[0], [](Expr e) { return asCall(e, Intrinsic::Undef) != nullptr; })) return;
  c.require(c.claim(node.args[0]), node.loc, [](Machine&, Lane) { return "the assumption does not hold"; });
}

Reg disjoint(Compiler& c, Exprs args) {
  const auto test = [](Machine&, Lane, Word a, Word aBytes, Word b, Word bBytes, Word mayBeSame) -> Word {
    const int64_t gap = (Pointer::offsetOf(b) - Pointer::offsetOf(a)) / 8;
    return Pointer::memoryOf(a) != Pointer::memoryOf(b) || std::min(aBytes, bBytes) <= 0 || gap >= aBytes ||
           -gap >= bBytes || (mayBeSame && a == b);
  };
  return c.map(test, c.scalar(args[0]), c.scalar(args[1]), c.scalar(args[2]), c.scalar(args[3]), c.scalar(args[4]));
}

Reg isAligned(Compiler& c, Exprs args) {
  const auto test = [](Machine&, Lane, Word pointer, Word bytes) -> Word {
    return bytes > 0 && Pointer::offsetOf(pointer) / 8 % bytes == 0;
  };
  return c.map(test, c.scalar(args[0]), c.scalar(args[1]));
}

Value vectorPart(Compiler& c, const Call& node) {
  Value joined;
  for (Expr vector : node.args) joined.append(c.value(vector));
  const std::span<const Reg> lanes = joined;
  const auto count = static_cast<size_t>(node.type.lanes);
  if (count > lanes.size())
    c.refuse(node.loc, "T.", node.name, " cannot make ", node.type, " from ", lanes.size(), " lanes");
  return Value(node.op == Intrinsic::VectorHigh ? lanes.last(count) : lanes.first(count));
}

Value reinterpret(Compiler& c, const Call& node) {
  const DType from = node.args[0]->type;
  if (from.totalBits() != node.type.totalBits()) {
    c.refuse(node.loc, "T.reinterpret cannot make ", node.type, " from ", from, ", which has another size");
  }
  Value lanes = c.value(node.args[0]);
  if (from.isHandle()) lanes[0] = c.map([](Machine&, Lane, Word x) { return Pointer::toInteger(x); }, lanes[0]);
  lanes = regroup(c, lanes, from, node.type);
  if (node.type.isHandle()) lanes[0] = c.map([](Machine&, Lane, Word x) { return Pointer::fromInteger(x); }, lanes[0]);
  return lanes;
}

Reg accessPointer(Compiler& c, const Call& node) {
  if (!node.type.isHandle())
    c.refuse(node.loc, "an address in the units of a tagged memory cannot be run before lowering");
  const auto pointer = AccessPointer::of(node);
  const Reg base = c.scalar(pointer.base);
  return c.advance(base, c.scalar(pointer.offset), pointer.element.totalBits(), node.loc);
}

Value atomicAdd(Compiler& c, const Call& node) {
  const DType type = node.args[1]->type.element();
  c.requireStorable(type, node.loc);
  AccessSite access = *c.accessBy(node);
  access.atomic = true;
  const auto add = [type, access](Machine& m, Lane lane, Word pointer, Word term) {
    const Word old = m.read(pointer, type, access, lane);
    m.write(pointer, type, m.compute(Meaning::binary(BinaryOp::Add, type), {old, term}), access, lane);
    return old;
  };
  const Reg pointer = c.scalar(node.args[0]);
  observe(c, node, node.args[0], Profiler::Kind::Atomic, pointer, node.args[1]->type.totalBits() / 8, c.constant(1));
  Value result;
  for (Reg term : c.value(node.args[1])) {
    const Reg place = c.advance(pointer, c.constant(static_cast<Word>(result.size())), type.bits, node.loc);
    result.push_back(c.mapAlong(c.perLane(), add, place, term));
    result.back().isData = true;
  }
  return result;
}

}  // namespace

Value regroup(Compiler& c, Value lanes, DType from, DType to) {
  if (from == to) return lanes;
  for (Reg& lane : lanes) {
    const auto same = [](Machine&, Lane, Word x) { return x; };
    if (from.isFloat() && c.mode().domain) lane = c.mapAs({Meaning::Kind::Bits, from.element()}, same, lane);
  }
  Value result;
  for (int start = 0; start < to.totalBits(); start += to.bits) {
    Reg bits = c.constant(0);
    for (int i = start / from.bits; i * from.bits < start + to.bits; ++i) {
      const int shift = i * from.bits - start;
      const auto merge = [from, to, shift](Machine&, Lane, Word merged, Word part) {
        const uint64_t own = part & lowBits(from.bits);
        return wrap(merged | (shift >= 0 ? own << shift : own >> -shift), to);
      };
      bits = c.mapAs(Meaning::function(Intrinsic::Reinterpret, from, to, shift), merge, bits, lanes[i]);
    }
    result.push_back(bits);
  }
  return result;
}

Value compileCall(Compiler& c, const Call& node) {
  using enum Intrinsic;
  const Exprs args = node.args;
  if (isMath(node.op) && node.type.isFloat()) countFlops(c, node.type.lanes * (node.op == Fma ? 2 : 1));
  if (isMath(node.op)) return math(c, node);
  if (isWarpShuffle(node.op)) return warpShuffle(c, node);
  if (isWmma(node.op)) return wmma(c, node), c.zeros(node.type);
  if (infoOf(node.op).family == Family::Hopper) return hopper(c, node), c.zeros(node.type);
  switch (node.op) {
    case CallFunction:
    case CallExtern:
    case CallPureExtern: return c.callByName(node);
    case IfThenElse: return ifThenElse(c, node);
    case Likely:
    case ThreadInvariant: return c.value(args[0]);
    case Assume: assume(c, node); break;
    case Undef:
    case Prefetch: break;
    case Reinterpret: return reinterpret(c, node);
    case AddressOf:
      if (const auto* place = args[0]->as<Load>()) return {c.addressOf(*place)};
      c.refuse(node.loc, "T.address_of needs an element of a buffer");
    case AccessPointer: return {accessPointer(c, node)};
    case AddByteOffset: {
      const Reg pointer = c.scalar(args[0]);
      return {c.advance(pointer, c.scalar(args[1]), 8, node.loc)};
    }
    case IsNullPointer: return {c.compare(BinaryOp::Equal, c.scalar(args[0]), c.constant(0), kHandle)};
    case Disjoint: return {disjoint(c, args)};
    case IsAligned: return {isAligned(c, args)};
    case AtomicAdd: return atomicAdd(c, node);
    case IsFinite:
    case IsInf:
    case IsNan: return math(c, node);
    case Popcount:
    case Clz: return countBits(c, node);
    case QMultiplyShift:
    case QMultiplyShiftPerAxis: return requantize(c, node);
    case Dp4a: return dotProduct(c, node);
    case VectorLow:
    case VectorHigh:
    case VectorCombine: return vectorPart(c, node);
    case MultiprocessorCount:
      return {c.constant(c.mode().profiler ? c.mode().profiler->multiprocessors() : kMultiprocessors)};
    case HasWgmma: return {c.constant(1)};
    case ElectSync: return elect(c, node);
    case WarpActiveMask: return activeMask(c);
    case StorageSync: barrier(c, node); break;
    case ThreadAllReduce: allReduce(c, node); break;
    case PtxCpAsync:
    case PtxCommitGroup:
    case PtxWaitGroup: asyncCopy(c, node); break;
    case PtxLdmatrix: loadMatrices(c, node); break;
    case PtxMma: ptxMma(c, node); break;
    case MmaFill:
    case MmaStore: accumulatorTransfer(c, node); break;
    default: c.refuse(node.loc, "T.", node.name, " cannot be run: the interpreter has no meaning for it");
  }
  return c.zeros(node.type);
}

}  // namespace tirflat::interp
