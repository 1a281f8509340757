// Stores a value that the host would read from the device's memory, so that no planner takes it for a launch's
// argument.
//
//   length: T.int32 = L[0]              length = T.alloc_buffer((1,), "int32")
//   for k in range(length):      =>     length[0] = L[0]
//                                       for k in range(length[0]):

#include "passes/schedule/device_values.h"

#include <algorithm>

#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

bool isLoadedLet(Stmt s) { return s->as<Let>() && s->cast<Let>().value->effect == Effect::ReadsMemory; }

class KeepOnDevice final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    s = values_.apply(s);
    if (values_.canKeep(s)) s = values_.keep(s->cast<Let>(), out);
    out.push_back(runsOnHost(s) ? descend(s) : s);
  }

  DeviceValues values_{build};
};

}  // namespace

DeviceValues::DeviceValues(Builder& build) : build_(build), loads_(build) {
  walkStmts(build.function().body, [&](Stmt s) {
    if (!definedBuffer(s) && !(s->as<For>() && s->cast<For>().isThread())) return;
    forEachExpr(s, [&](Expr size) {
      walk(size, [&](Expr e) {
        if (const auto* var = e->as<Var>()) isSize_[var] = true;
      });
    });
  });
}

bool DeviceValues::canKeep(Stmt s) const {
  return isLoadedLet(s) && !s->cast<Let>().var->type.isHandle() && !isSize_.get(s->cast<Let>().var);
}

bool DeviceValues::placesBuffer(Stmt s) const { return isLoadedLet(s) && !canKeep(s); }

Stmt DeviceValues::keep(const Let& let, StmtList& out) {
  const Buffer* cell = build_.buffer(let.var->name, let.var->type, {build_.index(1)});
  out.push_back(build_.allocate(cell));
  loads_.replace(let.var, build_.load(cell, {build_.index(0)}));
  hasLoads_ = true;
  return build_.store(cell, {build_.index(0)}, let.value);
}

bool hostReadsMemory(const Function& function) { return findStmt(function.body, &isLoadedLet, &runsOnHost); }

bool mayEndOnOneThread(const Function& function) {
  return hostReadsMemory(function) || std::ranges::any_of(function.body, mayReturnOnDevice);
}

void keepOnDevice(PassContext& context) { KeepOnDevice(context.build).run(); }

}  // namespace tirflat::schedule
