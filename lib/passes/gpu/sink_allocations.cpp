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
struct Stray {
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

class Strays {
 public:
  explicit Strays(const Function& function) { survey(function.body, 0); }

  /// The kernel that `s` belongs in, if it is the definition of a stray that can move.
  const For* homeOf(Stmt s) const {
    const Var* data = memoryDefinedBy(s);
    return data && !strays_.get(data).stays ? strays_.get(data).kernel : nullptr;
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
        strays_[data] = {.exists = true, .hostLoops = hostLoops};
        found_ = true;
      }
      const bool repeats = s->as<While>() || (s->as<For>() && s->cast<For>().literalExtent() != 1);
      forEachBody(s, [&](Body inner) { survey(inner, hostLoops + (repeats ? 1 : 0)); });
    }
  }

  void noteUses(Stmt s, const For* kernel, int hostLoops) {
    const auto note = [&](const Var* data) {
      if (!strays_.get(data).exists) return;
      Stray& stray = strays_[data];
      stray.stays |= !kernel || hostLoops != stray.hostLoops || (stray.kernel && stray.kernel != kernel);
      stray.kernel = kernel;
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

  VarMap<Stray> strays_;
  bool found_ = false;
};

class AllocationSinking final : public Rewriter {
 public:
  AllocationSinking(Builder& build, const Strays& strays) : Rewriter(build), strays_(strays) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const For* home = strays_.homeOf(s)) return definitions_[home->var].push_back(s);
    out.push_back(asKernel(s) ? withDefinitions(*asKernel(s)) : descend(s));
  }

  Stmt withDefinitions(For kernel) {
    StmtList body(definitions_.get(kernel.var));
    body.append(kernel.body);
    kernel.body = build.list(body);
    return build.stmt(kernel);
  }

  const Strays& strays_;
  VarMap<std::vector<Stmt>> definitions_;
};

}  // namespace

bool canSinkAllocations(const Function& function) { return Strays(function).canMove(function.body); }

void sinkAllocations(Builder& build) {
  const Strays strays(build.function());
  if (strays.canMove(build.function().body)) AllocationSinking(build, strays).run();
}

}  // namespace tirflat
