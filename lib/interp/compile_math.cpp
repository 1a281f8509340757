// The intrinsics that compute a number from numbers.

#include <cmath>

#include "interp/intrinsics.h"

namespace tirflat::interp {
namespace {

/// Floats of one sign are in the order of their bits.
Word nextAfter(double from, double to, DType type) {
  if (std::isnan(from) || std::isnan(to) || from == to) return fromReal(std::isnan(from) ? from : to, type);
  if (from == 0) return fromReal(std::copysign(0.0, to), type) + 1;
  return fromReal(from, type) + ((from < to) == (from > 0) ? 1 : -1);
}

/// Calls `compute` with the operands of each lane. A scalar argument serves them all.
Value laneByLane(Compiler& c, const Call& node, FunctionRef<Reg(const Value&)> compute) {
  std::vector<Value> arguments;
  for (Expr argument : node.args) {
    if (argument->type.isHandle() || argument->type.isVoid())
      c.refuse(argument->loc, "'", node.name, "' takes numbers");
    arguments.push_back(c.value(argument));
  }
  Value result;
  for (int i = 0; i < node.type.lanes; ++i) {
    Value operands;
    for (const Value& argument : arguments) operands.push_back(argument[i % argument.size()]);
    result.push_back(compute(operands));
  }
  return result;
}

Meaning meaningOf(const Call& node) { return Meaning::function(node.op, node.args[0]->type, node.type); }

Value integerMath(Compiler& c, const Call& node) {
  if (isRounding(node.op) || (node.op == Intrinsic::Abs && !node.type.isSigned())) return c.value(node.args[0]);
  if (node.op != Intrinsic::Abs) c.refuse(node.loc, "T.", node.name, " takes floats; cast the ", node.type, " first");
  const auto size = [type = node.type](Machine&, Lane, Word x) {
    return wrap(x < 0 ? 0 - static_cast<uint64_t>(x) : x, type);
  };
  return laneByLane(c, node, [&](const Value& operands) { return c.mapAs(meaningOf(node), size, operands[0]); });
}

}  // namespace

Value math(Compiler& c, const Call& node) {
  if (isMath(node.op) && !node.type.isFloat() && node.args[0]->type == node.type) return integerMath(c, node);
  const auto compute = [op = node.op, type = node.type.element()](Machine& m, Lane, Word first, Word second,
                                                                  Word third) {
    const double x = toReal(first, kFloat64);
    const double y = toReal(second, kFloat64);
    if (op == Intrinsic::NextAfter) return nextAfter(x, y, type);
    const double exact = applyMath(op, x, y, toReal(third, kFloat64));
    return type.isFloat() ? m.rounded(exact, type) : convert(fromReal(exact, kFloat64), kFloat64, type);
  };
  if (node.op == Intrinsic::NextAfter && !node.type.isFloat()) c.refuse(node.loc, "'", node.name, "' takes floats");
  return laneByLane(c, node, [&](const Value& operands) {
    std::array<Reg, 3> reals{c.constant(0), c.constant(0), c.constant(0)};
    for (size_t i = 0; i < operands.size(); ++i) reals[i] = c.cast(operands[i], node.args[i]->type, kFloat64, node.loc);
    return c.mapAs({Meaning::Kind::Math, kFloat64, node.type.element(), {}, node.op}, compute, reals[0], reals[1],
                   reals[2]);
  });
}

Value countBits(Compiler& c, const Call& node) {
  const auto count = [op = node.op, type = node.type, width = node.args[0]->type.bits](Machine&, Lane, Word x) {
    const uint64_t bits = x & lowBits(width);
    return wrap(op == Intrinsic::Popcount ? std::popcount(bits) : std::countl_zero(bits) - (64 - width), type);
  };
  return laneByLane(c, node, [&](const Value& operands) { return c.mapAs(meaningOf(node), count, operands[0]); });
}

/// x * y * 2^(left - right), where y has `q` bits after its binary point. A half rounds up.
Value requantize(Compiler& c, const Call& node) {
  const auto product = [name = node.name, at = c.where(node.loc)](Machine& m, Lane lane, Word x, Word y, Word q,
                                                                  Word left, Word right) {
    if (q < 0 || q > 32 || left < 0 || left > 31 || right < 0 || right > 31) {
      m.fault(at, lane, "T.", name, " cannot take q = ", q, " with a shift of ", left - right);
    }
    const uint64_t exact = (static_cast<uint64_t>(x) << left) * static_cast<uint64_t>(y);
    return wrap(static_cast<Word>(exact + (uint64_t{1} << (q + right) >> 1)) >> (q + right), kInt32);
  };
  return laneByLane(c, node, [&](const Value& in) {
    if (node.op == Intrinsic::QMultiplyShiftPerAxis) {
      return c.mapAs(meaningOf(node), product, in[0], in[1], in[4], c.select(in[5], in[2], c.constant(0)), in[3]);
    }
    const Reg left = c.apply(BinaryOp::Max, in[3], c.constant(0), kInt64, node.loc);
    return c.mapAs(meaningOf(node), product, in[0], in[1], in[2], left,
                   c.apply(BinaryOp::Sub, left, in[3], kInt64, node.loc));
  });
}

Value dotProduct(Compiler& c, const Call& node) {
  std::array<Value, 2> factors;
  for (size_t side = 0; side < 2; ++side) {
    const DType type = node.args[side]->type;
    const DType byte{type.code, 8, 4};
    for (Reg lane : regroup(c, c.value(node.args[side]), type, byte))
      factors[side].push_back(c.cast(lane, byte, node.type, node.loc));
  }
  Reg sum =
      node.args.size() > 2 ? c.cast(c.operand(node.args[2]), node.args[2]->type, node.type, node.loc) : c.constant(0);
  for (size_t i = 0; i < 4; ++i) {
    sum = c.apply(BinaryOp::Add, sum, c.apply(BinaryOp::Mul, factors[0][i], factors[1][i], node.type, node.loc),
                  node.type, node.loc);
  }
  return {sum};
}

}  // namespace tirflat::interp
