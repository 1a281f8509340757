#pragma once

#include <initializer_list>

#include "tirflat/ir/function.h"
#include "tirflat/support/small_vector.h"

namespace tirflat {

using ExprList = SmallVector<Expr>;
using StmtList = SmallVector<Stmt>;
using VarList = SmallVector<const Var*>;

/// A borrowed list for a parameter: a span, any vector, or `{a, b}`.
template <class T>
struct ListArg : std::span<const T> {
  using std::span<const T>::span;
  ListArg(std::span<const T> items) : std::span<const T>(items) {}
  ListArg(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// Makes the nodes of one function. A node of the wrong types, or one that is too deep, is an `InputError` at `loc`.
/// Lists are copied into the arena. Names and strings are not: pass a literal, source text or the result of `text`.
class Builder {
 public:
  explicit Builder(Function& function) : function_(function), arena_(*function.arena) {}

  /// Given to every node that is made. A `Rewriter` keeps it at the node that it is rewriting.
  SourceLoc loc;

  Function& function() { return function_; }
  Arena& arena() { return arena_; }

  template <class... Parts>
  std::string_view text(const Parts&... parts) {
    return arena_.copy(concat(parts...));
  }
  template <class Items>
  auto list(const Items& items) {
    return arena_.copy(std::span<const typename Items::value_type>(items));
  }
  template <class T>
  std::span<const T> list(std::initializer_list<T> items) {
    return arena_.copy(std::span<const T>(items.begin(), items.size()));
  }

  // Expressions exactly as given: nothing is folded or converted, so that text survives reading and printing.

  /// The value must fit the type, which is a scalar integer or bool.
  Expr integer(int64_t value, DType type = kInt32);
  Expr boolean(bool value) { return integer(value ? 1 : 0, kBool); }
  Expr real(double value, DType type = kFloat32);
  Expr string(std::string_view value);
  const Var* var(std::string_view name, DType type = kInt32, bool isSize = false);
  const Var* pointer(std::string_view name, DType pointee, Scope scope = {});
  /// Another variable with the same name and type.
  const Var* renew(const Var* original);
  Expr unary(UnaryOp op, Expr operand);
  Expr binary(BinaryOp op, Expr left, Expr right);
  Expr cast(DType type, Expr operand);
  Expr select(Expr condition, Expr ifTrue, Expr ifFalse);
  const Load* load(const Buffer* buffer, ListArg<Expr> indices, Expr predicate = nullptr);
  Expr ramp(Expr base, Expr stride, int lanes);
  Expr broadcast(Expr value, int lanes);
  Expr shuffle(ListArg<Expr> vectors, ListArg<Expr> indices);
  Expr letIn(const Var* var, Expr value, Expr body);
  /// `type` is needed only where the intrinsic's `ResultRule` cannot give it.
  const Call* call(Intrinsic op, ListArg<Expr> args, DType type = kVoid);
  /// For `Opaque`, `CallFunction`, `CallExtern` and `CallPureExtern`.
  const Call* namedCall(Intrinsic op, std::string_view name, ListArg<Expr> args, DType type, Annotations keywords = {});
  /// `original` with other arguments.
  const Call* withArgs(const Call& original, ListArg<Expr> args);
  Expr datumRef(const Datum* datum);

  // Expressions for passes: operands are promoted as TVM does, and literals and identities such as x * 1 are folded.

  /// `value` in any type, a vector too.
  Expr constant(int64_t value, DType type);
  /// An int32, or an int64 if it needs one.
  Expr index(int64_t value);
  /// Casts and broadcasts as needed. A literal stays a literal.
  Expr convert(Expr e, DType type) { return e->type == type ? e : convertOther(e, type); }
  /// Brings both to their common type: a vector over a scalar, a float over an integer, then the wider, then unsigned.
  void promote(Expr& left, Expr& right);
  Expr fold(BinaryOp op, Expr left, Expr right);
  Expr fold(BinaryOp op, Expr left, int64_t right);
  template <class Right>
  Expr add(Expr left, Right right) {
    return fold(BinaryOp::Add, left, right);
  }
  template <class Right>
  Expr sub(Expr left, Right right) {
    return fold(BinaryOp::Sub, left, right);
  }
  template <class Right>
  Expr mul(Expr left, Right right) {
    return fold(BinaryOp::Mul, left, right);
  }
  template <class Right>
  Expr floorDiv(Expr left, Right right) {
    return fold(BinaryOp::FloorDiv, left, right);
  }
  template <class Right>
  Expr floorMod(Expr left, Right right) {
    return fold(BinaryOp::FloorMod, left, right);
  }
  template <class Right>
  Expr less(Expr left, Right right) {
    return fold(BinaryOp::Less, left, right);
  }
  template <class Right>
  Expr equals(Expr left, Right right) {
    return fold(BinaryOp::Equal, left, right);
  }
  /// Either side may be null, which stands for true, as does a null result.
  Expr both(Expr left, Expr right);
  Expr negation(Expr condition);
  Expr addressOf(const Buffer* buffer, ListArg<Expr> indices);

  // Buffers and annotations.

  /// Checks the description and gives it an id. Its lists must be in the arena. A null `data` becomes a global pointer.
  const Buffer* buffer(Buffer description);
  /// Row-major, over a new pointer.
  const Buffer* buffer(std::string_view name, DType dtype, ListArg<Expr> shape, Scope scope = {});
  const Datum* datum(const Datum& value) { return arena_.make(value); }
  const Datum* datum(Expr value);
  /// Adds `key`, or replaces its value. A null value removes it.
  Annotations annotate(Annotations annotations, std::string_view key, const Datum* value);

  // Statements.

  /// Makes any statement from a filled-in value, whose lists must be in the arena. It keeps a location that it has.
  template <class T>
  const T* stmt(T node) {
    if (!node.loc.known()) node.loc = loc;
    return arena_.make(node);
  }
  Stmt let(const Var* var, Expr value);
  Stmt allocate(const Buffer* buffer);
  Stmt declare(const Buffer* buffer);
  /// Converts `value` to the type of the access.
  Stmt store(const Buffer* buffer, ListArg<Expr> indices, Expr value, Expr predicate = nullptr);
  Stmt evaluate(Expr value);
  Stmt assertion(Expr condition, std::string_view message);
  Stmt ifThen(Expr condition, ListArg<Stmt> thenBody, ListArg<Stmt> elseBody = {});
  /// From 0 to `extent`.
  Stmt loop(const Var* var, Expr extent, ListArg<Stmt> body, LoopKind kind = LoopKind::Serial);
  Stmt launch(ThreadAxis axis, const Var* var, Expr extent, ListArg<Stmt> body);
  Stmt attr(const Datum* node, std::string_view key, Expr value, ListArg<Stmt> body);
  /// One that is attached to nothing. A null value is 1.
  Stmt attr(std::string_view key, ListArg<Stmt> body, Expr value = nullptr) {
    return attr(datum(integer(0)), key, value ? value : integer(1), body);
  }
  /// A loop or an attribute with another body.
  template <class T>
  const T* withBody(T node, ListArg<Stmt> body) {
    node.body = list(body);
    return stmt(node);
  }
  Stmt store(const Load* place, Expr value) { return store(place->buffer, place->indices, value); }
  /// Appends a let, and gives its variable.
  const Var* define(std::string_view name, Expr value, StmtList& out);
  /// Appends the allocation of one local element, and gives that element.
  const Load* defineCell(std::string_view name, DType type, StmtList& out);
  /// `T.tvm_storage_sync("shared")`
  Stmt barrier();

  /// Notes what a pass relies on. `condition` names only parameters and symbols.
  void require(Expr condition, std::string_view message) { preconditions_.push_back(assertion(condition, message)); }
  /// Opens the function with an `assert` for each thing that was required, unless it has one already.
  void assertPreconditions();

 private:
  Expr convertOther(Expr e, DType type);
  Expr foldLiterals(BinaryOp op, Expr left, Expr right);
  /// Each of `operands` is an expression or a list of them.
  template <class T>
  ExprNode header(DType type, uint64_t seed, const auto&... operands);

  Function& function_;
  Arena& arena_;
  StmtList preconditions_;
};

/// The type that `buffer[indices]` reads or writes. Refuses the wrong number or types of indices.
DType accessType(const Buffer& buffer, Exprs indices, SourceLoc loc);

}  // namespace tirflat
