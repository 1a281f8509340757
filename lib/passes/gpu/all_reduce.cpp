// Lowers all-reduces. Within a warp the threads swap values; the warps then meet in shared memory:
//
//   T.tvm_thread_allreduce(1, x, True, r[0], tx)        a = x + T.tvm_warp_shuffle_xor(all, x, 1, 32, 32)
//                                                       ... and so on for 2, 4, 8 and 16, giving e
//                                                  =>   if tx % 32 == 0:
//                                                           partials[tx // 32] = e
//                                                       barrier
//                                                       r[0] = partials[0] + partials[1]
//
// Values are always combined in the order of their threads, so every thread gets the same bits.
//
// TVM's matching pass is LowerThreadAllreduce.

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/store_all.h"
#include "tirflat/analysis/reduction.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/target.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

VarList axesOf(const Kernel& kernel, const AllReduce& reduce, SourceLoc loc) {
  VarList axes;
  for (const Expr thread : reduce.threads) {
    if (isLiteral(thread, 0)) continue;
    axes.push_back((thread->as<Cast>() ? thread->cast<Cast>().operand : thread)->as<Var>());
    if (axes.back() && mentionsAny(thread, kernel.threadVars())) continue;
    fail(loc, "an all-reduce goes over threadIdx variables, and ", describe(thread), " is none");
  }
  return axes;
}

bool isSymmetric(const Reducer& reducer) {
  for (size_t i = 0; i < reducer.results.size(); ++i) {
    const auto* result = reducer.results[i]->as<Binary>();
    const auto isOwn = [&](Expr e) { return e == reducer.left[i] || e == reducer.right[i]; };
    if (!result || !isOwn(result->left) || !isOwn(result->right) || result->left == result->right) return false;
  }
  return true;
}

/// Emits one all-reduce. `values_` holds what each thread has combined so far.
class Emitter {
 public:
  Emitter(Builder& build, const Reducer& reducer, const ThreadGroups& groups, StmtList& out)
      : build_(build), reducer_(reducer), groups_(groups), out_(out) {}

  void emit(const AllReduce& reduce) {
    bool fitsShuffles = isPowerOfTwo(groups_.spacing) && groups_.spacing < kWarpSize;
    for (size_t i = 0; i < reduce.values.size(); ++i) {
      Expr value = reduce.values[i];
      if (!isLiteral(reduce.condition, 1)) {
        value = build_.call(Intrinsic::IfThenElse, {reduce.condition, value, reducer_.identities[i]});
      }
      values_.push_back(named("part", value));
      fitsShuffles &= value->type.isScalar();
    }
    const int64_t reach = groups_.spacing * literalValue(groups_.groupSize).value_or(0);
    if (fitsShuffles && reach <= kWarpSize && isPowerOfTwo(reach)) {
      shuffle(groups_.spacing, reach);
    } else if (fitsShuffles && reach > 0 && reach % kWarpSize == 0) {
      shuffle(groups_.spacing, kWarpSize);
      joinWarps(reach / kWarpSize);
    } else if (!isLiteral(groups_.groupSize, 1)) {
      throughSharedMemory();
    }
    for (size_t i = 0; i < values_.size(); ++i) storeResult(build_, reduce.results[i], values_[i], out_);
  }

 private:
  Expr named(std::string_view name, Expr value) { return build_.define(name, value, out_); }

  /// The lanes that exist in the thread's warp.
  Expr laneMask() {
    const int64_t threads = *literalValue(groups_.blockSize);
    const Expr all = build_.integer(UINT32_MAX, kUInt32);
    const Expr last = build_.integer((int64_t{1} << threads % kWarpSize) - 1, kUInt32);
    if (threads % kWarpSize == 0) return all;
    if (threads < kWarpSize) return last;
    return build_.select(build_.less(groups_.thread, threads - threads % kWarpSize), all, last);
  }

  /// Combines the lanes whose numbers differ only in the bits from `first` up to `end`.
  void shuffle(int64_t first, int64_t end) {
    const Expr width = build_.integer(kWarpSize);
    const bool symmetric = isSymmetric(reducer_);
    for (int64_t bit = first; bit < end; bit *= 2) {
      ExprList left = values_;
      ExprList right;
      for (const Expr value : values_) {
        const Expr other =
            build_.call(Intrinsic::WarpShuffleXor, {laneMask(), value, build_.integer(bit), width, width});
        // Every lane must reach the shuffle, so it cannot stand where the combiner may skip it.
        right.push_back(named("other", other));
      }
      const Expr isLower = build_.less(build_.floorMod(groups_.thread, 2 * bit), bit);
      for (size_t i = 0; i < left.size() && !symmetric; ++i) {
        left[i] = named("lower", build_.select(isLower, values_[i], right[i]));
        right[i] = named("upper", build_.select(isLower, right[i], values_[i]));
      }
      const ExprList combined = applyReducer(build_, reducer_, left, right);
      for (size_t i = 0; i < combined.size(); ++i) values_[i] = named("part", combined[i]);
    }
  }

