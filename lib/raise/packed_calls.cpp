// Undoes what LowerTVMBuiltin does to a packed call, whose arguments it stores on a stack.
//
//   T.tvm_struct_set(stack, 0, 13, 1)
//   T.tvm_struct_set(stack, 0, 14, 0)             =>      T.call_packed("f", n)
//   T.tvm_struct_set(stack, 0, 15, n)
//   T.call_packed_lowered("f", stack, 0, 1)

#include "raise/ffi.h"
#include "raise/steps.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::raising {
namespace {

/// A null pointer is passed as None.
bool tagsPointer(Stmt s, Expr stack, int64_t slot, Expr pointer) {
  const auto* branch = s->as<If>();
  const Call* test = branch ? asCall(branch->condition, Intrinsic::IsNullPointer) : nullptr;
  const auto tags = [&](Body body, int64_t index) {
    return body.size() == 1 && stores(body[0], stack, slot, kTypeIndex, index);
  };
  return test && equal(test->args[0], pointer) && tags(branch->thenBody, kNoneIndex) &&
         tags(branch->elseBody, kPointerIndex);
}

class PackedCalls final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    const Call* stack = s->as<Let>() ? asOpaque(s->cast<Let>().value, "tvm_stack_alloca") : nullptr;
    if (stack && stack->args.size() == 2 && textOf(stack->args[0]) == "tvm_ffi_any") {
      stack_ = s->cast<Let>().var;
      slots_ = literalValue(stack->args[1]).value_or(0);
    }
    const Call* call = asOpaque(s, "call_packed_lowered");
    if (!call || !raiseCall(*call, out)) out.push_back(descend(s));
  }

  /// The statements just before the call fill its slots, and then one more with None.
  bool raiseCall(const Call& call, StmtList& out) {
    if (call.args.size() != 4 || call.args[1] != stack_ || !isLiteral(call.args[2], 0)) return false;
    const int64_t count = literalValue(call.args[3]).value_or(-1);
    const int64_t first = std::ssize(out) - kSlotStatements * (std::min(count, slots_) + 1);
    if (count < 0 || count >= slots_ || first < 0) return false;
    ExprList args{call.args[0]};
    for (int64_t slot = 0; slot <= count; ++slot) {
      const Body fill = Body(out).subspan(first + slot * kSlotStatements, kSlotStatements);
      const Expr value = storedField(fill[2], stack_, slot, kValue);
      if (!value || !stores(fill[1], stack_, slot, kPadding, 0)) return false;
      if (slot == count) break;
      if (value->type.isHandle() ? !tagsPointer(fill[0], stack_, slot, value) : !storedNumber(fill, stack_, slot))
        return false;
      args.push_back(value);
    }
    if (!stores(out[out.size() - kSlotStatements], stack_, count, kTypeIndex, kNoneIndex)) return false;
    out.truncate(first);
    out.push_back(build.evaluate(build.namedCall(Intrinsic::Opaque, "call_packed", args, call.type)));
    return true;
  }

  void rewriteBody(Body body, StmtList& out) override {
    StmtList done;
    Rewriter::rewriteBody(body, done);
    for (const Stmt s : done) {
      const bool definesStack = s->as<Let>() && s->cast<Let>().var == stack_;
      if (!definesStack || findExpr(done, [&](Expr e) { return e == stack_; })) out.push_back(s);
    }
  }

  const Var* stack_ = nullptr;
  int64_t slots_ = 0;
};

}  // namespace

void raisePackedCalls(Builder& build) {
  const auto isLowered = [](Stmt s) { return asOpaque(s, "call_packed_lowered") != nullptr; };
  if (findStmt(build.function().body, isLowered)) PackedCalls(build).run();
}

}  // namespace tirflat::raising
