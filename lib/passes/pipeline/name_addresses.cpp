// Names the part of an address that a thread computes once, for the `cp.async` and `ldmatrix` calls that repeat it.
// TVM's nearest pass is CommonSubexprElimTIR.
//
//   ...A[warp * 4096 + k * 64 + lane * 8]...                 A_offset = warp * 4096 + lane * 8
//   ...A[warp * 4096 + k * 64 + lane * 8 + 512]...    =>     ...A[A_offset + k * 64]...
//                                                            ...A[A_offset + k * 64 + 512]...

#include <algorithm>
#include <unordered_map>

#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/analysis/uniformity.h"
#include "tirflat/arith/scoped_rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"

namespace tirflat::pipeline {
namespace {

/// Such a call takes the constant part of an address as an immediate.
bool isTransfer(Stmt s) {
  const Call* call = asCall(s);
  return call && infoOf(call->op).needsImmediates && infoOf(call->op).operands;
}

void splitSum(Expr e, ExprList& terms) {
  const Binary* sum = asBinary(e, BinaryOp::Add);
  if (!sum) return terms.push_back(e);
  splitSum(sum->left, terms);
  splitSum(sum->right, terms);
}

class NameAddresses final : public ScopedRewriter {
 public:
  explicit NameAddresses(PassContext& context)
      : ScopedRewriter(context.build), aliases_(context.build), atLaunch_(context.build) {}

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const For* outermost = inKernel_ ? nullptr : asKernel(s)) return rewriteKernel(*outermost, out);
    if (const auto* let = s->as<Let>()) isInner_[let->var] = inKernel_;
    if (const auto* loop = s->as<For>()) isInner_[loop->var] = inKernel_;
    inTransfer_ = inKernel_ && isTransfer(s);
    out.push_back(descend(s));
    inTransfer_ = false;
  }

  void rewriteKernel(const For& outermost, StmtList& out) {
    Kernel kernel = Kernel::of(outermost);
    if (kernel.launches.empty()) return out.push_back(&outermost);
    const Analyzer::Scope scope(analyzer);
    const Analyzer::Scope launchScope(atLaunch_);
    for (const Launch& launch : kernel.launches) {
      for (Analyzer* each : {&analyzer, &atLaunch_}) {
        each->bindRange(launch.var, build.constant(0, launch.var->type), launch.extent);
      }
    }
    inKernel_ = true;
    const Body body = apply(kernel.body);
    inKernel_ = false;
    if (lets_.empty()) return out.push_back(&outermost);
    lets_.append(body);
    kernel.body = build.list(lets_);
    kernel.emit(build, out);
    lets_.clear();
    names_.clear();
  }

  Expr rewriteExpr(Expr e) override {
    if (!inTransfer_) return e;
    const Call* address = asCall(e, Intrinsic::AddressOf);
    const auto* place = address ? address->args[0]->as<Load>() : nullptr;
    if (!place || !place->buffer->isFlat() || !place->indices[0]->type.isIndex()) return descend(e);

    // With no negative term, no partial sum can overflow where the whole does not.
    ExprList terms;
    splitSum(place->indices[0], terms);
    if (!std::all_of(terms.begin(), terms.end(), [&](Expr term) { return analyzer.bounds(term).lo >= 0; })) return e;
    Expr fixed = build.constant(0, terms[0]->type);
    ExprList rest;
    for (const Expr term : terms) isFixed(term) ? void(fixed = build.add(fixed, term)) : rest.push_back(term);
    if (!asBinary(fixed, BinaryOp::Add) || (fixed->type == kInt32 && !atLaunch_.bounds(fixed).fits(kInt32))) return e;

    Expr index = nameFor(fixed, *place->buffer);
    for (const Expr term : rest) index = build.add(index, term);
    return build.addressOf(place->buffer, {index});
  }

  bool isFixed(Expr term) const {
    const auto isInner = [&](Expr e) { return e->as<Var>() && isInner_.get(e->as<Var>()); };
    return !literalValue(term) && term->effect == Effect::Pure && isSafeAnywhere(term) && !findExpr(term, isInner);
  }

  const Var* nameFor(Expr value, const Buffer& buffer) {
    const auto [first, last] = names_.equal_range(value->hash);
    const auto known = std::find_if(first, last, [&](const auto& entry) { return equal(entry.second->value, value); });
    if (known != last) return known->second->var;
    const bool isView = buffer.scope().kind == MemoryKind::Global;
    const Var* var = build.var(build.text(isView ? aliases_.nameOf(buffer.data) : buffer.name, "_offset"), value->type);
    lets_.push_back(build.let(var, value));
    names_.emplace(value->hash, lets_.back()->as<Let>());
    return var;
  }

  Aliases aliases_;
  /// Knows only what holds at the start of the kernel.
  Analyzer atLaunch_;
  VarMap<bool> isInner_;
  bool inKernel_ = false;
  bool inTransfer_ = false;
  StmtList lets_;
  std::unordered_multimap<uint32_t, const Let*> names_;
};

}  // namespace

void nameAddresses(PassContext& context) {
  if (findStmt(context.function.body, &isTransfer)) NameAddresses(context).run();
}

}  // namespace tirflat::pipeline
