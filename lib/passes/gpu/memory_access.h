#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/analysis/control_site.h"
#include "passes/analysis/let_inliner.h"
#include "passes/gpu/shared_memory.h"

namespace tirflat {

enum class AccessKind : uint8_t {
  Read,
  Write,
  /// Needs no order among its own kind.
  Atomic,
  /// The end of asynchronous copies: a write that what follows has to wait for, and that waits for nothing itself.
  Landing,
};

/// An allocation or a parameter that several threads of a block can reach.
struct SharedObject {
  const Var* data;
  /// Objects that may overlap have the same number.
  uint32_t memory;
  std::optional<SharedLayout::Span> span;
  bool isGlobal;
  bool isSynchronized;
};

/// `count` places, each `stride` bits after the last.
struct Repeat {
  int64_t count = 1;
  int64_t stride = 0;
};

struct MemoryAccess {
  const SharedObject* object;
  AccessKind kind;
  const ControlSite* site;
  SourceLoc loc;
  /// The first bit, counted from the object's start. Null if any part of the object may be touched.
  Expr bit = nullptr;
  int64_t width = 0;
  Repeat repeat = {};
  /// Any lane of the warp may be the one that touches a place.
  bool byWarp = false;
};

using AccessList = std::vector<const MemoryAccess*>;

/// Lists the accesses of a kernel's statements, which it must be shown in order. It leaves out private memory, and
/// memory that the kernel never writes.
class AccessFinder {
 public:
  AccessFinder(Builder& build, const Kernel& kernel, const SharedLayout& layout);

  bool findsNothing() const { return written_.empty(); }
  /// What `s` evaluates itself, without its bodies. For a store, without the write.
  AccessList operandsOf(Stmt s, const ControlSite* site);
  AccessList targetOf(const Store& store, const ControlSite* site);

  /// `e` in terms of loop counters and threads. Null if it depends on memory.
  Expr resolve(Expr e);
  /// From here on, `var` is `value`. Null says that it is not known.
  void bind(const Var* var, Expr value);

 private:
  /// A place in an object.
  struct Address {
    const Var* data = nullptr;
    Expr bit = nullptr;
  };

  void survey(Stmt s);
  const Var* rootOf(const Var* pointer) const;
  const SharedObject* objectOf(const Var* data);
  Address addressOf(Expr pointer);
  Address advance(Address start, Expr elements, DType element);
  void visit(Expr e);
  void visitOperandsOfAddress(Expr pointer);
  void visitCall(const Call& call);
  void addPointerUse(const Call& call, Expr pointer, AccessKind kind);
  void addElement(const Buffer& buffer, Exprs indices, AccessKind kind);
  void add(Address address, AccessKind kind, int64_t width, Repeat repeat = {}, bool byWarp = false);

  Builder& build_;
  const SharedLayout& layout_;
  LetInliner lets_;
  std::unordered_set<const Var*> unknown_, written_, synchronized_;
  /// The pointers that lets define.
  std::unordered_map<const Var*, const Var*> roots_;
  std::unordered_map<const Var*, Expr> offsets_;
  std::unordered_map<const Var*, const SharedObject*> objects_;
  VarList copyTargets_;
  const ControlSite* site_ = nullptr;
  AccessList found_;
};

}  // namespace tirflat
