// Moves a kernel's memory into it:
//
//   S = T.decl_buffer((32,), scope="shared")        tx = T.launch_thread("threadIdx.x", 32)
//   tx = T.launch_thread("threadIdx.x", 32)    =>   S = T.decl_buffer((32,), scope="shared")
//   S[tx] = A[tx]                                   S[tx] = A[tx]

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/launches.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// An allocation in host code, of memory that only a kernel can have.
struct HostAllocation {
  bool exists = false;
  /// The host uses it, or its values pass from one launch to another.
  bool stays = false;
  int hostLoops = 0;
  const For* kernel = nullptr;
};

class HostAllocations {
 public:
  explicit HostAllocations(const Function& function) { survey(function.body, 0); }

  /// The kernel that `s` belongs in, if it is the definition of an allocation that can move.
  const For* homeOf(Stmt s) const {
    const Var* data = definedBuffer(s) ? definedBuffer(s)->data : nullptr;
    return data && !allocations_.get(data).stays ? allocations_.get(data).kernel : nullptr;
  }
  bool canMove(Body body) const {
    return found_ && findStmt(body, [&](Stmt s) { return homeOf(s) != nullptr; });
  }

 private:
  void survey(Body body, int hostLoops) {
    for (const Stmt& s : body) {
      if (const For* kernel = asKernel(s)) {
        if (found_) walkStmts(only(s), [&](Stmt inner) { noteUses(inner, kernel, hostLoops); });
        continue;
      }
      if (found_ && !s->as<Declare>()) noteUses(s, nullptr, hostLoops);
      const Var* data = s->as<Allocate>() ? definedBuffer(s)->data : nullptr;
      if (data && data->scope.kind != MemoryKind::Global) {
        allocations_[data] = {.exists = true, .hostLoops = hostLoops};
        found_ = true;
      }
      const bool repeats = s->as<While>() || (s->as<For>() && s->cast<For>().literalExtent() != 1);
      forEachBody(s, [&](Body inner) { survey(inner, hostLoops + (repeats ? 1 : 0)); });
    }
  }

  void noteUses(Stmt s, const For* kernel, int hostLoops) {
    const auto note = [&](const Var* data) {
      if (!allocations_.get(data).exists) return;
      HostAllocation& allocation = allocations_[data];
      allocation.stays |=
          !kernel || hostLoops != allocation.hostLoops || (allocation.kernel && allocation.kernel != kernel);
      allocation.kernel = kernel;
    };
    if (const auto* store = s->as<Store>()) note(store->buffer->data);
    if (const auto* declare = s->as<Declare>()) note(declare->buffer->data);
    forEachExpr(s, [&](Expr root) {
      walk(root, [&](Expr e) {
        if (const auto* var = e->as<Var>()) note(var);
        if (const auto* load = e->as<Load>()) note(load->buffer->data);
      });
    });
  }

  VarMap<HostAllocation> allocations_;
  bool found_ = false;
};

}  // namespace

bool canSinkAllocations(const Function& function) { return HostAllocations(function).canMove(function.body); }

void sinkAllocations(Builder& build) {
  const HostAllocations allocations(build.function());
  Body& body = build.function().body;
  if (!allocations.canMove(body)) return;
  VarMap<std::vector<Stmt>> definitions;
  const auto move = [&](Stmt s, StmtList& out) {
    if (const For* home = allocations.homeOf(s)) return definitions[home->var].push_back(s);
    out.push_back(asKernel(s) ? prepended(build, definitions.get(asKernel(s)->var), *asKernel(s)) : s);
  };
  body = mapStmts(build, body, move, [](Stmt s) { return !asKernel(s); });
}

}  // namespace tirflat
