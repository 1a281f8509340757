// The intrinsics that compute a number from numbers.

#include <cmath>

#include "interp/compiler.h"

namespace tirflat::interp {
namespace {

double applyMath(Intrinsic op, double x, double y, double z) {
  switch (op) {
    case Intrinsic::Abs: return std::fabs(x);
    case Intrinsic::Acos: return std::acos(x);
    case Intrinsic::Acosh: return std::acosh(x);
    case Intrinsic::Asin: return std::asin(x);
    case Intrinsic::Asinh: return std::asinh(x);
    case Intrinsic::Atan: return std::atan(x);
    case Intrinsic::Atan2: return std::atan2(x, y);
    case Intrinsic::Atanh: return std::atanh(x);
    case Intrinsic::Ceil: return std::ceil(x);
    case Intrinsic::CopySign: return std::copysign(x, y);
    case Intrinsic::Cos: return std::cos(x);
    case Intrinsic::Cosh: return std::cosh(x);
    case Intrinsic::Erf: return std::erf(x);
    case Intrinsic::Exp: return std::exp(x);
    case Intrinsic::Exp2: return std::exp2(x);
    case Intrinsic::Exp10: return std::pow(10.0, x);
    case Intrinsic::Floor: return std::floor(x);
    case Intrinsic::Fma: return std::fma(x, y, z);
    case Intrinsic::Fmod: return std::fmod(x, y);
    case Intrinsic::Hypot: return std::hypot(x, y);
    case Intrinsic::Ldexp: return std::ldexp(x, static_cast<int>(std::fmax(-4096, std::fmin(y, 4096))));
    case Intrinsic::Log: return std::log(x);
    case Intrinsic::Log1p: return std::log1p(x);
    case Intrinsic::Log2: return std::log2(x);
    case Intrinsic::Log10: return std::log10(x);
    case Intrinsic::NearbyInt: return std::nearbyint(x);
    case Intrinsic::Pow: return std::pow(x, y);
    case Intrinsic::Round: return std::round(x);
    case Intrinsic::Rsqrt: return 1 / std::sqrt(x);
    case Intrinsic::Sigmoid: return 1 / (1 + std::exp(-x));
    case Intrinsic::Sin: return std::sin(x);
    case Intrinsic::Sinh: return std::sinh(x);
    case Intrinsic::Sqrt: return std::sqrt(x);
    case Intrinsic::Tan: return std::tan(x);
    case Intrinsic::Tanh: return std::tanh(x);
    case Intrinsic::Trunc: return std::trunc(x);
    case Intrinsic::IsFinite: return std::isfinite(x) ? 1 : 0;
    case Intrinsic::IsInf: return std::isinf(x) ? 1 : 0;
    case Intrinsic::IsNan: return std::isnan(x) ? 1 : 0;
    default: internalError("not a function of real numbers");
  }
}

/// Floats of one sign are in the order of their bits.
Word nextAfter(double from, double to, DType type) {
  if (std::isnan(from) || std::isnan(to) || from == to) return fromReal(std::isnan(from) ? from : to, type);
  if (from == 0) return fromReal(std::copysign(0.0, to), type) + 1;
  return fromReal(from, type) + ((from < to) == (from > 0) ? 1 : -1);
}

/// x * y * 2^(left - right), where y has `fraction` bits after its binary point. A half rounds up.
std::optional<Word> fixedPointProduct(Word x, Word y, Word fraction, Word left, Word right) {
  if (fraction < 0 || fraction > 32 || left < 0 || left > 31 || right < 0 || right > 31) return std::nullopt;
  const uint64_t product = (static_cast<uint64_t>(x) << left) * static_cast<uint64_t>(y);
  return static_cast<Word>(product + (uint64_t{1} << (fraction + right) >> 1)) >> (fraction + right);
}

}  // namespace

Value Compiler::math(Intrinsic op, const Call& node) {
  std::vector<Value> arguments;
  for (Expr argument : node.args) {
    if (argument->type.isHandle() || argument->type.isVoid()) refuse(argument->loc, "'", node.name, "' takes numbers");
    arguments.push_back(value(argument));
  }
  const bool isWhole = isMath(op) && !node.type.isFloat() && node.op == op;
  if (isWhole && isRounding(op)) return arguments[0];
  if (isWhole && op != Intrinsic::Abs)
    refuse(node.loc, "T.", node.name, " takes floats; cast the ", node.type, " first");
  const bool onBits = op == Intrinsic::Popcount || op == Intrinsic::Clz || op == Intrinsic::QMultiplyShift ||
                      op == Intrinsic::QMultiplyShiftPerAxis || isWhole;
  Value result;
  for (int i = 0; i < node.type.lanes; ++i) {
    Value operands;
    for (const Value& argument : arguments) operands.push_back(argument[i % argument.size()]);
    result.push_back(onBits ? bitsLane(op, node, operands) : mathLane(op, node, operands));
  }
  return result;
}

Reg Compiler::mathLane(Intrinsic op, const Call& node, std::span<const Reg> operands) {
  const DType type = node.type.element();
  std::array<Reg, 3> reals{constant(0), constant(0), constant(0)};
  for (size_t i = 0; i < operands.size(); ++i) reals[i] = cast(operands[i], node.args[i]->type, kFloat64, node.loc);
  const auto compute = [op, type](Machine& m, Lane, Word a, Word b, Word c) {
    const double x = toReal(a, kFloat64);
    const double y = toReal(b, kFloat64);
    const double z = toReal(c, kFloat64);
    if (!type.isFloat()) return convert(fromReal(applyMath(op, x, y, z), kFloat64), kFloat64, type);
    return op == Intrinsic::NextAfter ? nextAfter(x, y, type) : m.rounded(applyMath(op, x, y, z), type);
  };
  if (op == Intrinsic::NextAfter && !type.isFloat()) refuse(node.loc, "'", node.name, "' takes floats");
  return map(compute, reals[0], reals[1], reals[2]);
}

Reg Compiler::bitsLane(Intrinsic op, const Call& node, std::span<const Reg> operands) {
  const DType type = node.type.element();
  const DType from = node.args[0]->type.element();
  const auto product = [type, name = node.name, at = where(node.loc)](Machine& m, Lane lane, Word x, Word y,
                                                                      Word fraction, Word left, Word right) {
    const std::optional<Word> exact = fixedPointProduct(x, y, fraction, left, right);
    if (!exact) m.fault(at, lane, "T.", name, " cannot take q = ", fraction, " with a shift of ", left - right);
    return wrap(*exact, type);
  };
  const Reg zero = constant(0);
  if (op == Intrinsic::QMultiplyShiftPerAxis) {
    return map(product, operands[0], operands[1], operands[4], select(operands[5], operands[2], zero), operands[3]);
  }
  if (op == Intrinsic::QMultiplyShift) {
    const Reg left = apply(BinaryOp::Max, operands[3], zero, kInt64, node.loc);
    return map(product, operands[0], operands[1], operands[2], left,
               apply(BinaryOp::Sub, left, operands[3], kInt64, node.loc));
  }
  const auto compute = [op, type, from](Machine&, Lane, Word x) {
    const uint64_t bits = x & lowBits(from.bits);
    if (op == Intrinsic::Abs) return wrap(from.isSigned() && x < 0 ? 0 - static_cast<uint64_t>(x) : x, type);
    return wrap(op == Intrinsic::Popcount ? std::popcount(bits) : std::countl_zero(bits) - (64 - from.bits), type);
  };
  return map(compute, operands[0]);
}

Value Compiler::dotProduct(const Call& node) {
  std::array<Value, 2> factors;
  for (size_t side = 0; side < 2; ++side) {
    const DType type = node.args[side]->type;
    const DType byte{type.code, 8, 4};
    for (Reg lane : regroup(value(node.args[side]), type, byte))
      factors[side].push_back(cast(lane, byte, node.type, node.loc));
  }
  Reg sum = node.args.size() > 2 ? cast(scalar(node.args[2]), node.args[2]->type, node.type, node.loc) : constant(0);
  for (size_t i = 0; i < 4; ++i) {
    sum = apply(BinaryOp::Add, sum, apply(BinaryOp::Mul, factors[0][i], factors[1][i], node.type, node.loc), node.type,
                node.loc);
  }
  return {sum};
}

}  // namespace tirflat::interp
