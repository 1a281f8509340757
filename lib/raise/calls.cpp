// Translates the intrinsics of LLVM and of TileLang into those that the IR knows.
// A call in any form but the expected one stays as it is.

#include <algorithm>

#include "raise/steps.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"
#include "tirflat/support/rows.h"

namespace tirflat::raising {
namespace {

constexpr std::string_view kCudaPrefix = "cuda.__";

using enum BinaryOp;
// clang-format off
constexpr Row<BinaryOp> kPairOperators[] = {{"add2", Add}, {"sub2", Sub}, {"mul2", Mul}, {"max2", Max}, {"min2", Min}};
constexpr Row<BinaryOp> kWarpReductions[] = {
    {"warp_reduce_sum", Add}, {"warp_reduce_max", Max}, {"warp_reduce_min", Min}, {"warp_reduce_bitand", BitAnd},
    {"warp_reduce_bitor", BitOr},
};
constexpr Row<BinaryOp> kReducers[] = {
    {"tl::SumOp", Add}, {"tl::MaxOp", Max}, {"tl::MinOp", Min}, {"tl::BitAndOp", BitAnd}, {"tl::BitOrOp", BitOr},
    {"tl::BitXorOp", BitXor},
};
constexpr Row<Intrinsic> kShuffles[] = {
    {"shfl_sync", Intrinsic::WarpShuffle}, {"shfl_xor_sync", Intrinsic::WarpShuffleXor},
    {"shfl_up_sync", Intrinsic::WarpShuffleUp}, {"shfl_down_sync", Intrinsic::WarpShuffleDown},
};
constexpr Row<Intrinsic> kFunctions[] = {
    {"llvm.ctpop", Intrinsic::Popcount}, {"llvm.fmuladd", Intrinsic::Fma}, {"llvm.rint", Intrinsic::NearbyInt},
    {"llvm.roundeven", Intrinsic::NearbyInt}, {"fma2", Intrinsic::Fma}, {"abs2", Intrinsic::Abs},
    {"__exp", Intrinsic::Exp}, {"__exp10", Intrinsic::Exp10}, {"__log", Intrinsic::Log}, {"__log2", Intrinsic::Log2},
    {"__log10", Intrinsic::Log10}, {"__sin", Intrinsic::Sin}, {"__cos", Intrinsic::Cos}, {"__tan", Intrinsic::Tan},
};
constexpr Row<int> kAtomicLanes[] = {{"atomic_add_elem_op", 1}, {"atomic_addx2_elem_op", 2}, {"atomic_addx4_elem_op", 4}};
// clang-format on

/// The middle of `text`, if it has that start and that end.
std::optional<std::string_view> between(std::string_view start, std::string_view text, std::string_view end) {
  if (!text.starts_with(start) || !text.substr(start.size()).ends_with(end)) return std::nullopt;
  return text.substr(start.size(), text.size() - start.size() - end.size());
}

/// `tl::AllReduce<op, threads, scale, first, barrier>::run` combines the threads that are `scale` apart, within each
/// group of `threads`.
struct GroupReduction {
  BinaryOp op;
  int threads;
  int scale;
  /// The threads that its barriers wait for. 0 for all.
  int waitsFor;

