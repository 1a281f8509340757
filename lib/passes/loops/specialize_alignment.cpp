// Gives a kernel a second version for the launcher to pick, in a function whose symbolic offsets or strides may hide
// that its vectors are aligned. `split-vectors` then keeps them whole in that version, and cuts them up in the other.
//
//   t = T.launch_thread("threadIdx.x", 32)          if offset % 4 == 0 and T.is_aligned(A.data, 16):
//   S[t * 4:+4] = A[t * 4 + offset:+4]         =>       the kernel
//                                                   else:
//                                                       the kernel
//
// TVM has no such pass: it loads each element alone.

#include <algorithm>
#include <map>
#include <numeric>

#include "tirflat/analysis/aliases.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat {
namespace {

constexpr int kWidestBytes = 16;

/// The variables in a parameter's offset and strides.
VarList placingVars(const Buffer& buffer) {
  VarList vars;
  const auto collect = [&](Expr e) {
    if (e->as<Var>() && e->type.isIndex()) vars.push_back(e->as<Var>());
  };
  if (buffer.elemOffset) walk(buffer.elemOffset, collect);
  for (const Expr stride : buffer.strides) walk(stride, collect);
  return vars;
}

class AlignmentSpecializer final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto testsPointer = [](Expr e) { return asCall(e, Intrinsic::IsAligned) != nullptr; };
    if (s->as<If>() && findOwnNonPlain(s, testsPointer)) return out.push_back(s);
    if (inKernel_ || !asKernel(s)) return out.push_back(descend(s));
    inKernel_ = true;
    descend(s);
    inKernel_ = false;
    Expr condition = nullptr;
    for (const auto& [id, demand] : std::exchange(demands_, {})) {
      const auto [var, factor] = demand;
      condition =
          build.both(condition, var->type.isHandle() ? build.call(Intrinsic::IsAligned, {var, build.index(factor)})
                                                     : build.equals(build.floorMod(var, factor), 0));
    }
    out.push_back(condition ? build.ifThen(condition, instantiate(build, only(s)), {s}) : s);
  }

  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    const auto* ramp = inKernel_ && buffer->isFlat() ? indices[0]->as<Ramp>() : nullptr;
    const int bytes = buffer->dtype.totalBits() / 8;
    if (!ramp || !isLiteral(ramp->stride, 1) || bytes == 0 || ramp->type.isScalable()) return;
    const Var* root = aliases_.rootOf(buffer->data);
    if (!root || !aliases_.isParameter(root) || !aliases_.bufferOf(root)) return;
    const VarList vars = placingVars(*aliases_.bufferOf(root));

    const auto alignedLanes = [&] {
      const int64_t most = aliases_.alignmentOf(buffer->data, analyzer, kWidestBytes) / bytes;
      const int64_t lanes = std::gcd(int64_t{ramp->type.lanes}, analyzer.knownFactor(analyzer.linear(ramp->base)));
      return most > 1 ? std::gcd(lanes, most) : 1;
    };
    const int64_t given = alignedLanes();
    const Analyzer::Scope scope(analyzer);
    for (const Var* var : vars) analyzer.assume(build.equals(build.floorMod(var, kWidestBytes), 0));
    const int64_t lanes = alignedLanes();
    if (lanes > 1) demand(root, lanes * bytes);
    if (lanes == given) return;
    for (const Var* var : vars) {
      if (buffer->data != root || analyzer.dependsOn(ramp->base, {&var, 1})) demand(var, lanes);
    }
  }

  void demand(const Var* var, int64_t factor) {
    Demand& known = demands_[var->id];
    known = {var, std::max(known.factor, factor)};
  }

  /// That a number is a multiple of `factor`, or that a pointer is aligned to so many bytes.
  struct Demand {
    const Var* var = nullptr;
    int64_t factor = 1;
  };

  Aliases aliases_{build};
  /// Of the kernel at hand, by their variables' ids.
  std::map<uint32_t, Demand> demands_;
  bool inKernel_ = false;
};

}  // namespace

void specializeAlignment(PassContext& context) {
  const auto isPlaced = [](const Param& param) { return param.buffer && !placingVars(*param.buffer).empty(); };
  if (std::ranges::any_of(context.function.params, isPlaced) &&
      findNonPlain(context.function.body, [](Expr e) { return e->kind == ExprKind::Ramp; })) {
    AlignmentSpecializer(context.build).run();
  }
}

}  // namespace tirflat
