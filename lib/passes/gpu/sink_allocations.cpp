// Moves a kernel's memory into it:
//
//   S = T.decl_buffer((32,), scope="shared")        tx = T.launch_thread("threadIdx.x", 32)
//   tx = T.launch_thread("threadIdx.x", 32)    =>   S = T.decl_buffer((32,), scope="shared")
//   S[tx] = A[tx]                                   S[tx] = A[tx]

#include "passes/gpu/lower_gpu.h"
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

const Var* memoryDefinedBy(Stmt s) {
  if (const auto* allocate = s->as<Allocate>()) return allocate->buffer->data;
  return s->as<Declare>() ? s->cast<Declare>().buffer->data : nullptr;
}

class HostAllocations {
 public:
  explicit HostAllocations(const Function& function) { survey(function.body, 0); }

  /// The kernel that `s` belongs in, if it is the definition of an allocation that can move.
  const For* homeOf(Stmt s) const {
    const Var* data = memoryDefinedBy(s);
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
      const Var* data = s->as<Allocate>() ? memoryDefinedBy(s) : nullptr;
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

class AllocationSinking final : public Rewriter {
 public:
  AllocationSinking(Builder& build, const HostAllocations& allocations) : Rewriter(build), allocations_(allocations) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const For* home = allocations_.homeOf(s)) return definitions_[home->var].push_back(s);
    out.push_back(asKernel(s) ? withDefinitions(*asKernel(s)) : descend(s));
  }

  Stmt withDefinitions(For kernel) {
    StmtList body(definitions_.get(kernel.var));
    body.append(kernel.body);
    kernel.body = build.list(body);
    return build.stmt(kernel);
  }

  const HostAllocations& allocations_;
  VarMap<std::vector<Stmt>> definitions_;
};

}  // namespace

bool canSinkAllocations(const Function& function) { return HostAllocations(function).canMove(function.body); }

void sinkAllocations(Builder& build) {
  const HostAllocations allocations(build.function());
  if (allocations.canMove(build.function().body)) AllocationSinking(build, allocations).run();
}

}  // namespace tirflat
