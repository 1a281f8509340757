#pragma once

#include <unordered_map>
#include <vector>

#include "tirflat/arith/analyzer.h"

namespace tirflat::wmma {

/// The number of a statement in an `Outline`.
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

/// A pipelined loop's annotations have one entry for each statement of its body, so that number must not change.
bool countsItsStatements(Stmt s);

/// The part of a sorted list from `begin` up to `end`.
std::span<const NodeId> between(std::span<const NodeId> nodes, NodeId begin, NodeId end);

/// What becomes of one statement.
struct Edit {
  std::vector<Stmt> before, after;
  bool removed = false;
};

/// Statements numbered in program order, so that "inside" and "between" are ranges of numbers.
class Outline {
 public:
  struct Node {
    Stmt stmt;
    NodeId parent;
    /// The first statement of the body that holds this one. It tells the two branches of an `if` apart.
    NodeId firstSibling;
    /// The nearest let or assert before this statement in its body, or else the parent.
    NodeId context;
    /// One past the last statement inside this one.
    NodeId end = 0;
    bool inElse = false;
  };

  /// All that the statements do with one pointer, in order.
  struct Uses {
    NodeId allocation = kNoNode;
    std::vector<NodeId> views, users, readers, writers, escapes;
  };

  explicit Outline(Body body);

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  SourceLoc loc(NodeId id) const { return nodes_[id].stmt->loc; }
  bool contains(NodeId outer, NodeId inner) const { return outer <= inner && inner < nodes_[outer].end; }
  bool areSiblings(NodeId a, NodeId b) const { return nodes_[a].firstSibling == nodes_[b].firstSibling; }
  /// The statement that holds `inner` in the same body as `sibling`, or `kNoNode`.
  NodeId ancestorBeside(NodeId inner, NodeId sibling) const;
  /// The let that defines `var`, or `kNoNode`.
  NodeId findLet(const Var* var) const { return lets_.contains(var) ? lets_.at(var) : kNoNode; }

  const Uses& usesOf(const Var* data) const;
  /// The pointers that are used here and allocated elsewhere, or computed.
  Vars foreignPointers() const { return foreign_; }
  Vars pointers() const { return pointers_; }
  /// The first statement from `begin` up to `end` that may make threads wait for each other, or `kNoNode`.
  NodeId findBarrier(NodeId begin, NodeId end) const;

  /// Tells `facts` what is known just before the statement.
  void learn(Analyzer& facts, NodeId id) const;

  /// The body after `edits`, one for each statement. Loops and lets that the edits leave without a purpose go too.
  Body edited(Builder& build, std::span<const Edit> edits) const;

 private:
  void add(Body body, NodeId parent, bool inElse);
  void addAccess(NodeId id, const Var* data, bool writes, bool escapes);
  void addAccesses(NodeId id);
  void addAccesses(NodeId id, Expr e, bool pointersWrite);

  Body body_;
  std::vector<Node> nodes_;
  std::unordered_map<const Var*, Uses> uses_;
  std::unordered_map<const Var*, NodeId> lets_;
  std::vector<const Var*> pointers_, foreign_;
  std::vector<NodeId> barriers_;
};

}  // namespace tirflat::wmma
