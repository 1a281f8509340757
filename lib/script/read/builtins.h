#pragma once

// What the names after `T.` mean.

#include <optional>
#include <string_view>
#include <vector>

#include "tirflat/ir/expr.h"

namespace tirflat::script {

enum class BuiltinKind : uint8_t {
  // clang-format off
  Unresolved,
  // Values.
  /// A call that the IR keeps as one. `Builtin::intrinsic` says which.
  Call,
  /// `Builtin::op` says which.
  Operator,
  /// `Builtin::type` says which.
  Type,
  Not, BitNot, CeilDiv, Cast, ReversedCast, Select, Ramp, Broadcast, Shuffle, LetIn, MinValue, MaxValue, Infinity,
  Immediate, Handle, Var, NamedVar, CallIntrin, CallNode, Load, MaskedLoad, PointerOffset, Object, Reducer, TileLayout,
  LayoutFromIters, ComposeLayout, SwizzleLayout, Shard, Replica, Axis, TilePrimitive,
  // Statements and definitions, which take effect only once their names are known.
  FirstStatement, Buffer = FirstStatement, DeclBuffer, MatchBuffer, AllocBuffer, BlockAllocBuffer, AllocShared, AllocLocal,
  AllocScalar, LocalScalar, SharedScalar, DeclScalar, Allocate, AllocateConst, Realize, View,
  Let, LetStmt, MetaVar, Attr, Hint, DeviceEntry, Assert, Evaluate, Prefetch, Store, MaskedStore, BufferStore, Return,
  Break, Continue, FuncAttr, Ignored,
  EnvThread, LaunchThread, BlockIds, ThreadIds, ClusterIds,
  Serial, Parallel, Vectorized, Unroll, ThreadBinding, Grid,
  Block, Init, Where, Reads, Writes, BlockAttr, SpatialAxis, ReduceAxis, ScanAxis, OpaqueAxis, Remap,
  // clang-format on
};

struct Builtin {
  BuiltinKind kind = BuiltinKind::Unresolved;
  Intrinsic intrinsic = Intrinsic::Opaque;
  BinaryOp op = BinaryOp::Add;
  DType type;
};

/// Any name that is not known is an opaque call.
Builtin builtinNamed(std::string_view name);
/// From TVM 0.25 some intrinsics have dotted names.
std::string_view tirxSpelling(Intrinsic op);
/// For a suggestion.
std::vector<std::string_view> statementNames();

/// Where the text of a call states its type.
enum class DTypeSpelling : uint8_t {
  /// Nowhere: it is always the same.
  Fixed,
  /// A string before the arguments, or after them.
  First,
  Last,
  /// The keyword `dtype`, or else the place where the value is used.
  Keyword,
};

/// Where the type of a call with no meaning to tirflat comes from.
struct OpaqueResult {
  DTypeSpelling spelling = DTypeSpelling::Keyword;
  DType type;
  /// Unless it is negative, the call has the type of this argument.
  int argument = -1;
};
OpaqueResult opaqueResult(std::string_view name);

/// The type of an intrinsic whose rule is `Given`, where the text gives none.
constexpr DType defaultResultType(Intrinsic op) { return op == Intrinsic::Undef ? kInt32 : kHandle; }

/// The cure for Python that tirflat would have to run.
inline constexpr std::string_view kPrintFromTvm =
    "tirflat only parses the text, so print the function from TVM first, with func.script() or mod.show()";

}  // namespace tirflat::script
