#pragma once

// What a piece of flat code reads and writes, and what is known at each of those places.

#include <vector>

#include "tirflat/arith/analyzer.h"
#include "tirflat/ir/id_map.h"

namespace tirflat::schedule {

/// What is known about the memories of a whole function. A memory is named by the pointer that defines it.
class Memories {
 public:
  explicit Memories(const Function& function);

  /// The memory that `pointer` points into. Null if it could be any of several.
  const Var* behind(const Var* pointer) const;
  /// Null for a parameter.
  const Allocate* allocationOf(const Var* memory) const { return allocations_.get(memory); }
  /// That of the buffer that the source gave it, and not of a flat view.
  std::string_view nameOf(const Var* memory) const;

 private:
  void notePointer(const Let& let);

  VarMap<const Buffer*> owners_;
  VarMap<const Allocate*> allocations_;
  VarMap<std::optional<const Var*>> derivedFrom_;
};

struct Access {
  const Var* memory;
  /// Null unless it is a load or a store.
  const Buffer* buffer;
  /// A scalar that counts values of `unit`, or fragments if that is void. Null if any part may be touched.
  Expr index;
  DType unit;
  bool reads;
  bool writes;
  SourceLoc loc;
  /// The innermost of the facts that hold here, or -1.
  int fact;
  /// Which statement of the list holds it.
  int statement;
};

/// A loop, let or guard around an access. The lanes of a vector count as a loop.
struct Fact {
  enum class Kind : uint8_t { Loop, Value, Holds, Fails };
  Kind kind;
  const For* loop;
  const Var* var;
  /// The value or the condition.
  Expr expr;
  int parent;
  int depth;
};

struct MemoryAccesses {
  const Var* memory;
  /// In the order that they run.
  std::vector<Access> accesses;
  bool written = false;
  /// It is allocated in these statements, so no other code sees it.
  bool isPrivate = false;
};

struct Accesses {
  /// In order of first appearance.
  std::vector<MemoryAccesses> memories;
  std::vector<Fact> facts;
  /// The variables that the statements define, the lanes of vectors too. Floats are left out unless an integer or a
  /// condition is made from them.
  VarList defined;
  /// A call whose effects are unknown, or a jump out of the statements. The lists then do not tell all.
  std::optional<SourceLoc> unknownEffect;

  const MemoryAccesses* find(const Var* memory) const;
  /// The innermost fact that holds at both.
  int common(int a, int b) const;
};

Accesses collectAccesses(Builder& build, const Memories& memories, Body body);

/// Tells an analyzer the facts of one access after another, and takes them back when it ends.
class FactCursor {
 public:
  FactCursor(Analyzer& analyzer, const Accesses& accesses) : analyzer_(analyzer), accesses_(accesses) {}
  FactCursor(const FactCursor&) = delete;
  ~FactCursor() { moveTo(-1); }

  void moveTo(int target);

 private:
  Analyzer& analyzer_;
  const Accesses& accesses_;
  int current_ = -1;
};

}  // namespace tirflat::schedule
