#pragma once

#include <memory>
#include <vector>

#include "tirflat/ir/stmt.h"
#include "tirflat/support/arena.h"

namespace tirflat {

/// A scalar or a pointer, or the handle of a buffer. A buffer parameter defines the buffer and its `data`.
struct Param {
  const Var* var = nullptr;
  /// Null for a scalar or a bare pointer.
  const Buffer* buffer = nullptr;
};

/// One `T.prim_func`, and the owner of all its nodes. Names may point into the source text, which must outlive it.
struct Function {
  std::string_view name;
  SourceLoc loc;
  std::span<const Param> params;
  /// The sizes, strides, offsets and other free variables that are no parameters, in order of first appearance.
  /// The caller supplies them, after the parameters.
  Vars symbols;
  DType returnType;
  Annotations attributes;
  Body body;
  bool isPrivate = false;
  /// `synchronize` has run, so no threads meet between two barriers.
  bool isSynchronized = false;
  /// The other keywords of the decorator, such as `s_tir` and `persistent`.
  Annotations decorations;

  /// Held by pointer and shared, so that a copy of a function is a snapshot: nodes never change or die.
  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
  /// The body as `simplify` last left it. If no pass has touched it since, it needs no second look.
  Body simplified;
  uint32_t varCount = 0;
  uint32_t bufferCount = 0;
};

/// What `T.target(...)` in the attribute "target" says. Both are empty if it says nothing.
struct TargetName {
  /// "cuda", "llvm", ...
  std::string_view kind;
  /// "sm_80"
  std::string_view arch;
};
TargetName targetOf(const Function& function);

}  // namespace tirflat
