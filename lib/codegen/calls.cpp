// Intrinsics, external functions, and calls between the functions of a module.

#include "codegen/expr_printer.h"

#include "tirflat/ir/keys.h"

namespace tirflat::codegen {
namespace {

void requireKernel(ExprPrinter& p, const Call& call) {
  if (!p.frame().onDevice) {
    fail(call.loc, "T.", call.name, " runs only in a CUDA kernel, and this is ", p.frame().placeName(),
         p.frame().unit.isCuda() ? "; put it under a thread launch" : "; emit CUDA instead");
  }
}

Code integerMath(ExprPrinter& p, const Call& call) {
  const DType type = call.type;
  if (isRounding(call.op) || (call.op == Intrinsic::Abs && !type.isSigned())) return p.print(call.args[0]);
  if (call.op != Intrinsic::Abs) fail(call.loc, "T.", call.name, " takes floats; cast the ", type, " first");
  Code size = callTo(p.prelude().helper("abs", type), p.implicit(call.args[0]));
  return isPacked(type) ? p.wrapped(std::move(size), type) : size;
}

Code math(ExprPrinter& p, const Call& call) {
  p.requireArithmetic(&call);
  const DType type = call.type;
  if (!type.isFloat()) return integerMath(p, call);
  if (call.op == Intrinsic::NextAfter && isNarrowFloat(type)) refuse(p, call);

  p.prelude().include("math.h");
  const bool inDouble = type == kFloat64 || (isNarrowFloat(type) && !p.frame().onDevice);
  const std::string_view f = inDouble ? "" : "f";
  const Code one{concat("1.0", f)};
  const Code first = p.widened(call.args[0]);
  std::vector<std::string> arguments{first.text};
  for (const Expr argument : call.args.subspan(1)) {
    arguments.push_back((call.op == Intrinsic::Ldexp ? p.convert(argument, kInt32) : p.widened(argument)).text);
  }
  const auto library = [&](std::string_view name) { return callTo(concat(name, f), joined(arguments)); };
  const auto result = [&](Code value) { return p.rounded(std::move(value), type, inDouble ? kFloat64 : kFloat32); };
  const std::string_view exp = p.frame().unit.options.fastMath && p.frame().onDevice && !inDouble ? "__exp" : "exp";
  switch (call.op) {
    case Intrinsic::Exp: return result(library(exp));
    case Intrinsic::Sigmoid:
      arguments[0] = prefix("-", first).text;
      return result(infix(one, "/", infix(one, "+", library(exp))));
    case Intrinsic::Rsqrt: return result(p.frame().onDevice ? library("rsqrt") : infix(one, "/", library("sqrt")));
    case Intrinsic::Exp10:
      if (!p.frame().onDevice) arguments.insert(arguments.begin(), concat("10.0", f));
      return result(library(p.frame().onDevice ? "exp10" : "pow"));
    default: return result(library(infoOf(call.op).name));
  }
}

Code dotProduct(ExprPrinter& p, const Call& call) {
  requireKernel(p, call);
  const bool isSigned[] = {call.args[0]->type.isSigned(), call.args[1]->type.isSigned()};
  const DType sumType = isSigned[0] || isSigned[1] ? kInt32 : kUInt32;
  const std::string_view word = p.frame().type(sumType);
  const Code a = castTo(word, p.print(call.args[0]));
  const Code b = castTo(word, p.print(call.args[1]));
  const Code sum = castTo(word, call.args.size() > 2 ? p.print(call.args[2]) : Code{"0"});
  Code result = isSigned[0] == isSigned[1] ? callTo("__dp4a", a, b, sum)
                : isSigned[1]              ? callTo(p.prelude().helper("dp4a_mixed"), a, b, sum)
                                           : callTo(p.prelude().helper("dp4a_mixed"), b, a, sum);
  return call.type == sumType ? result : castTo(p.frame().type(call.type), std::move(result));
}

Code classify(ExprPrinter& p, const Call& call) {
  const Expr value = call.args[0];
  p.requireArithmetic(value);
  if (!value->type.isFloat()) return p.integer(call.op == Intrinsic::IsFinite, kBool);
  p.prelude().include("math.h");
  Code test = callTo(infoOf(call.op).name, p.widened(value));
  return p.frame().unit.isCuda() ? test : p.wrapped(std::move(test), kBool);
}

Code countBits(ExprPrinter& p, const Call& call) {
  const DType type = call.args[0]->type;
  Code bits = castTo(p.frame().type(DType::UInt(type.bits)), p.print(call.args[0]));
  if (isPacked(type)) bits = p.wrapped(std::move(bits), DType::UInt(type.bits));
  const std::string_view wide = type.bits == 64 ? "ll" : "";
  Code count;
  if (call.op == Intrinsic::Popcount) {
    count = callTo(p.frame().onDevice ? concat("__popc", wide) : p.prelude().helper("popcount"), bits);
  } else if (p.frame().onDevice && type.bits >= 32) {
    count = callTo(concat("__clz", wide), bits);
  } else {
    count = infix({concat(type.bits)}, "-", callTo(p.prelude().helper("bit_length"), bits));
  }
  return call.type == kInt32 ? count : castTo(p.frame().type(call.type), std::move(count));
}

Code reinterpret(ExprPrinter& p, const Call& call) {
  const Expr value = call.args[0];
  const DType from = value->type;
  const DType to = call.type;
  p.frame().type(from, call.loc);
  const std::string_view target = p.frame().type(to, call.loc);
  if (from.isHandle() || to.isHandle()) {
    p.prelude().include("stdint.h");
    return castTo(target, castTo("uintptr_t", p.print(value)));
  }
  if (from.totalBits() != to.totalBits()) fail(call.loc, "T.reinterpret cannot change the size: ", from, " to ", to);
  if (from.isInteger() && to.isInteger() && from.isScalar() && to.isScalar()) return p.convert(value, to);
  // An int4 is held with its sign extended, and a float4 is not.
  if (from.totalBits() < 8) return p.wrapped(p.print(value), to.isFloat() ? DType::UInt(to.bits) : to);
  return p.bitCast(p.print(value), from, to);
}

Code atomicAdd(ExprPrinter& p, const Call& call) {
  const DType type = call.args[1]->type;
  const bool isWide = type.isScalar() && type.bits >= 32;
  if (p.frame().unit.isCuda()) requireKernel(p, call);
  if (!isWide && !(p.frame().onDevice && isHalf(type))) {
    fail(call.loc, "T.", call.name, " on ", type, " has no translation to ", p.frame().unit.languageName(),
         "; use a type of 32 or 64 bits");
  }
  const std::optional<bool> isPrivate = p.frame().isPrivate(call.args[0]);
  // Unsigned sums wrap, and are the only 64-bit ones that CUDA has.
  const bool asUnsigned = type.isInteger() && (type.bits == 64 || !p.frame().onDevice || isPrivate != false);
  const DType held = asUnsigned ? DType::UInt(type.bits) : type;
  const bool asLongLong = p.frame().onDevice && held == kUInt64;
  const Code place =
      asLongLong ? castTo("unsigned long long*", p.pointer(call.args[0]).code) : p.pointer(call.args[0], held, false);
  const std::string_view name = asLongLong ? "unsigned long long" : p.frame().type(held);
  const std::string add = !p.frame().onDevice ? p.prelude().helper("fetch_add", held)
                          : isPrivate == false
                              ? "atomicAdd"
                              : concat(p.prelude().helper(isPrivate ? "add_in_place" : "add_anywhere"), '<', name, '>');
  Code old = callTo(add, place, p.convert(call.args[1], held));
  return held == type ? old : castTo(p.frame().type(type), std::move(old));
}

Code warpShuffle(ExprPrinter& p, const Call& call) {
  constexpr std::string_view kFunctions[] = {"__shfl_sync", "__shfl_up_sync", "__shfl_down_sync", "__shfl_xor_sync"};
  const std::string_view function = kFunctions[static_cast<int>(call.op) - static_cast<int>(Intrinsic::WarpShuffle)];
  std::vector<std::string> arguments{isLiteral(call.args[0], UINT32_MAX) ? "0xffffffff" : p.print(call.args[0]).text,
                                     p.print(call.args[1]).text, p.index(call.args[2]).text};
  if (call.args.size() > 3 && !isLiteral(call.args[3], kWarpSize)) arguments.push_back(p.index(call.args[3]).text);
  Code result = callTo(function, joined(arguments));
  return call.type.bits == 64 && call.type.isInteger() ? castTo(p.frame().type(call.type), std::move(result)) : result;
}

Code barrier(const Call& call) {
  const auto* scope = call.args[0]->as<StringImm>();
  const MemoryKind kind = Scope::named(scope ? scope->value : "").kind;
  if (kind == MemoryKind::Shared) return {"__syncthreads()"};
  if (kind == MemoryKind::Warp) return {"__syncwarp()"};
  fail(call.loc,
       "only a \"shared\" or \"warp\" barrier has a translation to CUDA; to wait for the whole grid, start another "
       "kernel");
}

Code callExtern(ExprPrinter& p, const Call& call) {
  const std::string name(call.name);
  // The compiler knows the library's types, and would reject a second declaration.
  const bool isDeclared = isLibraryFunction(name) || name.starts_with("__");
  if (isDeclared) {
    for (const char* header : {"math.h", "stdio.h", "stdlib.h", "string.h"}) p.prelude().include(header);
  }
  std::vector<std::string> arguments;
  std::vector<std::string> types;
  for (const Expr argument : call.args) {
    const bool isText = argument->kind == ExprKind::StringImm;
    // Narrow signed lanes are passed as an `int`, which is what picks the signed form of CUDA's functions.
    const bool isSignedWord =
        argument->type.isSigned() && !argument->type.isScalar() && argument->type.totalBits() == 32;
    types.emplace_back(isText ? "const char*" : p.frame().type(isSignedWord ? kInt32 : argument->type, argument->loc));
    Code value = argument->type.isHandle() && !isText ? p.pointer(argument, kVoid, false) : p.print(argument);
    arguments.push_back((isSignedWord ? castTo(types.back(), std::move(value)) : std::move(value)).text);
  }
  const std::string_view result = p.frame().type(call.type, call.loc);
  const std::string_view linkage = !p.frame().unit.isCuda() ? ""
                                   : p.frame().onDevice     ? "extern \"C\" __device__ "
                                                            : "extern \"C\" ";
  const std::string declaration = concat(linkage, result, ' ', name, '(', types.empty() ? "void" : joined(types), ");");
  if (!isDeclared && !p.prelude().declare(name, declaration)) {
    fail(call.loc, "this call needs `", declaration, "`, but an earlier call declares '", name,
         "' otherwise; call it with the same types, and only from kernels or only from the host");
  }
  return callTo(name, joined(arguments));
}

/// The entry point, or else a copy that is made for calls like this one.
std::string symbolFor(ExprPrinter& p, Routine& routine, const Call& call) {
  CallNeeds needs{.onDevice = p.frame().onDevice};
  for (size_t i = 0; i < call.args.size() && hasFlag(routine.function->attributes, keys::kNoAlias); ++i) {
    for (const Expr other : call.args.first(i)) {
      needs.overlap |= isPointer(call.args[i]) && isPointer(other) && p.frame().aliases.mayAlias(call.args[i], other);
    }
  }
  if (needs == CallNeeds{}) {
    routine.calledOnHost = true;
    return routine.symbol;
  }
  std::string& symbol = routine.copies[needs];
  if (symbol.empty()) {
    symbol = p.frame().unit.names.global(concat(routine.symbol, needs.onDevice ? "_device" : "_overlapping"));
    p.frame().unit.pendingCopies.push_back({routine.number, needs, symbol});
  }
  return symbol;
}

std::vector<std::string> argumentsFor(ExprPrinter& p, const Function& callee, const Call& call) {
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
        (argument->type.isHandle() ? p.pointer(argument, element, false) : p.convert(argument, param.var->type)).text);
  }
  return arguments;
}

