// Intrinsics, external functions, and calls between the functions of a module.

#include "codegen/expr_printer.h"
#include "tirflat/ir/keys.h"

namespace tirflat::codegen {

Code ExprPrinter::call(const Call& call) {
  if (isMath(call.op)) return math(call);
  if (isWarpShuffle(call.op)) return warpShuffle(call);
  if (isWmma(call.op)) return wmma(call);
  if (infoOf(call.op).family == Family::Ptx) return ptx(call);
  switch (call.op) {
    case Intrinsic::CallFunction: return callRoutine(call);
    case Intrinsic::CallExtern:
    case Intrinsic::CallPureExtern: return callExtern(call);
    case Intrinsic::IfThenElse: return choice(call.args[0], call.args[1], call.args[2]);
    case Intrinsic::Likely:
    case Intrinsic::ThreadInvariant: return print(call.args[0]);
    case Intrinsic::Undef: return print(frame_.build.constant(0, call.type));
    case Intrinsic::Reinterpret: return reinterpret(call);
    case Intrinsic::AddressOf:
    case Intrinsic::AddByteOffset: return pointer(&call).code;
    case Intrinsic::IsNullPointer: return prefix("!", pointer(call.args[0]).code);
    case Intrinsic::Disjoint:
      return callTo(prelude_.helper("disjoint"), pointer(call.args[0]).code, implicit(call.args[1]),
                    pointer(call.args[2]).code, implicit(call.args[3]), implicit(call.args[4]));
    case Intrinsic::AtomicAdd: return atomicAdd(call);
    case Intrinsic::IsFinite:
    case Intrinsic::IsInf:
    case Intrinsic::IsNan: return classify(call);
    case Intrinsic::Popcount:
    case Intrinsic::Clz: return countBits(call);
    case Intrinsic::QMultiplyShift:
    case Intrinsic::QMultiplyShiftPerAxis: {
      std::vector<std::string> arguments;
      for (const Expr argument : call.args) arguments.push_back(implicit(argument).text);
      return callTo(prelude_.helper(infoOf(call.op).name), joined(arguments));
    }
    case Intrinsic::Dp4a: return dotProduct(call);
    case Intrinsic::StorageSync: return barrier(call);
    case Intrinsic::WarpActiveMask: requireKernel(call); return {"__activemask()"};
    default: refuse(call);
  }
}

void ExprPrinter::refuse(const Call& call) {
  fail(call.loc, "T.", call.name, " has no translation to ", frame_.unit.languageName(),
       "; to call code of your own, use T.call_extern");
}

void ExprPrinter::requireKernel(const Call& call) {
  if (!frame_.onDevice) {
    fail(call.loc, "T.", call.name, " runs only in a CUDA kernel, and this is ", frame_.placeName(),
         frame_.unit.isCuda() ? "; put it under a thread launch" : "; emit CUDA instead");
  }
}

Code ExprPrinter::math(const Call& call) {
  requireArithmetic(&call);
  const DType type = call.type;
  if (!type.isFloat()) return integerMath(call);
  if (call.op == Intrinsic::NextAfter && isNarrowFloat(type)) refuse(call);

  prelude_.include(Header::Math);
  const bool inDouble = type == kFloat64 || (isNarrowFloat(type) && !frame_.onDevice);
  const std::string_view f = inDouble ? "" : "f";
  const Code one{concat("1.0", f)};
  const Code first = widened(call.args[0]);
  std::vector<std::string> arguments{first.text};
  for (const Expr argument : call.args.subspan(1)) {
    arguments.push_back((call.op == Intrinsic::Ldexp ? convert(argument, kInt32) : widened(argument)).text);
  }
  const auto library = [&](std::string_view name) { return callTo(concat(name, f), joined(arguments)); };
  const auto result = [&](Code value) { return rounded(std::move(value), type, inDouble ? kFloat64 : kFloat32); };
  const std::string_view exp = frame_.unit.options.fastMath && frame_.onDevice && !inDouble ? "__exp" : "exp";
  switch (call.op) {
    case Intrinsic::Exp: return result(library(exp));
    case Intrinsic::Sigmoid:
      arguments[0] = prefix("-", first).text;
      return result(infix(one, "/", infix(one, "+", library(exp))));
    case Intrinsic::Rsqrt: return result(frame_.onDevice ? library("rsqrt") : infix(one, "/", library("sqrt")));
    case Intrinsic::Exp10:
      if (!frame_.onDevice) arguments.insert(arguments.begin(), concat("10.0", f));
      return result(library(frame_.onDevice ? "exp10" : "pow"));
    default: return result(library(infoOf(call.op).name));
  }
}

Code ExprPrinter::integerMath(const Call& call) {
  const DType type = call.type;
  if (isRounding(call.op) || (call.op == Intrinsic::Abs && !type.isSigned())) return print(call.args[0]);
  if (call.op != Intrinsic::Abs) fail(call.loc, "T.", call.name, " takes floats; cast the ", type, " first");
  Code size = callTo(prelude_.helper("abs", type), implicit(call.args[0]));
  return isPacked(type) ? wrapped(std::move(size), type) : size;
}

Code ExprPrinter::dotProduct(const Call& call) {
  requireKernel(call);
  const bool isSigned[] = {call.args[0]->type.isSigned(), call.args[1]->type.isSigned()};
  const DType sumType = isSigned[0] || isSigned[1] ? kInt32 : kUInt32;
  const std::string_view word = frame_.type(sumType);
  const Code a = castTo(word, print(call.args[0]));
  const Code b = castTo(word, print(call.args[1]));
  const Code sum = castTo(word, call.args.size() > 2 ? print(call.args[2]) : Code{"0"});
  Code result = isSigned[0] == isSigned[1] ? callTo("__dp4a", a, b, sum)
                : isSigned[1]              ? callTo(prelude_.helper("dp4a_mixed"), a, b, sum)
                                           : callTo(prelude_.helper("dp4a_mixed"), b, a, sum);
  return call.type == sumType ? result : castTo(frame_.type(call.type), std::move(result));
}

Code ExprPrinter::classify(const Call& call) {
  const Expr value = call.args[0];
  requireArithmetic(value);
  if (!value->type.isFloat()) return integer(call.op == Intrinsic::IsFinite, kBool);
  prelude_.include(Header::Math);
  Code test = callTo(infoOf(call.op).name, widened(value));
  return frame_.unit.isCuda() ? test : wrapped(std::move(test), kBool);
}

Code ExprPrinter::countBits(const Call& call) {
  const DType type = call.args[0]->type;
  Code bits = castTo(frame_.type(DType::UInt(type.bits)), print(call.args[0]));
  if (isPacked(type)) bits = wrapped(std::move(bits), DType::UInt(type.bits));
  const std::string_view wide = type.bits == 64 ? "ll" : "";
  Code count;
  if (call.op == Intrinsic::Popcount) {
    count = callTo(frame_.onDevice ? concat("__popc", wide) : prelude_.helper("popcount"), bits);
  } else if (frame_.onDevice && type.bits >= 32) {
    count = callTo(concat("__clz", wide), bits);
  } else {
    count = infix({concat(type.bits)}, "-", callTo(prelude_.helper("bit_length"), bits));
  }
  return call.type == kInt32 ? count : castTo(frame_.type(call.type), std::move(count));
}

Code ExprPrinter::reinterpret(const Call& call) {
  const Expr value = call.args[0];
  const DType from = value->type;
  const DType to = call.type;
  frame_.type(from, call.loc);
  const std::string_view target = frame_.type(to, call.loc);
  if (from.isHandle() || to.isHandle()) {
    prelude_.include(Header::StdInt);
    return castTo(target, castTo("uintptr_t", print(value)));
  }
  if (from.totalBits() != to.totalBits()) fail(call.loc, "T.reinterpret cannot change the size: ", from, " to ", to);
  if (from.isInteger() && to.isInteger() && from.isScalar() && to.isScalar()) return convert(value, to);
  return bitCast(print(value), from, to);
}

Code ExprPrinter::atomicAdd(const Call& call) {
  const DType type = call.args[1]->type;
  const bool isWide = type.isScalar() && type.bits >= 32;
  if (frame_.unit.isCuda()) requireKernel(call);
  if (!isWide && !(frame_.onDevice && isHalf(type))) {
    fail(call.loc, "T.", call.name, " on ", type, " has no translation to ", frame_.unit.languageName(),
         "; use a type of 32 or 64 bits");
  }
  const std::optional<bool> isPrivate = frame_.isPrivate(call.args[0]);
  // Unsigned sums wrap, and are the only 64-bit ones that CUDA has.
  const bool asUnsigned = type.isInteger() && (type.bits == 64 || !frame_.onDevice || isPrivate != false);
  const DType held = asUnsigned ? DType::UInt(type.bits) : type;
  const bool asLongLong = frame_.onDevice && held == kUInt64;
  const Code place =
      asLongLong ? castTo("unsigned long long*", pointer(call.args[0]).code) : pointer(call.args[0], held, false);
  const std::string_view name = asLongLong ? "unsigned long long" : frame_.type(held);
  const std::string add = !frame_.onDevice ? prelude_.helper("fetch_add", held)
                          : isPrivate == false
                              ? "atomicAdd"
                              : concat(prelude_.helper(isPrivate ? "add_in_place" : "add_anywhere"), '<', name, '>');
  Code old = callTo(add, place, convert(call.args[1], held));
  return held == type ? old : castTo(frame_.type(type), std::move(old));
}

Code ExprPrinter::warpShuffle(const Call& call) {
  requireKernel(call);
  constexpr std::string_view kFunctions[] = {"__shfl_sync", "__shfl_up_sync", "__shfl_down_sync", "__shfl_xor_sync"};
  const std::string_view function = kFunctions[static_cast<int>(call.op) - static_cast<int>(Intrinsic::WarpShuffle)];
  std::vector<std::string> arguments{isLiteral(call.args[0], UINT32_MAX) ? "0xffffffff" : print(call.args[0]).text,
                                     print(call.args[1]).text, index(call.args[2]).text};
  if (call.args.size() > 3 && !isLiteral(call.args[3], kWarpSize)) arguments.push_back(index(call.args[3]).text);
  Code result = callTo(function, joined(arguments));
  return call.type.bits == 64 && call.type.isInteger() ? castTo(frame_.type(call.type), std::move(result)) : result;
}

Code ExprPrinter::barrier(const Call& call) {
  requireKernel(call);
  const auto* scope = call.args[0]->as<StringImm>();
  const MemoryKind kind = Scope::named(scope ? scope->value : "").kind;
  if (kind == MemoryKind::Shared) return {"__syncthreads()"};
  if (kind == MemoryKind::Warp) return {"__syncwarp()"};
  fail(call.loc,
       "only a \"shared\" or \"warp\" barrier has a translation to CUDA; to wait for the whole grid, start another "
       "kernel");
}

Code ExprPrinter::callExtern(const Call& call) {
  const std::string name(call.name);
  // The compiler knows the library's types, and would reject a second declaration.
  const bool isDeclared = isLibraryFunction(name) || name.starts_with("__");
  if (isDeclared) {
    for (const Header header : {Header::Math, Header::StdIo, Header::StdLib, Header::String}) prelude_.include(header);
  }
  std::vector<std::string> arguments;
  std::vector<std::string> types;
  for (const Expr argument : call.args) {
    const bool isText = argument->kind == ExprKind::StringImm;
    // Narrow signed lanes are passed as an `int`, which is what picks the signed form of CUDA's functions.
    const bool isSignedWord =
        argument->type.isSigned() && !argument->type.isScalar() && argument->type.totalBits() == 32;
    types.emplace_back(isText ? "const char*" : frame_.type(isSignedWord ? kInt32 : argument->type, argument->loc));
    Code value = argument->type.isHandle() && !isText ? pointer(argument, kVoid, false) : print(argument);
    arguments.push_back((isSignedWord ? castTo(types.back(), std::move(value)) : std::move(value)).text);
  }
  const std::string_view result = frame_.type(call.type, call.loc);
  const std::string_view linkage = !frame_.unit.isCuda() ? ""
                                   : frame_.onDevice     ? "extern \"C\" __device__ "
                                                         : "extern \"C\" ";
  const std::string declaration = concat(linkage, result, ' ', name, '(', types.empty() ? "void" : joined(types), ");");
  if (!isDeclared && !prelude_.declare(name, declaration)) {
    fail(call.loc, "this call needs `", declaration, "`, but an earlier call declares '", name,
         "' otherwise; call it with the same types, and only from kernels or only from the host");
  }
  return callTo(name, joined(arguments));
}

/// The entry point, or else a copy that is made for calls like this one.
std::string ExprPrinter::symbolFor(Routine& routine, const Call& call) {
  CallNeeds needs{.onDevice = frame_.onDevice};
  for (size_t i = 0; i < call.args.size() && hasFlag(routine.function->attributes, keys::kNoAlias); ++i) {
    for (const Expr other : call.args.first(i)) {
      needs.overlap |= isPointer(call.args[i]) && isPointer(other) && frame_.aliases.mayAlias(call.args[i], other);
    }
  }
  if (needs == CallNeeds{}) {
    routine.calledOnHost = true;
    return routine.symbol;
  }
  std::string& symbol = routine.copies[needs];
  if (symbol.empty()) {
    symbol = frame_.unit.names.global(concat(routine.symbol, needs.onDevice ? "_device" : "_overlapping"));
    frame_.unit.pendingCopies.push_back({routine.number, needs, symbol});
  }
  return symbol;
}

std::vector<std::string> ExprPrinter::argumentsFor(const Function& callee, const Call& call) {
  if (!callee.symbols.empty()) {
    fail(call.loc, "this call cannot supply '", callee.symbols[0]->name, "', which '", callee.name,
         "' leaves to its caller; make it a parameter of that function");
  }
  if (call.args.size() != callee.params.size()) {
    fail(call.loc, "'", callee.name, "' takes ", callee.params.size(), " arguments, not ", call.args.size());
  }
  std::vector<std::string> arguments;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Param& param = callee.params[i];
    const Expr argument = call.args[i];
    if (argument->type.isHandle() != param.var->type.isHandle()) {
      fail(argument->loc, "'", callee.name, "' takes ", param.var->type, " for '", param.var->name, "', not ",
           argument->type);
    }
    const DType element = param.buffer ? param.buffer->dtype : param.var->pointee;
    arguments.push_back(
        (argument->type.isHandle() ? pointer(argument, element, false) : convert(argument, param.var->type)).text);
  }
  return arguments;
}

