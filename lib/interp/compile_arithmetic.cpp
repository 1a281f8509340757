// The operators, on one scalar register at a time. Each has its own operation, so that none is looked up as it runs.

#include <cmath>
#include <functional>

#include "interp/compiler.h"
#include "interp/sweep.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::interp {
namespace {

/// Takes operands and results that fit in an int32, as indices nearly always do. Divisors must be powers of two.
template <BinaryOp Op>
bool sweepIndices(Machine& m, Reg result, Reg a, Reg b) {
  using enum BinaryOp;
  const auto through = [&](auto compute) {
    const auto quick = [compute](uint64_t x, uint64_t y, uint64_t& trouble) {
      const uint64_t value = compute(x, y);
      trouble |= beyondInt32(value) | (Op == Mul ? (x | y) >> 31 : Op == Add || Op == Sub ? beyondInt32(x) : x >> 63);
      return static_cast<Word>(value);
    };
    return sweep(m, quick, result, a, b);
  };
  if constexpr (Op == Add) return through(std::plus<>());
  if constexpr (Op == Sub) return through(std::minus<>());
  if constexpr (Op == Mul) return through([](uint64_t x, uint64_t y) { return (x & lowBits(32)) * (y & lowBits(32)); });
  if constexpr (Op == BitAnd) return through(std::bit_and<>());
  if constexpr (Op == BitXor) return through(std::bit_xor<>());
  if constexpr (Op >= Div && Op <= FloorMod) {
    if (b.axes != 0 || !isPowerOfTwo(m[b])) return false;
    if (Op == Mod || Op == FloorMod) return through([](uint64_t x, uint64_t y) { return x & (y - 1); });
    return through(
        [shift = std::countr_zero(static_cast<uint64_t>(m[b]))](uint64_t x, uint64_t) { return x >> shift; });
  }
  return false;
}

/// Here a rounded result is trouble only until the first has been noted.
template <BinaryOp Op>
bool sweepFloats(Machine& m, Reg result, Reg a, Reg b) {
  const auto quick = [](Word x, Word y, uint64_t& inexact) {
    const double exact = applyReal(Op, toReal(x, kFloat32), toReal(y, kFloat32));
    const auto value = static_cast<float>(exact);
    inexact |= std::bit_cast<uint64_t>(exact) ^ std::bit_cast<uint64_t>(static_cast<double>(value));
    return Word{std::bit_cast<uint32_t>(value)};
  };
  return sweep(m, quick, result, a, b) || (m.findings.rounded && m.areFirstLanesActive());
}

bool sweepHalvesToFloats(Machine& m, Reg result, Reg halves) {
  const auto quick = [](Word x, Word, uint64_t& trouble) {
    const auto size = static_cast<uint32_t>(x & 0x7fff);
    trouble |= (size + 0x400) >> 15;  // it is not finite
    return Word{std::bit_cast<uint32_t>(std::bit_cast<float>(size << 13) * 0x1p112F)} | (x & 0x8000) << 16;
  };
  return sweep(m, quick, result, halves, {});
}

[[noreturn]] void faultInteger(Machine& m, const Where& where, Lane lane, BinaryOp op, Word a, Word b, DType type) {
  using Problem = IntegerResult::Problem;
  const Problem problem = applyInteger(op, a, b, type).problem;
  if (problem == Problem::DivisionByZero) m.fault(where, lane, "division of ", numberText(a, type), " by zero");
  if (problem == Problem::BadShift) m.fault(where, lane, "a value of type ", type, " is shifted by ", b, " bits");
  const std::string_view sign = op == BinaryOp::Add   ? " + "
                                : op == BinaryOp::Sub ? " - "
                                : op == BinaryOp::Mul ? " * "
                                                      : " // ";
  m.fault(where, lane, "arithmetic on loop variables and sizes overflows: ", a, sign, b, " does not fit in ", type,
          "; cast to a wider type, or to an unsigned one to wrap");
}

}  // namespace

template <BinaryOp Op>
Reg Compiler::integerOp(Reg a, Reg b, DType type, SourceLoc loc, Overflow overflow) {
  using Problem = IntegerResult::Problem;
  const Problem tolerated = overflow == Overflow::Traps ? Problem::None : Problem::Overflow;
  const auto compute = [type, tolerated, at = arena_.make(where(loc))](Machine& m, Lane lane, Word x, Word y) {
    const IntegerResult result = applyInteger(Op, x, y, type);
    if (result.problem > tolerated) faultInteger(m, *at, lane, Op, x, y, type);
    return result.value;
  };
  const auto quickly = [=](Machine& m, Reg result) { return type.isIndex() && sweepIndices<Op>(m, result, a, b); };
  return mapQuickly(Meaning::binary(Op, type), quickly, compute, a, b);
}

// A double has over twice the precision of the narrower floats, so rounding its result again changes nothing.
template <BinaryOp Op>
Reg Compiler::floatOp(Reg a, Reg b, DType type) {
  const auto computeIn = [](auto typeOf) {
    return [typeOf](Machine& m, Lane, Word x, Word y) {
      return m.rounded(applyReal(Op, toReal(x, typeOf()), toReal(y, typeOf())), typeOf());
    };
  };
  const Meaning meaning = Meaning::binary(Op, type);
  // The commonest type gets code of its own, with no test of the type in it.
  if (type != kFloat32) return mapAs(meaning, computeIn([type] { return type; }), a, b);
  const auto quickly = [=](Machine& m, Reg result) { return sweepFloats<Op>(m, result, a, b); };
  return mapQuickly(meaning, quickly, computeIn([] { return kFloat32; }), a, b);
}

