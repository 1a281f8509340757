// Finds a home for "warp" buffers. If each lane keeps to its own elements, they become its registers:
//
//   W = T.decl_buffer((128,), scope="warp")        W = T.decl_buffer((4,), scope="local")
//   for j in range(4):                        =>   for j in range(4):
//       W[tx * 4 + j] = A[tx * 4 + j]                  W[j] = A[tx * 4 + j]
//
// Any other gets a slice of shared memory for each warp.

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/remap_buffers.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/target.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/integer_math.h"

namespace tirflat {
namespace {

struct WarpBuffer {
  const Allocate* allocation = nullptr;
  /// Element i belongs to lane `i // run % 32`. It is 0 until an access says.
  int64_t run = 0;
  bool crossesLanes = false;
  /// A call that gets its pointer, and so needs registers.
  const Call* call = nullptr;
};

/// Finds which lane each access to warp memory belongs to. `thread` is the thread's number in its block.
class LaneSurvey final : public ScopedRewriter {
 public:
  LaneSurvey(Builder& build, Analyzer& analyzer, Expr thread, VarMap<WarpBuffer>& buffers)
      : ScopedRewriter(build, analyzer), thread_(thread), buffers_(buffers) {}

 private:
  WarpBuffer* find(const Var* data) { return data && buffers_.get(data).allocation ? &buffers_[data] : nullptr; }

  Expr rewriteExpr(Expr e) override {
    const auto* call = e->as<Call>();
    for (size_t i = 0; call && i < call->args.size(); ++i) {
      const Load* place = call->op == Intrinsic::AddressOf ? call->args[i]->as<Load>() : nullptr;
      WarpBuffer* warp = find(place ? place->buffer->data : call->args[i]->as<Var>());
      if (!warp) continue;
      const MemoryOperands operands = memoryOperands(*call);
      const auto* operand = std::ranges::find(operands, static_cast<int>(i), &MemoryOperand::pointer);
      if (infoOf(call->op).needs != Feature::MmaSync || operand == operands.end() ||
          operand->offset == MemoryOperand::kNone) {
        fail(e->loc, "T.", call->name, " cannot take a pointer to the \"warp\" buffer '",
             warp->allocation->buffer->name, "'; make the buffer local or shared");
      }
      warp->call = call;
      // An operand with no count names the start of a tile, and the call adds the lane itself.
      if (operand->count > 0) note(*warp, call->args[operand->offset]);
    }
    return descend(e);
  }

  void rewriteAccess(const Buffer*& view, Exprs& indices) override {
    WarpBuffer* warp = find(view->data);
    if (!warp) return;
    const Buffer& buffer = *warp->allocation->buffer;
    if (!view->isFlat() || view->dtype != buffer.dtype) {
      fail(view->loc, "a view of the \"warp\" buffer '", buffer.name, "' must be flat, and have its type");
    }
    note(*warp, indices[0]);
  }

  void note(WarpBuffer& warp, Expr index) {
    const Linear lane = analyzer.floorMod(analyzer.linear(thread_), kWarpSize);
    const Linear place = analyzer.linear(index);
    const int64_t run = lane.terms.empty() ? 1 : place.coefficientOf(lane.terms[0].atom) / lane.terms[0].coefficient;
    warp.crossesLanes |= !index->type.isIndex() || run <= 0 || (warp.run != 0 && warp.run != run) ||
                         analyzer.floorMod(analyzer.floorDiv(place, run), kWarpSize) != lane;
    warp.run = run;
  }

  Expr thread_;
  VarMap<WarpBuffer>& buffers_;
};

}  // namespace

Body lowerWarpMemory(Builder& build, const Kernel& kernel) {
  VarMap<WarpBuffer> buffers;
  VarList pointers;
  walkStmts(kernel.body, [&](Stmt s) {
    const Buffer* buffer = s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
    if (!buffer || buffer->scope().kind != MemoryKind::Warp || !buffer->isFlat()) return;
    buffers[buffer->data].allocation = s->as<Allocate>();
    pointers.push_back(buffer->data);
  });
  if (pointers.empty()) return kernel.body;

  Analyzer analyzer(build);
  Expr thread = build.integer(0);
  Expr threads = build.integer(1);
  for (int dimension = 0; dimension < 3; ++dimension) {
    const Launch* launch = kernel.find(ThreadAxis::thread(dimension));
    if (!launch) continue;
    analyzer.bindRange(launch->var, build.constant(0, launch->var->type), launch->extent);
    thread = build.add(build.mul(launch->var, threads), thread);
    threads = build.mul(threads, launch->extent);
  }
  LaneSurvey(build, analyzer, thread, buffers).apply(kernel.body);

  BufferRemapper remapper(build, analyzer);
  for (const Var* data : pointers) {
    const WarpBuffer& warp = buffers.get(data);
    const Buffer& old = *warp.allocation->buffer;
    const auto move = [&](std::string_view scope, Expr size, BufferRemapper::IndexMap map) {
      remapper.remap(*warp.allocation, build.buffer(old.name, old.dtype, {size}, Scope::named(scope)), std::move(map));
    };
    if (!warp.crossesLanes) {
      // Without an access that names a lane, the tiles of T.mma_fill and T.mma_store are runs of 8.
      const int64_t run = warp.run == 0 ? 8 : warp.run;
      const int64_t row = run * kWarpSize;
      move(
          "local", build.mul(build.floorDiv(build.add(old.shape[0], row - 1), row), run),
          [&, run, row](Expr index, int) {
            return analyzer.simplify(build.add(build.mul(build.floorDiv(index, row), run), build.floorMod(index, run)));
          });
    } else if (!warp.call) {
      const int64_t warps = ceilDiv(literalValue(threads).value_or(Target::kMaxThreadsPerBlock), kWarpSize);
      const Expr start = build.mul(build.floorDiv(thread, kWarpSize), old.shape[0]);
      move("shared", build.mul(old.shape[0], warps), [&, start](Expr index, int) { return build.add(start, index); });
    } else {
      fail(warp.call->loc, "T.", warp.call->name, " needs '", old.name,
           "' in registers, but a lane may touch the elements of another; index it as lane * n + i, with i < n");
    }
  }
  return remapper.apply(kernel.body);
}

}  // namespace tirflat
