// Gives each load and call of a statement a statement of its own, so that other statements can go between them:
//
//   T.atomic_add(T.address_of(B[B[0]]), 1)      =>      operand = B[0]
//                                                       T.atomic_add(T.address_of(B[operand]), 1)

#include "passes/gpu/lower_gpu.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

class Sequencer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

  StmtList split(Stmt s) {
    whole_ = s->as<Let>() ? s->cast<Let>().value : asCall(s);
    const Stmt rest = descend(s);
    steps_.push_back(rest);
    return steps_;
  }

 private:
  void rewriteBody(Body body, StmtList& out) override { out.append(body); }

  Expr rewriteExpr(Expr e) override {
    if (e->effect == Effect::Pure) return e;
    const auto* call = e->as<Call>();
    const auto* binary = e->type == kBool ? e->as<Binary>() : nullptr;
    if (asCall(e, Intrinsic::IfThenElse)) return branch(call->args[0], call->args[1], call->args[2]);
    if (binary && binary->op == BinaryOp::And) return branch(binary->left, binary->right, build.boolean(false));
    if (binary && binary->op == BinaryOp::Or) return branch(binary->left, build.boolean(true), binary->right);
    if (const Load* place = asCall(e, Intrinsic::AddressOf) ? call->args[0]->as<Load>() : nullptr)
      return build.addressOf(place->buffer, apply(place->indices));
    // The arguments of other calls may name places, which are not read.
    const bool takesValues =
        call ? call->op == Intrinsic::CallFunction || call->op == Intrinsic::AtomicAdd || isLanewise(call->op)
             : !e->as<LetIn>();
    const Expr value = takesValues ? descend(e) : e;
    const bool runsAlone = e != whole_ && (call || e->as<Load>() || e->as<LetIn>());
    return runsAlone ? build.define("operand", value, steps_) : value;
  }

  Expr branch(Expr condition, Expr ifTrue, Expr ifFalse) {
    const Load* cell = build.defineCell("chosen", ifTrue->type, steps_);
    steps_.push_back(build.ifThen(condition, {build.store(cell, ifTrue)}, {build.store(cell, ifFalse)}));
    return cell;
  }

  StmtList steps_;
  Expr whole_ = nullptr;
};

}  // namespace

StmtList sequenced(Builder& build, Stmt s) {
  return s->as<While>() ? StmtList{testInBody(build, s->cast<While>())} : Sequencer(build).split(s);
}

}  // namespace tirflat
