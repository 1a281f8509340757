#include "passes/wmma/outline.h"

#include <algorithm>
#include <unordered_set>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

bool isDefinition(Stmt s) { return s->as<Let>() || s->as<Allocate>() || s->as<Declare>(); }

class Editor {
 public:
  Editor(Builder& build, const Outline& outline, std::span<const Edit> edits)
      : build_(build), outline_(outline), edits_(edits) {}

  /// `first` is the number of the body's first statement.
  Body edit(Body body, NodeId first, bool keepCount) {
    StmtList out;
    for (NodeId id = first; const Stmt s : body) {
      StmtList parts(edits_[id].before);
      if (const Stmt kept = edits_[id].removed ? nullptr : edit(id)) parts.push_back(kept);
      parts.append(edits_[id].after);
      if (keepCount && !isDefinition(s) && parts.size() != 1) {
        out.push_back(asOneStatement(parts));
      } else {
        out.append(parts);
      }
      id = outline_[id].end;
    }
    return std::equal(out.begin(), out.end(), body.begin(), body.end()) ? body : withoutUnusedDefinitions(out);
  }

 private:
  /// Null if nothing is left inside it.
  Stmt edit(NodeId id) {
    const Stmt s = outline_[id].stmt;
    if (const auto* loop = s->as<For>()) return withBody(*loop, id);
    if (const auto* loop = s->as<While>()) return withBody(*loop, id);
    if (const auto* attr = s->as<Attr>()) return withBody(*attr, id);
    const auto* branch = s->as<If>();
    if (!branch) return s;
    NodeId firstElse = id + 1;
    while (firstElse < outline_[id].end && !outline_[firstElse].inElse) firstElse = outline_[firstElse].end;
    If copy = *branch;
    copy.thenBody = edit(branch->thenBody, id + 1, false);
    copy.elseBody = edit(branch->elseBody, firstElse, false);
    if (copy.thenBody.data() == branch->thenBody.data() && copy.elseBody.data() == branch->elseBody.data()) return s;
    return copy.thenBody.empty() && copy.elseBody.empty() && !hasEffect(s) ? nullptr : build_.stmt(copy);
  }

  template <class Holder>
  Stmt withBody(const Holder& original, NodeId id) {
    Holder copy = original;
    copy.body = edit(original.body, id + 1, countsItsStatements(&original));
    if (copy.body.data() == original.body.data()) return &original;
    return copy.body.empty() && !hasEffect(&original) ? nullptr : build_.stmt(copy);
  }

  static bool hasEffect(Stmt s) {
    bool found = false;
    forEachExpr(s, [&](Expr e) { found |= e->effect == Effect::ChangesState; });
    return found;
  }

  Stmt asOneStatement(Body parts) {
    if (parts.empty()) return build_.evaluate(build_.integer(0));
    return build_.loop(build_.var("once"), build_.integer(1), parts);
  }

  Body withoutUnusedDefinitions(Body body) {
    std::unordered_set<const void*> used;
    std::vector<Stmt> kept;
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
    return build_.list(kept);
  }

  Builder& build_;
  const Outline& outline_;
  std::span<const Edit> edits_;
};

}  // namespace

bool countsItsStatements(Stmt s) {
  const auto* loop = s->as<For>();
  return loop && findAnnotation(loop->annotations, keys::kPipelineStage);
}

std::span<const NodeId> between(std::span<const NodeId> nodes, NodeId begin, NodeId end) {
  return {std::lower_bound(nodes.begin(), nodes.end(), begin), std::lower_bound(nodes.begin(), nodes.end(), end)};
}

Outline::Outline(Body body) : body_(body) { add(body, kNoNode, false); }