  static std::optional<GroupReduction> named(std::string_view name) {
    std::vector<std::string_view> parts = splitAt(between("tl::AllReduce<", name, ">::run").value_or(""), ',');
    for (std::string_view& part : parts) part.remove_prefix(part.starts_with(' ') ? 1 : 0);
    if (parts.size() < 3 || parts.size() > 5 || (parts.size() > 3 && parts[3] != "0")) return std::nullopt;
    std::optional<int> waitsFor = 0;
    if (parts.size() == 5 && parts[4] != "tl::SyncThreadsBarrier")
      waitsFor = parseNumber<int>(between("tl::NamedBarrier<", parts[4], ">").value_or(""));
    const std::optional<BinaryOp> op = lookUp(kReducers, parts[0]);
    const int threads = parseNumber<int>(parts[1]).value_or(0);
    const int scale = parseNumber<int>(parts[2]).value_or(0);
    if (!op || !waitsFor || !isPowerOfTwo(threads) || !isPowerOfTwo(scale) || scale > threads) return std::nullopt;
    return GroupReduction{*op, threads, scale, *waitsFor};
  }
};

/// The indices by which a pointer is offset, the last counting elements. None if it is no address.
Exprs indicesOf(Expr pointer) {
  if (const Call* address = asCall(pointer, Intrinsic::AddressOf)) return address->args[0]->cast<Load>().indices;
  const Call* access = asCall(pointer, Intrinsic::AccessPointer);
  return access && access->args[1]->as<Var>() ? access->args.subspan(2, 1) : Exprs();
}

/// Views do not count.
bool isOneStatement(Body body) {
  return std::ranges::count_if(body, [](Stmt s) { return !s->as<Declare>(); }) == 1;
}

class Translator final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  Expr rewriteExpr(Expr e) override {
    if (e->effect != Effect::ChangesState) return e;
    const Expr result = descend(e);
    Expr known = nullptr;
    if (const Call* call = asCall(result, Intrinsic::Opaque)) known = translate(*call);
    if (const Call* call = asCall(result, Intrinsic::CallExtern)) known = callTemplate(*call);
    return known && (known->type == e->type || e->type.isVoid()) ? known : result;
  }

  /// Null for a call that stays.
  Expr translate(const Call& call) {
    const Exprs args = call.args;
    if (const Load* element = pointedElement(&call)) return build.call(Intrinsic::AddressOf, {element});
    // LowerIntrin gives the shuffles CUDA's names.
    const size_t prefix = call.name.find(kCudaPrefix);
    const std::string_view cudaName =
        prefix == call.name.npos ? call.name : call.name.substr(prefix + kCudaPrefix.size());
    if (cudaName == "activemask" && args.empty()) return build.call(Intrinsic::WarpActiveMask, {});
    if (!call.keywords.empty() || args.empty()) return nullptr;
    if (call.name == "call_llvm_pure_intrin") return mathFunction(textOf(args[0]), args.subspan(1));
    if (const auto op = lookUp(kPairOperators, call.name); op && args.size() == 2)
      return build.fold(*op, args[0], args[1]);
    if (const auto op = lookUp(kWarpReductions, call.name); op && args.size() == 1)
      return butterfly(*op, args[0], kWarpSize, 1);
    if (const auto op = lookUp(kShuffles, cudaName); op && args.size() == 4)
      return build.call(*op, {args[0], args[1], args[2], args[3], build.integer(kWarpSize)});
    if (call.name == "pow_of_int" && args.size() == 2) return power(args[0], literalValue(args[1]).value_or(0));
    if (call.name == "ptx_ldmatrix" && args.size() == 4) return loadMatrices(args);
    return mathFunction(call.name, args);
  }

  Expr callTemplate(const Call& call) {
    const std::optional<std::string_view> exponent = between("tl::pow_of_int<", call.name, ">");
    if (exponent && call.args.size() == 1) return power(call.args[0], parseNumber<int>(*exponent).value_or(0));
    return reduce(call, nullptr);
  }

  Expr mathFunction(std::string_view name, Exprs args) {
    constexpr std::string_view kLlvm = "llvm.";
    std::optional<Intrinsic> op = lookUp(kFunctions, name);
    if (!op && name.starts_with(kLlvm) && isMath(intrinsicNamed(name.substr(kLlvm.size()))))
      op = intrinsicNamed(name.substr(kLlvm.size()));
    return op && args.size() == infoOf(*op).minArguments ? build.call(*op, args) : nullptr;
  }

