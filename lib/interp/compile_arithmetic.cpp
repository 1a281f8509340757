// The operators, on one scalar register at a time. Each has its own operation, so that none is looked up as it runs.

#include <cmath>

#include "interp/compiler.h"

namespace tirflat::interp {
namespace {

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
  return mapAs(Meaning::binary(Op, type), compute, a, b);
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
  return type == kFloat32 ? mapAs(meaning, computeIn([] { return kFloat32; }), a, b)
                          : mapAs(meaning, computeIn([type] { return type; }), a, b);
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
  using enum BinaryOp;
  // The answer for each way that two values can be ordered: a NaN is neither less, equal nor greater.
  const Word less = op == Less || op == LessEqual || op == NotEqual;
  const Word equal = op == Equal || op == LessEqual || op == GreaterEqual;
  const Word greater = op == Greater || op == GreaterEqual || op == NotEqual;
  const Word unordered = op == NotEqual;
  if (type.isFloat()) {
    const auto compute = [=](Machine&, Lane, Word left, Word right) {
      const double x = toReal(left, type);
      const double y = toReal(right, type);
      return x < y ? less : x == y ? equal : x > y ? greater : unordered;
    };
    return mapAs(Meaning::binary(op, type), compute, a, b);
  }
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
    return mapAs(
        Meaning::cast(from, to), [=](Machine& m, Lane, Word x) { return m.rounded(toReal(x, from), to); }, source);
  }
  return mapAs(
      Meaning::cast(from, to), [=](Machine&, Lane, Word x) { return convert(x, from, to); }, source);
}

Reg Compiler::select(Reg condition, Reg ifTrue, Reg ifFalse, DType type) {
  const auto compute = [](Machine&, Lane, Word truth, Word x, Word y) { return truth != 0 ? x : y; };
  return mapAs({Meaning::Kind::Select, type.element(), type.element()}, compute, condition, ifTrue, ifFalse);
}

}  // namespace tirflat::interp