void Outline::add(Body body, NodeId parent, bool inElse) {
  const NodeId first = size();
  NodeId context = parent;
  for (const Stmt s : body) {
    const NodeId id = size();
    nodes_.push_back({.stmt = s, .parent = parent, .firstSibling = first, .context = context, .inElse = inElse});
    addAccesses(id);
    if (const auto* branch = s->as<If>()) {
      add(branch->thenBody, id, false);
      add(branch->elseBody, id, true);
    } else {
      forEachBody(s, [&](Body inner) { add(inner, id, false); });
    }
    nodes_[id].end = size();
    if (s->as<Let>() || s->as<Assert>()) context = id;
    if (const auto* let = s->as<Let>()) lets_[let->var] = id;
    if (const auto* allocate = s->as<Allocate>()) uses_[allocate->buffer->data].allocation = id;
    if (const auto* declare = s->as<Declare>()) uses_[declare->buffer->data].views.push_back(id);
  }
}

void Outline::addAccess(NodeId id, const Var* data, bool writes, bool escapes) {
  Uses& uses = uses_[data];
  if (uses.users.empty()) pointers_.push_back(data);
  if (uses.users.empty() && uses.allocation == kNoNode) foreign_.push_back(data);
  const auto note = [&](std::vector<NodeId>& nodes) {
    if (nodes.empty() || nodes.back() != id) nodes.push_back(id);
  };
  note(uses.users);
  if (writes) note(uses.writers);
  if (escapes) note(uses.escapes);
  if (!writes) note(uses.readers);
}

void Outline::addAccesses(NodeId id) {
  const Stmt s = nodes_[id].stmt;
  const Call* call = asCall(s);
  forEachExpr(s, [&](Expr e) {
    addAccesses(id, e, !call || call->op != Intrinsic::LoadMatrixSync);
    if (e->effect == Effect::ChangesState && !(call && isWmma(call->op))) barriers_.push_back(id);
  });
  if (const auto* store = s->as<Store>()) addAccess(id, store->buffer->data, true, false);
}

void Outline::addAccesses(NodeId id, Expr e, bool pointersWrite) {
  if (const auto* load = e->as<Load>()) addAccess(id, load->buffer->data, false, false);
  if (const auto* var = e->as<Var>(); var && var->type.isHandle()) addAccess(id, var, pointersWrite, true);
  if (const Call* address = asCall(e, Intrinsic::AddressOf)) {
    if (const auto* place = address->args[0]->as<Load>()) {
      addAccess(id, place->buffer->data, pointersWrite, true);
    }
  }
  forEachOperand(e, [&](Expr operand) { addAccesses(id, operand, pointersWrite); });
}

NodeId Outline::ancestorBeside(NodeId inner, NodeId sibling) const {
  while (inner != kNoNode && !areSiblings(inner, sibling)) inner = nodes_[inner].parent;
  return inner;
}

const Outline::Uses& Outline::usesOf(const Var* data) const {
  static const Uses none;
  return uses_.contains(data) ? uses_.at(data) : none;
}

NodeId Outline::findBarrier(NodeId begin, NodeId end) const {
  const auto found = std::lower_bound(barriers_.begin(), barriers_.end(), begin);
  return found != barriers_.end() && *found < end ? *found : kNoNode;
}

void Outline::learn(Analyzer& facts, NodeId id) const {
  std::vector<NodeId> chain;
  for (; nodes_[id].context != kNoNode; id = nodes_[id].context) chain.push_back(id);
  std::vector<std::pair<Expr, bool>> guards;
  for (size_t i = chain.size(); i-- > 0;) {
    const Node& node = nodes_[chain[i]];
    const Stmt s = nodes_[node.context].stmt;
    if (const auto* loop = s->as<For>()) facts.bindLoop(*loop);
    if (const auto* branch = s->as<If>()) {
      guards.emplace_back(branch->condition, !node.inElse);
      facts.assume(branch->condition, !node.inElse);
    }
    if (const auto* let = s->as<Let>()) facts.bindValue(let->var, let->value);
    if (const auto* check = s->as<Assert>()) facts.assume(check->condition);
  }
  // A guard's own sum may read differently now that all the ranges are narrower, and will be asked about in that form.
  for (const auto& [condition, holds] : guards) facts.assume(condition, holds);
}

Body Outline::edited(Builder& build, std::span<const Edit> edits) const {
  return Editor(build, *this, edits).edit(body_, 0, false);
}

}  // namespace tirflat::wmma
