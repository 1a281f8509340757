#pragma once

// What a piece of Python stands for before its use is known: `4` may become an int32, a float or a number of lanes.

#include <array>
#include <span>
#include <string_view>

#include "script/read/builtins.h"
#include "tirflat/ir/datum.h"
#include "tirflat/ir/stmt.h"

namespace tirflat::script {

class Lexer;
struct Symbol;
struct Value;
struct StatementCall;
using Values = std::span<const Value>;

/// `T.int32`, `T.handle("float32", "shared")`, `T.let[T.int32]` or `T.float32[4]`.
struct TypeSpec {
  DType dtype;
  DType pointee;
  Scope scope;
  bool isSize = false;
  /// Written as a call, so that assigning it declares a variable.
  bool declares = false;
  bool isLet = false;
  /// Of a local array.
  Exprs shape;
};

/// A subscript that may yet be a region, a vector access, or the place of a buffer's storage.
struct Subscript {
  Region region;
  bool hasStorage;
};

enum class Namespace : uint8_t { Tir, Ir, Tvm, Module, LayoutAxes, TilePrimitives, Metadata };

struct Value {
  enum class Kind : uint8_t {
    // clang-format off
    /// An argument that was left out, or a name that is not bound.
    Absent,
    None,
    // Python's own numbers. `Unsigned` is beyond int64, and `Huge` beyond uint64.
    Bool, Int, Unsigned, Huge, Float,
    String, Expr, Buffer,
    /// A buffer of one element that is used by its bare name.
    Scalar,
    /// `T.Buffer(...)` before anything gives it storage.
    UnboundBuffer,
    Subscript,
    /// `items` holds the elements; keys and values in turn; or the start, stop and step.
    List, Dict, Slice,
    Datum, Type, Layout, LayoutAxis, Lambda, StatementCall, Namespace,
    /// `symbol` is a name after `T.`, or a function of the module, that is not called yet.
    Builtin, Function,
    // clang-format on
  };

  Kind kind = Kind::Absent;
  SourceLoc loc;
  union {
    int64_t integer = 0;
    double real;
    /// Also for a string, and for the name of a layout's axis.
    Expr expr;
    const Buffer* buffer;
    const Subscript* subscript;
    const Values* items;
    const Datum* datum;
    const TypeSpec* type;
    const TileLayout* layout;
    /// Stands at the first parameter.
    const Lexer* lambda;
    const StatementCall* call;
    Namespace space;
    Symbol* symbol;
  };

  static Value of(Expr e, SourceLoc loc) { return {.kind = Kind::Expr, .loc = loc, .expr = e}; }
  static Value of(const Buffer* buffer, SourceLoc loc, Kind kind = Kind::Buffer) {
    return {.kind = kind, .loc = loc, .buffer = buffer};
  }
  static Value of(const Datum* datum, SourceLoc loc) { return {.kind = Kind::Datum, .loc = loc, .datum = datum}; }
  static Value of(Namespace space, SourceLoc loc = {}) { return {.kind = Kind::Namespace, .loc = loc, .space = space}; }
  static Value ofInteger(int64_t value, SourceLoc loc, Kind kind = Kind::Int) {
    return {.kind = kind, .loc = loc, .integer = value};
  }
  static Value ofReal(double value, SourceLoc loc, Kind kind = Kind::Float) {
    return {.kind = kind, .loc = loc, .real = value};
  }

  /// Whether there is a value other than `None`.
  explicit operator bool() const { return kind > Kind::None; }
  bool is(Kind wanted) const { return kind == wanted; }
  bool isNumber() const { return kind >= Kind::Bool && kind <= Kind::Float; }
  bool isBuffer() const { return kind >= Kind::Buffer && kind <= Kind::UnboundBuffer; }
  template <class Node>
  const Node* as() const {
    return kind == Kind::Expr ? expr->as<Node>() : nullptr;
  }
};
using Kind = Value::Kind;

/// `metadata["key"][i]`
inline bool isMetadata(Value value) { return value.is(Kind::Datum) && value.datum->name.starts_with("metadata["); }

/// "a list", "a buffer", ... for a message.
std::string_view nounFor(Value value);
[[noreturn]] void expected(std::string_view wanted, Value found);

struct Keyword {
  std::string_view name;
  Value value;
};

struct Arguments {
  /// What is called, for a message.
  std::string_view callee;
  SourceLoc loc;
  Values positional;
  std::span<const Keyword> keywords;

  /// A value for each parameter, by place or by name. The first `required` must be given.
  template <size_t N>
  std::array<Value, N> match(const std::string_view (&parameters)[N], size_t required) const {
    std::array<Value, N> values;
    match(parameters, required, values);
    return values;
  }
  void match(std::span<const std::string_view> parameters, size_t required, std::span<Value> values) const;
};

/// A call that is a statement or a definition. It takes effect once the names that it defines are known.
struct StatementCall {
  BuiltinKind kind;
  Arguments arguments;
  /// For a method, what it is called on.
  Value self;
};

}  // namespace tirflat::script