Compiler::Overflow Compiler::overflowIn(Expr e) {
  DataValues& values = frame_->data;
  return e->type.element().isIndex() && !values.isData(e) && !values.isConstant(e) ? Overflow::Traps : Overflow::Wraps;
}

Reg Compiler::apply(BinaryOp op, Reg a, Reg b, DType type, SourceLoc loc, Overflow overflow) {
  using enum BinaryOp;
  type = type.element();
  if (isComparison(op)) return compare(op, a, b, type);
  const bool real = type.isFloat();
  const auto floorQuotient = [&] {
    const auto floor = [type](Machine&, Lane, Word x) { return fromReal(std::floor(toReal(x, type)), type); };
    return mapAs({Meaning::Kind::Math, type, type, {}, Intrinsic::Floor}, floor, floatOp<Div>(a, b, type));
  };
  switch (op) {
    case Add: return real ? floatOp<Add>(a, b, type) : integerOp<Add>(a, b, type, loc, overflow);
    case Sub: return real ? floatOp<Sub>(a, b, type) : integerOp<Sub>(a, b, type, loc, overflow);
    case Mul: return real ? floatOp<Mul>(a, b, type) : integerOp<Mul>(a, b, type, loc, overflow);
    case Div: return real ? floatOp<Div>(a, b, type) : integerOp<Div>(a, b, type, loc, overflow);
    case Mod: return real ? floatOp<Mod>(a, b, type) : integerOp<Mod>(a, b, type, loc);
    case Min: return real ? floatOp<Min>(a, b, type) : integerOp<Min>(a, b, type, loc);
    case Max: return real ? floatOp<Max>(a, b, type) : integerOp<Max>(a, b, type, loc);
    case FloorDiv: return real ? floorQuotient() : integerOp<FloorDiv>(a, b, type, loc, overflow);
    case FloorMod:
      return real ? floatOp<Sub>(a, floatOp<Mul>(floorQuotient(), b, type), type)
                  : integerOp<FloorMod>(a, b, type, loc);
    case ShiftLeft: return integerOp<ShiftLeft>(a, b, type, loc);
    case ShiftRight: return integerOp<ShiftRight>(a, b, type, loc);
    case And:
    case BitAnd: return integerOp<BitAnd>(a, b, type, loc);
    case Or:
    case BitOr: return integerOp<BitOr>(a, b, type, loc);
    default: return integerOp<BitXor>(a, b, type, loc);
  }
}

Reg Compiler::address(BinaryOp op, Reg a, Reg b, SourceLoc loc) {
  return apply(op, a, b, kInt64, loc, Overflow::Traps);
}

Reg Compiler::compare(BinaryOp op, Reg a, Reg b, DType type) {
  if (type.isFloat()) {
    const auto compute = [=](Machine&, Lane, Word x, Word y) {
      return Word{compareReals(op, toReal(x, type), toReal(y, type))};
    };
    return mapAs(Meaning::binary(op, type), compute, a, b);
  }
  // The answer for each way that two integers can be ordered.
  const Word less = compareReals(op, 0, 1);
  const Word equal = compareReals(op, 0, 0);
  const Word greater = compareReals(op, 1, 0);
  const Word flip = type.isSigned() ? 0 : INT64_MIN;
  const auto compute = [=](Machine&, Lane, Word x, Word y) {
    return x == y ? equal : (x ^ flip) < (y ^ flip) ? less : greater;
  };
  return mapAs(Meaning::binary(op, type), compute, a, b);
}

Reg Compiler::cast(Reg source, DType from, DType to, SourceLoc loc) {
  from = from.element();
  to = to.element();
  if (from == to || (from.isSigned() && to.isSigned() && from.bits < to.bits && !mode().domain)) return source;
  if (from.isHandle() || to.isHandle()) refuse(loc, "a cast from ", from, " to ", to, " cannot be run");
  if (from.isFloat() && to.isFloat()) {
    const auto quickly = [=](Machine& m, Reg result) {
      return from == kFloat16 && to == kFloat32 && sweepHalvesToFloats(m, result, source);
    };
    const auto compute = [=](Machine& m, Lane, Word x, Word) { return m.rounded(toReal(x, from), to); };
    return mapQuickly(Meaning::cast(from, to), quickly, compute, source, {});
  }
  return mapAs(
      Meaning::cast(from, to), [=](Machine&, Lane, Word x) { return convert(x, from, to); }, source);
}

Reg Compiler::select(Reg condition, Reg ifTrue, Reg ifFalse, DType type) {
  const auto compute = [](Machine&, Lane, Word truth, Word x, Word y) { return truth != 0 ? x : y; };
  return mapAs({Meaning::Kind::Select, type.element(), type.element()}, compute, condition, ifTrue, ifFalse);
}

}  // namespace tirflat::interp
