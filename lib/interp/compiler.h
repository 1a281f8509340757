#pragma once

// Turns a function into `Code`, so that names, types and scopes are resolved once and not at every step.
// A vector becomes one register for each of its lanes, and a call to another function is expanded in place.

#include <unordered_map>

#include "interp/loop_survey.h"
#include "interp/machine.h"
#include "tirflat/ir/data_values.h"
#include "tirflat/support/function_ref.h"
#include "tirflat/support/override.h"

namespace tirflat::interp {

/// A register for each lane of a vector.
using Value = SmallVector<Reg, 4>;

/// The indices from `begin` that a buffer has along one dimension, and the elements from one to the next.
struct Dimension {
  Reg begin;
  Reg extent;
  Reg stride;
};

/// A buffer whose geometry has been evaluated.
struct View {
  const Buffer* buffer;
  Reg data;
  Reg offset;
  std::span<const Dimension> dimensions;
  /// The extents and strides of the layout's shard, and its offset.
  std::span<const Dimension> shard;
  Reg layoutOffset;
  /// A view that `Bind` defines only renames elements: those of `source`, from `corner` on.
  const View* source = nullptr;
  std::span<const Reg> corner;
};

/// A `TensorMap` whose sizes have been evaluated.
struct CompiledMap {
  Expr array;
  Reg data;
  DType element;
  std::span<const Reg> extents, strides;
  std::span<const int> box;
  int64_t boxBytes;
  int swizzle;
};

/// What is known of the names of one expansion of a function.
struct Frame {
  const Function& function;
  const Frame* caller;
  DataValues data{function};
  VarMap<std::span<const Reg>> vars;
  BufferMap<const View*> views;
  /// The memory that a pointer is known to point into.
  VarMap<Memory*> origins;
  VarMap<const CompiledMap*> tensorMaps;
  /// What a `return` leaves.
  Value result;
};

class Compiler {
 public:
  Compiler(Machine& machine, const Program& program);

  // The entry point: first its scalars, then its arrays, then its body.

  /// Every lane of a vector gets the value.
  void defineScalar(const Var* var, Word value);
  struct Parameter {
    Memory* memory;
    /// Evaluates the geometry, and makes the memory large enough for it.
    Code allocate;
    /// Null for a bare pointer.
    const View* view;
  };
  Parameter defineArray(const Param& param, DType dtype);
  Code compileBody();
  /// Holds the returned value once the body has run.
  const Value& result() const { return entry_.result; }

  // What is known here.

  const Mode& mode() const { return machine_.mode; }
  bool inKernel() const { return kernel_ != nullptr; }
  /// Whether the code runs under a `Cluster`.
  bool runsFreely() const { return kernel_ && kernel_->runsFreely; }
  /// Null unless it is the variable of one.
  const CompiledMap* tensorMap(Expr e) const { return e->as<Var>() ? frame_->tensorMaps.get(e->as<Var>()) : nullptr; }
  /// Of the enclosing "reduce_scope". Null if there is none.
  const Reducer* reducer() const { return reducer_; }
  /// The memory that a pointer is known to point into, or null.
  const Memory* originOf(const Var* pointer) const { return frame_->origins.get(pointer); }

  // Making code and registers: compiler.cpp.

  /// Adds an operation, which may capture only plain data.
  template <class Body>
  void emit(Body body) {
    push({[](const void* closure, Machine& machine) { (*static_cast<const Body*>(closure))(machine); },
          arena_.make(body)});
  }
  /// A register that holds `compute(machine, lane, operands...)`. It varies along `axes` and as its operands do.
  /// `compute` gets whatever words they hold, numbers or not.
  template <class Compute, class... Regs>
  Reg mapAlong(Axes axes, Compute compute, Regs... operands) {
    const Reg result = fresh((axes | ... | operands.axes), (false || ... || operands.isData));
    if (result.axes == 0) {
      emit([=](Machine& m) { m[result] = compute(m, m.active().front(), m[operands]...); });
    } else {
      emit([=](Machine& m) { forEachLane(m, compute, m.column(result).words, m.column(operands)...); });
    }
    return result;
  }
  template <class Compute, class... Columns>
  static void forEachLane(Machine& m, const Compute compute, Word* result, Columns... operands) {
    for (Lane lane : m.active()) result[lane] = compute(m, lane, operands[lane]...);
  }
  /// The same for a `compute` that gets only numbers. Other words take their result from the `meaning`.
  template <class Compute, class... Regs>
  Reg mapAs(const Meaning& meaning, Compute compute, Regs... operands) {
    return sign(meaning, mapAlong(0, compute, operands...), {operands...});
  }
  /// The same for two operands, where `quickly(machine, result)` may do all lanes at once, and says whether it did.
  template <class Quickly, class Compute>
  Reg mapQuickly(const Meaning& meaning, Quickly quickly, Compute compute, Reg a, Reg b) {
    if ((a.axes | b.axes) == 0) return mapAs(meaning, compute, a, b);
    const Reg result = fresh(a.axes | b.axes, a.isData || b.isData);
    emit([=](Machine& m) {
      if (!quickly(m, result)) forEachLane(m, compute, m.column(result).words, m.column(a), m.column(b));
    });
    return sign(meaning, result, {a, b});
  }
  template <class Compute, class... Regs>
  Reg map(Compute compute, Regs... operands) {
    return mapAs({}, compute, operands...);
  }
  template <class T>
  std::span<const T> keep(std::span<const T> items) {
    return arena_.copy(items);
  }

