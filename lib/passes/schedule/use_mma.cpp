// Replaces the scalar matmul of a warp's tile by `ldmatrix` and `mma.sync`, and asks that each step's fragments be
// loaded while the step before it is multiplied.
// In TVM, the schedule primitive tensorize does this.
//
//   for k_step in T.unroll(4):                     for k_step in T.unroll(4):
//       for k, i, j, h, e in ...:            =>        for i in T.unroll(4): T.ptx_ldmatrix(... A_tile ...)
//           sums[...] += A_tile * B_tile               for j in T.unroll(4): T.ptx_ldmatrix(... B_tile ...)
//                                                      for i, j in ...: T.ptx_mma(...)

#include "passes/schedule/matmul.h"
#include "passes/utils/stages.h"
#include "tirflat/ir/intrinsic_calls.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

/// An operand of the warp's tile, in shared memory.
struct Operand {
  const Buffer* tile;
  bool alongK;
  /// Where the warp's part starts, along m or n and along k.
  Expr outer, depth;
  /// A or B. They differ in the order of the four 8x8 matrices of a piece.
  bool isA;
};

class UseMma final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* loop = s->as<For>();
    if (loop && loop->thread == ThreadAxis::thread(0)) lane_ = loop->literalExtent() == kWarpSize ? loop->var : nullptr;
    if (!loop || !hasFlag(loop->annotations, keys::kMma)) return out.push_back(descend(s));

    For result = *loop;
    result.annotations = build.annotate(loop->annotations, keys::kMma, nullptr);
    const std::optional<Stages> stages = Stages::of(*loop);
    const auto* steps = loop->body.empty() ? nullptr : loop->body.back()->as<For>();
    const Stmt matmul = lane_ && steps && stages && stages->stage.size() == 3 ? tensorize(*steps) : nullptr;
    if (!matmul)
      fail(loop->loc, "the loop marked ", keys::kMma, " does not end in the matmul that tile-products leaves");
    StmtList body(loop->body);
    body.back() = matmul;
    result.body = build.list(body);
    // An iteration: all steps of a tile but the last, the barrier, the next tile's first fragments, the copies into the
    // tile that is now free, and the last step, whose multiplications hide the two before it.
    const int64_t last = stages->stage.back() + 1;
    out.push_back(build.stmt(Stages{{0, 0, last - 1, last, last}, {2, 3, 1, 0, 4}, {0}}.annotate(build, result)));
  }

  /// Null unless the lanes hold their accumulators as `mma.sync` does.
  Stmt tensorize(const For& steps) {
    const Nest nest = Nest::of(steps);
    const LoopList loops = nest.loops();
    const std::optional<MultiplyAdd> update = nest.body.size() == 1 ? MultiplyAdd::of(nest.body[0]) : std::nullopt;
    if (!update || nest.headers.size() != 6 || loops.size() != 6 || !update->store->buffer->isFlat()) return nullptr;
    const Analyzer::Scope scope(analyzer);
    VarList vars = {lane_};
    for (const For* loop : loops) {
      if (!loop->literalExtent()) return nullptr;
      analyzer.bindLoop(*loop);
      if (loop != &steps) vars.push_back(loop->var);
    }
    const auto [k, i, j, half, e] = std::tuple(vars[1], vars[2], vars[3], vars[4], vars[5]);
    const int rows = static_cast<int>(*loops[2]->literalExtent());
    const int columns = static_cast<int>(*loops[3]->literalExtent());
    const MmaInstruction* instruction = findMma(Family::Ptx, update->a->type, update->store->value->type);
    if (!instruction) return nullptr;
    const MmaShape shape = instruction->shapes[0];
    if (loops[1]->literalExtent() != shape.k || columns % 2 != 0 || loops[4]->literalExtent() != 2 ||
        loops[5]->literalExtent() != 2 ||
        !analyzer.provesEqual(update->store->indices[0], place(place(place(i, columns, j), 2, half), 2, e))) {
      return nullptr;
    }
    const auto a = matchOperand(update->a, place(i, 16, place(half, 8, build.floorDiv(lane_, 4))), k, vars, true);
    const auto b = matchOperand(update->b, place(j, 8, place(build.floorMod(lane_, 4), 2, e)), k, vars, false);
    if (!a || !b) return nullptr;

    const Buffer* aParts = fragments(*a, rows);
    const Buffer* bParts = fragments(*b, columns / 2);
    const Buffer* accumulators = update->store->buffer;
    const PtxMma mma{shape,
                     aParts->dtype,
                     bParts->dtype,
                     accumulators->dtype,
                     {aParts->data, build.mul(i, shape.k / 2)},
                     {bParts->data, build.mul(j, shape.k / 4)},
                     {accumulators->data, build.mul(place(i, columns, j), 4)},
                     false};
    For result = steps;
    result.body = build.list<Stmt>({build.allocate(aParts), build.allocate(bParts), load(*a, aParts, rows),
                                    load(*b, bParts, columns / 2),
                                    unrolled(i, rows, unrolled(j, columns, build.evaluate(mma.make(build))))});
    return build.stmt(Stages{{0, 0, 1}, {0, 1, 2}}.annotate(build, result));
  }

  std::optional<Operand> matchOperand(Expr value, Expr expected, const Var* k, Vars vars, bool isA) {
    const auto* load = value->as<Load>();
    if (!load || load->indices.size() != 2 || load->buffer->scope().kind != MemoryKind::Shared) return std::nullopt;
    const bool alongK = mentions(load->indices[1], k);
    const Linear outer = analyzer.linear(load->indices[alongK ? 0 : 1]) - analyzer.linear(expected);
    const Linear depth = analyzer.linear(load->indices[alongK ? 1 : 0]) - analyzer.linear(k);
    const int run = kCopyBytes / bytesOf(value->type);
    if (analyzer.dependsOn(outer, vars) || analyzer.dependsOn(depth, vars) ||
        analyzer.knownFactor(alongK ? depth : outer) % run != 0 ||
        analyzer.knownFactor(analyzer.linear(load->buffer->shape[1])) % run != 0) {
      return std::nullopt;
    }
    return Operand{load->buffer, alongK, analyzer.expr(outer, kInt32), analyzer.expr(depth, kInt32), isA};
  }

  /// A piece is 16 along m or n by 32 bytes along k, of which each lane holds 16 bytes.
  const Buffer* fragments(const Operand& operand, int pieces) {
    const DType type = operand.tile->dtype;
    return build.buffer(operand.isA ? "a" : "b", type, {build.index(pieces * kCopyBytes / bytesOf(type))},
                        Scope::named("local"));
  }

  Stmt load(const Operand& operand, const Buffer* target, int pieces) {
    const int run = kCopyBytes / bytesOf(target->dtype);
    const Var* piece = build.var(operand.isA ? "i" : "j");
    const auto element = [&](Expr matrix, Expr outer, Expr depth) {
      const Expr low = build.floorMod(matrix, 2);
      const Expr high = build.floorDiv(matrix, 2);
      outer = build.add(operand.outer, place(piece, 16, place(operand.isA ? low : high, 8, outer)));
      depth = build.add(operand.depth, place(operand.isA ? high : low, run, depth));
      return operand.alongK ? ExprList{outer, depth} : ExprList{depth, outer};
    };
    if (!operand.alongK && target->dtype.bits == 8) {  // ldmatrix can transpose only items of 16 bits
      const Var* x = build.var("x");
      const Expr depth = place(build.floorMod(lane_, 4), 4, build.floorMod(x, 4));
      const Expr value = build.load(operand.tile, element(build.floorDiv(x, 4), build.floorDiv(lane_, 4), depth));
      return unrolled(piece, pieces, unrolled(x, run, build.store(target, {place(piece, run, x)}, value)));
    }
    const Expr row = build.floorMod(lane_, 8);
    const Expr zero = build.index(0);
    const ExprList first = element(build.floorDiv(lane_, 8), operand.alongK ? row : zero, operand.alongK ? zero : row);
    const LoadMatrices matrices{target->dtype,
                                !operand.alongK,
                                4,
                                {target->data, build.mul(piece, run)},
                                {build.addressOf(operand.tile, first), zero}};
    return unrolled(piece, pieces, build.evaluate(matrices.make(build)));
  }

  Expr place(Expr high, int64_t scale, Expr low) { return build.add(build.mul(high, scale), low); }
  Stmt unrolled(const Var* var, int extent, Stmt body) {
    return build.loop(var, build.index(extent), {body}, LoopKind::Unrolled);
  }

  const Var* lane_ = nullptr;
};

}  // namespace

void useMma(PassContext& context) { UseMma(context.build).run(); }

}  // namespace tirflat::schedule
