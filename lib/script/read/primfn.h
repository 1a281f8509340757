#pragma once

// The `primfn` text, which TVM 0.7 to 0.11 printed and never read. Each construct is handed to the part of the reader
// that knows its spelling in TVMScript, so both texts have one meaning.

#include "script/read/primfn_scanner.h"
#include "script/read/reader.h"
#include "tirflat/support/function_ref.h"

namespace tirflat::script {

/// Reads values. A name is defined where it is first printed, even inside an expression, and is unique in its function.
class PrimfnValues {
 public:
  PrimfnValues(Reader& r, SourceLoc start) : r(r), scan(*r.module.source, start) {}

  /// An expression, or anything else that an attribute may hold.
  Value value();
  /// `name` or `name: type`, as the variable that the name means here.
  Value variable();
  TypeSpec type();
  /// `[a, b]` or `[a:b, c:d]`
  Value list();
  Value dictionary();
  /// From `Buffer(` on, as the arguments of `T.Buffer`.
  Arguments bufferArguments(SourceLoc loc);
  /// Makes `name` mean a buffer, which is declared wherever it is used.
  Value defineView(AssignedName name, const Arguments& arguments);
  /// The element of `pointer[index]`, which counts scalars of the type `element`.
  const Load* placeBehind(Value pointer, DType element, Value index, Value predicate);
  /// `if condition`, on the same line. Absent if it is not there.
  Value guard() { return scan.accept("if ") ? value() : Value{}; }
  /// `value`, whose type must be `type`.
  Value typed(Value value, DType type);

  AssignedName name() {
    const SourceLoc loc = scan.loc();
    return {r.symbols.intern(scan.word()), loc};
  }
  /// `T.callee(...)`
  Value call(std::string_view callee, ListArg<Value> arguments, SourceLoc loc) {
    return callBuiltin(r, r.symbols.intern(callee), {callee, loc, arguments});
  }
  /// Calls `item` up to `close`, with commas between.
  void each(std::string_view close, FunctionRef<void()> item);

  Reader& r;
  PrimfnScanner scan;
  /// The variable of each name as it was first printed. A statement that gives it a value defines a copy.
  std::unordered_map<const Symbol*, const Var*> declared;
  /// On the line at hand.
  bool leavesSelectOpen = false;

 private:
  Value term();
  Value literal(std::string_view text, SourceLoc loc);
  Value named();
  Value parenthesized(SourceLoc loc);
  Value function(std::string_view callee, SourceLoc loc);
  Value intrinsic(SourceLoc loc);
  Value target(SourceLoc loc);
  Value meta(SourceLoc loc);
  bool atDeclaration(const Symbol* symbol) const;
  void agreeOnBFloat16(std::span<Value> operands, DType result = kVoid);

  /// Before flattening, a pointer is first printed within its buffer, and has whatever memory that is given.
  std::unordered_map<const Symbol*, Symbol*> bufferOfPointer_;
  Value metadata_;
};

/// `meta[tir.CommReducer][index]`, from the JSON of the metadata section.
Value reducerInMetadata(Reader& r, Value metadata, int64_t index);

/// Whether the text is in this format, and not TVMScript.
bool isPrimfnText(const Source& source);
void outlinePrimfns(ModuleOutline& module, ModuleEnvironment& environment);
/// The signature and the statements, in an open scope.
void parsePrimfn(Reader& r, const FunctionOutline& outline);

}  // namespace tirflat::script
