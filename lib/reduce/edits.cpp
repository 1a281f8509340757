#include "reduce/edits.h"

#include <map>

#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::reduction {
namespace {

/// Inlining a chain of lets could double an expression at each link.
bool isShort(Expr e) {
  int nodes = 0;
  return !findExpr(e, [&](Expr) { return ++nodes > 100; });
}

bool isNumber(Expr e) { return e->type.code >= TypeCode::Bool && !e->type.isScalable(); }

/// A rewriter of the signature as well as the body.
class Editor : public Rewriter {
 public:
  Editor(Builder& build, Chunk& chunk) : Rewriter(build), function(build.function()), chunk_(chunk) {}

  void edit() {
    start();
    SmallVector<Param> params(function.params);
    for (Param& param : params) {
      if (param.buffer) param.buffer = define(param.buffer, true);
    }
    function.params = build.list(params);
    run();
  }

 protected:
  virtual void start() {}
  bool take() { return chunk_.take(); }

  /// `items` without those that are taken.
  template <class T>
  std::span<const T> thinned(std::span<const T> items) {
    SmallVector<T> kept;
    for (const T& item : items) {
      if (!take()) kept.push_back(item);
    }
    return build.list(kept);
  }

  template <class T>
  void clear(T& field, const std::type_identity_t<T>& plain = {}) {
    if (field != plain && take()) field = plain;
  }

  /// A copy of `s` that `change` has had, if it is a `T`.
  template <class T>
  Stmt changed(Stmt s, const auto& change) {
    if (!s->as<T>()) return s;
    T node = s->cast<T>();
    change(node);
    return build.stmt(node);
  }

  void splice(Body body, StmtList& out) { rewriteBody(body, out); }

  Function& function;

 private:
  Chunk& chunk_;
};

class DropStatements final : public Editor {
  using Editor::Editor;
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (isDefinition(s) || !take()) out.push_back(descend(s));
  }
};

/// The verifier finds those that are still in use.
class DropDefinitions final : public Editor {
  using Editor::Editor;
  void start() override { function.params = thinned(function.params); }
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (isDefinition(s) && take()) return;
    out.push_back(descend(changed<Block>(s, [&](Block& block) { block.buffers = thinned(block.buffers); })));
  }
};

/// A loop becomes its first or last iteration, and a branch one of its arms.
template <bool TakesLast>
class UnwrapControl final : public Editor {
  using Editor::Editor;
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* loop = s->as<For>(); loop && take()) {
      replace(loop->var, TakesLast ? build.sub(apply(loop->end), 1) : apply(loop->begin));
      return splice(loop->body, out);
    }
    if (const auto* branch = s->as<If>(); branch && take()) {
      return splice(TakesLast ? branch->elseBody : branch->thenBody, out);
    }
    if (!TakesLast && (s->as<While>() || s->as<Attr>()) && take()) {
      return forEachBody(s, [&](Body body) { splice(body, out); });
    }
    out.push_back(descend(s));
  }
};

/// A block becomes its allocations, its init and its body.
class UnwrapBlocks final : public Editor {
  using Editor::Editor;
  void rewriteStmt(Stmt s, StmtList& out) override {
    const auto* block = s->as<Block>();
    if (!block || !take()) return out.push_back(descend(s));
    for (const BlockAxis& axis : block->axes) {
      replace(axis.var, build.convert(apply(axis.value ? axis.value : axis.begin), axis.var->type));
    }
    for (const Buffer* buffer : block->buffers) apply(build.allocate(buffer), out);
    forEachBody(s, [&](Body body) { splice(body, out); });
  }
};

/// A window on a buffer becomes memory of its own, so that the buffer can go.
class DetachWindows final : public Editor {
  using Editor::Editor;
  void rewriteStmt(Stmt s, StmtList& out) override {
    s = changed<Block>(s, [&](Block& block) {
      SmallVector<const Buffer*> buffers(block.buffers);
      StmtList matches;
      for (const Stmt match : block.matches) take() ? buffers.push_back(detach(match)) : matches.push_back(match);
      block.buffers = build.list(buffers);
      block.matches = build.list(matches);
    });
    out.push_back(descend(s));
  }
  void rewriteBody(Body body, StmtList& out) override {
    for (const Stmt s : body) apply(s->as<Bind>() && take() ? build.allocate(detach(s)) : s, out);
  }

  const Buffer* detach(Stmt s) {
    const auto& bind = s->cast<Bind>();
    Buffer own = *bind.view;
    const int64_t rowLength = own.shape.empty() ? 1 : literalValue(own.shape.back()).value_or(1);
    for (const Var* var : bind.defines) replace(var, build.constant(var == own.elemOffset ? 0 : rowLength, var->type));
    own.strides = {};
    own.elemOffset = nullptr;
    own.offsetFactor = 1;
    const Buffer* result = build.buffer(own);
    replace(bind.view, result);
    return result;
  }
};

