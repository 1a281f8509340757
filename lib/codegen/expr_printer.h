#pragma once

#include "codegen/frame.h"

namespace tirflat::codegen {

/// Prints expressions in C or CUDA. The text of an expression has the C type that holds its own type, or is an `int`
/// where that holds it. Vectors are those that `split-vectors` leaves.
class ExprPrinter {
 public:
  explicit ExprPrinter(Frame& frame) : frame_(frame), prelude_(frame.unit.prelude) {}

  Code print(Expr e);
  /// For a place where C converts the value to its type anyway, so that a widening needs no cast.
  Code implicit(Expr e);
  /// For an index or a count.
  Code index(Expr e) { return inRole(Role::Position, e); }
  /// A pointer expression as a pointer to `element`.
  Code pointer(Expr e, DType element, bool isConst);
  /// A statement, without its semicolon.
  Code store(const Store& store, bool inParallelLoop);
  /// The end of the parameter that `data` points into, if that may lie inside a word. Allocations are whole words.
  Expr raggedEndOf(const Var* data);

  // For the functions that print calls and vectors.

  struct Pointer {
    Code code;
    DType element;
    bool isConst;
  };

  Frame& frame() { return frame_; }
  Prelude& prelude() { return prelude_; }
  Code integer(int64_t value, DType type);
  Code convert(Expr value, DType to);
  /// A float as a `float` or a `double`.
  Code widened(Expr e);
  /// Rounds a number of the type `from` to a float type.
  Code rounded(Code number, DType type, DType from = kFloat32);
  /// Cuts an integer down to a type that C has promoted.
  Code wrapped(Code number, DType type);
  Code choice(Expr condition, Expr ifTrue, Expr ifFalse);
  void requireArithmetic(Expr e);
  Expr positionOf(const Buffer& buffer, Exprs indices, SourceLoc loc);
  Pointer address(const Buffer& buffer, Expr position, bool reads = true);
  Pointer pointer(Expr e);
  Code bitCast(Code value, DType from, DType to);

 private:
  /// What an integer is for, which says whether it may overflow.
  enum class Role : uint8_t { Position, Stored, Other };

  // scalars.cpp
  Code inRole(Role role, Expr e);
  Code real(double value, DType type, SourceLoc loc);
  Code unary(const Unary& unary);
  Code binary(const Binary& binary);
  Code infixOnIntegers(const Binary& binary);
  Precedence appendOperator(std::string& out, const Binary& binary);
  Precedence appendOperand(std::string& out, Expr e, bool isImplicit);
  Code floatArithmetic(const Binary& binary);
  Code narrowArithmetic(const Binary& binary);
  Code integerArithmetic(const Binary& binary);
  bool mayOverflow(const Binary& binary);
  Code modular(Expr e);
  Code division(const Binary& binary);
  Code shift(const Binary& binary);
  /// CUDA's name for the format, if it converts to and from `type`. Else empty.
  std::string_view cudaFloat8(DType type);
  Code letIn(const LetIn& let);

  // memory.cpp
  Code load(const Load& load);
  void requireReachable(const Buffer& buffer, SourceLoc loc);
  Code array(const Buffer& buffer, bool reads = true);
  Code destination(const Store& store, Expr position);
  Code bitPosition(Expr position, DType type);
  Code castPointer(Pointer pointer, DType element, bool isConst);

  Frame& frame_;
  Prelude& prelude_;
  Role role_ = Role::Other;
  /// The index that is being printed, less the positions that have been added to it.
  Expr index_ = nullptr;
};

// calls.cpp: `printCall` lists how each call is printed.
Code printCall(ExprPrinter& p, const Call& call);
/// A call to the entry point of another function, with `result` as the place for its value, if it has one.
Code callEntryPoint(ExprPrinter& p, const Call& call, std::string_view result);
[[noreturn]] void refuse(ExprPrinter& p, const Call& call);

// tensor_cores.cpp
Code wmma(ExprPrinter& p, const Call& call);
Code printPtx(ExprPrinter& p, const Call& call);
/// The C++ type of one element of an array of WMMA fragments.
std::string fragmentTypeName(Frame& frame, const Buffer& buffer);

// hopper.cpp
Code printHopper(ExprPrinter& p, const Call& call);

// vectors.cpp
Code printShuffle(ExprPrinter& p, const Shuffle& shuffle);
Code printBroadcast(ExprPrinter& p, const Broadcast& broadcast);

}  // namespace tirflat::codegen
