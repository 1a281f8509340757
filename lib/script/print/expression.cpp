#include <cmath>

#include "script/print/printer.h"
#include "tirflat/ir/float_format.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace script {
namespace {

/// A slice writes its start twice, which must not multiply through nested slices.
constexpr int kDeepestRepeated = 64;

bool isBareNumber(Expr e) { return e->kind == ExprKind::IntImm && e->type == kInt32; }

void printDType(Printer& p, DType type) {
  if (type == kFloat32) return p.out("float32");
  if (type == kInt64) return p.out("int64");
  if (p.isClassic() && type.isBool() && !type.isScalar()) type = DType::UInt(1).withLanes(type.lanes);
  p.out(type.isVoid() ? "void" : concat(type));
}

void printBinary(Printer& p, const Binary& binary, Precedence loosest) {
  const OperatorSpelling& spelling = kOperators[static_cast<size_t>(binary.op)];
  // Python would compute two bare numbers itself, and TVM refuses `/` on integers.
  if (spelling.infix.empty() || (isBareNumber(binary.right) && isBareNumber(binary.left)) ||
      (binary.op == BinaryOp::Div && !binary.type.isFloat()) ||
      (p.inLambda && spelling.precedence <= Precedence::And)) {
    return p.out("T.", spelling.function, '(', binary.left, ", ", binary.right, ')');
  }
  const Precedence precedence = spelling.precedence;
  if (precedence < loosest) p.out('(');
  print(p, binary.left, precedence == Precedence::Comparison ? tighter(precedence) : precedence);
  p.out(spelling.infix);
  print(p, binary.right, tighter(precedence));
  if (precedence < loosest) p.out(')');
}

void printInteger(Printer& p, const IntImm& literal) {
  if (literal.type == kInt32) return p.out(literal.value);
  if (literal.type.isBool()) return literal.value != 0 ? p.out("T.bool(True)") : p.out("T.bool(False)");
  p.out("T.");
  printDType(p, literal.type);
  literal.type.isUnsigned() ? p.out('(', static_cast<uint64_t>(literal.value), ')') : p.out('(', literal.value, ')');
}

void printDigits(Printer& p, double value) {
  const std::string digits = concat(value);
  p.out(digits);
  if (digits.find_first_of(".e") == std::string::npos) p.out(".0");
}

void printReal(Printer& p, const FloatImm& literal) {
  p.out("T.");
  printDType(p, literal.type);
  if (std::isnan(literal.value)) return p.out("(\"nan\")");
  if (std::isinf(literal.value)) return literal.value < 0 ? p.out("(\"-inf\")") : p.out("(\"inf\")");
  p.out('(');
  printDigits(p, literal.value);
  p.out(')');
}

void printVar(Printer& p, const Var* var) {
  if (p.usesOwnNames) return p.out(var->name);
  if (p.names.of(var).name.empty() && p.names.announce(var)) {
    p.insertDeclaration(FreeVariable{var, p.names.of(var).name});
  }
  const Namer::Spelling& spelling = p.names.of(var);
  p.out(spelling.name);
  if (spelling.isData) p.out(".data");
}

std::string lanesOf(DType type) {
  return type.isScalable() ? concat("T.vscale() * ", -type.lanes) : concat(type.lanes);
}

/// A contiguous ramp is a slice.
void printIndex(Printer& p, Expr index) {
  const auto* ramp = index->as<Ramp>();
  const bool isSlice = ramp && !ramp->type.isScalable() && isLiteral(ramp->stride, 1) && ramp->base->type.isIndex() &&
                       ramp->base->effect == Effect::Pure && ramp->base->depth < kDeepestRepeated &&
                       literalValue(ramp->base).value_or(0) <= ramp->type.maxValue() - ramp->type.lanes;
  if (!isSlice) return print(p, index);
  const Range range = rangeOf(p.build, ramp->base, p.build.integer(ramp->type.lanes, ramp->base->type));
  p.out(range.begin, ':', range.end);
}

void printLoad(Printer& p, const Load& load) {
  // As a value, a slice is a region to the newest TVM.
  if (!load.predicate) return printElement(p, load.buffer, load.indices, p.dialect != Dialect::Tirx);
  p.out(load.buffer, ".vload([", load.indices, "], predicate=", load.predicate, ')');
}

void printLetIn(Printer& p, const LetIn& let) {
  if (!p.usesOwnNames && p.names.of(let.var).name.empty()) {
    p.insertDeclaration(FreeVariable{let.var, p.names.define(let.var)});
  }
  p.out("T.Let(", let.body, ", where={", let.var, ": ", let.value, "})");
}

/// Where the text must state the type of `call`, so that it reads back. `Fixed` is nowhere.
DTypeSpelling spellingOfType(const Call& call) {
  if (call.op == Intrinsic::Opaque) {
    const OpaqueResult result = opaqueResult(call.name);
    return result.spelling == DTypeSpelling::Keyword && call.type.isVoid() ? DTypeSpelling::Fixed : result.spelling;
  }
  const ResultRule rule = infoOf(call.op).result;
  if (call.op == Intrinsic::Dp4a && call.type == kInt32)
    return DTypeSpelling::Fixed;  // TVM cannot read the type that it prints
  if (rule == ResultRule::WrittenFirst) return DTypeSpelling::First;
  const bool isStated = rule == ResultRule::Given && call.op != Intrinsic::CallFunction;
  return isStated && call.type != defaultResultType(call.op) ? DTypeSpelling::Keyword : DTypeSpelling::Fixed;
}

std::string_view nameOf(const Printer& p, const Call& call) {
  if (call.op == Intrinsic::Opaque || (call.op == Intrinsic::NearbyInt && !p.isClassic())) return call.name;
  if (p.dialect != Dialect::Tirx || infoOf(call.op).family == Family::External) return infoOf(call.op).name;
  // The newer copy takes no predicate.
  const bool hasNewerName = call.op != Intrinsic::PtxCpAsync || call.args.size() == infoOf(call.op).minArguments;
  return !p.wasReadAs(Dialect::Tirx) && hasNewerName ? tirxSpelling(call.op) : call.name;
}

/// The newer dialects have no name for it. Adding the number just below a half carries exactly the ties and more.
Expr roundHalfAway(Builder& build, Expr x) {
  if (x->effect == Effect::ChangesState || findExpr(x, [](Expr e) { return asCall(e, Intrinsic::Round); })) {
    const Var* once = build.var("unrounded", x->type);
    return build.letIn(once, x, roundHalfAway(build, once));
  }
  const DType type = x->type.element();
  const double belowHalf = type.bits == 64   ? std::nextafter(0.5, 0.0)
                           : type.bits == 32 ? std::nextafter(0.5f, 0.0f)
                                             : formatOf(type).decode(formatOf(type).encode(0.5) - 1);
  const Expr nudge = build.call(Intrinsic::CopySign, {build.convert(build.real(belowHalf, type), x->type), x});
  return build.call(Intrinsic::Trunc, {build.binary(BinaryOp::Add, x, nudge)});
}

void printCall(Printer& p, const Call& call) {
  if (call.op == Intrinsic::Round && call.type.isFloat() && p.converts()) {
    return print(p, roundHalfAway(p.build, call.args[0]));
  }
  if (infoOf(call.op).family == Family::Hopper && printInstruction(p, call)) return;
  const DTypeSpelling spelling = spellingOfType(call);
  const bool isExtern = call.op == Intrinsic::CallExtern || call.op == Intrinsic::CallPureExtern;
  bool first = true;
  const auto argument = [&](const auto&... parts) {
    if (!std::exchange(first, false)) p.out(", ");
    p.out(parts...);
  };
  if (call.op == Intrinsic::CallFunction) {
    if (!p.environment.className.empty()) p.out(p.environment.className, '.');
    p.out(call.name, '(');
  } else if (call.op == Intrinsic::Prefetch && p.dialect == Dialect::Tirx) {
    // The operator is still there, but its name after `T.` is not.
    p.out("T.call_intrin(\"int32\", \"tirx.prefetch\", ");
  } else {
    p.out("T.", nameOf(p, call), '(');
  }
  if (spelling == DTypeSpelling::First) argument(call.type);
  if (isExtern) argument(Quoted{call.name});
  for (const Expr operand : call.args) argument(operand);
  if (spelling == DTypeSpelling::Last) argument(call.type);
  if (spelling == DTypeSpelling::Keyword) argument("dtype=", call.type);
  printKeywords(p, call.keywords, first);
  p.out(')');
}

/// All but the commonest kinds, which `print` keeps to itself so that its frame stays small.
[[gnu::noinline]] void printOther(Printer& p, Expr e, Precedence loosest) {
  switch (e->kind) {
    case ExprKind::IntImm:
    case ExprKind::Var:
    case ExprKind::Binary: return print(p, e, loosest);
    case ExprKind::FloatImm: return printReal(p, e->cast<FloatImm>());
    case ExprKind::StringImm: return p.out(Quoted{e->cast<StringImm>().value});
    case ExprKind::Load: return printLoad(p, e->cast<Load>());
    case ExprKind::LetIn: return printLetIn(p, e->cast<LetIn>());
    case ExprKind::Call: return printCall(p, e->cast<Call>());
    case ExprKind::DatumRef: return print(p, e->cast<DatumRef>().datum);
    case ExprKind::Unary: {
      const auto& unary = e->cast<Unary>();
      if (unary.op == UnaryOp::BitNot) return p.out("T.bitwise_not(", unary.operand, ')');
      if (p.inLambda) return p.out("T.Not(", unary.operand, ')');
      loosest > Precedence::Not ? p.out("(not ") : p.out("not ");
      print(p, unary.operand, Precedence::Not);
      if (loosest > Precedence::Not) p.out(')');
      return;
    }
    case ExprKind::Cast: return p.out("T.Cast(", e->type, ", ", e->cast<Cast>().operand, ')');
    case ExprKind::Select: {
      const auto& select = e->cast<Select>();
      return p.out("T.Select(", select.condition, ", ", select.ifTrue, ", ", select.ifFalse, ')');
    }
    case ExprKind::Ramp:
      return p.out("T.Ramp(", e->cast<Ramp>().base, ", ", e->cast<Ramp>().stride, ", ", lanesOf(e->type), ')');
    case ExprKind::Broadcast: return p.out("T.Broadcast(", e->cast<Broadcast>().value, ", ", lanesOf(e->type), ')');
    case ExprKind::Shuffle:
      return p.out("T.Shuffle([", e->cast<Shuffle>().vectors, "], [", e->cast<Shuffle>().indices, "])");
  }
}

}  // namespace