  void push(Op op);
  /// The code that `compile` emits, apart from the code so far.
  Code capture(FunctionRef<void()> compile);
  Reg fresh(Axes axes, bool isData = true);
  /// Traps unless it holds a number, as an index, a bound or a condition must.
  Reg number(Reg reg, SourceLoc loc);
  Reg constant(Word value);
  /// What a value that is read from memory varies with.
  Axes perLane() const { return kernel_ || inLanes_ ? kAnyLane : Axes{0}; }
  void assign(Reg target, Reg source);
  void define(const Var* var, const Value& value);
  Where where(SourceLoc loc) const { return {loc, loops_}; }
  const AccessSite* accessBy(const Call& call, bool byWarp = false);
  /// Traps with the text that `explain(machine, lane)` gives, where `holds` is false.
  template <class Explain>
  void require(Reg holds, SourceLoc loc, Explain explain) {
    emit([holds, explain, at = where(loc)](Machine& m) {
      const Column truth = m.column(holds);
      for (Lane lane : m.active()) {
        if (truth[lane] == 0) m.fault(at, lane, explain(m, lane));
      }
    });
  }
  template <class... Parts>
  [[noreturn]] static void refuse(SourceLoc loc, const Parts&... parts) {
    throw Trap(Trap::Cause::Unsupported, {Severity::Error, loc, concat(parts...), {}});
  }

  // Expressions: compile_exprs.cpp.

  Value value(Expr e);
  /// A scalar of data, which need not be a number.
  Reg operand(Expr e);
  /// A scalar that is a `number`.
  Reg scalar(Expr e) { return number(operand(e), e->loc); }
  /// A condition that always holds, and so decides nothing.
  Reg claim(Expr e);
  Value variable(const Var& var);
  Value binary(const Binary& node);
  Value shuffle(const Shuffle& node);
  /// Evaluates one side of `choice` only, or both where the condition is abstract.
  Value choose(Expr choice, Reg condition, FunctionRef<Value()> ifTrue, FunctionRef<Value()> ifFalse);
  void branch(Reg condition, Code ifTrue, Code ifFalse);
  /// If data makes this choice, and the run `covers` them, notes the ways that it goes.
  void decide(const Binary& node, Reg left, Reg right, Reg result);

  // Operations on registers: compile_arithmetic.cpp.

  enum class Overflow : uint8_t { Wraps, Traps };
  /// For the operator at the top of `e`.
  Overflow overflowIn(Expr e);
  Reg apply(BinaryOp op, Reg a, Reg b, DType type, SourceLoc loc, Overflow overflow = Overflow::Wraps);
  /// In int64, for addresses.
  Reg address(BinaryOp op, Reg a, Reg b, SourceLoc loc);
  template <BinaryOp Op>
  Reg integerOp(Reg a, Reg b, DType type, SourceLoc loc, Overflow overflow = Overflow::Wraps);
  template <BinaryOp Op>
  Reg floatOp(Reg a, Reg b, DType type);
  Reg compare(BinaryOp op, Reg a, Reg b, DType type);
  Reg cast(Reg source, DType from, DType to, SourceLoc loc);
  Reg select(Reg condition, Reg ifTrue, Reg ifFalse, DType type = kInt64);

  // Calls and pointers: compile_calls.cpp.

  Value zeros(DType type);
  Value callByName(const Call& node);
  Reg advance(Reg pointer, Reg count, int bits, SourceLoc loc);

  // Reading and writing buffers: compile_accesses.cpp.

  static void requireStorable(DType type, SourceLoc loc);
  /// The indices of each element that an access names: one for each lane of its last index.
  std::vector<Value> indexLanes(Exprs indices);
  Reg addIndex(Reg offset, Reg index, const Dimension& dimension, bool checked, const View& view,
               const AccessSite& access);
  /// Unless `checked`, the indices may lie outside the view.
  Element locate(const View& view, Value indices, SourceLoc loc, bool checked);
  Reg throughLayout(const View& view, Reg element, SourceLoc loc);
  Reg addressOf(const Load& node);
  void forEachElement(const Buffer* buffer, Exprs indices, Expr predicate, SourceLoc loc,
                      FunctionRef<void(const Element&, int part, size_t lane)> access);
  Value load(const Load& node);
  void store(const Buffer* buffer, Exprs indices, const Value& stored, Expr predicate, SourceLoc loc);

 private:
  Reg sign(const Meaning& meaning, Reg result, std::initializer_list<Reg> operands);
  /// Adds to `uses_`. Null stands for any memory.
  void noteUse(Memory* memory, bool writes);
  Value expand(const Function& callee, const Call& node);
  void passArgument(Expr argument, const Param& param, Frame& callee);

