#pragma once

#include <map>
#include <optional>

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/id_map.h"

namespace tirflat {

/// A place in memory. A root is a pointer that owns its memory: a parameter or an allocation.
struct Address {
  /// Null if it may be any memory.
  const Var* root = nullptr;
  /// Counts units from the root. Null if it is not known.
  Expr offset = nullptr;
  int unitBits = 8;
};
/// A pointer that is selected from several has an address for each.
using Addresses = SmallVector<Address, 2>;

/// Follows pointers back to their roots, through lets, views, offsets and selections.
class Aliases {
 public:
  /// Knows the definitions in the builder's function.
  explicit Aliases(Builder& build);
  /// Learns what `s` itself defines, for a statement that is not in the function yet.
  void note(Stmt s);

  /// The place `count` elements of `bits` each after `pointer`, or after the place that a `Load` names.
  /// A null `count` is an unknown one. Whole fragments have 0 bits.
  Addresses addressesOf(Expr pointer, Expr count, int bits) const;
  Addresses addressesOf(Expr pointer) const;
  /// Null unless there is exactly one.
  const Var* rootOf(Expr pointer) const;
  /// In bytes, at most `most`. 0 if it is not known. An allocation is as aligned as its uses need.
  int64_t alignmentOf(Expr pointer, Analyzer& analyzer, int64_t most) const;

  bool isParameter(const Var* root) const { return root && pointers_.get(root).isParameter; }
  /// Null for a parameter.
  const Allocate* allocationOf(const Var* root) const { return root ? pointers_.get(root).allocation : nullptr; }
  /// The buffer that the source gave the root, and not a flat view; or else the first view of the pointer. Null if
  /// none.
  const Buffer* bufferOf(const Var* root) const { return root ? pointers_.get(root).buffer : nullptr; }
  std::string_view nameOf(const Var* root) const;
  /// Whether they are two parameters for which a caller may pass memory that overlaps.
  bool mayOverlap(const Var* root, const Var* other) const {
    return argumentsMayOverlap_ && root != other && isParameter(root) && isParameter(other);
  }
  /// Whether two pointers may lead into one memory.
  bool mayAlias(Expr a, Expr b) const {
    const Var *root = rootOf(a), *other = rootOf(b);
    return !root || !other || root == other || mayOverlap(root, other);
  }
  bool argumentsMayOverlap() const { return argumentsMayOverlap_; }

  // What is assumed of the arguments becomes a precondition of the builder's function.

  /// Whether the bytes of the parameter are known on entry. If not, to assume it apart refuses the function.
  bool hasSpan(const Var* root) { return findSpan(root).size != nullptr; }
  /// The two parameters do not overlap. With `mayBeSame`, they may instead be one array.
  void assumeApart(const Var* root, const Var* other, bool mayBeSame);
  bool isAssumedApart(const Var* root, const Var* other) const;
  /// Where `address`, which is in another parameter, lies in `root` if the two are one array.
  Address asPlaceIn(const Var* root, const Address& address);
  /// No two elements of the parameter have one address, whatever its strides are.
  void assumeDistinctElements(const Var* root);

 private:
  struct Pointer {
    /// Empty for a root.
    std::span<const Address> addresses;
    const Buffer* buffer = nullptr;
    const Allocate* allocation = nullptr;
    bool isParameter = false;
  };
  /// The bytes of a parameter, counted from its root.
  struct Span {
    Expr begin = nullptr;
    Expr size = nullptr;
  };

  Span findSpan(const Var* root);
  Span spanOf(const Var* root);

  Builder& build_;
  const Expr zero_ = build_.integer(0);
  const bool argumentsMayOverlap_;
  VarMap<Pointer> pointers_;
  VarMap<std::optional<Span>> spans_;
  /// For each pair that is assumed apart, whether it may be one array.
  std::map<std::pair<uint32_t, uint32_t>, bool> apart_;
  /// Knows only what holds on entry.
  std::optional<Analyzer> entry_;
};

}  // namespace tirflat
