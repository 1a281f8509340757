#pragma once

// The state of printing one function, and the parts of the printer, by the file that holds them.
// Whatever is printed reads back, and then prints the same.

#include "script/print/namer.h"
#include "script/print/writer.h"
#include "script/syntax.h"
#include "tirflat/support/origins.h"

namespace tirflat::script {

class Printer {
 public:
  /// `from` is the dialect that the function was read in.
  Printer(std::string& text, const Function& function, const ModuleEnvironment& environment, Dialect from, Dialect to)
      : function(function),
        environment(environment),
        dialect(to),
        build(scratch),
        names(function, environment, build.arena()),
        from_(from),
        writer_(text) {}

  const Function& function;
  const ModuleEnvironment& environment;
  Dialect dialect;
  /// Owns the expressions that the text needs and the IR does not hold, such as an extent.
  Function scratch;
  Builder build;
  Namer names;
  /// The loop that each variable counts.
  VarMap<const For*> loops;
  /// The symbols that the module declares.
  VarMap<bool> isTypeVariable;
  /// Variables and buffers go by their own names, as in a message.
  bool usesOwnNames = false;
  /// TVM leaves a lambda to Python, whose `and`, `or` and `not` do not work on expressions.
  bool inLambda = false;
  bool inKernel = false;
  bool hasBlocks = false;
  /// Whether a buffer with no `layout=` would be given one.
  bool hasDefaultLayouts = false;
  /// Levels of four spaces.
  size_t indent = 0;
  bool marksOrigins = false;
  /// Of the lines that are being printed.
  SourceLoc origin;

  bool isClassic() const { return dialect == Dialect::Classic; }
  /// Whether the text was read in a dialect on the other side of the change to `tirx`.
  bool converts() const { return (from_ == Dialect::Classic) != isClassic(); }
  bool wasReadAs(Dialect other) const { return from_ == other; }

  /// Text and integers as they stand, and anything else through its `print`.
  template <class... Parts>
  void out(const Parts&... parts) {
    (put(parts), ...);
  }
  void startLine() {
    if (marksOrigins) [[unlikely]]
      markOrigin();
    writer_.spaces(4 * indent);
  }
  void startStatement() {
    statement_ = {writer_.size(), indent};
    startLine();
  }
  /// A whole line that belongs to the statement above it.
  void line(const auto&... parts) {
    startLine();
    out(parts..., '\n');
  }
  void statement(const auto&... parts) {
    startStatement();
    out(parts..., '\n');
  }
  /// Prints a line ahead of the statement that is being printed, to declare something that it turns out to name.
  void insertDeclaration(const auto&... parts) {
    const size_t first = writer_.size();
    const LineStart statement = std::exchange(statement_, {first, statement_.indent});
    writer_.spaces(4 * statement.indent);
    out(parts..., '\n');
    writer_.moveBack(first, statement.offset);
    statement_ = {statement.offset + writer_.size() - first, statement.indent};
  }

  /// Calls `print` for each item, with commas between them.
  template <class Items, class Print>
  void commaSeparated(const Items& items, const Print& print) {
    bool first = true;
    for (const auto& item : items) {
      if (!std::exchange(first, false)) out(", ");
      print(item);
    }
  }

 private:
  struct LineStart {
    size_t offset = 0;
    size_t indent = 0;
  };

  [[gnu::noinline]] void markOrigin() { writer_.put(originMark(origin)); }

  template <class Part>
  void put(const Part& part) {
    if constexpr (requires { writer_.put(part); }) {
      writer_.put(part);
    } else {
      print(*this, part);
    }
  }

  Dialect from_;
  Writer writer_;
  LineStart statement_;
};

template <class T>
void print(Printer& p, std::span<const T> items) {
  p.commaSeparated(items, [&](const T& item) { p.out(item); });
}

// expression.cpp

/// In brackets if it binds more loosely than `loosest`.
void print(Printer& p, Expr e, Precedence loosest = Precedence::Lowest);
/// A literal without its type, where the place gives that.
void printBareLiteral(Printer& p, Expr literal);
/// `(a, b)` or `(a,)`
void printTuple(Printer& p, Exprs list);
/// `A[i, j]`. With `slices`, a contiguous ramp is `A[i:i + 4]`.
void printElement(Printer& p, const Buffer* buffer, Exprs indices, bool slices = true);
void print(Printer& p, const Region& region);
/// `"float32"`
void print(Printer& p, DType type);
struct Quoted {
  std::string_view text;
};
void print(Printer& p, Quoted quoted);
inline bool isPlainHandle(const Var* var) { return var->pointee.isVoid() && var->scope == Scope{}; }
/// `T.int32` or `T.handle("float32", "global")`
void printType(Printer& p, const Var* var);
/// `n = T.int32()`
struct FreeVariable {
  const Var* var;
  std::string_view name;
};
void print(Printer& p, FreeVariable free);

// datum.cpp

void print(Printer& p, const Datum* datum);
/// `{"key": value}`
void print(Printer& p, Annotations entries);
/// `, key=value` for each. `first` leaves out the first comma.
void printKeywords(Printer& p, Annotations keywords, bool first = false);
/// `, annotations={...}`, or nothing.
void printAnnotations(Printer& p, Annotations annotations);
/// With the prefix `tir.` or `tirx.` that the dialect uses.
void printKey(Printer& p, std::string_view key);

// buffer.cpp

/// Refuses what the other dialect has no meaning for.
void refuseConversion(const Printer& p, bool meaningless, SourceLoc loc, std::string_view what);

struct BufferStyle {
  bool withData = false;
  /// `offset_factor=` alone makes no variable of the offset.
  bool isStorage = false;
  bool withScope = true;
  bool alwaysDType = false;
  /// In a signature, where a size that names a variable of the function is a string.
  bool quotesSizes = false;
};
/// The shape and all that follows it in the call that makes `buffer`.
struct BufferDescription {
  const Buffer& buffer;
  BufferStyle style;
};
void print(Printer& p, const BufferDescription& description);
/// The name of `buffer`, which is declared first if it has none.
void print(Printer& p, const Buffer* buffer);
// Each of these starts and ends its own lines.
void printAllocate(Printer& p, const Allocate& allocate);
void printDeclare(Printer& p, const Declare& declare);
void printRealize(Printer& p, const Realize& realize);
void printBind(Printer& p, const Bind& bind);
void printMatch(Printer& p, const Bind& bind);
void printBlockBuffer(Printer& p, const Buffer* buffer);

// statement.cpp

/// At the current indentation, in the current scope.
/// Prints nothing and gives false unless TVM spells the call as a PTX instruction.
bool printInstruction(Printer& p, const Call& call);
void printTensorMap(Printer& p, const Var* var, const Call& call);
void printStatements(Printer& p, Body body);
/// From the colon on, in a scope of its own.
void printSuite(Printer& p, Body body);

// block.cpp

void printBlock(Printer& p, const Block& block);
/// Leaves out a root block that reading would put back.
void printFunctionBody(Printer& p, Body body);

}  // namespace tirflat::script
