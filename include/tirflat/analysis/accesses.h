#pragma once

#include <unordered_map>
#include <vector>

#include "tirflat/analysis/aliases.h"
#include "tirflat/analysis/control_site.h"
#include "tirflat/analysis/let_inliner.h"

namespace tirflat {

/// One use of a memory: a load, a store, an operand of a call, or a pointer that escapes.
/// Its expressions name no let that could be looked through.
struct Access {
  /// Of the first unit that is touched. Without an offset, any part of the memory may be.
  Address address;
  ReadWrite mode = ReadWrite::Both;
  const ControlSite* site = nullptr;
  /// It touches `rows` runs of `count` consecutive units, each run `rowStride` units after the last.
  int64_t count = 1;
  int64_t rows = 1;
  Expr rowStride = nullptr;
  /// As written, for a load, a store, or a place that a call names. Else null and empty.
  const Buffer* buffer = nullptr;
  Exprs indices = {};
  /// The variable that it goes through. Null if the pointer is chosen from several.
  const Var* pointer = nullptr;
  /// Null for a load or a store.
  const Call* call = nullptr;
  /// False under a predicate, and through a pointer that is one of several.
  bool isCertain = true;
  /// The pointer is kept, or handed to code that may keep it.
  bool escapes = false;
  /// In bytes, that the hardware needs of its address.
  int alignment = 1;
  /// Its place in `Accesses::statements`.
  int statement = 0;
  SourceLoc loc = {};

  const Var* root() const { return address.root; }
  bool reads() const { return tirflat::reads(mode); }
  bool writes() const { return tirflat::writes(mode); }
  /// The index, if it is a plain load or store of one element of the root itself. Else null.
  Expr element() const {
    return buffer && !call && isCertain && buffer->data == root() && count * rows == 1 ? address.offset : nullptr;
  }
};

/// The accesses to one root, in the order that they run.
struct RootAccesses {
  const Var* root;
  std::vector<const Access*> accesses = {};
  bool isWritten = false;
  /// It is allocated in these statements, so no other code sees it.
  bool isPrivate = false;
};

/// What some statements read and write, and under which loops and guards.
class Accesses {
 public:
  struct Options {
    /// Where the statements stand.
    const ControlSite* site = nullptr;
    /// Knows the lets before the statements, and learns theirs.
    LetInliner* lets = nullptr;
    /// Restates each loop's variable by the number of its iteration, which is what threads in lockstep share.
    bool countsIterations = false;
  };
  Accesses(Builder& build, Aliases& aliases, Body body) : Accesses(build, aliases, body, Options()) {}
  Accesses(Builder& build, Aliases& aliases, Body body, const Options& options);
  Accesses(const Accesses&) = delete;

  /// Statements are numbered in program order, so "inside" and "between" are ranges of numbers.
  struct Statement {
    Stmt stmt;
    const ControlSite* site;
    /// The statement around it, or -1.
    int parent;
    /// One past the last statement inside it.
    int end = 0;
    size_t firstAccess = 0;
    /// Of its body, and of an `else`.
    const ControlSite* inner[2] = {};
  };

  /// In the order that they run. A store comes after its operands.
  std::vector<Access> all;
  /// In order of first appearance.
  std::vector<RootAccesses> roots;
  std::vector<Statement> statements;
  /// The variables that the statements define and the accesses may name, each with its innermost loop.
  PointerMap<Var, const ControlSite*> defined;
  /// A call that may do more than its operands show, a jump out of the statements, or a pointer to unknown memory.
  std::optional<SourceLoc> unknownEffect;

  /// Of the statements from `begin` up to `end`. Those of one statement alone leave out its bodies.
  std::span<const Access> of(int begin, int end) const;
  const RootAccesses* find(const Var* root) const;
  /// The statement of the outermost body that holds the access.
  Stmt outermost(const Access& access) const;
  /// The statement's own number, or else that of the outermost loop after `after` that repeats it, up to where that
  /// ends. Threads run in lockstep, so a launch repeats nothing.
  std::pair<int, int> durationOf(int statement, int after) const;
  /// Whether `e` names a variable that the statements define.
  bool definesPartOf(Expr e) const;

 private:
  friend class AccessCollector;
  /// Into `roots`, counted from 1.
  PointerMap<Var, size_t> places_;
  /// The same for the null root.
  size_t placeOfUnknown_ = 0;
};

}  // namespace tirflat
