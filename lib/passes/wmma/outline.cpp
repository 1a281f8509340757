#include "passes/wmma/outline.h"

#include <algorithm>
#include <unordered_set>

#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::wmma {
namespace {

bool isDefinition(Stmt s) { return s->as<Let>() || s->as<Allocate>() || s->as<Declare>(); }

bool hasEffect(Stmt s) {
  bool found = false;
  forEachExpr(s, [&](Expr e) { found |= e->effect == Effect::ChangesState; });
  return found;
}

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
    while (firstElse < outline_[id].end && !outline_.isInElse(firstElse)) firstElse = outline_[firstElse].end;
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
  const auto from = [&](NodeId id) {
    return std::partition_point(found->accesses.begin(), found->accesses.end(),
                                [&](const Access* a) { return a->statement < id; });
  };
  return {from(begin), from(end)};
}

NodeId Outline::findBarrier(NodeId begin, NodeId end) const {
  const auto found = between(barriers_, begin, end);
  return found.empty() ? kNoNode : found[0];
}

Body Outline::edited(Builder& build, std::span<const Edit> edits) const {
  return Editor(build, *this, edits).edit(body_, 0, false);
}

}  // namespace tirflat::wmma
