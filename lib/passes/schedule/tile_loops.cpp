// Makes a kernel in the tile form of each nest that has no threads: its parallel loops go to threads, the one that
// moves the stored address least varying fastest. What has no parallel loop runs on one thread. TVM's matching pass is
// DefaultGPUSchedule.
//
//   for i, j in T.grid(30, 20):            block = T.launch_thread("blockIdx.x", 10)
//       Y[i * 20 + j] = X[j]        =>     for i in T.parallel(64, layout "64@t1"):
//                                              if block * 64 + i < 600:
//                                                  Y[block * 64 + i] = X[(block * 64 + i) % 20]

#include <algorithm>

#include "passes/schedule/device_values.h"
#include "passes/schedule/elementwise.h"
#include "passes/schedule/scalars.h"
#include "passes/utils/multi_buffering.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::schedule {
namespace {

/// A larger temporary goes to global memory, since CUDA reserves local memory for every thread that could be resident.
constexpr int64_t kMaxLocalBytes = 4096;

/// Threads with such temporaries share this much memory. If it is too little for all iterations, each takes several.
constexpr int64_t kScratchBytes = int64_t{256} << 20;

bool isPure(Stmt s) { return ownEffect(s) == Effect::Pure; }

/// Whether a statement with calls uses memory itself. What it loads for an external function is no reason to move that.
bool needsDevice(Stmt s, const Accesses& accesses) {
  const bool callsOutside = findExpr(only(s), [](Expr e) {
    const auto* call = e->as<Call>();
    return call && infoOf(call->op).family == Family::External && call->op != Intrinsic::CallFunction;
  });
  return std::ranges::any_of(accesses.all, [&](const Access& one) {
    return one.mode == ReadWrite::Atomic || (one.buffer && !one.call && (one.writes() || !callsOutside));
  });
}

class TileLoops final : public UnboundRewriter {
 public:
  explicit TileLoops(PassContext& context) : UnboundRewriter(context), rescope_(build) {}

  void map() {
    const Body body = context.function.body;
    const auto returning = std::find_if(body.begin(), body.end(), mayReturnOnDevice);
    StmtList result(apply(Body(body.begin(), returning)));
    if (returning != body.end()) mapRest(Body(returning, body.end()), "it may return", result);
    context.function.body = build.list(result);
    rescope_.run();
  }

 private:
  /// Only host code gets here.
  void rewriteBody(Body body, StmtList& out) override {
    StmtList serial;
    const StmtList forwarded(forwardScalars(build, aliases, body));
    for (Body rest = forwarded; !rest.empty(); rest = rest.subspan(1)) {
      const Stmt s = deviceValues_.apply(rest[0]);
      if (s->loc.known()) build.loc = s->loc;
      if (deviceValues_.placesBuffer(s) && !hasThreads(rest)) {
        flush(serial, out);
        return mapRest(rest, "a buffer's place is read from memory", out);
      }
      if (isDefinition(s) && isPure(s)) {
        out.push_back(descend(s));  // may pass the serial statements that wait
        continue;
      }
      if (deviceValues_.canKeep(s)) {
        serial.push_back(deviceValues_.keep(s->cast<Let>(), out));
        keepGlobal(Accesses(build, aliases, only(serial.back())));
        continue;
      }
      StmtList mapped;
      if (!mapStatement(s, mapped)) {
        serial.push_back(s);
        continue;
      }
      flush(serial, out);
      out.append(mapped);
    }
    flush(serial, out);
  }

  /// A kernel cannot stop the kernels after it, or give them a buffer, so all that follows shares its thread.
  void mapRest(Body rest, std::string_view reason, StmtList& out) {
    build.loc = rest[0]->loc;
    if (hasThreads(rest)) {
      fail(build.loc,
           "this may return, but runs on the device and cannot stop the kernels after it; guard them instead");
    }
    context.diagnostics.remark(build.loc, "the function runs serially from here on, on one thread: ", reason);
    StmtList serial;
    for (const Stmt s : rest) serial.push_back(deviceValues_.apply(s));
    keepGlobal(Accesses(build, aliases, serial));
    flush(serial, out);
  }