  Expr power(Expr base, int64_t exponent) {
    constexpr int64_t kLargest = 64;
    if (exponent < 1 || exponent > kLargest) return nullptr;
    const Var* factor = build.var("base", base->type);
    Expr product = factor;
    while (--exponent > 0) product = build.binary(Mul, product, factor);
    return build.letIn(factor, base, product);
  }

  /// `T.ptx_ldmatrix(transposed, count, from, to)` moves 16-bit items, whatever the pointers point to.
  Expr loadMatrices(Exprs args) {
    const Expr zero = build.integer(0);
    return build.call(Intrinsic::PtxLdmatrix, {args[0], args[1], build.string(".b16"), args[3], zero, args[2], zero},
                      kFloat16);
  }

  /// The part of a reduction that stays within a warp.
  Expr butterfly(BinaryOp op, Expr value, int threads, int scale) {
    const Expr width = build.integer(kWarpSize);
    for (int distance = std::min(threads, kWarpSize) / 2; distance >= scale; distance /= 2) {
      const Var* own = build.var("own", value->type);
      const Expr other = build.call(Intrinsic::WarpShuffleXor,
                                    {build.integer(UINT32_MAX, kUInt32), own, build.integer(distance), width, width});
      value = build.letIn(own, value, build.binary(op, own, other));
    }
    return value;
  }

  /// Warps meet in the scratch memory, between barriers, so a wider reduction needs statements to be appended to.
  Expr reduce(const Call& call, StmtList* out) {
    const std::optional<GroupReduction> group = GroupReduction::named(call.name);
    if (!group || call.args.empty() || call.args[0]->type != call.type) return nullptr;
    const Expr partial = butterfly(group->op, call.args[0], group->threads, group->scale);
    const int apart = std::max(group->scale, kWarpSize);
    if (group->threads <= apart) return partial;
    const int64_t threads = threadLaunch_ ? threadLaunch_->literalExtent().value_or(0) : 0;
    if (!out || call.args.size() != 2 || !baseOf(call.args[1]) || threads < group->threads ||
        (group->waitsFor != 0 && group->waitsFor != threads)) {
      return nullptr;
    }
    const Var* data = build.pointer("scratch", call.type, baseOf(call.args[1])->scope);
    const Buffer* scratch =
        build.buffer({.name = data->name, .dtype = call.type, .data = data, .shape = build.list({threadLaunch_->end})});
    const Var* thread = threadLaunch_->var;
    const Var* own = build.define("own", partial, *out);
    out->append(StmtList{build.let(data, call.args[1]), build.declare(scratch), build.barrier(),
                         build.store(scratch, {thread}, own), build.barrier()});
    const Expr first =
        build.add(build.mul(build.floorDiv(thread, group->threads), group->threads), build.floorMod(thread, apart));
    Expr total = build.load(scratch, {first});
    for (int place = apart; place < group->threads; place += apart)
      total = build.binary(group->op, total, build.load(scratch, {build.add(first, place)}));
    return total;
  }

  /// `T.atomic_addx2_elem_op(pointer, value[, order])` is atomic for each lane.
  bool addAtomically(const Call& call, StmtList& out) {
    if (call.args.size() < 2 || call.args.size() > 3) return false;
    const DType type = call.args[1]->type;
    if (lookUp(kAtomicLanes, call.name) != type.lanes || pointeeOf(call.args[0]) != type.element()) return false;
    const Expr value = type.isScalar() ? call.args[1] : build.define("addends", call.args[1], out);
    for (int lane = 0; lane < type.lanes; ++lane) {
      const AccessPointer next{type.element(), call.args[0], build.integer(lane), build.integer(1), build.integer(3)};
      const Expr addend = type.isScalar() ? value : build.shuffle({value}, {build.integer(lane)});
      out.push_back(
          build.evaluate(build.call(Intrinsic::AtomicAdd, {lane == 0 ? call.args[0] : next.make(build), addend})));
    }
    return true;
  }

