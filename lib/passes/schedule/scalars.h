#pragma once

#include "passes/schedule/nest.h"

namespace tirflat::schedule {

/// Whether the buffer holds one value.
bool isScalar(const Buffer& buffer);

/// Turns each scalar that `body` allocates, and stores to only in its own statements, into a let for each store.
Body forwardScalars(Builder& build, Aliases& aliases, Body body);

/// The memories whose address is taken. A pointer that nothing uses makes no access, but still needs its memory.
VarMap<bool> findPointedTo(Body body);

/// A value that takes the place of a load. It is still data, whose arithmetic wraps, if it no longer comes from memory.
Expr asData(Builder& build, Expr value);

/// `body` with the scalars that it allocates in local memory.
Body withLocalScalars(Builder& build, Body body);

/// The buffer that `s` gives memory to, or null.
const Buffer* allocatedBuffer(Stmt s);
/// `body` without the definitions of these memories and of their views.
Body withoutAllocations(Builder& build, Body body, Vars roots);

/// Keeps an element in a register for as long as some statements work on it alone.
class ScalarPromoter {
 public:
  /// Counts the accesses of the function, to know when some statements hold all those of a temporary.
  explicit ScalarPromoter(Site site);

  /// Promotes the elements that are stored to in a loop, or with `readsBack` all that are read too. A temporary that no
  /// other code uses is not stored back, and is added to `freed`.
  Body promote(Body body, VarList& freed, bool readsBack = false);

 private:
  void assumeUnseen(const RootAccesses& memory, const Accesses& all);
  bool touchesOneElement(const RootAccesses& memory, const Accesses& all);
  std::optional<Expr> whenTouched(const RootAccesses& memory, const Accesses& all);

  Builder& build;
  Analyzer& analyzer;
  Aliases& aliases;
  const VarMap<bool> isPointedTo_;
  VarMap<size_t> accessCounts_;
};

}  // namespace tirflat::schedule
