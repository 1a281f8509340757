// Undoes what LowerTVMBuiltin does to an allocation.
//
//   p = T.TVMBackendAllocWorkspace(1, 0, 4 * n, 2, 32)           with T.attr(0, "tirflat.workspace", 1):
//   ...                                                    =>        p = T.allocate([n], "float32")
//   if T.TVMBackendFreeWorkspace(1, 0, p) != 0:                      ...
//       T.tvm_throw_last_error()
//
// The scope ends where the memory was freed, so the verifier finds a later use.

#include <algorithm>

#include "raise/steps.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::raising {
namespace {

/// The condition of `if condition: T.tvm_throw_last_error()`. Null for any other statement.
Expr errorCondition(Stmt s) {
  const auto* check = s->as<If>();
  const bool throws = check && check->elseBody.empty() && check->thenBody.size() == 1 &&
                      asOpaque(check->thenBody[0], "tvm_throw_last_error");
  return throws ? check->condition : nullptr;
}

bool frees(Stmt s, const Var* pointer) {
  const Binary* fails = errorCondition(s) ? asBinary(errorCondition(s), BinaryOp::NotEqual) : nullptr;
  const Call* call = fails && isLiteral(fails->right, 0) ? asOpaque(fails->left, "TVMBackendFreeWorkspace") : nullptr;
  return call && call->args.size() == 3 && call->args[2] == pointer;
}

bool checksForNull(Stmt s, const Var* pointer) {
  const Call* test = errorCondition(s) ? asCall(errorCondition(s), Intrinsic::IsNullPointer) : nullptr;
  return test && test->args[0] == pointer;
}

const Call* asAllocation(Stmt s) {
  const auto* let = s->as<Let>();
  const Call* call = let && !let->var->pointee.isVoid() ? asOpaque(let->value, "TVMBackendAllocWorkspace") : nullptr;
  return call && call->args.size() == 5 && call->args[2]->type.isInteger() ? call : nullptr;
}

class Workspaces final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewriteBody(Body body, StmtList& out) override {
    for (auto next = body.begin(); next != body.end(); ++next) {
      const Call* call = asAllocation(*next);
      const Var* pointer = call ? (*next)->cast<Let>().var : nullptr;
      const auto end = call ? std::find_if(next, body.end(), [&](Stmt s) { return frees(s, pointer); }) : body.end();
      if (end == body.end()) {
        apply(*next, out);
        continue;
      }
      StmtList rest;
      while (++next != end) {
        if (!checksForNull(*next, pointer)) rest.push_back(*next);
      }
      build.loc = call->loc;
      const Expr bits = build.mul(build.convert(call->args[2], kInt64), 8);
      const Exprs shape = build.list({build.floorDiv(bits, std::abs(pointer->pointee.totalBits()))});
      StmtList scope{build.allocate(
          build.buffer({.name = pointer->name, .dtype = pointer->pointee, .data = pointer, .shape = shape}))};
      rewriteBody(rest, scope);
      out.push_back(build.attr("tirflat.workspace", scope));
    }
  }
};

}  // namespace

void allocateWorkspaces(Builder& build) {
  if (findStmt(build.function().body, [](Stmt s) { return asAllocation(s) != nullptr; })) Workspaces(build).run();
}

}  // namespace tirflat::raising
