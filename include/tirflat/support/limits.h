#pragma once

#include <cstddef>
#include <cstdint>

namespace tirflat {

// Traversals recurse, so these bound the stack: `kStackBytes` holds the deepest input that the others admit.
inline constexpr size_t kMaxInputBytes = size_t{1} << 30;
inline constexpr int kMaxStatementDepth = 1000;
inline constexpr int kMaxExpressionDepth = 5000;
inline constexpr size_t kStackBytes = size_t{256} << 20;

/// The most statements that unrolling one loop nest may produce.
inline constexpr int64_t kMaxUnrolledStatements = 100'000;

}  // namespace tirflat
