// Literals, operators and conversions. C promotes narrow integers, leaves signed overflow undefined, truncates its
// division and has no 16-bit floats, so each of these is spelt out wherever it could change a value.

#include <bit>
#include <charconv>
#include <cmath>

#include "codegen/expr_printer.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::codegen {
namespace {

std::string_view symbolOf(BinaryOp op) {
  constexpr std::string_view kSymbols[] = {"+", "-",  "*", "/",  "%",  "/",  "%",  "min", "max", "==", "!=",
                                           "<", "<=", ">", ">=", "&&", "||", "<<", ">>",  "&",   "|",  "^"};
  return kSymbols[static_cast<int>(op)];
}

Code number(std::string digits) {
  const Precedence precedence = digits[0] == '-' ? Precedence::Prefix : Precedence::Primary;
  return {std::move(digits), precedence};
}

template <class Real>
std::string shortestDigits(Real value) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

/// The operand of a cast that C would make by itself, without changing the value. Null for anything else.
Expr implicitlyWidened(Expr e) {
  const auto* cast = e->as<Cast>();
  if (!cast || !e->type.isInteger() || !e->type.isScalar()) return nullptr;
  const DType from = cast->operand->type;
  return from.isInteger() && from.bits < e->type.bits && e->type.isSigned() ? cast->operand : nullptr;
}

struct Implicit {
  bool left, right;
};

/// One operand of the full type makes C convert the other.
Implicit implicitOperandsOf(const Binary& binary) {
  if (binary.left->type.bits <= 32) return {true, true};
  const bool leftCarriesType =
      (binary.right->as<IntImm>() || implicitlyWidened(binary.right)) && !binary.left->as<IntImm>();
  return {!leftCarriesType && !binary.right->as<IntImm>(), leftCarriesType};
}

bool isNegation(const Binary& binary) {
  return binary.op == BinaryOp::Mul && binary.type.isIndex() && isLiteral(binary.right, -1);
}

/// On floats, `a // b` is `floor(a / b)` and `a % b` is `a - a // b * b`, rounded at each step.
Expr expandFloorDivision(Builder& build, const Binary& binary) {
  const auto quotient = [&](Expr a, Expr b) {
    return build.call(Intrinsic::Floor, {build.binary(BinaryOp::Div, a, b)});
  };
  if (binary.op == BinaryOp::FloorDiv) return quotient(binary.left, binary.right);
  const Var* a = build.var("dividend", binary.type);
  const Var* b = build.var("divisor", binary.type);
  const Expr remainder = build.binary(BinaryOp::Sub, a, build.binary(BinaryOp::Mul, quotient(a, b), b));
  return build.letIn(a, binary.left, build.letIn(b, binary.right, remainder));
}

double nearest(double value, DType narrowFloat) {
  return formatOf(narrowFloat).decode(formatOf(narrowFloat).encode(value));
}

}  // namespace

Code ExprPrinter::print(Expr e) {
  switch (e->kind) {
    case ExprKind::IntImm: return integer(e->cast<IntImm>().value, e->type);
    case ExprKind::FloatImm: return real(e->cast<FloatImm>().value, e->type, e->loc);
    case ExprKind::StringImm: return {quoted(e->cast<StringImm>().value)};
    case ExprKind::Var: return {frame_.use(&e->cast<Var>())};
    case ExprKind::Unary: return unary(e->cast<Unary>());
    case ExprKind::Binary: return binary(e->cast<Binary>());
    case ExprKind::Cast: requireArithmetic(e); return convert(e->cast<Cast>().operand, e->type);
    case ExprKind::Select: {
      const auto& select = e->cast<Select>();
      return choice(select.condition, select.ifTrue, select.ifFalse);
    }
    case ExprKind::Load: return load(e->cast<Load>());
    case ExprKind::Broadcast: return printBroadcast(*this, e->cast<Broadcast>());
    case ExprKind::Shuffle: return printShuffle(*this, e->cast<Shuffle>());
    case ExprKind::LetIn: return letIn(e->cast<LetIn>());
    case ExprKind::Call: return printCall(*this, e->cast<Call>());
    case ExprKind::Ramp:
    case ExprKind::DatumRef: break;
  }
  fail(e->loc, "this value has no translation to ", frame_.unit.languageName());
}

Code ExprPrinter::implicit(Expr e) {
  if (const Expr narrow = implicitlyWidened(e)) return implicit(narrow);
  const auto value = literalValue(e);
  return value && e->type.isSigned() && *value > INT64_MIN ? number(concat(*value)) : print(e);
}