/// Lets and the axes of blocks give way to their values.
class InlineValues final : public Editor {
  using Editor::Editor;
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (const auto* let = s->as<Let>(); let && inlines(let->var, let->value)) return;
    out.push_back(descend(changed<Block>(s, [&](Block& block) {
      SmallVector<BlockAxis> kept;
      for (const BlockAxis& axis : block.axes) {
        if (!inlines(axis.var, axis.value)) kept.push_back(axis);
      }
      block.axes = build.list(kept);
    })));
  }

  bool inlines(const Var* var, Expr value) {
    if (!value || !take()) return false;
    value = apply(value);
    // The pointer of a buffer has to stay a variable, and a pointer of another type would change what is read.
    if (!isShort(value) || var->type.isHandle()) return false;
    replace(var, build.convert(value, var->type));
    return true;
  }
};

/// All that a function or a statement can do without: annotations, predicates, regions, the kind of a loop.
class DropAttributes final : public Editor {
  using Editor::Editor;
  void start() override {
    function.attributes = thinned(function.attributes);
    clear(function.isPrivate);
    // A buffer stands in the signature only if its handle has its name.
    SmallVector<Param> params(function.params);
    for (auto& [var, buffer] : params) {
      if (buffer && buffer->name != var->name && take()) var = build.var(buffer->name, kHandle);
    }
    function.params = build.list(params);
  }
  void rewriteStmt(Stmt s, StmtList& out) override {
    s = changed<For>(s, [&](For& loop) {
      loop.annotations = thinned(loop.annotations);
      clear(loop.step);
      clear(loop.loopKind);
      if (loop.loopKind == LoopKind::Serial) loop.thread = {};
    });
    s = changed<Block>(s, [&](Block& block) {
      block.annotations = thinned(block.annotations);
      block.reads = thinned(block.reads);
      block.writes = thinned(block.writes);
      clear(block.predicate);
    });
    s = changed<Allocate>(s, [&](Allocate& allocate) {
      allocate.annotations = thinned(allocate.annotations);
      clear(allocate.condition);
    });
    out.push_back(descend(changed<Store>(s, [&](Store& store) { clear(store.predicate); })));
  }
};

/// Changes the description of each buffer where it is defined.
class BufferEditor : public Editor {
 public:
  using Editor::Editor;

 protected:
  virtual void change(Buffer& description) = 0;

 private:
  void redefine(const Buffer*& buffer) {
    if (!buffer) return;
    Buffer description = *buffer;
    change(description);
    const Buffer* other = build.buffer(description);
    replace(buffer, other);
    buffer = other;
  }

  void start() override {
    SmallVector<Param> params(function.params);
    for (Param& param : params) redefine(param.buffer);
    function.params = build.list(params);
  }
  void rewriteStmt(Stmt s, StmtList& out) override {
    s = changed<Allocate>(s, [&](Allocate& allocate) { redefine(allocate.buffer); });
    s = changed<Declare>(s, [&](Declare& declare) { redefine(declare.buffer); });
    out.push_back(descend(changed<Block>(s, [&](Block& block) {
      SmallVector<const Buffer*> buffers(block.buffers);
      for (const Buffer*& buffer : buffers) redefine(buffer);
      block.buffers = build.list(buffers);
    })));
  }
};

class DropLayouts final : public BufferEditor {
  using BufferEditor::BufferEditor;
  void change(Buffer& buffer) override {
    if (!buffer.strides.empty() && take()) buffer.strides = {};
    if (!buffer.axisSeparators.empty() && take()) buffer.axisSeparators = {};
    clear(buffer.offsetFactor, 1);
    clear(buffer.elemOffset);
    clear(buffer.layout);
    clear(buffer.autoBroadcast);
    clear(buffer.alignment, Buffer::kDefaultAlignment);
    buffer.keywords = thinned(buffer.keywords);
  }
};

/// A buffer loses a dimension, and each access the index for it.
class DropDimensions final : public BufferEditor {
  using BufferEditor::BufferEditor;
  void change(Buffer& buffer) override {
    if (!buffer.strides.empty() || buffer.layout || !buffer.axisSeparators.empty()) return;
    ExprList shape;
    std::vector<size_t> kept;
    for (size_t d = 0; d < buffer.rank(); ++d) {
      const bool isOnlyOne = kept.empty() && d + 1 == buffer.rank();
      if (!isOnlyOne && take()) continue;
      shape.push_back(buffer.shape[d]);
      kept.push_back(d);
    }
    buffer.shape = build.list(shape);
    kept_[buffer.shape.data()] = std::move(kept);
  }
  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    if (indices.size() == buffer->rank()) return;
    ExprList rest;
    for (const size_t d : kept_[buffer->shape.data()]) rest.push_back(indices[d]);
    indices = build.list(rest);
  }

  /// By the new shape, since the buffer that will have it is yet to be made.
  std::map<const Expr*, std::vector<size_t>> kept_;
};

