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
      Expr stored = apply(store->value);
      // It is still data, whose arithmetic wraps, although it no longer comes from memory.
      if (stored->type.isIndex() && stored->effect == Effect::Pure && !isLiteral(stored, 0)) {
        stored = build.call(Intrinsic::Reinterpret, {stored}, stored->type);
      }
      values_[buffer->data] = build.define(buffer->name, stored, out);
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
