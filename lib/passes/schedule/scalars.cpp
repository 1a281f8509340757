#include "passes/schedule/scalars.h"

#include <algorithm>
#include <unordered_map>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::schedule {
namespace {

class Forwarder final : public Rewriter {
 public:
  using Rewriter::Rewriter;

  void add(const Var* memory) { values_[memory] = nullptr; }
  bool idle() const { return values_.empty(); }

 private:
  Expr rewriteExpr(Expr e) override {
    const auto* load = e->as<Load>();
    const auto found = load ? values_.find(load->buffer->data) : values_.end();
    return found == values_.end() ? descend(e) : found->second;
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const Buffer* buffer = s->as<Store>() ? s->cast<Store>().buffer : definedBuffer(s);
    if (!buffer || !values_.contains(buffer->data)) return out.push_back(descend(s));
    if (const auto* store = s->as<Store>()) {
      const Expr stored = apply(store->value);
      values_[buffer->data] = build.define(buffer->name, isLiteral(stored, 0) ? stored : asData(build, stored), out);
    }
  }

  std::unordered_map<const Var*, Expr> values_;
};

bool isForwardable(const RootAccesses& memory, const Accesses& all) {
  const auto isPlain = [&](const Access* access) {
    return access->element() && isLiteral(access->element(), 0) &&
           (!access->writes() || all.outermost(*access)->as<Store>());
  };
  return !memory.accesses.empty() && memory.accesses.front()->writes() &&
         std::all_of(memory.accesses.begin(), memory.accesses.end(), isPlain);
}

}  // namespace

bool isScalar(const Buffer& buffer) { return buffer.isFlat() && isLiteral(buffer.shape[0], 1); }

Expr asData(Builder& build, Expr value) {
  const bool isPosition = value->type.isIndex() && value->effect == Effect::Pure;
  return isPosition ? build.call(Intrinsic::Reinterpret, {value}, value->type) : value;
}

Body withLocalScalars(Builder& build, Body body) {
  Rewriter local(build);
  bool changes = false;
  for (const Stmt s : body) {
    const Var* data = s->as<Allocate>() && isScalar(*definedBuffer(s)) ? definedBuffer(s)->data : nullptr;
    if (!data || data->scope != Scope() || !s->cast<Allocate>().contents.empty()) continue;
    local.replace(data, build.pointer(data->name, data->pointee, Scope::named("local")));
    changes = true;
  }
  return changes ? local.apply(body) : body;
}

const Buffer* allocatedBuffer(Stmt s) {
  if (const auto* realize = s->as<Realize>()) return realize->allocates ? realize->region.buffer : nullptr;
  return s->as<Allocate>() ? s->cast<Allocate>().buffer : nullptr;
}

Body withoutAllocations(Builder& build, Body body, Vars roots) {
  if (roots.empty()) return body;
  VarMap<bool> isFreed;
  for (const Var* root : roots) isFreed[root] = true;
  return mapStmts(build, body, [&](Stmt s, StmtList& out) {
    const Buffer* buffer = s->as<Realize>() ? s->cast<Realize>().region.buffer : definedBuffer(s);
    if (!buffer || !isFreed.get(buffer->data)) out.push_back(s);
  });
}

VarMap<bool> findPointedTo(Body body) {
  VarMap<bool> found;
  walkExprs(body, [&](Expr e) {
    const Call* address = asCall(e, Intrinsic::AddressOf);
    if (address && address->args[0]->as<Load>()) found[address->args[0]->cast<Load>().buffer->data] = true;
    if (e->as<Var>() && e->type.isHandle()) found[e->as<Var>()] = true;
  });
  return found;
}

Body forwardScalars(Builder& build, Aliases& aliases, Body body) {
  std::unordered_map<const Var*, bool> candidates;
  for (const Stmt s : body) {
    const auto* allocate = s->as<Allocate>();
    if (!allocate || !isScalar(*allocate->buffer) || !allocate->contents.empty()) continue;
    if (allocate->buffer->scope().kind != MemoryKind::Shared) candidates[allocate->buffer->data] = true;
  }
  if (candidates.empty()) return body;
  const Accesses accesses(build, aliases, body);
  if (accesses.unknownEffect) return body;
  Forwarder forwarder(build);
  const VarMap<bool> isPointedTo = findPointedTo(body);
  for (const RootAccesses& memory : accesses.roots) {
    if (candidates.contains(memory.root) && !isPointedTo.get(memory.root) && isForwardable(memory, accesses))
      forwarder.add(memory.root);
  }
  return forwarder.idle() ? body : forwarder.apply(body);
}

}  // namespace tirflat::schedule
