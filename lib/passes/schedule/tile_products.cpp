// Gives each block of threads a tile of a matmul, and each warp a part of that, in registers.
// TVM's match is the Matmul rule of DLight.
//
//   for i, j in T.grid(m, n):        block, warp, lane = launches
//       sum = 0                      sums[...] = 0
//       for k in range(K):     =>    for k_tile in range(K / 64):          # annotated for `pipeline`
//           sum += A * B                 A_tile, B_tile = A[...], B[...]   # to shared memory, zeros past the edges
//       C[i * n + j] = sum               sums[...] += A_tile[...] * B_tile[...]
//                                    C[...] = sums[...]

#include <algorithm>

#include "passes/schedule/matmul_kernel.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

class TileMatmuls final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  void rewriteNest(const For& loop, StmtList& out) override {
    const std::optional<Matmul> matmul = matchMatmul(build, analyzer, aliases, loop);
    if (matmul && isWorthTiles(*matmul)) return tile(*matmul, out);
    // A matmul further in leaves this loop to the host.
    const bool staysOnHost =
        loop.begin->effect == Effect::Pure && loop.end->effect == Effect::Pure && !matmul && !findStmt<Jump>(loop.body);
    ++hostLoops_;
    out.push_back(staysOnHost && Nest::of(loop).loops().size() <= kMaxHostLoops ? descend(&loop) : &loop);
    --hostLoops_;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* guard = s->as<If>();
    if (s->as<While>() || (guard && guard->condition->effect != Effect::Pure)) return out.push_back(s);
    UnboundRewriter::rewriteStmt(s, out);
  }

  bool isWorthTiles(const Matmul& matmul) {
    const Problem problem = problemOf(matmul);
    const auto isEmpty = [](std::optional<int64_t> size) { return size && *size <= 0; };
    if (isEmpty(problem.batch) || isEmpty(problem.m) || isEmpty(problem.n) || isEmpty(problem.k)) return false;
    if (problem.a.bits < 8 || problem.a.bits > 64 || !(problem.a.isInteger() || problem.a.isFloat())) return false;
    const bool scalar = chooseTiling(problem, context).mma == MmaKind::Scalar;
    if (scalar && matmul.roundsProduct) return false;
    if (!matmul.m.loops.empty() && !matmul.n.loops.empty()) return true;
    // A matrix times a vector wastes most of each tile, but gains the coalesced and pipelined loads.
    const bool isDot = matmul.m.loops.empty() && matmul.n.loops.empty();
    return !scalar && !isDot && hostLoops_ == 0 && matmul.k.loops.size() == 1;
  }

  bool hasSymbolicStrides(const Matmul& matmul) {
    const auto isSymbolic = [&](Expr e) {
      const auto* load = e->as<Load>();
      if (!load || !load->buffer->isFlat()) return false;
      const Linear index = analyzer.linear(load->indices[0]);
      for (const FusedLoops* group : {&matmul.m, &matmul.n, &matmul.k}) {
        if (!group->loops.empty() && !strideOf(analyzer, index, group->loops.back()->var).isConstant()) return true;
      }
      return false;
    };
    return findExpr(matmul.a, isSymbolic) || findExpr(matmul.b, isSymbolic);
  }

  Problem problemOf(const Matmul& matmul) {
    const auto size = [&](const FusedLoops& loops) { return literalValue(loops.extent(build, analyzer)); };
    return {.batch = size(matmul.batch),
            .m = size(matmul.m),
            .n = size(matmul.n),
            .k = size(matmul.k),
            .a = matmul.a->type,
            .b = matmul.b->type,
            .accumulator = matmul.accumulator->dtype,
            .accessBytes = kCopyBytes,
            .hasSymbolicStrides = hasSymbolicStrides(matmul),
            .loc = matmul.loc};
  }

  /// Symbolic sizes get two kernels, if whole vectors fit the rows only when the sizes are multiples of them.
  void tile(const Matmul& matmul, StmtList& out) {
    Expr aligned = nullptr;
    Stmt fast = nullptr;
    {
      const Analyzer::Scope scope(analyzer);
      aligned = assumeAligned(matmul, matmul.a, matmul.m);
      aligned = build.both(aligned, assumeAligned(matmul, matmul.b, matmul.n));
      fast = kernel(matmul);
    }
    out.push_back(aligned ? build.ifThen(aligned, {fast}, {kernel(matmul)}) : fast);
  }

  /// Gives the condition that it assumed. That is null if none is needed, or none would widen the copies.
  Expr assumeAligned(const Matmul& matmul, Expr operand, const FusedLoops& outer) {
    const OperandLayout layout = layoutOf(build, analyzer, aliases, matmul, operand, outer);
    const int full = kCopyBytes / bytesOf(operand->type);
    const auto* load = operand->as<Load>();
    if (layout.width == full || !load || !load->buffer->isFlat()) return nullptr;

    std::vector<Linear> sizes = {analyzer.linear((layout.alongK ? matmul.k : outer).extent(build, analyzer))};
    VarList vars;
    for (const FusedLoops* group : {&matmul.k, &outer, &matmul.batch}) {
      for (const For* loop : group->loops) {
        vars.push_back(loop->var);
        sizes.push_back(strideOf(analyzer, analyzer.linear(load->indices[0]), loop->var));
      }
    }
    Expr condition = nullptr;
    {
      const Analyzer::Scope scope(analyzer);
      for (const Linear& size : sizes) {
        if (size.terms.empty() || size.overflowed || size.readsMemory() || analyzer.dependsOn(size, vars)) continue;
        if (analyzer.knownFactor(size) % full == 0) continue;
        const Var* single = size.single() ? size.single()->var() : nullptr;
        const Expr divides = build.equals(build.floorMod(single ? single : analyzer.expr(size, kInt64), full), 0);
        analyzer.assume(divides);
        condition = build.both(condition, divides);
      }
      if (!condition || layoutOf(build, analyzer, aliases, matmul, operand, outer).width == layout.width)
        return nullptr;
    }
    analyzer.assume(condition);
    return condition;
  }

  Stmt kernel(const Matmul& matmul) {
    const OperandLayout a = layoutOf(build, analyzer, aliases, matmul, matmul.a, matmul.m);
    const OperandLayout b = layoutOf(build, analyzer, aliases, matmul, matmul.b, matmul.n);
    const int bytes = bytesOf(matmul.a->type);
    Problem problem = problemOf(matmul);
    problem.accessBytes = std::min(a.width, b.width) * bytes;
    problem.gathersBytes = bytes == 1 && !(a.alongK && b.alongK);
    const Tiling tiling = chooseTiling(problem, context);
    context.diagnostics.remark(matmul.loc, "a matmul of ", matmul.a->type, " into ", matmul.accumulator->dtype, ": ",
                               tiling, "; copies of ", a.width * bytes, " and ", b.width * bytes, " bytes");
    return makeKernel(build, analyzer, aliases, matmul, tiling, a, b, context.target);
  }

  static constexpr size_t kMaxHostLoops = 2;
  int hostLoops_ = 0;
};

}  // namespace

void tileProducts(PassContext& context) {
  const Body body = context.function.body;
  if (std::none_of(body.begin(), body.end(), mayReturnOnDevice)) TileMatmuls(context).run();
}

}  // namespace tirflat::schedule
