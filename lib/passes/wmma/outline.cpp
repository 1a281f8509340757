#include "passes/wmma/outline.h"

#include <algorithm>
#include <unordered_set>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

bool hasEffect(Stmt s) { return ownEffect(s) == Effect::ChangesState; }

/// Meets the statements in the order of their numbers.
class Editor final : public Rewriter {
 public:
  Editor(Builder& build, const Outline& outline, std::span<const Edit> edits)
      : Rewriter(build), outline_(outline), edits_(edits) {}

 private:
  Expr rewriteExpr(Expr e) override { return e; }

  void rewriteBody(Body body, StmtList& out) override {
    Rewriter::rewriteBody(body, out);
    if (!std::equal(out.begin(), out.end(), body.begin(), body.end())) out = withoutUnusedDefinitions(out);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    const NodeId id = next_++;
    StmtList parts(edits_[id].before);
    if (!edits_[id].removed) {
      const Stmt edited = descend(s);
      bool isEmptied = edited != s && !hasEffect(s);
      forEachBody(edited, [&](Body body) { isEmptied &= body.empty(); });
      if (!isEmptied) parts.push_back(edited);
    }
    parts.append(edits_[id].after);
    next_ = outline_[id].end;
    const bool isCounted = outline_[id].parent != kNoNode && countsItsStatements(outline_[outline_[id].parent].stmt);
    isCounted && !isDefinition(s) && parts.size() != 1 ? out.push_back(asOneStatement(parts)) : out.append(parts);
  }

  Stmt asOneStatement(Body parts) {
    if (parts.empty()) return build.evaluate(build.integer(0));
    return build.loop(build.var("once"), build.integer(1), parts);
  }

  static StmtList withoutUnusedDefinitions(Body body) {
    std::unordered_set<const void*> used;
    StmtList kept;
    for (size_t i = body.size(); i-- > 0;) {
      const Stmt s = body[i];
      if (const auto* let = s->as<Let>(); let && !used.contains(let->var) && !hasEffect(s)) continue;
      if (const auto* declare = s->as<Declare>(); declare && !used.contains(declare->buffer)) continue;
      kept.push_back(s);
      walkStmts(only(s), [&](Stmt inner) {
        if (const auto* store = inner->as<Store>()) used.insert(store->buffer);
        if (const auto* declare = inner->as<Declare>()) used.insert(declare->buffer->data);
      });
      walkExprs(only(s), [&](Expr e) {
        if (const auto* var = e->as<Var>()) used.insert(var);
        if (const auto* load = e->as<Load>()) used.insert(load->buffer);
      });
    }
    std::reverse(kept.begin(), kept.end());
    return kept;
  }

  const Outline& outline_;
  std::span<const Edit> edits_;
  NodeId next_ = 0;
};

}  // namespace

bool countsItsStatements(Stmt s) {
  const auto* loop = s->as<For>();
  return loop && findAnnotation(loop->annotations, keys::kPipelineStage);
}

Outline::Outline(Builder& build, Aliases& aliases, Body body)
    : Accesses(build, aliases, body), body_(body), inElse_(size()) {
  for (NodeId id = 0; id < size(); ++id) {
    const Stmt s = statements[id].stmt;
    const bool isWmmaCall = asCall(s) && isWmma(asCall(s)->op);
    if (hasEffect(s) && !isWmmaCall) barriers_.push_back(id);
    if (const auto* allocate = s->as<Allocate>()) memories_[allocate->buffer->data].allocation = id;
    if (const auto* declare = s->as<Declare>()) memories_[declare->buffer->data].views.push_back(id);
    if (const auto* loop = s->as<For>()) variables_[loop->var] = id;
    if (const auto* let = s->as<Let>()) {
      variables_[let->var] = id;
      for (const Address& address : aliases.addressesOf(let->var)) memories_[address.root].pointer = id;
    }
    if (const auto* branch = s->as<If>()) {
      size_t count = 0;
      for (NodeId child = id + 1; child < statements[id].end; child = statements[child].end) {
        inElse_[child] = count++ >= branch->thenBody.size();
      }
    }
  }
}

NodeId Outline::ancestorBeside(NodeId inner, NodeId sibling) const {
  while (inner != kNoNode && !areSiblings(inner, sibling)) inner = statements[inner].parent;
  return inner;
}

const Let* Outline::findLet(Expr e) const {
  const NodeId id = findDefinition(e->as<Var>());
  return id == kNoNode ? nullptr : statements[id].stmt->as<Let>();
}

const Outline::Definitions& Outline::definitionsOf(const Var* root) const {
  static const Definitions none;
  return memories_.contains(root) ? memories_.at(root) : none;
}

std::span<const Access* const> Outline::accessesTo(const Var* root, NodeId begin, NodeId end) const {
  const RootAccesses* found = find(root);
  if (!found) return {};
  const auto from = [&](NodeId id) { return std::ranges::lower_bound(found->accesses, id, {}, &Access::statement); };
  return {from(begin), from(end)};
}

bool Outline::hasBarrier(NodeId begin, NodeId end) const {
  return std::ranges::lower_bound(barriers_, begin) < std::ranges::lower_bound(barriers_, end);
}

std::span<const NodeId> Outline::within(NodeId outer, std::span<const NodeId> nodes) const {
  return {std::ranges::lower_bound(nodes, outer), std::ranges::lower_bound(nodes, statements[outer].end)};
}

Body Outline::edited(Builder& build, std::span<const Edit> edits) const {
  return Editor(build, *this, edits).apply(body_);
}

}  // namespace tirflat::wmma