  /// False if `s` has to run on one thread.
  bool mapStatement(Stmt s, StmtList& out) {
    const auto* loop = s->as<For>();
    if (loop && loop->isThread()) return out.push_back(s), true;
    const bool steersKernels = isPure(s) && (s->as<If>() || s->as<Attr>());
    if (steersKernels || hasThreads(only(s))) return out.push_back(descend(s)), true;

    const Accesses accesses(build, aliases, only(s));
    const bool isHostCall = accesses.unknownEffect && !needsDevice(s, accesses);
    const bool touchesMemory =
        std::any_of(accesses.all.begin(), accesses.all.end(), [](auto& one) { return one.mode != ReadWrite::None; });
    if (!touchesMemory || isHostCall || s->as<Let>() || s->as<Allocate>()) return out.push_back(s), true;
    std::string obstacle = "its condition reads memory";
    if (loop) {
      const ParallelLoops parallel = findParallelLoops(site(), *loop, 1);
      if (!parallel.loops.empty()) return mapNest(*loop, parallel.loops, accesses, out), true;
      obstacle = parallel.obstacle;
      // A kernel cannot end a loop of the host's.
      const auto leavesOnDevice = [](Stmt one) { return !isPure(one) && !isLoop(one) && leavesLoop(only(one)); };
      if (isPure(s) && !findStmt(loop->body, leavesOnDevice) &&
          (accesses.unknownEffect ? passesPointers(*loop) : holdsParallelWork(*loop))) {
        context.diagnostics.remark(s->loc, "this loop runs serially, and launches kernels from the host: ", obstacle);
        return out.push_back(descend(s)), true;
      }
    }
    if (findStmt(only(s), &isLoop)) {
      context.diagnostics.remark(
          s->loc, "this runs serially, on one thread: ", s->as<While>() ? "it is a while loop" : obstacle);
    }
    keepGlobal(accesses);
    return false;
  }

  /// A call that is a statement of its own takes whole arrays, and belongs on the host.
  static bool passesPointers(const For& loop) {
    return std::any_of(loop.body.begin(), loop.body.end(),
                       [](Stmt s) { return asCall(s) && asCall(s)->op != Intrinsic::AtomicAdd; });
  }

  bool holdsParallelWork(const For& loop) {
    if (findStmt<Jump, While>(loop.body)) return false;
    if (std::any_of(loop.body.begin(), loop.body.end(), [&](Stmt s) { return deviceValues_.placesBuffer(s); }))
      return false;
    const Analyzer::Scope scope(analyzer);
    analyzer.bindLoop(loop);
    return std::any_of(loop.body.begin(), loop.body.end(), [&](Stmt s) {
      const auto* inner = s->as<For>();
      if (!inner || !isPure(s)) return false;
      const FusedLoops parallel{findParallelLoops(site(), *inner).loops};
      if (parallel.loops.empty()) return holdsParallelWork(*inner);
      return literalValue(parallel.extent(build, analyzer)).value_or(kWarpSize) >= kWarpSize;
    });
  }

  void mapNest(const For& outermost, const LoopList& parallel, const Accesses& accesses, StmtList& out) {
    keepGlobal(accesses);
    Expr index = nullptr;
    for (const RootAccesses& memory : accesses.roots) {
      if (memory.isWritten && !memory.isPrivate) index = memory.accesses.front()->address.offset;
    }
    const Body body = Nest::of(outermost).without(build, parallel);
    const FusedLoops fused =
        FusedLoops::around(analyzer, index ? byFallingStride(analyzer, parallel, index) : parallel, body);
    if (literalValue(fused.extent(build, analyzer)) == 0) return;
    const auto plain = [&] { return oneThreadEach(fused, body, accesses); };
    std::string chosen;
    if (const std::optional<ElementwiseNest> nest = matchElementwise(site(), fused, body)) {
      chosen = planPatches(site(), *nest, plain, out);
      if (chosen.empty()) chosen = planTransposition(site(), *nest, out);
      if (chosen.empty()) chosen = planVectors(site(), *nest, plain, out);
      context.diagnostics.remark(
          outermost.loc, chosen.empty() ? "a thread for each iteration, since no vector of them is aligned" : chosen);
    }
    if (chosen.empty()) out.append(plain());
  }

