#include "tirflat/raise/raise.h"

#include <algorithm>

#include "raise/steps.h"
#include "tirflat/ir/verifier.h"
#include "tirflat/ir/walk.h"

namespace tirflat {

raising::Convention raising::conventionOf(const Function& function) {
  const Datum* value = findAnnotation(function.attributes, "calling_conv");
  const int64_t number = value ? value->integer().value_or(0) : 0;
  return number == 1 ? Convention::Packed : number == 2 ? Convention::KernelLaunch : Convention::Plain;
}

bool isKernelFunction(const Function& function) {
  return hasFlag(function.attributes, "tir.is_global_func") ||
         raising::conventionOf(function) == raising::Convention::KernelLaunch;
}

std::unordered_set<std::string_view> launchedKernels(std::span<const Function> functions) {
  std::unordered_set<std::string_view> kernels, launched;
  for (const Function& function : functions) {
    if (isKernelFunction(function)) kernels.insert(function.name);
  }
  for (const Function& function : kernels.empty() ? std::span<const Function>() : functions) {
    walkExprs(function.body, [&](Expr e) {
      const Call* call = e->as<Call>();
      if (!call || infoOf(call->op).family != Family::External) return;
      const bool isByName = call->op == Intrinsic::Opaque && !call->args.empty();
      const std::string_view callee = isByName ? raising::textOf(call->args[0]) : call->name;
      if (kernels.contains(callee)) launched.insert(callee);
    });
  }
  return launched;
}

bool precedesGuards(std::string_view dumpName) {
  constexpr std::string_view kPasses[] = {"LowerTileOp", "VerifyReducerConsumed", "LowerL2Persistent",
                                          "DecoupleTypeCast", "LegalizeVectorizedLoop"};
  if (dumpName.starts_with("before ") && dumpName.ends_with("LegalizeSafeMemoryAccess")) return true;
  dumpName.remove_prefix(dumpName.rfind('/') + 1);
  return std::ranges::any_of(kPasses, [&](std::string_view pass) { return dumpName.find(pass) != dumpName.npos; });
}

void raiseFunction(Function& function, const ModuleOutline& module, std::string_view dumpName) {
  using namespace raising;
  Builder build(function);
  build.loc = function.loc;
  const Body before = function.body;

  // Most functions need none of this, so one look at the statements decides.
  bool hasTiles = false;
  bool hasForeignCalls = false;
  bool hasViews = false;
  walkStmts(before, [&](Stmt s) {
    const auto isForeign = [](Expr e) { return asCall(e, Intrinsic::Opaque) || asCall(e, Intrinsic::CallExtern); };
    hasTiles |= isTileKernel(s);
    hasViews |= s->kind == StmtKind::Declare;
    hasForeignCalls = hasForeignCalls || (ownEffect(s) == Effect::ChangesState && findOwnExpr(s, isForeign));
  });

  if (hasForeignCalls) raisePackedCalls(build);
  if (conventionOf(function) == Convention::Packed) unpackArguments(build);
  if (hasForeignCalls) inlineLaunches(build, module);
  if (hasTiles) {
    expandTiles(build);
    // LowerTileOp leaves this attribute.
    if (!findAnnotation(function.attributes, "tl.has_tma") || precedesGuards(dumpName)) guardAccesses(build);
  }
  if (hasTiles || hasForeignCalls) translateCalls(build);
  if (hasForeignCalls) allocateWorkspaces(build);
  if (function.isPrivate || isKernelFunction(function)) dropFreeSizes(build, function);
  if (hasViews || hasForeignCalls) widenViews(build);
  if (function.body.data() != before.data()) verify(function);
}

}  // namespace tirflat
