#pragma once

// The state of reading one function, and the parts of the reader, by the file that holds them.
//
// There is no syntax tree. An expression is evaluated to a `Value` as it is parsed, and a statement is appended to the
// innermost open body. `with F() as x:` is `x = F()` in a scope of its own, so both spellings share one mechanism.

#include <unordered_set>
#include <vector>

#include "script/read/lexer.h"
#include "script/read/module.h"
#include "tirflat/ir/builder.h"
#include "tirflat/ir/id_map.h"

namespace tirflat::script {

struct Listener;

using ValueList = SmallVector<Value>;

/// A name that a statement defines.
struct AssignedName {
  Symbol* symbol;
  SourceLoc loc;
};
using AssignedNames = std::span<const AssignedName>;

struct VarInfo {
  enum class State : uint8_t {
    Defined,
    /// Declared, as by `n = T.int32()`. A statement may still give it a value; else the caller does.
    Free,
    /// Free, and part of a buffer that exists, so that only the caller can give it.
    Symbolic,
    /// Free, and a statement has defined a copy of it.
    Copied,
    /// Free, and bound by `T.Let`.
    LetBound,
    /// The `data` of an unbound buffer.
    Unbound,
  };
  State state = State::Defined;
  /// Made by `offset_factor=`, by a quoted dimension or by `TypeVar`, and not by a declaration.
  bool implied = false;
  /// For an unbound buffer's `data`, whether a realize or a bind has taken it.
  bool realized = false;
  /// Defined by a bind, so that binding the same view again defines another.
  bool boundByView = false;
  /// One more than its place among the parameters, or 0.
  uint32_t parameter = 0;
  /// The tag of `T.env_thread` or of a launch.
  Expr threadTag = nullptr;
  /// For `n = 4 * m`, a short value with no other such variable in it.
  Expr shortValue = nullptr;
  /// The loop that it counts.
  const For* loop = nullptr;
  /// The buffer whose `data` it is.
  const Buffer* owner = nullptr;
  /// For the `data` of a bound view, what the view is a copy of.
  const Buffer* unbound = nullptr;
  /// The copy of this pointer that an allocation with `data=` last defined.
  const Var* storage = nullptr;

  bool awaitsValue() const { return state == State::Free || state == State::Copied; }
};

/// A block whose lists are still growing.
struct OpenBlock {
  /// Null for the implicit root.
  Block* node = nullptr;
  /// What was made before the block opened has a lower id.
  uint32_t firstVar = 0;
  uint32_t firstBuffer = 0;
  SmallVector<BlockAxis> axes;
  SmallVector<const Buffer*> buffers;
  StmtList matches;
  bool hasReads = false;
  bool hasWrites = false;
};

/// `buffer_dim_align` or `realize_scope`, waiting for its realize.
struct RealizeHint {
  const Buffer* buffer;
  /// Set for `realize_scope`.
  std::optional<std::string_view> scope;
  DimAlign alignment;
  /// One more than the index of the buffer's previous hint, or 0.
  size_t previous = 0;
  bool used = false;
};

class Reader {
 public:
  Reader(const ModuleOutline& module, const ModuleEnvironment& environment, Function& function, Arena& scratch,
         Diagnostics& diagnostics);

  const ModuleOutline& module;
  const ModuleEnvironment& environment;
  Function& function;
  Diagnostics& diagnostics;
  Builder build;
  /// For values, which the function does not need once it is read.
  Arena& scratch;
  SymbolTable symbols;
  Lexer lex;
  /// Null unless the text is read for an editor.
  Listener* listener = nullptr;

  VarMap<VarInfo> vars;
  std::vector<const Var*> freeVars;
  std::vector<Param> params;
  std::vector<Annotation> attributes;
  std::vector<OpenBlock> blocks;
  bool sawBlock = false;
  bool sawAsyncScope = false;
  bool sawTensorMap = false;
  /// The launch that `T.thread_id` and its kin share.
  For* threadLaunch = nullptr;
  int expressionDepth = 0;
  /// In the arguments of `T.reads` or `T.writes`, which may read a buffer that the block allocates further down.
  bool inRegions = false;
  /// Whether a name that is not bound may be a size that the signature introduces.
  enum class NewSizes : uint8_t { None, DeclaredLater, Any } newSizes = NewSizes::None;
  /// Stands at the opening bracket of the parameters.
  std::optional<Lexer> signature;
  /// The types that the function declares for names, gathered only if the signature uses one early.
  std::optional<std::unordered_map<const Symbol*, DType>> declaredTypes;
  /// The places of the scalars that are never assigned again, gathered only if there is a scalar.
  std::optional<std::unordered_set<uint32_t>> constantScalars;

