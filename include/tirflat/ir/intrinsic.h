#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tirflat/ir/gpu.h"
#include "tirflat/support/small_vector.h"

namespace tirflat {

struct Call;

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
  /// `T.disjoint(a, a_bytes, b, b_bytes, may_be_same)`: no byte is in both, or else `may_be_same` and `a` is `b`.
  Disjoint,
  /// `T.is_aligned(pointer, bytes)`. Under a guard that says so, an access asks no alignment of the entry point.
  IsAligned,
  Abs, Acos, Acosh, Asin, Asinh, Atan, Atan2, Atanh, Ceil, CopySign, Cos, Cosh, Erf, Exp, Exp2, Exp10, Floor, Fma,
  Fmod, Hypot, Ldexp, Log, Log1p, Log2, Log10, NearbyInt, NextAfter, Pow,
  /// Sends ties away from zero. From TVM 0.24, `T.round` is `NearbyInt`.
  Round,
  Rsqrt, Sigmoid, Sin, Sinh, Sqrt, Tan, Tanh, Trunc,
  IsFinite, IsInf, IsNan, Popcount, Clz, QMultiplyShift, QMultiplyShiftPerAxis, Dp4a,
  VectorLow, VectorHigh, VectorCombine,
  StorageSync, ThreadAllReduce, WarpActiveMask, WarpShuffle, WarpShuffleUp, WarpShuffleDown, WarpShuffleXor,
  FillFragment, LoadMatrixSync, StoreMatrixSync, MmaSync,
  /// Counts the bits of an XOR, as in TVM.
  BmmaSync,
  /// Counts the bits of an AND, which is a sum of products.
  AndBmmaSync,
  PtxCpAsync, PtxCommitGroup, PtxWaitGroup, PtxLdmatrix, PtxMma, MmaFill, MmaStore,
  /// Of the GPU that a launcher's kernels will run on: how many multiprocessors it has, and whether they can use wgmma.
  MultiprocessorCount, HasWgmma,
  /// `hopper.h` names the arguments of the longer ones from here on.
  TensorMap, ElectSync, ClusterSync,
  MbarrierInit, MbarrierArrive, MbarrierExpect, MbarrierArriveRemote, MbarrierWait, FenceMbarrierInit, FenceProxyAsync,
  TmaLoad, TmaMulticast, TmaStore, BulkCommit, BulkWait, BulkWaitRead,
  WgmmaDescriptor, WgmmaPin, WgmmaFence, WgmmaCommit, WgmmaWait, Wgmma,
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

/// The intrinsics that passes and printers treat alike.
enum class Family : uint8_t {
  Other,
  /// Runs code that tirflat does not see.
  External,
  /// Computes an address, and leaves the access to whoever gets that.
  Address,
  /// A function of the C math library, applied lane by lane.
  Math,
  /// Any other function that is applied lane by lane.
  Lanewise,
  WarpShuffle,
  Wmma,
  Ptx,
  /// Starts or orders asynchronous work. A kernel that has one of these does all of its own synchronisation.
  Hopper,
};

/// The threads that must arrive at a call together.
enum class Issuer : uint8_t { Thread, Warp, Block };

/// When a call's accesses are over.
enum class Completion : uint8_t { Immediate, CopyGroup };

/// What the hardware must have.
enum class Feature : uint8_t { None, Gpu, Wmma, MmaSync, AsyncCopy, Hopper, Wgmma };

/// Atomic updates need no order among themselves.
enum class ReadWrite : uint8_t { None, Read, Write, Both, Atomic };
constexpr bool reads(ReadWrite mode) { return mode != ReadWrite::None && mode != ReadWrite::Write; }
constexpr bool writes(ReadWrite mode) { return mode != ReadWrite::None && mode != ReadWrite::Read; }

/// What a call does with the memory behind one of its arguments. Arguments go by their positions.
struct MemoryOperand {
  static constexpr int kNone = -1;

  /// A pointer, or a `Load` that names a place.
  int pointer;
  ReadWrite mode;
  /// Counts units from the pointer.
  int offset = kNone;
  /// 0 where the unit is a whole WMMA fragment.
  int unitBits = 8;
  /// The consecutive units that are touched. 0 if any part of the memory may be.
  int64_t count = 0;
  /// In bytes, of the first of them.
  int alignment = 1;
  /// A tile is `rows` such runs, and `rowStride` counts the units from one to the next.
  int64_t rows = 1;
  int rowStride = kNone;
  /// The callee may keep the pointer.
  bool escapes = false;
  /// The only memories that the instruction can reach. Empty for all.
  std::span<const MemoryKind> memories = {};
};
using MemoryOperands = SmallVector<MemoryOperand, 4>;

/// All that the analyses know of an intrinsic. The interpreter ignores `operands`, so that it finds a wrong row.
struct IntrinsicInfo {
  Intrinsic op;
  /// After `T.`, as TVM prints it.
  std::string_view name;
  uint8_t minArguments;
  /// 255 for no limit.
  uint8_t maxArguments;
  ResultRule result;
  Effect effect;
  Family family = Family::Other;
  Feature needs = Feature::None;
  Issuer issuer = Issuer::Thread;
  /// Reads come before writes. Without it, a call may do anything with the pointers that it is given.
  MemoryOperands (*operands)(const Call&) = nullptr;
  Completion completion = Completion::Immediate;
  /// The calls that this one waits for.
  Completion awaits = Completion::Immediate;
  /// Constants among its arguments become part of the instruction, so loops around it are unrolled before printing.
  bool needsImmediates = false;
};

const IntrinsicInfo& infoOf(Intrinsic op);
/// `Intrinsic::Opaque` if there is none of that name.
Intrinsic intrinsicNamed(std::string_view name);
/// None for a call that only computes one pointer from others.
MemoryOperands memoryOperands(const Call& call);

inline bool isMath(Intrinsic op) { return infoOf(op).family == Family::Math; }
/// A function of the math library that leaves a whole number as it is.
constexpr bool isRounding(Intrinsic op) {
  using enum Intrinsic;
  return op == Floor || op == Ceil || op == Trunc || op == Round || op == NearbyInt;
}
inline bool isLanewise(Intrinsic op) { return isMath(op) || infoOf(op).family == Family::Lanewise; }
inline bool isWarpShuffle(Intrinsic op) { return infoOf(op).family == Family::WarpShuffle; }
inline bool isWmma(Intrinsic op) { return infoOf(op).family == Family::Wmma; }

}  // namespace tirflat
