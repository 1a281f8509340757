#include "tirflat/ir/intrinsic.h"

#include <iterator>

#include "tirflat/ir/hopper.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

using enum ResultRule;
using enum Effect;
using enum Family;
using enum Completion;
using enum ReadWrite;
using Feature::Gpu, Issuer::Thread, Issuer::Warp;

constexpr int kNone = MemoryOperand::kNone;
constexpr bool kNeedsImmediates = true;

/// The argument `pointer`, and the offset after it. That counts what the pointer points to, or else `element`.
MemoryOperand offsetPointer(const Call& call, int pointer, ReadWrite mode, DType element, int64_t bits, int alignment) {
  const DType pointee = pointeeOf(call.args[pointer]);
  const int unit = std::max((pointee.isVoid() ? element : pointee).totalBits(), 1);
  return {pointer, mode, pointer + 1, unit, ceilDiv(bits, unit), alignment};
}

constexpr MemoryKind kGlobal[] = {MemoryKind::Global}, kShared[] = {MemoryKind::Shared};
constexpr MemoryKind kGlobalOrShared[] = {MemoryKind::Global, MemoryKind::Shared};

MemoryOperand in(std::span<const MemoryKind> memories, MemoryOperand operand) {
  operand.memories = memories;
  return operand;
}

MemoryOperand fragment(int data, int index, ReadWrite mode) { return {data, mode, index, 0, 1}; }

MemoryOperands touchesNothing(const Call& /*call*/) { return {}; }

MemoryOperands looksAtPointer(const Call& /*call*/) { return {{0, ReadWrite::None}}; }

MemoryOperands atomicOperands(const Call& call) {
  return {{0, Atomic, kNone, call.type.totalBits(), 1, std::max(call.type.totalBits() / 8, 1)}};
}

MemoryOperands allReduceOperands(const Call& call) {
  const AllReduce reduce = AllReduce::of(call);
  MemoryOperands operands;
  for (size_t i = 0; i < reduce.results.size(); ++i) {
    const auto position = static_cast<int>(&reduce.results[i] - call.args.data());
    operands.push_back({position, Write, kNone, reduce.values[i]->type.totalBits(), 1});
  }
  return operands;
}

MemoryOperands fillOperands(const Call& /*call*/) { return {fragment(0, 4, Write)}; }

MemoryOperands transferOperands(const Call& call) {
  const MatrixTransfer transfer = MatrixTransfer::of(call);
  const Var& data = *transfer.fragment.data;
  int rows = transfer.shape.rows(data.scope.kind);
  int columns = data.pointee.isVoid() ? 0 : transfer.shape.columns(data.scope.kind);
  if (transfer.columnMajor && columns > 0) std::swap(rows, columns);
  const bool loads = call.op == Intrinsic::LoadMatrixSync;
  const MemoryOperand tile =
      in(kGlobalOrShared, {5, loads ? Read : Write, kNone, std::max<int>(data.pointee.bits, 1), columns, 32, rows, 6});
  return loads ? MemoryOperands{tile, fragment(0, 4, Write)} : MemoryOperands{fragment(0, 4, Read), tile};
}

MemoryOperands wmmaOperands(const Call& /*call*/) {
  return {fragment(2, 3, Read), fragment(4, 5, Read), fragment(6, 7, Read), fragment(0, 1, Write)};
}

MemoryOperands copyOperands(const Call& call) {
  const int bytes = AsyncCopy::of(call).bytes;
  return {in(kGlobal, offsetPointer(call, 2, Read, call.type, bytes * 8, bytes)),
          in(kShared, offsetPointer(call, 0, Write, call.type, bytes * 8, bytes))};
}

MemoryOperands ldmatrixOperands(const Call& call) {
  const LoadMatrices load = LoadMatrices::of(call);
  // For transposed bytes the offset is a stride, and names no row.
  const bool gathers = load.transposed && load.element.bits == 8;
  return {gathers ? MemoryOperand{5, Read} : in(kShared, offsetPointer(call, 5, Read, call.type, 128, 16)),
          offsetPointer(call, 3, Write, call.type, load.count * 32, 4)};
}