  bool hasMutableScalars() const { return environment.hasMutableScalars; }
  /// The builder, making nodes at `loc`.
  Builder& at(SourceLoc loc) {
    build.loc = loc;
    return build;
  }
  Value list(Values items, SourceLoc loc, Kind kind = Kind::List) {
    return {.kind = kind, .loc = loc, .items = scratch.make(scratch.copy(items))};
  }
  Value type(const TypeSpec& spec, SourceLoc loc) {
    return {.kind = Kind::Type, .loc = loc, .type = scratch.make(spec)};
  }
  Value string(std::string_view text, SourceLoc loc) {
    return {.kind = Kind::String, .loc = loc, .expr = at(loc).string(text)};
  }

  /// A scope ends the names, bodies and hints that were opened in it.
  struct Mark {
    size_t bindings, bodies, hints;
  };
  Mark mark() const { return {shadowed_.size(), bodies_.size(), hints_.size()}; }
  Mark openScope(SourceLoc loc);
  void closeScope(Mark mark);
  int depth() const { return depth_; }

  void bind(Symbol* symbol, Value value);
  void bind(AssignedName assigned, const Var* var) { bind(assigned.symbol, Value::of(var, assigned.loc)); }
  /// What a name means that no statement of the function binds.
  Value lookUpGlobal(Symbol* symbol, SourceLoc loc);

  const Var* makeVar(std::string_view name, const TypeSpec& type, SourceLoc loc);
  const Var* declareFree(std::string_view name, const TypeSpec& type, SourceLoc loc, bool implied = false);
  /// A fresh variable for a statement to define in place of `declared`, whose name means it from here on.
  const Var* defineCopy(const Var* declared, DType type);
  /// The variable that `var` stands for here: its copy, or the storage of its unbound buffer. Else `var` itself.
  const Var* current(const Var* var);

  void emit(Stmt s) { statements_.push_back(s); }
  /// Whether nothing stands in the body of the innermost block yet.
  bool atBlockHead() const {
    return bodies_.empty() ? statements_.empty()
                           : bodies_.back().owner == blocks.back().node && bodies_.back().owner &&
                                 bodies_.back().firstStatement == statements_.size();
  }
  /// Removes the statements from `first` on.
  Body takeStatements(size_t first);
  /// What is emitted until the scope ends becomes `body`. Then `owner`, unless it is null, is emitted.
  void openBody(StmtNode* owner, Body& body, SourceLoc loc);
  template <class Node>
  Node* openStatement(SourceLoc loc) {
    Node* node = build.arena().make(Node{});
    node->loc = loc;
    openBody(node, node->body, loc);
    return node;
  }

  void addHint(RealizeHint hint);
  /// Moves the hints for `unbound` into `realize`.
  void applyHints(const Buffer* unbound, Realize& realize);

 private:
  struct Shadowed {
    Symbol* symbol;
    Value binding;
    int depth;
  };
  struct OpenBody {
    StmtNode* owner;
    Body* body;
    size_t firstStatement;
  };

  std::vector<Shadowed> shadowed_;
  std::vector<OpenBody> bodies_;
  std::vector<Stmt> statements_;
  std::vector<RealizeHint> hints_;
  BufferMap<size_t> lastHint_;
  int depth_ = 0;
};

/// What a name means outside the function. Absent if nothing.
Value globalNamed(Reader& r, Symbol* symbol, SourceLoc use);

// expression.cpp: the grammar of expressions.

Value parseExpression(Reader& r);
/// Also `a, b` without brackets.
Value parseExpressionList(Reader& r);
/// Holds the arguments of one call while it is made.
class ArgumentList : public Arguments {
 public:
  /// Reads from the opening bracket to the closing one.
  ArgumentList(Reader& r, std::string_view callee, SourceLoc loc);
  ArgumentList(const ArgumentList&) = delete;