Code callRoutine(ExprPrinter& p, const Call& call) {
  Routine& routine = p.frame().unit.calleeOf(call);
  if (p.frame().onDevice) return callTo(symbolFor(p, routine, call), joined(argumentsFor(p, *routine.function, call)));
  // An entry point returns a status, which the statement looks at afterwards, and gives its value through a pointer.
  const DType type = routine.function->returnType;
  const std::string result = type.isVoid() ? "" : p.frame().unit.names.local("result");
  if (!type.isVoid()) {
    p.frame().out->line(p.frame().type(type, call.loc), ' ', result, p.frame().unit.isCuda() ? "{};" : " = 0;");
  }
  const Code status = callEntryPoint(p, call, result);
  const std::string failure = p.frame().unit.names.local("failure");
  p.frame().out->line("int ", failure, " = 0;");
  p.frame().pendingStatuses.push_back(failure);
  return {concat('(', failure, " = ", status, ", ", type.isVoid() ? "0" : result, ')')};
}

/// For an intrinsic that has a function of its own name in helpers.cpp.
Code callHelper(ExprPrinter& p, const Call& call) {
  std::vector<std::string> arguments;
  for (const Expr e : call.args) arguments.push_back((e->type.isHandle() ? p.pointer(e).code : p.implicit(e)).text);
  return callTo(p.prelude().helper(infoOf(call.op).name), joined(arguments));
}

}  // namespace