void print(Printer& p, Expr e, Precedence loosest) {
  switch (e->kind) {
    case ExprKind::Var: return printVar(p, &e->cast<Var>());
    case ExprKind::IntImm: return printInteger(p, e->cast<IntImm>());
    case ExprKind::Binary: return printBinary(p, e->cast<Binary>(), loosest);
    default: return printOther(p, e, loosest);
  }
}

void printBareLiteral(Printer& p, Expr literal) {
  if (const std::optional<int64_t> integer = literalValue(literal)) return p.out(*integer);
  const auto* real = literal->as<FloatImm>();
  real&& std::isfinite(real->value) ? printDigits(p, real->value) : print(p, literal);
}

void printTuple(Printer& p, Exprs list) {
  p.out('(', list);
  list.size() == 1 ? p.out(",)") : p.out(')');
}

void printElement(Printer& p, const Buffer* buffer, Exprs indices, bool slices) {
  p.out(buffer, '[');
  if (indices.empty()) p.out("()");
  p.commaSeparated(indices,
                   [&](Expr index) { slices && !index->type.isScalar() ? printIndex(p, index) : print(p, index); });
  p.out(']');
}

void print(Printer& p, const Region& region) {
  p.out(region.buffer, '[');
  if (region.ranges.empty()) p.out("()");
  p.commaSeparated(region.ranges, [&](Range range) {
    if (!range.end) return print(p, range.begin);
    p.build.promote(range.begin, range.end);
    p.out(range.begin, ':', range.end);
  });
  p.out(']');
}

