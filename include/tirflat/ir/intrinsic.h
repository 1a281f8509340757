#pragma once

#include <cstdint>
#include <string_view>

namespace tirflat {

/// What evaluating an expression may do besides giving a value. Each level includes those before it.
enum class Effect : uint8_t { Pure, ReadsMemory, ChangesState };

/// The calls that tirflat gives a meaning. `intrinsic_calls.h` names the arguments of the longer ones.
enum class Intrinsic : uint8_t {
  // clang-format off
  /// Any other `T.` name: carried through the passes, and refused by name by the interpreter and the back ends.
  Opaque,
  /// `Module.f(...)`, `T.call_extern` and `T.call_pure_extern`. The callee is the call's name and not an argument.
  CallFunction, CallExtern, CallPureExtern,
  /// Evaluates only the branch that is taken, unlike `Select`.
  IfThenElse,
  Likely, Assume, Undef, ThreadInvariant, Tuple, Reinterpret,
  /// The argument of `AddressOf` is a `Load` that names a place and does not read it.
  AddressOf,
  AccessPointer, TypeAnnotation, AddByteOffset, IsNullPointer, Prefetch, AtomicAdd,
  Abs, Acos, Acosh, Asin, Asinh, Atan, Atan2, Atanh, Ceil, CopySign, Cos, Cosh, Erf, Exp, Exp2, Exp10, Floor, Fma,
  Fmod, Hypot, Ldexp, Log, Log1p, Log2, Log10, NearbyInt, NextAfter, Pow, Round, Rsqrt, Sigmoid, Sin, Sinh, Sqrt, Tan,
  Tanh, Trunc,
  IsFinite, IsInf, IsNan, Popcount, Clz, QMultiplyShift, Dp4a, VectorLow, VectorHigh, VectorCombine,
  StorageSync, ThreadAllReduce, WarpActiveMask, WarpShuffle, WarpShuffleUp, WarpShuffleDown, WarpShuffleXor,
  FillFragment, LoadMatrixSync, StoreMatrixSync, MmaSync,
  /// Counts the bits of an XOR, as in TVM.
  BmmaSync,
  /// Counts the bits of an AND, which is a sum of products.
  AndBmmaSync,
  PtxCpAsync, PtxCommitGroup, PtxWaitGroup, PtxLdmatrix, PtxMma, MmaFill, MmaStore,
  // clang-format on
};

/// How a call gets its type, since TVMScript rarely writes it.
enum class ResultRule : uint8_t {
  /// The text gives a dtype before the arguments. It is the call's type, and not one of its arguments.
  WrittenFirst,
  /// Whoever makes the call knows it.
  Given,
  FirstArgument,
  SecondArgument,
  /// A bool with the first argument's lanes.
  Bool,
  /// An int32 with the first argument's lanes.
  Int32,
  UInt32,
  Handle,
  Void,
};

struct IntrinsicInfo {
  Intrinsic op;
  /// After `T.`, as TVM prints it.
  std::string_view name;
  uint8_t minArguments;
  /// 255 for no limit.
  uint8_t maxArguments;
  ResultRule result;
  Effect effect;
};

const IntrinsicInfo& infoOf(Intrinsic op);
/// `Intrinsic::Opaque` if there is none of that name.
Intrinsic intrinsicNamed(std::string_view name);

/// A function of the C math library, applied lane by lane.
constexpr bool isMath(Intrinsic op) { return op >= Intrinsic::Abs && op <= Intrinsic::Trunc; }
constexpr bool isWarpShuffle(Intrinsic op) { return op >= Intrinsic::WarpShuffle && op <= Intrinsic::WarpShuffleXor; }
constexpr bool isWmma(Intrinsic op) { return op >= Intrinsic::FillFragment && op <= Intrinsic::AndBmmaSync; }

}  // namespace tirflat
