#pragma once

// The steps of raising, in the order that they run. Each changes the builder's function.

#include "tirflat/ir/builder.h"
#include "tirflat/ir/keys.h"
#include "tirflat/script/script.h"

namespace tirflat::raising {

/// The values of the attribute "calling_conv".
enum class Convention : uint8_t { Plain, Packed, KernelLaunch };
Convention conventionOf(const Function& function);

/// The call, if `e` is one to `T.name` that the IR gives no meaning.
inline const Call* asOpaque(Expr e, std::string_view name) {
  const Call* call = asCall(e, Intrinsic::Opaque);
  return call && call->name == name ? call : nullptr;
}
inline const Call* asOpaque(Stmt s, std::string_view name) { return asCall(s) ? asOpaque(asCall(s), name) : nullptr; }

/// Empty unless `e` is a string.
inline std::string_view textOf(Expr e) { return e->as<StringImm>() ? e->cast<StringImm>().value : ""; }

/// The element that TileLang's `T.access_ptr(X[i, j], extent, mask)` points to. Null for anything else.
inline const Load* pointedElement(Expr e) {
  const Call* call = asOpaque(e, "access_ptr");
  return call && call->args.size() == 3 ? call->args[0]->as<Load>() : nullptr;
}

inline bool isTileKernel(Stmt s) { return s->as<Block>() && s->cast<Block>().name == keys::kTileKernel; }

// packed_calls.cpp
void raisePackedCalls(Builder& build);
// packed_api.cpp
void unpackArguments(Builder& build);
// launches.cpp
void inlineLaunches(Builder& build, const ModuleOutline& module);
// tiles.cpp
void expandTiles(Builder& build);
// guards.cpp
void guardAccesses(Builder& build);
// calls.cpp
void translateCalls(Builder& build);
// workspaces.cpp
void allocateWorkspaces(Builder& build);

// views.cpp

/// `function` is the builder's, or shares its ids.
void dropFreeSizes(Builder& build, Function& function);
void widenViews(Builder& build);
void dropUnusedSymbols(Function& function);

}  // namespace tirflat::raising