MemoryOperands mmaOperands(const Call& call) {
  const PtxMma mma = PtxMma::of(call);
  const auto registers = [&](int pointer, ReadWrite mode, DType type, int64_t rows, int64_t columns) {
    return offsetPointer(call, pointer, mode, type, rows * columns / kWarpSize * type.bits, 4);
  };
  const auto [m, n, k] = mma.shape;
  return {registers(6, Read, mma.aType, m, k), registers(8, Read, mma.bType, k, n),
          registers(10, Both, mma.cType, m, n)};
}

MemoryOperands mmaFillOperands(const Call& call) { return {offsetPointer(call, 1, Write, call.type, 0, 1)}; }

MemoryOperands mmaStoreOperands(const Call& call) {
  MemoryOperand tile = offsetPointer(call, 2, Write, call.type, 0, std::max(call.type.bits / 8, 1));
  tile.offset = kNone;
  tile.count = literalValue(call.args[1]).value_or(0);
  tile.rows = literalValue(call.args[0]).value_or(INT32_MAX);
  tile.rowStride = 5;
  return {offsetPointer(call, 3, Read, call.type, 0, 1), tile};
}

MemoryOperand mbarrier(int pointer) { return in(kShared, {pointer, Atomic, kNone, 64, 1, 8}); }

MemoryOperands mbarrierOperands(const Call& /*call*/) { return {mbarrier(0)}; }

MemoryOperands boxOperands(const Call& call) {
  const BoxCopy copy = BoxCopy::of(call);
  const auto tile = [](int pointer, ReadWrite mode) { return in(kShared, {pointer, mode, kNone, 8, 0, 128}); };
  const auto array = [](int pointer, ReadWrite mode) { return in(kGlobal, {pointer, mode, kNone, 8, 0, 16}); };
  const auto rank = static_cast<int>(copy.corner.size());
  return copy.barrier ? MemoryOperands{array(1, Read), tile(0, Write), mbarrier(rank + 2)}
                      : MemoryOperands{tile(rank + 1, Read), array(0, Write)};
}

/// The reads of `wgmma` count as those of its descriptors.
MemoryOperands descriptorOperands(const Call& /*call*/) {
  return {in(kShared, {1, Read, kNone, 8, 0, 16}), {0, Write, kNone, 64, 1, 8}};
}

MemoryOperands pinOperands(const Call& call) { return {{0, Both, kNone, pinnedBy(call).type.bits, 1}}; }

MemoryOperands wgmmaOperands(const Call& call) {
  const Wgmma product = Wgmma::of(call);
  MemoryOperands operands;
  for (int i = 0; i < product.sumRegisters(); ++i) operands.push_back({i, Both, kNone, 32, 1});
  return operands;
}

constexpr IntrinsicInfo hopper(Intrinsic op, std::string_view name, uint8_t least, uint8_t most,
                               MemoryOperands (*operands)(const Call&) = nullptr, bool needsImmediates = false) {
  return {op,     name,     least,     most,      Void,           ChangesState, Family::Hopper, Feature::Hopper,
          Thread, operands, Immediate, Immediate, needsImmediates};
}

constexpr IntrinsicInfo ofWarpgroup(IntrinsicInfo info) {
  info.needs = Feature::Wgmma;
  info.issuer = Warp;
  return info;
}