  /// `T.ptx_cp_async(to, from, elements[, predicate])`. Until its loop is vectorized it may ask for less than the
  /// hardware can copy. The first lane then copies for all, and each checks that this is what it asked for.
  bool copyAsynchronously(const Call& call, const For* lanes, StmtList& out) {
    if (call.name != "ptx_cp_async" || call.args.size() < 3 || call.args.size() > 4) return false;
    const DType element = pointeeOf(call.args[0]);
    const int64_t count = std::clamp<int64_t>(literalValue(call.args[2]).value_or(0), 0, INT16_MAX);
    const Expr predicate = call.args.size() > 3 ? call.args[3] : nullptr;
    const auto copy = [&](int64_t elements) -> Stmt {
      const int64_t bits = elements * element.totalBits();
      if (element != pointeeOf(call.args[1]) || (bits != 32 && bits != 64 && bits != 128)) return nullptr;
      const Expr zero = build.integer(0);
      const AsyncCopy whole{element, {call.args[0], zero}, {call.args[1], zero}, static_cast<int>(bits / 8), predicate};
      return build.evaluate(whole.make(build));
    };
    if (const Stmt alone = copy(count)) return out.push_back(alone), true;
    const Stmt joint = lanes ? copy(count * std::min<int64_t>(lanes->literalExtent().value_or(0), INT16_MAX)) : nullptr;
    if (!joint || indicesOf(call.args[0]).empty() || indicesOf(call.args[1]).empty()) return false;

    const auto inFirstLane = [&](Expr e) { return substitute(build, e, {{lanes->var, lanes->begin}}); };
    Expr joins = predicate ? build.equals(predicate, inFirstLane(predicate)) : nullptr;
    for (const Exprs indices : {indicesOf(call.args[0]), indicesOf(call.args[1])}) {
      for (const Expr& index : indices) {
        const Expr step = &index == &indices.back() ? build.mul(lanes->var, count) : build.integer(0);
        joins = build.both(joins, build.equals(index, build.add(inFirstLane(index), step)));
      }
    }
    out.push_back(build.assertion(joins, "the lanes of this loop do not form one copy"));
    out.push_back(build.ifThen(build.equals(lanes->var, lanes->begin), {joint}));
    return true;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    // The lanes of a loop are known to run together only as far as its body is one statement that all of them reach.
    const For* const lanes = std::exchange(lanes_, nullptr);
    const For* const outerLaunch = threadLaunch_;
    if (const auto* loop = s->as<For>()) {
      if (loop->thread == ThreadAxis::thread(0)) threadLaunch_ = loop;
      if (loop->loopKind == LoopKind::Vectorized && isOneStatement(loop->body)) lanes_ = loop;
    } else if (const auto* branch = s->as<If>(); branch && lanes && !mentions(branch->condition, lanes->var)) {
      if (isOneStatement(branch->thenBody) && branch->elseBody.empty()) lanes_ = lanes;
    }
    s = descend(s);
    threadLaunch_ = outerLaunch;
    lanes_ = lanes;

    if (const Call* call = asCall(s, Intrinsic::Opaque); call && call->keywords.empty()) {
      if (addAtomically(*call, out) || copyAsynchronously(*call, lanes, out)) return;
      if (call->name == "loop_break") return out.push_back(build.stmt(Jump{{}, JumpKind::Break}));
    }
    const Call* call = s->as<Store>() ? asCall(s->cast<Store>().value, Intrinsic::CallExtern) : nullptr;
    if (const Expr total = call ? reduce(*call, &out) : nullptr) {
      Store store = s->cast<Store>();
      store.value = total;
      s = build.stmt(store);
    }
    out.push_back(s);
  }

  const For* threadLaunch_ = nullptr;
  const For* lanes_ = nullptr;
};

}  // namespace

void translateCalls(Builder& build) { Translator(build).run(); }

}  // namespace tirflat::raising
