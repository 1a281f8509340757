#include "script/read/builtins.h"

#include "script/syntax.h"
#include "tirflat/support/rows.h"

namespace tirflat::script {
namespace {

// clang-format off
namespace table {
using enum BuiltinKind;
constexpr Row<BuiltinKind> kBuiltins[] = {
    // The commonest come first.
    {"Buffer", Buffer}, {"func_attr", FuncAttr}, {"grid", Grid}, {"axis", Axis}, {"block", Block}, {"sblock", Block},
    {"reads", Reads}, {"writes", Writes}, {"spatial", SpatialAxis}, {"reduce", ReduceAxis}, {"remap", Remap},
    {"init", Init}, {"where", Where}, {"Cast", Cast}, {"attr", Attr}, {"launch_thread", LaunchThread},
    {"thread_binding", ThreadBinding}, {"serial", Serial}, {"parallel", Parallel}, {"vectorized", Vectorized},
    {"unroll", Unroll}, {"realize", Realize}, {"allocate", Allocate}, {"alloc_buffer", AllocBuffer},
    {"decl_buffer", DeclBuffer}, {"match_buffer", MatchBuffer}, {"sblock_alloc_buffer", BlockAllocBuffer},
    {"handle", Handle},

    {"Not", Not}, {"bitwise_not", BitNot}, {"BitwiseNot", BitNot}, {"ceildiv", CeilDiv}, {"cast", ReversedCast},
    {"Select", Select}, {"Ramp", Ramp}, {"ramp", Ramp}, {"Broadcast", Broadcast}, {"broadcast", Broadcast},
    {"Shuffle", Shuffle}, {"shuffle", Shuffle}, {"Let", LetIn}, {"min_value", MinValue}, {"max_value", MaxValue},
    {"infinity", Infinity}, {"IntImm", Immediate}, {"FloatImm", Immediate}, {"ptr", Handle}, {"Ptr", Handle},
    {"buffer_var", Handle}, {"TensorMap", Handle},
    {"var", Var}, {"Var", NamedVar}, {"call_intrin", CallIntrin}, {"Call", CallNode},
    {"load", Load}, {"masked_load", MaskedLoad}, {"ptr_byte_offset", PointerOffset}, {"target", Object},
    {"iter_var", Object}, {"Range", Object}, {"index_map", Object}, {"comm_reducer", Reducer},

    {"TileLayout", TileLayout}, {"TileLayout.from_iters", LayoutFromIters}, {"ComposeLayout", ComposeLayout},
    {"SwizzleLayout", SwizzleLayout}, {"S", Shard}, {"R", Replica}, {"tile", TilePrimitive}, {"warp", TilePrimitive},
    {"wg", TilePrimitive}, {"warpgroup", TilePrimitive}, {"cta", TilePrimitive}, {"cluster", TilePrimitive},
    {"thread", TilePrimitive},

    {"buffer", Buffer}, {"buffer_decl", Buffer}, {"alloc_shared", AllocShared}, {"alloc_local", AllocLocal},
    {"alloc_scalar", AllocScalar}, {"local_scalar", LocalScalar}, {"shared_scalar", SharedScalar},
    {"decl_scalar", DeclScalar}, {"allocate_const", AllocateConst}, {"let", Let}, {"LetStmt", LetStmt},
    {"bind", LetStmt}, {"Bind", LetStmt}, {"meta_var", MetaVar}, {"hint", Hint}, {"device_entry", DeviceEntry},
    {"Assert", Assert}, {"evaluate", Evaluate}, {"prefetch", Prefetch}, {"store", Store}, {"masked_store", MaskedStore},
    {"buffer_store", BufferStore}, {"ret", Return}, {"Return", Return}, {"thread_return", Return},
    {"break_loop", Break}, {"Break", Break}, {"continue_loop", Continue}, {"Continue", Continue},
    {"preflattened_buffer", Ignored}, {"env_thread", EnvThread}, {"cta_id", BlockIds}, {"thread_id", ThreadIds},
    {"thread_id_in_wg", ThreadIds}, {"warpgroup_id", ThreadIds}, {"warp_id", ThreadIds}, {"warp_id_in_wg", ThreadIds},
    {"lane_id", ThreadIds}, {"cluster_id", ClusterIds}, {"cta_id_in_cluster", ClusterIds},
    {"cta_id_in_pair", ClusterIds}, {"block_attr", BlockAttr}, {"sblock_attr", BlockAttr}, {"scan", ScanAxis},
    {"opaque", OpaqueAxis},
};
}  // namespace table

constexpr Row<BinaryOp> kOtherOperatorNames[] = {
    {"truncdiv", BinaryOp::Div}, {"Mod", BinaryOp::Mod}, {"floordiv", BinaryOp::FloorDiv}, {"Min", BinaryOp::Min},
    {"floormod", BinaryOp::FloorMod}, {"Max", BinaryOp::Max}, {"LShift", BinaryOp::ShiftLeft},
    {"RShift", BinaryOp::ShiftRight}, {"BitwiseAnd", BinaryOp::BitAnd}, {"BitwiseOr", BinaryOp::BitOr},
    {"BitwiseXor", BinaryOp::BitXor},
};

constexpr Row<Intrinsic> kOtherSpellings[] = {
    {"abs", Intrinsic::Abs}, {"fabs", Intrinsic::Abs}, {"power", Intrinsic::Pow},
};

constexpr Row<Intrinsic> kTirxSpellings[] = {
    {"s_tir.cp_async_raw", Intrinsic::PtxCpAsync}, {"s_tir.cp_async_raw.legacy", Intrinsic::PtxCpAsync},
    {"ptx.cp.async_.commit_group", Intrinsic::PtxCommitGroup}, {"ptx.cp.async_.wait_group", Intrinsic::PtxWaitGroup},
    {"ptx_legacy.ldmatrix", Intrinsic::PtxLdmatrix}, {"ptx_legacy.mma", Intrinsic::PtxMma},
    {"cuda.mma_fill", Intrinsic::MmaFill}, {"cuda.mma_fill_legacy", Intrinsic::MmaFill},
    {"cuda.mma_store", Intrinsic::MmaStore}, {"cuda.mma_store_legacy", Intrinsic::MmaStore},
    {"cuda.atomic_add", Intrinsic::AtomicAdd}, {"cuda.elect_sync", Intrinsic::ElectSync},
    {"cuda.cluster_sync", Intrinsic::ClusterSync}, {"cuda.mbarrier_wait", Intrinsic::MbarrierWait},
    {"cuda.wgmma.encode_matrix_descriptor", Intrinsic::WgmmaDescriptor},
    {"cuda.wgmma.noop_barrier", Intrinsic::WgmmaPin},
};

constexpr OpaqueResult kInteger{DTypeSpelling::Fixed, kInt32};
constexpr OpaqueResult kPointer{DTypeSpelling::Fixed, kHandle};
constexpr OpaqueResult kWrittenFirst{DTypeSpelling::First};
constexpr OpaqueResult kLikeFirst{.argument = 0}, kLikeSecond{.argument = 1};

constexpr Row<OpaqueResult> kOpaqueResults[] = {
    {"vscale", kInteger}, {"llvm_lookup_intrinsic_id", kInteger},
    {"call_packed", kInteger}, {"call_cpacked", kInteger}, {"call_packed_lowered", kInteger},
    {"call_cpacked_lowered", kInteger}, {"tvm_call_packed", kInteger}, {"tvm_call_cpacked", kInteger},
    {"tvm_call_packed_lowered", kInteger}, {"tvm_call_cpacked_lowered", kInteger}, {"tvm_struct_set", kInteger},
    {"TVMBackendFreeWorkspace", kInteger}, {"anylist_setitem_call_packed", kInteger},
    {"anylist_setitem_call_cpacked", kInteger}, {"anylist_resetitem", kInteger},
    {"lookup_param", kPointer}, {"anylist_getitem", kPointer}, {"tvm_stack_alloca", kPointer},
    {"tvm_stack_make_array", kPointer}, {"tvm_stack_make_shape", kPointer}, {"TVMBackendAllocWorkspace", kPointer},
    {"ignore_loop_partition", {DTypeSpelling::Fixed, kBool}}, {"tvm_struct_get", {DTypeSpelling::Last}},
    {"call_llvm_intrin", kWrittenFirst}, {"call_llvm_pure_intrin", kWrittenFirst},
    {"get_active_lane_mask", kWrittenFirst}, {"ptx_mma_sp", kWrittenFirst}, {"ptx_cp_async_bulk", kWrittenFirst},
    // TileLang's.
    {"access_ptr", kPointer}, {"pow_of_int", kLikeFirst}, {"add2", kLikeFirst}, {"sub2", kLikeFirst},
    {"mul2", kLikeFirst}, {"fma2", kLikeFirst}, {"max2", kLikeFirst}, {"min2", kLikeFirst}, {"abs2", kLikeFirst},
    {"__exp", kLikeFirst}, {"__exp10", kLikeFirst}, {"__log", kLikeFirst}, {"__log2", kLikeFirst},
    {"__log10", kLikeFirst}, {"__sin", kLikeFirst}, {"__cos", kLikeFirst}, {"__tan", kLikeFirst},
    {"warp_reduce_sum", kLikeFirst}, {"warp_reduce_max", kLikeFirst}, {"warp_reduce_min", kLikeFirst},
    {"warp_reduce_bitand", kLikeFirst}, {"warp_reduce_bitor", kLikeFirst}, {"shfl_sync", kLikeSecond},
    {"shfl_xor_sync", kLikeSecond}, {"shfl_up_sync", kLikeSecond}, {"shfl_down_sync", kLikeSecond},
};
// clang-format on

}  // namespace

Builtin builtinNamed(std::string_view name) {
  if (const auto kind = lookUp(table::kBuiltins, name)) return {*kind};
  for (const OperatorSpelling& row : kOperators) {
    if (row.function == name) return {.kind = BuiltinKind::Operator, .op = static_cast<BinaryOp>(&row - kOperators)};
  }
  if (const auto op = lookUp(kOtherOperatorNames, name)) return {.kind = BuiltinKind::Operator, .op = *op};
  if (const auto type = parseDType(name == "boolean" ? "bool" : name))
    return {.kind = BuiltinKind::Type, .type = *type};
  const auto intrinsic = name.find('.') == name.npos ? lookUp(kOtherSpellings, name) : lookUp(kTirxSpellings, name);
  return {BuiltinKind::Call, intrinsic ? *intrinsic : intrinsicNamed(name)};
}

std::vector<std::string_view> statementNames() {
  std::vector<std::string_view> names;
  for (const Row<BuiltinKind>& row : table::kBuiltins) {
    if (row.meaning >= BuiltinKind::FirstStatement) names.push_back(row.name);
  }
  return names;
}

std::string_view tirxSpelling(Intrinsic op) {
  for (const Row<Intrinsic>& row : kTirxSpellings) {
    if (row.meaning == op) return row.name;
  }
  return infoOf(op).name;
}

OpaqueResult opaqueResult(std::string_view name) { return lookUp(kOpaqueResults, name).value_or(OpaqueResult{}); }

}  // namespace tirflat::script