void refuse(ExprPrinter& p, const Call& call) {
  const bool needsRuntime = call.name.starts_with("tvm_stack_") || call.name.find("packed") != call.name.npos;
  fail(call.loc, "T.", call.name, " has no translation to ", p.frame().unit.languageName(),
       needsRuntime ? ", which cannot call the packed functions of TVM's runtime" : "",
       "; to call code of your own, use T.call_extern");
}

Code callEntryPoint(ExprPrinter& p, const Call& call, std::string_view result) {
  Routine& routine = p.frame().unit.calleeOf(call);
  std::vector<std::string> arguments = argumentsFor(p, *routine.function, call);
  if (!result.empty()) arguments.push_back(concat('&', result));
  if (p.frame().unit.isCuda()) arguments.push_back(p.frame().useStream());
  return callTo(symbolFor(p, routine, call), joined(arguments));
}

Code printCall(ExprPrinter& p, const Call& call) {
  if (infoOf(call.op).needs != Feature::None) requireKernel(p, call);
  if (isMath(call.op)) return math(p, call);
  if (isWarpShuffle(call.op)) return warpShuffle(p, call);
  if (isWmma(call.op)) return wmma(p, call);
  if (infoOf(call.op).family == Family::Ptx) return printPtx(p, call);
  if (infoOf(call.op).family == Family::Hopper) return printHopper(p, call);
  switch (call.op) {
    case Intrinsic::CallFunction: return callRoutine(p, call);
    case Intrinsic::CallExtern:
    case Intrinsic::CallPureExtern: return callExtern(p, call);
    case Intrinsic::IfThenElse: return p.choice(call.args[0], call.args[1], call.args[2]);
    case Intrinsic::Likely:
    case Intrinsic::ThreadInvariant: return p.print(call.args[0]);
    case Intrinsic::Undef: return p.print(p.frame().build.constant(0, call.type));
    case Intrinsic::Reinterpret: return reinterpret(p, call);
    case Intrinsic::AddressOf:
    case Intrinsic::AddByteOffset: return p.pointer(&call).code;
    case Intrinsic::IsNullPointer: return prefix("!", p.pointer(call.args[0]).code);
    case Intrinsic::AtomicAdd: return atomicAdd(p, call);
    case Intrinsic::IsFinite:
    case Intrinsic::IsInf:
    case Intrinsic::IsNan: return classify(p, call);
    case Intrinsic::Popcount:
    case Intrinsic::Clz: return countBits(p, call);
    case Intrinsic::Disjoint:
    case Intrinsic::IsAligned:
    case Intrinsic::QMultiplyShift:
    case Intrinsic::QMultiplyShiftPerAxis: return callHelper(p, call);
    case Intrinsic::MultiprocessorCount:
    case Intrinsic::HasWgmma:
      if (!p.frame().onDevice && p.frame().unit.isCuda()) return callHelper(p, call);
      fail(call.loc, "T.", call.name, " is for CUDA host code, and this is ", p.frame().placeName());
    case Intrinsic::ElectSync: return callTo(p.prelude().helper("elect"));
    case Intrinsic::Dp4a: return dotProduct(p, call);
    case Intrinsic::StorageSync: return barrier(call);
    case Intrinsic::WarpActiveMask: return {"__activemask()"};
    default: refuse(p, call);
  }
}

}  // namespace tirflat::codegen
