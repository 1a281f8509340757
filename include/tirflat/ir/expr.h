#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tirflat/ir/dtype.h"
#include "tirflat/ir/gpu.h"
#include "tirflat/ir/intrinsic.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat {

struct Buffer;
struct Datum;

// clang-format off
enum class ExprKind : uint8_t {
  IntImm, FloatImm, StringImm, Var, Unary, Binary, Cast, Select, Load, Ramp, Broadcast, Shuffle, LetIn, Call, DatumRef,
};
// clang-format on

/// Nodes are immutable, live in their function's arena, and are made by a `Builder`. They may be shared.
struct ExprNode {
  ExprKind kind;
  /// The strongest effect in this whole expression.
  Effect effect;
  uint16_t depth : 15;
  /// Only operators and casts on scalar numbers, down to the literals and variables. That is most of a program, and a
  /// search for a load, a call, a let, a pointer or a vector passes over it.
  uint16_t isPlain : 1;
  DType type;
  /// Equal for expressions that are `equal`.
  uint32_t hash;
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
using Expr = const ExprNode*;
using Exprs = std::span<const Expr>;

/// A scalar integer or bool. A uint64 is held as its bits.
struct IntImm : ExprNode {
  static constexpr ExprKind kKind = ExprKind::IntImm;
  int64_t value;
};

/// A scalar float as written. Whoever computes with it rounds it to its type first.
struct FloatImm : ExprNode {
  static constexpr ExprKind kKind = ExprKind::FloatImm;
  double value;
};

struct StringImm : ExprNode {
  static constexpr ExprKind kKind = ExprKind::StringImm;
  std::string_view value;
};

/// An immutable value with one definition. The node is its identity: names matter only to printers.
struct Var : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Var;
  /// Dense within the function, so that side tables are vectors.
  uint32_t id;
  /// For a handle, what it points to. Void if that is not stated.
  DType pointee;
  /// Declared never to be negative.
  bool isSize;
  std::string_view name;
  /// For a handle, where it points.
  Scope scope;
};
using Vars = std::span<const Var* const>;

enum class UnaryOp : uint8_t { Not, BitNot };

struct Unary : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Unary;
  UnaryOp op;
  Expr operand;
};

enum class BinaryOp : uint8_t {
  // clang-format off
  Add, Sub, Mul,
  /// On integers these two truncate, as C does.
  Div, Mod,
  FloorDiv, FloorMod, Min, Max,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
  /// On scalars the right side is evaluated only if the left does not decide.
  And, Or,
  ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
  // clang-format on
};
constexpr bool isComparison(BinaryOp op) { return op >= BinaryOp::Equal && op <= BinaryOp::GreaterEqual; }

/// Both operands have the same type.
struct Binary : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Binary;
  BinaryOp op;
  Expr left;
  Expr right;
};

/// Converts each lane's value to `type`.
struct Cast : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Cast;
  Expr operand;
};

/// Both values may be evaluated. The condition is a scalar, or has the values' lanes.
struct Select : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Select;
  Expr condition;
  Expr ifTrue;
  Expr ifFalse;
};

/// Reads from `buffer`, with one index per dimension, outermost first. The last index may be a vector.
struct Load : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Load;
  const Buffer* buffer;
  Exprs indices;
  /// Null, or a bool for each lane. A lane that is off is not read, and its value is unspecified.
  Expr predicate;
};

/// The vector base, base + stride, base + 2 * stride, ... with the lanes of `type`.
struct Ramp : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Ramp;
  Expr base;
  Expr stride;
};

struct Broadcast : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Broadcast;
  Expr value;
};

/// Picks lanes from the concatenation of `vectors`.
struct Shuffle : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Shuffle;
  Exprs vectors;
  Exprs indices;
};

/// `body`, in which `var` stands for `value`. Unlike a statement it may be shared, so its variable may be bound twice.
struct LetIn : ExprNode {
  static constexpr ExprKind kKind = ExprKind::LetIn;
  const Var* var;
  Expr value;
  Expr body;
};

/// A key with its value: an entry of `annotations={...}` or `T.func_attr`, or a keyword argument.
struct Annotation {
  std::string_view key;
  const Datum* value;
};
using Annotations = std::span<const Annotation>;

struct Call : ExprNode {
  static constexpr ExprKind kKind = ExprKind::Call;
  Intrinsic op;
  /// The intrinsic's name after `T.`, or the function that is called.
  std::string_view name;
  Exprs args;
  /// Only an opaque call has any.
  Annotations keywords;
};

/// An argument of an opaque call that is no expression: a list, `None`, a whole buffer.
struct DatumRef : ExprNode {
  static constexpr ExprKind kKind = ExprKind::DatumRef;
  const Datum* datum;
};

/// The value of an integer or bool literal. Nothing for a uint64 beyond the range of int64.
inline std::optional<int64_t> literalValue(Expr e) {
  const auto* literal = e->as<IntImm>();
  if (!literal || (literal->value < 0 && e->type.isUnsigned())) return std::nullopt;
  return literal->value;
}
inline bool isLiteral(Expr e, int64_t value) { return literalValue(e) == value; }

inline const Binary* asBinary(Expr e, BinaryOp op) {
  const auto* binary = e->as<Binary>();
  return binary && binary->op == op ? binary : nullptr;
}

inline const Call* asCall(Expr e, Intrinsic op) {
  const auto* call = e->as<Call>();
  return call && call->op == op ? call : nullptr;
}

/// The same operators on the same variables and buffers. Either side may be null.
bool equal(Expr a, Expr b);
bool equal(Exprs a, Exprs b);

}  // namespace tirflat
