#pragma once

// `T.vectorized` loops in C.

#include "codegen/expr_printer.h"

namespace tirflat::codegen {

inline bool isVectorized(Stmt s) { return s->as<For>() && s->cast<For>().loopKind == LoopKind::Vectorized; }

/// Prints the iterations that fill whole vectors, for compilers that have vector types, and gives the first of the
/// others. Prints and gives nothing for a loop that is better left to the compiler, or whose lanes may meet.
std::optional<Code> printWholeVectors(ExprPrinter& p, const For& loop);

/// Whether it is a short `T.unroll` loop around vectors, which stay in registers only once it is unrolled.
bool holdsRegisterTile(const For& loop);
/// Whether it is a serial loop around one such tile. GCC copies the tile's registers at the end of each iteration and
/// loads an operand again for each use, which costs far less once two iterations are written out.
bool stepsRegisterTile(const For& loop);

}  // namespace tirflat::codegen
