#include "script/read/words.h"

namespace tirflat::script {
namespace {

template <class Meaning>
struct Row {
  std::string_view name;
  Meaning meaning;
};

template <class Meaning, size_t N>
const Meaning* find(const Row<Meaning> (&rows)[N], std::string_view name) {
  for (const Row<Meaning>& row : rows) {
    if (row.name.size() == name.size() && row.name[0] == name[0] && row.name == name) return &row.meaning;
  }
  return nullptr;
}

// clang-format off
constexpr Row<Word> kWords[] = {
    // The commonest come first.
    {"Buffer", Word::Buffer}, {"func_attr", Word::FuncAttr}, {"grid", Word::Grid}, {"axis", Word::Axis},
    {"block", Word::Block}, {"sblock", Word::Block}, {"reads", Word::Reads}, {"writes", Word::Writes},
    {"spatial", Word::SpatialAxis}, {"reduce", Word::ReduceAxis}, {"remap", Word::Remap}, {"init", Word::Init},
    {"where", Word::Where}, {"Cast", Word::Cast}, {"attr", Word::Attr}, {"launch_thread", Word::LaunchThread},
    {"thread_binding", Word::ThreadBinding}, {"serial", Word::Serial}, {"parallel", Word::Parallel},
    {"vectorized", Word::Vectorized}, {"unroll", Word::Unroll}, {"realize", Word::Realize},
    {"allocate", Word::Allocate}, {"alloc_buffer", Word::AllocBuffer}, {"decl_buffer", Word::DeclBuffer},
    {"match_buffer", Word::MatchBuffer}, {"sblock_alloc_buffer", Word::BlockAllocBuffer}, {"handle", Word::Handle},

    {"Not", Word::Not}, {"bitwise_not", Word::BitNot}, {"BitwiseNot", Word::BitNot}, {"ceildiv", Word::CeilDiv},
    {"cast", Word::ReversedCast}, {"Select", Word::Select}, {"Ramp", Word::Ramp}, {"ramp", Word::Ramp},
    {"Broadcast", Word::Broadcast}, {"broadcast", Word::Broadcast}, {"Shuffle", Word::Shuffle},
    {"shuffle", Word::Shuffle}, {"Let", Word::LetIn}, {"min_value", Word::MinValue}, {"max_value", Word::MaxValue},
    {"infinity", Word::Infinity}, {"IntImm", Word::Immediate}, {"FloatImm", Word::Immediate}, {"ptr", Word::Handle},
    {"Ptr", Word::Handle}, {"buffer_var", Word::Handle}, {"var", Word::Var}, {"Var", Word::NamedVar},
    {"call_intrin", Word::CallIntrin}, {"Call", Word::CallNode}, {"load", Word::Load},
    {"masked_load", Word::MaskedLoad}, {"ptr_byte_offset", Word::PointerOffset}, {"target", Word::Object},
    {"iter_var", Word::Object}, {"Range", Word::Object}, {"index_map", Word::Object}, {"comm_reducer", Word::Reducer},

    {"TileLayout", Word::TileLayout}, {"TileLayout.from_iters", Word::LayoutFromIters},
    {"ComposeLayout", Word::ComposeLayout}, {"SwizzleLayout", Word::SwizzleLayout}, {"S", Word::Shard},
    {"R", Word::Replica}, {"tile", Word::TilePrimitive}, {"warp", Word::TilePrimitive}, {"wg", Word::TilePrimitive},
    {"warpgroup", Word::TilePrimitive}, {"cta", Word::TilePrimitive}, {"cluster", Word::TilePrimitive},
    {"thread", Word::TilePrimitive},

    {"buffer", Word::Buffer}, {"buffer_decl", Word::Buffer}, {"alloc_shared", Word::AllocShared},
    {"alloc_local", Word::AllocLocal}, {"alloc_scalar", Word::AllocScalar}, {"local_scalar", Word::LocalScalar},
    {"shared_scalar", Word::SharedScalar}, {"decl_scalar", Word::DeclScalar}, {"allocate_const", Word::AllocateConst},
    {"let", Word::Let}, {"LetStmt", Word::LetStmt}, {"bind", Word::LetStmt}, {"Bind", Word::LetStmt},
    {"meta_var", Word::MetaVar}, {"hint", Word::Hint}, {"device_entry", Word::DeviceEntry}, {"Assert", Word::Assert},
    {"evaluate", Word::Evaluate}, {"prefetch", Word::Prefetch}, {"store", Word::Store},
    {"masked_store", Word::MaskedStore}, {"buffer_store", Word::BufferStore}, {"ret", Word::Return},
    {"Return", Word::Return}, {"thread_return", Word::Return}, {"break_loop", Word::Break}, {"Break", Word::Break}, {"continue_loop", Word::Continue},
    {"Continue", Word::Continue}, {"preflattened_buffer", Word::Ignored}, {"env_thread", Word::EnvThread},
    {"cta_id", Word::BlockIds}, {"thread_id", Word::ThreadIds}, {"thread_id_in_wg", Word::ThreadIds},
    {"warpgroup_id", Word::ThreadIds}, {"warp_id", Word::ThreadIds}, {"warp_id_in_wg", Word::ThreadIds},
    {"lane_id", Word::ThreadIds}, {"cluster_id", Word::ClusterIds}, {"cta_id_in_cluster", Word::ClusterIds},
    {"cta_id_in_pair", Word::ClusterIds}, {"block_attr", Word::BlockAttr}, {"sblock_attr", Word::BlockAttr},
    {"scan", Word::ScanAxis}, {"opaque", Word::OpaqueAxis},
};

constexpr Row<BinaryOp> kOperators[] = {
    {"Add", BinaryOp::Add}, {"Sub", BinaryOp::Sub}, {"Mul", BinaryOp::Mul}, {"Div", BinaryOp::Div},
    {"truncdiv", BinaryOp::Div}, {"Mod", BinaryOp::Mod}, {"truncmod", BinaryOp::Mod}, {"FloorDiv", BinaryOp::FloorDiv},
    {"floordiv", BinaryOp::FloorDiv}, {"FloorMod", BinaryOp::FloorMod}, {"floormod", BinaryOp::FloorMod},
    {"min", BinaryOp::Min}, {"Min", BinaryOp::Min}, {"max", BinaryOp::Max}, {"Max", BinaryOp::Max},
    {"EQ", BinaryOp::Equal}, {"NE", BinaryOp::NotEqual}, {"LT", BinaryOp::Less}, {"LE", BinaryOp::LessEqual},
    {"GT", BinaryOp::Greater}, {"GE", BinaryOp::GreaterEqual}, {"And", BinaryOp::And}, {"Or", BinaryOp::Or},
    {"shift_left", BinaryOp::ShiftLeft}, {"LShift", BinaryOp::ShiftLeft}, {"shift_right", BinaryOp::ShiftRight},
    {"RShift", BinaryOp::ShiftRight}, {"bitwise_and", BinaryOp::BitAnd}, {"BitwiseAnd", BinaryOp::BitAnd},
    {"bitwise_or", BinaryOp::BitOr}, {"BitwiseOr", BinaryOp::BitOr}, {"bitwise_xor", BinaryOp::BitXor},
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
    {"cuda.atomic_add", Intrinsic::AtomicAdd},
};

using Place = OpaqueResult::Place;
constexpr OpaqueResult kInteger{Place::Fixed, kInt32};
constexpr OpaqueResult kPointer{Place::Fixed, kHandle};
constexpr OpaqueResult kWrittenFirst{Place::First};

constexpr Row<OpaqueResult> kOpaqueResults[] = {
    {"vscale", kInteger}, {"llvm_lookup_intrinsic_id", kInteger},
    {"call_packed", kInteger}, {"call_cpacked", kInteger}, {"call_packed_lowered", kInteger},
    {"call_cpacked_lowered", kInteger}, {"tvm_call_packed", kInteger}, {"tvm_call_cpacked", kInteger},
    {"tvm_call_packed_lowered", kInteger}, {"tvm_call_cpacked_lowered", kInteger}, {"tvm_struct_set", kInteger},
    {"TVMBackendFreeWorkspace", kInteger}, {"anylist_setitem_call_packed", kInteger},
    {"anylist_setitem_call_cpacked", kInteger}, {"anylist_resetitem", kInteger},
    {"lookup_param", kPointer}, {"anylist_getitem", kPointer}, {"tvm_stack_alloca", kPointer},
    {"tvm_stack_make_array", kPointer}, {"tvm_stack_make_shape", kPointer}, {"TVMBackendAllocWorkspace", kPointer},
    {"ignore_loop_partition", {Place::Fixed, kBool}}, {"tvm_struct_get", {Place::Last}},
    {"call_llvm_intrin", kWrittenFirst}, {"call_llvm_pure_intrin", kWrittenFirst},
    {"get_active_lane_mask", kWrittenFirst}, {"ptx_mma_sp", kWrittenFirst}, {"ptx_cp_async_bulk", kWrittenFirst},
};
// clang-format on

}  // namespace

Builtin builtinNamed(std::string_view name) {
  if (const Word* word = find(kWords, name)) return {*word};
  if (const BinaryOp* op = find(kOperators, name)) return {.word = Word::Operator, .op = *op};
  if (const auto type = parseDType(name == "boolean" ? "bool" : name)) return {.word = Word::Type, .type = *type};
  const Intrinsic* intrinsic = name.find('.') == name.npos ? find(kOtherSpellings, name) : find(kTirxSpellings, name);
  return {Word::Call, intrinsic ? *intrinsic : intrinsicNamed(name)};
}

std::vector<std::string_view> statementWords() {
  std::vector<std::string_view> names;
  for (const Row<Word>& row : kWords) {
    if (row.meaning >= Word::FirstForm) names.push_back(row.name);
  }
  return names;
}

std::string_view tirxSpelling(Intrinsic op) {
  for (const Row<Intrinsic>& row : kTirxSpellings) {
    if (row.meaning == op) return row.name;
  }
  return infoOf(op).name;
}

OpaqueResult opaqueResult(std::string_view name) {
  const OpaqueResult* result = find(kOpaqueResults, name);
  return result ? *result : OpaqueResult{};
}

}  // namespace tirflat::script