  // Defining buffers: compile_buffers.cpp.

  const View& viewOf(const Buffer* buffer, SourceLoc loc);
  View* declare(const Buffer& buffer, Reg data);
  std::span<const Dimension> withStrides(const Buffer& buffer, std::span<Dimension> dimensions,
                                         std::span<const DimAlign> alignments);
  View* newView(const Buffer& buffer, Reg data, std::span<const Dimension> dimensions);
  std::pair<Reg, Reg> reach(const View& view);
  Memory& newMemory(const Buffer& buffer, Scope scope);
  void reserve(Memory& memory, View& view, Expr condition);
  void resize(Memory& memory, Reg elements);
  Memory& allocate(const Buffer& buffer, Expr condition);
  void initialize(const Allocate& node, Memory& memory);
  void realize(const Realize& node);
  Dimension bounds(const Range& range, SourceLoc loc);
  void bind(const Bind& node);
  void bindGeometry(const Bind& node, View& view);
  void requireEqual(const Bind& node, std::string_view what, Reg stated, Reg actual);
  void requireWithin(const View& source, size_t axis, const Dimension& region, SourceLoc loc);
  Reg placeInTaggedMemory(const Var& var, Reg pointer);

  /// Gives the pointer to its array. In compile_hopper.cpp.
  Reg defineTensorMap(const Var* var, const Call& node);

  // Loops: compile_loops.cpp.

  struct LoopBody {
    Code code;
    /// The statements in it, but for those of inner loops.
    int64_t steps;
    bool jumps;
  };
  /// Where a region begins: how many `uses_` and memories there are.
  struct RegionStart {
    size_t uses;
    uint32_t memories;
  };
  LoopBody loopBody(Body stmts, const For* loop = nullptr);
  void serialLoop(const For& node);
  void laneLoops(const For& node, int depth);
  Region region(const For& node, Region::Kind kind, RegionStart start);
  bool isIndependent(const For& node) const;
  Reg stepOf(const For& node);
  void whileLoop(const While& node);
  void maskedLoop(Code test, Reg goesOn, const LoopBody& inner, Code next, SourceLoc loc);

  // Other statements: compile_stmts.cpp.

  /// The definitions in it end with it.
  void body(Body stmts);
  void releaseMemories(size_t first);
  void stmt(Stmt s);
  void let(const Let& node);
  void assertion(const Assert& node);
  void block(const Block& node);
  void blockContents(const Block& node);
  void jump(const Jump& node);

  // Threads: compile_threads.cpp.

  void kernel(const For& node);
  void hoistLets(Expr e, const std::unordered_map<const Var*, const Let*>& lets, const For& launch);
  Reg extentOf(const For& node);
  void launch(const For& node);
  Reg coordinate(int axis);
  void threadBody(const For& node, Reg which);
  void virtualThreads(const For& node);
  struct Turns;
  void inAxisOrder(FunctionRef<void()> compile);
  void takeTurns(Turns& turns, Axes axes, const Value& positions, Value state, FunctionRef<void()> compile);

  struct Kernel {
    const Frame* frame;
    std::array<Reg, kThreadAxes> blockIndex;
    /// The open launches of virtual threads, which are the axes after the threads'.
    std::vector<const For*> virtualThreads;
    /// Whether an allocation here that names no memory is a thread's own.
    bool allocatesLocally = false;
    /// The axes along which the enclosing reduction block runs one thread at a time.
    Axes serialAxes = 0;
    /// Set between the outermost of the loops directly around a reduction block and that block.
    Turns* turns = nullptr;
    /// The memories up to this one were allocated outside.
    uint32_t firstMemory = 0;
    bool runsFreely = false;
  };

  Machine& machine_;
  const Program& program_;
  Arena arena_;
  std::vector<Op> code_;
  int64_t opCount_ = 0;
  uint32_t liveColumns_ = 0;
  uint32_t mostColumns_ = 0;
  int64_t statementCount_ = 0;
  int64_t jumpCount_ = 0;
  /// Of the statement at hand.
  SourceLoc loc_;

  Frame entry_;
  Frame* frame_ = &entry_;
  std::unordered_map<std::string_view, const Function*> functions_;
  const Enclosing* loops_ = nullptr;
  Kernel* kernel_ = nullptr;
  bool inLanes_ = false;
  bool inClaim_ = false;
  LoopSurvey survey_{machine_.mode.races.tasks};
  struct Use {
    /// 0 for any.
    uint32_t memory;
    bool writes;
  };
  /// Each time so far that the text names or writes a memory.
  std::vector<Use> uses_;
  const Reducer* reducer_ = nullptr;
  /// The memories that the open bodies have allocated.
  std::vector<Memory*> openMemories_;
  uint32_t memoryCount_ = 0;
  std::unordered_map<std::string_view, Memory*> taggedMemories_;
};

/// "4:8"
std::string rangeText(Machine& m, const Dimension& dimension, Lane lane);

}  // namespace tirflat::interp
