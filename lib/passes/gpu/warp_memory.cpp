// Finds a home for "warp" buffers. If each lane keeps to its own elements, they become its registers:
//
//   W = T.decl_buffer((128,), scope="warp")        W = T.decl_buffer((4,), scope="local")
//   for j in range(4):                        =>   for j in range(4):
//       W[tx * 4 + j] = A[tx * 4 + j]                  W[j] = A[tx * 4 + j]
//
// Any other gets a slice of shared memory for each warp.

#include <unordered_map>

#include "passes/gpu/lower_gpu.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/target.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

struct WarpBuffer {
  const Buffer* buffer = nullptr;
  /// Element i belongs to lane `i // run % 32`. It is 0 until an access says.
  int64_t run = 0;
  bool crossesLanes = false;
  /// A call that gets its pointer, and so needs registers.
  const Call* call = nullptr;
};
using WarpBuffers = std::unordered_map<const Var*, WarpBuffer>;

/// Whether each pointer argument of the call is followed by an offset.
bool takesOffsets(const Call& call) { return infoOf(call.op).needs == Feature::MmaSync; }

/// Offers each index into warp memory for replacement.
class WarpIndexRewriter : public ScopedRewriter {
 public:
  WarpIndexRewriter(Builder& build, const Kernel& kernel, WarpBuffers& buffers)
      : ScopedRewriter(build), buffers(buffers), thread(build.integer(0)) {
    Expr count = build.integer(1);
    for (int dimension = 0; dimension < 3; ++dimension) {
      const Launch* launch = kernel.find(ThreadAxis::thread(dimension));
      if (!launch) continue;
      facts.bindRange(launch->var, build.constant(0, launch->var->type), launch->extent);
      thread = build.add(build.mul(launch->var, count), thread);
      count = build.mul(count, launch->extent);
    }
    warps = ceilDiv(literalValue(count).value_or(Target::kMaxThreadsPerBlock), kWarpSize);
  }

 protected:
  /// `call` is null for a load or a store.
  virtual Expr rewriteIndex(WarpBuffer& warp, Expr index, const Call* call) = 0;

  WarpBuffer* find(const Var* data) {
    const auto found = buffers.find(data);
    return found == buffers.end() ? nullptr : &found->second;
  }

  Expr rewriteExpr(Expr e) override {
    if (const auto* load = e->as<Load>(); load && find(load->buffer->data)) {
      return build.load(use(load->buffer), {indexOf(*load->buffer, load->indices)}, apply(load->predicate));
    }
    const auto* call = e->as<Call>();
    if (!call) return descend(e);
    ExprList args(descend(e)->cast<Call>().args);
    for (size_t i = 0; i < args.size(); ++i) {
      const Load* place = call->op == Intrinsic::AddressOf ? call->args[i]->as<Load>() : nullptr;
      WarpBuffer* warp = find(place ? place->buffer->data : call->args[i]->as<Var>());
      if (!warp) continue;
      if (!takesOffsets(*call) || i + 1 == args.size()) {
        fail(e->loc, "T.", call->name, " cannot take a pointer to the \"warp\" buffer '", warp->buffer->name,
             "'; make the buffer local or shared");
      }
      args[i + 1] = rewriteIndex(*warp, args[i + 1], call);
    }
    return build.withArgs(*call, args);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* store = s->as<Store>();
    if (!store || !find(store->buffer->data)) return out.push_back(descend(s));
    out.push_back(build.store(use(store->buffer), {indexOf(*store->buffer, store->indices)}, apply(store->value),
                              apply(store->predicate)));
  }

  WarpBuffers& buffers;
  /// Its number in the block.
  Expr thread;
  int64_t warps;

 private:
  Expr indexOf(const Buffer& view, Exprs indices) {
    WarpBuffer& warp = *find(view.data);
    if (!view.isFlat() || view.dtype != warp.buffer->dtype) {
      fail(view.loc, "a view of the \"warp\" buffer '", warp.buffer->name, "' must be flat, and have its type");
    }
    return rewriteIndex(warp, apply(indices[0]), nullptr);
  }
};

class LaneSurvey final : public WarpIndexRewriter {
 public:
  using WarpIndexRewriter::WarpIndexRewriter;

 private:
  Expr rewriteIndex(WarpBuffer& warp, Expr index, const Call* call) override {
    if (call) warp.call = call;
    // These two name the start of a tile, and add the lane themselves.
    if (call && (call->op == Intrinsic::MmaFill || call->op == Intrinsic::MmaStore)) return index;
    const Linear lane = facts.floorMod(facts.linear(thread), kWarpSize);
    const Linear place = facts.linear(index);
    const int64_t run = lane.terms.empty() ? 1 : place.coefficientOf(lane.terms[0].atom) / lane.terms[0].coefficient;
    warp.crossesLanes |= !index->type.isIndex() || run <= 0 || (warp.run != 0 && warp.run != run) ||
                         facts.floorMod(facts.floorDiv(place, run), kWarpSize) != lane;
    warp.run = run;
    return index;
  }
};

class WarpMemoryLowering final : public WarpIndexRewriter {
 public:
  using WarpIndexRewriter::WarpIndexRewriter;

 private:
  Expr rewriteIndex(WarpBuffer& warp, Expr index, const Call* /*call*/) override {
    if (warp.crossesLanes) return build.add(build.mul(build.floorDiv(thread, kWarpSize), warp.buffer->shape[0]), index);
    const Expr row = build.floorDiv(index, warp.run * kWarpSize);
    return facts.simplify(build.add(build.mul(row, warp.run), build.floorMod(index, warp.run)));
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* allocate = s->as<Allocate>();
    const Buffer* buffer = allocate ? allocate->buffer : s->as<Declare>() ? s->cast<Declare>().buffer : nullptr;
    WarpBuffer* warp = buffer ? find(buffer->data) : nullptr;
    if (!warp) return WarpIndexRewriter::rewriteStmt(s, out);
    if (!allocate) return replace(buffer, use(warp->buffer));
    if (warp->crossesLanes && warp->call) {
      fail(warp->call->loc, "T.", warp->call->name, " needs '", buffer->name,
           "' in registers, but a lane may touch the elements of another; index it as lane * n + i, with i < n");
    }
    // Without an access that names a lane, the tiles of T.mma_fill and T.mma_store are runs of 8.
    if (warp->run == 0) warp->run = 8;
    const int64_t row = warp->run * kWarpSize;
    const Expr size = warp->crossesLanes
                          ? build.mul(buffer->shape[0], warps)
                          : build.mul(build.floorDiv(build.add(buffer->shape[0], row - 1), row), warp->run);
    replace(buffer,
            build.buffer(buffer->name, buffer->dtype, {size}, Scope::named(warp->crossesLanes ? "shared" : "local")));
    replace(buffer->data, use(buffer)->data);
    out.push_back(build.allocate(use(buffer)));
  }
};

}  // namespace

Body lowerWarpMemory(Builder& build, const Kernel& kernel) {
  WarpBuffers buffers;
  walkStmts(kernel.body, [&](Stmt s) {
    const Buffer* buffer = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
    if (buffer && buffer->scope().kind == MemoryKind::Warp && buffer->isFlat()) buffers[buffer->data].buffer = buffer;
  });
  if (buffers.empty()) return kernel.body;
  LaneSurvey(build, kernel, buffers).apply(kernel.body);
  return WarpMemoryLowering(build, kernel, buffers).apply(kernel.body);
}

}  // namespace tirflat
