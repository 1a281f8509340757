#pragma once

#include <unordered_map>
#include <vector>

#include "tirflat/analysis/accesses.h"

namespace tirflat::wmma {

/// The number of a statement in an `Outline`.
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

/// A pipelined loop's annotations have one entry for each statement of its body, so that number must not change.
bool countsItsStatements(Stmt s);

/// What becomes of one statement.
struct Edit {
  std::vector<Stmt> before, after;
  bool removed = false;
};

/// The numbered statements of `Accesses`, as a tree that can be edited.
class Outline : public Accesses {
 public:
  /// The statements that give a memory its names.
  struct Definitions {
    NodeId allocation = kNoNode;
    std::vector<NodeId> views;
    /// A let that keeps a pointer into it.
    NodeId pointer = kNoNode;
  };

  Outline(Builder& build, Aliases& aliases, Body body);

  NodeId size() const { return static_cast<NodeId>(statements.size()); }
  const Statement& operator[](NodeId id) const { return statements[id]; }
  SourceLoc loc(NodeId id) const { return statements[id].stmt->loc; }
  bool contains(NodeId outer, NodeId inner) const { return outer <= inner && inner < statements[outer].end; }
  bool isInElse(NodeId id) const { return inElse_[id]; }
  bool areSiblings(NodeId a, NodeId b) const {
    return statements[a].parent == statements[b].parent && inElse_[a] == inElse_[b];
  }
  /// The statement that holds `inner` in the same body as `sibling`, or `kNoNode`.
  NodeId ancestorBeside(NodeId inner, NodeId sibling) const;
  /// The let or the loop that defines `var`, or `kNoNode`.
  NodeId findDefinition(const Var* var) const { return variables_.contains(var) ? variables_.at(var) : kNoNode; }
  /// Null unless `e` is the variable of a let.
  const Let* findLet(Expr e) const;
  const Definitions& definitionsOf(const Var* root) const;

  /// Of the statements from `begin` up to `end`.
  std::span<const Access* const> accessesTo(const Var* root, NodeId begin = 0, NodeId end = INT32_MAX) const;
  /// Whether one of them may make threads wait for each other.
  bool hasBarrier(NodeId begin, NodeId end) const;
  /// The part of a sorted list that is `outer` or inside it.
  std::span<const NodeId> within(NodeId outer, std::span<const NodeId> nodes) const;

  /// The body after `edits`, one for each statement. Loops and lets that the edits leave without a purpose go too.
  Body edited(Builder& build, std::span<const Edit> edits) const;

 private:
  Body body_;
  std::vector<bool> inElse_;
  std::unordered_map<const Var*, Definitions> memories_;
  std::unordered_map<const Var*, NodeId> variables_;
  std::vector<NodeId> barriers_;
};

}  // namespace tirflat::wmma
