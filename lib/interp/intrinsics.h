#pragma once

// What each intrinsic means. `intrinsics.cpp` lists them all, and has those that need no file of their own.

#include "interp/compiler.h"

namespace tirflat::interp {

Value compileCall(Compiler& c, const Call& node);
/// The same bits, low lanes first, as lanes of another type.
Value regroup(Compiler& c, Value lanes, DType from, DType to);

// compile_math.cpp
Value math(Compiler& c, const Call& node);
Value countBits(Compiler& c, const Call& node);
Value requantize(Compiler& c, const Call& node);
Value dotProduct(Compiler& c, const Call& node);

// compile_collectives.cpp
void barrier(Compiler& c, const Call& node);
void allReduce(Compiler& c, const Call& node);
Value activeMask(Compiler& c);
Value warpShuffle(Compiler& c, const Call& node);
/// Calls `visit` with the first lane of each warp that has active lanes. Traps unless all 32 of them are.
void forEachWarp(Machine& m, const AccessSite& access, FunctionRef<void(Lane)> visit);

// compile_wmma.cpp and compile_ptx.cpp
void wmma(Compiler& c, const Call& node);
void asyncCopy(Compiler& c, const Call& node);
void loadMatrices(Compiler& c, const Call& node);
void ptxMma(Compiler& c, const Call& node);
void accumulatorTransfer(Compiler& c, const Call& node);
void requireMatrixType(DType type, SourceLoc loc);
void checkAligned(Machine& m, Word pointer, int bytes, const AccessSite& access, Lane lane);

// compile_hopper.cpp
void hopper(Compiler& c, const Call& node);
Value elect(Compiler& c, const Call& node);

}  // namespace tirflat::interp