/// An expression becomes one of its operands.
class HoistOperands final : public Editor {
  using Editor::Editor;
  Expr rewriteExpr(Expr e) override {
    Expr chosen = nullptr;
    forEachOperand(e, [&](Expr operand) {
      const bool converts = isNumber(e) && isNumber(operand) && !e->as<Cast>() &&
                            (operand->type.isScalar() || operand->type.lanes == e->type.lanes);
      const bool isLiteral = operand->kind <= ExprKind::StringImm;
      if (!chosen && !isLiteral && (converts || operand->type == e->type) && take()) chosen = operand;
    });
    return chosen ? build.convert(chosen, e->type) : descend(e);
  }
};

template <int Value>
class MakeConstant final : public Editor {
  using Editor::Editor;
  Expr rewriteExpr(Expr e) override {
    const bool isAsSimple = literalValue(e) == 0 || literalValue(e) == Value;
    return isNumber(e) && !isAsSimple && take() ? build.constant(Value, e->type) : descend(e);
  }
};

/// Folds what the other edits leave behind, such as `0 * 4 + i`.
class FoldConstants final : public Editor {
  using Editor::Editor;
  Expr rewriteExpr(Expr e) override {
    e = descend(e);
    Expr folded = e;
    if (const auto* binary = e->as<Binary>()) folded = build.fold(binary->op, binary->left, binary->right);
    if (const auto* cast = e->as<Cast>()) folded = build.convert(cast->operand, e->type);
    return !equal(folded, e) && take() ? folded : e;
  }
};

/// A symbolic size or a scalar parameter becomes a number.
class FixScalars final : public Editor {
  using Editor::Editor;
  void start() override {
    for (const Var* symbol : function.symbols) fix(symbol);
    for (const Param& param : function.params) fix(param.var);
  }
  void fix(const Var* var) {
    for (const int value : {1, 2, 5, 64}) {
      if (isNumber(var) && take()) return replace(var, build.constant(value, var->type));
    }
  }
};

/// A number shrinks in all its places at once, so that shapes, loops and strides still agree.
class ShrinkSizes final : public Editor {
  using Editor::Editor;
  Expr rewriteExpr(Expr e) override {
    const int64_t size = literalValue(e).value_or(0);
    if (size < 2) return descend(e);
    const auto [entry, isNew] = shrunk_.try_emplace(size, size);
    for (const int64_t smaller : {int64_t{1}, int64_t{2}, size / 2}) {
      if (isNew && entry->second == size && smaller < size && take()) entry->second = smaller;
    }
    return build.constant(entry->second, e->type);
  }

  std::map<int64_t, int64_t> shrunk_;
};

class HalveLiterals final : public Editor {
  using Editor::Editor;
  Expr rewriteExpr(Expr e) override {
    const int64_t value = literalValue(e).value_or(0);
    return value / 4 != 0 && take() ? build.constant(value / 2, e->type) : descend(e);
  }
};

/// `T.int64(4)` becomes `4` in shapes, loops and indices, all at once.
class NarrowIndices final : public Editor {
  using Editor::Editor;
  void start() override { narrows_ = take(); }
  Expr rewriteExpr(Expr e) override {
    const bool isWide = narrows_ && e->type == kInt64 && e->as<IntImm>();
    return isWide ? build.index(e->cast<IntImm>().value) : descend(e);
  }
  void rewriteStmt(Stmt s, StmtList& out) override {
    s = changed<For>(s, [&](For& loop) {
      if (apply(loop.end)->type == kInt32) narrow(loop.var);
    });
    out.push_back(descend(changed<Block>(s, [&](Block& block) {
      SmallVector<BlockAxis> axes(block.axes);
      for (BlockAxis& axis : axes) {
        if (apply(axis.end)->type == kInt32) narrow(axis.var);
      }
      block.axes = build.list(axes);
    })));
  }
  void narrow(const Var*& var) {
    if (!narrows_ || var->type != kInt64) return;
    const Var* narrower = build.var(var->name);
    replace(var, narrower);
    var = narrower;
  }

  bool narrows_ = false;
};

template <class T>
void run(Function& function, Chunk& chunk) {
  Builder build(function);
  T(build, chunk).edit();
}

constexpr Edit kCoarseEdits[] = {
    {"statements", run<DropStatements>}, {"definitions", run<DropDefinitions>}, {"attributes", run<DropAttributes>},
    {"blocks", run<UnwrapBlocks>},       {"loops", run<UnwrapControl<false>>},
};

constexpr Edit kFineEdits[] = {
    {"windows", run<DetachWindows>},       {"sizes", run<ShrinkSizes>},         {"scalars", run<FixScalars>},
    {"expressions", run<MakeConstant<0>>}, {"operands", run<HoistOperands>},    {"expressions", run<MakeConstant<1>>},
    {"lets", run<InlineValues>},           {"loops", run<UnwrapControl<true>>}, {"constants", run<FoldConstants>},
    {"layouts", run<DropLayouts>},         {"dimensions", run<DropDimensions>}, {"literals", run<HalveLiterals>},
    {"index types", run<NarrowIndices>},
};

}  // namespace

std::span<const Edit> coarseEdits() { return kCoarseEdits; }
std::span<const Edit> fineEdits() { return kFineEdits; }

}  // namespace tirflat::reduction