Code ExprPrinter::callEntryPoint(const Call& call, std::string_view result) {
  Routine& routine = frame_.unit.calleeOf(call);
  std::vector<std::string> arguments = argumentsFor(*routine.function, call);
  if (!result.empty()) arguments.push_back(concat('&', result));
  if (frame_.unit.isCuda()) arguments.push_back(frame_.useStream());
  return callTo(symbolFor(routine, call), joined(arguments));
}

Code ExprPrinter::callRoutine(const Call& call) {
  Routine& routine = frame_.unit.calleeOf(call);
  if (frame_.onDevice) return callTo(symbolFor(routine, call), joined(argumentsFor(*routine.function, call)));
  // An entry point returns a status, which the statement looks at afterwards, and gives its value through a pointer.
  const DType type = routine.function->returnType;
  const std::string result = type.isVoid() ? "" : frame_.unit.names.local("result");
  if (!type.isVoid()) {
    frame_.out->line(frame_.type(type, call.loc), ' ', result, frame_.unit.isCuda() ? "{};" : " = 0;");
  }
  const Code status = callEntryPoint(call, result);
  const std::string failure = frame_.unit.names.local("failure");
  frame_.out->line("int ", failure, " = 0;");
  frame_.pendingStatuses.push_back(failure);
  return {concat('(', failure, " = ", status, ", ", type.isVoid() ? "0" : result, ')')};
}

}  // namespace tirflat::codegen
