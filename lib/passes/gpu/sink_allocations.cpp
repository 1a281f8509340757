// Moves a kernel's memory into it:
//
//   S = T.decl_buffer((32,), scope="shared")        tx = T.launch_thread("threadIdx.x", 32)
//   tx = T.launch_thread("threadIdx.x", 32)    =>   S = T.decl_buffer((32,), scope="shared")
//   S[tx] = A[tx]                                   S[tx] = A[tx]
//
// Virtual threads that are open at every use have a copy each, so it moves into those too.

#include <algorithm>

#include "passes/gpu/lower_gpu.h"
#include "passes/utils/launches.h"
#include "tirflat/analysis/kernel.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// An allocation in host code, of memory that only a kernel can have.
struct HostAllocation {
  bool exists = false;
  /// The kernel that holds all its uses, then the virtual threads and loops that do. Empty if the host uses it.
  std::optional<StmtList> around;
};

bool isVirtual(Stmt s) { return s->as<For>() && s->cast<For>().thread.kind == ThreadKind::Virtual; }

class HostAllocations {
 public:
  explicit HostAllocations(const Function& function) { survey(function.body); }

  /// Whether `s` defines an allocation that belongs in one kernel, or a view of one.
  bool canMove(Stmt s) const {
    const Buffer* buffer = definedBuffer(s);
    return buffer && allocations_.get(buffer->data).around && !allocations_.get(buffer->data).around->empty();
  }
  /// The same for one that nothing uses, and that the host cannot have.
  bool isUnused(Stmt s) const {
    const Var* data = definedBuffer(s) ? definedBuffer(s)->data : nullptr;
    return data && allocations_.get(data).exists && !allocations_.get(data).around &&
           data->scope.kind != MemoryKind::Local;
  }
  bool canMove(Body body) const {
    return found_ && findStmt(body, [&](Stmt s) { return canMove(s) || isUnused(s); });
  }

  /// The launch whose body such a buffer opens.
  const For& homeOf(const Buffer& buffer) const {
    const StmtList& around = *allocations_.get(buffer.data).around;
    const auto loop = buffer.scope().kind == MemoryKind::Shared
                          ? around.begin() + 1
                          : std::find_if_not(around.begin() + 1, around.end(), isVirtual);
    if (buffer.scope().kind != MemoryKind::Shared && std::any_of(loop, around.end(), isVirtual)) {
      fail(buffer.loc, "'", buffer.name, "' is allocated outside the kernel, for virtual threads that a loop launches ",
           "again and again; allocate it inside those threads if each has its own, or else around the loop");
    }
    return loop[-1]->cast<For>();
  }

 private:
  void survey(Body body) {
    for (const Stmt s : body) {
      const auto* loop = s->as<For>();
      const bool repeats = s->as<While>() || (loop && !isLaunch(*loop) && loop->literalExtent() != 1);
      const size_t outer = open_.size();
      if (outer == 0 && asKernel(s) && !found_) continue;
      if (outer == 0 && asKernel(s)) open_.push_back(s);
      if (found_ && !(open_.empty() && s->as<Declare>())) noteUses(s);
      const Var* data = open_.empty() && s->as<Allocate>() ? definedBuffer(s)->data : nullptr;
      if (data && data->scope.kind != MemoryKind::Global) allocations_[data].exists = found_ = true;
      if (outer > 0 && repeats) open_.push_back(s);
      forEachBody(s, [&](Body inner) { survey(inner); });
      open_.truncate(outer);
    }
  }

  void noteUses(Stmt s) {
    const auto note = [&](const Var* data) {
      if (!allocations_.get(data).exists) return;
      std::optional<StmtList>& around = allocations_[data].around;
      if (!around) around = open_;
      around->truncate(std::ranges::mismatch(*around, open_).in1 - around->begin());
    };
    if (const auto* store = s->as<Store>()) note(store->buffer->data);
    if (const auto* declare = s->as<Declare>()) note(declare->buffer->data);
    if (const auto* bind = s->as<Bind>()) note(bind->source.buffer->data);
    if (const auto* prefetch = s->as<Prefetch>()) note(prefetch->region.buffer->data);
    if (const auto* realize = s->as<Realize>()) note(realize->region.buffer->data);
    if (const auto* block = s->as<Block>()) {
      for (const std::span<const Region> regions : {block->reads, block->writes}) {
        for (const Region& region : regions) note(region.buffer->data);
      }
    }
    forEachExpr(s, [&](Expr root) {
      walk(root, [&](Expr e) {
        if (const auto* var = e->as<Var>()) note(var);
        if (const auto* load = e->as<Load>()) note(load->buffer->data);
      });
    });
  }

  StmtList open_;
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
  const auto receive = [&](Stmt s, StmtList& out) {
    const auto* loop = s->as<For>();
    out.push_back(loop && !definitions.get(loop->var).empty() ? prepended(build, definitions.get(loop->var), *loop)
                                                              : s);
  };
  const auto move = [&](Stmt s, StmtList& out) {
    if (allocations.isUnused(s)) return;
    if (allocations.canMove(s)) return definitions[allocations.homeOf(*definedBuffer(s)).var].push_back(s);
    asKernel(s) ? out.append(mapStmts(build, build.list({s}), receive)) : out.push_back(s);
  };
  body = mapStmts(build, body, move, [](Stmt s) { return !asKernel(s); });
}

}  // namespace tirflat