  /// Each warp holds a part of the sums of `spacing` groups.
  void joinWarps(int64_t warps) {
    if (warps == 1) return;
    const int64_t spacing = groups_.spacing;
    const Expr warp = build_.floorDiv(groups_.member, kWarpSize / spacing);
    const Expr writes = build_.equals(build_.floorMod(groups_.member, kWarpSize / spacing), 0);
    const auto parts = publish(build_.integer(warps), warp, writes);
    constexpr int64_t kFewestWarpsToShuffle = 4;
    if (warps < kFewestWarpsToShuffle || !isPowerOfTwo(warps) || warps * spacing > kWarpSize) {
      return gather(parts, build_.integer(warps));
    }
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] = named("part", part(parts[i], build_.floorMod(groups_.member, warps)));
    }
    shuffle(spacing, warps * spacing);
  }

  /// For any shape of group. A large one is summed in two rounds, each of about its square root.
  void throughSharedMemory() {
    constexpr int64_t kMostInOneRound = 16;
    const auto parts = publish(groups_.groupSize, groups_.member, nullptr);
    const int64_t size = literalValue(groups_.groupSize).value_or(0);
    if (size <= kMostInOneRound || size > Target::kMaxThreadsPerBlock) return gather(parts, groups_.groupSize);
    int64_t chunk = 1;
    while (chunk * chunk < size) ++chunk;
    const Expr chunks = build_.integer(ceilDiv(size, chunk));
    const Expr start = build_.mul(groups_.member, chunk);
    const Expr works = build_.less(groups_.member, chunks);
    const Expr count = build_.fold(BinaryOp::Min, build_.sub(groups_.groupSize, start), chunk);
    gather(parts, count, start, works);
    gather(publish(chunks, groups_.member, works), chunks);
  }

  /// Shared memory with `count` slots for each group.
  struct Slots {
    const Buffer* buffer;
    Expr count;
  };

  /// Where neighbouring lanes are of different groups, groups lie side by side, and so in different banks.
  Expr placeOf(const Slots& slots, Expr slot) {
    return groups_.spacing > 1 ? build_.add(build_.mul(slot, groups_.groupCount), groups_.group)
                               : build_.add(build_.mul(groups_.group, slots.count), slot);
  }

  Expr part(const Slots& slots, Expr slot) { return build_.load(slots.buffer, {placeOf(slots, slot)}); }

  /// The threads for which `writes` holds put their values in a slot, and all wait for that.
  SmallVector<Slots> publish(Expr count, Expr slot, Expr writes) {
    Expr size = build_.mul(groups_.groupCount, count);
    if (!size->as<IntImm>()) size = build_.integer(Target::kMaxThreadsPerBlock);
    SmallVector<Slots> parts;
    StmtList stores;
    for (const Expr value : values_) {
      const Buffer* buffer = build_.buffer("partials", value->type, {size}, Scope::named("shared"));
      out_.push_back(build_.allocate(buffer));
      parts.push_back({buffer, count});
      stores.push_back(build_.store(buffer, {placeOf(parts.back(), slot)}, value));
    }
    emitWhere(writes, stores);
    out_.push_back(build_.barrier());
    return parts;
  }

  /// Each thread for which `works` holds combines `count` slots, from `start`.
  void gather(const SmallVector<Slots>& parts, Expr count, Expr start = nullptr, Expr works = nullptr) {
    if (!start) start = build_.integer(0);
    const Var* step = build_.var("slot");
    SmallVector<const Load*> accumulators;
    ExprList firsts, nexts;
    for (size_t i = 0; i < parts.size(); ++i) {
      accumulators.push_back(build_.defineCell("sum", values_[i]->type, out_));
      values_[i] = accumulators.back();
      firsts.push_back(part(parts[i], start));
      nexts.push_back(part(parts[i], build_.add(build_.add(start, step), 1)));
    }
    StmtList work, body;
    storeAll(build_, accumulators, firsts, work);
    storeAll(build_, accumulators, applyReducer(build_, reducer_, values_, nexts), body);
    work.push_back(build_.loop(step, build_.sub(count, 1), body));
    emitWhere(works, work);
  }

  void emitWhere(Expr condition, Body body) {
    if (!condition) return out_.append(body);
    out_.push_back(build_.ifThen(condition, body));
  }

  Builder& build_;
  const Reducer& reducer_;
  const ThreadGroups& groups_;
  StmtList& out_;
  ExprList values_;
};

