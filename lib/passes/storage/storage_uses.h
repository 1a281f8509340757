#pragma once

#include "tirflat/ir/function.h"
#include "tirflat/ir/id_map.h"

namespace tirflat {

/// What flattening has to know of a function before it starts, gathered in one walk.
struct StorageUses {
  explicit StorageUses(const Function& function);

  /// Some buffer that is defined or used, or some statement, is not yet in its flat form.
  bool hasWork = false;
  bool hasInt64 = false;
  bool hasBlocks = false;
  /// Accessed, or named in a region.
  BufferMap<bool> used;
  /// Named in an expression, or as the `data` of a declared buffer.
  VarMap<bool> mentioned;
  /// The first buffer that is declared over a pointer.
  VarMap<const Buffer*> declaredOver;
  /// Written by an all-reduce, which needs the type of its values.
  BufferMap<bool> holdsReduction;

 private:
  void visit(Stmt s);
  void visit(Expr e);
  void define(const Buffer* buffer);
  void use(const Buffer* buffer);
};

/// One index for each physical axis, and each index is the address.
bool hasFlatGeometry(const Buffer& buffer);

}  // namespace tirflat