void print(Printer& p, DType type) {
  p.out('"');
  printDType(p, type);
  p.out('"');
}

void print(Printer& p, Quoted quoted) {
  const std::string_view text = quoted.text;
  constexpr std::string_view kSpecial = "\"\\\t\r\n";
  constexpr std::string_view kEscapes = "\"\\trn";
  constexpr std::string_view kHex = "0123456789abcdef";
  p.out('"');
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\') {
      p.out(text[i]);
    } else if (const size_t special = kSpecial.find(text[i]); special != std::string_view::npos) {
      p.out('\\', kEscapes[special]);
    } else if (const size_t length = utf8Length(text.substr(i)); length > 0) {
      p.out(text.substr(i, length));
      i += length - 1;
    } else {
      p.out("\\x", kHex[byte >> 4], kHex[byte & 15]);
    }
  }
  p.out('"');
}

void printType(Printer& p, const Var* var) {
  p.out("T.");
  printDType(p, var->type);
  if (!var->type.isHandle() || isPlainHandle(var)) return;
  p.out('(', var->pointee, ", ", Quoted{var->scope.name}, ')');
}

void print(Printer& p, FreeVariable free) {
  const auto [var, name] = free;
  p.out(name, " = ");
  printType(p, var);
  if (var->type.isHandle() && !isPlainHandle(var)) return;
  // TVM 0.26 dropped size variables.
  const bool isSize = var->isSize && (p.dialect != Dialect::Tirx || p.wasReadAs(Dialect::Tirx));
  isSize ? p.out("(is_size_var=True)") : p.out("()");
}

}  // namespace script

std::string describe(Expr e) {
  std::string text;
  const ModuleEnvironment environment;
  {
    script::Printer p(text, environment.owner, environment, Dialect::EarlyTirx, Dialect::EarlyTirx);
    p.usesOwnNames = true;
    script::print(p, e);
  }
  return text;
}

}  // namespace tirflat
