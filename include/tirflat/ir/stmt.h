#pragma once

#include "tirflat/ir/buffer.h"
#include "tirflat/ir/datum.h"
#include "tirflat/ir/expr.h"

namespace tirflat {

// clang-format off
enum class StmtKind : uint8_t {
  Let, Allocate, Declare, Realize, Bind, Store, Evaluate, Assert, Prefetch, If, For, While, Attr, Block, Jump,
};
// clang-format on

/// Statements are immutable and made by `Builder::stmt`. To change one, copy it, edit the copy and make that.
struct StmtNode {
  StmtKind kind;
  SourceLoc loc;

  template <class T>
  const T* as() const {
    return kind == T::kKind ? static_cast<const T*>(this) : nullptr;
  }
  /// For a case of a switch on `kind`.
  template <class T>
  const T& cast() const {
    return *static_cast<const T*>(this);
  }
};
using Stmt = const StmtNode*;

/// A definition lasts to the end of its body, so depth follows indentation and not the length of the program.
using Body = std::span<const Stmt>;

template <StmtKind Kind>
struct StmtOf : StmtNode {
  static constexpr StmtKind kKind = Kind;
  StmtOf() : StmtNode{Kind, {}} {}
};

/// Defines `var`.
struct Let : StmtOf<StmtKind::Let> {
  const Var* var = nullptr;
  Expr value = nullptr;
};

/// Defines `buffer` and its `data`, which points to fresh memory that is large enough for every element.
struct Allocate : StmtOf<StmtKind::Allocate> {
  const Buffer* buffer = nullptr;
  /// Null for always.
  Expr condition = nullptr;
  Annotations annotations;
  /// The literals of `T.allocate_const`, in row-major order. Empty for memory that starts unset.
  Exprs contents;
  /// Written `p = T.allocate(...)`, which names only the pointer. A printer keeps that spelling where it can.
  bool asPointer = false;
};

/// Defines `buffer` as a view of a `data` that is already defined. Its geometry is evaluated here, once.
struct Declare : StmtOf<StmtKind::Declare> {
  const Buffer* buffer = nullptr;
  /// Written `T.Buffer(..., data=p)` and not `T.decl_buffer`.
  bool implicit = false;
};

/// Raises the stride of `axis` to the next value that leaves `offset` when divided by `factor`.
struct DimAlign {
  int axis;
  int64_t factor;
  int64_t offset;
  SourceLoc loc;
};

/// Defines the region's buffer and its `data`, with memory for the region alone. Indices stay those of the whole
/// buffer, and the region, not the shape, bounds them. On a buffer that is already defined it does nothing.
struct Realize : StmtOf<StmtKind::Realize> {
  Region region;
  /// Empty if the text gives none. Then the buffer's scope counts, or if that is global, the enclosing threads.
  std::string_view scope;
  /// Null for always.
  Expr condition = nullptr;
  std::span<const DimAlign> alignments;
  /// False for a parameter, or any other buffer that is already defined.
  bool allocates = true;
};

/// Defines `view` and its `data` as a window on `source`: `buffer_bind_scope`, or `T.match_buffer` in a block.
/// The view takes the last dimensions of the region; those before have extent 1.
struct Bind : StmtOf<StmtKind::Bind> {
  const Buffer* view = nullptr;
  Region source;
  /// The variables in the view's shape, strides and offset that take their values here.
  Vars defines;
};

/// The value has the buffer's element type, and the lanes of the buffer times those of the last index.
struct Store : StmtOf<StmtKind::Store> {
  const Buffer* buffer = nullptr;
  Exprs indices;
  Expr value = nullptr;
  /// Null, or a bool for each lane.
  Expr predicate = nullptr;
};

struct Evaluate : StmtOf<StmtKind::Evaluate> {
  Expr value = nullptr;
};

/// Stops the function unless `condition` holds.
struct Assert : StmtOf<StmtKind::Assert> {
  Expr condition = nullptr;
  /// The exception's name in `assert c, ("ValueError", [...])`. Empty if the text gives none.
  std::string_view errorKind;
  /// Parts that are joined.
  std::span<const std::string_view> message;

