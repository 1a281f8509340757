#include "tirflat/ir/intrinsic.h"

#include <iterator>

namespace tirflat {
namespace {

using enum ResultRule;
using enum Effect;

constexpr IntrinsicInfo kIntrinsics[] = {
    {Intrinsic::Opaque, "", 0, 255, Given, ChangesState},
    {Intrinsic::CallFunction, "", 0, 255, Given, ChangesState},
    {Intrinsic::CallExtern, "call_extern", 0, 255, WrittenFirst, ChangesState},
    {Intrinsic::CallPureExtern, "call_pure_extern", 0, 255, WrittenFirst, ReadsMemory},
    {Intrinsic::IfThenElse, "if_then_else", 3, 3, SecondArgument, Pure},
    {Intrinsic::Likely, "likely", 1, 1, FirstArgument, Pure},
    {Intrinsic::Assume, "assume", 1, 1, Bool, ChangesState},
    {Intrinsic::Undef, "undef", 0, 0, Given, Pure},
    {Intrinsic::ThreadInvariant, "tvm_thread_invariant", 1, 1, FirstArgument, Pure},
    {Intrinsic::Tuple, "tvm_tuple", 0, 255, Handle, Pure},
    {Intrinsic::Reinterpret, "reinterpret", 1, 1, WrittenFirst, Pure},
    {Intrinsic::AddressOf, "address_of", 1, 1, Handle, Pure},
    {Intrinsic::AccessPointer, "tvm_access_ptr", 5, 5, Given, Pure},
    {Intrinsic::TypeAnnotation, "type_annotation", 0, 0, WrittenFirst, Pure},
    {Intrinsic::AddByteOffset, "handle_add_byte_offset", 2, 2, Handle, Pure},
    {Intrinsic::IsNullPointer, "isnullptr", 1, 1, Bool, Pure},
    {Intrinsic::Prefetch, "prefetch", 4, 4, Void, ChangesState},
    {Intrinsic::AtomicAdd, "atomic_add", 2, 2, SecondArgument, ChangesState},
    {Intrinsic::Abs, "fabs", 1, 1, FirstArgument, Pure},
    {Intrinsic::Acos, "acos", 1, 1, FirstArgument, Pure},
    {Intrinsic::Acosh, "acosh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Asin, "asin", 1, 1, FirstArgument, Pure},
    {Intrinsic::Asinh, "asinh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Atan, "atan", 1, 1, FirstArgument, Pure},
    {Intrinsic::Atan2, "atan2", 2, 2, FirstArgument, Pure},
    {Intrinsic::Atanh, "atanh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Ceil, "ceil", 1, 1, FirstArgument, Pure},
    {Intrinsic::CopySign, "copysign", 2, 2, FirstArgument, Pure},
    {Intrinsic::Cos, "cos", 1, 1, FirstArgument, Pure},
    {Intrinsic::Cosh, "cosh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Erf, "erf", 1, 1, FirstArgument, Pure},
    {Intrinsic::Exp, "exp", 1, 1, FirstArgument, Pure},
    {Intrinsic::Exp2, "exp2", 1, 1, FirstArgument, Pure},
    {Intrinsic::Exp10, "exp10", 1, 1, FirstArgument, Pure},
    {Intrinsic::Floor, "floor", 1, 1, FirstArgument, Pure},
    {Intrinsic::Fma, "fma", 3, 3, FirstArgument, Pure},
    {Intrinsic::Fmod, "fmod", 2, 2, FirstArgument, Pure},
    {Intrinsic::Hypot, "hypot", 2, 2, FirstArgument, Pure},
    {Intrinsic::Ldexp, "ldexp", 2, 2, FirstArgument, Pure},
    {Intrinsic::Log, "log", 1, 1, FirstArgument, Pure},
    {Intrinsic::Log1p, "log1p", 1, 1, FirstArgument, Pure},
    {Intrinsic::Log2, "log2", 1, 1, FirstArgument, Pure},
    {Intrinsic::Log10, "log10", 1, 1, FirstArgument, Pure},
    {Intrinsic::NearbyInt, "nearbyint", 1, 1, FirstArgument, Pure},
    {Intrinsic::NextAfter, "nextafter", 2, 2, FirstArgument, Pure},
    {Intrinsic::Pow, "pow", 2, 2, FirstArgument, Pure},
    {Intrinsic::Round, "round", 1, 1, FirstArgument, Pure},
    {Intrinsic::Rsqrt, "rsqrt", 1, 1, FirstArgument, Pure},
    {Intrinsic::Sigmoid, "sigmoid", 1, 1, FirstArgument, Pure},
    {Intrinsic::Sin, "sin", 1, 1, FirstArgument, Pure},
    {Intrinsic::Sinh, "sinh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Sqrt, "sqrt", 1, 1, FirstArgument, Pure},
    {Intrinsic::Tan, "tan", 1, 1, FirstArgument, Pure},
    {Intrinsic::Tanh, "tanh", 1, 1, FirstArgument, Pure},
    {Intrinsic::Trunc, "trunc", 1, 1, FirstArgument, Pure},
    {Intrinsic::IsFinite, "isfinite", 1, 1, Bool, Pure},
    {Intrinsic::IsInf, "isinf", 1, 1, Bool, Pure},
    {Intrinsic::IsNan, "isnan", 1, 1, Bool, Pure},
    {Intrinsic::Popcount, "popcount", 1, 1, FirstArgument, Pure},
    {Intrinsic::Clz, "clz", 1, 1, Int32, Pure},
    {Intrinsic::QMultiplyShift, "q_multiply_shift", 4, 4, Int32, Pure},
    {Intrinsic::Dp4a, "dp4a", 2, 3, WrittenFirst, Pure},
    {Intrinsic::VectorLow, "vectorlow", 1, 1, WrittenFirst, Pure},
    {Intrinsic::VectorHigh, "vectorhigh", 1, 1, WrittenFirst, Pure},
    {Intrinsic::VectorCombine, "vectorcombine", 2, 2, WrittenFirst, Pure},
    {Intrinsic::StorageSync, "tvm_storage_sync", 1, 3, Void, ChangesState},
    {Intrinsic::ThreadAllReduce, "tvm_thread_allreduce", 4, 255, Void, ChangesState},
    {Intrinsic::WarpActiveMask, "tvm_warp_activemask", 0, 0, UInt32, ChangesState},
    {Intrinsic::WarpShuffle, "tvm_warp_shuffle", 5, 5, SecondArgument, ChangesState},
    {Intrinsic::WarpShuffleUp, "tvm_warp_shuffle_up", 5, 5, SecondArgument, ChangesState},
    {Intrinsic::WarpShuffleDown, "tvm_warp_shuffle_down", 5, 5, SecondArgument, ChangesState},
    {Intrinsic::WarpShuffleXor, "tvm_warp_shuffle_xor", 5, 5, SecondArgument, ChangesState},
    {Intrinsic::FillFragment, "tvm_fill_fragment", 6, 6, Void, ChangesState},
    {Intrinsic::LoadMatrixSync, "tvm_load_matrix_sync", 8, 8, Void, ChangesState},
    {Intrinsic::StoreMatrixSync, "tvm_store_matrix_sync", 8, 8, Void, ChangesState},
    {Intrinsic::MmaSync, "tvm_mma_sync", 8, 8, Void, ChangesState},
    {Intrinsic::BmmaSync, "tvm_bmma_sync", 8, 8, Void, ChangesState},
    {Intrinsic::AndBmmaSync, "and_bmma_sync", 8, 8, Void, ChangesState},
    {Intrinsic::PtxCpAsync, "ptx_cp_async", 5, 6, WrittenFirst, ChangesState},
    {Intrinsic::PtxCommitGroup, "ptx_commit_group", 0, 0, Void, ChangesState},
    {Intrinsic::PtxWaitGroup, "ptx_wait_group", 1, 1, Void, ChangesState},
    {Intrinsic::PtxLdmatrix, "ptx_ldmatrix", 7, 7, WrittenFirst, ChangesState},
    {Intrinsic::PtxMma, "ptx_mma", 13, 14, WrittenFirst, ChangesState},
    {Intrinsic::MmaFill, "mma_fill", 3, 3, WrittenFirst, ChangesState},
    {Intrinsic::MmaStore, "mma_store", 6, 6, WrittenFirst, ChangesState},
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

}  // namespace tirflat
