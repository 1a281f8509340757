#pragma once

// What the reader and the printer must agree on.

#include <optional>

#include "tirflat/ir/builder.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::script {

/// Python's, from the loosest.
// clang-format off
enum class Precedence : uint8_t {
  Lowest, Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Unary, Power, Atom,
};
// clang-format on
constexpr Precedence tighter(Precedence p) { return static_cast<Precedence>(static_cast<int>(p) + 1); }

inline constexpr std::string_view kRootBlock = "root";

/// Whether a function with this body, and no buffer that only a block can own, is given a root block when it is read.
bool needsRootBlock(Body body);

/// `end - begin` in its shortest form.
Expr extentOf(Builder& build, Range range);
/// The inverse of `extentOf`.
Range rangeOf(Builder& build, Expr begin, Expr extent);

/// How many elements lie from a buffer's first to its last, for the spellings that state a size. A layout is not
/// counted.
Expr spanOf(Builder& build, const Buffer& buffer);

/// Calls `visit` for the first use of each of `candidates` that a parameter or the computation uses.
void forEachUsed(const Function& function, Vars candidates, FunctionRef<void(const Var*, SourceLoc use)> visit);

}  // namespace tirflat::script
