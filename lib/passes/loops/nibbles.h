#pragma once

// Turns 4-bit weights into 16-bit floats without the conversion instruction, which runs at a quarter of the speed.
// The float16 with the bits 0x6400 | q is 1024 + q, and the bfloat16 with the bits 0x4300 | q is 128 + q.

#include "tirflat/arith/analyzer.h"

namespace tirflat {

/// The pair of `type` with the values `low` and `high`, if those are neighbouring nibbles of one word. Else null.
Expr convertNibbles(Builder& build, Analyzer& analyzer, DType type, Expr low, Expr high);
/// `pair - zeroPoint` in no more steps than `pair`, if that is from `convertNibbles` and the result is exact. Else
/// null.
Expr shiftNibbles(Builder& build, Expr pair, Expr zeroPoint);

}  // namespace tirflat
