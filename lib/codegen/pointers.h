#pragma once

#include <unordered_set>

#include "tirflat/ir/function.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/intrinsic_calls.h"

namespace tirflat::codegen {

using VarSet = std::unordered_set<const Var*>;

/// What the WMMA calls say about an array of fragments.
struct FragmentType {
  MmaShape shape;
  /// Nothing for an accumulator, or a fragment that is never loaded.
  std::optional<bool> columnMajor;
};

/// What a whole function does with its pointers, which their declarations must already show.
/// A root is a pointer that is not an offset from another: a parameter, an allocation, or one of unknown origin.
class Pointers {
 public:
  /// C copies a value of another type byte by byte, which needs no alignment.
  Pointers(const Function& function, bool copiesPunned);

  const Var* rootOf(const Var* pointer) const;
  /// What the C pointer points to. Void for nothing in particular.
  DType elementOf(const Var* pointer) const { return facts_.get(pointer).element; }
  /// In bytes: what the widest access through the root needs.
  int alignmentOf(const Var* pointer) const { return facts_.get(rootOf(pointer)).alignment; }
  /// Whether C's aliasing rule forbids a plain access of this type.
  bool isPunned(const Var* pointer, DType accessed) const;
  /// Whether it may point into the memory of any other pointer.
  bool hasUnknownOrigin(const Var* pointer) const { return facts_.get(rootOf(pointer)).unknownOrigin; }
  bool isParameter(const Var* pointer) const { return facts_.get(rootOf(pointer)).isParameter; }
  bool isConstantData(const Var* pointer) const { return facts_.get(rootOf(pointer)).isConstantData; }
  const FragmentType& fragmentOf(const Var* pointer) const { return facts_.get(pointer).fragment; }
  /// The roots that `body` may write through.
  VarSet writtenIn(Body body) const;

 private:
  struct Facts {
    /// Null for a root.
    const Var* root = nullptr;
    DType element;
    int alignment = 1;
    bool unknownOrigin = false;
    bool isParameter = false;
    bool isConstantData = false;
    FragmentType fragment;
  };

  void noteDefinition(Stmt s);
  void noteAccess(const Buffer& buffer, DType type);
  void noteCall(const Call& call);
  void noteFragment(const Var* data, FragmentType type, SourceLoc loc);
  void requireAlignment(const Var* pointer, int bytes);

  bool copiesPunned_;
  VarMap<Facts> facts_;
};

}  // namespace tirflat::codegen