  Body oneThreadEach(const FusedLoops& fused, Body body, const Accesses& accesses) {
    const Expr total = fused.extent(build, analyzer);
    StmtList out;
    const Expr workers = affordableThreads(body, total, accesses, out);
    const Stmt kernel = tilePositions(site(), workers, 1, [&](Expr worker) {
      For turns;
      turns.var = workers == total ? nullptr : build.var("position", literalValue(total) ? total->type : kInt64);
      SmallVector<Replacement> values;
      fused.unfuse(build, turns.var ? turns.var : worker, values);
      turns.body = instantiate(build, placeTemporaries(body, workers, worker, accesses, out), values);
      if (!turns.var) return turns.body;
      turns.begin = build.convert(worker, turns.var->type);
      turns.end = build.convert(total, turns.var->type);
      turns.step = build.convert(workers, turns.var->type);
      return build.list<Stmt>({build.stmt(turns)});
    });
    out.push_back(kernel);
    return build.list(out);
  }

  void flush(StmtList& serial, StmtList& out) {
    if (serial.empty()) return;
    const Body body = build.list(serial);
    TileBuilder tiles(site(), 1);
    tiles.startKernel(build.index(1));
    const Body placed = placeTemporaries(body, build.index(1), build.index(0), Accesses(build, aliases, body), out);
    out.push_back(tiles.finishKernel(placed));
    serial.clear();
  }

  /// Whether each thread's temporary is a slice of a global one.
  static bool isSliced(const Allocate& allocate, const MultiBuffering& slices, const Accesses& accesses) {
    if (!slices.canHaveVersions(allocate)) return false;
    const Expr size = allocate.buffer->shape[0];
    const int64_t most = kMaxLocalBytes * 8 / allocate.buffer->dtype.totalBits();
    return literalValue(size).value_or(most + 1) > most && size->effect == Effect::Pure &&
           !accesses.definesPartOf(size);
  }

  /// `total` itself, or fewer if their slices would pass `kScratchBytes`.
  Expr affordableThreads(Body body, Expr total, const Accesses& accesses, StmtList& out) {
    const MultiBuffering slices(build, body);
    Expr bytes = build.integer(0, kInt64);
    walkStmts(body, [&](Stmt s) {
      if (!s->as<Allocate>() || !isSliced(s->cast<Allocate>(), slices, accesses)) return;
      const Buffer& buffer = *s->cast<Allocate>().buffer;
      bytes = build.add(bytes, build.mul(build.convert(buffer.shape[0], kInt64), ceilDiv(buffer.dtype.totalBits(), 8)));
    });
    if (isLiteral(bytes, 0)) return total;
    const auto atLeastOne = [&](Expr e) { return build.fold(BinaryOp::Max, e, int64_t{1}); };
    const Expr most =
        build.convert(build.floorDiv(build.integer(kScratchBytes, kInt64), atLeastOne(bytes)), total->type);
    if (literalValue(total) && literalValue(total) <= literalValue(most)) return total;
    const Expr count = atLeastOne(build.fold(BinaryOp::Min, total, most));
    if (literalValue(count)) return count;
    out.push_back(build.let(build.var("workers", count->type), count));
    return out.back()->cast<Let>().var;
  }

  /// Makes each temporary of a kernel local if it is small, and else a slice of a global one for each thread.
  Body placeTemporaries(Body body, Expr threads, Expr thread, const Accesses& accesses, StmtList& out) {
    MultiBuffering slices(build, body);
    Rewriter local(build);
    walkStmts(body, [&](Stmt s) {
      const auto* allocate = s->as<Allocate>();
      if (!allocate || !allocate->contents.empty() || allocate->buffer->rank() != 1) return;
      if (isSliced(*allocate, slices, accesses)) {
        out.push_back(
            slices.makeVersions(*allocate, build.convert(threads, kInt64), build.convert(thread, kInt64), {}));
      } else if (!allocate->buffer->scope().isTagged()) {
        rescope(local, *allocate, "local");
      }
    });
    return local.apply(slices.apply(body));
  }

  void rescope(Rewriter& rewriter, const Allocate& allocation, std::string_view scope) {
    const Var* data = allocation.buffer->data;
    if (data->scope.name != scope)
      rewriter.replace(data, build.pointer(data->name, data->pointee, Scope::named(scope)));
  }

  /// Memory that outlives a kernel can only be global.
  void keepGlobal(const Accesses& accesses) {
    for (const RootAccesses& memory : accesses.roots) {
      const Allocate* allocation = aliases.allocationOf(memory.root);
      if (allocation && !memory.isPrivate && !memory.root->scope.isTagged()) rescope(rescope_, *allocation, "global");
    }
  }

  Rewriter rescope_;
  DeviceValues deviceValues_{build};
};

}  // namespace

void tileLoops(PassContext& context) { TileLoops(context).map(); }

}  // namespace tirflat::schedule