class AllReduceLowering final : public Rewriter {
 public:
  AllReduceLowering(Builder& build, const Kernel& kernel) : Rewriter(build), kernel_(kernel) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* attr = s->as<Attr>(); attr && attr->key == AllReduce::kAttribute) {
      const Reducer* outer = std::exchange(reducer_, attr->node->reducer);
      out.append(apply(attr->body));
      reducer_ = outer;
      return;
    }
    const Call* call = asCall(s);
    if (!call || call->op != Intrinsic::ThreadAllReduce) return out.push_back(descend(s));
    const AllReduce reduce = AllReduce::of(*call);
    if (!reducer_ || reducer_->results.size() != reduce.values.size()) {
      fail(s->loc, "an all-reduce needs a \"reduce_scope\" attribute around it, with a combiner for its values");
    }
    const ThreadGroups groups = kernel_.groupsAlong(build, axesOf(kernel_, reduce, s->loc));
    Emitter(build, *reducer_, groups, out).emit(reduce);
  }

  const Kernel& kernel_;
  const Reducer* reducer_ = nullptr;
};

/// Whether it only computes values for its own thread.
bool isPrivateWork(Stmt top) {
  return !findStmt(only(top), [](Stmt s) {
    const Buffer* target = s->as<Store>()      ? s->cast<Store>().buffer
                           : s->as<Allocate>() ? s->cast<Allocate>().buffer
                                               : nullptr;
    const bool isPlain = target ? target->scope().kind == MemoryKind::Local : s->as<Let>() || s->as<For>();
    return !isPlain || findOwnExpr(s, [](Expr e) { return e->effect == Effect::ChangesState; });
  });
}

/// The condition without which `s` does nothing. Null unless there is one that no store can change.
Expr guardOf(Stmt s) {
  if (const auto* loop = s->as<For>(); loop && loop->body.size() == 1 && ownEffect(s) == Effect::Pure) {
    const Expr inner = guardOf(loop->body[0]);
    return inner && !mentions(inner, loop->var) ? inner : nullptr;
  }
  const auto* guard = s->as<If>();
  return guard && guard->elseBody.empty() && ownEffect(s) == Effect::Pure ? guard->condition : nullptr;
}

/// Often one thread of each group stores the result, and the kernel ends. The others then need not gather the parts.
Body sinkIntoLastGuard(Builder& build, Body body) {
  if (const auto* attr = body.empty() ? nullptr : body.back()->as<Attr>()) {
    Attr inner = *attr;
    inner.body = sinkIntoLastGuard(build, attr->body);
    StmtList result(body);
    result.back() = build.stmt(inner);
    return build.list(result);
  }
  const Expr condition = body.empty() ? nullptr : guardOf(body.back());
  if (!condition) return body;
  const auto staysOutside = [&](Stmt s) {
    return !isPrivateWork(s) || (s->as<Let>() && mentions(condition, s->cast<Let>().var));
  };
  size_t first = body.size() - 1;
  while (first > 0 && !staysOutside(body[first - 1])) --first;
  StmtList guarded(body.subspan(first, body.size() - 1 - first));
  const auto readsShared = [](Expr e) {
    return e->as<Load>() && e->cast<Load>().buffer->scope().kind == MemoryKind::Shared;
  };
  if (!findExpr(guarded, readsShared)) return body;
  guarded.append(body.back()->as<If>() ? body.back()->cast<If>().thenBody : body.last(1));
  StmtList result(body.first(first));
  build.loc = body.back()->loc;
  result.push_back(build.ifThen(condition, guarded));
  return build.list(result);
}

}  // namespace

void storeResult(Builder& build, Expr result, Expr value, StmtList& out) {
  if (const Call* address = asCall(result, Intrinsic::AddressOf)) result = address->args[0];
  if (const auto* place = result->as<Load>())
    return out.push_back(build.store(place, build.convert(value, place->type)));
  const auto* pointer = result->as<Var>();
  if (!pointer) fail(result->loc, "the result of an all-reduce must go to an element of a buffer");
  const Buffer* view =
      build.buffer({.name = "result", .dtype = value->type, .data = pointer, .shape = build.list({build.integer(1)})});
  out.push_back(build.declare(view));
  out.push_back(build.store(view, {build.integer(0)}, value));
}

Body lowerAllReduces(Builder& build, const Kernel& kernel) {
  const Body lowered = AllReduceLowering(build, kernel).apply(kernel.body);
  return std::ranges::equal(lowered, kernel.body) ? lowered : sinkIntoLastGuard(build, lowered);
}

}  // namespace tirflat