constexpr IntrinsicInfo kIntrinsics[] = {
    {Intrinsic::Opaque, "", 0, 255, Given, ChangesState, External},
    {Intrinsic::CallFunction, "", 0, 255, Given, ChangesState, External},
    {Intrinsic::CallExtern, "call_extern", 0, 255, WrittenFirst, ChangesState, External},
    {Intrinsic::CallPureExtern, "call_pure_extern", 0, 255, WrittenFirst, ReadsMemory, External},
    {Intrinsic::IfThenElse, "if_then_else", 3, 3, SecondArgument, Pure},
    {Intrinsic::Likely, "likely", 1, 1, FirstArgument, Pure},
    {Intrinsic::Assume, "assume", 1, 1, Bool, ChangesState},
    {Intrinsic::Undef, "undef", 0, 0, Given, Pure},
    {Intrinsic::ThreadInvariant, "tvm_thread_invariant", 1, 1, FirstArgument, Pure},
    {Intrinsic::Tuple, "tvm_tuple", 0, 255, Handle, Pure},
    {Intrinsic::Reinterpret, "reinterpret", 1, 1, WrittenFirst, Pure},
    {Intrinsic::AddressOf, "address_of", 1, 1, Handle, Pure, Address},
    {Intrinsic::AccessPointer, "tvm_access_ptr", 5, 5, Given, Pure, Address},
    {Intrinsic::TypeAnnotation, "type_annotation", 0, 0, WrittenFirst, Pure},
    {Intrinsic::AddByteOffset, "handle_add_byte_offset", 2, 2, Handle, Pure, Address},
    {Intrinsic::IsNullPointer, "isnullptr", 1, 1, Bool, Pure, Other, Feature::None, Thread, looksAtPointer},
    {Intrinsic::Prefetch, "prefetch", 4, 4, Void, ChangesState, Other, Feature::None, Thread, looksAtPointer},
    {Intrinsic::AtomicAdd, "atomic_add", 2, 2, SecondArgument, ChangesState, Other, Feature::None, Thread,
     atomicOperands},
    {Intrinsic::Disjoint, "disjoint", 5, 5, Bool, Pure, Other, Feature::None, Thread, touchesNothing},
    {Intrinsic::IsAligned, "is_aligned", 2, 2, Bool, Pure, Other, Feature::None, Thread, touchesNothing},
    {Intrinsic::Abs, "fabs", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Acos, "acos", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Acosh, "acosh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Asin, "asin", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Asinh, "asinh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Atan, "atan", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Atan2, "atan2", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Atanh, "atanh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Ceil, "ceil", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::CopySign, "copysign", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Cos, "cos", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Cosh, "cosh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Erf, "erf", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Exp, "exp", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Exp2, "exp2", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Exp10, "exp10", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Floor, "floor", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Fma, "fma", 3, 3, FirstArgument, Pure, Math},
    {Intrinsic::Fmod, "fmod", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Hypot, "hypot", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Ldexp, "ldexp", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Log, "log", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Log1p, "log1p", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Log2, "log2", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Log10, "log10", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::NearbyInt, "nearbyint", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::NextAfter, "nextafter", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Pow, "pow", 2, 2, FirstArgument, Pure, Math},
    {Intrinsic::Round, "round", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Rsqrt, "rsqrt", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Sigmoid, "sigmoid", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Sin, "sin", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Sinh, "sinh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Sqrt, "sqrt", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Tan, "tan", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Tanh, "tanh", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::Trunc, "trunc", 1, 1, FirstArgument, Pure, Math},
    {Intrinsic::IsFinite, "isfinite", 1, 1, Bool, Pure, Lanewise},
    {Intrinsic::IsInf, "isinf", 1, 1, Bool, Pure, Lanewise},
    {Intrinsic::IsNan, "isnan", 1, 1, Bool, Pure, Lanewise},
    {Intrinsic::Popcount, "popcount", 1, 1, FirstArgument, Pure, Lanewise},
    {Intrinsic::Clz, "clz", 1, 1, Int32, Pure, Lanewise},
    {Intrinsic::QMultiplyShift, "q_multiply_shift", 4, 4, Int32, Pure, Lanewise},
    {Intrinsic::QMultiplyShiftPerAxis, "q_multiply_shift_per_axis", 7, 7, Int32, Pure, Lanewise},
    {Intrinsic::Dp4a, "dp4a", 2, 3, WrittenFirst, Pure},
    {Intrinsic::VectorLow, "vectorlow", 1, 1, WrittenFirst, Pure},
    {Intrinsic::VectorHigh, "vectorhigh", 1, 1, WrittenFirst, Pure},
    {Intrinsic::VectorCombine, "vectorcombine", 2, 2, WrittenFirst, Pure},
    {Intrinsic::StorageSync, "tvm_storage_sync", 1, 3, Void, ChangesState, Other, Gpu, Issuer::Block},
    {Intrinsic::ThreadAllReduce, "tvm_thread_allreduce", 4, 255, Void, ChangesState, Other, Gpu, Issuer::Block,
     allReduceOperands},
    {Intrinsic::WarpActiveMask, "tvm_warp_activemask", 0, 0, UInt32, ChangesState, Other, Gpu, Warp},
    {Intrinsic::WarpShuffle, "tvm_warp_shuffle", 5, 5, SecondArgument, ChangesState, WarpShuffle, Gpu, Warp},
    {Intrinsic::WarpShuffleUp, "tvm_warp_shuffle_up", 5, 5, SecondArgument, ChangesState, WarpShuffle, Gpu, Warp},
    {Intrinsic::WarpShuffleDown, "tvm_warp_shuffle_down", 5, 5, SecondArgument, ChangesState, WarpShuffle, Gpu, Warp},
    {Intrinsic::WarpShuffleXor, "tvm_warp_shuffle_xor", 5, 5, SecondArgument, ChangesState, WarpShuffle, Gpu, Warp},
    {Intrinsic::FillFragment, "tvm_fill_fragment", 6, 6, Void, ChangesState, Wmma, Feature::Wmma, Warp, fillOperands},
    {Intrinsic::LoadMatrixSync, "tvm_load_matrix_sync", 8, 8, Void, ChangesState, Wmma, Feature::Wmma, Warp,
     transferOperands},
    {Intrinsic::StoreMatrixSync, "tvm_store_matrix_sync", 8, 8, Void, ChangesState, Wmma, Feature::Wmma, Warp,
     transferOperands},
    {Intrinsic::MmaSync, "tvm_mma_sync", 8, 8, Void, ChangesState, Wmma, Feature::Wmma, Warp, wmmaOperands},
    {Intrinsic::BmmaSync, "tvm_bmma_sync", 8, 8, Void, ChangesState, Wmma, Feature::Wmma, Warp, wmmaOperands},
    {Intrinsic::AndBmmaSync, "and_bmma_sync", 8, 8, Void, ChangesState, Wmma, Feature::Wmma, Warp, wmmaOperands},
    {Intrinsic::PtxCpAsync, "ptx_cp_async", 5, 6, WrittenFirst, ChangesState, Ptx, Feature::AsyncCopy, Thread,
     copyOperands, CopyGroup, Immediate, kNeedsImmediates},
    {Intrinsic::PtxCommitGroup, "ptx_commit_group", 0, 0, Void, ChangesState, Ptx, Feature::AsyncCopy, Thread, nullptr,
     CopyGroup},
    {Intrinsic::PtxWaitGroup, "ptx_wait_group", 1, 1, Void, ChangesState, Ptx, Feature::AsyncCopy, Thread, nullptr,
     Immediate, CopyGroup, kNeedsImmediates},
    {Intrinsic::PtxLdmatrix, "ptx_ldmatrix", 7, 7, WrittenFirst, ChangesState, Ptx, Feature::MmaSync, Warp,
     ldmatrixOperands, Immediate, Immediate, kNeedsImmediates},
    {Intrinsic::PtxMma, "ptx_mma", 13, 14, WrittenFirst, ChangesState, Ptx, Feature::MmaSync, Warp, mmaOperands},
    {Intrinsic::MmaFill, "mma_fill", 3, 3, WrittenFirst, ChangesState, Ptx, Feature::MmaSync, Warp, mmaFillOperands},
    {Intrinsic::MmaStore, "mma_store", 6, 6, WrittenFirst, ChangesState, Ptx, Feature::MmaSync, Warp, mmaStoreOperands},
    {Intrinsic::MultiprocessorCount, "multiprocessor_count", 0, 0, Int32, Pure},
    {Intrinsic::HasWgmma, "has_wgmma", 0, 0, Bool, Pure},
    {Intrinsic::TensorMap, "tensor_map", 6, 18, Handle, Pure, Address},
    {Intrinsic::ElectSync, "cuda.elect_sync", 0, 0, UInt32, ChangesState, Other, Feature::Hopper, Warp},
    hopper(Intrinsic::ClusterSync, "cuda.cluster_sync", 0, 0),
    hopper(Intrinsic::MbarrierInit, "ptx.mbarrier.init", 2, 2, mbarrierOperands),
    hopper(Intrinsic::MbarrierArrive, "ptx.mbarrier.arrive", 1, 2, mbarrierOperands),
    hopper(Intrinsic::MbarrierExpect, "ptx.mbarrier.arrive.expect_tx", 2, 2, mbarrierOperands),
    hopper(Intrinsic::MbarrierArriveRemote, "mbarrier_arrive_remote", 2, 2, mbarrierOperands),
    hopper(Intrinsic::MbarrierWait, "cuda.mbarrier_wait", 2, 2, mbarrierOperands),
    hopper(Intrinsic::FenceMbarrierInit, "ptx.fence.mbarrier_init", 0, 0),
    hopper(Intrinsic::FenceProxyAsync, "ptx.fence.proxy.async", 0, 0),
    hopper(Intrinsic::TmaLoad, "ptx.cp.async.bulk.tensor", 4, 8, boxOperands),
    hopper(Intrinsic::TmaMulticast, "ptx.cp.async.bulk.tensor", 5, 9, boxOperands),
    hopper(Intrinsic::TmaStore, "ptx.cp.async.bulk.tensor", 3, 7, boxOperands),
    hopper(Intrinsic::BulkCommit, "ptx.cp.async.bulk.commit_group", 0, 0),
    hopper(Intrinsic::BulkWait, "ptx.cp.async.bulk.wait_group", 1, 1, nullptr, kNeedsImmediates),
    hopper(Intrinsic::BulkWaitRead, "ptx.cp.async.bulk.wait_group.read", 1, 1, nullptr, kNeedsImmediates),
    hopper(Intrinsic::WgmmaDescriptor, "cuda.wgmma.encode_matrix_descriptor", 5, 5, descriptorOperands),
    hopper(Intrinsic::WgmmaPin, "cuda.wgmma.noop_barrier", 1, 1, pinOperands),
    ofWarpgroup(hopper(Intrinsic::WgmmaFence, "ptx.wgmma.fence", 0, 0)),
    ofWarpgroup(hopper(Intrinsic::WgmmaCommit, "ptx.wgmma.commit_group", 0, 0)),
    ofWarpgroup(hopper(Intrinsic::WgmmaWait, "ptx.wgmma.wait_group", 1, 1, nullptr, kNeedsImmediates)),
    ofWarpgroup(hopper(Intrinsic::Wgmma, "ptx.wgmma.mma_async", 11, 255, wgmmaOperands, kNeedsImmediates)),
};

constexpr bool inOrderOfTheEnum() {
  for (size_t i = 0; i < std::size(kIntrinsics); ++i) {
    if (static_cast<size_t>(kIntrinsics[i].op) != i) return false;
  }
  return true;
}
static_assert(inOrderOfTheEnum());

}  // namespace

const IntrinsicInfo& infoOf(Intrinsic op) { return kIntrinsics[static_cast<size_t>(op)]; }

Intrinsic intrinsicNamed(std::string_view name) {
  for (const IntrinsicInfo& info : kIntrinsics) {
    if (info.name == name) return info.op;
  }
  return Intrinsic::Opaque;
}

MemoryOperands memoryOperands(const Call& call) {
  const IntrinsicInfo& info = infoOf(call.op);
  try {
    if (info.operands) return info.operands(call);
  } catch (const InputError&) {
    // A form that tirflat does not know is carried along, and refused by whoever has to run or print it.
  }
  MemoryOperands operands;
  for (size_t i = 0; i < call.args.size() && (info.effect != Pure || !call.type.isHandle()); ++i) {
    if (!isPointer(call.args[i])) continue;
    const Call* access = asCall(call.args[i], Intrinsic::AccessPointer);
    const int64_t mask = (access ? literalValue(access->args[4]) : std::nullopt).value_or(3);
    const auto mode = static_cast<ReadWrite>(mask & (info.effect == ReadsMemory ? 1 : 3));
    operands.push_back({.pointer = static_cast<int>(i), .mode = mode, .escapes = true});
  }
  return operands;
}

}  // namespace tirflat