Code ExprPrinter::inRole(Role role, Expr e) {
  const Role outer = std::exchange(role_, role);
  const Expr outerIndex = std::exchange(index_, role == Role::Position ? e : nullptr);
  Code code = implicit(e);
  role_ = outer;
  index_ = outerIndex;
  return code;
}

void ExprPrinter::requireArithmetic(Expr e) {
  if (e->type.isScalar() ? !e->type.isFloat() || e->type.bits != 6 : isHalf(e->type) && frame_.onDevice) return;
  fail(e->loc, "arithmetic in ", e->type, " has no translation to ", frame_.unit.languageName(),
       "; such values can only be copied and reinterpreted");
}

Code ExprPrinter::integer(int64_t value, DType type) {
  if (type.isBool()) {
    frame_.type(kBool);
    return {value ? "true" : "false"};
  }
  if (type.bits < 32) return number(concat(value));
  if (type.isUnsigned()) return {concat(static_cast<uint64_t>(value), type.bits == 64 ? "ULL" : "u")};
  if (value > type.minValue()) return number(concat(value, type.bits == 64 ? "LL" : ""));
  prelude_.include("stdint.h");
  return {concat("INT", type.bits, "_MIN")};
}

Code ExprPrinter::real(double value, DType type, SourceLoc loc) {
  if (isHalf(type)) return rounded(real(nearest(value, type), kFloat32, loc), type);
  if (isNarrowFloat(type)) return castTo(frame_.type(type, loc), {concat(formatOf(type).encode(value))});
  const bool single = type == kFloat32;
  if (single) value = static_cast<float>(value);
  if (std::isfinite(value)) {
    return number(single ? shortestDigits(static_cast<float>(value)) + 'f' : shortestDigits(value));
  }
  prelude_.include("math.h");
  Code special = number(std::isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY");
  return single ? special : castTo("double", special);
}

Code ExprPrinter::unary(const Unary& unary) {
  requireArithmetic(&unary);
  if (unary.type.isBool()) return prefix("!", print(unary.operand));
  // Compilers warn of `~` on a truth value and on a narrow unsigned one, even through casts.
  const DType type = unary.type;
  if (type.isUnsigned()) return infix(integer(type.bits == 64 ? -1 : type.maxValue(), type), "-", print(unary.operand));
  return unary.operand->kind == ExprKind::Cast ? infix(print(unary.operand), "^", number("-1"))
                                               : prefix("~", print(unary.operand));
}

Code ExprPrinter::infixOnIntegers(const Binary& binary) {
  Code code;
  code.text.reserve(kUsualLength);
  code.precedence = appendOperator(code.text, binary);
  return code;
}

Precedence ExprPrinter::appendOperator(std::string& out, const Binary& binary) {
  const Implicit converts = implicitOperandsOf(binary);
  const size_t start = out.size();
  const Precedence left = appendOperand(out, binary.left, converts.left);
  return appendInfix(out, start, left, symbolOf(binary.op),
                     [&] { return appendOperand(out, binary.right, converts.right); });
}

/// Most of a kernel's text is sums of multiples of variables, whose parts get no strings of their own.
Precedence ExprPrinter::appendOperand(std::string& out, Expr e, bool isImplicit) {
  while (isImplicit && implicitlyWidened(e)) e = implicitlyWidened(e);
  if (const auto* var = e->as<Var>()) return frame_.appendUse(out, var), Precedence::Primary;
  if (const auto* literal = e->as<IntImm>(); literal && isImplicit && literal->value >= 0 && e->type.isSigned())
    return appendSigned(out, literal->value), Precedence::Primary;
  if (const auto* binary = e->as<Binary>();
      binary && e->type.isIndex() && isRingOperator(binary->op) && !isNegation(*binary) && !mayOverflow(*binary))
    return appendOperator(out, *binary);
  const Code code = isImplicit ? implicit(e) : print(e);
  out += code.text;
  return code.precedence;
}

Code ExprPrinter::binary(const Binary& binary) {
  const DType type = binary.left->type;
  requireArithmetic(binary.left);
  if (binary.op == BinaryOp::And || binary.op == BinaryOp::Or) {
    Code left = print(binary.left);
    return infix(std::move(left), symbolOf(binary.op), print(binary.right));
  }
  if (type.isFloat() && (binary.op == BinaryOp::FloorDiv || binary.op == BinaryOp::FloorMod)) {
    return print(expandFloorDivision(frame_.build, binary));
  }
  if (isNarrowFloat(type)) return narrowArithmetic(binary);
  if (type.isFloat()) return floatArithmetic(binary);
  return isComparison(binary.op) ? infixOnIntegers(binary) : integerArithmetic(binary);
}

Code ExprPrinter::floatArithmetic(const Binary& binary) {
  Code left = widened(binary.left);
  const auto* factor = binary.right->as<FloatImm>();
  if (binary.op == BinaryOp::Mul && factor && factor->value == -1) return prefix("-", std::move(left));
  const Code right = widened(binary.right);
  const auto library = [&](std::string_view name) {
    prelude_.include("math.h");
    return concat(name, binary.left->type == kFloat64 ? "" : "f");
  };
  // C compilers call the library for these two, which also keeps a loop scalar.
  const auto extreme = [&](std::string_view name) {
    if (frame_.unit.isCuda()) return library(name);
    return prelude_.helper(name, binary.left->type == kFloat64 ? kFloat64 : kFloat32);
  };
  if (frame_.staysUnfused(binary)) {
    if (!frame_.onDevice) return callTo(prelude_.helper("minus", binary.type), left, right);
    return callTo(binary.type == kFloat64 ? "__dsub_rn" : "__fsub_rn", left, right);
  }
  switch (binary.op) {
    case BinaryOp::Min: return callTo(extreme("fmin"), left, right);
    case BinaryOp::Max: return callTo(extreme("fmax"), left, right);
    case BinaryOp::Mod: return callTo(library("fmod"), left, right);
    default: return infix(std::move(left), symbolOf(binary.op), right);
  }
}

Code ExprPrinter::narrowArithmetic(const Binary& binary) {
  const bool isMinMax = binary.op == BinaryOp::Min || binary.op == BinaryOp::Max;
  if (!frame_.onDevice || !isHalf(binary.left->type) || !(isRingOperator(binary.op) || isMinMax)) {
    // A float has more than twice the digits, so rounding its result again gives the correctly rounded one.
    Code wide = floatArithmetic(binary);
    return isComparison(binary.op) ? wide : rounded(std::move(wide), binary.type);
  }
  // PyTorch builds extensions without the operators and conversions of these types, so their functions are called.
  const std::string_view name = isMinMax                     ? symbolOf(binary.op)
                                : binary.op == BinaryOp::Add ? "add"
                                : binary.op == BinaryOp::Sub ? "sub"
                                                             : "mul";
  const Code left = print(binary.left);
  return callTo(concat("__h", name, binary.type.isScalar() ? "" : "2", frame_.staysUnfused(binary) ? "_rn" : ""), left,
                print(binary.right));
}

Code ExprPrinter::integerArithmetic(const Binary& binary) {
  const DType type = binary.type;
  if (binary.op >= BinaryOp::Div && binary.op <= BinaryOp::FloorMod) return division(binary);
  if (binary.op == BinaryOp::ShiftLeft || binary.op == BinaryOp::ShiftRight) return shift(binary);
  if (binary.op == BinaryOp::Min || binary.op == BinaryOp::Max) {
    const bool builtIn = frame_.onDevice && type == kInt32;
    const std::string function =
        builtIn ? std::string(symbolOf(binary.op)) : prelude_.helper(symbolOf(binary.op), type);
    const Code left = implicit(binary.left);
    return callTo(function, left, implicit(binary.right));
  }
  if (mayOverflow(binary)) return castTo(frame_.type(type), modular(&binary));
  if (isNegation(binary)) return prefix("-", print(binary.left));
  return isRingOperator(binary.op) || type.isBool() ? wrapped(infixOnIntegers(binary), type) : infixOnIntegers(binary);
}

/// Whether C's signed arithmetic could overflow where the program's wraps.
bool ExprPrinter::mayOverflow(const Binary& binary) {
  if (!isRingOperator(binary.op)) return false;
  if (binary.type == DType::UInt(16)) return binary.op == BinaryOp::Mul;
  if (!binary.type.isIndex()) return false;
  Analyzer& analyzer = frame_.analyzer;
  const bool isData = analyzer.isData(&binary);
  if (!isData && role_ == Role::Position) return false;
  // An index that wrapped as a position was added would be out of bounds. A signed sum folds into the address.
  if (&binary == index_ && binary.op != BinaryOp::Mul &&
      analyzer.isData(binary.left) != analyzer.isData(binary.right)) {
    index_ = analyzer.isData(binary.left) ? binary.left : binary.right;
    return false;
  }
  constexpr int kDeepestToBound = 16;
  if (binary.depth > kDeepestToBound) return true;
  const auto boundsOf = [&](Expr e) {
    const Interval known = analyzer.bounds(e);
    const DType type = (implicitlyWidened(e) ? implicitlyWidened(e) : e)->type;
    return analyzer.isData(e) ? known.intersect({type.minValue(), type.maxValue()}) : known;
  };
  const Interval left = boundsOf(binary.left);
  const Interval right = boundsOf(binary.right);
  const Interval result = binary.op == BinaryOp::Mul   ? left * right
                          : binary.op == BinaryOp::Add ? left + right
                                                       : left + right * Interval::point(-1);
  return !result.fits(binary.type) && (result.finite() || role_ == Role::Stored || isData);
}

/// The value as an unsigned integer of at least 32 bits, whose arithmetic wraps.
Code ExprPrinter::modular(Expr e) {
  const DType type = DType::UInt(std::max<int>(e->type.bits, 32));
  if (const auto value = literalValue(e); value && *value >= 0) return integer(*value, type);
  const auto* binary = e->as<Binary>();
  if (!binary || !mayOverflow(*binary)) return castTo(frame_.type(type), implicit(e));
  Code left = modular(binary->left);
  return infix(std::move(left), symbolOf(binary->op), modular(binary->right));
}

Code ExprPrinter::division(const Binary& binary) {
  const bool isQuotient = binary.op == BinaryOp::Div || binary.op == BinaryOp::FloorDiv;
  const bool floors = binary.op == BinaryOp::FloorDiv || binary.op == BinaryOp::FloorMod;
  const auto divisor = literalValue(binary.right);
  if (divisor == 0) fail(binary.loc, "this divides by zero");
  const auto isNatural = [&](Expr e) { return !e->type.isSigned() || frame_.analyzer.bounds(e).lo >= 0; };
  if (divisor && isPowerOfTwo(*divisor) && (floors || isNatural(binary.left))) {
    if (!isQuotient) return infix(print(binary.left), "&", number(concat(*divisor - 1)));
    return infix(print(binary.left), ">>", number(concat(std::countr_zero(static_cast<uint64_t>(*divisor)))));
  }
  const Implicit converts = implicitOperandsOf(binary);
  Code left = converts.left ? implicit(binary.left) : print(binary.left);
  const Code right = converts.right ? implicit(binary.right) : print(binary.right);
  const bool roundsDown = floors && !(isNatural(binary.left) && isNatural(binary.right));
  // C leaves the least integer over -1 undefined.
  const bool wraps = binary.type.isIndex() && divisor.value_or(-1) == -1 && frame_.analyzer.isData(&binary) &&
                     !isNatural(binary.left) && !isNatural(binary.right);
  const std::string helper = concat(wraps ? "wrapping_" : "", roundsDown ? "floor_" : "", isQuotient ? "div" : "mod");
  Code result = roundsDown || wraps
                    ? callTo(prelude_.helper(helper, binary.type.bits > 32 ? kInt64 : kInt32), left, right)
                    : infix(std::move(left), symbolOf(binary.op), right);
  return isQuotient && binary.type.isSigned() ? wrapped(std::move(result), binary.type) : result;
}

Code ExprPrinter::shift(const Binary& binary) {
  const DType type = binary.type;
  const bool viaUnsigned = binary.op == BinaryOp::ShiftLeft && !(type.isUnsigned() && type.bits >= 32);
  Code left = viaUnsigned ? modular(binary.left) : print(binary.left);
  Code result = infix(std::move(left), symbolOf(binary.op), implicit(binary.right));
  if (!viaUnsigned) return result;
  return type.bits >= 32 ? castTo(frame_.type(type), std::move(result)) : wrapped(std::move(result), type);
}

Code ExprPrinter::wrapped(Code value, DType type) {
  if (type.bits >= 32) return value;
  if (type.isBool()) return infix(std::move(value), "!=", {"0"});
  if (!isPacked(type)) return castTo(frame_.type(type), std::move(value));
  value = infix(std::move(value), "&", {concat((1 << type.bits) - 1)});
  if (type.minValue() == 0) return castTo(frame_.type(type), std::move(value));
  const Code sign{concat(-type.minValue())};
  return castTo("int8_t", infix(infix(std::move(value), "^", sign), "-", sign));
}

std::string_view ExprPrinter::cudaFloat8(DType type) {
  if (!frame_.unit.isCuda() || (type.code != TypeCode::Float8E4M3FN && type.code != TypeCode::Float8E5M2)) return {};
  prelude_.include("cuda_fp8.h");
  return type.code == TypeCode::Float8E5M2 ? "__NV_E5M2" : "__NV_E4M3";
}

Code ExprPrinter::widened(Expr e) {
  const DType type = e->type;
  if (!isNarrowFloat(type)) return print(e);
  if (const auto* literal = e->as<FloatImm>()) return real(nearest(literal->value, type), kFloat32, e->loc);
  if (const std::string_view format = cudaFloat8(type); !format.empty()) {
    return callTo("__half2float", callTo("__nv_cvt_fp8_to_halfraw", print(e), format));
  }
  if (isPacked(type)) return callTo(prelude_.helper("from_e2m1"), print(e));
  if (!isHalf(type)) return callTo(prelude_.helper("from", type), print(e));
  if (!frame_.unit.isCuda()) return callTo(prelude_.helper(concat("from_", suffixOf(type))), print(e));
  frame_.type(type);
  return callTo(type == kFloat16 ? "__half2float" : "__bfloat162float", print(e));
}

Code ExprPrinter::rounded(Code number, DType type, DType from) {
  if (!isNarrowFloat(type)) return number;
  const std::string_view real = from == kFloat64 ? "double" : "float";
  if (const std::string_view format = cudaFloat8(type); !format.empty()) {
    return callTo(concat("__nv_cvt_", real, "_to_fp8"), number, "__NV_SATFINITE", format);
  }
  if (isPacked(type)) return callTo(prelude_.helper("e2m1_from", from == kFloat64 ? kFloat64 : kFloat32), number);
  if (!isHalf(type) || !frame_.unit.isCuda()) return callTo(prelude_.helper("to", type), number);
  frame_.type(type);
  const std::string source =
      from.isFloat() ? std::string(real) : concat(from.isUnsigned() ? "u" : "", from.bits == 64 ? "ll" : "int");
  return callTo(concat("__", source, type == kFloat16 ? "2half" : "2bfloat16", from == kFloat64 ? "" : "_rn"), number);
}

Code ExprPrinter::convert(Expr value, DType to) {
  const DType from = value->type;
  requireArithmetic(value);
  if (from == to) return print(value);
  if (const auto literal = literalValue(value); literal && to.isInteger()) {
    if (to.bits == 64 || Interval::point(*literal).fits(to)) return integer(*literal, to);
  }
  if (const auto* sum = value->as<Binary>();
      sum && to == DType::UInt(from.bits) && to.bits >= 32 && mayOverflow(*sum)) {
    return modular(value);
  }
  Code code = widened(value);
  if (to.isBool()) return infix(std::move(code), "!=", {"0"});
  if (isNarrowFloat(to)) {
    const bool exceedsDouble = !frame_.unit.isCuda() && from.isInteger() && from.bits == 64;
    return rounded(exceedsDouble ? callTo(prelude_.helper("round_to_odd", from), code) : std::move(code), to, from);
  }
  if (isNarrowFloat(from) && to == kFloat32) return code;
  if (from.isFloat() && to.isInteger()) {
    // C's conversion is undefined beyond the range.
    const DType wide = to.bits < 32 ? kInt32 : to;
    const std::string function = !frame_.onDevice                     ? prelude_.helper("saturate", wide)
                                 : from.bits == 64 || wide.bits == 64 ? prelude_.helper("truncate", wide)
                                 : wide.isSigned()                    ? "__float2int_rz"
                                                                      : "__float2uint_rz";
    return wrapped(callTo(function, code), to);
  }
  if (to.isInteger() && to.bits < 32) return wrapped(std::move(code), to);
  if (to == kInt32 && !from.isFloat() && from.bits < 32) return code;
  return castTo(frame_.type(to, value->loc), std::move(code));
}

Code ExprPrinter::choice(Expr condition, Expr ifTrue, Expr ifFalse) {
  Code test = inRole(role_ == Role::Stored ? Role::Other : role_, condition);
  const auto branch = [&](Expr value, bool holds) {
    const Analyzer::Scope scope(frame_.analyzer);
    frame_.analyzer.assume(condition, holds);
    return value->type.isHandle() ? pointer(value, kVoid, false) : print(value);
  };
  Code first = branch(ifTrue, true);
  return conditional(std::move(test), std::move(first), branch(ifFalse, false));
}

/// The variable is declared before the statement, and set only if the expression is reached.
Code ExprPrinter::letIn(const LetIn& let) {
  const Code value = let.var->type.isHandle() ? pointer(let.value, kVoid, false) : implicit(let.value);
  const std::string name = frame_.define(let.var);
  const Analyzer::Scope scope(frame_.analyzer);
  frame_.analyzer.bindValue(let.var, let.value);
  const Code body = print(let.body);
  if (!frame_.isUsed(let.var)) return {concat("((void)(", value, "), ", body, ')')};
  frame_.out->line(frame_.type(let.var->type, let.loc), ' ', name, ';');
  return {concat('(', name, " = ", value, ", ", body, ')')};
}

}  // namespace tirflat::codegen