  std::string text() const {
    std::string joined;
    for (const std::string_view part : message) joined += part;
    return joined;
  }
};

/// A hint that the region is about to be read. It may reach past the buffer.
struct Prefetch : StmtOf<StmtKind::Prefetch> {
  Region region;
};

struct If : StmtOf<StmtKind::If> {
  Expr condition = nullptr;
  Body thenBody;
  Body elseBody;
};

/// `ThreadBinding` and `Launch` are two spellings of a loop over threads: `T.thread_binding` and `T.launch_thread`.
enum class LoopKind : uint8_t { Serial, Parallel, Vectorized, Unrolled, ThreadBinding, Launch };

/// Runs `body` for `var` from `begin` up to but not including `end`. The bounds have the variable's type.
struct For : StmtOf<StmtKind::For> {
  LoopKind loopKind = LoopKind::Serial;
  ThreadAxis thread;
  const Var* var = nullptr;
  Expr begin = nullptr;
  Expr end = nullptr;
  /// Null for 1. A step is positive.
  Expr step = nullptr;
  Annotations annotations;
  Body body;

  bool isThread() const { return thread.kind != ThreadKind::None; }
  /// The number of iterations, if the loop counts from 0 by ones up to a literal.
  std::optional<int64_t> literalExtent() const {
    return isLiteral(begin, 0) && !step ? literalValue(end) : std::nullopt;
  }
};

struct While : StmtOf<StmtKind::While> {
  Expr condition = nullptr;
  Body body;
};

/// `T.attr(node, key, value)` for every key that has no statement of its own.
struct Attr : StmtOf<StmtKind::Attr> {
  const Datum* node = nullptr;
  std::string_view key;
  Expr value = nullptr;
  Body body;
};

enum class AxisKind : uint8_t { Spatial, Reduce, Scan, Opaque };

/// `var` is `value`, which lies from `begin` up to `end` wherever the block's predicate holds.
struct BlockAxis {
  const Var* var;
  AxisKind kind;
  Expr begin;
  Expr end;
  /// Null in a block with `no_realize=True`.
  Expr value;
};

/// `T.block` or `T.sblock`. The fields take effect in this order.
struct Block : StmtOf<StmtKind::Block> {
  std::string_view name;
  /// `T.where`, which cannot name the axes. Null for always.
  Expr predicate = nullptr;
  std::span<const BlockAxis> axes;
  std::span<const Region> reads;
  std::span<const Region> writes;
  Annotations annotations;
  /// Defined here with their `data`, at their full size. Lowering moves and shrinks them.
  std::span<const Buffer* const> buffers;
  /// A `Bind` for each `T.match_buffer`.
  Body matches;
  /// Runs before the body when every reduce axis is at the start of its domain.
  Body init;
  Body body;
  bool noRealize = false;
};

enum class JumpKind : uint8_t { Return, Break, Continue };

struct Jump : StmtOf<StmtKind::Jump> {
  JumpKind jumpKind = JumpKind::Return;
  /// What is returned. Null for nothing.
  Expr value = nullptr;
};

/// Whether the loop is over `blockIdx` or `threadIdx`.
inline bool isLaunch(const For& loop) {
  return loop.thread.kind == ThreadKind::Block || loop.thread.kind == ThreadKind::Thread;
}
inline bool isAttr(Stmt s, std::string_view key) { return s->as<Attr>() && s->cast<Attr>().key == key; }
inline bool isLoop(Stmt s) { return s->kind == StmtKind::For || s->kind == StmtKind::While; }
/// Whether it defines a variable or a buffer for the rest of its body.
inline bool isDefinition(Stmt s) { return s->kind <= StmtKind::Bind; }
/// The buffer of an `Allocate` or a `Declare`, or null.
inline const Buffer* definedBuffer(Stmt s) {
  return s->as<Allocate>() ? s->cast<Allocate>().buffer : s->as<Declare>() ? s->cast<Declare>().buffer : nullptr;
}

/// The call that `s` consists of, or null.
inline const Call* asCall(Stmt s) {
  const auto* evaluate = s->as<Evaluate>();
  return evaluate ? evaluate->value->as<Call>() : nullptr;
}

inline const Call* asCall(Stmt s, Intrinsic op) { return asCall(s) && asCall(s)->op == op ? asCall(s) : nullptr; }

}  // namespace tirflat
