// Gives each block of threads a tile of a matrix product, and each warp a part of that, in registers.
//
//   for i, j in T.grid(m, n):        block, warp, lane = launches
//       sum = 0                      sums[...] = 0
//       for k in range(K):     =>    for k_tile in range(K / 64):          # annotated for `pipeline`
//           sum += A * B                 A_tile, B_tile = A[...], B[...]   # to shared memory, zeros past the edges
//       C[i * n + j] = sum               sums[...] += A_tile[...] * B_tile[...]
//                                    C[...] = sums[...]

#include <algorithm>

#include "passes/schedule/product_kernel.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::schedule {
namespace {

class TileProducts final : public UnboundRewriter {
 public:
  using UnboundRewriter::UnboundRewriter;

 private:
  void rewriteNest(const For& loop, StmtList& out) override {
    const std::optional<Product> product = matchProduct(build, facts, aliases, loop);
    if (product && isWorthTiles(*product)) return tile(*product, out);
    // A product further in leaves this loop to the host.
    const bool staysOnHost = loop.begin->effect == Effect::Pure && loop.end->effect == Effect::Pure && !product &&
                             !findStmt(loop.body, [](Stmt s) { return s->as<Jump>(); });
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
    const Problem problem = problemOf(product);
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

  bool hasSymbolicStrides(const Product& product) {
    const auto isSymbolic = [&](Expr e) {
      const auto* load = e->as<Load>();
      if (!load || !load->buffer->isFlat()) return false;
      const Linear index = facts.linear(load->indices[0]);
      for (const FusedLoops* group : {&product.m, &product.n, &product.k}) {
        if (!group->loops.empty() && !strideOf(facts, index, group->loops.back()->var).isConstant()) return true;
      }
      return false;
    };
    return findExpr(product.a, isSymbolic) || findExpr(product.b, isSymbolic);
  }

  Problem problemOf(const Product& product) {
    const auto size = [&](const FusedLoops& loops) { return literalValue(loops.extent(build, facts)); };
    return {.batch = size(product.batch),
            .m = size(product.m),
            .n = size(product.n),
            .k = size(product.k),
            .a = product.a->type,
            .b = product.b->type,
            .sum = product.sum->dtype,
            .accessBytes = kCopyBytes,
            .hasSymbolicStrides = hasSymbolicStrides(product),
            .loc = product.loc};
  }

  /// Symbolic sizes get two kernels, if whole vectors fit the rows only when the sizes are multiples of them.
  void tile(const Product& product, StmtList& out) {
    Expr aligned = nullptr;
    Stmt fast = nullptr;
    {
      const Analyzer::Scope scope(facts);
      aligned = assumeAligned(product, product.a, product.m);
      aligned = build.both(aligned, assumeAligned(product, product.b, product.n));
      fast = kernel(product);
    }
    out.push_back(aligned ? build.ifThen(aligned, {fast}, {kernel(product)}) : fast);
  }

  /// Gives the condition that it assumed. That is null if none is needed, or none would widen the copies.
  Expr assumeAligned(const Product& product, Expr factor, const FusedLoops& outer) {
    const OperandLayout layout = layoutOf(build, facts, aliases, product, factor, outer);
    const int full = kCopyBytes / bytesOf(factor->type);
    const auto* load = factor->as<Load>();
    if (layout.width == full || !load || !load->buffer->isFlat()) return nullptr;

    std::vector<Linear> sizes = {facts.linear((layout.alongK ? product.k : outer).extent(build, facts))};
    VarList vars;
    for (const FusedLoops* group : {&product.k, &outer, &product.batch}) {
      for (const For* loop : group->loops) {
        vars.push_back(loop->var);
        sizes.push_back(strideOf(facts, facts.linear(load->indices[0]), loop->var));
      }
    }
    Expr condition = nullptr;
    {
      const Analyzer::Scope scope(facts);
      for (const Linear& size : sizes) {
        if (size.terms.empty() || size.overflowed || size.readsMemory() || facts.dependsOn(size, vars)) continue;
        if (facts.knownFactor(size) % full == 0) continue;
        const Var* single = size.single() ? size.single()->var() : nullptr;
        const Expr divides = build.equals(build.floorMod(single ? single : facts.expr(size, kInt64), full), 0);
        facts.assume(divides);
        condition = build.both(condition, divides);
      }
      if (!condition || layoutOf(build, facts, aliases, product, factor, outer).width == layout.width) return nullptr;
    }
    facts.assume(condition);
    return condition;
  }

  Stmt kernel(const Product& product) {
    const OperandLayout a = layoutOf(build, facts, aliases, product, product.a, product.m);
    const OperandLayout b = layoutOf(build, facts, aliases, product, product.b, product.n);
    const int bytes = bytesOf(product.a->type);
    Problem problem = problemOf(product);
    problem.accessBytes = std::min(a.width, b.width) * bytes;
    problem.gathersBytes = bytes == 1 && !(a.alongK && b.alongK);
    const Tiling tiling = chooseTiling(problem, context);
    context.diagnostics.remark(product.loc, "a product of ", product.a->type, " into ", product.sum->dtype, ": ",
                               tiling, "; copies of ", a.width * bytes, " and ", b.width * bytes, " bytes");
    return makeKernel(build, facts, aliases, product, tiling, a, b, context.target);
  }

  static constexpr size_t kMaxHostLoops = 2;
  int hostLoops_ = 0;
};

}  // namespace

void tileProducts(PassContext& context) {
  const Body body = context.function.body;
  if (std::none_of(body.begin(), body.end(), mayReturnOnDevice)) TileProducts(context).run();
}

}  // namespace tirflat::schedule
