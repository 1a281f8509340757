#pragma once

#include "tirflat/ir/expr.h"
#include "tirflat/support/function_ref.h"

namespace tirflat {

/// What a call may do with the memory behind one of its arguments.
struct PointerUse {
  Expr pointer;
  bool reads;
  bool writes;
};

/// Whether the call only computes an address, and leaves the access to whoever gets that.
inline bool isAddress(const Call& call) {
  return call.op == Intrinsic::AddressOf || call.op == Intrinsic::AccessPointer || call.op == Intrinsic::AddByteOffset;
}

/// The pointer arguments of a call that is no address itself. What is only written comes last.
void forEachPointerUse(const Call& call, FunctionRef<void(const PointerUse&)> visit);

}  // namespace tirflat
