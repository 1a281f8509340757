// Gives each block of threads a tile of a matrix product, and each warp a part of that, in registers.
//
//   for i, j in T.grid(m, n):        block, warp, lane = launches
//       sum = 0                      sums[...] = 0
//       for k in range(K):     =>    for k_tile in range(K / 64):          # annotated for `pipeline`
//           sum += A * B                 A_tile, B_tile = A[...], B[...]   # to shared memory, zeros past the edges
//       C[i * n + j] = sum               sums[...] += A_tile[...] * B_tile[...]
//                                    C[...] = sums[...]

#include <algorithm>

#include "passes/schedule/passes.h"
#include "passes/schedule/product_kernel.h"

namespace tirflat::schedule {
namespace {

class TileProducts final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  void rewriteNest(const For& loop, StmtList& out) override {
    const std::optional<Product> product = matchProduct(build, facts, memories, loop);
    if (product && isWorthTiles(*product)) return tile(*product, out);
    // A product further in leaves this loop to the host.
    const bool staysOnHost = loop.begin->effect == Effect::Pure && loop.end->effect == Effect::Pure && !product;
    ++hostLoops_;
    out.push_back(staysOnHost && Nest::of(loop).loops().size() <= kMaxHostLoops ? descend(&loop) : &loop);
    --hostLoops_;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* guard = s->as<If>();
    if (s->as<While>() || (guard && guard->condition->effect != Effect::Pure)) return out.push_back(s);
    UnboundRewriter::rewriteStmt(s, out);
  }

  bool isWorthTiles(const Product& product) {
    const Problem problem = problemOf(product, kCopyBytes);
    const auto isEmpty = [](std::optional<int64_t> size) { return size && *size <= 0; };
    if (isEmpty(problem.batch) || isEmpty(problem.m) || isEmpty(problem.n) || isEmpty(problem.k)) return false;
    if (problem.a.bits < 8 || problem.a.bits > 64 || !(problem.a.isInteger() || problem.a.isFloat())) return false;
    const bool scalar = chooseTiling(problem, context).multiplier == Multiplier::Scalar;
    if (scalar && product.roundsProduct) return false;
    if (!product.m.loops.empty() && !product.n.loops.empty()) return true;
    // A matrix times a vector wastes most of each tile, but gains the coalesced and pipelined loads.
    const bool isDot = product.m.loops.empty() && product.n.loops.empty();
    return !scalar && !isDot && hostLoops_ == 0 && product.k.loops.size() == 1;
  }

  Problem problemOf(const Product& product, int accessBytes) {
    const auto size = [&](const FusedLoops& loops) { return literalValue(loops.extent(build, facts)); };
    return {size(product.batch), size(product.m),    size(product.n), size(product.k), product.a->type,
            product.b->type,     product.sum->dtype, accessBytes,     product.loc};
  }

  /// Symbolic sizes get two kernels, if whole vectors fit the rows only when the sizes are multiples of them.
  void tile(const Product& product, StmtList& out) {
    const Expr aligned = build.both(alignedWhen(product, product.a, product.m, nullptr),
                                    alignedWhen(product, product.b, product.n, &product.m));
    if (!aligned) return out.push_back(kernel(product));
    Stmt fast = nullptr;
    {
      const Analyzer::Scope scope(facts);
      facts.assume(aligned);
      fast = kernel(product);
    }
    out.push_back(build.ifThen(aligned, {fast}, {kernel(product)}));
  }

  /// Null if there is no such condition, or none is needed.
  Expr alignedWhen(const Product& product, Expr factor, const FusedLoops& outer, const FusedLoops* otherOuter) {
    const OperandLayout layout = layoutOf(build, facts, product, factor, outer);
    const int full = kCopyBytes / bytesOf(factor->type);
    const Expr size = (layout.alongK ? product.k : outer).extent(build, facts);
    if (layout.width == full || literalValue(size)) return nullptr;
    if (otherOuter && layout.alongK && layoutOf(build, facts, product, product.a, *otherOuter).alongK) return nullptr;
    const Expr condition = build.equals(build.floorMod(size, full), 0);
    const Analyzer::Scope scope(facts);
    facts.assume(condition);
    return layoutOf(build, facts, product, factor, outer).width > layout.width ? condition : nullptr;
  }

  Stmt kernel(const Product& product) {
    const OperandLayout a = layoutOf(build, facts, product, product.a, product.m);
    const OperandLayout b = layoutOf(build, facts, product, product.b, product.n);
    const int bytes = bytesOf(product.a->type);
    const Tiling tiling = chooseTiling(problemOf(product, std::min(a.width, b.width) * bytes), context);
    context.diagnostics.remark(product.loc, "a product of ", product.a->type, " into ", product.sum->dtype, ": ",
                               tiling, "; copies of ", a.width * bytes, " and ", b.width * bytes, " bytes");
    return makeKernel(build, facts, memories, product, tiling, a, b, context.arch);
  }

  static constexpr size_t kMaxHostLoops = 2;
  int hostLoops_ = 0;
};

}  // namespace

void tileProducts(PassContext& context) {
  if (flattenIfItNeedsThreads(context)) TileProducts(context).run();
}

}  // namespace tirflat::schedule