 private:
  ValueList positional_;
  SmallVector<Keyword, 4> keywords_;
};
/// Reads the text of a string, such as "n + 1", as an expression.
Value parseQuoted(Reader& r, Value text);
/// The body of a lambda, whose parameters become `parameters`, of the given types.
Value applyLambda(Reader& r, Value lambda, std::span<const DType> types, VarList& parameters);

// operators.cpp: Python's arithmetic on numbers, and TVM's on expressions.

Value applyUnary(Reader& r, Tok op, Value operand, SourceLoc loc);
Value applyBinary(Reader& r, Tok op, Value left, Value right, SourceLoc loc);
/// One node, with the operands promoted.
Expr makeBinary(Reader& r, BinaryOp op, Value left, Value right, SourceLoc loc);
/// Both as expressions of one type.
std::array<Expr, 2> promoted(Reader& r, Value left, Value right);

// convert.cpp: a value in the role that its place gives it.

Expr convertToExpr(Reader& r, Value value);
inline Expr toExpr(Reader& r, Value value) { return value.is(Kind::Expr) ? value.expr : convertToExpr(r, value); }
/// Cast or broadcast as needed. A number becomes a literal of that type.
Expr toExpr(Reader& r, Value value, DType type);
Expr toCondition(Reader& r, Value value);
/// Null for none, or for one that is always true.
Expr toOptionalCondition(Reader& r, Value value);
Expr toIndex(Reader& r, Value value);
/// `e` with each variable that has a `shortValue` replaced by it.
Expr withShortValues(Reader& r, Expr e);
/// Brings integers to the widest of their types. Null ones are skipped.
DType unifyIndices(Reader& r, std::initializer_list<Expr*> indices);
/// An extent, `(start, end)` or `T.Range(start, end)`.
Range toDomain(Reader& r, Value value);
inline bool isOneElement(const Buffer& buffer) { return buffer.rank() == 1 && isLiteral(buffer.shape[0], 1); }
/// The elements of a list. Any other value is a list of itself, and the result borrows it.
Values itemsOf(const Value& value);
Exprs toExprs(Reader& r, Value list);
int64_t toInteger(Value value, int64_t lowest = INT64_MIN, int64_t highest = INT64_MAX);
bool toBool(Value value);
std::string_view toString(Value value);
DType toDType(Value value);
/// Global if there is none.
inline Scope toScope(Value name) { return name ? Scope::named(toString(name)) : Scope{}; }
const Var* toVar(Value value);
const Datum* toDatum(Reader& r, Value value);
/// Also takes what is no expression.
Expr toOperand(Reader& r, Value value);
Annotations toAnnotations(Reader& r, Value dict);
Annotations toAnnotations(Reader& r, std::span<const Keyword> keywords);
/// Keeps the last value of each key, in the place of the first.
Annotations withoutRepeats(Reader& r, Annotations annotations);
/// Refuses a value that is too large to be used in two places, since that doubles the program each time.
void checkShareable(Value value);

// call.cpp: the calls that give a value.

Value callBuiltin(Reader& r, Symbol* name, const Arguments& arguments);
Value callFunction(Reader& r, std::string_view name, const Arguments& arguments);
Value makeStatementCall(Reader& r, BuiltinKind kind, const Arguments& arguments, Value self = {});
Value makeObject(Reader& r, std::string_view name, const Arguments& arguments);
/// `T.Buffer[...]`, `T.let[...]`, `T.S[...]`
Value subscriptBuiltin(Reader& r, Symbol* name, Values items, SourceLoc loc);

// intrinsic_call.cpp: the calls that stay calls.

/// `type` is the result type, where the text gives it apart from the arguments.
Expr makeCall(Reader& r, Intrinsic op, std::string_view name, const Arguments& arguments, Value type = {});
/// Gives a call whose type the text does not say the type that its place asks for.
Expr assumeType(Reader& r, Expr e, DType type);

// access.cpp: subscripts, members and methods of buffers.

Value subscriptBuffer(Reader& r, Value buffer, Values items, SourceLoc loc);
/// Reads a call's arguments if `name` is a method.
Value readMember(Reader& r, Value object, Symbol* name, SourceLoc loc);
const Load* toLoad(Reader& r, Value place);
Subscript toSubscript(Reader& r, Value value);
Region toRegion(Reader& r, Value value);
/// A number, or a multiple of `T.vscale()`, which gives a negative count.
int toLanes(Reader& r, Value value);
void emitStore(Reader& r, const Load& place, Value value, SourceLoc loc);
/// `buffer[indices]` under a predicate, as `vload` and `vstore` reach it. `lanes` is 0 to leave the indices as given.
const Load* vectorPlace(Reader& r, Value buffer, Value indices, int lanes, Value predicate);
/// `pointer[index]` as `T.load` and `T.store` reach it.
const Load* pointerPlace(Reader& r, Value pointer, DType element, Value index, Value predicate);

// layout.cpp

Value callLayout(Reader& r, BuiltinKind kind, const Arguments& arguments);
Value makeIters(Reader& r, BuiltinKind kind, Values items, SourceLoc loc);
/// `+` and `@`
Value combineLayouts(Reader& r, Tok op, Value left, Value right, SourceLoc loc);
const TileLayout* toLayout(Value value);

// buffer.cpp: the definitions of buffers.

void defineBuffer(Reader& r, const StatementCall& call, AssignedName assigned);
void defineParameterBuffer(Reader& r, const StatementCall& call, AssignedName assigned, Param& param);
/// A mutable scalar, or with a shape a local array.
const Buffer* defineLocal(Reader& r, AssignedName assigned, DType dtype, Exprs shape = {});
void realizeBuffer(Reader& r, const Arguments& arguments);
void bindBuffer(Reader& r, Value buffers, Value bounds, SourceLoc loc);
/// If `element` is of an unbound buffer that nothing has given memory, the caller gives it.
void leaveMemoryToCaller(Reader& r, Value element);
/// Declares the unbound buffer whose `data` is `unboundData` over the pointer `data`.
void placeUnbound(Reader& r, const Var* unboundData, const Var* data, SourceLoc loc);
/// The buffer that a use of `unbound` means here. Refuses one with no storage.
const Buffer* useUnbound(Reader& r, const Buffer* unbound, SourceLoc loc);

// view.cpp

Buffer describeView(Reader& r, const StatementCall& call, AssignedName assigned);

// statement.cpp: the grammar of statements.

/// From the colon to the end of the statements under it.
void parseSuite(Reader& r);
void endStatement(Reader& r);
/// `a` or `a, b`, perhaps in brackets. False, with the lexer wherever it stopped, if they are not all names.
bool parseAssignedNames(Reader& r, SmallVector<AssignedName>& names);

// statement_call.cpp: what assignments and the calls that are statements do.

void assign(Reader& r, AssignedNames names, Value value);
void assignAnnotated(Reader& r, AssignedName assigned, Value annotation, Value value);
void execute(Reader& r, const StatementCall& call, AssignedNames names);
/// Whether `call` is an attribute that TVM prints around a definition which outlives it.
bool wrapsDefinition(const Reader& r, const StatementCall& call);
void evaluate(Reader& r, Value value);
void emitAssert(Reader& r, Value condition, Value message, SourceLoc loc);
void emitJump(Reader& r, JumpKind kind, Value value, SourceLoc loc);
void expectNames(const StatementCall& call, AssignedNames names, size_t count);

// constant_scalars.cpp

/// Whether the scalar that `assigned` defines is only ever read.
bool isNeverReassigned(Reader& r, AssignedName assigned);
/// Turns the attributes that commit and wait for `cp.async` into calls.
void spellOutAsyncScopes(Reader& r);
/// The intrinsic that an opaque call of `T.ptx` or `T.cuda` stands for, or else that call.
Expr recognizeInstruction(Reader& r, const Call* call);
void bindTensorMaps(Reader& r);

// loop.cpp

void openLoops(Reader& r, Value range, AssignedNames names, SourceLoc loc);
void launchThread(Reader& r, Value thread, Value extent, AssignedNames names, SourceLoc loc, Expr tag = nullptr);
void defineScopeIds(Reader& r, const StatementCall& call, AssignedNames names);

// block.cpp

void executeInBlock(Reader& r, const StatementCall& call, AssignedNames names);
/// Whether `e` can be evaluated at the head of the innermost block.
bool precedesBody(Reader& r, Expr e);
/// Fills in the lists of the innermost block, whose body has ended.
void closeBlock(Reader& r);

// infer_regions.cpp

void inferRegions(Reader& r, const OpenBlock& block);

// function.cpp

/// A size that the signature uses before it is declared. Null if `symbol` is none.
const Var* introduceSize(Reader& r, Symbol* symbol, SourceLoc loc);

}  // namespace tirflat::script
